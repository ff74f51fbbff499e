//! Fluentd's tag patterns, by translation to regular expressions.

use regex::bytes::{Regex, RegexSet, RegexSetBuilder};
use regex_automata::hybrid::dfa::DFA;
use regex_automata::util::{start, syntax};
use regex_automata::{Anchored, MatchKind};
use std::collections::{BTreeMap, HashSet};
use std::str::FromStr;

const ANYTHING: &str = "(?s-u:.)*";
/// What a tag can be.
const TAG: &str = r"\A[^\x00-\x1f\x7f-\x9f]*\z";
/// The search for hidden patterns gives up past this many states.
const MOST_STATES: usize = 50_000;

/// Alternatives such as `web.** app.{a,b}`, and those that are excluded from them.
#[derive(Clone, Debug)]
pub struct Pattern {
    include: String,
    exclude: Option<String>,
}

impl Pattern {
    /// The tags that fit this pattern and not the other.
    pub fn excluding(self, other: Pattern) -> Pattern {
        Pattern { exclude: Some(other.include), ..self }
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Pattern, String> {
        let mut alternatives = Vec::new();
        let mut rest = if text.trim().is_empty() { "**" } else { text.trim() };
        while !rest.is_empty() {
            let (word, after) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
            rest = match word.strip_prefix('/').and_then(|word| word.strip_suffix('/')) {
                Some(regex) => {
                    Regex::new(regex).map_err(|error| {
                        format!("{error}\nTo leave tags out, add exclude=\"PATTERN\".")
                    })?;
                    alternatives.push(format!("(?:{regex})"));
                    after
                }
                None => {
                    let (regex, after) = glob(rest)?;
                    alternatives.push(regex);
                    after
                }
            }
            .trim_start();
        }
        let include = format!(r"\A(?:{})\z", alternatives.join("|"));
        // Here the error has a line, which it would not have once the pattern is in a set.
        syntax::parse_with(&include, &syntax::Config::new().utf8(false))
            .map_err(|_| "this pattern is nested too deeply, or its regexes do not go together")?;
        Ok(Pattern { include, exclude: None })
    }
}

/// Translates one alternative, and returns what follows it.
fn glob(mut rest: &str) -> Result<(String, &str), String> {
    let mut regex = String::new();
    let mut open = 0;
    while let Some(character) = rest.chars().next() {
        let ends_a_part = |after: &str| {
            after.chars().next().is_none_or(|next| {
                next == '.' || next.is_whitespace() || open > 0 && matches!(next, ',' | '}')
            })
        };
        let mut len = character.len_utf8();
        match character {
            '.' if rest.strip_prefix(".**").is_some_and(ends_a_part) => {
                regex += &format!(r"(?:\.{ANYTHING})?");
                len = 3;
            }
            '*' if rest.starts_with("**.") => {
                regex += &format!(r"(?:{ANYTHING}\.|\A)");
                len = 3;
            }
            '*' if rest.starts_with("**") => {
                regex += ANYTHING;
                len = 2;
            }
            '*' => regex += "(?-u:[^.])*",
            '{' => {
                regex += "(?:";
                open += 1;
            }
            ',' if open > 0 => regex += "|",
            '}' if open > 0 => {
                regex += ")";
                open -= 1;
            }
            '}' => return Err("this pattern has a `}` with no `{`".into()),
            '\\' => {
                let literal = rest[1..].chars().next().ok_or("this pattern ends in `\\`")?;
                len += literal.len_utf8();
                regex += &regex::escape(&rest[1..len]);
            }
            _ if character.is_whitespace() && open == 0 => break,
            _ if character.is_whitespace() => {}
            _ => regex += &regex::escape(&rest[..len]),
        }
        rest = &rest[len..];
    }
    if open > 0 { Err("this pattern has a `{` with no `}`".into()) } else { Ok((regex, rest)) }
}

/// An ordered list of patterns, all tried in one pass over a tag.
#[derive(Clone, Debug)]
pub struct PatternSet {
    /// Each pattern's `include`, in order, and then the `exclude`s.
    regexes: RegexSet,
    /// For each pattern, where its `exclude` is in the set.
    excludes: Vec<Option<usize>>,
}

impl PatternSet {
    pub fn new<'a>(patterns: impl IntoIterator<Item = &'a Pattern>) -> Result<PatternSet, String> {
        let patterns: Vec<_> = patterns.into_iter().collect();
        let mut sources: Vec<&str> = patterns.iter().map(|pattern| &*pattern.include).collect();
        let mut excludes = Vec::new();
        for pattern in patterns {
            excludes.push(pattern.exclude.as_ref().map(|_| sources.len()));
            sources.extend(pattern.exclude.as_deref());
        }
        let regexes = RegexSetBuilder::new(sources).size_limit(256 << 20).build();
        Ok(PatternSet { regexes: regexes.map_err(|error| error.to_string())?, excludes })
    }

    /// The indexes of the patterns that the tag fits, in order.
    pub fn matches(&self, tag: &str) -> Vec<usize> {
        self.fitting(&self.regexes.matches(tag.as_bytes()).into_iter().collect::<Vec<_>>())
            .collect()
    }

    fn fitting(&self, matched: &[usize]) -> impl Iterator<Item = usize> {
        matched.iter().copied().filter(|&index| match self.excludes.get(index) {
            Some(Some(exclude)) => !matched.contains(exclude),
            Some(None) => true,
            None => false,
        })
    }

    /// The patterns that are never the first to fit, whatever the tag. Each comes with an earlier
    /// one that takes tags from it, unless it fits no tag at all. A set too intricate to search
    /// has none.
    pub fn hidden(&self) -> BTreeMap<usize, Option<usize>> {
        self.search_hidden().unwrap_or_default()
    }

    /// Walks the automaton of the whole set, and notes which pattern wins in each state.
    fn search_hidden(&self) -> Option<BTreeMap<usize, Option<usize>>> {
        let regexes: Vec<&str> =
            self.regexes.patterns().iter().map(String::as_str).chain([TAG]).collect();
        let config = DFA::config()
            .match_kind(MatchKind::All)
            .cache_capacity(64 << 20)
            .minimum_cache_clear_count(Some(0));
        let dfa = DFA::builder()
            .configure(config)
            .syntax(syntax::Config::new().utf8(false))
            .build_many(&regexes)
            .ok()?;
        let cache = &mut dfa.create_cache();
        let first = dfa.start_state(cache, &start::Config::new().anchored(Anchored::Yes)).ok()?;
        let (mut seen, mut waiting) = (HashSet::from([first]), vec![first]);
        let mut hidden: BTreeMap<_, _> =
            (0..self.excludes.len()).map(|index| (index, None)).collect();
        while let Some(state) = waiting.pop().filter(|_| !hidden.is_empty()) {
            let end = dfa.next_eoi_state(cache, state).ok()?;
            if end.is_match() {
                let matched: Vec<usize> = (0..dfa.match_len(cache, end))
                    .map(|index| dfa.match_pattern(cache, end, index).as_usize())
                    .collect();
                let is_tag = matched.contains(&(regexes.len() - 1));
                if let Some(winner) = self.fitting(&matched).min().filter(|_| is_tag) {
                    hidden.remove(&winner);
                    for loser in self.fitting(&matched) {
                        hidden.entry(loser).and_modify(|by| *by = Some(winner));
                    }
                }
            }
            for byte in dfa.byte_classes().representatives(..).filter_map(|unit| unit.as_u8()) {
                let next = dfa.next_state(cache, state, byte).ok()?;
                if !next.is_dead() && seen.insert(next) {
                    waiting.push(next);
                }
            }
            if seen.len() > MOST_STATES {
                return None;
            }
        }
        Some(hidden)
    }
}
