//! One file's content, and how much of it has been read.
//!
//! A part is known by its content as well as its inode. That is how truncation shows, and how the
//! part is found again in a copy or a gzip file.

use super::content::{self, Content, Identity, Seen, Stamp};
use super::lines::{Lines, Span, Split, Target};
use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};
use weir_event::format::Held;

/// How many bytes at the start, and how many before the offset, must stay as they were.
const HEAD: usize = 256;
const CHECKED: u64 = 512;
pub const READ_SIZE: usize = 256 << 10;
/// The longest unterminated line that is kept in memory.
const KEPT_FRAGMENT: usize = 16 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Place {
    At(OsString),
    /// Not where it was. The next scan looks for it.
    Missing,
    /// Not found, since that second of the epoch.
    Gone(i64),
}

/// What is saved of a part. The order of the fields is the format.
#[derive(Serialize, Deserialize)]
pub struct Position {
    pub place: Place,
    /// `None` once that file holds something else.
    pub identity: Option<Identity>,
    /// Whether the file is a copy, which may end before the offset.
    pub is_copy: bool,
    head: Vec<u8>,
    offset: u64,
    /// Of the bytes before the offset.
    checksum: u32,
    /// Whether the offset is inside a line that is past the limit.
    skipping: bool,
    /// The file as it was when it had no more whole lines.
    drained: Option<Stamp>,
    /// Whether it then had the start of one.
    pub unterminated: bool,
}

pub struct Part {
    pub id: u64,
    pub position: Position,
    pub is_saved: bool,
    pub content: Option<Content>,
    /// The file as it was last seen, and since when it has been so.
    pub stamp: Stamp,
    pub changed: Instant,
    /// The unterminated line, in case the file is gone before the line ends.
    fragment: Vec<u8>,
}

/// How a file's content compares with a part's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    Different,
    /// It starts as the part does, and ends before the part's offset.
    Shorter,
    Same,
}

/// The first bytes of a file's content.
pub fn head(content: &mut Content) -> io::Result<Vec<u8>> {
    let mut head = [0; HEAD];
    let len = content.read(0, &mut head)?;
    Ok(head[..len].to_vec())
}

impl Part {
    pub fn restore(id: u64, position: Position) -> Part {
        let stamp = position.drained.unwrap_or_default();
        Part {
            id,
            position,
            is_saved: true,
            content: None,
            stamp,
            changed: Instant::now(),
            fragment: Vec::new(),
        }
    }

    /// A part that has not been read. Its chain gives it its id.
    pub fn new(path: &Path, seen: Seen) -> io::Result<Part> {
        let mut content = Content::open(path, seen.identity)?;
        let position = Position {
            place: Place::At(path.into()),
            identity: Some(seen.identity),
            is_copy: false,
            head: head(&mut content)?,
            offset: 0,
            checksum: 0,
            skipping: false,
            drained: None,
            unterminated: false,
        };
        let content =
            Some(content).filter(|content| !content.is_gzip() && content::budget_used() < 1.0);
        Ok(Part { is_saved: false, content, stamp: seen.stamp, ..Part::restore(0, position) })
    }

    pub fn path(&self) -> Option<&Path> {
        if let Place::At(path) = &self.position.place { Some(Path::new(path)) } else { None }
    }

    pub fn put(&mut self, place: Place) {
        self.is_saved &= self.position.place == place;
        self.position.place = place;
    }

    /// Goes on in a copy. A file that is still open is read to its end first.
    pub fn move_to_copy(&mut self, path: &Path, seen: Seen) {
        (self.position.identity, self.position.is_copy) = (Some(seen.identity), true);
        self.put(Place::At(path.into()));
        if self.content.is_none() {
            self.see(seen.stamp);
        }
    }

    pub fn see(&mut self, stamp: Stamp) {
        if self.stamp != stamp {
            (self.stamp, self.changed) = (stamp, Instant::now());
        }
    }

    /// Looks at the file again.
    pub fn refresh(&mut self) {
        let stamp = match &self.content {
            Some(content) => content.stamp().ok(),
            None => self
                .path()
                .and_then(Seen::at)
                .filter(|seen| Some(seen.identity) == self.position.identity)
                .map(|seen| seen.stamp),
        };
        self.see(stamp.unwrap_or(self.stamp));
    }

    pub fn has_unread(&self) -> bool {
        self.position.drained != Some(self.stamp)
    }

    /// How many bytes were last seen and have not been read. A gzip file does not tell.
    pub fn lag(&self) -> u64 {
        if self.has_unread() { self.stamp.size.saturating_sub(self.position.offset) } else { 0 }
    }

    /// The same, with a gzip file's whole size for as long as it has more.
    pub fn left(&self) -> u64 {
        if self.has_unread() && self.is_gzip() { self.stamp.size } else { self.lag() }
    }

    pub fn offset(&self) -> u64 {
        self.position.offset
    }

    pub fn is_begun(&self) -> bool {
        self.position.offset > 0
    }

    pub fn is_blank(&self) -> bool {
        self.position.head.is_empty()
    }

    pub fn is_gzip(&self) -> bool {
        self.content
            .as_ref()
            .map_or_else(|| self.path().is_some_and(content::is_gzip), Content::is_gzip)
    }

    pub fn is_quiet_for(&self, time: Duration) -> bool {
        self.changed.elapsed() >= time
    }

    fn open(&mut self) -> io::Result<&mut Content> {
        if self.content.is_none() {
            let (path, identity) =
                self.path().zip(self.position.identity).ok_or(io::ErrorKind::NotFound)?;
            self.content = Some(Content::open(path, identity)?);
        }
        Ok(self.content.as_mut().expect("it is open"))
    }

    /// Notes that the file no longer holds this part.
    fn lose(&mut self) {
        (self.content, self.position.identity, self.position.drained) = (None, None, None);
        self.put(Place::Missing);
    }

    /// Compares with a file that starts with `head`. It is read on only if that fits.
    pub fn likeness(
        &self,
        head: &[u8],
        read: impl FnOnce(u64, &mut [u8]) -> io::Result<usize>,
    ) -> io::Result<Likeness> {
        let own = &self.position.head;
        if own.is_empty() || head.is_empty() || !(own.starts_with(head) || head.starts_with(own)) {
            return Ok(Likeness::Different);
        }
        let mut before = vec![0; self.position.offset.min(CHECKED) as usize];
        Ok(match read(self.position.offset - before.len() as u64, &mut before)? {
            len if len < before.len() || head.len() < own.len() => Likeness::Shorter,
            _ if crc32fast::hash(&before) == self.position.checksum => Likeness::Same,
            _ => Likeness::Different,
        })
    }

    /// Checks that a file that has changed still holds this part. If not, the part is missing.
    pub fn verify(&mut self) -> io::Result<()> {
        let was_open = self.content.is_some();
        if was_open {
            self.refresh();
        }
        let is_in_reach = was_open || self.path().is_some();
        if !is_in_reach || !self.has_unread() || self.position.is_copy || self.is_gzip() {
            return Ok(());
        }
        let head = head(self.open()?)?;
        let mut content = self.content.take().expect("it is open");
        if !self.is_blank()
            && self.likeness(&head, |at, bytes| content.read(at, bytes))? != Likeness::Same
        {
            self.lose();
            return Ok(());
        }
        (self.position.head, self.content) = (head, Some(content));
        self.refresh();
        self.content.take_if(|_| !was_open && content::budget_used() > 1.0);
        Ok(())
    }

    fn encoding(&self, configured: &'static Encoding) -> &'static Encoding {
        Encoding::for_bom(&self.position.head).map_or(configured, |(encoding, _)| encoding)
    }

    /// Moves past the last whole line without reading the others.
    pub fn skip_to_end(&mut self, lines: &Lines) -> io::Result<()> {
        if self.is_gzip() {
            self.drain(&[], false);
            return Ok(());
        }
        let start = self.stamp.size.saturating_sub(64 << 10) & !1;
        let mut bytes = vec![0; (self.stamp.size - start) as usize];
        let len = self.open()?.read(start, &mut bytes)?;
        let end = lines.last_line_end(&bytes[..len], self.encoding(lines.encoding));
        let end = end.filter(|&end| start == 0 || end as u64 >= CHECKED);
        self.position.skipping = end.is_none() && start > 0;
        self.advance(start, &bytes[..end.unwrap_or(if start > 0 { len & !1 } else { 0 })]);
        Ok(())
    }

    /// Moves to an offset up to which another program has read.
    pub fn skip_to(&mut self, offset: u64) -> io::Result<()> {
        let start = offset.saturating_sub(CHECKED);
        let mut bytes = vec![0; (offset - start) as usize];
        let len = self.open()?.read(start, &mut bytes)?;
        self.advance(start, &bytes[..len]);
        self.content = None;
        Ok(())
    }

    /// Moves to the end of these bytes, which stand at `start`.
    fn advance(&mut self, start: u64, bytes: &[u8]) {
        self.position.offset = start + bytes.len() as u64;
        self.position.checksum =
            crc32fast::hash(&bytes[bytes.len().saturating_sub(CHECKED as usize)..]);
        self.is_saved = false;
    }

    /// Reads some lines. With `retire`, the end of the file also ends a line. The error is
    /// `NotFound` if the file has been moved or truncated.
    pub fn read(
        &mut self,
        retire: bool,
        buffer: &mut Vec<u8>,
        lines: &mut Lines,
        target: &mut Target,
        held: &mut Held,
    ) -> io::Result<()> {
        let before = self.position.offset.min(CHECKED) as usize;
        let start = self.position.offset - before as u64;
        let mut size = READ_SIZE;
        loop {
            // Only as far as the file was seen to go, which keeps it behind the parts before it.
            let seen = if self.open()?.is_gzip() {
                u64::MAX
            } else {
                self.stamp.size.saturating_sub(start)
            };
            let wanted = seen.min((before + size) as u64) as usize;
            buffer.resize(buffer.len().max(wanted), 0);
            let len = self.open()?.read(start, &mut buffer[..wanted])?;
            let (bytes, at_end) = (&buffer[..len], len < before + size);
            if len < before && self.position.is_copy {
                self.drain(&[], false);
                return Ok(());
            } else if len < before || !self.holds(start, bytes, before)? {
                self.lose();
                return Err(io::ErrorKind::NotFound.into());
            }

            if let Some(kind) = content::archive_kind(&self.position.head) {
                if !self.is_begun() {
                    let why = format!(
                        "this is a {kind} file: only text is read, and gzip files named *.gz"
                    );
                    lines.damaged(target, &[], why);
                    self.advance(start, bytes);
                }
                self.drain(&[], false);
                return Ok(());
            }
            let content = self.open()?;
            let damage = content.damage().filter(|_| at_end).map(str::to_owned);
            let is_last = at_end && damage.is_none() && (retire || content.is_gzip());
            let span = Span {
                bytes: &bytes[before..],
                offset: self.position.offset,
                encoding: self.encoding(lines.encoding),
                path: self.path(),
                is_last,
            };
            let Split { used, skipping, is_cut } =
                lines.split(span, self.position.skipping, target, held);
            let (at_end, damage) = (at_end && !is_cut, damage.filter(|_| !is_cut));
            if used == 0 && !at_end {
                size *= 4;
                continue;
            }
            let mut end = before + used;
            if let Some(damage) = damage.as_ref().filter(|_| retire) {
                lines.damaged(
                    target,
                    &bytes[end..],
                    format!(
                        "the gzip data is cut short or damaged after {} bytes: {damage}",
                        start + len as u64
                    ),
                );
                end = len;
            }
            self.position.skipping = skipping;
            self.advance(start, &bytes[..end]);
            if at_end {
                self.drain(&bytes[end..], damage.is_some() && !retire);
            }
            return Ok(());
        }
    }

    /// Whether the file, which has these bytes at `start`, is as it was up to the offset.
    fn holds(&mut self, start: u64, bytes: &[u8], before: usize) -> io::Result<bool> {
        let head = match start {
            0 => bytes[..bytes.len().min(HEAD)].to_vec(),
            _ if self.is_gzip() => self.position.head.clone(),
            _ => head(self.open()?)?,
        };
        // A read stops at the size that was seen, which may be less than the head that was.
        let fits = head.starts_with(&self.position.head)
            || start == 0 && self.position.head.starts_with(&head);
        if fits && head.len() > self.position.head.len() {
            self.position.head = head;
        }
        Ok(fits && crc32fast::hash(&bytes[..before]) == self.position.checksum)
    }

    fn drain(&mut self, fragment: &[u8], is_damaged: bool) {
        (self.position.drained, self.position.unterminated) =
            (Some(self.stamp), !fragment.is_empty() || is_damaged);
        self.fragment =
            if fragment.len() <= KEPT_FRAGMENT { fragment.to_vec() } else { Vec::new() };
        self.content.take_if(|content| content.is_gzip());
        self.is_saved = false;
    }

    /// Ends the last line of a file that cannot be read any more.
    pub fn give_up(&mut self, lines: &mut Lines, target: &mut Target, held: &mut Held) {
        let bytes = &std::mem::take(&mut self.fragment);
        let span = Span {
            bytes,
            offset: self.position.offset,
            encoding: self.encoding(lines.encoding),
            path: None,
            is_last: true,
        };
        lines.split(span, self.position.skipping, target, held);
    }
}
