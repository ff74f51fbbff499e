//! Senders that are too long-winded, too many or too slow.

use crate::{column, send, syslog_to_file};
use std::io::{ErrorKind, Read, Write};
use std::net::{TcpStream, UdpSocket};
use weir_test_support::until;

fn await_closed(stream: &mut TcpStream) {
    stream.set_nonblocking(true).unwrap();
    until("the connection to be closed", || match stream.read(&mut [0]) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => None,
        _ => Some(()),
    });
}

#[test]
fn a_frame_past_the_limit_is_a_dead_letter_and_the_next_one_arrives() {
    let scratch = syslog_to_file(r#"max-frame-size "100B""#);
    let node = scratch.start();
    let (fits, long) = ("x".repeat(100), "y\n".repeat(50));
    let mut stream = send(&node, format!("{fits}\r\n{fits}z\n104 <13>{long}one\n{fits}endless"));
    node.await_stage("in", |stage| stage["dead_letters"] == 3);
    let before = node.peak_mebibytes();
    (0..200).for_each(|_| stream.write_all(&[b'z'; 1 << 20]).unwrap());
    stream.write_all(b"\ntwo\n").unwrap();
    assert_eq!(column(&scratch.await_records("out.jsonl", 3), "message"), [&fits, "one", "two"]);
    assert!(node.peak_mebibytes() < before + 50);

    let letters = scratch.dead_letters();
    assert_eq!((letters.len(), &letters[0]["record"]["message"]), (3, &fits.into()));
    let peer = stream.local_addr().unwrap().to_string();
    for reason in column(&letters, "reason") {
        assert!(reason.contains("max-frame-size") && reason.contains(&peer), "{reason}");
    }
}

#[test]
fn a_datagram_past_the_limit_is_a_dead_letter() {
    let scratch = syslog_to_file(r#"transport udp; max-frame-size "4B""#);
    let node = scratch.start();
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    for datagram in ["12345", "1234"] {
        socket.send_to(datagram.as_bytes(), node.address("in")).unwrap();
    }
    assert_eq!(column(&scratch.await_records("out.jsonl", 1), "message"), ["1234"]);
    assert_eq!(node.stage("in")["dead_letters"], 1);
}

#[test]
fn the_default_limit_lets_four_mebibytes_through() {
    let scratch = syslog_to_file("");
    let node = scratch.start();
    let fits = "x".repeat(4 << 20);
    send(&node, format!("{fits}x\n{fits}\n"));
    assert!(column(&scratch.await_records("out.jsonl", 1), "message") == [&fits]);
    assert_eq!(node.stage("in")["dead_letters"], 1);
}

#[test]
fn a_connection_past_the_limit_is_refused_until_another_closes() {
    let scratch = syslog_to_file("max-connections 1");
    let node = scratch.start();
    let (address, mut first) = (node.address("in"), send(&node, ""));
    // The first keeps sending, so that it never counts as idle.
    until("a refusal", || {
        first.write_all(b"\n").unwrap();
        await_closed(&mut TcpStream::connect(&address).unwrap());
        node.stage("in")["other"]["refused_connections"].as_u64()
    });
    assert!(scratch.read("weir.log").contains("past max-connections (1)"));
    drop(first);
    until("a free place", || {
        let _ = TcpStream::connect(&address).unwrap().write_all(b"in\n");
        scratch.read("out.jsonl").contains("\"in\"").then_some(())
    });
}

#[test]
fn at_the_limit_the_longest_idle_sender_gives_way_and_keeps_what_it_sent() {
    let scratch = syslog_to_file("max-connections 2");
    let node = scratch.start();
    let (mut busy, mut idle) = (send(&node, ""), send(&node, "unfinished"));
    let address = node.address("in");
    until("a place", || {
        busy.write_all(b"\n").unwrap();
        let _ = TcpStream::connect(&address).unwrap().write_all(b"new\n");
        scratch.read("out.jsonl").contains("\"new\"").then_some(())
    });
    await_closed(&mut idle);
    busy.write_all(b"still here\n").unwrap();
    until("all three", || {
        let text = scratch.read("out.jsonl");
        (text.contains("unfinished") && text.contains("still here")).then_some(())
    });
}

#[test]
fn idle_timeout_closes_a_silent_connection_and_keeps_its_last_line() {
    let scratch = syslog_to_file(r#"idle-timeout "2s""#);
    let node = scratch.start();
    await_closed(&mut send(&node, "unfinished"));
    assert_eq!(column(&scratch.await_records("out.jsonl", 1), "message"), ["unfinished"]);
}

#[test]
fn idle_and_half_finished_senders_hold_up_no_one() {
    let scratch = syslog_to_file("");
    let node = scratch.start();
    let (address, before) = (node.address("in"), node.peak_mebibytes());
    let connect = |n: usize| {
        let mut stream = TcpStream::connect(&address).unwrap();
        stream.write_all(["", "<13>half", "99 <13>half"][n % 3].as_bytes()).unwrap();
        stream
    };
    let slow: Vec<TcpStream> = (0..450).map(connect).collect();
    send(&node, "quick\n");
    assert_eq!(column(&scratch.await_records("out.jsonl", 1), "message"), ["quick"]);
    assert!(node.peak_mebibytes() < before + 20);
    drop(slow);
    assert_eq!(column(&scratch.await_records("out.jsonl", 301), "message")[1..], ["half"; 300]);
}

#[test]
fn long_frames_take_turns_and_a_stalled_one_gives_way() {
    let scratch = syslog_to_file("");
    let node = scratch.start();
    let start = "x".repeat(400 << 10);
    let address = node.address("in");
    std::thread::scope(|scope| {
        let stall = || {
            let mut stream = TcpStream::connect(&address).unwrap();
            stream.write_all(start.as_bytes()).unwrap();
            stream
        };
        let stalled: Vec<_> = (0..24).map(|_| scope.spawn(stall)).collect();
        send(&node, "short\n");
        node.await_stage("in", |stage| stage["other"]["displaced_connections"].is_u64());
        stalled.into_iter().for_each(|thread| drop(thread.join().unwrap()));
    });
    let records = scratch.await_records("out.jsonl", 25);
    let lengths: Vec<usize> = column(&records, "message").iter().map(|text| text.len()).collect();
    assert_eq!(lengths, [&[5][..], &[start.len(); 24]].concat());
}
