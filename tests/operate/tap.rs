//! `weir tap`.

use crate::reload::Reloading;
use std::fs::File;
use std::process::{Child, Stdio};
use weir_test_support::*;

const CONFIG: &str = r#"
    source tail id=in { path "in.log"; format json; tag "%{to}" }
    filter static id=site match="app.**" { fields { dc tokyo } }
    match "app.**" {
        filter regex-filter { drop "noise" }
        output file { path "app.jsonl" }
    }
    tenant acme match=acme { limits { when-full wait }; output file { path "acme.jsonl" } }
    tenant beta match=beta { limits { when-full wait }; output file { path "beta.jsonl" } }
"#;

fn send(scratch: &Scratch, to: &str, message: &str, count: usize) {
    let line = |n| format!("{}\n", json!({"to": to, "message": message, "n": n}));
    scratch.append("in.log", (0..count).map(line).collect::<String>());
}

fn token(scratch: &Scratch, options: &str) -> String {
    let arguments: Vec<&str> = ["token", "create"].into_iter().chain(options.split(' ')).collect();
    scratch.weir(&arguments).exits(0).trim().into()
}

fn command(scratch: &Scratch, token: &str, line: &str) -> std::process::Command {
    let mut command = scratch.command(&["tap"]);
    command.args(line.split_whitespace()).env("WEIR_TOKEN", token);
    command
}

/// A tap that is open. It prints to `NAME.out`, unless it is given a pipe, and to `NAME.err`.
struct Tap<'a> {
    scratch: &'a Scratch,
    name: String,
    child: Child,
}

impl<'a> Tap<'a> {
    fn open(scratch: &'a Scratch, line: &str) -> Tap<'a> {
        Tap::with(scratch, "", line, None)
    }

    fn with(scratch: &'a Scratch, token: &str, line: &str, out: Option<Stdio>) -> Tap<'a> {
        let name = format!("tap-{}", fastrand::u64(..));
        let file = |end| File::create(scratch.path(&format!("{name}.{end}"))).unwrap();
        let mut command = command(scratch, token, line);
        let child = command.stdout(out.unwrap_or(file("out").into())).stderr(file("err")).spawn();
        let tap = Tap { scratch, name, child: child.unwrap() };
        tap.says("tapping");
        tap
    }

    fn printed(&self, end: &str) -> String {
        self.scratch.read(&format!("{}.{end}", self.name))
    }

    #[track_caller]
    fn says(&self, words: &str) {
        until(words, || self.printed("err").contains(words).then_some(()));
    }

    #[track_caller]
    fn events(&self, count: usize) -> Vec<Value> {
        self.scratch.await_records(&format!("{}.out", self.name), count)
    }

    /// How many events it has said that it missed for this reason.
    fn missed(&self, why: &str) -> usize {
        let count = |line: &str| line.split(' ').nth(1).unwrap().parse::<usize>().unwrap();
        self.printed("err").lines().filter(|line| line.ends_with(why)).map(count).sum()
    }

    #[track_caller]
    fn ended(mut self) -> Ran {
        let code = until("the tap to end", || self.child.try_wait().unwrap()).code();
        Ran { code, stdout: self.printed("out"), stderr: self.printed("err") }
    }
}

impl Drop for Tap<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Each event's stage, side and message.
fn ways(events: &[Value]) -> Vec<String> {
    let way = |it: &Value| {
        [&it["stage"], &it["side"], &it["record"]["message"]]
            .map(|it| it.as_str().unwrap())
            .join(" ")
    };
    events.iter().map(way).collect()
}

#[test]
fn a_tap_follows_an_event_through_every_stage() {
    let scratch = Scratch::new(CONFIG);
    let _node = scratch.start();
    let tap = Tap::open(&scratch, "--before --after --limit 7");
    scratch.append("in.log", r#"{"to":"app.a","message":"hi","time":"2026-03-04T05:06:07.5Z"}"#);
    scratch.append("in.log", "\n");
    let events = json_lines(&tap.ended().exits(0));
    let expected = [
        "in out hi",
        "site in hi",
        "site out hi",
        "app.** out hi",
        "app.**/regex-filter in hi",
        "app.**/regex-filter out hi",
        "app.**/file in hi",
    ];
    assert_eq!(ways(&events), expected);
    assert_eq!(
        (&events[1]["record"]["dc"], &events[2]["record"]["dc"]),
        (&json!(null), &json!("tokyo"))
    );
    assert_eq!(events[6]["record"], scratch.await_records("app.jsonl", 1)[0]);
    assert_eq!(events[6]["tag"], "app.a");
    assert_eq!(events[6]["time"], "2026-03-04T05:06:07.5Z");
    assert_eq!(events[6]["origin"]["source"], "in");
}

#[test]
fn a_tap_chooses_by_id_pattern_side_and_tag() {
    let scratch = Scratch::new(CONFIG);
    let _node = scratch.start();
    let cases: [(&str, &[&str]); 5] = [
        ("app.**", &["app.** out noise", "app.** out last"]),
        ("*/regex*", &["app.**/regex-filter out last"]),
        ("*/regex* --before", &["app.**/regex-filter in noise", "app.**/regex-filter in last"]),
        ("in --tag {acme,*.b}", &["in out own", "in out last"]),
        ("acme beta/file", &["acme out own"]),
    ];
    let taps = cases.map(|(line, seen)| Tap::open(&scratch, &format!("{line} -n {}", seen.len())));
    send(&scratch, "app.a", "noise", 1);
    send(&scratch, "acme", "own", 1);
    send(&scratch, "app.b", "last", 1);
    for (tap, (line, seen)) in taps.into_iter().zip(cases) {
        assert_eq!(ways(&json_lines(&tap.ended().exits(0))), seen, "{line}");
    }
    assert_eq!(Tap::open(&scratch, "--duration 50ms").ended().exits(0), "");
    for (line, why) in [
        ("in ap", "no stage fits `ap`"),
        ("--tag {a", "`tag` is not valid"),
        ("--duration soon", "`duration` is not valid"),
        ("--tenant acne", "no tenant `acne`"),
        (&"*".repeat(257), "up to 256 bytes"),
        (&"in ".repeat(65), "up to 64 stages"),
    ] {
        Ran::of(&mut command(&scratch, "", line)).fails(why);
    }
}

#[test]
fn what_a_tap_prints_is_inert_and_serves_as_input_to_weir_test() {
    let scratch = Scratch::new(CONFIG);
    scratch.add_guest("push_one");
    let _node = scratch.start();
    let tap = Tap::open(&scratch, "site --before -n 1");
    let message = "\x1b]0;title\x07\u{9b}2J\x7f\r\n{\"notice\":\"end\"}";
    let mut record = json!({"to": "app.a", "message": message, "time": "2026-03-04T05:06:07.5Z"});
    scratch.append("in.log", format!("{record}\n"));
    let printed = tap.ended().exits(0);
    assert!(!printed.trim_end().contains(char::is_control), "{printed:?}");
    scratch.write("sample.jsonl", &printed);
    let result = scratch.weir(&["test", "push_one.wasm", "--input", "sample.jsonl"]).exits(0);
    record["by"] = json!("1");
    assert_eq!(
        json_lines(&result),
        [json!({"tag": "app.a", "time": record["time"], "record": record})]
    );
}

#[test]
fn each_stage_has_its_own_rate_and_the_rest_is_counted() {
    let scratch = Scratch::new(CONFIG);
    let _node = scratch.start();
    let (tap, whole) = (Tap::open(&scratch, "in site --rate 3"), Tap::open(&scratch, "in -n 900"));
    send(&scratch, "app.a", "hi", 1000);
    let events = until("every event to be shown or counted", || {
        Some(tap.events(6)).filter(|events| events.len() + tap.missed("over --rate") == 2000)
    });
    assert!(events.len() < 1000, "{}", events.len());
    assert!(ways(&events).iter().filter(|way| *way == "site out hi").count() >= 3);
    let whole = json_lines(&whole.ended().exits(0));
    assert!(whole.iter().map(|event| event["record"]["n"].as_u64().unwrap()).eq(0..900));
}

#[test]
fn a_stalled_tap_holds_up_nothing_and_is_told_what_it_lost() {
    let scratch = Scratch::new(CONFIG);
    let _node = scratch.start();
    let mut tap = Tap::with(&scratch, "", "in --rate 0", Some(Stdio::piped()));
    send(&scratch, "acme", &"x".repeat(8000), 2000);
    scratch.await_lines("acme.jsonl", 2000);
    let (mut pipe, copy) = (tap.child.stdout.take().unwrap(), scratch.path("copy"));
    std::thread::spawn(move || std::io::copy(&mut pipe, &mut File::create(copy).unwrap()));
    let missed = until("every event to be shown or counted", || {
        Some(tap.missed("falling behind")).filter(|n| n + scratch.lines("copy").len() == 2000)
    });
    assert!((1000..2000).contains(&missed), "{missed}");
}

#[test]
fn a_tenant_s_tap_sees_only_its_own_stages_and_a_read_only_token_none() {
    let scratch = Scratch::new(CONFIG);
    let _node = scratch.start();
    let beta = token(&scratch, "--tenant beta");
    let taps = ["", "*"].map(|line| Tap::with(&scratch, &beta, &format!("{line} -n 2"), None));
    send(&scratch, "acme", "hush", 3);
    scratch.await_lines("acme.jsonl", 3);
    send(&scratch, "beta", "own", 1);
    for tap in taps {
        assert_eq!(ways(&json_lines(&tap.ended().exits(0))), ["beta out own", "beta/file in own"]);
    }
    for (token, line, why) in [
        (&beta, "acme", "no stage fits"),
        (&beta, "a*", "no stage fits"),
        (&beta, "in", "no stage fits"),
        (&beta, "--tenant acme", "another tenant"),
        (&beta, "--tag /b.*/", "no /regex/"),
        (&token(&scratch, "--read-only"), "", "read-only"),
        (&token(&scratch, "--read-only --tenant beta"), "", "read-only"),
    ] {
        Ran::of(&mut command(&scratch, token, line)).fails(why);
    }
}

#[test]
fn a_tap_ends_with_its_token_and_with_its_node() {
    let scratch = Scratch::new(CONFIG);
    let node = scratch.start();
    let (acme, admin) = (token(&scratch, "--tenant acme"), token(&scratch, "--admin"));
    let [revoked, last] = [&acme, &admin].map(|token| Tap::with(&scratch, token, "", None));
    scratch.weir(&["token", "revoke", &acme]).exits(0);
    send(&scratch, "acme", "hush", 1);
    let ran = revoked.ended();
    assert_eq!(ran.stdout, "");
    ran.fails("the token has been revoked");
    // On a busy machine it expires before the tap opens, with the same words.
    let brief = token(&scratch, "--admin --expires 2s");
    Ran::of(&mut command(&scratch, &brief, "")).fails("the token has expired");
    node.stop();
    last.ended().fails("the node");
}

#[test]
fn a_tap_lasts_through_reloads_and_keeps_to_its_tenant() {
    let scratch = Scratch::new(CONFIG);
    let _node = scratch.start();
    let acme = token(&scratch, "--tenant acme");
    let (all, own) = (Tap::open(&scratch, "site */file"), Tap::with(&scratch, &acme, "", None));
    let more = r#"match new { output file { path "new.jsonl" } }"#;
    scratch.write("weir.kdl", CONFIG.replace("tokyo", "osaka") + more);
    scratch.weir(&["reload"]).exits(0);
    all.says("tapping 5 stages");
    send(&scratch, "app.a", "changed", 1);
    assert_eq!(all.events(2)[0]["record"]["dc"], "osaka");
    send(&scratch, "new", "added", 1);
    assert_eq!(ways(&all.events(3))[2], "new/file in added");
    send(&scratch, "acme", "kept", 1);
    assert_eq!(ways(&own.events(2)), ["acme out kept", "acme/file in kept"]);

    // The ids stay, and are now the operator's.
    let block = "tenant acme match=acme { limits { when-full wait };";
    scratch.write("weir.kdl", CONFIG.replace(block, "match acme {"));
    scratch.weir(&["reload", "--force"]).exits(0);
    send(&scratch, "acme", "hush", 1);
    let ran = own.ended();
    assert!(!ran.stdout.contains("hush"));
    ran.fails("no tenant `acme`");
}

#[test]
fn a_tap_ends_when_a_reload_takes_rights_from_its_token() {
    // The SHA-256 of `secret`.
    let hash = "2bb80d537b1da3e38bd30361aa855686bde0eacd7162fef6a25fe97bf527a25b";
    let config = |role: &str| format!("{CONFIG}admin {{ token sha256=\"{hash}\" {role} }}");
    let scratch = Scratch::new(&config("admin=#true"));
    let _node = scratch.start();
    for narrower in ["admin=#true read-only=#true", "tenant=beta"] {
        scratch.reload(&config("admin=#true"));
        let tap = Tap::with(&scratch, "secret", "", None);
        scratch.reload(&config(narrower));
        send(&scratch, "acme", "private", 1);
        let ran = tap.ended();
        assert_eq!(ran.stdout, "");
        ran.fails("changed what the token may do");
    }
}
