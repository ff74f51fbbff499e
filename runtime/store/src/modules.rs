//! The files of uploaded modules, named by their digests.

use crate::Store;
use crate::folder::{PRIVATE, create_folder, write_whole};
use std::path::PathBuf;
use std::{fs, io};

impl Store {
    fn module_path(&self, digest: &str) -> PathBuf {
        self.path().join("modules").join(digest).with_extension("wasm")
    }

    /// Saves a module, whole and durably.
    pub fn save_module(&self, digest: &str, bytes: &[u8]) -> io::Result<()> {
        create_folder(&self.path().join("modules"), PRIVATE)?;
        write_whole(&self.module_path(digest), bytes)
    }

    pub fn read_module(&self, digest: &str) -> io::Result<Vec<u8>> {
        fs::read(self.module_path(digest))
    }

    /// Deletes the modules whose digests are not wanted, and any that a crash cut short.
    pub fn prune_modules(&self, is_wanted: impl Fn(&str) -> bool) {
        for entry in fs::read_dir(self.path().join("modules")).into_iter().flatten().flatten() {
            if !entry.file_name().to_string_lossy().strip_suffix(".wasm").is_some_and(&is_wanted) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}
