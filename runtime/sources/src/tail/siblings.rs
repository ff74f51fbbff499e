//! The files that rotation leaves beside a name.

use super::content::{self, Seen, Stamp};
use regex::bytes::Regex;
use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

pub type Files = BTreeMap<PathBuf, Seen>;

/// What rotation adds to a name: a number or a date, then `.gz`, each where it is wanted.
static SUFFIX: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"([.-][0-9][0-9._:T-]*|\.old)?(\.gz)?\z").expect("it is valid"));

/// The path without all that rotation may have added to it.
pub fn family(path: &Path) -> &Path {
    let bytes = path.as_os_str().as_bytes();
    let name = memchr::memrchr(b'/', bytes).map_or(0, |slash| slash + 2).min(bytes.len());
    Path::new(OsStr::from_bytes(
        &bytes[..SUFFIX.find_at(bytes, name).map_or(bytes.len(), |suffix| suffix.start())],
    ))
}

/// Whether a rotation of `root` gives this path. A name may itself end in a number, as
/// `worker-1` does, but `a.log.1.gz` is the rotated `a.log`.
pub fn is_rotated(path: &Path, root: &Path) -> bool {
    let added = path.as_os_str().as_bytes().strip_prefix(root.as_os_str().as_bytes());
    added.is_some_and(|added| match added {
        b"" => false,
        b".gz" => family(root) == root,
        _ => SUFFIX.find(added).is_some_and(|suffix| suffix.start() == 0),
    })
}

/// The names that this one may stem from by a number or a date before the extension:
/// `app.log` for `app.1.log` and for `app-2026-03-04.log.gz`.
pub fn originals(path: &Path) -> impl Iterator<Item = PathBuf> {
    let name = path.file_name().unwrap_or_default().as_bytes();
    let name = name.strip_suffix(b".gz").unwrap_or(name);
    let (stem, extension) = name.split_at(memchr::memrchr(b'.', name).unwrap_or(0));
    let is_numeric = |at: &usize| stem[*at].is_ascii_digit() || b"._:T-".contains(&stem[*at]);
    (1..stem.len())
        .rev()
        .take_while(is_numeric)
        .filter(|&at| matches!(stem[at..], [b'.' | b'-' | b'_', b'0'..=b'9', ..]))
        .map(move |at| path.with_file_name(OsStr::from_bytes(&[&stem[..at], extension].concat())))
}

/// Sorts rotated files from old to new. The clock of a file system is coarse, so where it ties, a
/// higher number is older.
pub fn order(path: &Path, stamp: Stamp) -> impl Ord + use<> {
    let text = path.to_string_lossy();
    let number = text.trim_end_matches(".gz").rsplit('.').next().map(str::parse::<u16>);
    (stamp.modified, std::cmp::Reverse(number.and_then(Result::ok)), content::is_gzip(path))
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
    /// For each name, the files that have it among their [`originals`].
    numbered: HashMap<PathBuf, Vec<PathBuf>>,
}

impl Listing {
    fn of(folder: &Path) -> Listing {
        let mut listing = Listing::default();
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            listing.names.insert(entry.file_name().into_encoded_bytes(), entry.path());
            listing.inodes.insert(entry.ino(), entry.path());
            for original in originals(&entry.path()) {
                listing.numbered.entry(original).or_default().push(entry.path());
            }
        }
        listing
    }
}

/// For each search: `ROOT`, `ROOT.*`, `ROOT-*`, `ROOT` with a number in it, and the files with its inodes.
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
            let numbered = listing.numbered.get(&folder.join(OsStr::from_bytes(name)));
            let paths = named
                .chain(numbered.into_iter().flatten())
                .chain(moved)
                .chain(listing.names.get(name));
            files.extend(paths.filter_map(|path| Some((path.clone(), Seen::at(path)?))));
        }
        all.push(files);
    }
    all
}
