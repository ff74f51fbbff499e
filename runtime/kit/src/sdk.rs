//! The SDKs, the interface and the templates that are embedded in the program.

use crate::{Language, tool};
use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use std::fs;
use std::path::{Path, PathBuf};

type File = (&'static str, &'static [u8]);

/// Each file under its path in the repository.
static FILES: &[File] = include!(concat!(env!("OUT_DIR"), "/files.rs"));

/// The folder, in a module's own, that holds a copy of its SDK.
pub const COPY: &str = ".weir";

/// The files in a folder of the repository, with their paths from there.
pub fn under(folder: &str) -> impl Iterator<Item = File> {
    FILES.iter().filter_map(move |(path, content)| {
        Some((path.strip_prefix(folder)?.strip_prefix('/')?, *content))
    })
}

/// What a module in this language is built with.
fn files(language: &Language) -> impl Iterator<Item = File> {
    let own = format!("guest-sdk/{}/", language.name);
    let is_rust = language.name == "rust";
    FILES.iter().copied().filter(move |(path, _)| match path.strip_prefix(&own) {
        Some(rest) => !rest.starts_with("templates/"),
        None => path.starts_with("wit/") || (is_rust && path.starts_with("Cargo.")),
    })
}

/// A short name for these parts, in this order.
pub fn fingerprint<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_le_bytes());
        hash.update(part);
    }
    hex::encode(&hash.finalize()[..8])
}

fn version(language: &Language) -> String {
    fingerprint(files(language).flat_map(|(path, content)| [path.as_bytes(), content]))
}

pub fn write(path: &Path, content: &[u8]) -> Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| fs::write(path, content))
        .with_context(|| format!("cannot write {}", path.display()))
}

fn unpack(language: &Language, root: &Path) -> Result<()> {
    files(language).try_for_each(|(path, content)| write(&root.join(path), content))
}

/// A folder in the cache with `wit/` and `guest-sdk/LANGUAGE/`.
pub fn cached(language: &Language) -> Result<PathBuf> {
    let name = format!("sdk-{}-{}", language.name, version(language));
    tool::once(&name, |root| unpack(language, root))
}

/// Keeps the same files in a module's folder, where its manifest and an editor can name them by a
/// path that is the same on every machine. Git ignores them.
pub fn copy(language: &Language, folder: &Path) -> Result<PathBuf> {
    let (root, version) = (folder.join(COPY), version(language));
    let stamp = root.join("sdk-version");
    let _lock =
        tool::lock(&format!("copy-{}", fingerprint([root.as_os_str().as_encoded_bytes()])))?;
    if fs::read(&stamp).is_ok_and(|found| found == version.as_bytes()) {
        return Ok(root);
    }
    if root.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        ensure!(stamp.is_file(), "{} is in the way of the SDK: rename it", root.display());
        fs::remove_dir_all(&root).with_context(|| format!("cannot replace {}", root.display()))?;
    }
    // An empty stamp marks a copy that was interrupted as weir's own.
    write(&stamp, b"")?;
    write(&root.join(".gitignore"), b"*\n")?;
    unpack(language, &root)?;
    write(&stamp, version.as_bytes())?;
    Ok(root)
}
