//! Adds `1` to the field `by`, which so names every version that has handled an event.

use weir::{Event, Result, Verdict};

#[weir::filter(stateless)]
fn sign(event: &mut Event) -> Result<Verdict> {
    let earlier = event.str("by").unwrap_or_default();
    event.set("by", format_args!("{earlier}1"));
    Ok(Verdict::Keep)
}

fn main() {}
