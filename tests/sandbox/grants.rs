//! A module reaches only what it is granted. Every address here is a listener of the test's own.

use crate::hostile;
use std::io::{ErrorKind, Read};
use std::net::{TcpListener, UdpSocket};
use weir_test_support::{Ran, Scratch, json, listen};

/// Runs the actions from another folder, and checks what each got. `None` is a refusal.
#[track_caller]
fn attempt(scratch: &Scratch, cases: &[(&str, &str, Option<&str>)]) -> Ran {
    scratch.feed(cases.iter().map(|(action, with, _)| json!({"do": action, "with": with})));
    scratch.write("elsewhere/file", "");
    let mut command = scratch.command(&["run", "../weir.kdl", "--once"]);
    let ran = Ran::of(
        command.current_dir(scratch.path("elsewhere")).envs([("SHOWN", "1"), ("HIDDEN", "2")]),
    );
    let granted = cases.iter().filter_map(|(action, with, got)| {
        Some(json!({"do": action, "with": with, "got": (*got)?}))
    });
    let (granted, letters): (Vec<_>, _) = (granted.collect(), scratch.dead_letters());
    assert_eq!(scratch.records("out.jsonl"), granted, "{ran:#?} {letters:#?}");
    assert_eq!(granted.len() + letters.len(), cases.len());
    ran
}

/// What each connection so far has sent.
fn heard(listener: &TcpListener) -> Vec<String> {
    let read = |mut stream: std::net::TcpStream| {
        let mut text = String::new();
        stream.read_to_string(&mut text).unwrap();
        text
    };
    listener.incoming().map_while(Result::ok).map(read).collect()
}

#[test]
fn nothing_is_granted_by_default() {
    let (scratch, (listener, address)) = (hostile(""), listen());
    let own = scratch.path("weir.kdl").display().to_string();
    let ran = attempt(
        &scratch,
        &[
            ("read", "file", None),
            ("read", &own, None),
            ("write", &own, None),
            ("env", "", Some("")),
            ("args", "", Some("")),
            ("stdin", "", Some("")),
            ("connect", &address, None),
            ("connect", &address.replace("127.0.0.1", "localhost"), None),
            ("listen", "", None),
            ("print", "a line", Some("")),
        ],
    );
    assert!(ran.stdout.is_empty() && ran.stderr.contains("f: a line"), "{ran:#?}");
    assert_eq!(heard(&listener), [""; 0]);
}

#[test]
fn allow_read_gives_one_folder_by_its_written_name_and_no_way_out() {
    let scratch = hostile(r#"sandbox { allow-read "open" "./other/" }"#);
    for name in ["open/deep/a", "other/b", "closed"] {
        scratch.write(name, name);
    }
    std::os::unix::fs::symlink("../closed", scratch.path("open/up")).unwrap();
    std::os::unix::fs::symlink(scratch.path("closed"), scratch.path("open/absolute")).unwrap();
    attempt(
        &scratch,
        &[
            ("read", "open/deep/a", Some("open/deep/a")),
            ("read", "other/b", Some("other/b")),
            ("read", "closed", None),
            ("read", "open/../closed", None),
            ("read", "open/up", None),
            ("read", "open/absolute", None),
            ("write", "open/deep/a", None),
            ("write", "open/new", None),
            ("remove", "open/deep/a", None),
        ],
    );
    assert!(scratch.read("open/deep/a") == "open/deep/a" && !scratch.path("open/new").exists());
}

#[test]
fn allow_read_takes_an_absolute_path() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a");
    std::fs::write(&file, "text").unwrap();
    let scratch = hostile(&format!("sandbox {{ allow-read {:?} }}", folder.path()));
    attempt(&scratch, &[("read", file.to_str().unwrap(), Some("text"))]);
}

#[test]
fn env_and_allow_stdout_give_what_they_name() {
    let scratch = hostile(r#"sandbox { env SHOWN SET="to this"; allow-stdout }"#);
    let cases = [("env", "", Some("SHOWN=1;SET=to this;")), ("print", "a line", Some(""))];
    assert_eq!(attempt(&scratch, &cases).stdout, "a line\n");
}

#[test]
fn allow_tcp_gives_only_connections_to_the_listed_pairs() {
    let [(by_address, first), (by_name, second), (other, third)] = [(); 3].map(|()| listen());
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let fourth = udp.local_addr().unwrap().to_string();
    let named = |address: &str| address.replace("127.0.0.1", "localhost");
    let grants = format!(r#"allow-tcp "{first}" "{}" "{fourth}""#, named(&second));
    attempt(
        &hostile(&format!(r#"sandbox {{ {grants}; timeout "60s" }}"#)),
        &[
            ("connect", &first, Some("")),
            ("connect", &named(&second), Some("")),
            ("connect", &third, None),
            ("connect", &named(&third), None),
            ("listen", "", None),
            ("udp", &fourth, None),
        ],
    );
    assert_eq!(
        [&by_address, &by_name, &other].map(|own| heard(own).concat()),
        ["hello\n", "hello\n", ""]
    );
    udp.set_nonblocking(true).unwrap();
    assert_eq!(udp.recv(&mut [0; 8]).unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_name_that_is_not_listed_cannot_be_looked_up() {
    let (listener, address) = listen();
    let scratch = hostile(&format!(r#"sandbox {{ allow-tcp "{address}" }}"#));
    attempt(&scratch, &[("connect", &address.replace("127.0.0.1", "localhost"), None)]);
    assert_eq!(heard(&listener), [""; 0]);
}
