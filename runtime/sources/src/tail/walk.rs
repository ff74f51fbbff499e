//! Finds the files that fit globs.
//!
//! The glob crate's own walk passes over names that are not UTF-8 and folders that may not be
//! entered, both without a word, and its `**` goes round in circles of links.

use super::GLOBBING;
use super::content::Seen;
use super::siblings::Files;
use glob::Pattern;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

pub type Fail<'a> = dyn FnMut(&Path, io::Error) + 'a;

/// One part of a glob.
enum Step<'a> {
    Name(&'a str),
    Names(Pattern),
    /// `**`: any number of folders.
    Folders,
}

struct Walk<'a, 'f> {
    is_excluded: &'a dyn Fn(&Path) -> bool,
    fail: &'a mut Fail<'f>,
    files: Files,
}

/// The globs must be absolute.
pub fn files(globs: &[Pattern], is_excluded: &dyn Fn(&Path) -> bool, fail: &mut Fail) -> Files {
    let mut walk = Walk { is_excluded, fail, files: Files::new() };
    for glob in globs {
        let step = |part| match part {
            "**" => Step::Folders,
            _ if part.contains(['*', '?', '[']) => {
                Pattern::new(part).map_or(Step::Name(part), Step::Names)
            }
            _ => Step::Name(part),
        };
        let mut steps: Vec<Step> = glob.as_str().split('/').skip(1).map(step).collect();
        if let Some(Step::Folders) = steps.last() {
            steps.push(step("*"));
        }
        walk.visit("/".into(), &steps);
    }
    walk.files
}

impl Walk<'_, '_> {
    fn visit(&mut self, path: PathBuf, steps: &[Step]) {
        if let Err(error) = self.try_visit(&path, steps)
            && !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
            && !(self.is_excluded)(&path)
        {
            (self.fail)(&path, error);
        }
    }

    fn try_visit(&mut self, path: &Path, steps: &[Step]) -> io::Result<()> {
        match steps {
            [] if (self.is_excluded)(path) => {}
            [] => self.files.extend(Seen::try_at(path)?.map(|seen| (path.into(), seen))),
            [Step::Name(name), rest @ ..] => self.visit(path.join(name), rest),
            [Step::Names(pattern), rest @ ..] => {
                for entry in entries(path)? {
                    if pattern.matches_with(&entry.file_name().to_string_lossy(), GLOBBING) {
                        self.visit(entry.path(), rest);
                    }
                }
            }
            [Step::Folders, rest @ ..] => {
                for entry in entries(path)? {
                    if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                        self.visit(entry.path(), steps);
                    }
                }
                self.visit(path.into(), rest);
            }
        }
        Ok(())
    }
}

fn entries(folder: &Path) -> io::Result<Vec<std::fs::DirEntry>> {
    folder.read_dir()?.collect()
}
