//! Cutting and joining batches keeps every event, in order, under its tag.

mod common;

use proptest::prelude::*;
use serde_json::{Value, json};
use weir_event::{Batch, Builder, Invalid, Limits, Time};

type Event = (String, Value);

fn events() -> impl Strategy<Value = Vec<Event>> {
    let event = ("[ab]", prop_oneof![9 => 0..300usize, 1 => 4000..9000usize], any::<u32>());
    let event = event.prop_map(|(tag, len, n)| (tag, json!({"n": n, "text": "x".repeat(len)})));
    prop::collection::vec(event, 1..30)
}

fn build(events: &[Event]) -> Vec<Batch> {
    let (mut builder, mut batches) = (Builder::new(Limits::default()), Vec::new());
    for (tag, record) in events {
        builder.draft().field("never", "finished");
        let mut draft = builder.draft();
        draft.field("n", "replaced");
        draft.field("text", record["text"].as_str().unwrap());
        draft.field("n", record["n"].as_u64().unwrap());
        draft.finish(Time::default()).unwrap();
        builder.tag_last(tag, &common::label(""));
    }
    builder.finish_cut(&mut batches);
    batches
}

fn read(batches: &[Batch]) -> Vec<Event> {
    batches.iter().for_each(common::assert_valid);
    let of_batch = |batch: &Batch| {
        batch
            .entries()
            .map(|entry| (batch.label.tag.to_string(), common::record(entry)))
            .collect::<Vec<_>>()
    };
    batches.iter().flat_map(of_batch).collect()
}

#[test]
fn an_event_past_the_limit_leaves_nothing_behind() {
    let limits = Limits { event_size: 10, depth: 4 };
    let mut builder = Builder::new(limits);
    let mut draft = builder.draft();
    draft.field("text", "x".repeat(limits.entry_size()).as_str());
    assert_eq!(draft.finish(Time::default()), Err(Invalid::TooLarge));
    assert_eq!((builder.len(), builder.size()), (0, 0));
}

proptest! {
    #![proptest_config(common::seeded())]

    #[test]
    fn cutting_by_tag_splitting_and_joining_keep_the_events(events in events()) {
        let batches = build(&events);
        prop_assert_eq!(batches.len(), events.chunk_by(|a, b| a.0 == b.0).count());
        prop_assert_eq!(&read(&batches), &events);
        let singles: Vec<Batch> = batches.iter().flat_map(Batch::singles).collect();
        prop_assert_eq!(singles.len(), events.len());
        prop_assert_eq!(read(&Batch::joined(singles)), events);
    }

    #[test]
    fn head_and_tail_take_as_much_as_fits(mut events in events(), size in 0..12_000usize) {
        events.iter_mut().for_each(|event| event.0 = "a".into());
        let batch = build(&events).remove(0);
        let sizes: Vec<usize> = batch.entries().map(|entry| entry.bytes().len()).collect();
        let most = |sum: &dyn Fn(usize) -> usize| (1..=sizes.len()).rfind(|&len| sum(len) <= size).unwrap_or(1);
        let (head, tail) = (batch.head(size), batch.tail(size));
        prop_assert_eq!(head.len(), most(&|len| sizes.iter().take(len).sum()));
        prop_assert_eq!(tail.len(), most(&|len| sizes.iter().rev().take(len).sum()));
        prop_assert_eq!(&read(std::slice::from_ref(&tail))[..], &events[events.len() - tail.len()..]);
        prop_assert_eq!(read(&[head.clone(), batch.skip(head.len())]), events);
    }

    #[test]
    fn damaged_bytes_are_refused_or_readable(events in events(), place: prop::sample::Index, byte: u8) {
        let batch = build(&events).remove(0);
        let mut bytes = batch.bytes().to_vec();
        let place = place.index(bytes.len().min(40));
        bytes[place] = byte;
        if let Ok(damaged) = Batch::validate(batch.label, bytes.into(), Limits::default()) {
            prop_assert_eq!(damaged.len(), read(std::slice::from_ref(&damaged)).len());
        }
    }
}
