//! A real Kafka broker, and its own Java clients to compare with.

use crate::install::{installed, java, maven};
use crate::server::Server;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::process::Command;
use std::sync::LazyLock;
use weir_test_support::{Ran, Scratch, Value, free_port, json, until};

pub const PASSWORD: &str = "correct-horse";

/// The broker of all the tests that do not stop theirs. Each has topics and groups of its own.
pub static SHARED: LazyLock<Broker> = LazyLock::new(Broker::new);

pub struct Broker {
    server: Option<Server>,
    /// Has `ca.pem`, and `client.pem` with `client.key`.
    pub folder: Scratch,
    /// The addresses with no security, with client certificates, and with TLS and SASL.
    pub plain: String,
    pub tls: String,
    pub sasl: String,
    control: u16,
}

fn class_path() -> String {
    let artifacts = ["org.apache.kafka:kafka_2.13:4.1.0", "org.slf4j:slf4j-simple:1.7.36"];
    let (libraries, source) = (maven("kafka", &artifacts), include_str!("Broker.java"));
    let classes = installed("kafka-broker", source, |folder| {
        std::fs::write(folder.join("Broker.java"), source).unwrap();
        let arguments = ["-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp", &libraries];
        Ran::of(Command::new("javac").current_dir(folder).args(arguments).arg("Broker.java"))
            .exits(0);
    });
    format!("{}:{libraries}", classes.display())
}

/// Writes a new authority's `ca.pem`, and what it has issued for 127.0.0.1 and for a client.
pub fn certify(folder: &Scratch) {
    let named = |name: &str| {
        let mut parameters = CertificateParams::new(["127.0.0.1".into()]).unwrap();
        parameters.distinguished_name.push(DnType::CommonName, name);
        parameters
    };
    let mut parameters = named("authority");
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap();
    folder.write("ca.pem", authority.pem());
    for name in ["broker", "client"] {
        let key = KeyPair::generate().unwrap();
        folder
            .write(&format!("{name}.pem"), named(name).signed_by(&key, &authority).unwrap().pem());
        folder.write(&format!("{name}.key"), key.serialize_pem());
    }
}

impl Broker {
    pub fn new() -> Broker {
        let folder = Scratch::new("");
        certify(&folder);
        folder.write("keystore.pem", folder.read("broker.key") + &folder.read("broker.pem"));
        let [plain, tls, sasl, quorum] = [(); 4].map(|()| format!("127.0.0.1:{}", free_port()));
        let login = "org.apache.kafka.common.security";
        let scram = format!("sasl.jaas.config={login}.scram.ScramLoginModule required;");
        folder.write(
            "broker.properties",
            format!(
                r#"process.roles=broker,controller
                node.id=1
                log.dirs=logs
                listeners=PLAIN://{plain},TLS://{tls},SASL://{sasl},QUORUM://{quorum}
                listener.security.protocol.map=PLAIN:PLAINTEXT,TLS:SSL,SASL:SASL_SSL,QUORUM:PLAINTEXT
                inter.broker.listener.name=PLAIN
                controller.listener.names=QUORUM
                controller.quorum.voters=1@{quorum}
                ssl.keystore.type=PEM
                ssl.keystore.location=keystore.pem
                ssl.truststore.type=PEM
                ssl.truststore.location=ca.pem
                listener.name.tls.ssl.client.auth=required
                sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
                listener.name.sasl.plain.sasl.jaas.config={login}.plain.PlainLoginModule required user_weir="{PASSWORD}";
                listener.name.sasl.scram-sha-256.{scram}
                listener.name.sasl.scram-sha-512.{scram}
                auto.create.topics.enable=false
                group.initial.rebalance.delay.ms=0
                offsets.topic.num.partitions=1
                offsets.topic.replication.factor=1
                transaction.state.log.num.partitions=1
                transaction.state.log.replication.factor=1
                transaction.state.log.min.isr=1
                log.cleaner.dedupe.buffer.size=2097152
                num.network.threads=1
                num.io.threads=2
                "#
            ),
        );
        let mut broker = Broker { server: None, folder, plain, tls, sasl, control: free_port() };
        broker.start();
        broker
    }

    /// Starts it, with the data and the addresses that it had.
    pub fn start(&mut self) {
        let mut command = java(&class_path());
        command.current_dir(self.folder.path("."));
        command.args(["-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "Broker"]);
        command.args(["broker.properties", &self.plain, &self.control.to_string()]);
        command.args(["--cluster-id", "d2Vpci10ZXN0LWNsdXN0ZQ"]);
        for bits in [256, 512] {
            command.arg("--add-scram");
            command.arg(format!("SCRAM-SHA-{bits}=[name=weir,password={PASSWORD}]"));
        }
        let server = Server::spawn(command, self.folder.path("broker.log"));
        self.server = Some(server.listening(self.control));
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.server.take().unwrap().kill();
    }

    /// SIGTERM.
    pub fn stop(&mut self) {
        self.server.take().unwrap().stop();
    }

    fn try_to(&self, action: &str, name: &str, mut order: Value) -> Result<Value, Value> {
        (order["do"], order["name"]) = (action.into(), name.into());
        let mut control = TcpStream::connect(("127.0.0.1", self.control)).unwrap();
        control.write_all(order.to_string().as_bytes()).unwrap();
        control.shutdown(Shutdown::Write).unwrap();
        let mut answer = String::new();
        control.read_to_string(&mut answer).unwrap();
        let mut answer: Value = answer.parse().unwrap();
        answer.get_mut("ok").map(Value::take).ok_or(answer)
    }

    pub fn create(&self, topic: &str, partitions: usize) {
        self.create_with(topic, partitions, json!({}));
    }

    pub fn create_with(&self, topic: &str, partitions: usize, configs: Value) {
        self.try_to("create", topic, json!({"partitions": partitions, "configs": configs}))
            .unwrap();
    }

    /// Deals the values to the partitions in turn.
    pub fn produce(&self, topic: &str, values: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        let values: Vec<String> = values.into_iter().map(|value| latin1(value.as_ref())).collect();
        self.produce_with(topic, json!({"values": values}));
    }

    /// The order has `values`, and may have their `time`, and whether to `commit` a transaction.
    pub fn produce_with(&self, topic: &str, order: Value) {
        self.try_to("produce", topic, order).unwrap();
    }

    /// Each message's `value`, `partition` and `time`, and its `key` with that key's `home`.
    pub fn consume(&self, topic: &str) -> Vec<Value> {
        self.try_to("consume", topic, json!({})).unwrap().as_array().unwrap().clone()
    }

    /// Each message's value, which is JSON.
    pub fn records(&self, topic: &str) -> Vec<Value> {
        let parse = |message: &Value| {
            let bytes = message["value"].as_str().unwrap().chars().map(|byte| byte as u8);
            String::from_utf8(bytes.collect()).unwrap().parse().unwrap()
        };
        self.consume(topic).iter().map(parse).collect()
    }

    /// Sets the group's offsets to zero, once it has no members.
    pub fn rewind(&self, group: &str) {
        until("an empty group", || self.try_to("rewind", group, json!({})).ok());
    }

    fn numbers(&self, action: &str, group: &str) -> Option<Vec<u64>> {
        let numbers = self.try_to(action, group, json!({})).ok()?;
        numbers.as_array()?.iter().map(Value::as_u64).collect()
    }

    /// The group's offset in each partition where it has one.
    pub fn offsets(&self, group: &str) -> Vec<u64> {
        until("the group's offsets", || self.numbers("committed", group))
    }

    /// Waits until the group's offsets add up to this much, or more.
    #[track_caller]
    pub fn await_committed(&self, group: &str, total: usize) {
        let is_done = || self.offsets(group).iter().sum::<u64>() >= total as u64;
        until(&format!("{total} committed messages"), || is_done().then_some(()));
    }

    /// Waits until the group has that many members, each with partitions.
    #[track_caller]
    pub fn await_members(&self, group: &str, count: usize) {
        let fits = |members: &Vec<u64>| members.len() == count && !members.contains(&0);
        until(&format!("{count} members"), || self.numbers("members", group).filter(fits));
    }
}

pub fn latin1(bytes: &[u8]) -> String {
    bytes.iter().copied().map(char::from).collect()
}
