//! What every source, filter and output has in common.

use crate::{ExecSettings, FromNode, Node, Options, Place, Result, SandboxSettings, Size};
use std::path::PathBuf;
use std::time::Duration;

/// What a component is.
#[derive(Clone, Debug)]
pub enum Kind {
    /// One of weir's own.
    Named(String),
    /// The module in a file.
    File { path: PathBuf, sha256: Option<String> },
    /// The current version pushed under a name.
    Upload { name: String, initial: Option<PathBuf> },
}

/// A source, filter or output.
#[derive(Clone, Debug)]
pub struct Component {
    pub id: String,
    pub kind: Kind,
    pub sandbox: SandboxSettings,
    pub queue: QueueSettings,
    /// For `filter exec`, whose `kind` is that of its `module`.
    pub exec: Option<ExecSettings>,
    /// Its own options, placed at the word that names its kind.
    pub options: Node,
    /// Its options for the host.
    pub(crate) host: Node,
}

/// What a full queue does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhenFull {
    Wait,
    DropNewest,
    DropOldest,
}

pub(crate) const WHEN_FULL: &[(&str, WhenFull)] = &[
    ("wait", WhenFull::Wait),
    ("drop-newest", WhenFull::DropNewest),
    ("drop-oldest", WhenFull::DropOldest),
];

/// A `queue` node.
#[derive(Clone, Copy, Debug)]
pub struct QueueSettings {
    pub in_memory: bool,
    pub max_size: u64,
    pub when_full: WhenFull,
    pub flush_interval: Option<Duration>,
}

impl Default for QueueSettings {
    fn default() -> QueueSettings {
        QueueSettings {
            in_memory: false,
            max_size: 4 << 30,
            when_full: WhenFull::Wait,
            flush_interval: None,
        }
    }
}

impl FromNode for QueueSettings {
    fn from_node(node: &Node) -> Result<QueueSettings> {
        let (storage, rest) = node.split_arguments();
        let in_memory = !storage.arguments.is_empty()
            && storage.choice(&[("disk", false), ("memory", true)])?;
        let default_size = if in_memory { 64 << 20 } else { QueueSettings::default().max_size };
        rest.read(|options| {
            Ok(QueueSettings {
                in_memory,
                max_size: options.get("max-size")?.map_or(default_size, |Size(size)| size),
                when_full: options.choice("when-full", WHEN_FULL)?.unwrap_or(WhenFull::Wait),
                flush_interval: options.get("flush-interval")?,
            })
        })
    }
}

pub(crate) fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)
}

/// Whether the text can name a tenant or an uploaded module.
pub fn is_name(text: &str) -> bool {
    text.len() <= 64
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.bytes().all(is_name_byte)
}

pub(crate) fn name(text: &str) -> std::result::Result<String, &'static str> {
    let rule =
        "a name is up to 64 letters, digits, `-`, `_` and `.`, and starts with a letter or digit";
    if is_name(text) { Ok(text.to_owned()) } else { Err(rule) }
}

pub(crate) fn id(text: &str) -> std::result::Result<String, &'static str> {
    let fits = !text.is_empty() && !text.contains(char::is_control);
    if fits {
        Ok(text.to_owned())
    } else {
        Err("an id is not empty, and has no control characters")
    }
}

fn short_name(text: &str) -> &str {
    let file = text.rsplit('/').next().unwrap_or(text);
    file.strip_suffix(".wasm").unwrap_or(file)
}

impl Node {
    /// This node twice: with only its arguments, and with all but them.
    pub(crate) fn split_arguments(&self) -> (Node, Node) {
        let arguments = Node { properties: Vec::new(), children: None, ..self.clone() };
        (arguments, Node { arguments: Vec::new(), ..self.clone() })
    }
}

/// The argument that names a component or a module.
struct Word {
    node: Node,
    text: String,
    is_upload: bool,
}

impl Word {
    fn new(mut node: Node) -> Result<Word> {
        let is_upload =
            node.arguments.first_mut().is_some_and(|first| std::mem::take(&mut first.upload));
        Ok(Word { text: String::from_node(&node)?, node, is_upload })
    }

    /// What it names, with the properties that stand beside it.
    fn kind(&self, properties: &mut Options) -> Result<Kind> {
        Ok(if self.is_upload {
            Kind::Upload { name: self.node.parse(name)?, initial: properties.get("initial")? }
        } else if self.text.contains(['/', '.']) {
            Kind::File { path: PathBuf::from_node(&self.node)?, sha256: properties.get("sha256")? }
        } else {
            Kind::Named(self.text.clone())
        })
    }
}

impl Component {
    /// Reads a component. `extra` reads the options for the host that only its role has, and
    /// `default_id` is given its name and its own options.
    pub(crate) fn read<T>(
        node: &Node,
        default_id: impl FnOnce(&str, &Node) -> String,
        extra: impl FnOnce(&mut Options) -> Result<T>,
    ) -> Result<(Component, T)> {
        let (word, mut host) = node.split_arguments();
        let word = Word::new(word)?;
        let children = host.children.take().unwrap_or_default().into_iter();
        let (for_host, own) = children.partition(|child| match &*child.name {
            "sandbox" | "queue" => true,
            name => name == "filter" && node.name == "source",
        });
        host.children = Some(for_host);
        let options = Node {
            name: word.text.clone(),
            place: word.node.arguments[0].place.clone(),
            arguments: Vec::new(),
            properties: Vec::new(),
            children: Some(own),
        };

        let component = host.read(|read| {
            let kind = word.kind(read)?;
            let name = if word.is_upload { &word.text } else { short_name(&word.text) };
            let id = read.parse("id", id)?.unwrap_or_else(|| default_id(name, &options));
            let defaults = match &*node.name {
                "filter" => SandboxSettings::default(),
                _ => SandboxSettings::patient(),
            };
            let sandbox =
                read.block("sandbox", |options| defaults.changed_by(options))?.unwrap_or(defaults);
            let queue = read.get("queue")?.unwrap_or_default();
            let (exec, host) = (None, host.clone());
            Ok((Component { id, kind, sandbox, queue, exec, options, host }, extra(read)?))
        });
        let (mut component, extra) = component.map_err(|error| {
            error.or_choices(&format!("the {}'s own options go in braces", node.name))
        })?;
        if node.name == "filter" {
            component.refuse("queue", "a filter has no queue: give its block one")?;
            if component.name() == Some("exec") {
                component.read_exec()?;
            }
        }
        Ok((component, extra))
    }

    fn read_exec(&mut self) -> Result<()> {
        if let Some(node) = self.host.member("sandbox").and_then(|node| node.member("allow-stdout"))
        {
            return Err(node.place.error("a program's standard output carries its events"));
        }
        (self.kind, self.exec) = self.options.read(|options| {
            let module = options.required("module")?;
            let (word, rest) = module.split_arguments();
            match rest.read(|properties| Word::new(word)?.kind(properties))? {
                Kind::Named(_) => Err(module
                    .place
                    .error("`module` takes a file, such as \"./name.wasm\", or (upload)name")),
                kind => Ok((kind, Some(ExecSettings::read(options)?))),
            }
        })?;
        Ok(())
    }

    /// An error if it has this option for the host, which would do nothing.
    pub fn refuse(&self, option: &str, reason: &str) -> Result<()> {
        self.host.member(option).map_or(Ok(()), |node| Err(node.place.error(reason)))
    }

    /// Whether its id is written, and so is not the default.
    pub fn has_own_id(&self) -> bool {
        self.host.member("id").is_some()
    }

    /// The file of its module, or of its `initial` one.
    pub fn module_file(&self) -> Option<&PathBuf> {
        match &self.kind {
            Kind::Named(_) => None,
            Kind::File { path, .. } => Some(path),
            Kind::Upload { initial, .. } => initial.as_ref(),
        }
    }

    /// Where the word that names its kind stands.
    pub fn place(&self) -> &Place {
        self.options.place()
    }

    /// What a list of weir's own has under its name. An error also suggests the `other` names.
    pub fn native<T: Copy>(&self, role: &str, list: &[(&str, T)], other: &[&str]) -> Result<T> {
        let name = &*self.options.name;
        let known: Vec<&str> =
            list.iter().map(|(name, _)| *name).chain(other.iter().copied()).collect();
        let found = list.iter().find(|(known, _)| *known == name).map(|(_, found)| *found);
        let help = "a module's file is written with its path, such as \"./name.wasm\"";
        found.ok_or_else(|| self.place().unknown(role, name, &known).or_choices(help))
    }

    /// Its name, or its file's without `.wasm`.
    pub fn label(&self) -> &str {
        short_name(&self.options.name)
    }

    /// Its name, if it is one of weir's own.
    pub fn name(&self) -> Option<&str> {
        if let Kind::Named(name) = &self.kind { Some(name) } else { None }
    }
}
