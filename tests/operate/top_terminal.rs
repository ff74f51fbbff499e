//! A shell in a real terminal: a tmux server of the test's own.

use weir_test_support::*;

pub struct Terminal<'a>(&'a Scratch);

impl<'a> Terminal<'a> {
    /// It is 80×24, and all that it is sent also goes to `terminal.raw`.
    pub fn open(scratch: &'a Scratch) -> Terminal<'a> {
        let terminal = Terminal(scratch);
        let path = format!("PATH={}:/usr/bin:/bin", weir().parent().unwrap().display());
        let session = ["new-session", "-d", "-x", "80", "-y", "24"];
        let shell = ["env", &path, "PS1=$ ", "HISTFILE=", "bash", "--norc", "--noprofile"];
        terminal.tmux(&[&session[..], &shell].concat()).exits(0);
        let record = format!("cat > '{}'", scratch.path("terminal.raw").display());
        terminal.tmux(&["pipe-pane", &record]).exits(0);
        terminal.shows("$");
        terminal
    }

    fn tmux(&self, arguments: &[&str]) -> Ran {
        let mut tmux = self.0.program("tmux");
        tmux.env_remove("TMUX").env("LC_ALL", "C.UTF-8").arg("-S").arg(self.0.path("tmux.sock"));
        Ran::of(tmux.args(["-u", "-f", "/dev/null"]).args(arguments))
    }

    pub fn enter(&self, line: &str) {
        self.tmux(&["send-keys", "-l", line]).exits(0);
        self.press("Enter");
    }

    /// Takes tmux's names of keys, with spaces between them.
    pub fn press(&self, keys: &str) {
        self.tmux(&["send-keys"].into_iter().chain(keys.split(' ')).collect::<Vec<_>>()).exits(0);
    }

    pub fn resize(&self, width: u16, height: u16) {
        self.tmux(&["resize-window", "-x", &width.to_string(), "-y", &height.to_string()]).exits(0);
    }

    /// The values of a tmux format, such as `#{alternate_on}`.
    pub fn state(&self, format: &str) -> String {
        self.tmux(&["display-message", "-p", format]).exits(0).trim().into()
    }

    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-J"]).exits(0)
    }

    /// The screen, once it has these words.
    #[track_caller]
    pub fn shows(&self, words: &str) -> String {
        until(words, || Some(self.screen()).filter(|screen| screen.contains(words)))
    }

    /// Waits for a line that has all of these words.
    #[track_caller]
    pub fn shows_line(&self, words: &[&str]) {
        let fits = |line: &str| words.iter().all(|word| line.contains(word));
        until(&words.join(" "), || self.screen().lines().any(fits).then_some(()));
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the screen\n{}", self.tmux(&["capture-pane", "-p"]).stdout);
        }
        self.tmux(&["kill-server"]);
    }
}
