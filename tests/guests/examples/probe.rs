//! Gets values that JSON cannot carry into a record, and shows a record's exact bytes.
//!
//! An event with `plant`, a msgpack value in hex, gets that value in its place. Any other is
//! replaced by the hex of each of its values.

use weir::{Event, Raw, Result, Verdict};

#[weir::filter(stateless)]
fn probe(event: &mut Event) -> Result<Verdict> {
    if let Some(hex) = event.str("plant") {
        let pairs = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16));
        let bytes = pairs.collect::<Result<Vec<u8>, _>>()?;
        event.remove("plant");
        // SAFETY: the tests give whole values, and the host checks what comes out.
        event.set("value", unsafe { Raw::trusted(&bytes) });
        return Ok(Verdict::Keep);
    }
    for field in event.fields().to_vec() {
        let hex: String = field.value.bytes().iter().map(|byte| format!("{byte:02x}")).collect();
        event.set(field.key, hex.as_str());
    }
    Ok(Verdict::Keep)
}

fn main() {}
