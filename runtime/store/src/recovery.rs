//! Rebuilds the state from the journal and the segments, however the node stopped.

use crate::folder::Folder;
use crate::journal::{self, BLOCK, HEADER, Header, Journal, Position};
use crate::ops::Op;
use crate::state::State;
use crate::step::Stored;
use crate::{Error, segment};
use bytes::Bytes;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

/// A group whose header is whole.
#[derive(Clone, Copy)]
struct Found {
    file: usize,
    offset: u64,
    header: Header,
}

/// What could be read of a group.
struct Content {
    ops: Vec<Op>,
    batches: Vec<Option<Arc<Stored>>>,
    is_whole: bool,
}

pub fn recover(folder: &Folder) -> Result<(State, Journal), Error> {
    let failed = |cause| Error::Io { folder: folder.path.clone(), cause };
    let files = journal::open_files(folder).map_err(failed)?;
    let mut state = State::default();
    let (position, is_damaged) = match replay(&files, folder, &mut state).map_err(failed)? {
        Some(end) => end,
        None if folder.is_new => Default::default(),
        None => {
            return Err(Error::Damaged {
                folder: folder.path.clone(),
                what: "neither journal file has a whole checkpoint",
            });
        }
    };
    let mut journal = Journal::new(files, position, folder.salt).map_err(failed)?;
    if folder.is_new {
        // Twice, so that either file will do.
        (0..2).try_for_each(|_| journal.checkpoint(&state.checkpoint())).map_err(failed)?;
    }
    folder.seal().and_then(|()| find_segments(folder, &mut state, is_damaged)).map_err(failed)?;
    Ok((state, journal))
}

/// Applies the latest whole checkpoint and the commits after it, if there is such a checkpoint.
/// Returns where they end, and whether any was damaged.
fn replay(
    files: &[File; 2],
    folder: &Folder,
    state: &mut State,
) -> io::Result<Option<(Position, bool)>> {
    let mut groups =
        [find_groups(files, 0, folder.salt)?, find_groups(files, 1, folder.salt)?].concat();
    groups.sort_by_key(|group| group.header.sequence);
    let mut base = None;
    for (index, group) in groups.iter().enumerate().rev().filter(|(_, group)| group.offset == 0) {
        let content = decode(&read(files, group)?, group.header);
        if content.is_whole {
            state.apply_all(content.ops, content.batches.into_iter());
            base = Some(index);
            break;
        }
    }
    let Some(base) = base else { return Ok(None) };

    let sequence = groups.last().map_or(0, |last| last.header.sequence + 1);
    let after = |group: &Found| Position {
        file: group.file,
        offset: group.offset + group.header.len.next_multiple_of(BLOCK),
        sequence,
    };
    let (mut position, mut is_damaged) = (after(&groups[base]), false);
    let mut report = |name: String, bytes: &[u8]| {
        is_damaged = true;
        let kept = folder.set_aside(&name, bytes);
        tracing::error!("some batches in the journal are damaged and are left out; {kept}");
    };
    let mut commits = groups[base..].iter().filter(|group| group.offset != 0).peekable();
    while let Some(group) = commits.next() {
        let bytes = read(files, group)?;
        let content = decode(&bytes, group.header);
        if !content.is_whole && commits.peek().is_none() {
            // A commit that was cut short. Nobody has seen its effects, and its steps are done again.
            break;
        }
        if group.file == position.file && group.offset > position.offset {
            let mut gap = vec![0; (group.offset - position.offset) as usize];
            files[group.file].read_exact_at(&mut gap, position.offset)?;
            report(format!("journal-before-{}", group.header.sequence), &gap);
        }
        if !content.is_whole {
            report(format!("journal-{}", group.header.sequence), &bytes);
        }
        state.apply_all(content.ops, content.batches.into_iter());
        position = after(group);
    }
    Ok(Some((position, is_damaged)))
}

fn find_groups(files: &[File; 2], file: usize, salt: u32) -> io::Result<Vec<Found>> {
    let size = files[file].metadata()?.len();
    let (mut found, mut offset) = (Vec::new(), 0);
    while offset + HEADER as u64 <= size {
        let mut bytes = [0; HEADER];
        files[file].read_exact_at(&mut bytes, offset)?;
        let header = Header::decode(&bytes, salt).filter(|header| header.len <= size - offset);
        found.extend(header.map(|header| Found { file, offset, header }));
        offset += header.map_or(BLOCK, |header| header.len.next_multiple_of(BLOCK));
    }
    Ok(found)
}

fn read(files: &[File; 2], group: &Found) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; group.header.len as usize];
    files[group.file].read_exact_at(&mut bytes, group.offset)?;
    Ok(bytes)
}

fn decode(group: &[u8], header: Header) -> Content {
    let (ops, mut bodies) = group[HEADER..].split_at(header.ops_len as usize);
    let ops = (crc32fast::hash(ops) == header.ops_checksum)
        .then(|| postcard::from_bytes(ops).ok())
        .flatten();
    let Some::<Vec<Op>>(ops) = ops else {
        return Content { ops: Vec::new(), batches: Vec::new(), is_whole: false };
    };
    let mut batches = Vec::new();
    for op in &ops {
        if let Op::Append { label_len, entries_len, checksum, .. } = *op {
            let body;
            (body, bodies) = bodies.split_at(label_len as usize + entries_len as usize);
            batches.push(
                Stored::decode(Bytes::copy_from_slice(body), label_len as usize, checksum)
                    .map(Arc::new),
            );
        }
    }
    Content { is_whole: batches.iter().all(Option::is_some), ops, batches }
}

/// Lists each queue's segments, and cuts off what a spill wrote without committing it.
fn find_segments(folder: &Folder, state: &mut State, is_damaged: bool) -> io::Result<()> {
    for entry in fs::read_dir(folder.path.join("queues"))? {
        let entry = entry?;
        let Some(id) = entry.file_name().to_str().and_then(|name| name.parse::<u32>().ok()) else {
            continue;
        };
        state.next_id = state.next_id.max(id + 1);
        let Some(queue) = state.queues.get_mut(&id) else {
            if is_damaged {
                // It may not have been removed, but have lost its records.
                let kept =
                    folder.path.join(format!("damaged/queue-{id}-{:08x}", fastrand::u32(..)));
                if fs::rename(entry.path(), &kept).is_ok() {
                    tracing::error!("the segments of an unknown queue are in {}", kept.display());
                }
            } else {
                state.untidy.insert(id);
            }
            continue;
        };
        for file in fs::read_dir(entry.path())? {
            let file = file?;
            let Some(start) = segment::start_of(&file.file_name()) else { continue };
            match queue.spilled.offset.saturating_sub(start.offset) {
                0 => fs::remove_file(file.path())?,
                committed => {
                    if file.metadata()?.len() > committed {
                        File::options().write(true).open(file.path())?.set_len(committed)?;
                    }
                    queue.segments.push_back(start);
                }
            }
        }
        queue.segments.make_contiguous().sort();
        if queue.has_finished_segment() {
            state.untidy.insert(id);
        }
    }
    Ok(())
}
