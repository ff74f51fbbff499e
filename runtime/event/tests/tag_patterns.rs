//! Tag patterns, against a matcher that works part by part.

mod common;

use proptest::prelude::*;
use weir_event::{Pattern, PatternSet};

fn set(texts: &[impl AsRef<str>]) -> PatternSet {
    let patterns: Vec<Pattern> = texts.iter().map(|text| text.as_ref().parse().unwrap()).collect();
    PatternSet::new(&patterns).unwrap()
}

fn fits(pattern: &[&str], tag: &[&str]) -> bool {
    let part_fits = |pattern: &str, part: &str| match pattern {
        "*" => true,
        "a*" => part.starts_with('a'),
        "*b" => part.ends_with('b'),
        "{a,b}" => part == "a" || part == "b",
        literal => literal == part,
    };
    match (pattern, tag) {
        (["**", rest @ ..], _) => (0..=tag.len()).any(|taken| fits(rest, &tag[taken..])),
        ([first, rest @ ..], [part, parts @ ..]) => part_fits(first, part) && fits(rest, parts),
        _ => pattern.is_empty() && tag.is_empty(),
    }
}

fn patterns() -> impl Strategy<Value = Vec<Vec<&'static str>>> {
    let part = prop::sample::select(&["a", "b", "*", "**", "a*", "*b", "{a,b}"]);
    prop::collection::vec(prop::collection::vec(part, 1..4), 1..4)
}

/// Every tag of up to four parts, with one part of each kind that the patterns can tell apart.
fn tags() -> Vec<Vec<&'static str>> {
    let mut all = vec![vec![]];
    for index in 0.. {
        if all[index].len() == 4 {
            break;
        }
        for part in ["a", "b", "ab", "ac", "cb", "c"] {
            all.push([&all[index][..], &[part]].concat());
        }
    }
    all.split_off(1)
}

#[test]
fn a_pattern_is_hidden_when_earlier_ones_take_all_its_tags() {
    let hidden = |texts: &[&str]| set(texts).hidden().into_keys().collect::<Vec<_>>();
    assert_eq!(hidden(&["a.**", "a.b", "a", "ab"]), [1, 2]);
    assert_eq!(hidden(&["a", "b", "{a,b}"]), [2]);
    assert_eq!(hidden(&["/.*/", "**"]), [1]);
    assert!(hidden(&["a.b", "a.*", "a.**", "**"]).is_empty());
    let mut many: Vec<String> = (0..1000).map(|n| format!("tenant{n}.**")).collect();
    many.push("tenant7.web".into());
    assert_eq!(set(&many).hidden(), [(1000, Some(7))].into());
}

proptest! {
    #![proptest_config(common::seeded())]

    #[test]
    fn matching_and_hiding_agree_with_the_plain_matcher(patterns in patterns()) {
        let set = set(&patterns.iter().map(|parts| parts.join(".")).collect::<Vec<_>>());
        let mut hidden: Vec<usize> = (0..patterns.len()).collect();
        for tag in tags() {
            let expected: Vec<usize> =
                (0..patterns.len()).filter(|&index| fits(&patterns[index], &tag)).collect();
            prop_assert_eq!(&set.matches(&tag.join(".")), &expected, "{:?}", tag);
            hidden.retain(|index| expected.first() != Some(index));
        }
        // A longer tag, or one with an empty part, may still reach what these did not.
        prop_assert!(set.hidden().keys().all(|index| hidden.contains(index)));
    }

    #[test]
    fn any_text_is_refused_or_can_be_matched_and_then_hides_itself(text in "[ab.*{},/\\\\( é]{0,12}") {
        if text.parse::<Pattern>().is_ok() {
            prop_assert!(set(&[&text, &text]).hidden().contains_key(&1));
        }
    }

    #[test]
    fn escaped_text_fits_only_itself(tag in "[ -~é]{0,20}[!-~]", other in "[ -~]{1,3}") {
        let set = set(&[tag.chars().flat_map(|character| ['\\', character]).collect::<String>()]);
        prop_assert_eq!(set.matches(&tag), [0]);
        prop_assert!(set.matches(&(tag + &other)).is_empty());
    }
}
