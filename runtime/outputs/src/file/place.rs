//! From a rendered path to a file that only one output writes.

use parking_lot::Mutex;
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

const LONGEST_PART: usize = 200;

/// Shortens each part of a path that is too long for a file system. This also bounds what a
/// field's value can take of memory and of the journal.
#[inline]
pub fn fit(path: &mut String) {
    fn fit_part(part: &str) -> Cow<'_, str> {
        if part.len() <= LONGEST_PART {
            return part.into();
        }
        let (start, end) =
            (part.floor_char_boundary(150), part.ceil_char_boundary(part.len() - 30));
        format!("{}~{:08x}~{}", &part[..start], crc32fast::hash(part.as_bytes()), &part[end..])
            .into()
    }
    if path.len() > LONGEST_PART {
        *path = path.split('/').map(fit_part).collect::<Vec<_>>().join("/");
    }
}

/// The same for all spellings of a path, through links and `..`. A device has none, since outputs
/// may share it.
pub fn identity(path: &Path) -> Option<PathBuf> {
    if path.parent() == Some(Path::new("/dev")) {
        return None;
    }
    let real = |existing| Some((Path::canonicalize(existing).ok()?, existing));
    let (mut identity, existing) = path.ancestors().find_map(real)?;
    for part in path.strip_prefix(existing).ok()?.components() {
        if part == Component::ParentDir {
            identity.pop();
        } else {
            identity.push(part);
        }
    }
    Some(identity)
}

/// The right to write to a path, which one output in the node has at a time.
pub struct Claim(Option<PathBuf>);

static CLAIMS: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

impl Claim {
    pub fn new(path: &Path) -> Option<Claim> {
        let identity = identity(path);
        identity.clone().is_none_or(|path| CLAIMS.lock().insert(path)).then(|| Claim(identity))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Some(path) = &self.0 {
            CLAIMS.lock().remove(path);
        }
    }
}
