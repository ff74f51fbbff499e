//! The Python SDK, and plain Python programs.

use crate::scripts::with_module;
use crate::suite::build;
use std::io::read_to_string;
use std::net::TcpListener;
use weir_test_support::{Scratch, json, root};

conformance!("python");
script_conformance!("python");

#[test]
fn an_output_writes_to_a_socket_that_it_is_granted() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let config = format!(
        r#"source tail {{ path "in.jsonl"; format json; tag app }}
        match {{ output "./post.wasm" {{ port {port}; sandbox {{ allow-tcp "127.0.0.1:{port}" }} }} }}"#
    );
    let scratch = with_module("python", "post", &config);
    scratch.feed([json!({"n": 1}), json!({"n": 2})]);
    scratch.once().exits(0);
    assert_eq!(read_to_string(listener.accept().unwrap().0).unwrap(), "1\n2\n");
}

fn stream_filter() -> std::path::PathBuf {
    build("python", "filters/examples/stream-python", &["--command"])
}

fn requests(scratch: &Scratch, numbers: std::ops::Range<u64>) {
    let line = |n| json!({"n": n, "status": 200, "request_time": 0.25}).to_string() + "\n";
    scratch.append("logs/in.jsonl", numbers.map(line).collect::<String>());
}

#[test]
fn the_stream_filter_runs_as_a_plain_program() {
    let scratch = Scratch::new(&std::fs::read_to_string(root().join("conf/exec.kdl")).unwrap());
    std::os::unix::fs::symlink(stream_filter(), scratch.path("stream_filter.wasm")).unwrap();
    scratch.append(
        "logs/in.jsonl",
        "{\"status\":\"none\"}\n\
         {\"id\":18446744073709551615,\"status\":200,\"request_time\":0.25,\"path\":\"/🌊\",\"x\":5.0}\n",
    );
    let ran = scratch.once();
    assert!(ran.stderr.contains("stream: skipped a request"), "{}", ran.stderr);
    let printed = ran.exits(0);
    let record =
        r#"{"id":18446744073709551615,"status":200,"path":"/🌊","x":5.0,"request_ms":250}"#;
    assert!(printed.lines().count() == 1 && printed.contains(record), "{printed}");
}

#[test]
fn a_plain_program_is_replaced_by_a_push_and_nothing_is_lost() {
    let scratch = Scratch::new(
        r#"source tail { path "logs/*.jsonl"; format json; tag hoge }
        match hoge {
            filter exec {
                module (upload)stream
                out-format msgpack
                time-key time
                args "second"
            }
            output reroute { tag fuga }
        }
        match fuga { output file { path "out.jsonl" } }"#,
    );
    // It leaves its output in the buffer, and names its dependency in a comment.
    scratch.write(
        "second.py",
        r#"# /// script
# dependencies = ["msgpack==1.1.2"]
# ///
import json, sys
import msgpack

for line in sys.stdin:
    row = json.loads(line)
    if "fatal" in row:
        sys.exit("a fatal row")
    sys.stdout.buffer.write(msgpack.packb(row | {"version": sys.argv[1]}))
sys.exit(0)
"#,
    );
    scratch.weir(&["build", "--command", "second.py", "-o", "second.wasm"]).exits(0);
    let node = scratch.start();
    scratch.weir(&["module", "push", "stream", stream_filter().to_str().unwrap()]).exits(0);
    requests(&scratch, 0..100);
    scratch.await_lines("out.jsonl", 100);
    let mut push = scratch.command(&["module", "push", "stream", "second.wasm"]).spawn().unwrap();
    let mut sent = 100;
    let pushed = weir_test_support::until("the push", || {
        requests(&scratch, sent..sent + 5);
        sent += 5;
        push.try_wait().unwrap()
    });
    assert!(pushed.success());
    requests(&scratch, sent..sent + 50);
    scratch.append("logs/in.jsonl", "{\"fatal\":true}\n");
    requests(&scratch, sent + 50..sent + 100);
    let records = scratch.await_records("out.jsonl", sent as usize + 100);
    let numbers: Vec<_> = records.iter().map(|record| record["n"].as_u64().unwrap()).collect();
    assert_eq!(numbers, (0..sent + 100).collect::<Vec<_>>());
    let swap = records.iter().position(|record| record["version"] == "second").unwrap();
    assert!(records[..swap].iter().all(|record| record["request_ms"] == 250));
    assert!(records[swap..].iter().all(|record| record["version"] == "second"));
    let letters = scratch.dead_letters();
    assert!(letters.len() == 1 && letters[0]["reason"].to_string().contains("a fatal row"));
    node.stop();
}

#[test]
fn a_plain_program_that_lacks_a_dependency_does_not_build() {
    let scratch = Scratch::new("");
    // The machine has this one, and a module must not get it by accident.
    scratch.write("main.py", "import pip\n");
    scratch.weir(&["build", "--command", "main.py"]).fails("No module named 'pip'");
}
