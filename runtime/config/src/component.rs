//! What every source, filter and output has in common.

use crate::{FromNode, Node, Options, Place, Result, Size};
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
    /// Its own options, placed at the word that names its kind.
    pub options: Node,
    /// Its options for the host.
    host: Node,
}

/// A module's limits and grants.
#[derive(Clone, Debug)]
pub struct SandboxSettings {
    pub memory: u64,
    pub instances: usize,
    pub timeout: Duration,
    pub max_state: u64,
    /// The folders of `allow-read`: as each is written, which is the module's name for it, and as
    /// the node finds it.
    pub readable: Vec<(String, PathBuf)>,
    /// Hosts, in lower case and without brackets, and their ports.
    pub allow_tcp: Vec<(String, u16)>,
    pub allow_stdout: bool,
    pub env: Vec<(String, String)>,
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

impl Default for SandboxSettings {
    fn default() -> SandboxSettings {
        static CORES: std::sync::LazyLock<usize> = std::sync::LazyLock::new(|| {
            std::thread::available_parallelism().map_or(1, usize::from)
        });
        SandboxSettings {
            memory: 256 << 20,
            instances: CORES.min(4),
            timeout: Duration::from_secs(2),
            max_state: 16 << 20,
            readable: Vec::new(),
            allow_tcp: Vec::new(),
            allow_stdout: false,
            env: Vec::new(),
        }
    }
}

impl SandboxSettings {
    fn read(options: &mut Options) -> Result<SandboxSettings> {
        let mut settings = SandboxSettings::default();
        settings.memory = options.get("memory")?.map_or(settings.memory, |Size(size)| size);
        settings.instances = options.get("instances")?.unwrap_or(settings.instances);
        settings.timeout = options.get("timeout")?.unwrap_or(settings.timeout);
        settings.max_state =
            options.get("max-state")?.map_or(settings.max_state, |Size(size)| size);
        settings.allow_stdout = options.get("allow-stdout")?.unwrap_or(false);
        for node in options.all(&["allow-read"]) {
            for scalar in node.values()? {
                let folder: PathBuf =
                    scalar.place.folder().join(scalar.text()?).components().collect();
                if !folder.is_dir() {
                    return Err(scalar
                        .place
                        .error(format!("{} is not a folder", folder.display())));
                }
                settings.readable.push((scalar.text()?.to_owned(), folder));
            }
        }
        for node in options.all(&["allow-tcp"]) {
            for scalar in node.values()? {
                let needed = "a host and a port are needed here, such as \"db.internal:5432\"";
                let pair = host_and_port(scalar.text()?);
                settings.allow_tcp.push(pair.ok_or_else(|| scalar.place.error(needed))?);
            }
        }
        // `env NAME` passes on the node's variable, and `env NAME="text"` sets one.
        for node in options.all(&["env"]) {
            for scalar in &node.arguments {
                let name = scalar.text()?;
                settings.env.extend(std::env::var(name).map(|value| (name.to_owned(), value)));
            }
            for member in node.members() {
                settings.env.push((member.name.clone(), String::from_node(member)?));
            }
        }
        Ok(settings)
    }
}

fn host_and_port(text: &str) -> Option<(String, u16)> {
    let (host, port) = text.rsplit_once(':')?;
    let host = host.trim_start_matches('[').trim_end_matches(']').to_ascii_lowercase();
    let is_host = host.parse::<std::net::IpAddr>().is_ok()
        || !host.is_empty() && host.bytes().all(is_name_byte);
    Some((host, port.parse().ok().filter(|&port| is_host && port != 0)?))
}

fn is_name_byte(byte: u8) -> bool {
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

impl Component {
    /// Reads a component. `extra` reads the options for the host that only its role has, and
    /// `default_id` is given its name and its own options.
    pub(crate) fn read<T>(
        node: &Node,
        default_id: impl FnOnce(&str, &Node) -> String,
        extra: impl FnOnce(&mut Options) -> Result<T>,
    ) -> Result<(Component, T)> {
        let (mut word, mut host) = node.split_arguments();
        let is_upload =
            word.arguments.first_mut().is_some_and(|first| std::mem::take(&mut first.upload));
        let text = String::from_node(&word)?;
        let scalar = &word.arguments[0];
        let children = host.children.take().unwrap_or_default().into_iter();
        let (for_host, own) = children.partition(|child| match &*child.name {
            "sandbox" | "queue" => true,
            name => name == "filter" && node.name == "source",
        });
        host.children = Some(for_host);
        let place = scalar.place.clone();
        let options = Node {
            name: text.clone(),
            place,
            arguments: Vec::new(),
            properties: Vec::new(),
            children: Some(own),
        };

        let component = host.read(|read| {
            let (kind, name) = if is_upload {
                (Kind::Upload { name: word.parse(name)?, initial: read.get("initial")? }, &*text)
            } else if text.contains(['/', '.']) {
                let kind =
                    Kind::File { path: PathBuf::from_node(&word)?, sha256: read.get("sha256")? };
                (kind, short_name(&text))
            } else {
                (Kind::Named(text.clone()), &*text)
            };
            let id = read.parse("id", id)?.unwrap_or_else(|| default_id(name, &options));
            let sandbox = read.block("sandbox", SandboxSettings::read)?.unwrap_or_default();
            let queue = read.get("queue")?.unwrap_or_default();
            Ok((Component { id, kind, sandbox, queue, options, host: host.clone() }, extra(read)?))
        });
        let (component, extra) = component.map_err(|error| {
            error.or_choices(&format!("the {}'s own options go in braces", node.name))
        })?;
        if node.name == "filter" {
            component.refuse("queue", "a filter has no queue: give its block one")?;
        }
        Ok((component, extra))
    }

    /// An error if it has this option for the host, which would do nothing.
    pub fn refuse(&self, option: &str, reason: &str) -> Result<()> {
        self.host.member(option).map_or(Ok(()), |node| Err(node.place.error(reason)))
    }

    /// Where the word that names its kind stands.
    pub fn place(&self) -> &Place {
        self.options.place()
    }

    /// What a list of weir's own has under its name. An error also suggests the `other` names.
    pub fn native<T: Copy>(&self, role: &str, list: &[(&str, T)], other: &[&str]) -> Result<T> {
        let Some(name) = self.name() else {
            return Err(self
                .place()
                .error(format!("a module can be a filter, but not this {role}")));
        };
        let known: Vec<&str> =
            list.iter().map(|(name, _)| *name).chain(other.iter().copied()).collect();
        let found = list.iter().find(|(known, _)| *known == name).map(|(_, found)| *found);
        found.ok_or_else(|| self.place().unknown(role, name, &known))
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
