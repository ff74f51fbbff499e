//! The example source and output, with their configuration in `conf/`.

use weir_test_support::Scratch;

#[test]
fn the_simple_source_feeds_stdout_and_the_simple_output_each_second() {
    let scratch = Scratch::new(include_str!("../../conf/simple/weir.kdl"));
    scratch.add_guest("simple_in");
    scratch.add_guest("simple_out");
    let node = scratch.start();
    let is_own = |line: &String| line.starts_with("simple_out: ");
    weir_test_support::until("three rounds", || {
        let own = scratch.lines("weir.out").into_iter().filter(is_own).count();
        (own >= 3 && scratch.lines("weir.out").len() >= own + 3).then_some(())
    });
    node.stop();

    let (own, standard): (Vec<_>, Vec<_>) = scratch.lines("weir.out").into_iter().partition(is_own);
    assert!(standard.iter().all(|line| line.ends_with(r#"{"simple":"debudebu"}"#)), "{standard:?}");
    let seconds = own.iter().map(|line| {
        let time = line["simple_out: ".len()..].strip_suffix(r#" - {"simple":"simout"}"#);
        time.unwrap_or_else(|| panic!("{line}")).parse::<u32>().unwrap()
    });
    assert!(seconds.is_sorted_by(|earlier, later| earlier < later), "{own:?}");
    assert!(scratch.dead_letters().is_empty());
}
