//! What can happen to a file under its name. Each story is told four times: to a node that runs,
//! to one that is frozen meanwhile, to one that has been killed, and between runs of `--once`.

use crate::{await_messages, messages, shell, tail};
use rustix::process::{Pid, Signal, kill_process};
use weir_test_support::setting;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Reader {
    Running,
    Frozen,
    Killed,
    Once,
}
use Reader::*;

/// Shell commands, and the words that they add to the output, one a line.
type Story<'a> = &'a [(&'a str, &'a str)];

const ALL: &[Reader] = &[Running, Frozen, Killed, Once];
/// `rotate OPTION…` runs the real logrotate on `a.log`.
const PRELUDE: &str = r#"rotate() {
    { echo "$PWD/a.log {"; printf '%s\n' 'rotate 30' "su $(id -un) $(id -gn)" "$@" '}'; } > rules
    chmod 644 rules
    PATH="$PATH:/usr/sbin" logrotate --force --state state rules
}
"#;

fn check(readers: &[Reader], options: &str, story: Story) {
    for &reader in readers {
        let (scratch, mut expected) = (tail(options), Vec::new());
        let mut node: Option<weir_test_support::Node> = None;
        for (script, words) in story {
            let frozen = node.as_ref().filter(|_| reader == Frozen);
            let frozen = frozen.map(|node| Pid::from_child(&node.child));
            frozen.inspect(|&pid| kill_process(pid, Signal::STOP).unwrap());
            node.take_if(|_| reader == Killed);
            shell(&scratch, &format!("{PRELUDE}{script}"));
            frozen.inspect(|&pid| kill_process(pid, Signal::CONT).unwrap());
            if reader == Once {
                scratch.once().exits(0);
            } else {
                node.get_or_insert_with(|| scratch.start());
            }
            expected.extend(words.split_whitespace());
            if !expected.is_empty() {
                let read = await_messages(&scratch, expected.len());
                assert_eq!(read, expected, "{reader:?}, {options}, after `{script}`");
            }
        }
        // Whatever might still be read a second time would be read now.
        node.into_iter().for_each(weir_test_support::Node::stop);
        scratch.once().exits(0);
        assert_eq!(messages(&scratch), expected, "{reader:?}, {options}, at the end");
    }
}

/// With the rotated files outside the glob, and inside it.
fn check_both(story: Story) {
    check(ALL, r#"path "a.log""#, story);
    check(ALL, r#"path "a*""#, story);
}

#[test]
fn truncation_shows_by_content_as_well_as_size() {
    let story = [
        ("printf 'a\\nb\\n' > a.log", "a b"),
        ("echo cccccc > a.log", "cccccc"),
        ("echo d > a.log", "d"),
        ("echo e > a.log", "e"),
        (": > a.log", ""),
        ("echo f >> a.log", "f"),
    ];
    check(ALL, r#"path "a.log""#, &story);
}

#[test]
fn file_that_is_written_again_under_the_same_long_header_is_read_from_its_start() {
    let header = "h".repeat(300);
    let write = |rest| format!("printf '{header}\\n{rest}\\n' > new; cat new > a.log");
    let story: Story =
        &[(&write("old"), &format!("{header} old")), (&write("newer"), &format!("{header} newer"))];
    check(ALL, r#"path "a.log""#, story);
}

#[test]
fn reused_inode_is_read_from_its_start() {
    let story = [
        ("echo old > a.log", "old"),
        ("echo brand-new > a.log", "brand-new"),
        ("rm a.log; echo the-same-name > a.log", "the-same-name"),
        ("rm a.log; echo under-another-name > b.log", "under-another-name"),
        (
            "mv b.log spare; echo recycled-by-hand-and-longer > spare; mv spare c.log",
            "recycled-by-hand-and-longer",
        ),
    ];
    check(ALL, r#"path "?.log""#, &story);
}

#[test]
fn renamed_file_is_drained_before_its_successor_and_never_repeats() {
    check_both(&[
        ("echo 1 > a.log", "1"),
        ("echo 2 >> a.log; mv a.log a.log.1", "2"),
        ("echo 3 >> a.log.1; echo 4 > a.log", "3 4"),
        ("echo 5 >> a.log; mv a.log.1 a.log.2; mv a.log a.log.1; echo 6 > a.log", "5 6"),
        ("echo 7 >> a.log; mv a.log anything; echo 8 > a.log", "7 8"),
    ]);
}

#[test]
fn files_that_came_and_went_unseen_are_read_in_order() {
    for options in [
        "create",
        "create dateext 'dateformat -%s'",
        "create compress",
        "copytruncate",
        "copytruncate compress delaycompress",
    ] {
        // Names with a date differ only from one second to the next.
        let pause = if options.contains("dateext") { "sleep 1;" } else { "" };
        let script = format!(
            "for n in 2 3 4; do echo $n >> a.log; {pause} rotate {options}; done; echo 5 >> a.log"
        );
        let story: Story = &[("echo 1 > a.log", "1"), (&script, "2 3 4 5")];
        check(&[Frozen, Killed, Once], r#"path "a.log""#, story);
        check(&[Killed], r#"path "a.log*""#, story);
    }
}

#[test]
fn name_that_ends_in_a_number_rotates_as_any_other() {
    let rotations = "echo 2 >> w-1; mv w-1 w-1.2; echo 3 > w-1.1; echo 4 > w-1";
    let story = [("echo 1 > w-1", "1"), (rotations, "2 3 4")];
    check(&[Frozen, Killed, Once], r#"path "w-1""#, &story);
}

#[test]
fn older_rotated_files_outside_the_glob_stay_unread() {
    let story = [
        ("echo before > a.log.1; touch -d yesterday a.log.1; echo 1 > a.log", "1"),
        ("echo 2 >> a.log; rotate create compress delaycompress; echo 3 >> a.log", "2 3"),
    ];
    check(ALL, r#"path "a.log""#, &story);
}

#[test]
fn copytruncate_goes_on_in_the_copy() {
    for options in ["copytruncate", "copytruncate compress", "copytruncate 'extension .log'"] {
        let step = |before, after| {
            format!("echo {before} >> a.log; rotate {options}; echo {after} >> a.log")
        };
        check_both(&[("echo 1 > a.log", "1"), (&step(2, 3), "2 3"), (&step(4, 5), "4 5")]);
    }
}

#[test]
fn file_that_was_truncated_and_then_renamed_keeps_its_place() {
    for first in [("echo 1 > a.log", "1"), (": > a.log", "")] {
        let script =
            "echo 2 >> a.log; rotate copytruncate; echo 3 >> a.log; rotate create; echo 4 >> a.log";
        check_both(&[first, (script, "2 3 4")]);
    }
}

#[test]
fn file_that_was_empty_when_last_seen_is_found_in_its_copy() {
    check_both(&[
        (": > a.log", ""),
        ("echo 1 >> a.log; rotate copytruncate; echo 2 >> a.log", "1 2"),
    ]);
}

#[test]
fn copy_in_the_making_is_not_read_even_under_a_name_that_is_followed() {
    // Another file's line shows that the node has looked at the folder since.
    let story = [
        ("echo 1 > a.log.1", "1"),
        ("echo 2 | gzip > a.log.2.gz", "2"),
        ("echo 3 > a.log", "3"),
        ("mv a.log.2.gz a.log.3.gz; gzip < a.log.1 > a.log.2.gz; echo 4 > all", "4"),
        ("mv a.log a.log.0; echo four > a.log", "four"),
        ("rm a.log.1; cp a.log a.log.1; echo 5 > also", "5"),
        ("echo 6 > a.log", "6"),
    ];
    check(&[Running, Frozen, Killed], r#"path "a*""#, &story);
}

#[test]
fn file_that_is_compressed_under_a_dated_name_is_finished_and_never_repeats() {
    let script =
        "echo 2 >> a.log; mv a.log a-2026-03-04-1.log; gzip a-2026-03-04-1.log; echo 3 > a.log";
    check_both(&[("echo 1 > a.log", "1"), (script, "2 3")]);
}

#[test]
fn new_file_that_starts_like_a_deleted_one_is_not_its_copy() {
    let story = [
        ("printf 'header\\nyesterday-and-more\\n' > a.log.20260303", "header yesterday-and-more"),
        ("rm a.log.20260303; echo header > a.log.20260304", "header"),
        ("echo today >> a.log.20260304", "today"),
    ];
    check(ALL, r#"path "a.log.*""#, &story);
}

#[test]
fn writer_that_does_not_append_leaves_zeros_that_are_skipped() {
    let write = |word, at| {
        format!("rotate copytruncate; echo {word} | dd of=a.log bs=1 seek={at} conv=notrunc")
    };
    let story: Story =
        &[("echo 1 > a.log", "1"), (&write(2, 9_000_000), "2"), (&write(3, 9_000_002), "3")];
    check(ALL, r#"path "a.log""#, story);
}

#[test]
fn symlink_is_followed_through_its_target_s_rotation_and_to_a_new_target() {
    let story = [
        ("mkdir pod links; echo 1 > pod/0.log; ln -s ../pod/0.log links/a.log", "1"),
        ("echo 2 >> pod/0.log; mv pod/0.log pod/0.log.20260304-050607", "2"),
        ("echo 3 >> pod/0.log.20260304-050607; echo n > pod/0.log", "3 n"),
        ("echo 4 >> pod/0.log; echo 5 > pod/1.log; ln -sf ../pod/1.log links/a.log", "4 5"),
    ];
    check(ALL, r#"path "links/*.log""#, &story);
}

#[test]
fn file_with_several_names_is_read_once() {
    let story = [
        ("echo 1 > b.log; ln b.log c.log; ln -s b.log a.log", "1"),
        ("echo 2 >> b.log; echo 3 > d.log; ln -sf d.log a.log", "2 3"),
        ("echo 4 >> b.log; rm b.log", "4"),
    ];
    check(&[Frozen, Killed, Once], r#"path "?.log" "a*""#, &story);
}

#[test]
fn unterminated_line_is_emitted_when_its_file_is_retired() {
    for rotation in ["mv a.log a.log.1", "rotate copytruncate", "rotate create compress"] {
        let script = format!("{rotation}; echo c >> a.log");
        let story: Story = &[("printf 'a\\nb' > a.log", "a"), (&script, "b c")];
        check(&[Running, Killed], r#"path "a.log""#, story);
    }
    for ending in ["mv a.log a.log.1", "rm a.log", ": > a.log"] {
        check(&[Running], r#"path "a.log""#, &[("printf 'a\\nb' > a.log", "a"), (ending, "b")]);
    }
}

#[test]
fn deleted_file_is_read_to_its_end() {
    let story = [("echo 1 > a.log", "1"), ("echo 2 >> a.log; rm a.log; echo 3 > a.log", "2 3")];
    check(&[Running, Frozen], r#"path "a.log""#, &story);
}

#[test]
fn folder_that_goes_and_comes_back_repeats_nothing() {
    let story = [
        ("mkdir m n; echo 1 > m/a.log", "1"),
        ("mv m .away; echo 2 > n/a.log", "2"),
        ("echo 3 >> .away/a.log; mv .away m", "3"),
    ];
    check(ALL, r#"path "m/*.log" "n/*.log""#, &story);
}

#[test]
fn polling_alone_follows_a_rotation() {
    let story =
        [("echo 1 > a.log", "1"), ("echo 2 >> a.log; rotate create; echo 3 >> a.log", "2 3")];
    check(&[Running], r#"path "a.log"; watch #false; poll-interval "20ms""#, &story);
}

#[test]
fn any_mix_of_rotations_and_crashes_loses_and_repeats_nothing() {
    const WAYS: [&str; 3] = ["create", "nocreate", "copytruncate"];
    let mut rng = fastrand::Rng::with_seed(setting("WEIR_TEST_SEED", 1));
    for glob in ["a.log", "a.log*"] {
        for compression in ["", "compress", "compress delaycompress"] {
            let scratch = tail(&format!("path {glob:?}"));
            scratch.write("a.log", "0\n");
            let (mut node, mut next, mut story) = (Some(scratch.start()), 1, String::new());
            await_messages(&scratch, 1);
            for _ in 0..14 {
                let mut script = String::new();
                for _ in 0..rng.usize(1..3) {
                    let count = [0, 1, 3, 8000][rng.usize(..4)];
                    script += &format!("seq -f %.0f {next} {} >> a.log; ", next + count - 1);
                    next += count;
                    if rng.usize(..4) > 0 {
                        script += &format!("rotate {} {compression}; ", WAYS[rng.usize(..3)]);
                    }
                }
                shell(&scratch, &format!("{PRELUDE}{script}"));
                story += &script;
                if rng.usize(..4) == 0 {
                    node = if node.is_some() { None } else { Some(scratch.start()) };
                    story += if node.is_some() { "START " } else { "KILL " };
                }
                story += "\n";
            }
            drop(node);
            scratch.once().exits(0);
            let read = messages(&scratch);
            let wrong = (0..next.max(read.len())).find(|&at| read.get(at) != Some(&at.to_string()));
            assert!(
                wrong.is_none(),
                "{glob}: line {wrong:?} is {:?}\n{story}{}",
                read.get(wrong.unwrap()),
                scratch.read("weir.log")
            );
        }
    }
}
