//! What is wrong with a configuration is said with its line, by `check` and `run` alike.

use weir_test_support::Scratch;

/// A configuration, in which `¶` is a line feed and `!` marks where the error must point, and
/// then what the message must say. `OUT` is an output.
const NAMES: &str = r#"
!sorce tail ¦ unknown option `sorce` ¦ did you mean `source`?
!Source tail ¦ did you mean `source`?
!inclde "a.kdl" ¦ did you mean `include`?
!pipeline ¦ the choices are: ¦ data-dir
source !tial ¦ unknown source `tial` ¦ did you mean `tail`?
source tail {¶!pth "a" } ¦ did you mean `path`?
source tail { path a¶format !jsno } ¦ did you mean `json`?
source syslog { listen "127.0.0.1:0"¶!max_connections 5 } ¦ did you mean `max-connections`?
source syslog { listen "127.0.0.1:0"¶transport !upd } ¦ did you mean `udp`?
source tail !path=a ¦ the source's own options go in braces
filter !timestmp ¦ did you mean `timestamp`?
filter !redact ¦ "./name.wasm"
filter uuid !macth=a ¦ did you mean `match`?
filter host {¶!use_ip #false } ¦ did you mean `use-ip`?
filter uuid { sandbox {¶!memroy "1MiB" } } ¦ did you mean `memory`?
match a {¶output !stdot } ¦ did you mean `stdout`?
match a {¶output !rerout } ¦ did you mean `reroute`?
match a {¶!ouput stdout } ¦ did you mean `output`?
match a { output stdout { queue {¶when-full !drop-old } } } ¦ did you mean `drop-oldest`?
match a { output discard {¶!tag a } } ¦ none is taken here
dead-letters {¶!maxsize "1GiB" } ¦ did you mean `max-size`?
data-dir !(evn)A ¦ did you mean `env`?
"#;

const VALUES: &str = r#"
filter uuid match=a !match=b ¦ `match` is given twice
filter static { fields { a x=1 !x=2 } } ¦ `x` is given twice
data-dir a¶!data-dir b ¦ `data-dir` is given twice ¦ the first is at weir.kdl:2
source tail { path a; tag a¶!tag b } ¦ `tag` is given twice
data-dir a !b ¦ takes one value
!data-dir ¦ needs a value
data-dir !5 ¦ put it in quotes
data-dir !(env)WEIR_TEST_UNSET ¦ cannot read the variable WEIR_TEST_UNSET
data-dir !(file)absent ¦ cannot read ¦ absent
data-dir !(upload)a ¦ has no meaning here
(a)!data-dir b ¦ an annotation goes before a value
dead-letters { max-size !64 } ¦ with its unit
dead-letters { max-size !"64" } ¦ with its unit
dead-letters { max-size !"0B" } ¦ above zero
dead-letters { max-size !"99999999999999TB" } ¦ takes a size
dead-letters { max-age !10 } ¦ takes a duration
shutdown-timeout !"0s" ¦ above zero
filter uuid { sandbox { instances !0 } } ¦ above zero
filter uuid { sandbox { allow-tcp !"example" } } ¦ a host and a port
!limits { max-event-size "1GiB" } ¦ at most 64MiB
!limits { max-depth 3 } ¦ 4 to 1000
filter static { fields { a !18446744073709551616 } } ¦ does not fit in 64 bits
filter static { fields { a 1 { !args 2 } } } ¦ `args` is already
filter regex-filter { drop a¶!drop "(" } ¦ unclosed group
filter !regex-filter ¦ rule is needed
filter !"./absent.wasm" ¦ cannot read ¦ absent.wasm
filter !"./weir.kdl" ¦ WebAssembly
filter !"./redact.wasm" sha256="00" ¦ the file's sha256 is
filter !(upload)"../a" ¦ a name is up to 64
filter !(upload)a initial="./absent.wasm" ¦ cannot read
source tail { path a; tag !"a.%{@tag}" } ¦ no tag yet
source tail { path a; tag !"%q" } ¦ `%q` is not an escape
match { output file { path !"%{a" } } ¦ has no `}`
match { output file { path a; time-zone !Mars } } ¦ is not a time zone
source !syslog ¦ `listen` is needed here
source syslog { listen !"5140" } ¦ an address and a port
source syslog { listen "127.0.0.1:0"; transport udp; !idle-timeout "1s" } ¦ needs TCP
source !syslog { listen "127.0.0.1:0"; transport tls } ¦ `tls` is needed here
source syslog { listen "127.0.0.1:0"; tls { !cert absent; key absent } } ¦ cannot read ¦ absent:
"#;

const STRUCTURE: &str = r#"
match "a.**" { OUT }¶!match a.b { OUT } ¦ no event can reach ¦ the block at weir.kdl:2
match a { OUT }¶match b { OUT }¶!match "{a,b}" { OUT } ¦ no event can reach
match { OUT }¶!tenant t match="t.**" { limits { when-full wait }; OUT } ¦ no event can reach
!match a exclude="*" { OUT } ¦ no tag fits
match !"a.{b" { OUT } ¦ `{` with no `}`
match !"/(?=a).*/" { OUT } ¦ exclude=
match !"/(?<a>a)/ /(?<a>b)/" { OUT } ¦ do not go together
!match a ¦ output discard
match { OUT¶output !discard } ¦ this needs an id: `**/discard` is taken at weir.kdl:2
source tail { path a }¶source !tail { path b } ¦ this needs an id
filter uuid id=a¶!match id=a { OUT } ¦ this needs an id
!match "(router)" { OUT } ¦ this needs an id
match a { output file { path x } }¶match b { output !file { path "./x" } } ¦ cannot share a path
tenant t match=t { !limits { cpu 1 }; OUT } ¦ `when-full` is needed here
tenant t match=t { limits { when-full wait }; output !reroute } ¦ cannot reroute
filter uuid { !queue } ¦ a filter has no queue
source tail { path a; !queue } ¦ this source has no queue
match { output discard { !queue } } ¦ this output has no queue
match { output stdout { !sandbox } } ¦ only a module has a sandbox
include !"absent.kdl" ¦ there is no file absent.kdl
include !"*.kdl" ¦ includes itself
include !"." ¦ cannot read
source syslog id=a { listen "127.0.0.1:5140" }¶source syslog { !listen "127.0.0.1:5140" } ¦ port 5140 is taken at weir.kdl:2
source syslog { listen "127.0.0.1:7070" }¶admin { !listen "127.0.0.1:7070" } ¦ port 7070 is taken
"#;

const SYNTAX: &str = r##"
filter host {¶use-ip !false } ¦ #false
source tail {¶path !"a¶} ¦ quote
match a !{¶OUT¶ ¦ `}`
match a { OUT }¶!} ¦ `}`
filter regex-filter {¶drop !"^\d+$" } ¦ #"
!# a comment ¦ //
!␛[32mdata-dir a ¦ colour codes
source tail {¶path !/var/log/a.log¶} ¦ quotes
dead-letters {¶max-size !64MiB¶} ¦ quotes
source syslog {¶listen !127.0.0.1:5140¶} ¦ quotes
match app.{a,b} !{ OUT } ¦ quotes
source tail {¶path != "a"¶} ¦ only spaces
source tail {¶path !["a", "b"]¶} ¦ only spaces
source tail {¶path !"a", "b"¶} ¦ no comma
source tail {¶path !a, b¶} ¦ part of the value
source tail {¶path !'a.log'¶} ¦ straight double quotes
source tail {¶path !“a.log”¶} ¦ straight double quotes
"##;

fn check_table(table: &str) {
    let mut wrong = Vec::new();
    for row in table.trim().lines() {
        let mut cells = row.split(" ¦ ");
        let marked = format!("// 1\n{}\n", cells.next().unwrap()).replace('¶', "\n");
        let marked = marked.replace("OUT", "output discard").replace('␛', "\u{1b}");
        let before = marked.split_once('!').unwrap().0;
        let (line, column) =
            (before.split('\n').count(), before.rsplit('\n').next().unwrap().len() + 1);
        let scratch = Scratch::new(&marked.replace('!', ""));
        if row.contains("redact.wasm") {
            scratch.add_guest("redact");
        }
        let (checked, ran) = (scratch.weir(&["check", "weir.kdl"]), scratch.once());
        let says = |words: &str| checked.stderr.contains(words);
        if !(says(&format!("weir.kdl:{line}:{column}]")) && cells.all(says))
            || (checked.code, ran.code) != (Some(1), Some(1))
            || checked.stderr != ran.stderr
        {
            wrong.push(format!("{row}\n{}{}", checked.stderr, ran.stderr));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn an_unknown_name_shows_its_line_and_the_nearest_one() {
    check_table(NAMES);
}

#[test]
fn a_wrong_value_shows_its_line_and_what_is_needed() {
    check_table(VALUES);
}

#[test]
fn a_graph_that_cannot_work_shows_the_node_at_fault() {
    check_table(STRUCTURE);
}

#[test]
fn a_slip_in_the_syntax_shows_its_line_and_how_to_write_it() {
    check_table(SYNTAX);
}

#[test]
fn an_empty_file_is_an_error() {
    Scratch::new("// nothing\n").once().fails("weir.kdl configures nothing");
}

#[test]
fn errors_in_several_components_are_reported_together() {
    let scratch = Scratch::new("source tial\nfilter uid\nmatch { output stdot }");
    let ran = scratch.weir(&["check", "weir.kdl"]);
    assert_eq!(ran.stderr.matches("did you mean").count(), 3, "{}", ran.stderr);
}

#[test]
fn check_finds_a_data_folder_that_cannot_be_made_and_makes_none() {
    let scratch = Scratch::new(r#"data-dir "weir.kdl/data""#);
    scratch.weir(&["check", "weir.kdl"]).fails("weir.kdl/data as the data folder");
    scratch.once().fails("weir.kdl/data");
    scratch.write("weir.kdl", r#"data-dir "a/b""#);
    scratch.weir(&["check", "weir.kdl"]).exits(0);
    assert!(!scratch.path("a").exists());
}

#[test]
fn check_passes_beside_the_node_that_has_the_folder_and_the_port() {
    let scratch = crate::syslog_to_file("");
    let node = scratch.start();
    scratch.write("weir.kdl", scratch.read("weir.kdl").replace("127.0.0.1:0", &node.address("in")));
    scratch.weir(&["check", "weir.kdl"]).exits(0);
    let second = Scratch::new(&scratch.read("weir.kdl"));
    second.weir(&["run", "weir.kdl"]).fails(&format!("cannot listen on {}", node.address("in")));
}
