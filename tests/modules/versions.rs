//! The module store, and the commands around it.

use crate::*;

#[test]
fn events_wait_for_the_first_push_and_status_says_why() {
    let scratch = folder(&pipeline("", ""));
    scratch.write("in.log", "a\nb\n");
    let node = scratch.start();
    node.await_stage(FILTER, |stage| stage["in"] == 2);
    assert!(scratch.run("status").exits(0).contains("problem: app/edit: it has no version"));
    node.stop();
    let node = scratch.start();
    assert_eq!((scratch.read("out.jsonl"), scratch.current()), (String::new(), Value::Null));
    scratch.push("push_one.wasm").exits(0);
    assert_eq!(column(&scratch.await_records("out.jsonl", 2), "message"), ["a", "b"]);
    assert_eq!(node.stage(FILTER)["problem"], Value::Null);
}

#[test]
fn history_and_rollbacks_are_kept_across_restarts() {
    let scratch = folder(&pipeline("", ""));
    let digests = ["one", "two", "picky"].map(|name| scratch.digest(&format!("push_{name}.wasm")));
    let node = scratch.start();
    scratch.run("module rollback edit").fails("no earlier version");
    let start = scratch.push("push_one.wasm").exits(0);
    assert_eq!(start, format!("edit is now {}\n", digests[0]));
    scratch
        .run_with(&scratch.token("--admin --name deploy"), "module push edit push_two.wasm")
        .exits(0);
    assert!(scratch.push("push_two.wasm").exits(0).contains("is already"));
    scratch.push("push_picky.wasm").exits(0);
    scratch.run("module rollback edit").exits(0);
    node.kill();

    let node = scratch.start();
    assert_eq!(scratch.pass("a")["by"], "2");
    let history = scratch.table("module history edit");
    assert_eq!(column(&history, "digest"), digests);
    assert_eq!(column(&history, "current"), [false, true, false]);
    assert_eq!(history[1]["pushed_by"], "token deploy");
    assert!(
        history[0]["pushed_at"].is_string()
            && history[2]["rolled_back_by"] == history[0]["pushed_by"]
    );
    assert!(scratch.run("module history edit").exits(0).contains("rolled back by user"));
    scratch.run("module rollback edit").exits(0);
    assert_eq!(scratch.pass("b")["by"], "1");
    scratch.run("module rollback edit").fails("no earlier version");
    scratch.run("module rollback edit --to xyz").fails("no version that is kept");
    scratch.run("module rollback edit --to=").fails("takes a digest");
    scratch
        .run(&format!("module rollback edit --to sha256:{}", digests[2][..8].to_uppercase()))
        .exits(0);
    node.stop();
    scratch.append("in.log", "c\n");
    scratch.once().exits(0);
    assert_eq!(scratch.records("out.jsonl")[2]["by"], "picky");
}

#[test]
fn the_initial_version_is_a_way_back_even_after_its_file_is_rebuilt() {
    let scratch = folder(&pipeline(r#"initial="push_one.wasm""#, ""));
    let node = scratch.start();
    assert_eq!(scratch.pass("a")["by"], "1");
    scratch.rename("push_two.wasm", "push_one.wasm");
    scratch.push("push_one.wasm").exits(0);
    assert_eq!(scratch.pass("b")["by"], "2");
    scratch.run("module rollback edit").exits(0);
    node.stop();
    // Once there has been a push, the file no longer counts.
    let _node = scratch.start();
    assert_eq!(scratch.pass("c")["by"], "1");
}

#[test]
fn state_outlives_a_push_a_rollback_and_a_kill() {
    let scratch = folder(&pipeline(r#"initial="push_counter.wasm""#, ""));
    let node = scratch.start();
    assert_eq!(scratch.pass("a")["count"], 1);
    scratch.pad("push_counter.wasm", "again.wasm", 1);
    scratch.push("again.wasm").exits(0);
    assert_eq!(scratch.pass("b")["count"], 2);
    scratch.run("module rollback edit").exits(0);
    assert_eq!(scratch.pass("c")["count"], 3);
    node.kill();
    let _node = scratch.start();
    assert_eq!(scratch.pass("d")["count"], 4);
}

#[test]
fn old_versions_are_pruned_but_not_what_another_name_needs() {
    let others =
        r#"filter (upload)other match=a; filter (upload)unpushed match=b initial="push_two.wasm""#;
    let scratch = folder(&pipeline("", others));
    let _node = scratch.start();
    let versions: Vec<_> = (0..22).map(|n| format!("{n}.wasm")).collect();
    for (size, file) in versions.iter().enumerate() {
        scratch.pad("push_one.wasm", file, size);
        scratch.push(file).exits(0);
        if size == 0 {
            scratch.run("module push other 0.wasm").exits(0);
        }
    }
    let digests: Vec<_> = versions.iter().map(|file| scratch.digest(file)).collect();
    assert_eq!(column(&scratch.table("module history edit"), "digest"), digests[2..]);
    let is_stored =
        |digest: &String| scratch.path(&format!("weir-data/modules/{digest}.wasm")).exists();
    assert_eq!(
        digests.iter().filter(|digest| !is_stored(digest)).collect::<Vec<_>>(),
        [&digests[1]]
    );
    assert!(is_stored(&scratch.digest("push_two.wasm")));
}

#[test]
fn a_damaged_saved_version_holds_its_events_until_it_is_pushed_again() {
    let scratch = folder(&pipeline(r#"initial="push_one.wasm""#, ""));
    let node = scratch.start();
    scratch.push("push_two.wasm").exits(0);
    node.stop();
    scratch.append(&format!("weir-data/modules/{}.wasm", scratch.digest("push_two.wasm")), "x");
    scratch.append("in.log", "a\n");
    let node = scratch.start();
    node.await_stage(FILTER, |stage| has_problem("missing or damaged")(stage) && stage["in"] == 1);
    scratch.push("push_two.wasm").exits(0);
    assert_eq!(scratch.await_records("out.jsonl", 1)[0]["by"], "2");
    node.stop();
    let _node = scratch.start();
    assert_eq!(scratch.pass("b")["by"], "2");
}

#[test]
fn several_nodes_get_a_version_in_turn_until_one_refuses() {
    let fleet = [(); 3].map(|()| folder(&pipeline(r#"initial="push_one.wasm""#, "")));
    let _nodes = fleet.each_ref().map(Scratch::start);
    let nodes =
        fleet.each_ref().map(|own| format!("--node {}", own.path("weir-data").display())).join(" ");
    let versions = || fleet.each_ref().map(|own| own.pass("a")["by"].clone());
    assert_eq!(fleet[0].push(&format!("push_two.wasm {nodes}")).exits(0).lines().count(), 3);
    assert_eq!(versions(), ["2", "2", "2"]);
    fleet[0].run(&format!("module rollback edit {nodes}")).exits(0);
    fleet[1].pass("poison");
    let stop = format!("stopped at {}", fleet[1].path("weir-data").display());
    fleet[0].push(&format!("push_picky.wasm {nodes}")).fails(&stop);
    assert_eq!(versions(), ["picky", "1", "1"]);
    fleet[0].run(&format!("module list {nodes}")).fails("takes one --node");
}

#[test]
fn a_followed_log_has_each_line_once_across_versions_and_a_backtrace_with_names() {
    let scratch = folder(&pipeline(r#"initial="push_counter.wasm""#, ""));
    let _node = scratch.start();
    scratch.pass("a");
    let token = scratch.token("--admin");
    let follow = scratch.background(&token, "module logs edit --follow");
    scratch.await_lines("background.out", 1);
    scratch.pass("b\x1b[2J");
    let lines = scratch.await_lines("background.out", 2);
    assert!(
        lines[0].ends_with("INFO  app/edit: saw a") && lines[1].ends_with(r"saw b\u001b[2J"),
        "{lines:?}"
    );
    scratch.push("push_picky.wasm").exits(0);
    scratch.append("in.log", "poison\n");
    until("a backtrace", || {
        scratch.read("background.out").contains("push_picky::swallow").then_some(())
    });
    scratch.run(&format!("token revoke {token}")).exits(0);
    follow.ended().fails("expired or been revoked");
    assert_eq!(scratch.read("background.out").matches("saw ").count(), 2);
    scratch.run("module logs absent").fails("no module `absent`");
}
