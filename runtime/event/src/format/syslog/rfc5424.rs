//! `1 TIME HOST APP PID MSGID STRUCTURED-DATA MESSAGE`, after the priority.

use super::Message;
use crate::format::{split_at_byte, split_quoted, split_word};
use crate::scan;
use crate::time::TimeReader;
use std::borrow::Cow;
use std::collections::HashMap;
use weir_record::Encode;
use weir_record::write::MAP;

#[inline]
pub fn parse<'a>(line: &'a str, times: &TimeReader) -> Option<Message<'a>> {
    let mut rest = line.strip_prefix("1 ")?;
    let mut header = [None; 5];
    for field in &mut header {
        let word;
        (word, rest) = split_word(rest);
        match word {
            "" => return None,
            "-" => {}
            word => *field = Some(word),
        }
    }
    let [time, host, ident, pid, msgid] = header;
    let time = time.map(|text| times.iso(text).ok_or(text));
    // Some senders leave the structured data out. The rest must then look like a header, or words
    // of the message would be taken for one.
    let is_whole = rest == "-" || rest.starts_with("- ") || rest.starts_with('[');
    let is_header = match time {
        Some(Err(text)) => is_whole && text.starts_with(|c: char| c.is_ascii_digit()),
        _ if is_whole => true,
        _ => {
            !ident.is_some_and(|ident| ident.ends_with(':'))
                && (msgid.is_none() || pid.is_none_or(|pid| pid.parse::<u32>().is_ok()))
        }
    };
    if !is_header {
        return None;
    }
    // Where the structured data is missing or broken, it is all the message.
    let (structured_data, text) = match rest.strip_prefix("- ") {
        Some(text) => (None, text),
        None if rest == "-" => (None, ""),
        None => StructuredData::split(rest).map_or((None, rest), |(data, text)| (Some(data), text)),
    };
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    Some(Message { priority: None, time, host, ident, pid, msgid, structured_data, text })
}

const FEW: usize = 16;

/// Values gathered under their names, in the order in which the names first came.
struct Grouped<'a, T> {
    /// Those of the groups past the first [`FEW`], which are searched in turn.
    places: Option<HashMap<&'a str, usize>>,
    groups: Vec<(&'a str, T)>,
}

impl<T> Default for Grouped<'_, T> {
    fn default() -> Self {
        Grouped { places: None, groups: Vec::new() }
    }
}

impl<'a, T: Default> Grouped<'a, T> {
    fn group(&mut self, name: &'a str) -> &mut T {
        let place = match self.groups.iter().take(FEW).position(|group| group.0 == name) {
            Some(place) => place,
            None if self.groups.len() < FEW => self.groups.len(),
            None => *self.places.get_or_insert_default().entry(name).or_insert(self.groups.len()),
        };
        if place == self.groups.len() {
            self.groups.push((name, T::default()));
        }
        &mut self.groups[place].1
    }

    fn write(&self, out: &mut Vec<u8>, write_group: impl Fn(&T, &mut Vec<u8>)) {
        MAP.header(out, self.groups.len());
        for (name, group) in &self.groups {
            name.encode(out);
            write_group(group, out);
        }
    }
}

/// Elements of parameters. The RFC lets a parameter repeat, which makes it an array.
pub struct StructuredData<'a>(Grouped<'a, Grouped<'a, Values<'a>>>);

#[derive(Default)]
enum Values<'a> {
    #[default]
    None,
    One(Cow<'a, str>),
    Many(Vec<Cow<'a, str>>),
}

impl<'a> Values<'a> {
    fn push(&mut self, value: Cow<'a, str>) {
        match self {
            Values::None => *self = Values::One(value),
            Values::One(first) => *self = Values::Many(vec![std::mem::take(first), value]),
            Values::Many(values) => values.push(value),
        }
    }
}

impl<'a> StructuredData<'a> {
    fn split(mut rest: &'a str) -> Option<(StructuredData<'a>, &'a str)> {
        let mut elements: Grouped<Grouped<Values>> = Grouped::default();
        while let Some(element) = rest.strip_prefix('[') {
            let id;
            (id, rest) = split_name(element)?;
            let parameters = elements.group(id);
            while let Some(parameter) = rest.strip_prefix(' ') {
                let (name, after) = split_name(parameter)?;
                let value;
                (value, rest) = split_quoted(after.strip_prefix("=\"")?)?;
                parameters.group(name).push(unescaped(value));
            }
            rest = rest.strip_prefix(']')?;
        }
        let text = if rest.is_empty() { rest } else { rest.strip_prefix(' ')? };
        (!elements.groups.is_empty()).then_some((StructuredData(elements), text))
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        self.0.write(out, |parameters, out| {
            parameters.write(out, |values, out| match values {
                Values::None => ().encode(out),
                Values::One(value) => value.encode(out),
                Values::Many(values) => values.encode(out),
            });
        });
    }
}

fn split_name(text: &str) -> Option<(&str, &str)> {
    let end = scan::first_of(text, *b" =]\"");
    (1..text.len()).contains(&end).then(|| text.split_at(end))
}

/// Only `"`, `\` and `]` are escaped. Before anything else, a backslash is itself.
fn unescaped(value: &str) -> Cow<'_, str> {
    if split_at_byte(value, b'\\').is_none() {
        return value.into();
    }
    let mut characters = value.chars().peekable();
    let mut out = String::with_capacity(value.len());
    while let Some(character) = characters.next() {
        let escaped =
            characters.next_if(|next| character == '\\' && matches!(next, '"' | '\\' | ']'));
        out.push(escaped.unwrap_or(character));
    }
    out.into()
}
