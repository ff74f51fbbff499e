//! The files of one sample: its events, its configuration and what is expected of it.

use crate::job::read;
use crate::rig::Rig;
use crate::{Compiled, events};
use anyhow::{Context, Result, ensure};
use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use weir_event::format::Format;
use weir_event::{Batch, Tag};
use weir_sandbox::World;

const JSON: &str = "jsonl";
const TEXT: &str = "log";
const EXPECTED: &str = "expected";
/// The configuration of the samples that have none of their own.
const SHARED: &str = "weir.kdl";

pub struct Case {
    pub name: String,
    /// A file, or `-` for standard input. A source has none.
    input: Option<PathBuf>,
    pub config: Option<PathBuf>,
    /// Where the expected results are kept, whether or not they are there yet.
    pub expected: Option<PathBuf>,
}

/// The folder of samples in a module's folder, or beside its file.
fn folder_of(module: &Path) -> PathBuf {
    let home = if module.is_dir() { module } else { module.parent().unwrap_or(module) };
    home.strip_prefix(".").unwrap_or(home).join("samples")
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    extensions.iter().any(|extension| path.extension().is_some_and(|own| own == *extension))
}

impl Case {
    /// The cases of the module at this path: the one of `input` if that is given, or else all its
    /// samples. `config` takes the place of their own configurations.
    pub fn find(
        path: &Path,
        module: &Compiled,
        input: Option<&Path>,
        config: Option<&Path>,
    ) -> Result<Vec<Case>> {
        let folder = folder_of(path);
        let is_source = matches!(module.world(), World::Source);
        let case = |file: &Path| {
            let is_file = file != "-";
            let own = Some(file.with_extension("kdl")).filter(|_| is_file);
            let found = own.into_iter().chain([folder.join(SHARED)]).find(|it| it.is_file());
            Case {
                name: match is_file {
                    true => file.with_extension("").display().to_string(),
                    false => "from standard input".into(),
                },
                input: (!is_source).then(|| file.into()),
                config: config.map(Path::to_owned).or(found),
                expected: is_file.then(|| file.with_extension(EXPECTED)),
            }
        };
        if let Some(input) = input {
            ensure!(!is_source, "a source takes no --input");
            ensure!(!has_extension(input, &[EXPECTED]), "--input takes events, not their results");
            return Ok(vec![case(input)]);
        }

        let entries = std::fs::read_dir(&folder).into_iter().flatten().flatten();
        let shown = entries.filter(|it| !it.file_name().as_encoded_bytes().starts_with(b"."));
        let files: BTreeSet<PathBuf> = shown.map(|entry| entry.path()).collect();
        let those = |extensions: &'static [&'static str]| {
            files.iter().filter(move |it| has_extension(it, extensions) && !it.ends_with(SHARED))
        };
        if is_source {
            let mut names: BTreeSet<_> =
                those(&["kdl", EXPECTED]).map(|file| file.with_extension(EXPECTED)).collect();
            if names.is_empty() {
                names.insert(folder.join("basic").with_extension(EXPECTED));
            }
            return Ok(names.iter().map(|file| case(file)).collect());
        }
        // Results whose events have been renamed or deleted would otherwise pass unseen.
        for file in those(&[EXPECTED, JSON]) {
            let inputs = [JSON, TEXT].map(|extension| file.with_extension(extension));
            let [json, text] = inputs.each_ref().map(|input| input.display());
            let count = inputs.iter().filter(|input| files.contains(*input)).count();
            ensure!(count > 0, "{} has no events: there is no {json}", file.display());
            ensure!(count < 2, "{json} and {text} need different names");
        }
        let cases: Vec<_> = those(&[JSON, TEXT]).map(|file| case(file)).collect();
        ensure!(
            !cases.is_empty(),
            "there are no sample events: put JSON lines in {}, or use --input",
            folder.join("NAME.jsonl").display()
        );
        Ok(cases)
    }

    /// Its events, of which there is at least one unless the module is a source.
    pub(crate) fn events(&self, rig: &Rig, tag: &Tag) -> Result<Vec<Batch>> {
        let Some(input) = &self.input else { return Ok(Vec::new()) };
        let (mut bytes, mut name) = (Vec::new(), input.display().to_string());
        if input == "-" {
            name = "standard input".into();
            std::io::stdin().read_to_end(&mut bytes).context("cannot read standard input")?;
        } else {
            bytes = read(input)?;
        }
        let format = if has_extension(input, &[TEXT]) { Format::Text } else { Format::Json };
        let batches = events::read(&bytes, format, tag, rig.limits);
        let batches = batches.with_context(|| format!("cannot read {name}"))?;
        ensure!(!batches.is_empty(), "{name} has no events");
        Ok(batches)
    }
}
