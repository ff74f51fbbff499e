//! A part of the old configuration, which keeps track of what has been carried over.

use crate::kdl::{self, Node, Value, node};
use std::cell::{Cell, RefCell};
use std::fmt;
use std::rc::Rc;

#[derive(Clone, Default)]
pub struct Place {
    pub file: Rc<str>,
    pub line: usize,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Severity {
    Note,
    Omitted,
    /// The old system would refuse or misread it, so there is no behaviour to carry over.
    Invalid,
}

#[derive(Clone)]
pub struct Remark {
    pub severity: Severity,
    pub place: Option<Place>,
    pub text: String,
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.place {
            Some(place) => write!(f, "{place}: {}", self.text),
            None => f.write_str(&self.text),
        }
    }
}

/// When the old system works out a value.
#[derive(Default, PartialEq)]
pub enum Origin {
    #[default]
    Written,
    Variable(String),
    Computed,
}

#[derive(Default)]
pub struct Setting {
    pub key: String,
    pub text: String,
    pub origin: Origin,
    pub place: Place,
    pub is_used: Cell<bool>,
}

#[derive(Default)]
pub struct Section {
    pub name: String,
    pub argument: String,
    pub place: Place,
    pub settings: Vec<Setting>,
    pub children: Vec<Section>,
    pub is_used: Cell<bool>,
    pub remarks: RefCell<Vec<Remark>>,
}

impl Section {
    /// As in both systems, the last of a key counts.
    fn find(&self, key: &str) -> Option<&Setting> {
        let all = self.settings.iter().filter(|setting| setting.key == key);
        all.fold(None, |_, setting| {
            setting.is_used.set(true);
            Some(setting)
        })
    }

    /// A remark at the line of `key`, or else at the section's.
    pub fn remark(&self, severity: Severity, key: &str, text: impl Into<String>) {
        let place = self.find(key).map_or(&self.place, |setting| &setting.place).clone();
        self.remarks.borrow_mut().push(Remark { severity, place: Some(place), text: text.into() });
    }

    pub fn omit(&self, key: &str, text: impl Into<String>) {
        self.remark(Severity::Omitted, key, text);
    }

    pub fn note(&self, key: &str, text: impl Into<String>) {
        self.remark(Severity::Note, key, text);
    }

    pub fn has(&self, key: &str) -> bool {
        self.settings.iter().any(|setting| setting.key == key)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        let is_new = self.settings.iter().any(|own| own.key == key && !own.is_used.get());
        let setting = self.find(key)?;
        if is_new && setting.origin != Origin::Written {
            self.omit(key, format!("`{key}` is worked out at the start: write its value here"));
        }
        Some(&setting.text)
    }

    /// The setting as it is written, whether or not that is its value.
    pub fn setting(&self, key: &str) -> Option<&Setting> {
        self.find(key)
    }

    /// A value that needs no change, and so may stay in the environment.
    pub fn value(&self, key: &str) -> Option<Value> {
        match &self.settings.iter().rfind(|setting| setting.key == key)?.origin {
            Origin::Variable(name) => self.find(key).map(|_| Value::env(name)),
            // Code must not come to serve as a key or a password, so the check fails until this is set.
            Origin::Computed => self.text(key).map(|_| Value::env(&format!("TODO_{key}"))),
            Origin::Written => self.text(key).map(Value::from),
        }
    }

    pub fn required(&self, key: &str) -> &str {
        self.text(key).unwrap_or_else(|| {
            self.omit("", format!("`{key}` is missing, and is needed"));
            ""
        })
    }

    pub fn parsed<T>(&self, key: &str, what: &str, read: impl Fn(&str) -> Option<T>) -> Option<T> {
        let text = self.text(key)?;
        let value = read(text);
        if value.is_none() && self.find(key)?.origin == Origin::Written {
            self.remark(Severity::Invalid, key, format!("`{key}` must be {what}, not `{text}`"));
        }
        value
    }

    pub fn switch(&self, key: &str) -> Option<bool> {
        self.parsed(key, "true or false", |text| match &*text.to_lowercase() {
            "true" | "yes" | "" => Some(true),
            "false" | "no" => Some(false),
            _ => None,
        })
    }

    pub fn is_on(&self, key: &str) -> bool {
        self.switch(key) == Some(true)
    }

    pub fn number(&self, key: &str) -> Option<u64> {
        self.parsed(key, "a whole number", |text| text.parse().ok())
    }

    pub fn keys(&self) -> Vec<&str> {
        let mut seen = std::collections::HashSet::new();
        self.settings.iter().map(|setting| &*setting.key).filter(|key| seen.insert(*key)).collect()
    }

    pub fn all(&self, name: &str) -> Vec<&Section> {
        let all = self.children.iter().filter(|child| child.name == name);
        all.inspect(|child| child.is_used.set(true)).collect()
    }

    pub fn child(&self, name: &str) -> Option<&Section> {
        let child = self.children.iter().find(|child| child.name == name)?;
        child.is_used.set(true);
        Some(child)
    }

    /// Says that these settings have no counterpart, and need none. A last `*` is any ending.
    pub fn needless(&self, keys: &str, why: &str) {
        let fits = |key: &&str| {
            let mut wanted = keys.split_whitespace();
            wanted
                .any(|one| one.strip_suffix('*').map_or(one == *key, |head| key.starts_with(head)))
        };
        let unused = self.settings.iter().filter(|setting| !setting.is_used.get());
        let found: Vec<&str> = unused.map(|setting| &*setting.key).filter(fits).collect();
        found.iter().for_each(|key| _ = self.find(key));
        if let Some(first) = found.first() {
            self.note(first, format!("not needed, since {why}: {}", found.join(", ")));
        }
    }

    /// Says why the whole section is left out.
    pub fn leave_out(&self, why: impl Into<String>) {
        self.omit("", why);
        self.cover();
    }

    fn cover(&self) {
        self.is_used.set(true);
        self.settings.iter().for_each(|setting| setting.is_used.set(true));
        self.children.iter().for_each(Section::cover);
    }

    /// A module in place of a component that weir lacks, with the settings not yet asked for.
    pub fn stand_in(&self, role: &str, kind: &str) -> Node {
        let name = kind.split('$').next().and_then(|class| class.rsplit('.').next());
        let file = format!("./{}.wasm", kdl::word(name.unwrap_or(kind)));
        let keys = self.keys().into_iter();
        let unused = keys.filter(|key| {
            self.settings.iter().any(|setting| setting.key == *key && !setting.is_used.get())
        });
        let module = unused.fold(node(role).arg(&*file), |module, key| match key {
            "sandbox" | "queue" | "filter" => module,
            _ => module.maybe(key, self.value(key)),
        });
        self.omit(
            "",
            format!("weir cannot do what this `{kind}` does: use a built-in {role} in its place, or write {file}, starting with `weir new --kind {role}`"),
        );
        module
    }

    /// Puts the remarks on a node, with one for each part that nothing has asked for.
    pub fn finish(&self, mut node: Node) -> Node {
        self.is_used.set(true);
        for Setting { key, is_used, .. } in &self.settings {
            if !is_used.get() {
                self.omit(
                    key,
                    format!("`{key}` is not carried over: do without it, or use a module"),
                );
            }
        }
        for child in &self.children {
            if !child.is_used.get() {
                let name = format!("{} {}", child.name, child.argument);
                let name = name.trim();
                child.leave_out(format!(
                    "`{name}` is not carried over: do without it, or use a module"
                ));
            }
            node = child.finish(node);
        }
        node.remarks.append(&mut self.remarks.borrow_mut());
        node
    }

    /// [`Section::finish`] for a section that has become any number of nodes.
    pub fn finish_all(&self, mut nodes: Vec<Node>) -> Vec<Node> {
        let first = if nodes.is_empty() { Node::default() } else { nodes.remove(0) };
        nodes.insert(0, self.finish(first));
        nodes
    }
}
