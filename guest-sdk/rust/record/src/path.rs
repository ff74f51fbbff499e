use std::fmt;
use std::str::FromStr;

/// The way to a field: `a.b` is `b` inside the map `a`, and `"a.b"` is one key with a dot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path {
    first: String,
    rest: Vec<String>,
}

impl Path {
    /// The path to a top-level field, whatever its key holds.
    pub fn key(key: impl Into<String>) -> Path {
        Path { first: key.into(), rest: Vec::new() }
    }

    /// The top-level key, and the keys below it.
    #[inline]
    pub fn split(&self) -> (&str, &[String]) {
        (&self.first, &self.rest)
    }
}

impl FromStr for Path {
    type Err = String;

    fn from_str(text: &str) -> Result<Path, String> {
        let invalid =
            || format!("`{text}` is not a field: write a, a.b, or \"a.b\" for a key with dots");
        let mut keys = Vec::new();
        let mut rest = text;
        loop {
            let (key, after) = match rest.strip_prefix('"') {
                Some(quoted) => quoted.split_once('"').ok_or_else(invalid)?,
                None => match rest.find('.').unwrap_or(rest.len()) {
                    0 => return Err(invalid()),
                    end => rest.split_at(end),
                },
            };
            keys.push(key.to_owned());
            if after.is_empty() {
                return Ok(Path { first: keys.remove(0), rest: keys });
            }
            rest = after.strip_prefix('.').ok_or_else(invalid)?;
        }
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (index, key) in [&self.first].into_iter().chain(&self.rest).enumerate() {
            let dot = if index == 0 { "" } else { "." };
            let quote = if key.is_empty() || key.contains('.') { "\"" } else { "" };
            write!(f, "{dot}{quote}{key}{quote}")?;
        }
        Ok(())
    }
}
