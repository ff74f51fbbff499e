//! Where JSON values end, found without parsing them.

/// Follows the brackets of a text that may arrive in pieces, and looks at no byte twice.
#[derive(Default)]
pub struct Scanner {
    at: usize,
    depth: usize,
    in_string: bool,
}

impl Scanner {
    /// The length up to and including the first bracket that leaves none open, or the first comma
    /// outside brackets. Until there is one, each call's bytes must start with the last call's.
    pub fn scan(&mut self, bytes: &[u8]) -> Option<usize> {
        while let Some(&byte) = bytes.get(self.at) {
            self.at += 1;
            match byte {
                b'"' => self.in_string ^= true,
                b'\\' if self.in_string => self.at += 1,
                _ if self.in_string => self.at += super::plain_prefix(&bytes[self.at..]),
                b'[' | b'{' => self.depth += 1,
                b']' | b'}' if self.depth > 1 => self.depth -= 1,
                b',' if self.depth > 0 => {}
                b']' | b'}' | b',' => return Some(std::mem::take(self).at),
                _ => {}
            }
        }
        None
    }
}

/// Takes an object or an array.
fn container<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let len = rest.starts_with(['{', '[']).then(|| Scanner::default().scan(rest.as_bytes()))??;
    let (value, after) = rest.split_at(len);
    *rest = after.trim_ascii_start();
    Some(value)
}

/// The texts that should each be a record: a run of objects and arrays of objects, laid out in any
/// way. A text that is no such run is taken line by line, so that a bad line costs no other.
pub fn records(text: &str) -> Box<dyn Iterator<Item = &str> + Send + '_> {
    let mut rest = text.trim_ascii();
    let mut trial = rest;
    while container(&mut trial).is_some() {}
    if trial.is_empty() {
        return Box::new(std::iter::from_fn(move || container(&mut rest)).flat_map(items));
    }
    Box::new(rest.lines())
}

/// The items of an array, or else the value itself.
fn items(value: &str) -> impl Iterator<Item = &str> {
    let mut rest = value.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(value);
    std::iter::from_fn(move || {
        if rest.is_empty() {
            return None;
        }
        let item;
        (item, rest) =
            rest.split_at(Scanner::default().scan(rest.as_bytes()).unwrap_or(rest.len()));
        Some(item.strip_suffix(',').unwrap_or(item).trim_ascii())
    })
    .filter(|item| !item.is_empty())
}
