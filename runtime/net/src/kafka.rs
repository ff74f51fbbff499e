//! What Kafka's source and output share: how they reach the brokers, and what they hear of them.

use crate::pem::{certificates, private_key};
use rdkafka::ClientContext;
use rdkafka::config::{ClientConfig, FromClientConfig, RDKafkaLogLevel};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use std::path::PathBuf;
use std::sync::Mutex;
use weir_config::{FromNode, Node, Options, Result};

/// Names and values of librdkafka's properties.
type Properties<'a> = &'a [(&'a str, &'a str)];

/// Properties that other options stand for, under each of their names.
const OWN: [&str; 6] = [
    "bootstrap.servers",
    "metadata.broker.list",
    "security.protocol",
    "log.queue",
    "log_level",
    "statistics.interval.ms",
];

/// Reads `brokers`, `tls`, `sasl` and `properties`, and checks them by making a `Client`.
/// The user's properties replace the `defaults`, and cannot name what is `fixed`.
pub fn configure<Client: FromClientConfig>(
    options: &mut Options,
    defaults: Properties,
    fixed: Properties,
) -> Result<ClientConfig> {
    let brokers = brokers(options.required("brokers")?)?;
    let mut config = ClientConfig::new();
    config.set_log_level(RDKafkaLogLevel::Debug).set("log.thread.name", "false");
    config.set("client.id", "weir").set("socket.keepalive.enable", "true");
    for (name, value) in defaults.iter().chain(fixed) {
        config.set(*name, *value);
    }
    let has_tls = options.block("tls", |options| tls(options, &mut config))?.is_some();
    let has_sasl = options.block("sasl", |options| sasl(options, &mut config))?.is_some();
    let protocol = [["plaintext", "ssl"], ["sasl_plaintext", "sasl_ssl"]];
    config.set("security.protocol", protocol[usize::from(has_sasl)][usize::from(has_tls)]);

    let properties = options.node("properties")?.map(Node::settings).transpose()?;
    let mut given = Vec::new();
    for (node, name, value) in properties.unwrap_or_default() {
        // librdkafka takes a topic's property with this prefix too.
        let is = |other: &str| name == other || name.strip_prefix("topic.") == Some(other);
        if OWN.into_iter().chain(fixed.iter().map(|(name, _)| *name)).any(is) {
            return Err(node.place().error(format!("weir sets `{name}` itself")));
        }
        if given.contains(&name) {
            return Err(node.place().error(format!("`{name}` is given twice")));
        }
        given.push(name);
        let alone = ClientConfig::new().set(name, &value).create_native_config();
        alone.map_err(|error| node.place().error(explain(error)))?;
        config.set(name, value);
    }
    // With no brokers yet, this client connects to nothing.
    config.create::<Client>().map_err(|error| options.place().error(explain(error)))?;
    config.set("bootstrap.servers", brokers);
    Ok(config)
}

/// The error without the property's value, which may be a secret.
fn explain(error: KafkaError) -> String {
    match error {
        KafkaError::ClientConfig(_, reason, ..) | KafkaError::ClientCreation(reason) => reason,
        error => error.to_string(),
    }
}

fn brokers(node: &Node) -> Result<String> {
    let all = node.texts()?.join(",");
    let all: Vec<&str> = all.split([',', ' ']).filter(|broker| !broker.is_empty()).collect();
    let is_valid = |broker: &&str| {
        broker.rsplit_once(':').is_some_and(|(host, port)| {
            !host.is_empty() && !host.contains('/') && port.parse().is_ok_and(|port: u16| port > 0)
        })
    };
    if all.is_empty() || !all.iter().all(is_valid) {
        let needed = "each broker needs a host and a port, such as \"127.0.0.1:9092\"";
        return Err(node.place().error(needed));
    }
    Ok(all.join(","))
}

fn tls(options: &mut Options, config: &mut ClientConfig) -> Result<()> {
    let (ca, cert, key) = (options.node("ca")?, options.node("cert")?, options.node("key")?);
    if cert.is_some() != key.is_some() {
        return Err(options.missing(if cert.is_some() { "key" } else { "cert" }));
    }
    ca.into_iter().chain(cert).try_for_each(|node| certificates(node).map(drop))?;
    key.map(private_key).transpose()?;
    for (name, node) in [("ca", ca), ("certificate", cert), ("key", key)] {
        if let Some(path) = node.map(PathBuf::from_node).transpose()? {
            config.set(format!("ssl.{name}.location"), path.to_string_lossy());
        }
    }
    Ok(())
}

fn sasl(options: &mut Options, config: &mut ClientConfig) -> Result<()> {
    let mechanisms = ["scram-sha-512", "scram-sha-256", "plain"].map(|name| (name, name));
    let mechanism = options.choice("mechanism", &mechanisms)?.unwrap_or("scram-sha-512");
    config.set("sasl.mechanisms", mechanism.to_uppercase());
    for name in ["username", "password"] {
        config.set(format!("sasl.{name}"), String::from_node(options.required(name)?)?);
    }
    Ok(())
}

/// Refuses what Kafka does not allow as a topic's name.
pub fn check_topic(name: &str) -> std::result::Result<(), &'static str> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if matches!(name, "" | "." | "..") || name.len() > 249 || !name.bytes().all(is_allowed) {
        return Err("a topic's name is 1 to 249 ASCII letters, digits, `.`, `_` and `-`");
    }
    Ok(())
}

/// Hears a client's errors. Most pass by themselves, so they only explain a delay that is noticed.
pub struct Errors {
    stage: String,
    latest: Mutex<Option<String>>,
}

impl Errors {
    pub fn new(stage: &str) -> Errors {
        Errors { stage: stage.into(), latest: Mutex::default() }
    }

    /// The latest since the last call.
    pub fn take(&self) -> Option<String> {
        self.latest.lock().unwrap().take()
    }

    fn note(&self, reason: &str) {
        *self.latest.lock().unwrap() = Some(weir_event::text::printable(reason).into_owned());
    }
}

impl ClientContext for Errors {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        match facility {
            "FAIL" => self.note(message),
            // The last level is heard only with the property `debug`.
            _ if matches!(level, RDKafkaLogLevel::Notice | RDKafkaLogLevel::Info) => {}
            _ => tracing::warn!("{}: {}", self.stage, weir_event::text::printable(message)),
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        use RDKafkaErrorCode::{AllBrokersDown, PartitionEOF};
        // The first follows the error that says why, and the second is none.
        if !matches!(error.rdkafka_error_code(), Some(AllBrokersDown | PartitionEOF)) {
            self.note(reason);
        }
    }
}
