//! The store against a model, with fixed seeds.

use bytes::Bytes;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use weir_event::record::write::Binary;
use weir_event::{Batch, Builder, Label, Limits, Origin, Tag, Time};
use weir_store::segment::{self, Frame};
use weir_store::{Mark, Overflow, Policy, Queue, Step, Storage, Store, Values};

fn seeded(cases: u32) -> ProptestConfig {
    let (rng_seed, failure_persistence) = (RngSeed::Fixed(1), None);
    ProptestConfig {
        cases,
        rng_seed,
        failure_persistence,
        max_shrink_iters: 50,
        ..Default::default()
    }
}

fn run<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(future)
}

/// A batch of one to three events that differs from every other number's.
fn batch(number: usize, size: usize) -> Batch {
    let mut builder = Builder::new(Limits::WIDEST);
    for _ in 0..=number % 3 {
        let mut draft = builder.draft();
        draft.field("pad", Binary(&vec![number as u8; size / 2]));
        draft.finish(Time::default()).unwrap();
    }
    let origin = Origin { source: "test".into(), place: String::new() };
    builder.finish(Label::new(Tag::lossy(&format!("n.{number}")), origin.into()))
}

/// Up to `most` batches from the head on, each with the mark after it.
async fn read(queue: &Queue, size: usize, most: usize) -> Vec<(Batch, Mark)> {
    let (mut reader, mut all) = (queue.reader(), Vec::new());
    while all.len() < most
        && let Some(chunk) = reader.read(size).await
    {
        let ends = chunk.starts.iter().skip(1).copied().chain([chunk.end]);
        all.extend(chunk.batches.into_iter().zip(ends));
    }
    all.truncate(most);
    all
}

async fn held(queue: &Queue) -> Vec<Batch> {
    read(queue, 100_000, usize::MAX).await.into_iter().map(|(batch, _)| batch).collect()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut all: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path()).collect();
    all.sort();
    all
}

/// The journal goes first, by its name, so the copy is one that a kill could have left.
fn copy(from: &Path, to: &Path) {
    fs::create_dir(to).unwrap();
    for path in entries(from) {
        let to = to.join(path.file_name().unwrap());
        match path.is_dir() {
            true => copy(&path, &to),
            // A finished segment may go at any time.
            false => assert!(fs::copy(&path, to).is_ok() || !path.exists()),
        }
    }
}

#[derive(Clone, Debug)]
enum Action {
    /// To the queues whose bits are set.
    Append {
        queues: u8,
        size: usize,
    },
    Take {
        queue: usize,
        size: usize,
        count: usize,
    },
    Put(u8, Option<u8>),
    Stop,
    Kill,
}

fn action() -> impl Strategy<Value = Action> {
    let size = || prop_oneof![3 => 0..5000usize, 1 => 0..5_000_000usize];
    prop_oneof![
        24 => (1..8u8, size()).prop_map(|(queues, size)| Action::Append { queues, size }),
        6 => (0..3usize, size(), 1..8usize).prop_map(|(queue, size, count)| Action::Take { queue, size, count }),
        4 => (0..4u8, any::<Option<u8>>()).prop_map(|(key, value)| Action::Put(key, value)),
        1 => Just(Action::Stop),
        1 => Just(Action::Kill),
    ]
}

fn open(path: &Path, max_size: u64, overflow: Overflow) -> (Store, [Queue; 3]) {
    let (store, policy) =
        (Store::open(path).unwrap(), Policy { storage: Storage::Disk, max_size, overflow });
    let queues = ["a", "b", "c"].map(|name| store.queue(name).claim(policy));
    (store, queues)
}

async fn follows_the_model(actions: Vec<Action>) {
    let (folder, space) = (tempfile::tempdir().unwrap(), Arc::<str>::from("values"));
    let open = |path: &Path| open(path, 8 << 20, Overflow::Wait);
    let (mut store, mut queues) = open(&folder.path().join("first"));
    let (mut model, mut values) = (<[VecDeque<Batch>; 3]>::default(), Values::new());
    for (number, action) in actions.into_iter().chain([Action::Kill]).enumerate() {
        let mut step = Step::default();
        match action {
            Action::Append { queues: bits, size } => {
                let (batch, chosen) =
                    (batch(number, size), (0..3).filter(|at| bits >> at & 1 == 1));
                chosen.clone().for_each(|at| model[at].push_back(batch.clone()));
                step.append(batch, chosen.map(|at| &queues[at]));
            }
            Action::Take { queue, size, count } => {
                let taken = read(&queues[queue], size, count).await;
                assert_eq!(taken.len(), count.min(model[queue].len()));
                for (batch, end) in taken {
                    assert!(model[queue].pop_front() == Some(batch));
                    step.acknowledge(&queues[queue], end);
                }
            }
            Action::Put(key, value) => {
                let (key, value) =
                    (Bytes::from(vec![key]), value.map(|byte| Bytes::from(vec![byte])));
                values.remove(&key);
                values.extend(value.clone().map(|value| (key.clone(), value)));
                step.put(&space, key, value);
            }
            Action::Stop | Action::Kill => {
                let (old, new) = (store.path().to_owned(), folder.path().join(number.to_string()));
                if matches!(action, Action::Stop) {
                    store.close().unwrap();
                }
                copy(&old, &new);
                store.close().unwrap();
                fs::remove_dir_all(old).unwrap();
                (store, queues) = open(&new);
            }
        }
        store.commit(step).await;
        assert_eq!(store.values(&space), values);
        for (queue, model) in queues.iter().zip(&mut model) {
            assert_eq!(queue.status().events, Batch::count(model.make_contiguous()));
        }
    }
    for (queue, model) in queues.iter().zip(model) {
        assert!(model == held(queue).await);
    }
    store.close().unwrap();
    assert!(!store.path().join("damaged").exists());
}

/// A folder as a kill leaves it after these steps, each of which appends to two queues and counts.
async fn killed_after(folder: &Path, batches: &[Batch]) -> PathBuf {
    let (store, [a, b, _]) = open(&folder.join("live"), u64::MAX, Overflow::Wait);
    for (count, batch) in (1..).zip(batches) {
        let mut step = Step::default();
        step.append(batch.clone(), [&a, &b]);
        step.put(&"steps".into(), "count", Some(vec![count].into()));
        store.commit(step).await;
    }
    copy(store.path(), &folder.join("killed"));
    store.close().unwrap();
    folder.join("killed")
}

fn batches() -> impl Strategy<Value = Vec<Batch>> {
    let numbered =
        |sizes: Vec<usize>| sizes.into_iter().enumerate().map(|(n, size)| batch(n, size)).collect();
    vec(0..6000usize, 1..12).prop_map(numbered)
}

/// How much of a journal file has been written.
fn used(journal: &[u8]) -> usize {
    journal.iter().rposition(|byte| *byte != 0).unwrap() + 1
}

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn queues_and_values_follow_the_model_through_spills_stops_and_kills(actions in vec(action(), 50..120)) {
        run(follows_the_model(actions));
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn a_journal_that_ends_anywhere_gives_whole_steps_and_goes_on(batches in batches(), end: Index) {
        let folder = tempfile::tempdir().unwrap();
        run(async {
            let path = killed_after(folder.path(), &batches).await;
            let mut bytes = fs::read(path.join("journal.0")).unwrap();
            let end = end.index(used(&bytes) + 1);
            let is_written = |batch: &&Batch| {
                let body = [batch.label.tag.as_bytes(), b"\x04test"].concat();
                memchr::memmem::find(&bytes, &body).unwrap() + batch.bytes().len() + 32 <= end
            };
            let surely_whole = batches.iter().filter(is_written).count();
            bytes[end..].fill(0);
            fs::write(path.join("journal.0"), bytes).unwrap();

            let (store, [a, b, _]) = open(&path, u64::MAX, Overflow::Wait);
            let count = store.value("steps", b"count").map_or(0, |count| count[0] as usize);
            assert!((surely_whole..=surely_whole + 1).contains(&count));
            assert!(held(&a).await == batches[..count] && held(&b).await == batches[..count]);
            let mut step = Step::default();
            step.append(batch(99, 10), [&a]);
            store.commit(step).await;
            copy(&path, &folder.path().join("again"));
            store.close().unwrap();

            let (store, [a, ..]) = open(&folder.path().join("again"), u64::MAX, Overflow::Wait);
            assert!(held(&a).await == [&batches[..count], &[batch(99, 10)]].concat());
            store.close().unwrap();
            assert!(!store.path().join("damaged").exists());
        });
    }

    #[test]
    fn a_flipped_bit_in_the_journal_costs_one_commit_at_most(batches in batches(), at: Index, in_header: bool) {
        let folder = tempfile::tempdir().unwrap();
        run(async {
            let path = killed_after(folder.path(), &batches).await;
            let mut bytes = fs::read(path.join("journal.0")).unwrap();
            let at = at.index(used(&bytes));
            bytes[if in_header { at / 4096 * 4096 + at % 64 } else { at }] ^= 1;
            fs::write(path.join("journal.0"), bytes).unwrap();
            let (store, [a, ..]) = open(&path, u64::MAX, Overflow::Wait);
            let kept = held(&a).await;
            let without = |lost| batches.iter().enumerate().filter(move |(at, _)| *at != lost);
            let lost = (0..=batches.len()).find(|&lost| without(lost).map(|(_, batch)| batch).eq(&kept));
            // The last commit cannot be told from one that a crash cut short.
            assert!(lost.unwrap() + 1 >= batches.len() || path.join("damaged").exists());
            store.close().unwrap();
        });
    }

    #[test]
    fn a_damaged_segment_gives_just_its_untouched_batches(
        batches in batches(),
        flips in vec(any::<Index>(), 0..4),
        cut: Option<Index>,
        size in 0..20_000usize,
    ) {
        let folder = tempfile::tempdir().unwrap();
        run(async {
            killed_after(folder.path(), &batches).await;
            let path = folder.path().join("live");
            let file = entries(&path.join("queues/0")).remove(0);
            let whole = fs::read(&file).unwrap();
            let mut bytes = whole.clone();
            flips.iter().for_each(|at| *at.get_mut(&mut bytes) ^= 0x40);
            bytes.truncate(cut.map_or(whole.len(), |cut| cut.index(whole.len())));
            fs::write(file, &bytes).unwrap();
            let mut end = 0;
            let untouched = batches.iter().filter(|batch| {
                let start = end;
                end += segment::encode((*batch).clone(), Mark::default(), 0).len();
                bytes.get(start..end) == Some(&whole[start..end])
            });
            let untouched: Vec<Batch> = untouched.cloned().collect();

            let (store, [a, b, _]) = open(&path, u64::MAX, Overflow::Wait);
            assert!(read(&a, size, usize::MAX).await.iter().map(|(batch, _)| batch).eq(&untouched));
            assert!(held(&a).await == untouched && held(&b).await == batches);
            assert_eq!(a.status().lost, Batch::count(&batches) - Batch::count(&untouched));
            store.close().unwrap();
        });
    }

    #[test]
    fn a_dropping_queue_keeps_one_end_and_counts_the_rest(batches in batches(), max_size in 1..20_000u64, oldest: bool) {
        let folder = tempfile::tempdir().unwrap();
        run(async {
            let overflow = if oldest { Overflow::DropOldest } else { Overflow::DropNewest };
            let (store, [a, ..]) = open(folder.path(), max_size, overflow);
            for batch in &batches {
                let mut step = Step::default();
                step.append(batch.clone(), [&a]);
                store.commit(step).await;
                assert!(a.status().bytes < max_size + 10_000);
            }
            let kept = held(&a).await;
            assert!(if oldest { batches.ends_with(&kept) } else { batches.starts_with(&kept) });
            assert!(!kept.is_empty(), "a batch that is larger than the queue must get through");
            assert_eq!(a.status().dropped + Batch::count(&kept), Batch::count(&batches));
            store.close().unwrap();
        });
    }

    #[test]
    fn a_frame_counts_only_at_its_own_place_in_its_own_folder(size in 0..500usize, offset: u32, salt: u32, other in 1..u32::MAX) {
        let start = Mark { offset: offset.into(), events: 7 };
        let frame = Bytes::from(segment::encode(batch(1, size), start, salt));
        let decoded = segment::decode(&frame, start.offset, salt);
        assert!(matches!(decoded, Frame::Whole { batch: found, .. } if found == batch(1, size)));
        assert!(matches!(segment::decode(&frame, start.offset, salt ^ other), Frame::Damaged));
        assert!(matches!(segment::decode(&frame, (offset ^ other).into(), salt), Frame::Damaged));
    }
}
