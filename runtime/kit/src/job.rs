//! One build: what is to be built, and the places that it may use.

use crate::{Language, component, sdk};
use anyhow::{Context, Result, bail};
use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

/// The world that a module implements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Filter,
    Output,
    Source,
}

impl Kind {
    pub const ALL: [Kind; 3] = [Kind::Filter, Kind::Output, Kind::Source];

    /// Also the name of its world.
    pub fn name(self) -> &'static str {
        match self {
            Kind::Filter => "filter",
            Kind::Output => "output",
            Kind::Source => "source",
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Kind {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Kind, Self::Err> {
        let kind = Kind::ALL.into_iter().find(|kind| kind.name() == name);
        kind.ok_or("the kinds are filter, output and source")
    }
}

/// What the user has said about a build. The rest is read off the source.
#[derive(Clone, Copy, Default)]
pub struct Recipe {
    pub language: Option<&'static Language>,
    pub kind: Option<Kind>,
    /// A plain program for `filter exec`, with no SDK.
    pub command: bool,
}

/// A build, as a language sees it. Every path is absolute.
pub struct Job {
    language: &'static Language,
    /// The module's folder, or the one that its single file is in.
    pub folder: PathBuf,
    /// The single source file, if that is what was given.
    pub file: Option<PathBuf>,
    /// Lowercase ASCII letters, digits and `-`, starting with a letter.
    pub name: String,
    /// From `--kind`. See [`Job::find_kind`].
    pub kind: Option<Kind>,
    pub command: bool,
    /// This language's SDK, in the cache. Other builds share it, so nothing may write there.
    pub sdk: PathBuf,
    /// The interface, at `../../wit` from the SDK.
    pub wit: PathBuf,
    /// An empty folder that is deleted after the build.
    pub scratch: PathBuf,
}

impl Job {
    /// The single file, or else the language's files at the top of the folder and of its `src`.
    pub fn sources(&self) -> Vec<PathBuf> {
        self.file.clone().map_or_else(|| self.language.sources(&self.folder), |file| vec![file])
    }

    /// The kind that was asked for, or else the one that `declares` finds in the sources' text. With
    /// none it is a filter.
    pub fn find_kind(&self, declares: impl Fn(&str, Kind) -> bool) -> Result<Kind> {
        if let Some(kind) = self.kind {
            return Ok(kind);
        }
        let texts: Vec<_> = self.sources().iter().map(|file| read(file)).collect::<Result<_>>()?;
        let is_declared =
            |kind: &Kind| texts.iter().any(|text| declares(&String::from_utf8_lossy(text), *kind));
        match Kind::ALL.into_iter().filter(is_declared).collect::<Vec<_>>()[..] {
            [] => Ok(Kind::Filter),
            [kind] => Ok(kind),
            [one, other, ..] => bail!("the source fits both {one} and {other}: choose with --kind"),
        }
    }

    /// Brings the copy of the SDK in the module's folder up to date, and returns it:
    /// `.weir/guest-sdk/LANGUAGE`.
    pub fn copy_sdk(&self) -> Result<PathBuf> {
        Ok(sdk::copy(self.language, &self.folder)?.join("guest-sdk").join(self.language.name))
    }

    /// A compiler is content with much that no node would take.
    fn checked(&self, module: Vec<u8>) -> Result<Vec<u8>> {
        let kinds = component::kinds(&module)?;
        match (kinds.first(), self.kind) {
            (Some(own), _) if self.command => bail!("it is a weir {own}: leave out --command"),
            (None, _) if !self.command => {
                bail!("it declares no filter, output or source; for a plain program, use --command")
            }
            (Some(own), Some(kind)) if !kinds.contains(&kind) => {
                bail!("its kind is {own}, and --kind says {kind}")
            }
            _ => Ok(module),
        }
    }
}

pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Whether this is something to build, and not a module already.
pub fn is_source(path: &Path) -> bool {
    path.is_dir() || Language::of_file(path).is_some()
}

/// A name that every language takes for a package, made from a folder's or a file's.
pub fn module_name(path: &Path) -> String {
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    let name = if path.is_file() { path.file_stem() } else { path.file_name() };
    let name = name.unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut words: Vec<_> = words.collect();
    if !words.first().is_some_and(|word| word.starts_with(|c: char| c.is_ascii_alphabetic())) {
        words.insert(0, "module");
    }
    words.join("-")
}

/// Builds the module in a folder or a single source file.
pub fn build(path: &Path, recipe: Recipe) -> Result<Vec<u8>> {
    let full = path.canonicalize().with_context(|| format!("cannot read {}", path.display()))?;
    let language = recipe.language.map_or_else(|| Language::of(path), Ok)?;
    let (folder, file) = match full.parent() {
        Some(parent) if !full.is_dir() => (parent.to_owned(), Some(full.clone())),
        _ => (full, None),
    };
    let root = sdk::cached(language)?;
    let scratch = tempfile::Builder::new().prefix("weir-build-").tempdir()?;
    let job = Job {
        language,
        folder,
        file,
        name: module_name(path),
        kind: recipe.kind,
        command: recipe.command,
        sdk: root.join("guest-sdk").join(language.name),
        wit: root.join("wit"),
        scratch: scratch.path().canonicalize()?,
    };
    if job.file.is_none() && job.folder.join(sdk::COPY).exists() {
        job.copy_sdk()?;
    }
    let module = (language.build)(&job).and_then(|module| job.checked(module));
    module.with_context(|| format!("cannot build {}", path.display()))
}
