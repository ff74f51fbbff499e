//! The thread that owns the segment files: it moves backlogs out of memory, and deletes what has
//! been acknowledged.

use crate::folder::{Folder, PRIVATE, create_folder, private_file, sync_folder};
use crate::marks::Item;
use crate::ops::Op;
use crate::state::State;
use crate::store::{RETRY, Shared};
use crate::{Mark, Storage, segment};
use parking_lot::MutexGuard;
use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::Path;

const SEGMENT_SIZES: (u64, u64) = (32 << 10, 16 << 20);

type Guard<'a> = MutexGuard<'a, State>;

pub fn has_work(state: &State) -> bool {
    !state.untidy.is_empty() || must_spill(state)
}

fn must_spill(state: &State) -> bool {
    state.committed() > state.allowance()
}

/// Works until the store closes.
pub fn run(shared: &Shared) {
    let mut state = shared.state.lock();
    while !state.closing {
        tidy(&shared.folder, &mut state);
        let spillable = state.queues.iter().filter(|(_, queue)| {
            queue.storage() != Storage::Memory
                && queue.items.front().is_some_and(|item| item.start < queue.visible)
        });
        let largest = spillable.max_by_key(|(_, queue)| queue.resident).map(|(id, _)| *id);
        let Some(id) = largest.filter(|_| must_spill(&state)) else {
            shared.report(&mut state, 1, Ok(()));
            if !state.closing {
                shared.wake_spiller.wait(&mut state);
            }
            continue;
        };
        let result = spill(shared, &mut state, id);
        let failed = result.is_err();
        shared.report(&mut state, 1, result);
        if failed {
            MutexGuard::unlocked(&mut state, || std::thread::sleep(RETRY));
        }
    }
}

/// Moves every queue out of memory, once the store is closing. Memory queues go first, since the
/// journal does not have their batches.
pub fn finish(shared: &Shared) -> io::Result<()> {
    let mut state = shared.state.lock();
    tidy(&shared.folder, &mut state);
    let mut ids: Vec<u32> = state.queues.keys().copied().collect();
    ids.sort_by_key(|id| state.queues[id].storage() != Storage::Memory);
    let mut result = Ok(());
    for id in ids {
        while state.queues[&id]
            .items
            .front()
            .is_some_and(|item| item.start < state.queues[&id].visible)
        {
            let Err(error) = spill(shared, &mut state, id) else { continue };
            let queue = &state.queues[&id];
            if queue.durable < queue.visible {
                let (count, name) = (queue.visible.events - queue.durable.events, &queue.name);
                tracing::error!("{count} events of the queue {name} are lost: {error}");
                result = Err(error);
            }
            break;
        }
    }
    result
}

fn tidy(folder: &Folder, state: &mut Guard) {
    while let Some(id) = state.untidy.pop_first() {
        let path = folder.queue(id);
        let mut finished = Vec::new();
        let queue = state.queues.get_mut(&id).map(|queue| {
            while queue.has_finished_segment() {
                finished.extend(queue.segments.pop_front());
            }
        });
        let removed = MutexGuard::unlocked(state, || match queue {
            Some(()) => finished
                .iter()
                .try_for_each(|start| fs::remove_file(path.join(segment::file_name(*start)))),
            None => fs::remove_dir_all(&path),
        });
        if let Err(error) = removed
            && error.kind() != io::ErrorKind::NotFound
        {
            tracing::warn!("cannot delete finished segments in {}: {error}", path.display());
        }
    }
}

/// Writes a queue's oldest batches in memory to one segment.
fn spill(shared: &Shared, state: &mut Guard, id: u32) -> io::Result<()> {
    let queue = &state.queues[&id];
    let first = queue.items[0].start;
    // Segments are deleted and dropped whole, so a small queue has small ones.
    let size = queue
        .policy
        .map_or(u64::MAX, |policy| policy.max_size / 8)
        .clamp(SEGMENT_SIZES.0, SEGMENT_SIZES.1);
    let folder = shared.folder.queue(id);
    let goes_on = |start: &Mark| {
        let len = first.offset - start.offset;
        len < size
            && fs::metadata(folder.join(segment::file_name(*start)))
                .is_ok_and(|file| file.len() == len)
    };
    let start = queue.segments.back().copied().filter(goes_on).unwrap_or(first);
    let mut end = first;
    let adjoining = queue.items.iter().take_while(|item| {
        let fits =
            item.start == end && item.start < queue.visible && end.offset - start.offset < size;
        end = if fits { item.end() } else { end };
        fits
    });
    let items: Vec<Item> = adjoining.cloned().collect();

    MutexGuard::unlocked(state, || write(&folder, start, &items, shared.folder.salt))?;
    if let Some(queue) = state.queues.get_mut(&id).filter(|_| start == first) {
        queue.segments.push_back(start);
    }
    state.apply_and_journal(Op::Spilled { queue: id, spilled: end });
    shared.wake_committer.notify_one();
    shared.changed(state);
    Ok(())
}

fn write(folder: &Path, start: Mark, items: &[Item], salt: u32) -> io::Result<()> {
    create_folder(folder, PRIVATE)?;
    let path = folder.join(segment::file_name(start));
    let file = private_file().append(true).open(&path)?;
    let len = items[0].start.offset - start.offset;
    file.set_len(len)?;
    let append = || {
        let mut writer = BufWriter::with_capacity(64 << 10, &file);
        for Item { start, stored, .. } in items {
            for part in
                [&segment::header(stored, *start, salt), &stored.label, &stored.batch.bytes()[..]]
            {
                writer.write_all(part)?;
            }
        }
        writer.flush()?;
        file.sync_data()?;
        if len == 0 { sync_folder(folder) } else { Ok(()) }
    };
    // After a failure the room goes back, for the journal and the outputs to use.
    append().inspect_err(|_| _ = if len == 0 { fs::remove_file(&path) } else { file.set_len(len) })
}
