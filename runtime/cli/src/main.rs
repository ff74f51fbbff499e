//! The `weir` program: arguments and printing.

mod allocator;
mod commands;
mod log;
mod print;

use clap::Parser;
use commands::{build, import, letters, manual, module, queue, run, status, test, token};
use std::process::ExitCode;

/// A log collector with sandboxed WebAssembly filters.
#[derive(Parser)]
#[command(name = "weir", version)]
enum Command {
    /// Run a node until SIGTERM or SIGINT
    Run(run::Run),
    /// Find every error in a configuration that `run` would
    Check(run::Check),
    /// Make a node go over to what its configuration file says now, or change nothing
    Reload(commands::reload::Reload),
    /// Show a node's stages and problems; exits with 0 once it is ready
    Status(status::Status),
    /// Watch a node's rates, queues, modules and tenants
    Top(commands::top::Top),
    /// Print live events at any stage
    Tap(commands::tap::Tap),
    /// Print how the stages are connected, as DOT for Graphviz
    Graph(commands::graph::Graph),
    /// Push, list and roll back uploaded modules
    #[command(subcommand)]
    Module(module::Module),
    /// Manage access to the admin API over TCP
    #[command(subcommand)]
    Token(token::Token),
    /// Look at, replay and purge the events that went no further
    #[command(subcommand)]
    DeadLetters(letters::DeadLetters),
    /// List queues, and deal with one whose owner is gone
    #[command(subcommand)]
    Queue(queue::Queue),
    /// Create a working module, with a test
    New(build::New),
    /// Build a module from its source
    Build(build::Build),
    /// Run sample events through a module in the sandbox, and compare the results
    Test(test::Test),
    /// Time a module on sample events
    Bench(test::Bench),
    /// Print KDL for a Fluentd or Flume configuration
    Import(import::Import),
    /// Print a shell's completions for weir
    Completions(manual::Completions),
    /// Write a man page for each command
    ManPages(manual::ManPages),
    #[command(name = weir_sandbox::compiler::COMMAND, hide = true)]
    Compile { seconds: u64, memory: u64 },
}

fn main() -> ExitCode {
    allocator::keep_for_reuse();
    let command = Command::parse();
    let _log = log::start(if let Command::Run(run) = &command { run.log } else { <_>::default() });
    let result = match command {
        Command::Run(command) => return command.run().unwrap_or_else(print::failure),
        Command::Check(command) => block_on(command.run()),
        Command::Reload(command) => block_on(command.run()),
        Command::Status(command) => block_on(command.run()),
        Command::Top(command) => block_on(command.run()),
        Command::Tap(command) => block_on(command.run()),
        Command::Graph(command) => block_on(command.run()),
        Command::Module(command) => block_on(command.run()),
        Command::Token(command) => block_on(command.run()),
        Command::DeadLetters(command) => block_on(command.run()),
        Command::Queue(command) => block_on(command.run()),
        Command::New(command) => command.run(),
        Command::Build(command) => command.run(),
        Command::Test(command) => block_on(command.run()),
        Command::Bench(command) => block_on(command.run()),
        Command::Import(command) => command.run(),
        Command::Completions(command) => command.run(),
        Command::ManPages(command) => command.run(),
        Command::Compile { seconds, memory } => weir_sandbox::compiler::serve(seconds, memory),
    };
    result.map_or_else(print::failure, |()| ExitCode::SUCCESS)
}

fn block_on(command: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}
