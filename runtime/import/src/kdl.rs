//! Writes KDL. Every name, value and comment is escaped here, so users' text stays text.

use crate::section::{Remark, Severity};
use std::collections::HashSet;

/// A value as KDL spells it.
#[derive(Clone)]
pub struct Value(String);

impl Value {
    pub fn null() -> Value {
        Value("#null".into())
    }

    pub fn env(name: &str) -> Value {
        Value(format!("(env){}", quoted(name)))
    }

    pub fn seconds(seconds: f64) -> Value {
        match (seconds * 1000.0).ceil() as u64 {
            millis if millis.is_multiple_of(1000) => format!("{}s", millis / 1000).into(),
            millis => format!("{millis}ms").into(),
        }
    }

    pub fn bytes(bytes: u64) -> Value {
        let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
        let fits = units.into_iter().find(|(shift, _)| bytes.trailing_zeros() >= *shift);
        let (shift, unit) = fits.unwrap_or((0, "B"));
        format!("{}{unit}", bytes >> shift).into()
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Value {
        let is_word = text.starts_with(|first: char| first.is_ascii_lowercase())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
            && !["true", "false", "null", "inf", "nan"].contains(&text);
        Value(if is_word { text.into() } else { quoted(text) })
    }
}

impl From<String> for Value {
    fn from(text: String) -> Value {
        text.as_str().into()
    }
}

impl From<u64> for Value {
    fn from(number: u64) -> Value {
        Value(number.to_string())
    }
}

impl From<bool> for Value {
    fn from(switch: bool) -> Value {
        Value(format!("#{switch}"))
    }
}

/// What KDL takes for a line break, or allows nowhere.
fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c as u32, 0x200e..=0x200f | 0x2028..=0x202e | 0x2066..=0x2069 | 0xfeff)
}

fn visible(text: &str) -> String {
    let spell = |c: char| if is_unsafe(c) { c.escape_unicode().to_string() } else { c.into() };
    text.chars().map(spell).collect()
}

fn quoted(text: &str) -> String {
    let may_be_raw = !text.contains(is_unsafe) && !text.contains("\"#") && !text.starts_with('"');
    if text.contains(['\\', '"']) && may_be_raw {
        return format!("#\"{text}\"#");
    }
    format!("\"{}\"", visible(&text.replace('\\', "\\\\").replace('"', "\\\"")))
}

/// Text as a template that gives just that text.
pub fn literal(text: &str) -> String {
    text.replace('%', "%%")
}

/// A top-level key as a field's path.
pub fn key(name: &str) -> String {
    if name.contains('.') { format!("\"{name}\"") } else { name.into() }
}

/// A name as one part of a tag or of a path. Different names stay different.
pub fn word(name: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    name.chars().map(|c| if is_plain(c) { c.into() } else { format!("+{:x}+", c as u32) }).collect()
}

pub fn address(host: &str, port: u64) -> String {
    match host {
        "localhost" => format!("127.0.0.1:{port}"),
        _ if host.contains(':') && !host.starts_with('[') => format!("[{host}]:{port}"),
        _ => format!("{host}:{port}"),
    }
}

#[derive(Clone, Default)]
pub struct Node {
    pub name: String,
    pub entries: Vec<String>,
    pub children: Vec<Node>,
    pub remarks: Vec<Remark>,
    pub is_disabled: bool,
}

pub fn node(name: &str) -> Node {
    Node { name: Value::from(name).0, ..Node::default() }
}

pub fn source(kind: &str) -> Node {
    node("source").arg(kind)
}

pub fn filter(kind: &str) -> Node {
    node("filter").arg(kind)
}

pub fn output(kind: &str) -> Node {
    node("output").arg(kind)
}

impl Node {
    pub fn arg(mut self, value: impl Into<Value>) -> Node {
        self.entries.push(value.into().0);
        self
    }

    pub fn args<T: Into<Value>>(self, values: impl IntoIterator<Item = T>) -> Node {
        values.into_iter().fold(self, Node::arg)
    }

    pub fn property(mut self, name: &'static str, value: impl Into<Value>) -> Node {
        self.entries.push(format!("{name}={}", value.into().0));
        self
    }

    pub fn with(mut self, children: impl IntoIterator<Item = Node>) -> Node {
        self.children.extend(children);
        self
    }

    pub fn set(self, name: &str, value: impl Into<Value>) -> Node {
        self.with([node(name).arg(value)])
    }

    pub fn maybe(self, name: &str, value: Option<impl Into<Value>>) -> Node {
        self.with(value.map(|value| node(name).arg(value)))
    }

    /// Adds an option with these values, if there are any.
    pub fn list<T: Into<Value>>(self, name: &str, values: impl IntoIterator<Item = T>) -> Node {
        self.with(Some(node(name).args(values)).filter(|list| !list.entries.is_empty()))
    }

    pub fn note(mut self, text: &str) -> Node {
        self.remarks.push(Remark { severity: Severity::Note, place: None, text: text.into() });
        self
    }

    /// The node, unless it has no children.
    pub fn filled(self) -> Option<Node> {
        (!self.children.is_empty()).then_some(self)
    }

    pub fn visit(&self, see: &mut impl FnMut(&Node)) {
        see(self);
        self.children.iter().for_each(|child| child.visit(see));
    }

    /// Gives an id to each component that may have the same default id as an earlier one.
    pub fn give_ids(&mut self, count: &mut usize) {
        let mut seen = HashSet::new();
        for child in &mut self.children {
            let is_component = ["source", "filter", "output"].contains(&&*child.name);
            if let Some(kind) = child.entries.first().filter(|_| is_component)
                && !child.entries.iter().any(|entry| entry.starts_with("id="))
                && !seen.insert((child.name.clone(), kind.clone()))
            {
                *count += 1;
                let kind = word(kind.trim_matches(['"', '.', '/']).trim_end_matches(".wasm"));
                child.entries.push(format!("id={}", Value::from(format!("{kind}-{count}")).0));
            }
            if is_component || child.name == "match" {
                child.give_ids(count);
            }
        }
    }

    /// The document whose nodes are this one's children.
    pub fn render(&self) -> String {
        let mut out = String::new();
        self.write_remarks("", &mut out);
        for child in &self.children {
            out.push('\n');
            child.write("", &mut out);
        }
        out
    }

    fn write_remarks(&self, indent: &str, out: &mut String) {
        for remark in &self.remarks {
            let mark = if remark.severity == Severity::Note { "" } else { "TODO " };
            *out += &format!("{indent}// {mark}{}\n", visible(&remark.to_string()));
        }
    }

    fn head(&self) -> String {
        let name = format!("{}{}", if self.is_disabled { "/-" } else { "" }, self.name);
        self.entries.iter().fold(name, |head, entry| head + " " + entry)
    }

    fn write(&self, indent: &str, out: &mut String) {
        self.write_remarks(indent, out);
        // A node with no name only carries remarks.
        if self.name.is_empty() {
            return;
        }
        *out += &format!("{indent}{}", self.head());
        let is_leaf = |child: &Node| child.children.is_empty() && child.remarks.is_empty();
        let line = self.children.iter().map(Node::head).collect::<Vec<_>>().join("; ");
        if self.children.is_empty() {
            out.push('\n');
        } else if self.children.iter().all(is_leaf) && line.len() <= 60 {
            *out += &format!(" {{ {line} }}\n");
        } else {
            *out += " {\n";
            self.children.iter().for_each(|child| child.write(&format!("{indent}    "), out));
            *out += &format!("{indent}}}\n");
        }
    }
}
