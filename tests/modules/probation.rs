use crate::*;

/// Pushes the picky version on a probation that outlasts the test, and waits until it runs.
fn push_picky(scratch: &Scratch, node: &Node) -> Background {
    let push = scratch.background("", "module push edit push_picky.wasm --probation 1h");
    let digest = scratch.digest("push_picky.wasm");
    node.await_stage(FILTER, |stage| stage["module"]["digest"] == *digest);
    push
}

fn on_first_version() -> Scratch {
    folder(&pipeline(r#"initial="push_one.wasm" { sandbox { timeout "300ms" } }"#, ""))
}

#[test]
fn a_version_that_starts_to_fail_is_rolled_back_and_a_replay_leaves_nothing_missing() {
    for bad in ["poison", "spin"] {
        let scratch = on_first_version();
        let node = scratch.start();
        let push = push_picky(&scratch, &node);
        assert_eq!(scratch.pass("fine")["by"], "picky");
        let mut sent: Vec<_> =
            (0..2000).map(|n| if n % 100 == 7 { bad.into() } else { n.to_string() }).collect();
        scratch.append("in.log", sent.join("\n") + "\n");
        push.ended().fails("It has been rolled back");
        assert_eq!(scratch.current(), scratch.digest("push_one.wasm"));
        assert_eq!(scratch.table("module history edit")[1]["rolled_back_by"], "its probation");

        let letters = until("every event's fate", || {
            Some(scratch.dead_letters())
                .filter(|letters| letters.len() + scratch.lines("out.jsonl").len() == 2001)
        });
        assert!(
            !letters.is_empty() && letters.iter().all(|letter| letter["record"]["message"] == bad)
        );
        scratch.run("dead-letters replay --all").exits(0);
        let records = scratch.await_records("out.jsonl", 2001);
        let mut got: Vec<_> =
            records[1..].iter().map(|record| record["message"].as_str().unwrap()).collect();
        got.sort();
        sent.sort();
        assert_eq!(got, sent);
        assert!(scratch.dead_letters().is_empty());
    }
}

#[test]
fn a_sound_version_is_kept_after_the_whole_wait() {
    let scratch = on_first_version();
    let _node = scratch.start();
    let start = std::time::Instant::now();
    scratch.push("push_two.wasm --probation 1s").exits(0);
    assert!(start.elapsed().as_secs() >= 1);
    assert_eq!(scratch.pass("a")["by"], "2");
}

#[test]
fn a_probation_goes_on_without_its_client() {
    let scratch = on_first_version();
    let node = scratch.start();
    drop(push_picky(&scratch, &node));
    scratch.append("in.log", "poison\n");
    let first = scratch.digest("push_one.wasm");
    node.await_stage(FILTER, |stage| stage["module"]["digest"] == *first);
}

#[test]
fn a_later_push_ends_a_probation() {
    let scratch = on_first_version();
    let node = scratch.start();
    let push = push_picky(&scratch, &node);
    scratch.push("push_two.wasm").exits(0);
    push.ended().fails("replaced during its probation");
    assert_eq!(scratch.pass("poison")["by"], "2");
}

#[test]
fn a_first_version_that_fails_its_probation_stays_and_the_push_says_so() {
    let scratch = folder(&pipeline("", ""));
    let node = scratch.start();
    let push = push_picky(&scratch, &node);
    scratch.append("in.log", "poison\n");
    push.ended().fails("It stays, since there is no earlier version");
}
