//! Does what an event's message says: a word, and then what that applies to.

use std::hint::black_box;
use weir::{Event, Result, Verdict, state};

#[weir::filter]
fn obey(event: &mut Event) -> Result<Verdict> {
    let message = event.require_str("message")?;
    let (order, rest) = message.split_once(' ').unwrap_or((message, ""));
    match order {
        "loop" => while black_box(true) {},
        "trap" => panic!("as ordered"),
        "allocate" => loop {
            black_box(vec![1_u8; 1 << 20].leak());
        },
        "hold" => _ = black_box(vec![1_u8; rest.parse::<usize>()? << 20].leak()),
        "store" => state::set(rest, vec![0; rest.parse::<usize>()? << 10])?,
        "retag" => event.set_tag(rest),
        "read" => event.set("found", &*std::fs::read_to_string(rest)?),
        "env" => event.set("found", &*std::env::var(rest)?),
        _ => {}
    }
    Ok(Verdict::Keep)
}

fn main() {}
