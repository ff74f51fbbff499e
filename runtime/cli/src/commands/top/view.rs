//! What the user has chosen to look at.

use super::tables::{Row, Tab};
use ratatui::crossterm::event::{Event, KeyCode, KeyModifiers};

/// What a key asks of the program, beyond a change of the view.
pub enum Wish {
    Stay,
    Repaint,
    Suspend,
    Quit,
}

/// Where one tab's table stands.
#[derive(Default)]
pub struct Cursor {
    pub selected: usize,
    /// The first row on the screen.
    pub first: usize,
    /// The column that it is sorted by. With none, rows are in the order of an event's way.
    pub sort: Option<usize>,
    pub is_reversed: bool,
}

#[derive(Default)]
pub struct View {
    pub tab: Tab,
    cursors: [Cursor; Tab::ALL.len()],
    pub search: String,
    pub is_typing: bool,
    pub is_paused: bool,
    /// The terminal's width, and the rows that a table had room for, in the last frame.
    pub width: u16,
    pub page: usize,
}

impl View {
    pub fn cursor(&mut self) -> &mut Cursor {
        &mut self.cursors[self.tab as usize]
    }

    pub fn act(&mut self, event: &Event) -> Wish {
        let Some(key) = event.as_key_press_event() else { return Wish::Stay };
        let page = self.page as isize;
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return match key.code {
                KeyCode::Char('c') => Wish::Quit,
                KeyCode::Char('l') => Wish::Repaint,
                KeyCode::Char('z') => Wish::Suspend,
                _ => Wish::Stay,
            };
        }
        match key.code {
            KeyCode::Char(character) if self.is_typing => {
                self.search.push(character);
                self.step(isize::MIN);
            }
            KeyCode::Backspace if self.is_typing => _ = self.search.pop(),
            KeyCode::Enter => self.is_typing = false,
            KeyCode::Esc => (self.search, self.is_typing) = (String::new(), false),
            KeyCode::Char('/') => (self.search, self.is_typing) = (String::new(), true),
            KeyCode::Char('q') => return Wish::Quit,
            KeyCode::Char('p' | ' ') => self.is_paused ^= true,
            KeyCode::Char(digit @ '1'..='4') => self.tab = Tab::ALL[digit as usize - '1' as usize],
            KeyCode::Tab => self.turn(1),
            KeyCode::BackTab => self.turn(Tab::ALL.len() - 1),
            KeyCode::Down | KeyCode::Char('j') => self.step(1),
            KeyCode::Up | KeyCode::Char('k') => self.step(-1),
            KeyCode::PageDown => self.step(page),
            KeyCode::PageUp => self.step(-page),
            KeyCode::Home | KeyCode::Char('g') => self.step(isize::MIN),
            KeyCode::End | KeyCode::Char('G') => self.step(isize::MAX),
            KeyCode::Right | KeyCode::Char('l') => self.sort_by_neighbour(true),
            KeyCode::Left | KeyCode::Char('h') => self.sort_by_neighbour(false),
            KeyCode::Char('r') => self.cursor().is_reversed ^= true,
            _ => {}
        }
        Wish::Stay
    }

    fn turn(&mut self, by: usize) {
        self.tab = Tab::ALL[(self.tab as usize + by) % Tab::ALL.len()];
    }

    /// [`View::arrange`] brings it back within the rows.
    fn step(&mut self, by: isize) {
        let cursor = self.cursor();
        cursor.selected = cursor.selected.saturating_add_signed(by);
    }

    fn sort_by_neighbour(&mut self, to_the_right: bool) {
        let columns = self.tab.columns(self.width).filter(|(_, column)| column.is_sortable());
        let choices: Vec<_> = [None].into_iter().chain(columns.map(|(at, _)| Some(at))).collect();
        let cursor = self.cursor();
        let at = choices.iter().position(|choice| *choice == cursor.sort).unwrap_or(0);
        let next = at + if to_the_right { 1 } else { choices.len() - 1 };
        *cursor = Cursor { sort: choices[next % choices.len()], ..Cursor::default() };
    }

    /// Searches and sorts the rows, and scrolls so that the selected one is on the page.
    pub fn arrange(&mut self, rows: &mut Vec<Row>) {
        let (search, page) = (self.search.to_lowercase(), self.page.max(1));
        rows.retain(|row| row.has(&search));
        let cursor = self.cursor();
        if let Some(column) = cursor.sort {
            rows.sort_by(|a, b| a.cells[column].order(&b.cells[column]));
        }
        if cursor.is_reversed {
            rows.reverse();
        }
        cursor.selected = cursor.selected.min(rows.len().saturating_sub(1));
        let first = cursor.first.min(rows.len().saturating_sub(page));
        cursor.first = first.clamp((cursor.selected + 1).saturating_sub(page), cursor.selected);
    }
}
