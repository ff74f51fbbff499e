use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;
use std::sync::Arc;

const LONGEST: usize = 1024;

/// What an event is routed by: at most 1,024 bytes of text, with no control characters.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Tag(Arc<str>);

impl Tag {
    /// A tag from a sender's text, shortened and with `_` for control characters.
    pub fn lossy(text: &str) -> Tag {
        let text = &text[..text.floor_char_boundary(LONGEST)];
        text.parse().unwrap_or_else(|_| Tag(text.replace(char::is_control, "_").into()))
    }
}

impl FromStr for Tag {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Tag, Self::Err> {
        if text.len() > LONGEST {
            Err("a tag is longer than 1,024 bytes")
        } else if crate::text::has_control(text) {
            Err("a tag holds a control character")
        } else {
            Ok(Tag(text.into()))
        }
    }
}

impl Deref for Tag {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self)
    }
}
