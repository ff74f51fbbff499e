//! Keeps a Go program's heap off the memory of the preview 1 adapter.
//!
//! The adapter grows the memory by two pages for its own use. Go starts its heap where its variables
//! end and takes all memory from there on for its own, so it would overwrite those pages.

use wasmparser::{Operator, Parser, Payload};

const PAGE: u64 = 64 << 10;

/// Has the heap of a program from Go's compiler start past the adapter's pages, and changes nothing
/// in any other module. This is no guard: a module can do what it likes with its own memory.
pub(crate) fn move_past_adapter(module: &mut [u8]) -> wasmparser::Result<()> {
    let (mut is_go, mut memory, mut data_end, mut segments) = (false, 0, 0, Vec::new());
    for payload in Parser::new(0).parse_all(module) {
        match payload? {
            Payload::CustomSection(it) if it.name() == "producers" => {
                is_go = it.data().windows(14).any(|tool| tool == b"Go cmd/compile");
            }
            Payload::MemorySection(memories) => {
                let pages = memories.into_iter().flatten().map(|memory| memory.initial).next();
                memory = pages.unwrap_or(0).saturating_mul(PAGE);
            }
            Payload::DataSection(all) => {
                for segment in all {
                    let segment = segment?;
                    if let wasmparser::DataKind::Active { offset_expr, .. } = segment.kind
                        && let Operator::I32Const { value } =
                            offset_expr.get_operators_reader().read()?
                    {
                        let size = segment.data.len();
                        data_end = data_end.max(u64::from(value as u32) + size as u64);
                        segments.push(segment.range.end - size..segment.range.end);
                    }
                }
            }
            _ => {}
        }
    }
    let is_layout = |bytes: &[u8]| {
        let word = |n: usize| u64::from_le_bytes(bytes.as_chunks().0[n]);
        // The runtime's `moduledata` has the start and the end of noptrdata, data, bss, noptrbss and
        // covctrs, which are neighbours, and then `end`. Only the heap's start is made from that.
        (data_end..=memory).contains(&word(10))
            && (0..10).all(|n| word(n) <= word(n + 1))
            && (1..10).step_by(2).all(|n| word(n + 1) - word(n) < 64)
            && word(0) < data_end
    };
    let end = segments.into_iter().filter(|_| is_go).find_map(|segment| {
        Some(segment.start + module[segment].windows(88).position(is_layout)? + 80)
    });
    if let Some(end) = end {
        module[end..end + 8].copy_from_slice(&memory.saturating_add(2 * PAGE).to_le_bytes());
    }
    Ok(())
}
