//! The languages that have an SDK. Adding one takes a file here, and a line in the list.

mod bindings;
mod c;
mod go;
mod js;
mod python;
mod rust;
mod script;

use crate::Job;
use anyhow::{Context, Result, bail};
use std::path::{Path, PathBuf};

/// Each has a folder of its name in `guest-sdk/`.
static LANGUAGES: &[&Language] =
    &[&rust::LANGUAGE, &python::LANGUAGE, &js::LANGUAGE, &go::LANGUAGE, &c::LANGUAGE];

pub struct Language {
    /// What `--lang` takes.
    pub name: &'static str,
    /// Those of its source files, without the dot.
    pub extensions: &'static [&'static str],
    /// Files that show that a folder is in this language, whatever other sources it holds.
    pub manifests: &'static [&'static str],
    /// Makes a component, or a WASI command of either preview if the job asks for one.
    pub build: fn(&Job) -> Result<Vec<u8>>,
}

impl Language {
    /// The language with this name or extension.
    pub fn named(name: &str) -> Result<&'static Language> {
        let fits = |it: &&Language| it.name == name || it.extensions.contains(&name);
        let found = LANGUAGES.iter().copied().find(fits);
        found.with_context(|| format!("the languages are {}", names(LANGUAGES)))
    }

    pub(crate) fn of_file(path: &Path) -> Option<&'static Language> {
        LANGUAGES.iter().copied().find(|language| language.owns(path))
    }

    /// The language of a folder or a file.
    pub(crate) fn of(path: &Path) -> Result<&'static Language> {
        let all = |fits: &dyn Fn(&Language) -> bool| -> Vec<&'static Language> {
            LANGUAGES.iter().copied().filter(|language| fits(language)).collect()
        };
        let mut found = all(&|it| it.manifests.iter().any(|name| path.join(name).is_file()));
        if found.is_empty() {
            found = all(&|it| it.owns(path) || !it.sources(path).is_empty());
        }
        let path = path.display();
        match found[..] {
            [language] => Ok(language),
            [] => bail!("found no source in {path}: the languages are {}", names(LANGUAGES)),
            _ => bail!("{path} has source in {}: choose with --lang", names(&found)),
        }
    }

    fn owns(&self, file: &Path) -> bool {
        let extension = file.extension().unwrap_or_default();
        self.extensions.iter().any(|own| extension == *own) && !file.is_dir()
    }

    pub(crate) fn sources(&self, folder: &Path) -> Vec<PathBuf> {
        let entries = [folder.into(), folder.join("src")].into_iter().flat_map(std::fs::read_dir);
        // Editors and archivers leave hidden files with a source's extension.
        let shown = entries.flatten().flatten().filter(|entry| {
            !entry.file_name().as_encoded_bytes().starts_with(b".") && self.owns(&entry.path())
        });
        let mut files: Vec<_> = shown.map(|entry| entry.path()).collect();
        files.sort();
        files
    }
}

fn names(languages: &[&Language]) -> String {
    languages.iter().map(|language| language.name).collect::<Vec<_>>().join(", ")
}
