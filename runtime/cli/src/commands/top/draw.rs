//! One frame. It uses the terminal's own sixteen colours, so that it suits any theme.

use super::history::{History, Series};
use super::tables::{Cell, Column, Row, Shape, Tab};
use super::units;
use super::view::View;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Margin, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{
    Block, BorderType, Paragraph, RenderDirection, Scrollbar, ScrollbarOrientation, ScrollbarState,
    Sparkline, Wrap,
};
use weir_event::text::printable;
use weir_node::api::Role;

const FAINT: Color = Color::DarkGray;
const ACCENT: Color = Color::Cyan;
const BARS: [char; 6] = ['▁', '▂', '▃', '▄', '▅', '▆'];
/// The columns at the start of a row that hold the cursor and the mark.
const GUTTER: u16 = 3;

pub fn all(frame: &mut Frame, history: &History, view: &mut View) {
    let area = frame.area();
    if area.width < 40 || area.height < 10 {
        let plea = Paragraph::new("weir top needs 40×10 or more").wrap(Wrap { trim: true });
        return frame.render_widget(plea, area);
    }
    let charts_height = match area.height {
        ..20 => 0,
        20..32 => 4,
        32..48 => 6,
        _ => 8,
    };
    let notes_height = if view.tab == Tab::Problems { area.height / 4 } else { 2 };
    let heights = [Length(1), Length(charts_height), Fill(1), Length(notes_height), Length(1)];
    let [head, middle, body, notes, foot] = Layout::vertical(heights).areas(area);
    (view.width, view.page) = (area.width, usize::from(body.height.saturating_sub(3)));
    let mut rows = view.tab.rows(history);
    view.arrange(&mut rows);

    let problems = Tab::Problems.rows(history).len();
    heading(frame, head, history, view, problems);
    charts(frame, middle, history);
    table(frame, body, &rows, view, problems);
    let lines = match &history.absence {
        Some(reason) => vec![safe(reason).red().into()],
        None => rows.get(view.cursor().selected).map(details).unwrap_or_default(),
    };
    let lines = Paragraph::new(lines).wrap(Wrap { trim: true });
    frame.render_widget(lines, notes.inner(Margin::new(1, 0)));
    frame.render_widget(keys(view), foot);
    if history.absence.is_some() {
        frame.buffer_mut().set_style(middle.union(body), Style::new().fg(FAINT));
    }
}

/// Text that came from the node.
fn safe(text: &str) -> Span<'static> {
    printable(text).into_owned().into()
}

fn frame_of(title: Line<'_>) -> Block<'_> {
    Block::bordered().border_type(BorderType::Rounded).border_style(FAINT).title(title)
}

fn heading(frame: &mut Frame, area: Rect, history: &History, view: &View, problems: usize) {
    let status = &history.status;
    let state = match problems {
        _ if view.is_paused => "● paused".yellow(),
        _ if history.absence.is_some() => {
            let since = units::span(history.at.elapsed().as_secs_f64());
            format!("● no answer for {since}, still trying").red()
        }
        _ if !status.ready => "● stopping".yellow(),
        0 => "● running".green(),
        1 => "● 1 problem".red(),
        _ => format!("● {problems} problems").red(),
    };
    let version = safe(&format!(" {}  ", status.version));
    let left = Line::from(vec![" weir ".black().bg(ACCENT).bold(), version, state.bold()]);
    let age = jiff::Timestamp::now().duration_since(status.started).as_secs_f64();
    let right = Line::from(format!("up {} ", units::span(age))).right_aligned();
    if history.absence.is_none() {
        frame.render_widget(right, area);
    }
    frame.render_widget(left, area);
}

fn charts(frame: &mut Frame, area: Rect, history: &History) {
    let all = [
        ("In", &history.events_in, "/s", Color::Green),
        ("Out", &history.events_out, "/s", Color::Blue),
        ("Queued", &history.queued, "", Color::Yellow),
        ("Dead", &history.dead_letters, "/s", Color::Red),
    ];
    let areas: [Rect; 4] = Layout::horizontal([Fill(1); 4]).areas(area);
    for ((name, series, unit, colour), area) in all.into_iter().zip(areas) {
        let value = format!("{}{unit} ", units::count(series.latest()));
        let value = if series.latest() > 0.0 { value.fg(colour) } else { value.fg(Color::Reset) };
        let title = vec![format!(" {name} ").fg(Color::Reset), value.bold()];
        let block = frame_of(title.into());
        let inner = block.inner(area);
        let steps = u64::from(inner.height) * 8;
        let bars = Sparkline::default().data(heights(series, inner.width, steps)).max(steps.max(1));
        frame.render_widget(block, area);
        frame.render_widget(bars.direction(RenderDirection::RightToLeft).style(colour), inner);
    }
}

/// The newest values in steps of their largest. Only zero has no height.
fn heights(series: &Series, count: u16, steps: u64) -> Vec<u64> {
    let values = series.0.iter().take(count.into());
    let largest = values.clone().fold(f64::MIN_POSITIVE, |a, &b| a.max(b));
    values.map(|value| (value / largest * steps as f64).ceil() as u64).collect()
}

fn tabs(view: &View, problems: usize) -> Line<'static> {
    let tab = |(tab, key): (Tab, u8)| {
        let name = format!(" {key} {} ", tab.title());
        let is_alarming = tab == Tab::Problems && problems > 0;
        match tab == view.tab {
            true => name.black().bg(ACCENT).bold(),
            false => name.fg(if is_alarming { Color::Red } else { Color::Reset }),
        }
    };
    Tab::ALL.into_iter().zip(1..).map(tab).collect()
}

fn table(frame: &mut Frame, area: Rect, rows: &[Row], view: &mut View, problems: usize) {
    let (tab, page) = (view.tab, view.page);
    let columns: Vec<(usize, &Column)> = tab.columns(view.width).collect();
    let mut block = frame_of(tabs(view, problems));
    if !view.search.is_empty() {
        block = block.title_bottom(safe(&format!(" with “{}” ", view.search)).yellow());
    }
    let (is_searching, cursor) = (!view.search.is_empty(), view.cursor());
    let sorted = columns.iter().find(|(index, _)| cursor.sort == Some(*index));
    let order = match (sorted, cursor.is_reversed) {
        (Some((_, column)), false) => format!(" by {} ", column.title),
        (Some((_, column)), true) => format!(" by {}, reversed ", column.title),
        (None, true) => " reversed ".into(),
        (None, false) => String::new(),
    };
    if !order.is_empty() {
        block = block.title_bottom(order.fg(ACCENT));
    }
    if !rows.is_empty() {
        let place = format!(" {} of {} ", cursor.selected + 1, rows.len());
        block = block.title_bottom(Line::from(place.fg(Color::Reset)).right_aligned());
    }
    let inner = block.inner(area);
    frame.render_widget(block, area);
    if rows.is_empty() {
        let words = format!("No {}", tab.title().to_lowercase());
        let words = words + if is_searching { " fit the search" } else { "" };
        return frame
            .render_widget(Line::from(words).centered(), inner.centered_vertically(Length(1)));
    }

    let widths = columns.iter().map(|(_, column)| match (column.width, column.shape) {
        (Some(width), _) => Length(width),
        (None, Shape::Sparkline) => Length((area.width.saturating_sub(48) / 4).clamp(8, 40)),
        (None, _) => Fill(1),
    });
    let within = Rect { x: inner.x + GUTTER, width: inner.width - GUTTER - 1, ..inner };
    let places = Layout::horizontal(widths).spacing(if area.width < 128 { 1 } else { 2 });
    let places = places.split(within);
    let at = |place: &Rect, line: u16| Rect { y: inner.y + line, height: 1, ..*place };
    for (&(index, column), place) in columns.iter().zip(places.iter()) {
        let title = match cursor.sort == Some(index) {
            true => column.title.fg(ACCENT).bold().reversed(),
            false => column.title.bold(),
        };
        frame.render_widget(aligned(title, column), at(place, 0));
    }
    for ((number, row), line) in rows.iter().enumerate().skip(cursor.first).take(page).zip(1..) {
        let is_selected = number == cursor.selected;
        let pointer = if is_selected { "▌" } else { " " }.fg(ACCENT);
        frame.render_widget(Line::from(vec![pointer, mark(row)]), at(&inner, line));
        for (&(index, column), place) in columns.iter().zip(places.iter()) {
            let mut text = cell(&row.cells[index], place.width, row, index == 0);
            if is_selected {
                text = if index == 0 { text.reversed() } else { text }.bold();
            }
            frame.render_widget(aligned(text, column), at(place, line));
        }
    }
    if rows.len() > page {
        let bar = Scrollbar::new(ScrollbarOrientation::VerticalRight);
        let bar = bar.begin_symbol(None).end_symbol(None).track_symbol(None).thumb_symbol("┃");
        let state = ScrollbarState::new(rows.len() - page + 1).viewport_content_length(page);
        let (bar, area) = (bar.thumb_style(ACCENT), area.inner(Margin::new(0, 1)));
        frame.render_stateful_widget(bar, area, &mut state.position(cursor.first));
    }
}

fn aligned<'a>(text: Span<'a>, column: &Column) -> Line<'a> {
    let line = Line::from(text);
    if column.shape == Shape::Number { line.right_aligned() } else { line }
}

fn colour_of(role: Role) -> Color {
    match role {
        Role::Source => Color::Green,
        Role::Filter => Color::Magenta,
        Role::Block => ACCENT,
        Role::Output => Color::Blue,
    }
}

fn mark(row: &Row) -> Span<'static> {
    match row.problem {
        Some(_) => "!".red().bold(),
        None => ["»", "◇", "●", "→"][row.role as usize].fg(colour_of(row.role)),
    }
}

fn cell(cell: &Cell, width: u16, row: &Row, is_name: bool) -> Span<'static> {
    match *cell {
        Cell::Text(text) => {
            let text = Span::from(fitted(&printable(text), width.into(), is_name));
            if is_name && row.problem.is_some() { text.red() } else { text }
        }
        Cell::Number(value, write, colour) if value > 0.0 => write(value).fg(colour),
        Cell::Number(..) => "·".fg(FAINT),
        Cell::Sparkline(series) => {
            // Short of full, so that the bars of neighbouring rows do not touch.
            let bar = |height: u64| height.checked_sub(1).map_or(' ', |step| BARS[step as usize]);
            let bars: String = heights(series, width, 6).into_iter().rev().map(bar).collect();
            format!("{bars:>0$}", usize::from(width)).fg(colour_of(row.role))
        }
    }
}

/// Text within a width. A name loses its middle, since ids differ at both ends.
fn fitted(text: &str, width: usize, is_name: bool) -> String {
    let all: Vec<char> = text.chars().collect();
    if all.len() <= width || width == 0 {
        return text.into();
    }
    let end = if is_name { (width - 1) / 2 } else { 0 };
    all[..width - 1 - end].iter().chain(&['…']).chain(&all[all.len() - end..]).collect()
}

fn details(row: &Row) -> Vec<Line<'static>> {
    let Cell::Text(name) = row.cells[0] else { return Vec::new() };
    let mut line = Line::from(safe(name).bold());
    if let Some(problem) = row.problem {
        line.extend(["  ".into(), safe(problem).red()]);
    }
    for detail in (row.details)() {
        line.extend([" · ".fg(FAINT), safe(&detail)]);
    }
    vec![line]
}

fn keys(view: &View) -> Line<'static> {
    let mut line = Line::default();
    let keys: &[_] = if view.is_typing {
        line.extend([" /".fg(ACCENT).bold(), safe(&view.search), " ".reversed(), " ".into()]);
        &[("enter", "keep"), ("esc", "clear")]
    } else {
        &[
            ("q", "quit"),
            ("tab", "view"),
            ("↑↓", "move"),
            ("←→", "sort"),
            ("r", "reverse"),
            ("/", "search"),
            ("p", if view.is_paused { "resume" } else { "pause" }),
        ]
    };
    for (key, meaning) in keys {
        line.extend([format!(" {key} ").fg(ACCENT).bold(), format!("{meaning} ").into()]);
    }
    line
}
