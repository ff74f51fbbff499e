use super::broker::{PASSWORD, SHARED, certify};
use super::{await_all, numbered, reader, writer};
use weir_test_support::Scratch;

/// A writer and a reader with the broker's certificates, as an editor on Windows would save them.
fn pair(brokers: &str, topic: &str, options: &str) -> [Scratch; 2] {
    let pair = [
        writer(brokers, topic, options),
        reader(brokers, topic, &format!("format json; {options}")),
    ];
    for scratch in &pair {
        for name in ["ca.pem", "client.pem", "client.key"] {
            let text = SHARED.folder.read(name).lines().collect::<Vec<_>>().join("\r\n");
            scratch.write(name, format!("\u{feff}{text}"));
        }
        scratch.write("password", format!("{PASSWORD}\n"));
    }
    pair[0].write("in.jsonl", numbered(0..3).collect::<String>());
    pair
}

fn login(mechanism: &str, password: &str) -> String {
    format!(r#"tls {{ ca "ca.pem"; }}; sasl {{ {mechanism} username weir; password {password}; }}"#)
}

#[test]
fn events_pass_with_a_client_certificate_and_with_each_mechanism() {
    let password = r#"(file)"password""#;
    let cases = [
        (&SHARED.tls, r#"tls { ca "ca.pem"; cert "client.pem"; key "client.key"; }"#.into()),
        (&SHARED.sasl, login("", password)),
        (&SHARED.sasl, login("mechanism scram-sha-256;", password)),
        (&SHARED.sasl, login("mechanism plain;", password)),
    ];
    for (index, (brokers, options)) in cases.iter().enumerate() {
        let topic = format!("secure-{index}");
        SHARED.create(&topic, 1);
        let [writer, reader] = pair(brokers, &topic, options);
        writer.once().exits(0);
        reader.once().exits(0);
        assert_eq!(await_all(&[&reader], 3), 0);
    }
}

#[test]
fn a_refused_login_or_an_unproven_broker_is_a_problem_and_events_wait() {
    SHARED.create("guarded", 1);
    let by_name = SHARED.sasl.replace("127.0.0.1", "localhost");
    let ipv4 = r#"; properties { "broker.address.family" v4; }"#;
    let cases = [
        (pair(&SHARED.sasl, "guarded", &login("", "wrong-horse")), "invalid credentials"),
        (pair(&by_name, "guarded", &(login("", PASSWORD) + ipv4)), "certificate verify failed"),
        (pair(&SHARED.sasl, "guarded", &login("", PASSWORD)), "certificate verify failed"),
    ];
    cases[2].0.iter().for_each(certify);
    let each = cases.iter().flat_map(|(pair, words)| pair.iter().map(move |it| (it, *words)));
    let nodes: Vec<_> = each.map(|(scratch, words)| (scratch, scratch.start(), words)).collect();
    for (scratch, node, words) in nodes {
        node.await_problem("kafka", words);
        assert_eq!(node.stage("kafka")["dead_letters"], 0);
        assert!(!scratch.read("weir.log").contains("horse"));
    }
    assert!(SHARED.consume("guarded").is_empty());
}
