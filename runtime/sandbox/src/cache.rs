//! Compiled code on disk. Loading it runs it, so the folder must be this user's alone.

use anyhow::{Context, Result, bail};
use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use tempfile::NamedTempFile;
use wasmtime::Engine;
use wasmtime::component::Component;

/// Past this, the entries that were used longest ago are deleted.
const MAX_SIZE: u64 = 1 << 30;

/// A private folder called `name` in `WEIR_CACHE_DIR`, or else in the user's cache folder. A user
/// who has no such folder gets it in `fallback`.
pub fn cache_folder(name: &str, fallback: Option<&Path>) -> Result<PathBuf> {
    if let Some(root) = std::env::var_os("WEIR_CACHE_DIR") {
        return private_folder(Path::new(&root).join(name));
    }
    let root = dirs::cache_dir().context("there is no cache folder: set WEIR_CACHE_DIR");
    let folder = root.and_then(|root| private_folder(root.join("weir").join(name)));
    folder.or_else(|error| private_folder(fallback.ok_or(error)?.join("cache").join(name)))
}

fn private_folder(path: PathBuf) -> Result<PathBuf> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(&path);
    let metadata = created
        .and_then(|()| fs::metadata(&path))
        .with_context(|| format!("cannot create {}", path.display()))?;
    if metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & 0o077 != 0 {
        bail!("{} must belong to this user, with mode 700", path.display());
    }
    Ok(path)
}

pub struct Cache {
    folder: PathBuf,
    /// Differs between engines that cannot load each other's code.
    engine_key: u64,
}

impl Cache {
    pub fn new(folder: PathBuf, engine: &Engine) -> Cache {
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Cache { folder, engine_key: hasher.finish() }
    }

    fn path(&self, digest: &str) -> PathBuf {
        self.folder.join(format!("{digest}-{:016x}", self.engine_key))
    }

    pub fn get(&self, engine: &Engine, digest: &str) -> Option<Component> {
        let path = self.path(digest);
        let file = File::open(&path).ok()?;
        // Checked on the file too, in case someone who can write above the folder has swapped it.
        file.metadata().ok().filter(|file| {
            file.uid() == rustix::process::geteuid().as_raw() && file.mode() & 0o022 == 0
        })?;
        let _ = file.set_modified(SystemTime::now());
        let opened = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&file));
        // SAFETY: only this user can write the file. weir's compiler put it there whole, by a
        // rename after a sync, and nothing changes it afterwards.
        unsafe { Component::deserialize_file(engine, opened) }.ok()
    }

    pub fn new_file(&self) -> Result<NamedTempFile> {
        NamedTempFile::new_in(&self.folder)
            .with_context(|| format!("cannot write in {}", self.folder.display()))
    }

    pub async fn put(&self, digest: &str, file: NamedTempFile) -> Result<()> {
        let (folder, path) = (self.folder.clone(), self.path(digest));
        let put = move || {
            file.as_file().sync_all()?;
            prune(&folder)?;
            file.persist(path)?;
            Ok(())
        };
        tokio::task::spawn_blocking(put).await?
    }
}

fn prune(folder: &Path) -> Result<()> {
    let entries = fs::read_dir(folder)?.flatten().filter_map(|entry| {
        let metadata = entry.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len(), entry.path()))
    });
    let mut entries: Vec<_> = entries.collect();
    entries.sort();
    let mut size = 0;
    for (_, len, path) in entries.into_iter().rev() {
        size += len;
        if size > MAX_SIZE {
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}
