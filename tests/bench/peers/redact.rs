//! The `redact` job for Fluent Bit's wasm filter, in its JSON mode. To give the peer its best
//! case, this edits the bytes of the benchmark's own records, and parses and allocates nothing.

#![no_std]

static mut RESULT: [u8; 4096] = [0; 4096];

#[panic_handler]
fn trap(_: &core::panic::PanicInfo) -> ! {
    core::arch::wasm32::unreachable()
}

/// The offset after the first `text` from `start` on.
#[inline(always)]
fn after<const N: usize>(json: &[u8], start: usize, text: &[u8; N]) -> usize {
    start + N + json[start..].windows(N).position(|it| it[0] == text[0] && it == text).unwrap()
}

/// # Safety
/// `record` points to `len` bytes, and calls do not overlap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redact(
    _tag: *const u8,
    _tag_len: usize,
    _seconds: u32,
    _nanoseconds: u32,
    record: *const u8,
    len: usize,
) -> *const u8 {
    // SAFETY: as the caller promises.
    let (json, result) = unsafe { (core::slice::from_raw_parts(record, len), &mut *&raw mut RESULT) };
    let address = after(json, 0, b"remote_addr\":\"");
    let end = after(json, address, b"\"") - 1;
    let path = after(json, end, b"path\":\"");
    if json[path..].starts_with(b"/healthz\"") {
        return core::ptr::null();
    }
    let dot = json[..end].iter().rposition(|&byte| byte == b'.').unwrap();
    let status = after(json, path, b"status\":");
    let close = json.iter().rposition(|&byte| byte == b'}').unwrap();
    let class = &json[status..=status];
    let mut at = 0;
    for part in [&json[..=dot], b"0", &json[end..close], b",\"status_class\":\"", class, b"xx\"}\0"] {
        result[at..at + part.len()].copy_from_slice(part);
        at += part.len();
    }
    result.as_ptr()
}
