//! A stateless filter that takes its time, and signs each event with a number for its instance.
//! It traps on an event that has `trap`.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use weir::{Event, Result, Verdict};

static INSTANCE: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(()));

#[weir::filter(stateless)]
fn dawdle(event: &mut Event) -> Result<Verdict> {
    assert!(!event.has("trap"), "it was told to");
    (0..20_000).for_each(|step| _ = std::hint::black_box(step));
    event.set("instance", *INSTANCE);
    Ok(Verdict::Keep)
}

fn main() {}
