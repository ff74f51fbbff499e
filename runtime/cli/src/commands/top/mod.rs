//! The live view. [`history`] turns statuses into rates, [`tables`] those into rows, [`view`] holds
//! what the keys have chosen, and [`draw`] paints it.

mod draw;
mod history;
mod screen;
mod tables;
mod units;
mod view;

use super::Nodes;
use anyhow::{Context, Result, ensure};
use history::History;
use ratatui::crossterm::event::{self, Event};
use screen::Screen;
use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use weir_node::Client;
use weir_node::api::{Scope, Status};

/// A node that is silent for this long is shown as gone.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Top {
    /// The time between two updates
    #[arg(long, default_value = "1s", value_parser = interval)]
    interval: Duration,
    /// Show only this tenant's part
    #[arg(long)]
    tenant: Option<String>,
    #[command(flatten)]
    nodes: Nodes,
}

fn interval(text: &str) -> Result<Duration> {
    let interval = weir_config::parse_duration(text);
    interval
        .filter(|interval| *interval >= Duration::from_millis(100))
        .context("write a duration of at least 100ms, such as 2s")
}

enum News {
    Status(Result<Box<Status>>, Instant),
    Terminal(io::Result<Event>),
    Signal,
}

impl Top {
    pub async fn run(self) -> Result<()> {
        ensure!(
            io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|it| it != "dumb"),
            "`weir top` needs a terminal: `weir status` prints the counts as text or as JSON"
        );
        let (client, scope) = (self.nodes.client(false).await?, Scope { tenant: self.tenant });
        let mut history = History::new(*ask(&client, &scope).await?, Instant::now());
        let (sender, mut news) = unbounded_channel();
        forward_signals(&sender)?;
        let mut screen = Screen::open().context("cannot use the terminal")?;
        forward_keys(sender.clone());
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(self.interval).await;
                let _ = sender.send(News::Status(ask(&client, &scope).await, Instant::now()));
            }
        });

        let (mut view, mut latest) = (view::View::default(), Vec::new());
        loop {
            screen.draw(|frame| draw::all(frame, &history, &mut view))?;
            // A key that is held down must not queue up frames.
            news.recv_many(&mut latest, usize::MAX).await;
            for item in latest.drain(..) {
                match item {
                    News::Status(..) if view.is_paused => {}
                    News::Status(Ok(status), at) => history.add(*status, at),
                    News::Status(Err(error), _) => history.absence = Some(format!("{error:#}")),
                    News::Terminal(event) => match view.act(&event?) {
                        view::Wish::Stay => {}
                        view::Wish::Repaint => screen.repaint()?,
                        view::Wish::Suspend => screen.suspend()?,
                        view::Wish::Quit => return Ok(()),
                    },
                    News::Signal => return Ok(()),
                }
            }
        }
    }
}

async fn ask(client: &Client, scope: &Scope) -> Result<Box<Status>> {
    let call = client.call("GET /v1/status", scope, Default::default());
    tokio::time::timeout(PATIENCE, call).await.ok().context("the node does not answer")?
}

/// Left to themselves, these would end the program with the terminal still in raw mode.
fn forward_signals(sender: &UnboundedSender<News>) -> io::Result<()> {
    use SignalKind as Kind;
    for kind in [Kind::terminate(), Kind::interrupt(), Kind::hangup(), Kind::quit()] {
        let (mut signal, sender) = (signal(kind)?, sender.clone());
        tokio::spawn(async move {
            signal.recv().await;
            let _ = sender.send(News::Signal);
        });
    }
    Ok(())
}

fn forward_keys(sender: UnboundedSender<News>) {
    std::thread::spawn(move || while sender.send(News::Terminal(event::read())).is_ok() {});
}
