//! KDL's tree with variables and files filled in, and its msgpack form for modules.

use crate::error::Locate;
use crate::{Place, Result};
use kdl::{KdlEntry, KdlNode, KdlValue};
use std::path::Path;
use weir_event::record::Encode;
use weir_event::record::write::{ARRAY, MAP};

/// An argument, or a property's value.
#[derive(Clone, Debug)]
pub(crate) struct Scalar {
    pub value: KdlValue,
    /// Whether it is written `(upload)name`.
    pub upload: bool,
    pub place: Place,
}

/// One node of a configuration.
#[derive(Clone, Debug)]
pub struct Node {
    pub(crate) name: String,
    pub(crate) place: Place,
    pub(crate) arguments: Vec<Scalar>,
    /// Each as a node with one argument, so that they are read as children are.
    pub(crate) properties: Vec<Node>,
    pub(crate) children: Option<Vec<Node>>,
}

impl Scalar {
    fn new(entry: &KdlEntry, locate: Locate) -> Result<Scalar> {
        let place = locate(entry.span());
        // KDL takes these for letters of a bare word, which no one means by them.
        let written = entry.format().map_or("", |format| &format.value_repr);
        if written.starts_with(['\'', '`', '‘', '“', '„']) || written.ends_with(',') {
            return Err(place
                .error("this quote or comma would be part of the value")
                .help("put text in straight double quotes, and only spaces between values"));
        }
        let annotation = entry.ty().map(|name| name.value());
        let text =
            || entry.value().as_string().ok_or_else(|| place.error("a string is needed here"));
        let value = match annotation {
            None | Some("upload") => entry.value().clone(),
            Some("env") => {
                let name = text()?;
                let missing =
                    |error| place.error(format!("cannot read the variable {name}: {error}"));
                std::env::var(name).map_err(missing)?.into()
            }
            Some("file") => {
                let path = place.folder().join(text()?);
                let missing =
                    |error| place.error(format!("cannot read {}: {error}", path.display()));
                let content = std::fs::read_to_string(&path).map_err(missing)?;
                content.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into()
            }
            Some(other) => {
                return Err(place.unknown("annotation", other, &["env", "file", "upload"]));
            }
        };
        if value
            .as_integer()
            .is_some_and(|n| i64::try_from(n).is_err() && u64::try_from(n).is_err())
        {
            return Err(place
                .error("this integer does not fit in 64 bits")
                .help("put it in quotes"));
        }
        Ok(Scalar { value, upload: annotation == Some("upload"), place })
    }

    fn value(&self) -> Result<&KdlValue> {
        match self.upload {
            true => Err(self.place.error("`(upload)` names a module, and has no meaning here")),
            false => Ok(&self.value),
        }
    }

    pub fn text(&self) -> Result<&str> {
        self.value()?
            .as_string()
            .ok_or_else(|| self.place.error("text is needed here").help("put it in quotes"))
    }

    fn encode(&self, out: &mut Vec<u8>) -> Result<()> {
        match self.value()? {
            KdlValue::String(text) => text.encode(out),
            KdlValue::Integer(number @ ..0) => (*number as i64).encode(out),
            KdlValue::Integer(number) => (*number as u64).encode(out),
            KdlValue::Float(number) => number.encode(out),
            KdlValue::Bool(value) => value.encode(out),
            KdlValue::Null => ().encode(out),
        }
        Ok(())
    }
}

impl Node {
    pub(crate) fn new(kdl: &KdlNode, locate: Locate) -> Result<Node> {
        let named = |name: &kdl::KdlIdentifier, arguments| Node {
            name: name.value().to_owned(),
            place: locate(name.span()),
            arguments,
            properties: Vec::new(),
            children: None,
        };
        let mut node = named(kdl.name(), Vec::new());
        if kdl.ty().is_some() {
            return Err(node.place.error("an annotation goes before a value, not before a name"));
        }
        for entry in kdl.entries() {
            let scalar = Scalar::new(entry, locate)?;
            match entry.name() {
                None => node.arguments.push(scalar),
                Some(name)
                    if node.properties.iter().any(|earlier| earlier.name == name.value()) =>
                {
                    return Err(scalar.place.error(format!("`{}` is given twice", name.value())));
                }
                Some(name) => {
                    let place = scalar.place.clone();
                    node.properties.push(Node { place, ..named(name, vec![scalar]) });
                }
            }
        }
        let children = kdl
            .children()
            .map(|block| block.nodes().iter().map(|child| Node::new(child, locate)).collect());
        node.children = children.transpose()?;
        Ok(node)
    }

    /// A node in the same place, which has only this text.
    pub(crate) fn with_text(&self, text: &str) -> Node {
        let place = self.arguments.first().map_or(&self.place, |first| &first.place).clone();
        let arguments = vec![Scalar { value: text.into(), upload: false, place }];
        Node { arguments, properties: Vec::new(), children: None, ..self.clone() }
    }

    /// Where its name stands.
    pub fn place(&self) -> &Place {
        &self.place
    }

    /// Its properties and then its children.
    pub(crate) fn members(&self) -> impl Iterator<Item = &Node> {
        self.properties.iter().chain(self.children.iter().flatten())
    }

    /// Its first property or child of this name.
    pub fn member(&self, name: &str) -> Option<&Node> {
        self.members().find(|member| member.name == name)
    }

    /// Its arguments, which must be all that it has, and at least one.
    pub(crate) fn values(&self) -> Result<&[Scalar]> {
        match self.members().next() {
            Some(member) => Err(member.place.unknown("option", &member.name, &[])),
            None if self.arguments.is_empty() => {
                Err(self.place.error(format!("`{}` needs a value", self.name)))
            }
            None => Ok(&self.arguments),
        }
    }

    /// Its arguments, which are text.
    pub fn texts(&self) -> Result<Vec<&str>> {
        self.values()?.iter().map(Scalar::text).collect()
    }

    /// Its members as settings that are not weir's: each one's node, name and value as text.
    pub fn settings(&self) -> Result<Vec<(&Node, &str, String)>> {
        if let Some(extra) = self.arguments.first() {
            return Err(extra.place.error(format!("`{}` takes no value here", self.name)));
        }
        let value = |member: &Node| match member.values()? {
            [one] => Ok(match one.value()? {
                KdlValue::String(text) => text.clone(),
                other => other.to_string().trim_start_matches('#').to_owned(),
            }),
            _ => Err(member.place.error(format!("`{}` takes one value", member.name))),
        };
        self.members().map(|member| Ok((member, &*member.name, value(member)?))).collect()
    }

    /// Its arguments as globs that start at the file's folder, whatever that folder is called.
    pub fn globs(&self) -> Result<Vec<glob::Pattern>> {
        let folder = glob::Pattern::escape(&self.place.folder().to_string_lossy());
        let pattern = |scalar: &Scalar| {
            let path: std::path::PathBuf =
                Path::new(&folder).join(scalar.text()?).components().collect();
            glob::Pattern::new(&path.to_string_lossy())
                .map_err(|error| scalar.place.error(error.msg))
        };
        self.values()?.iter().map(pattern).collect()
    }

    /// Its members by name, in the order in which the names first come.
    fn groups(&self) -> Vec<Vec<&Node>> {
        let mut groups: Vec<Vec<&Node>> = Vec::new();
        for member in self.members() {
            match groups.iter_mut().find(|group| group[0].name == member.name) {
                Some(group) => group.push(member),
                None => groups.push(vec![member]),
            }
        }
        groups
    }

    /// Its members as the map that a module's `configure` receives.
    pub fn to_msgpack(&self) -> Result<Vec<u8>> {
        let mut out = Vec::new();
        self.encode_map(&mut out)?;
        Ok(out)
    }

    fn encode_map(&self, out: &mut Vec<u8>) -> Result<()> {
        let groups = self.groups();
        MAP.header(out, groups.len() + usize::from(!self.arguments.is_empty()));
        if !self.arguments.is_empty() {
            if let Some(twin) = self.member("args") {
                return Err(twin
                    .place
                    .error("`args` is already the name of this node's arguments"));
            }
            "args".encode(out);
            self.encode_arguments(out)?;
        }
        for group in groups {
            group[0].name.encode(out);
            if group.len() > 1 {
                ARRAY.header(out, group.len());
            }
            for member in group {
                match &member.arguments[..] {
                    _ if member.children.is_some() || !member.properties.is_empty() => {
                        member.encode_map(out)?
                    }
                    [] => true.encode(out),
                    [scalar] => scalar.encode(out)?,
                    _ => member.encode_arguments(out)?,
                }
            }
        }
        Ok(())
    }

    fn encode_arguments(&self, out: &mut Vec<u8>) -> Result<()> {
        ARRAY.header(out, self.arguments.len());
        self.arguments.iter().try_for_each(|scalar| scalar.encode(out))
    }

    /// The place of a key in [`Node::to_msgpack`], or as near to it as the path leads.
    pub fn place_of(&self, path: &[String]) -> &Place {
        let index = |path: &[String]| path.first().and_then(|part| part.parse::<usize>().ok());
        let Some((key, rest)) = path.split_first() else { return &self.place };
        let group: Vec<&Node> = self.members().filter(|member| member.name == *key).collect();
        match (&group[..], index(rest)) {
            ([], _) => index(path)
                .and_then(|at| self.arguments.get(at))
                .map_or(&self.place, |scalar| &scalar.place),
            ([_, _, ..], Some(at)) if at < group.len() => group[at].place_of(&rest[1..]),
            ([first, ..], _) => first.place_of(rest),
        }
    }
}
