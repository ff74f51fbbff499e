//! Sets `by` to `picky`. It traps on the message `poison`, and loops on `spin`.

use weir::{Event, Result, Verdict};

#[inline(never)]
fn swallow(message: &str) {
    assert!(!message.starts_with("poison"), "it disagrees with me");
    while std::hint::black_box(message) == "spin" {}
}

#[weir::filter(stateless)]
fn sign(event: &mut Event) -> Result<Verdict> {
    swallow(event.require_str("message")?);
    event.set("by", "picky");
    Ok(Verdict::Keep)
}

fn main() {}
