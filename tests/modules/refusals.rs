//! A refusal says why, and changes nothing.

use crate::*;

const INITIAL: &str = r#"initial="push_one.wasm""#;

#[track_caller]
fn assert_unchanged(scratch: &Scratch) {
    assert_eq!(scratch.pass("still")["by"], "1");
    assert_eq!(scratch.current(), scratch.digest("push_one.wasm"));
    assert!(scratch.table("module history edit").is_empty() && scratch.dead_letters().is_empty());
    assert_eq!(scratch.path("weir-data/modules").read_dir().unwrap().count(), 1);
}

#[test]
fn a_module_that_cannot_run_is_refused_and_the_old_one_keeps_running() {
    let scratch = folder(&pipeline(INITIAL, r#"admin { max-upload-size "2MiB" }"#));
    let _node = scratch.start();
    let good = std::fs::read(scratch.path("push_two.wasm")).unwrap();
    let mut corrupt = good.clone();
    corrupt[good.len() / 3..][..200].fill(0xff);
    let exporting = |interface: &str, imports: &str| {
        let export = format!(r#"(instance $i) (export "{interface}" (instance $i))"#);
        wat::parse_str(format!("(component {imports} {export})")).unwrap()
    };
    let import = r#"(import "other:kit/teleport@1.0.0" (instance (export "go" (func))))"#;
    for (bytes, why) in [
        (good[..good.len() / 2].to_vec(), "cut short"),
        (good[..good.len() - 1].to_vec(), "cut short"),
        (corrupt, "not valid WebAssembly"),
        (Vec::new(), "not a WebAssembly component"),
        (b"(component)".to_vec(), "not a WebAssembly component"),
        (wat::parse_str("(module)").unwrap(), "core WebAssembly module"),
        (exporting("wasi:cli/run@0.2.0", ""), "not a filter: it exports wasi:cli/run"),
        (exporting("weir:plugin/delivering@1.0.0", ""), "not a filter"),
        (exporting("weir:plugin/filtering@1.0.0", ""), "does not fit weir's filter interface"),
        (exporting("weir:plugin/filtering@1.0.0", import), "other:kit/teleport"),
        (vec![0; (2 << 20) + 1], "larger than the 2097152 bytes allowed by `max-upload-size`"),
    ] {
        scratch.write("bad.wasm", bytes);
        scratch.push("bad.wasm").fails(why);
        scratch.push("bad.wasm --force").fails(why);
    }
    scratch.push("absent.wasm").fails("cannot read absent.wasm");
    scratch.push("/dev/zero").fails("max-upload-size");
    scratch.push("push_two.wasm --probation soon").fails("takes a duration");
    scratch.push("push_two.wasm --tenant acme").fails("no tenant `acme`");
    scratch.run("module push eddit push_two.wasm").fails("the names are: edit");
    assert_unchanged(&scratch);
}

#[test]
fn a_module_that_is_too_costly_to_compile_is_refused() {
    let step = "(loop (br_if 0 (local.get 0)))";
    let wide = format!("(func (param i32) {})", step.repeat(50)).repeat(10_000);
    let long = format!("(func (param i32) {})", step.repeat(200_000));
    for (functions, limit, why) in [
        (wide, r#"compile-timeout "1s""#, "too costly to compile: it takes more than 1 s"),
        (long, r#"compile-memory "64MiB""#, "too costly to compile: it takes more than 64 MiB"),
    ] {
        // The initial version is compiled under the usual limits.
        let scratch = folder(&pipeline(INITIAL, ""));
        scratch.run("check weir.kdl").exits(0);
        scratch.write("weir.kdl", pipeline(INITIAL, &format!("admin {{ {limit} }}")));
        let _node = scratch.start();
        let costly = wat::parse_str(format!("(component (core module {functions}))")).unwrap();
        scratch.write("costly.wasm", costly);
        scratch.push("costly.wasm").fails(why);
        assert_unchanged(&scratch);
    }
}

#[test]
fn a_version_that_fails_on_a_recent_event_needs_force() {
    let large = format!("poison {}", "x".repeat(300 << 10));
    for (message, why) in [("poison", "disagrees"), (&large, "disagrees"), ("spin", "200")] {
        let scratch =
            folder(&pipeline(&format!(r#"{INITIAL} {{ sandbox {{ timeout "200ms" }} }}"#), ""));
        let _node = scratch.start();
        scratch.append("in.log", "old\n".repeat(10_000));
        scratch.await_lines("out.jsonl", 10_000);
        scratch.pass(message);
        scratch.pass("later");
        for options in ["", "--dry-run"] {
            let ran = scratch.push(&format!("push_picky.wasm {options}"));
            assert!(ran.stderr.contains(why) && ran.stderr.contains(&message[..4]), "{ran:?}");
            ran.fails("fails on a recent event, and the current one does not");
        }
        assert_unchanged(&scratch);
        scratch.push("push_picky.wasm --force").exits(0);
        assert_eq!(scratch.pass("fine")["by"], "picky");
    }
}

#[test]
fn a_trial_that_runs_out_of_time_says_so() {
    let filter = format!(r#"{INITIAL} {{ sandbox {{ timeout "200ms" }} }}"#);
    let scratch = folder(&pipeline(&filter, ""));
    let _node = scratch.start();
    scratch.append("in.log", "spin\n".repeat(100));
    scratch.await_lines("out.jsonl", 100);
    let ran = scratch.push("push_picky.wasm --dry-run --force");
    assert!(ran.stderr.contains("recent events were left untried"), "{ran:?}");
    ran.exits(0);
}

#[test]
fn an_event_that_the_current_version_fails_on_too_is_no_reason() {
    let scratch = folder(&pipeline(r#"initial="push_picky.wasm""#, ""));
    let _node = scratch.start();
    scratch.append("in.log", "poison\n");
    scratch.pass("fine");
    scratch.pad("push_picky.wasm", "again.wasm", 1);
    scratch.push("again.wasm").exits(0);
    assert_eq!(scratch.current(), scratch.digest("again.wasm"));
}

#[test]
fn the_first_version_is_tried_on_the_waiting_events() {
    let scratch = folder(&pipeline("", ""));
    let node = scratch.start();
    scratch.append("in.log", "poison\n");
    node.await_stage(FILTER, |stage| stage["in"] == 1);
    scratch.push("push_picky.wasm").fails("fails on a waiting event");
    scratch.push("push_one.wasm").exits(0);
    assert_eq!(scratch.await_records("out.jsonl", 1), [json!({"message": "poison", "by": "1"})]);
}

#[test]
fn every_use_must_accept_its_configuration_in_a_push_and_in_a_rollback() {
    let other = |step| format!("filter (upload)edit match=other {{ step {step} }}");
    let scratch = folder(&pipeline("", &other(1)));
    let node = scratch.start();
    scratch.push("push_counter.wasm").exits(0);
    scratch.pad("push_counter.wasm", "again.wasm", 1);
    scratch.push("again.wasm").exits(0);
    node.stop();

    scratch.write("weir.kdl", pipeline("", &other(0)));
    let node = scratch.start();
    node.await_stage("edit@other", has_problem("nonzero"));
    for change in ["push edit push_counter.wasm --force", "rollback edit"] {
        scratch
            .run(&format!("module {change}"))
            .fails("edit@other: the module refuses its option `step`");
    }
    assert_eq!(scratch.current(), scratch.digest("again.wasm"));
    assert_eq!(scratch.pass("a")["count"], 1);
}

#[test]
fn a_dry_run_shows_the_differences_and_changes_nothing() {
    let scratch = folder(&pipeline(INITIAL, ""));
    let _node = scratch.start();
    scratch.pass("a\x1b[2J");
    let shown = scratch.push("push_two.wasm --dry-run").exits(0);
    let event = r#"app: {"message":"a\u001b[2J""#;
    let expected = format!("  {event}}}\n- {event},\"by\":\"1\"}}\n+ {event},\"by\":\"2\"}}\n");
    assert!(shown.starts_with(&expected) && shown.contains("differs on 1 of 1"), "{shown}");
    assert!(scratch.push("push_one.wasm --dry-run").exits(0).contains("differs on 0 of 1"));
    scratch.pass("poison");
    assert!(scratch.push("push_picky.wasm --dry-run --force").exits(0).contains("+ failed: "));
    assert_unchanged(&scratch);
}

#[test]
fn a_trial_leaves_no_trace_in_state_log_or_metrics() {
    let scratch = folder(&pipeline(r#"initial="push_counter.wasm""#, ""));
    let node = scratch.start();
    scratch.pass("a");
    scratch.pad("push_counter.wasm", "again.wasm", 1);
    scratch.push("again.wasm --dry-run").exits(0);
    scratch.push("again.wasm").exits(0);
    assert_eq!(scratch.pass("b")["count"], 2);
    assert_eq!(column(&scratch.table("module logs edit"), "text"), ["saw a", "saw b"]);
    assert_eq!(node.stage(FILTER)["module"]["metrics"]["seen"], 2.0);
}
