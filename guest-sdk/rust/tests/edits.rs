//! The SDK copies untouched runs of fields and of events as bytes. This holds it to a plain list.

use fastrand::Rng;
use std::cell::RefCell;
use weir::bindings::weir::plugin::types::Batch;
use weir::{ConfigError, Driver, Encode, Event, Filter, NoConfig, Result, Time, Verdict};
use weir_record::write::{MAP, entry_header};
use weir_record::{Entries, Limits, validate, validate_record};

type Fields = Vec<(String, Vec<u8>)>;

#[derive(Clone, Debug, PartialEq)]
struct Plain {
    tag: String,
    time: Time,
    fields: Fields,
}

thread_local! {
    static EXPECTED: RefCell<Vec<Plain>> = RefCell::default();
}

fn listed<'a>(fields: impl Iterator<Item = weir::Field<'a>>) -> Fields {
    fields.map(|field| (field.key.into(), field.value.bytes().into())).collect()
}

fn encoded(value: impl Encode) -> Vec<u8> {
    let mut out = Vec::new();
    value.encode(&mut out);
    out
}

fn key(random: &mut Rng) -> String {
    match random.u8(..4) {
        0 => "k".repeat(random.choice([0, 31, 32, 256]).unwrap()),
        _ => random.u8(..20).to_string(),
    }
}

fn text(random: &mut Rng) -> String {
    let longest = random.choice([1, 1, 40, 40, 300]).unwrap();
    (0..random.usize(..longest)).map(|_| random.alphanumeric()).collect()
}

/// Some of its keys have a longer header than they need.
fn record(random: &mut Rng) -> Vec<u8> {
    let mut keys: Vec<_> = (0..random.usize(..30)).map(|_| key(random)).collect();
    keys.sort();
    keys.dedup();
    random.shuffle(&mut keys);
    let mut out = Vec::new();
    MAP.header(&mut out, keys.len());
    for key in keys {
        match random.u8(..8) {
            0 => out
                .extend([&[0xda], &(key.len() as u16).to_be_bytes()[..], key.as_bytes()].concat()),
            _ => key.encode(&mut out),
        }
        match random.u8(..4) {
            0 => (random.u64(..) >> random.u8(..64)).encode(&mut out),
            1 => vec![text(random)].encode(&mut out),
            _ => text(random).encode(&mut out),
        }
    }
    out
}

impl Plain {
    fn set(&mut self, key: String, value: Vec<u8>, preserve_existing: bool) {
        match self.fields.iter_mut().find(|field| field.0 == key) {
            Some(_) if preserve_existing => {}
            Some(field) => field.1 = value,
            None => self.fields.push((key, value)),
        }
    }
}

/// Does the same to both.
fn edit(random: &mut Rng, event: &mut Event, plain: &mut Plain) {
    for _ in 0..random.choice([0, 0, 0, 1, 1, 2, 3, 8]).unwrap() {
        let key = key(random);
        match random.u8(..12) {
            0..4 => {
                let text = text(random);
                event.set(&key, format_args!("{text}"));
                plain.set(key, encoded(text), false);
            }
            4..8 => {
                event.remove(&key);
                plain.fields.retain(|field| field.0 != key);
            }
            8 => {
                event.retain(|field| field.key.len() != key.len());
                plain.fields.retain(|field| field.0.len() != key.len());
            }
            9 => {
                let (bytes, preserve) = (record(random), random.bool());
                let map = validate_record(&bytes, Limits::WIDEST).unwrap();
                event.set_all(map, preserve).unwrap();
                listed(map.reader().peek_record().fields())
                    .into_iter()
                    .for_each(|it| plain.set(it.0, it.1, preserve));
            }
            10 => {
                plain.tag = random.choice(["a", "b"]).unwrap().into();
                event.set_tag(&plain.tag);
            }
            _ => {
                plain.time = Time::from_millis(random.u64(..2)).unwrap();
                event.set_time(plain.time);
            }
        }
    }
    assert_eq!(listed(event.record().fields()), plain.fields);
}

struct Editor(Rng);

impl Filter for Editor {
    type Config = NoConfig;

    fn new(_: NoConfig) -> Result<Self, ConfigError> {
        Ok(Editor(Rng::with_seed(1)))
    }

    fn filter(&mut self, event: &mut Event) -> Result<Verdict> {
        let fields = listed(event.fields().iter().copied());
        let mut all = vec![Plain { tag: event.tag().into(), time: event.time(), fields }];
        edit(&mut self.0, event, &mut all[0]);
        while self.0.u8(..4) == 0 {
            let (mut copy, mut plain) = (event.copy(), all[0].clone());
            edit(&mut self.0, &mut copy, &mut plain);
            event.emit(copy);
            all.push(plain);
        }
        let (verdict, skipped) = match self.0.u8(..10) {
            0 => (Verdict::Drop, 1),
            1 => (Verdict::Reject(String::new()), all.len()),
            _ => (Verdict::Keep, 0),
        };
        EXPECTED.with_borrow_mut(|expected| expected.extend(all.drain(skipped..)));
        Ok(verdict)
    }
}

#[test]
fn random_edits_give_what_they_give_on_a_list_of_fields() {
    let (mut driver, _) = Driver::<Editor>::configure(&[0x80], true).unwrap();
    let mut random = Rng::with_seed(2);
    for _ in 0..1500 {
        let batch = |random: &mut Rng| {
            let count = random.choice([1, 1, 2, 3, 12]).unwrap();
            let entry = |_| [entry_header(Time::default()).to_vec(), record(random)].concat();
            Batch { tag: "a".into(), entries: (0..count).flat_map(entry).collect() }
        };
        let batches = (0..random.usize(1..4)).map(|_| batch(&mut random)).collect();
        let mut found = Vec::new();
        // SAFETY: the batches are made of valid entries.
        for passed in unsafe { driver.process(batches) }.passed {
            validate(&passed.entries, Limits::WIDEST).unwrap();
            // SAFETY: they have just been validated.
            found.extend(unsafe { Entries::trusted(&passed.entries) }.map(|entry| Plain {
                tag: passed.tag.clone().unwrap_or("a".into()),
                time: entry.time,
                fields: listed(entry.record().fields()),
            }));
        }
        assert_eq!(found, EXPECTED.take());
    }
}
