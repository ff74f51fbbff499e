//! The two journal files, which take turns.
//!
//! Each starts with a checkpoint, a group that holds the whole state, and goes on with one group
//! for each commit. They are overwritten in place and in whole blocks, past the page cache where
//! the file system allows it: a sync then has no metadata to write, and a torn write cannot harm
//! an earlier group.

use crate::folder::{Folder, private_file, sync_folder};
use crate::ops::Group;
use rustix::fs::{FallocateFlags, OFlags};
use rustix::io::Errno;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

pub const BLOCK: u64 = 4096;
pub const HEADER: usize = 36;
const MAGIC: [u8; 4] = *b"\xffWJ1";
/// How much is written after a checkpoint before the other file gets its turn.
const TURN: u64 = 32 << 20;
/// Room that only groups with no batches may use, so that queues can drain on a full disk.
const RESERVE: u64 = 1 << 20;
const STAGING: usize = 1 << 20;

/// What a group starts with.
#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub sequence: u64,
    /// Of the whole group, without its padding.
    pub len: u64,
    pub ops_len: u64,
    pub ops_checksum: u32,
}

impl Header {
    fn encode(self, salt: u32) -> Vec<u8> {
        let numbers = [self.sequence, self.len, self.ops_len].map(u64::to_le_bytes);
        crate::segment::sealed(
            [&MAGIC, numbers.as_flattened(), &self.ops_checksum.to_le_bytes()].concat(),
            salt,
        )
    }

    pub fn decode(bytes: &[u8; HEADER], salt: u32) -> Option<Header> {
        use bytes::Buf;
        let mut fields = crate::segment::unsealed(bytes, MAGIC, salt)?;
        let (sequence, len, ops_len) =
            (fields.get_u64_le(), fields.get_u64_le(), fields.get_u64_le());
        Some(Header { sequence, len, ops_len, ops_checksum: fields.get_u32_le() })
    }
}

/// Where the next group goes.
#[derive(Clone, Copy, Default)]
pub struct Position {
    pub file: usize,
    pub offset: u64,
    pub sequence: u64,
}

pub struct Journal {
    files: [File; 2],
    allocated: [u64; 2],
    position: Position,
    checkpoint_len: u64,
    salt: u32,
    staging: Vec<u8>,
}

pub fn open_files(folder: &Folder) -> io::Result<[File; 2]> {
    let open = |name| private_file().truncate(folder.is_new).open(folder.path.join(name));
    let files = [open("journal.0")?, open("journal.1")?];
    // A killed node may have written a group and not synced it. It counts from now on.
    files.iter().try_for_each(File::sync_all)?;
    sync_folder(&folder.path)?;
    Ok(files)
}

impl Journal {
    pub fn new(files: [File; 2], position: Position, salt: u32) -> io::Result<Journal> {
        let allocated = [files[0].metadata()?.len(), files[1].metadata()?.len()];
        for file in &files {
            // A file system that refuses this is written through the page cache.
            let _ = rustix::fs::fcntl_setfl(file, OFlags::DIRECT);
        }
        let staging = vec![0; STAGING + BLOCK as usize];
        Ok(Journal { files, allocated, position, checkpoint_len: 0, salt, staging })
    }

    /// Whether it is the other file's turn. A large state makes the turns longer.
    pub fn is_long(&self) -> bool {
        self.position.offset > TURN + 3 * self.checkpoint_len
    }

    /// Whether a checkpoint would leave commits behind, or lead to the larger file. After two in a
    /// row, it would not.
    pub fn may_gain_room(&self) -> bool {
        let Position { file, offset, .. } = self.position;
        offset > self.checkpoint_len || self.allocated[1 - file] > self.allocated[file]
    }

    pub fn commit(&mut self, steps: &[&Group]) -> io::Result<()> {
        self.write(self.position.file, self.position.offset, steps)
    }

    pub fn checkpoint(&mut self, group: &Group) -> io::Result<()> {
        self.write(1 - self.position.file, 0, &[group])?;
        self.checkpoint_len = self.position.offset;
        Ok(())
    }

    /// Frees the current file's room, apart from the reserve, and wipes the old events in it.
    pub fn shrink(&mut self) -> io::Result<()> {
        let Position { file, offset, .. } = self.position;
        self.files[file].set_len(offset)?;
        self.allocated[file] = offset;
        self.allocate(file, offset + RESERVE)
    }

    fn allocate(&mut self, file: usize, end: u64) -> io::Result<()> {
        let start = self.allocated[file];
        if end > start {
            let end = end.next_multiple_of(RESERVE);
            match rustix::fs::fallocate(
                &self.files[file],
                FallocateFlags::empty(),
                start,
                end - start,
            ) {
                Ok(()) | Err(Errno::OPNOTSUPP) => self.allocated[file] = end,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    fn write(&mut self, file: usize, offset: u64, parts: &[&Group]) -> io::Result<()> {
        let ops: Vec<_> = parts.iter().flat_map(|part| &part.ops).collect();
        let ops = postcard::to_stdvec(&ops).map_err(io::Error::other)?;
        let bodies = || {
            parts
                .iter()
                .flat_map(|part| &part.batches)
                .flat_map(|stored| [&stored.label[..], stored.batch.bytes()])
        };
        let len = (HEADER + ops.len() + bodies().map(<[u8]>::len).sum::<usize>()) as u64;
        let end = offset + len.next_multiple_of(BLOCK);
        self.allocate(file, if bodies().next().is_none() { end } else { end + RESERVE })?;

        // A failed attempt uses up its number too, since it may be on the disk all the same.
        let sequence = self.position.sequence;
        self.position.sequence += 1;
        let header = Header {
            sequence,
            len,
            ops_len: ops.len() as u64,
            ops_checksum: crc32fast::hash(&ops),
        };
        let header = header.encode(self.salt);
        let padding = &[0; BLOCK as usize][..(end - offset - len) as usize];

        let aligned = self.staging.as_ptr().align_offset(BLOCK as usize);
        let staging = &mut self.staging[aligned..][..STAGING];
        let (mut filled, mut at) = (0, offset);
        for mut part in [&header[..], &ops].into_iter().chain(bodies()).chain([padding]) {
            while !part.is_empty() {
                let taken;
                (taken, part) = part.split_at(part.len().min(STAGING - filled));
                staging[filled..][..taken.len()].copy_from_slice(taken);
                filled += taken.len();
                if filled == STAGING || at + filled as u64 == end {
                    write_blocks(&self.files[file], &staging[..filled], at)?;
                    (filled, at) = (0, at + filled as u64);
                }
            }
        }
        self.files[file].sync_data()?;
        self.position = Position { file, offset: end, ..self.position };
        Ok(())
    }
}

fn write_blocks(file: &File, blocks: &[u8], offset: u64) -> io::Result<()> {
    match file.write_all_at(blocks, offset) {
        // Direct writes to this device need larger blocks.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
            rustix::fs::fcntl_setfl(file, OFlags::empty())?;
            file.write_all_at(blocks, offset)
        }
        result => result,
    }
}
