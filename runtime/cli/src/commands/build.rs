use crate::print;
use anyhow::{Context, Result, ensure};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use weir_kit::{Kind, Language, Recipe};

#[derive(clap::Args)]
pub struct New {
    /// The folder to fill. It is created if need be, and no file in it is overwritten
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// rust, python, js, go or c
    #[arg(long, value_parser = Language::named)]
    lang: &'static Language,
    /// filter, output or source
    #[arg(long, default_value = "filter")]
    kind: Kind,
}

impl New {
    pub fn run(self) -> Result<()> {
        weir_kit::scaffold(&self.folder, self.lang, self.kind)?;
        let (language, kind, folder) = (self.lang.name, self.kind, self.folder.display());
        print::line(format_args!("created a {language} {kind} in {folder}"))?;
        print::remark("next, in that folder: `weir test`, then `weir build`");
        Ok(())
    }
}

/// How to build a module's source, where the source does not say.
#[derive(clap::Args)]
pub struct How {
    /// The source's language: rust, python, js, go or c [default: found from its files]
    #[arg(long, value_parser = Language::named)]
    lang: Option<&'static Language>,
    /// What the source is: filter, output or source [default: found from its text]
    #[arg(long)]
    kind: Option<Kind>,
    /// The source is a plain program for `filter exec`, with no SDK
    #[arg(long, conflicts_with = "kind")]
    command: bool,
}

impl How {
    fn build(&self, path: &Path) -> Result<Vec<u8>> {
        let recipe = Recipe { language: self.lang, kind: self.kind, command: self.command };
        weir_kit::build(path, recipe)
    }

    /// The module that is built from this path, or that is there already, as far as `limit`.
    pub fn module(&self, path: &Path, limit: u64) -> Result<Vec<u8>> {
        if weir_kit::is_source(path) {
            return self.build(path);
        }
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(limit).read_to_end(&mut bytes))
            .with_context(|| format!("cannot read {}", path.display()))?;
        Ok(bytes)
    }
}

#[derive(clap::Args)]
pub struct Build {
    /// The module's folder, or its single source file
    #[arg(default_value = ".")]
    path: PathBuf,
    /// Where to put the module [default: NAME.wasm]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    how: How,
}

impl Build {
    pub fn run(self) -> Result<()> {
        let named = || format!("{}.wasm", weir_kit::module_name(&self.path)).into();
        let output = self.output.unwrap_or_else(named);
        ensure!(
            !weir_kit::is_source(&output),
            "-o takes a file such as NAME.wasm, and {} is a folder or source",
            output.display()
        );
        let module = self.how.build(&self.path)?;
        std::fs::write(&output, &module)
            .with_context(|| format!("cannot write {}", output.display()))?;
        let size = module.len() as u64;
        print::line(format_args!("built {} ({})", output.display(), print::size(size)))
    }
}
