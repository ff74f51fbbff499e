//! The terminal, which is given back as it was found.

use ratatui::crossterm::execute;
use ratatui::crossterm::terminal::{EnterAlternateScreen, enable_raw_mode};
use ratatui::{DefaultTerminal, Frame};
use rustix::process::{Signal, kill_current_process_group};
use std::io;
use std::mem::ManuallyDrop;

/// A terminal's own `drop` panics if the line has hung up.
pub struct Screen(ManuallyDrop<DefaultTerminal>);

impl Screen {
    /// This also sets a panic hook that restores the terminal.
    pub fn open() -> io::Result<Screen> {
        let terminal = ratatui::try_init().inspect_err(|_| _ = ratatui::try_restore())?;
        Ok(Screen(ManuallyDrop::new(terminal)))
    }

    pub fn draw(&mut self, paint: impl FnOnce(&mut Frame)) -> io::Result<()> {
        self.0.draw(paint).map(drop)
    }

    /// Makes the next frame replace all that is on the screen.
    pub fn repaint(&mut self) -> io::Result<()> {
        let size = self.0.size()?;
        self.0.resize(size.into())
    }

    /// Does what Ctrl-Z does outside raw mode, and returns after `fg`.
    pub fn suspend(&mut self) -> io::Result<()> {
        self.restore();
        kill_current_process_group(Signal::TSTP)?;
        enable_raw_mode()?;
        execute!(io::stdout(), EnterAlternateScreen)?;
        self.repaint()
    }

    fn restore(&mut self) {
        let _ = ratatui::try_restore();
        let _ = self.0.show_cursor();
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.restore();
    }
}
