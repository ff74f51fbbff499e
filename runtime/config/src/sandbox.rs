//! A module's limits and grants.

use crate::component::is_name_byte;
use crate::{Component, FromNode, Node, Options, Place, Result, Size};
use base64::prelude::{BASE64_STANDARD, Engine};
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

/// The options of an HTTP grant.
const FOR_HOST: [&str; 3] = ["tls", "secret-header", "basic-auth"];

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
    pub allow_http: Vec<HttpGrant>,
    pub allow_stdout: bool,
    pub env: Vec<(String, String)>,
}

/// Where HTTP requests go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HttpOrigin {
    pub has_tls: bool,
    /// In lower case and without brackets.
    pub host: String,
    pub port: u16,
}

/// One origin of `allow-http`.
#[derive(Clone, Debug)]
pub struct HttpGrant {
    pub origin: HttpOrigin,
    pub tls: Option<Node>,
    /// Each one's name, value and place. The host adds them to every request.
    pub secret_headers: Vec<(String, String, Place)>,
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
            allow_http: Vec::new(),
            allow_stdout: false,
            env: Vec::new(),
        }
    }
}

impl SandboxSettings {
    /// The settings of a source or an output, whose calls wait for the network.
    pub fn patient() -> SandboxSettings {
        SandboxSettings { timeout: Duration::from_secs(30), ..SandboxSettings::default() }
    }

    /// These settings, with what a `sandbox` node changes.
    pub(crate) fn changed_by(&self, options: &mut Options) -> Result<SandboxSettings> {
        let mut settings = self.clone();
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
        for node in options.all(&["allow-http"]) {
            let (origins, rest) = node.split_arguments();
            for scalar in origins.values()? {
                let needed =
                    "an origin with no path is needed here, such as \"https://logs.example.com\"";
                let origin = HttpOrigin::of_url(scalar.text()?)
                    .filter(|(_, path)| matches!(*path, "" | "/"));
                let (origin, _) = origin.ok_or_else(|| scalar.place.error(needed))?;
                if settings.allow_http.iter().any(|earlier| earlier.origin == origin) {
                    return Err(scalar.place.error("this origin is granted twice"));
                }
                settings.allow_http.push(rest.read(|options| HttpGrant::read(origin, options))?);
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

impl HttpOrigin {
    /// The origin of `host` or `host:port`.
    pub fn new(has_tls: bool, authority: &str) -> Option<HttpOrigin> {
        let has_port = authority.rsplit(']').next()?.contains(':');
        let default = if has_port {
            ""
        } else if has_tls {
            ":443"
        } else {
            ":80"
        };
        let (host, port) = host_and_port(&format!("{authority}{default}"))?;
        Some(HttpOrigin { has_tls, host, port })
    }

    /// A URL's origin, and what follows it. A bare `host:port` is plain HTTP.
    fn of_url(url: &str) -> Option<(HttpOrigin, &str)> {
        let Some((scheme, rest)) = url.split_once("://") else {
            let (host, port) = host_and_port(url)?;
            return Some((HttpOrigin { has_tls: false, host, port }, ""));
        };
        let has_tls = scheme.eq_ignore_ascii_case("https");
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let origin = HttpOrigin::new(has_tls, authority)?;
        (has_tls || scheme.eq_ignore_ascii_case("http")).then_some((origin, path))
    }

    /// What a request's `Host` header says.
    pub fn authority(&self) -> String {
        let host =
            if self.host.contains(':') { format!("[{}]", self.host) } else { self.host.clone() };
        match (self.has_tls, self.port) {
            (true, 443) | (false, 80) => host,
            (_, port) => format!("{host}:{port}"),
        }
    }
}

impl fmt::Display for HttpOrigin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "http{}://{}", if self.has_tls { "s" } else { "" }, self.authority())
    }
}

impl HttpGrant {
    fn read(origin: HttpOrigin, options: &mut Options) -> Result<HttpGrant> {
        let tls = options.node("tls")?.cloned();
        if let Some(tls) = tls.as_ref().filter(|_| !origin.has_tls) {
            return Err(tls.place.error("`tls` needs an address that starts with https://"));
        }
        let mut secret_headers = Vec::new();
        for node in options.all(&["secret-header"]) {
            let [name, ref words @ ..] = node.texts()?[..] else { unreachable!("it has a value") };
            if words.is_empty() {
                return Err(node.place.error("`secret-header` takes a name and a value"));
            }
            secret_headers.push((name.to_owned(), words.join(" "), node.place.clone()));
        }
        if let Some(node) = options.node("basic-auth")? {
            let (user, password) = match node.texts()?[..] {
                [user, password] if !user.contains(':') => (user, password),
                _ => {
                    return Err(node
                        .place
                        .error("`basic-auth` takes a user with no `:`, and a password"));
                }
            };
            let value = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")));
            secret_headers.push(("authorization".into(), value, node.place.clone()));
        }
        Ok(HttpGrant { origin, tls, secret_headers })
    }
}

impl Component {
    /// A built-in output, granted what its own `url` or `endpoint` names. The options of that grant
    /// are taken out of its own. An address that cannot be read is left for the module to refuse.
    pub fn with_own_endpoint(&self) -> Result<Component> {
        let mut output = self.clone();
        let own = output.options.children.get_or_insert_default();
        let for_host = own.extract_if(.., |child| FOR_HOST.contains(&&*child.name)).collect();
        let for_host = Node { children: Some(for_host), ..self.options.clone() };
        for node in ["url", "endpoint"].into_iter().filter_map(|name| self.options.member(name)) {
            let Ok(text) = String::from_node(node) else { continue };
            let authority =
                text.split_once("://").map_or(&*text, |(_, rest)| rest).split(['/', '?']).next();
            if authority.is_some_and(|authority| authority.contains('@')) {
                let error = node.place.error("an address cannot hold a user or a password");
                return Err(error.help("write `basic-auth USER (env)\"PASSWORD\"` beside it"));
            }
            output.sandbox.allow_tcp.extend(host_and_port(&text));
            let Some((origin, _)) = HttpOrigin::of_url(&text) else { continue };
            let grant = for_host.read(|options| HttpGrant::read(origin, options))?;
            let grants = &mut output.sandbox.allow_http;
            if grants.iter().any(|other| other.origin == grant.origin) {
                let error =
                    node.place.error("this origin is granted already, so it needs no `allow-http`");
                return Err(
                    error.help("`tls`, `secret-header` and `basic-auth` go beside this option")
                );
            }
            grants.push(grant);
        }
        Ok(output)
    }
}
