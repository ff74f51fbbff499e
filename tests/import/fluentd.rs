//! Fluentd's configurations, imported and run.

use crate::{check, import, omissions};
use weir_test_support::{Scratch, json};

const TAIL: &str = "<source>\n type tail\n path in.log\n read_from_head true\n tag app.web\n";

fn file(name: &str) -> String {
    format!("@type file\n path {name}\n format json\n append true\n <buffer tag>\n </buffer>\n")
}

#[test]
fn filters_apply_only_to_the_blocks_after_them() {
    let scratch = Scratch::new("");
    scratch.write(
        "parts/filters.conf",
        r#"\u{feff}<filter app.**>
          @type grep
          <exclude>
            key $.req.path
            pattern /^\/health\w*$/i  # probes
          </exclude>
        </filter>
        <filter app.**>
          @type record_transformer
          remove_keys ["req",  # all of it
                       "other"]
          <record>
            where ${tag}: 100% ${record["req"]["path"]}
            code ${record["n"]}
          </record>
        </filter>"#
            .replace(r"\u{feff}", "\u{feff}")
            .replace('\n', "\r\n"),
    );
    let late = "<filter **>\n @type grep\n regexp1 n never\n</filter>";
    let config = format!(
        "{TAIL} format json\n</source>\n@include parts/*.conf\n<match app.*>\n @type copy\n<store>\n{}</store>\n<store>\n{}</store>\n</match>\n{late}",
        file("a"),
        file("b")
    );
    assert_eq!(import(&scratch, &config), "");
    scratch.write("in.log", "{\"req\":{\"path\":\"/HEALTHZ\"}}\n{\"time\":1772600767,\"req\":{\"path\":\"/\"},\"n\":1}\n");
    scratch.once().exits(0);
    for name in ["a.log", "b.log"] {
        assert_eq!(scratch.records(name), [json!({"n": 1, "where": "app.web: 100% /", "code": 1})]);
    }
}

#[test]
fn label_keeps_its_events_apart_and_their_tag_whole() {
    let scratch = Scratch::new("");
    let config = format!(
        r#"{TAIL} format none
          @label @RAW
        </source>
        <match **>
          {}
        </match>
        <label @RAW>
          <filter>
            @type parser
            key_name message
            <parse>
              @type apache2
            </parse>
          </filter>
          <match app.**>
            @type rewrite_tag_filter
            @label @DONE
            <rule>
              key code
              pattern ^4
              tag bad.${{tag}}
            </rule>
          </match>
        </label>
        <label @DONE>
          <match bad.**>
            @type stdout
          </match>
        </label>"#,
        file("root")
    );
    assert_eq!(import(&scratch, &config), "");
    let line =
        |code| format!("192.0.2.1 - - [04/Mar/2026:05:06:07 +0000] \"GET / HTTP/1.1\" {code} 5\n");
    scratch.write("in.log", line(200) + &line(404));
    let printed = scratch.once().exits(0);
    let record = printed.strip_prefix("2026-03-04 05:06:07.000000000 +0000 bad.app.web: ");
    assert_eq!(
        weir_test_support::json_lines(record.expect(&printed)),
        [json!({"host": "192.0.2.1", "user": null, "method": "GET", "path": "/", "code": 404,
            "size": 5, "referer": null, "agent": null})]
    );
    assert_eq!(scratch.read("root.log"), "");
}

#[test]
fn old_buffers_and_exec_filter_are_spelled_out() {
    let scratch = Scratch::new("");
    let config = "<source>\n type tail\n path a\n pos_file a.pos\n format json\n tag a\n</source>
        <match a>\n type exec_filter\n command ./clean\n in_format json\n out_keys x,y
        buffer_chunk_limit 4m\n buffer_queue_limit 32\n flush_interval 1.5\n tag b\n</match>";
    assert!(import(&scratch, config).contains("old.conf:10: build `./clean`"));
    let kdl = scratch.read("weir.kdl");
    let expected = [
        "start end",
        "pos-file \"a.pos\"",
        "time-zone local",
        "out-format tsv",
        "out-keys x y",
        "max-size \"128MiB\"; flush-interval \"1500ms\"",
        "output reroute { tag b }",
    ];
    for words in expected {
        assert!(kdl.contains(words), "{words}: {kdl}");
    }
}

#[test]
fn what_is_not_carried_over_is_listed_and_a_lost_filter_fails_the_check() {
    let scratch = Scratch::new("");
    let config = "<filter **>\n @type grep\n regexp1 message a(?!b)\n</filter>
        <filter **>\n @type geoip\n</filter>
        <match **>\n @type stdout\n novelty 1\n <extra>\n </extra>\n</match>
        <match hidden>\n @type null\n</match>\n@include absent.conf";
    assert_eq!(omissions(&import(&scratch, config)), [1, 3, 5, 10, 11, 14, 17]);
    assert_eq!(scratch.read("weir.kdl").matches("// TODO").count(), 7);
    scratch.weir(&["check", "weir.kdl"]).fails("grep.wasm");
}

#[test]
fn invalid_text_is_refused_with_its_line() {
    let scratch = Scratch::new("");
    for (config, words) in [
        ("\n<source>\n @type tail", "old.conf:2: <source> has no </source>"),
        ("<source>\n</match>", "old.conf:2"),
        ("<source>\n tag \"a\n</source>", "old.conf:2: the quote"),
        ("<source>\n @type forward\n port many\n</source>", "old.conf:3: `port`"),
        ("@include old.conf", "includes itself"),
        (&"<a>\n".repeat(10_000), "nested more than"),
    ] {
        scratch.write("old.conf", config);
        scratch.weir(&["import", "old.conf"]).fails(words);
    }
}

#[test]
fn any_text_stays_text() {
    let pieces = [
        "\"", "#", "\\", "\n", "}", "{", ";", "%", "%{a}", "/-", "//", "\u{2028}", "\u{202e}",
        "\u{1b}", "true", "é", " ", "a", "\"#", "(env)", "=",
    ];
    let mut random = fastrand::Rng::with_seed(7);
    let mut text =
        || (0..random.usize(1..5)).map(|_| random.choice(pieces).unwrap()).collect::<String>();
    let texts: Vec<String> = (0..300).map(|_| text()).filter(|text| text.trim() != "{}").collect();
    let fields = texts.iter().enumerate().map(|(index, text)| {
        let escaped = text.replace('\\', "\\\\").replace('"', "\\\"").replace('#', "\\#");
        format!("k{index} \"{}\"\n", escaped.replace('\n', "\\n"))
    });
    let scratch = Scratch::new("");
    let config = format!(
        "{TAIL} format json\n</source>\n<filter>\n @type record_transformer\n<record>\n{}</record>\n</filter>\n<match>\n{}</match>",
        fields.collect::<String>(),
        file("out")
    );
    assert_eq!(import(&scratch, &config), "");
    scratch.write("in.log", "{}\n");
    scratch.once().exits(0);
    let record = scratch.records("out.log").remove(0);
    for (index, text) in texts.iter().enumerate() {
        assert_eq!(record[format!("k{index}")], *text);
    }
}

#[test]
fn network_plugins_pass_the_check() {
    let scratch = Scratch::new("");
    let source = |kind| format!("<source>\n @type {kind}\n bind 127.0.0.1\n port 0\n");
    let config = format!(
        "{}<security>\n shared_key k\n</security>\n</source>\n{}</source>\n{} tag sys\n</source>
        <match a>\n @type forward\n <server>\n host 127.0.0.1\n </server>\n</match>
        <match b>\n @type http\n endpoint http://127.0.0.1:8080/\n headers {{\"X-A\": \"1\"}}\n</match>
        <match c>\n @type kafka2\n brokers 127.0.0.1:9092\n default_topic logs\n</match>",
        source("forward"),
        source("http"),
        source("syslog")
    );
    assert_eq!(import(&scratch, &config), "");
    check(&scratch);
}

#[test]
fn ruby_code_never_becomes_a_key() {
    let scratch = Scratch::new("");
    let config = "<source>\n @type forward\n bind 127.0.0.1\n <security>\n shared_key \"#{secret}\"\n </security>\n</source>";
    assert_eq!(omissions(&import(&scratch, config)), [5]);
    scratch.weir(&["check", "weir.kdl"]).fails("TODO_shared_key");
}

#[test]
fn monitoring_sources_become_one_metrics_block() {
    let source = |kind, rest| format!("<source>\n @type {kind}\n{rest}\n</source>\n");
    let rule = "<match **>\n @type null\n</match>";
    let agent = source("monitor_agent", "bind 127.0.0.1");
    let scratch = Scratch::new("");

    assert_eq!(omissions(&import(&scratch, &format!("{agent}{rule}"))), [1]);
    assert!(scratch.read("weir.kdl").contains("\nmetrics { listen \"127.0.0.1:24220\" }"));
    check(&scratch);

    let prometheus = source("prometheus", "bind 127.0.0.1");
    let others = source("prometheus_tail_monitor", "") + &source("prometheus_output_monitor", "");
    let remarks = import(&scratch, &format!("{agent}{prometheus}{others}{rule}"));
    assert_eq!(omissions(&remarks), [1, 5, 9, 13]);
    assert!(scratch.read("weir.kdl").contains("\nmetrics { listen \"127.0.0.1:24231\" }"));
    check(&scratch);
}

#[test]
fn metrics_that_were_behind_tls_are_not_served_without_it() {
    let scratch = Scratch::new("");
    for tls in ["<transport tls>\n cert_path a.pem\n</transport>", "<ssl>\n enable true\n</ssl>"] {
        let config = format!("<source>\n @type prometheus\n{tls}\n</source>");
        assert_eq!(omissions(&import(&scratch, &config)), [1, 3]);
        assert!(scratch.read("weir.kdl").contains("\n/-metrics {"));
    }
}
