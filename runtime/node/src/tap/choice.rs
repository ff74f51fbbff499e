//! Which events a tap is for.

use super::{Side, TapOrder};
use crate::api::{Refusal, Role};
use crate::graph::{Graph, Job, Member};
use weir_event::{Pattern, PatternSet};

/// Lanes do the matching, so its cost is bounded.
const MOST_STAGES: usize = 64;
const LONGEST_PATTERN: usize = 256;

enum Name {
    Id(String),
    /// With `*` for any text.
    Pattern(String),
}

impl Name {
    fn fits(&self, id: &str) -> bool {
        match self {
            Name::Id(own) => own == id,
            Name::Pattern(pattern) => fits(pattern, id),
        }
    }
}

fn fits(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    middle.split('*').fold(inner, |text, piece| Some(text?.split_once(piece)?.1)).is_some()
}

pub struct Choice {
    pub tenant: Option<String>,
    names: Vec<Name>,
    tag: Option<PatternSet>,
    before: bool,
    after: bool,
}

/// The stages that have events to show.
fn visible<'a>(graph: &'a Graph, tenant: Option<&'a str>) -> impl Iterator<Item = &'a Member> {
    graph.members.iter().filter(move |member| {
        !matches!(member.job, Job::Router) && (tenant.is_none() || member.tenant_name() == tenant)
    })
}

impl Choice {
    /// `tenant` is the one that the call is confined to.
    pub fn new(graph: &Graph, order: &TapOrder, tenant: Option<String>) -> Result<Choice, Refusal> {
        let texts: Vec<&str> = order.stage.iter().flat_map(|all| all.split('\n')).collect();
        if texts.len() > MOST_STAGES {
            let why = format!("a tap takes up to {MOST_STAGES} stages: use a pattern");
            return Err(Refusal::new(400, why));
        }
        let ids = || visible(graph, tenant.as_deref()).map(|member| &member.stage.id);
        let name = |text: &str| {
            // A block's id is often a pattern of tags, with stars of its own.
            if ids().any(|id| id == text) {
                return Ok(Name::Id(text.into()));
            }
            short("stage", text)?;
            if ids().any(|id| fits(text, id)) {
                return Ok(Name::Pattern(text.into()));
            }
            Err(Refusal::new(404, format!("no stage fits `{text}`: `weir status` lists them")))
        };
        let names = texts.into_iter().map(name).collect::<Result<_, _>>()?;
        let tag = order.tag.as_deref().map(|text| tags(text, tenant.is_some())).transpose()?;
        Ok(Choice { tenant, names, tag, before: order.before, after: order.after || !order.before })
    }

    /// How many of the graph's stages it takes.
    pub fn count(&self, graph: &Graph) -> usize {
        visible(graph, self.tenant.as_deref()).filter(|member| self.has_stage(member)).count()
    }

    pub fn has_stage(&self, member: &Member) -> bool {
        self.names.is_empty() || self.names.iter().any(|name| name.fits(&member.stage.id))
    }

    /// Only a filter offers two sides.
    pub fn has_side(&self, member: &Member, side: Side) -> bool {
        member.role() != Role::Filter || if side == Side::In { self.before } else { self.after }
    }

    pub fn has_tag(&self, tag: &str) -> bool {
        self.tag.as_ref().is_none_or(|pattern| !pattern.matches(tag).is_empty())
    }
}

fn short(option: &str, pattern: &str) -> Result<(), Refusal> {
    if pattern.len() <= LONGEST_PATTERN {
        return Ok(());
    }
    Err(Refusal::new(400, format!("a pattern in `{option}` is up to {LONGEST_PATTERN} bytes")))
}

fn tags(text: &str, is_for_tenant: bool) -> Result<PatternSet, Refusal> {
    short("tag", text)?;
    // A few bytes of regex can take seconds to compile, and to match.
    if is_for_tenant && text.split_whitespace().any(is_regex) {
        return Err(Refusal::new(400, "a tap on a tenant takes no /regex/ in `tag`"));
    }
    let set = text.parse::<Pattern>().and_then(|pattern| PatternSet::new([&pattern]));
    set.map_err(|why| Refusal::new(400, format!("`tag` is not valid: {why}")))
}

fn is_regex(word: &str) -> bool {
    word.starts_with('/') && word.ends_with('/')
}

#[cfg(test)]
mod tests {
    use super::fits;

    /// Tries every way to fill each star.
    fn model(pattern: &str, text: &str) -> bool {
        match pattern.strip_prefix('*') {
            Some(rest) => (0..=text.len()).any(|at| model(rest, &text[at..])),
            None if pattern.is_empty() || text.is_empty() => pattern == text,
            None => pattern[..1] == text[..1] && model(&pattern[1..], &text[1..]),
        }
    }

    #[test]
    fn a_star_stands_for_any_text() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut word = || -> String {
            (0..random.usize(0..7)).map(|_| ['a', '/', '*'][random.usize(0..3)]).collect()
        };
        for _ in 0..20_000 {
            let (pattern, text) = (word(), word());
            assert_eq!(fits(&pattern, &text), model(&pattern, &text), "{pattern} on {text}");
        }
    }
}
