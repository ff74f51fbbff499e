//! The files that rotation leaves beside a name.

use super::content::Seen;
use regex::bytes::Regex;
use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

pub type Files = BTreeMap<PathBuf, Seen>;

/// The path without the number or date, and the `.gz`, that rotation adds.
pub fn family(path: &Path) -> &Path {
    static SUFFIX: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"([.-][0-9][0-9._:T-]*)?(\.gz)?\z").expect("it is valid"));
    let bytes = path.as_os_str().as_bytes();
    let name = memchr::memrchr(b'/', bytes).map_or(0, |slash| slash + 2).min(bytes.len());
    Path::new(OsStr::from_bytes(
        &bytes[..SUFFIX.find_at(bytes, name).map_or(bytes.len(), |suffix| suffix.start())],
    ))
}

/// Where to look for one chain's files.
pub struct Search {
    /// Its name, and where that leads if it is a link.
    pub roots: Vec<PathBuf>,
    /// Those of its parts that are missing, which may have any name in the same folder.
    pub inodes: Vec<u64>,
}

#[derive(Default)]
struct Listing {
    names: BTreeMap<Vec<u8>, PathBuf>,
    inodes: HashMap<u64, PathBuf>,
}

impl Listing {
    fn of(folder: &Path) -> Listing {
        let mut listing = Listing::default();
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            listing.names.insert(entry.file_name().into_encoded_bytes(), entry.path());
            listing.inodes.insert(entry.ino(), entry.path());
        }
        listing
    }
}

/// For each search: `ROOT`, `ROOT.*`, `ROOT-*`, and the files with its inodes.
///
/// A rotation renames one file after another, and a look in the middle of that can miss some. So
/// this looks until two looks agree.
pub fn find(searches: &[Search]) -> Vec<Files> {
    let identities = |found: &[Files]| -> Vec<_> {
        found.iter().flatten().map(|(path, seen)| (path.clone(), seen.identity)).collect()
    };
    let mut found = look(searches);
    for _ in 0..8 {
        let earlier = std::mem::replace(&mut found, look(searches));
        if identities(&earlier) == identities(&found) {
            break;
        }
    }
    found
}

fn look(searches: &[Search]) -> Vec<Files> {
    let mut listings: HashMap<&Path, Listing> = HashMap::new();
    let mut all = Vec::new();
    for search in searches {
        let mut files = Files::new();
        for (folder, name) in
            search.roots.iter().filter_map(|root| root.parent().zip(root.file_name()))
        {
            let (listing, name) =
                (&*listings.entry(folder).or_insert_with(|| Listing::of(folder)), name.as_bytes());
            let named = listing
                .names
                .range([name, b"-"].concat()..[name, b"/"].concat())
                .map(|(_, path)| path);
            let moved = search.inodes.iter().filter_map(|inode| listing.inodes.get(inode));
            let paths = named.chain(moved).chain(listing.names.get(name));
            files.extend(paths.filter_map(|path| Some((path.clone(), Seen::at(path)?))));
        }
        all.push(files);
    }
    all
}
