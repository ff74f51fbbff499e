//! Senders' gzip, which may expand to a thousand times its size.

use flate2::bufread::MultiGzDecoder;
use std::io::Read;

/// Why bytes were not expanded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the gzip is damaged or cut short")]
    Damaged,
    #[error("the gzip expands past the size limit")]
    TooLarge,
}

/// Expands all of the members, and gives up as soon as they pass `limit` bytes.
pub fn expand(bytes: &[u8], limit: usize) -> Result<Vec<u8>, Error> {
    let mut out = Vec::with_capacity(limit.min(4 * bytes.len()));
    match MultiGzDecoder::new(bytes).take(limit as u64 + 1).read_to_end(&mut out) {
        Ok(len) if len > limit => Err(Error::TooLarge),
        Ok(_) => Ok(out),
        Err(_) => Err(Error::Damaged),
    }
}
