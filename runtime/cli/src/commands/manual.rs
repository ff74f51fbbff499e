//! `weir completions` and `weir man-pages`, both made from the definition that `--help` is.

use crate::print;
use anyhow::{Context, Result};
use clap::{Command, CommandFactory};
use clap_mangen::Man;
use std::path::{Path, PathBuf};

/// The sections of weir(1) that no argument stands for.
const CLOSING: &str = include_str!("manual.roff");

/// The program without its hidden commands, which completions would otherwise offer.
fn public() -> Command {
    let all = crate::Command::command();
    Command::new("weir")
        .version(env!("CARGO_PKG_VERSION"))
        .about(all.get_about().cloned().unwrap_or_default())
        .subcommand_required(true)
        .disable_help_subcommand(true)
        .args(all.get_arguments())
        .subcommands(all.get_subcommands().filter(|command| !command.is_hide_set()))
}

#[derive(clap::Args)]
pub struct Completions {
    /// The shell that will read it
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut public(), "weir", &mut script);
        // A tab would be printed as an escape.
        String::from_utf8(script)?.replace('\t', "    ").lines().try_for_each(print::line)
    }
}

#[derive(clap::Args)]
pub struct ManPages {
    /// The folder to put them in, such as ~/.local/share/man/man1. It is created if need be
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl ManPages {
    pub fn run(self) -> Result<()> {
        let mut program = public();
        program.build();
        std::fs::create_dir_all(&self.folder)
            .and_then(|()| write_pages(&program, CLOSING, &self.folder))
            .with_context(|| format!("cannot write in {}", self.folder.display()))
    }
}

/// Writes the page of a command, and those of the commands under it.
fn write_pages(command: &Command, closing: &str, folder: &Path) -> std::io::Result<()> {
    let man = Man::new(command.clone())
        .date(env!("CARGO_PKG_VERSION"))
        .source("weir")
        .manual("weir manual");
    let mut page = Vec::new();
    man.render(&mut page)?;
    page.extend_from_slice(closing.as_bytes());
    std::fs::write(folder.join(man.get_filename()), page)?;
    command
        .get_subcommands()
        .try_for_each(|command| write_pages(command, ".SH \"SEE ALSO\"\n.BR weir (1)\n", folder))
}
