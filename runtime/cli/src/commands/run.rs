use crate::print;
use anyhow::Result;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::path::PathBuf;
use std::process::ExitCode;
use tokio::signal::unix::{SignalKind, signal};
use weir_config::Config;

#[derive(clap::Args)]
pub struct Run {
    /// The configuration file
    config: PathBuf,
    /// Open no listener, read the files to their end, deliver everything and exit: with 3 if there
    /// were dead letters, and with 1 if an output stays down
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    pub log: crate::log::Options,
}

impl Run {
    pub fn run(self) -> Result<ExitCode> {
        let config = Config::load(&self.config)?;
        let files = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
        // A task that has died would leave its events waiting unnoticed. A new start loses nothing.
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            report(panic);
            std::process::abort();
        }));

        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
        runtime.spawn(crate::allocator::give_back());
        let ending = runtime.block_on(async {
            let (mut terminate, mut interrupt) =
                (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
            // With a handler, a write past a limit on file size fails as one to a full disk does.
            let _handler = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
            let mode = match self.once {
                true => weir_node::Mode::Once,
                false => weir_node::Mode::Serve(signal(SignalKind::hangup())?),
            };
            let stop = async {
                tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
                tracing::info!("stopping");
            };
            let probe = weir_node::Probe::default();
            let _progress = super::progress::show(&config, self.once, probe.clone());
            weir_node::run(config, mode, probe, stop).await
        });
        // A thread may be stuck on an output.
        runtime.shutdown_background();
        Ok(if self.once && ending.as_ref().is_ok_and(|ending| ending.dead_letters > 0) {
            ExitCode::from(3)
        } else {
            ending.map(|_| ExitCode::SUCCESS)?
        })
    }
}

#[derive(clap::Args)]
pub struct Check {
    /// The configuration file
    config: PathBuf,
}

impl Check {
    pub async fn run(self) -> Result<()> {
        weir_node::check(&Config::load(&self.config)?).await?;
        print::line(format_args!("{} is valid", self.config.display()))
    }
}
