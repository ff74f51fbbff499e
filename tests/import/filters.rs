//! The built-in filters `parse`, `retag`, `sample` and `mask`.

use weir_test_support::{Scratch, Value, json};

fn scratch(filter: &str, records: &[Value]) -> Scratch {
    let scratch = Scratch::new(&format!(
        r#"source tail {{ path in.jsonl; format json; tag app.web }}
        filter {filter}
        match {{ output file {{ path out.jsonl; tag-key tag; time-key at }} }}"#
    ));
    scratch.write("in.jsonl", records.iter().map(|one| format!("{one}\n")).collect::<String>());
    scratch
}

fn column(filter: &str, records: &[Value], key: &str) -> Vec<Value> {
    let scratch = scratch(filter, records);
    scratch.once().exits(0);
    scratch.records("out.jsonl").iter().map(|record| record[key].clone()).collect()
}

#[test]
fn parse_merges_fields_takes_the_time_and_rejects_the_rest() {
    let line = "{\"time\":\"2026-03-04T05:06:07Z\",\"n\":[1]}\n";
    let records = [json!({"message": line, "pod": "a"}), json!({"message": "{"}), json!({})];
    let scratch = scratch("parse", &records);
    scratch.once().exits(3);
    let [record] = &scratch.records("out.jsonl")[..] else { panic!("one event passes") };
    assert_eq!((&record["n"], &record["pod"]), (&json!([1]), &json!("a")));
    assert!(record.get("message").is_none());
    assert!(record["at"].as_str().unwrap().starts_with("2026-03-04T05:06:07"));
    assert_eq!(scratch.dead_letters().len(), 2);
}

#[test]
fn parse_reads_logfmt_and_access_logs_into_a_field() {
    let logfmt = "parse { format logfmt; field log; into kv; unparsed keep }";
    let records = [json!({"log": "a=1 b=\"x y\""}), json!({"kv": "as it was"})];
    assert_eq!(column(logfmt, &records, "kv"), [json!({"a": "1", "b": "x y"}), json!("as it was")]);
    let line = r#"127.0.0.1 - - [04/Mar/2026:05:06:07 +0000] "GET / HTTP/1.1" 404 5"#;
    assert_eq!(column("parse { format nginx }", &[json!({"message": line})], "status"), [404]);
}

#[test]
fn retag_takes_the_first_rule_that_fits() {
    let filter = r#"retag {
        strip-prefix "app."
        when "^5" field=status tag="error.%{@tag}"
        when "." field=status tag="%{kind}"
    }"#;
    let records = [json!({"status": 503}), json!({"status": 200, "kind": "a\nb"}), json!({})];
    let mut tags = column(filter, &records, "tag");
    tags.sort_by_key(Value::to_string);
    assert_eq!(tags, ["a_b", "error.web", "web"]);
}

#[test]
fn sample_passes_its_share_and_keeps_a_key_together() {
    let records: Vec<_> = (0..8000).map(|n| json!({"id": n % 2000})).collect();
    assert!((1700..2300).contains(&column("sample { one-in 4 }", &records, "id").len()));
    let kept = column("sample { one-in 4; by id }", &records, "id");
    assert!((1700..2300).contains(&kept.len()));
    assert!(kept.chunks(kept.len() / 4).all(|round| round == &kept[..kept.len() / 4]));
    let fewer = column("sample { one-in 10; by id }", &records, "id");
    assert!(!fewer.is_empty() && fewer.iter().all(|id| kept.contains(id)));
}

#[test]
fn mask_hides_secrets_at_any_depth_and_leaves_their_look_alikes() {
    let mut cases = vec![
        (json!("to <a.b+c@example.co.jp>."), json!("to <[email]>.")),
        (json!("/?u=a%40example.com&x"), json!("/?u=[email]&x")),
        (json!("1234 4111 1111 1111 1111 999"), json!("1234 [card] 999")),
        (json!("3782-822463-10005"), json!("[card]")),
        (json!(4111111111111111_u64), json!("[card]")),
        (json!("192.0.2.1:80, 192.0.2.1."), json!("[ip]:80, [ip].")),
        (json!("peer:2001:db8::1, [::1]:80 ::ffff:192.0.2.1"), json!("peer:[ip], [[ip]]:80 [ip]")),
        (json!({"a": [1, {"b": "key-77"}]}), json!({"a": [1, {"b": "[masked]"}]})),
    ];
    let harmless = "4111111111111112 2026-03-04 05:06:07 std::vec a::b 1.2.3 1.2.3.400 npm@1.2.3";
    cases.extend([json!(harmless), json!(1772600767123_u64)].map(|same| (same.clone(), same)));
    let (records, masked): (Vec<_>, Vec<_>) =
        cases.into_iter().map(|(value, masked)| (json!({"v": value}), masked)).unzip();
    assert_eq!(column(r#"mask { pattern "key-[0-9]+" }"#, &records, "v"), masked);

    let narrow = r#"mask { kinds ip; fields v.a; replace "$0" }"#;
    let record = json!({"v": {"a": "192.0.2.1 a@example.com", "b": "192.0.2.1"}});
    assert_eq!(
        column(narrow, &[record], "v"),
        [json!({"a": "$0 a@example.com", "b": "192.0.2.1"})]
    );
}

#[test]
fn a_filter_that_would_do_nothing_is_refused() {
    for (filter, words) in
        [("retag", "is needed"), ("sample", "one-in"), ("mask { kinds none }", "mask nothing")]
    {
        scratch(filter, &[]).weir(&["check", "weir.kdl"]).fails(words);
    }
}
