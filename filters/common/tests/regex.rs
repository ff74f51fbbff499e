//! The backtracker against the `regex` crate.

use fastrand::Rng;
use weir_filter_common::{Detail, Groups, Regex};

const ATOMS: &[&str] = &[
    "a",
    "b",
    "ab",
    "abab",
    " a b a",
    "é",
    "商",
    "1",
    " ",
    r"\.",
    r"\n",
    ".",
    "(?s:.)",
    r"\w",
    r"\d",
    r"\S",
    r"\s",
    "[ab]",
    "[^a]",
    "[^ é]",
    "[a-é]",
    "(?i:k)",
    "(?i:ab)",
    r"(?-u:\w)",
    "[a&&b]",
    "",
    "^",
    "$",
    r"\b",
    r"\B",
    "(?m:^)",
    "(?m:$)",
    r"(?-u:\b)",
    r"(?-u:\B)",
    r"\b{start}",
    r"\b{end-half}",
];
const COUNTS: &[&str] = &["*", "+", "?", "{2}", "{2,}", "{0,2}", "{1,3}", "{0}", "{2,20}"];
const PIECES: &[&str] =
    &["a", "a", "b", "ab", "A", " ", " ", "1", ".", "\n", "é", "商", "😀", "\u{212a}", "k", "—"];

fn pattern(random: &mut Rng, depth: u32) -> String {
    let part = |random: &mut Rng| {
        let part = match random.u8(..if depth == 0 { 6 } else { 10 }) {
            ..6 => format!("(?:{})", random.choice(ATOMS).unwrap()),
            6 | 7 => format!("({})", pattern(random, depth - 1)),
            _ => format!("(?:{}|{})", pattern(random, depth - 1), pattern(random, depth - 1)),
        };
        match random.u8(..8) {
            ..3 => part + random.choice(COUNTS).unwrap(),
            3 => part + random.choice(COUNTS).unwrap() + "?",
            _ => part,
        }
    };
    (0..random.usize(1..4)).map(|_| part(random)).collect()
}

fn text(random: &mut Rng) -> String {
    let longest = random.choice([4, 12, 40]).unwrap();
    let piece = |random: &mut Rng| {
        let times = if random.u8(..16) == 0 { random.usize(..24) } else { 1 };
        random.choice(PIECES).unwrap().repeat(times)
    };
    (0..random.usize(..longest)).map(|_| piece(random)).collect()
}

#[track_caller]
fn compare(ours: &mut Regex, theirs: &regex::Regex, text: &str) {
    let listed = |groups: Groups| (0..theirs.captures_len()).map(|it| groups.get(it)).collect();
    let ranges = |groups: regex::Captures| groups.iter().map(|it| Some(it?.range())).collect();
    let expected: Vec<Vec<_>> = theirs.captures_iter(text).map(ranges).collect();
    let (mut all, mut bounds) = (Vec::<Vec<_>>::new(), Vec::new());
    ours.for_each(text, Detail::Groups, |groups| all.push(listed(groups)));
    ours.for_each(text, Detail::Bounds, |groups| bounds.push(groups.whole()));
    assert_eq!(all, expected, "{theirs} in {text:?}");
    assert!(theirs.find_iter(text).map(|it| it.range()).eq(bounds), "{theirs} in {text:?}");
    assert_eq!(ours.groups(text).map(listed).as_ref(), expected.first(), "{theirs} in {text:?}");
    assert_eq!(ours.is_match(text), theirs.is_match(text), "{theirs} in {text:?}");
}

#[test]
fn random_regexes_find_what_the_crate_finds() {
    let mut random = Rng::with_seed(1);
    for _ in 0..1500 {
        let depth = random.u32(..3);
        let pattern = pattern(&mut random, depth);
        let Ok(theirs) = regex::Regex::new(&pattern) else {
            assert!(pattern.parse::<Regex>().is_err(), "{pattern}");
            continue;
        };
        let mut ours: Regex = pattern.parse().unwrap();
        assert_eq!(ours.names().len(), theirs.captures_len(), "{pattern}");
        for round in 1..=20 {
            compare(&mut ours, &theirs, &text(&mut random));
            // A new one has its whole allowance, so the backtracker gets most of the texts.
            if round % 4 == 0 {
                ours = pattern.parse().unwrap();
            }
        }
    }
}

#[test]
fn what_would_backtrack_for_ever_is_left_to_the_automata() {
    let text = format!("{}!b", "a".repeat(20_000));
    for pattern in ["(a+)+b", "(a|aa)*b", "^(.*)(.*)(.*)(.*)ab", "(?:(a)|c)*!", "a.*?c|b"] {
        compare(&mut pattern.parse().unwrap(), &pattern.parse().unwrap(), &text);
    }
}

#[test]
fn a_regex_is_refused_in_the_words_of_the_crate() {
    for pattern in ["(", "a{2,1}", r"(?-u:\xff)", "(?=a)", r"\w{1000}", "(?<a>.)(?<a>.)"] {
        let error = pattern.parse::<Regex>().err();
        assert!(error.is_some() && error == regex::Regex::new(pattern).err(), "{pattern}");
    }
}

/// Such a regex gets its automata only when they are needed, and must not be refused then.
#[test]
fn the_heaviest_regexes_that_count_as_small_are_within_the_crates_limit() {
    for pattern in
        [r"[\x01-\x{10fffe}]{2660}", r"[\x{10001}-\x{10fffe}]{2660}", r"\w{9}", "(a){2660}"]
    {
        regex::Regex::new(pattern).unwrap();
    }
}
