//! What the packages take from the program. `scripts/test-install` tests the packages themselves.

use std::collections::BTreeSet;
use weir_test_support::{Ran, Scratch, root, weir};

/// The page of this command, and those of the commands that its help lists.
fn pages_by_help(scratch: &Scratch, words: &[&str]) -> BTreeSet<String> {
    let help = scratch.weir(&[words, &["-h"]].concat()).exits(0);
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = listed.map_while(|line| line.split_whitespace().next());
    let below = names
        .filter(|name| *name != "help")
        .flat_map(|name| pages_by_help(scratch, &[words, &[name]].concat()));
    below.chain([[&["weir"], words].concat().join("-") + ".1"]).collect()
}

#[test]
fn every_command_has_a_man_page_that_renders_without_a_warning() {
    let scratch = Scratch::new("");
    scratch.weir(&["man-pages", "man/man1"]).exits(0);
    let files = scratch.path("man/man1").read_dir().unwrap();
    let pages: BTreeSet<_> =
        files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    assert_eq!(pages, pages_by_help(&scratch, &[]));

    let mut groff = scratch.program("groff");
    groff
        .args(["-man", "-ww", "-Kutf8", "-Tascii", "-P-cbou"])
        .current_dir(scratch.path("man/man1"));
    let rendered = Ran::of(groff.args(&pages));
    assert_eq!(rendered.stderr, "");
    let text = rendered.exits(0).split_whitespace().collect::<Vec<_>>().join(" ");
    for words in ["weir module push [", "--probation", "WEIR_CACHE_DIR"] {
        assert!(text.contains(words), "`{words}` is not in:\n{text}");
    }
}

#[test]
fn man_pages_names_a_folder_that_it_cannot_write_in() {
    Scratch::new("").weir(&["man-pages", "weir.kdl"]).fails("cannot write in weir.kdl");
}

#[test]
fn bash_completes_commands_and_options_but_not_the_hidden_command() {
    let scratch = Scratch::new("");
    let complete = |line: &str| {
        let script = r#"source <("$0" completions bash)
            COMP_WORDS=(weir "$@") COMP_CWORD=$#
            _weir weir "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
            echo "${COMPREPLY[*]}""#;
        let mut bash = scratch.program("bash");
        Ran::of(bash.args(["-c", script]).arg(weir()).args(line.split(' '))).exits(0)
    };
    assert_eq!(complete("comp"), "completions\n");
    assert_eq!(complete("dead-letters rep"), "replay\n");
    assert_eq!(complete("module push --pro"), "--probation\n");
}

#[test]
fn fish_completes_options_and_zsh_reads_its_script() {
    let scratch = Scratch::new("");
    for shell in ["fish", "zsh"] {
        scratch.write(shell, scratch.weir(&["completions", shell]).exits(0));
    }
    let script = "source ./fish; complete -C 'weir run --onc'";
    let offered = Ran::of(scratch.program("fish").args(["--no-config", "-c", script])).exits(0);
    assert!(offered.starts_with("--once\t"), "{offered}");
    Ran::of(scratch.program("zsh").args(["-n", "zsh"])).exits(0);
}

#[test]
fn the_packaged_configuration_writes_local_syslog_to_a_file() {
    let packaged = std::fs::read_to_string(root().join("packaging/weir.kdl")).unwrap();
    let local = packaged
        .replace("/var/lib/weir", "weir-data")
        .replace("/var/log/weir/syslog-%Y-%m-%d", "out")
        .replace("127.0.0.1:5140", "127.0.0.1:0");
    let scratch = Scratch::new(&local);
    let node = scratch.start();
    let address = node.address("syslog:sys");
    let port = address.strip_prefix("127.0.0.1:").unwrap();
    let mut logger = scratch.program("logger");
    Ran::of(logger.args(["--tcp", "--server", "127.0.0.1", "--port", port, "hello"])).exits(0);
    assert_eq!(scratch.await_records("out.jsonl", 1)[0]["message"], "hello");
    node.stop();
}
