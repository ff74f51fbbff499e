//! `allow-tags` and `tag`, for sources whose senders name their own tags.

use super::Peer;
use crate::collector::Stream;
use crate::shared_options::allowed_tags;
use std::sync::Arc;
use weir_config::Options;
use weir_event::record::Path;
use weir_event::{
    Batch, Builder, Destination, Label, Limits, Origin, PatternSet, Tag, Template, Time,
};

pub struct Tags {
    allowed: Option<PatternSet>,
    template: Option<Template>,
}

impl Tags {
    pub fn read(options: &mut Options) -> weir_config::Result<Tags> {
        let allowed = options.parse("allow-tags", allowed_tags)?;
        let template = options.parse("tag", |text| {
            text.parse::<Tag>()?;
            let mut template: Template = text.parse()?;
            let origin = Origin { source: String::new(), place: String::new() };
            match render(&mut template, "", &facts(origin, "", Some(""))) {
                (_, 0) => Ok::<_, String>(template),
                _ => Err("this tag can use only %{@tag}, %{client_name} and %{peer}".into()),
            }
        })?;
        Ok(Tags { allowed, template })
    }

    pub fn for_peer(&self, peer: &Peer) -> Tagger {
        let source = peer.server.context.stage.id.clone();
        let origin = Origin { source, place: peer.address.to_string() };
        let facts = facts(origin, &peer.address.ip().to_string(), peer.name.as_deref());
        Tagger { facts, template: self.template.clone() }
    }

    pub fn allows(&self, tag: &str) -> bool {
        self.allowed.as_ref().is_none_or(|allowed| !allowed.matches(tag).is_empty())
    }
}

/// One event, of all that a template may know about a sender. Its records play no part, so that
/// it cannot claim another's name in them.
fn facts(origin: Origin, peer: &str, name: Option<&str>) -> Batch {
    let mut builder = Builder::new(Limits::WIDEST);
    let mut draft = builder.draft();
    draft.field("peer", peer);
    draft.field("client_name", name);
    draft.finish(Time::default()).expect("two names are within the widest limits");
    builder.finish(Label::new(Tag::lossy(""), Arc::new(origin)))
}

/// The tag, and how many fields were missing.
fn render(template: &mut Template, sent: &str, facts: &Batch) -> (Tag, u64) {
    let (record, mut tag) = (facts.entries().next().map(|entry| entry.record()), String::new());
    let field = |path: &Path| record?.raw_at(path);
    let missing = template.render((sent, Time::now()), field, Destination::Text, &mut tag);
    (Tag::lossy(&tag), missing)
}

/// Labels one connection's events.
pub struct Tagger {
    facts: Batch,
    template: Option<Template>,
}

impl Tagger {
    /// The stream of the events that were sent with this tag.
    pub fn stream(&mut self, sent: &Tag) -> Stream {
        let tag = match &mut self.template {
            Some(template) => render(template, sent, &self.facts).0,
            None => sent.clone(),
        };
        Stream::labelled(Label::new(tag, self.facts.label.origin.clone()))
    }
}
