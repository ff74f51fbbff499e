//! Typed reading of a node's options.

use crate::error::nearest;
use crate::node::Scalar;
use crate::{Error, Node, Place, Result};
use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;

/// The options of one node. Whatever is never asked for is reported as unknown.
pub struct Options<'a> {
    node: &'a Node,
    asked: Vec<&'static str>,
}

impl Node {
    /// Reads this node's properties and children.
    pub fn read<'a, T>(&'a self, read: impl FnOnce(&mut Options<'a>) -> Result<T>) -> Result<T> {
        if let Some(extra) = self.arguments.first() {
            return Err(extra.place.error(format!("`{}` takes no value here", self.name)));
        }
        let mut options = Options { node: self, asked: Vec::new() };
        let settings = read(&mut options)?;
        match options.unasked().next() {
            Some(member) if member.name == "id" => {
                Err(member.place.error("unknown option `id`").help(
                    "an id goes before the braces of a source, filter or output, as id=\"NAME\"",
                ))
            }
            Some(member) => Err(member.place.unknown("option", &member.name, &options.asked)),
            None => Ok(settings),
        }
    }

    fn only_value(&self) -> Result<&Scalar> {
        match self.values()? {
            [_, extra, ..] => Err(extra.place.error(format!("`{}` takes one value", self.name))),
            values => Ok(&values[0]),
        }
    }

    /// Its one value, which is text, as `parse` reads it.
    pub fn parse<T, E: Display>(
        &self,
        parse: impl FnOnce(&str) -> std::result::Result<T, E>,
    ) -> Result<T> {
        let scalar = self.only_value()?;
        parse(scalar.text()?).map_err(|error| scalar.place.error(error))
    }

    /// Its one value, which is one of the given words.
    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T> {
        let scalar = self.only_value()?;
        let word = scalar.text()?;
        let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
        let chosen = choices.iter().find(|(name, _)| *name == word).map(|(_, value)| *value);
        chosen.ok_or_else(|| scalar.place.unknown(&self.name, word, &names))
    }
}

impl<'a> Options<'a> {
    /// Where the node stands.
    pub fn place(&self) -> &'a Place {
        &self.node.place
    }

    fn unasked(&self) -> impl Iterator<Item = &'a Node> {
        self.node.members().filter(|member| !self.asked.contains(&&*member.name))
    }

    /// Every option with one of these names, in order.
    pub fn all(&mut self, names: &[&'static str]) -> Vec<&'a Node> {
        for name in names {
            if !self.asked.contains(name) {
                self.asked.push(name);
            }
        }
        self.node.members().filter(|member| names.contains(&&*member.name)).collect()
    }

    /// An option that may be given once.
    pub fn node(&mut self, name: &'static str) -> Result<Option<&'a Node>> {
        match self.all(&[name])[..] {
            [first, second, ..] => Err(second
                .place
                .error(format!("`{name}` is given twice"))
                .help(format!("the first is at {}", first.place))),
            [node] => Ok(Some(node)),
            [] => Ok(None),
        }
    }

    /// An option that must be given once.
    pub fn required(&mut self, name: &'static str) -> Result<&'a Node> {
        self.node(name)?.ok_or_else(|| self.missing(name))
    }

    /// The error for an option that is needed and not there, unless it is only misspelt.
    pub fn missing(&self, name: &str) -> Error {
        match self.unasked().find(|member| nearest(&member.name, [name].into_iter()).is_some()) {
            Some(typo) => typo.place.unknown("option", &typo.name, &[name]),
            None => self.place().error(format!("`{name}` is needed here")),
        }
    }

    /// An option's value.
    pub fn get<T: FromNode>(&mut self, name: &'static str) -> Result<Option<T>> {
        self.node(name)?.map(T::from_node).transpose()
    }

    /// An option's text, as `parse` reads it.
    pub fn parse<T, E: Display>(
        &mut self,
        name: &'static str,
        parse: impl FnOnce(&str) -> std::result::Result<T, E>,
    ) -> Result<Option<T>> {
        self.node(name)?.map(|node| node.parse(parse)).transpose()
    }

    /// An option that is one of the given words.
    pub fn choice<T: Copy>(
        &mut self,
        name: &'static str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>> {
        self.node(name)?.map(|node| node.choice(choices)).transpose()
    }

    /// An option that has options of its own.
    pub fn block<T>(
        &mut self,
        name: &'static str,
        read: impl FnOnce(&mut Options<'a>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.node(name)?.map(|node| node.read(read)).transpose()
    }
}

/// A type that an option's value can be read as. Numbers, sizes and durations are above zero.
pub trait FromNode: Sized {
    fn from_node(node: &Node) -> Result<Self>;
}

impl FromNode for String {
    fn from_node(node: &Node) -> Result<String> {
        Ok(node.only_value()?.text()?.to_owned())
    }
}

impl FromNode for PathBuf {
    fn from_node(node: &Node) -> Result<PathBuf> {
        Ok(node.place.folder().join(String::from_node(node)?).components().collect())
    }
}

/// A variable's content is text, so these take text too.
fn plain<T: std::str::FromStr>(
    node: &Node,
    needed: &str,
    allowed: impl Fn(&T) -> bool,
) -> Result<T> {
    let scalar = node.only_value()?;
    let text = scalar.text().map_or_else(|_| scalar.value.to_string(), str::to_owned);
    let value = text.trim_start_matches('#').parse().ok().filter(allowed);
    value.ok_or_else(|| scalar.place.error(format!("`{}` takes {needed}", node.name)))
}

impl FromNode for bool {
    fn from_node(node: &Node) -> Result<bool> {
        if node.arguments.is_empty() && node.members().next().is_none() {
            return Ok(true);
        }
        plain(node, "#true or #false", |_| true)
    }
}

impl FromNode for usize {
    fn from_node(node: &Node) -> Result<usize> {
        plain(node, "a whole number above zero", |&number| number > 0)
    }
}

impl FromNode for f64 {
    fn from_node(node: &Node) -> Result<f64> {
        plain(node, "a number above zero", |number: &f64| number.is_normal() && *number > 0.0)
    }
}

/// A number of bytes, written like `"64MiB"`.
#[derive(Clone, Copy, Debug)]
pub struct Size(pub u64);

impl FromNode for Size {
    fn from_node(node: &Node) -> Result<Size> {
        let scalar = node.only_value()?;
        // A bare 64 is more likely meant as mebibytes than as bytes.
        let text = scalar.text().ok().filter(|text| text.ends_with(char::is_alphabetic));
        let size = text.and_then(|text| text.parse::<bytesize::ByteSize>().ok());
        let size = size.filter(|size| (1..1 << 60).contains(&size.0)).ok_or_else(|| {
            let needed = "a size above zero with its unit, such as \"64MiB\"";
            scalar.place.error(format!("`{}` takes {needed}", node.name))
        })?;
        Ok(Size(size.0))
    }
}

impl FromNode for Duration {
    fn from_node(node: &Node) -> Result<Duration> {
        let scalar = node.only_value()?;
        let needed = || format!("`{}` takes a duration above zero, such as \"250ms\"", node.name);
        scalar.text().ok().and_then(parse_duration).ok_or_else(|| scalar.place.error(needed()))
    }
}

/// Reads a duration above zero such as `250ms`, `1h30m` or `7d`.
pub fn parse_duration(text: &str) -> Option<Duration> {
    // The bound keeps any sum of a duration and the clock from overflowing.
    let allowed = Duration::from_nanos(1)..Duration::from_secs(100 * 365 * 86_400);
    humantime::parse_duration(text).ok().filter(|duration| allowed.contains(duration))
}
