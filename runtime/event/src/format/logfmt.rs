//! `key=value key="a value" flag`. Values stay text, and a key alone is `true`.

use super::{Unparsed, split_quoted, unescaped};
use crate::{Draft, scan};

fn after_blanks(text: &str) -> &str {
    &text[text.bytes().take_while(|byte| matches!(byte, b' ' | b'\t')).count()..]
}

pub fn read(line: &str, draft: &mut Draft) -> Result<(), Unparsed> {
    let mut rest = after_blanks(line);
    let mut pairs = 0;
    while !rest.is_empty() {
        let (key, after) = rest.split_at(scan::first_of(rest, *b" \t=\""));
        if key.is_empty() {
            return Err(Unparsed::Mismatch("not logfmt: a value has no key"));
        }
        if let Some(quoted) = after.strip_prefix("=\"") {
            let value;
            (value, rest) = split_quoted(quoted)
                .ok_or(Unparsed::Mismatch("not logfmt: a quote is not closed"))?;
            draft.field(key, unescaped(value));
        } else if let Some(bare) = after.strip_prefix('=') {
            let value;
            (value, rest) = bare.split_at(scan::first_of(bare, *b" \t"));
            draft.field(key, value);
        } else {
            rest = after;
            draft.field(key, true);
        }
        pairs += usize::from(after.starts_with('='));
        rest = after_blanks(rest);
    }
    if pairs == 0 { Err(Unparsed::Mismatch("not logfmt: there is no key=value")) } else { Ok(()) }
}
