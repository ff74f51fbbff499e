//! Finds the tails that would read what their own events make weir write, without end.
//!
//! It refuses only what is sure to loop. A tag that the files decide, or a filter that may drop or
//! retag an event, gets the benefit of the doubt.

use std::collections::HashMap;
use std::path::PathBuf;
use weir_config::{Component, Config, Errors, FromNode};
use weir_event::{Destination, Tag, Template, Time};
use weir_sources::Reader;

/// The built-in filters that pass every event under its own tag.
const HARMLESS: [&str; 7] =
    ["host", "mask", "regex-extractor", "search-replace", "static", "timestamp", "uuid"];
/// One name of each kind of file that grows in a data folder.
const DATA_FILES: [&str; 3] = ["journal.0", "journal.1", "queues/1/0-0.seg"];
const MOST_REROUTES: usize = 8;

pub fn find(config: &Config, readers: &[(&Component, &dyn Reader)], errors: &mut Errors) {
    let tails: Vec<_> = readers.iter().filter(|(it, _)| it.name() == Some("tail")).collect();
    // For each tail, the outputs that it feeds, each with a tail that reads that one's file.
    let mut feeds: HashMap<usize, Vec<(&Component, usize)>> = HashMap::new();
    for (index, (tail, reader)) in tails.iter().enumerate() {
        if DATA_FILES.iter().any(|name| reader.reads(&config.data_dir.join(name))) {
            let folder = config.data_dir.display();
            errors.keep::<()>(Err(tail
                .place()
                .error("this tail would read weir's own data folder, without end")
                .help(format!("narrow its `path`, or add: exclude \"{folder}/**\""))));
        }
        for (output, path) in files_of(config, tail) {
            let reading = tails
                .iter()
                .enumerate()
                .filter(|(_, (other, reader))| reader.reads(&path) && can_parse(other, output));
            feeds.entry(index).or_default().extend(reading.map(|(next, _)| (output, next)));
        }
    }
    for (index, (tail, _)) in tails.iter().enumerate() {
        let (mut seen, mut agenda) = (vec![false; tails.len()], vec![index]);
        while let Some(from) = agenda.pop() {
            let edges = feeds.get(&from).map_or(&[][..], Vec::as_slice);
            if let Some((output, _)) = edges.iter().find(|(_, next)| *next == index) {
                let place = output.place();
                errors.keep::<()>(Err(tail
                    .place()
                    .error(format!(
                        "this tail would read its own events again from the output at {place}, \
                         without end"
                    ))
                    .help("write that file to another folder, or leave it out with `exclude`")));
                break;
            }
            let fresh = edges.iter().filter(|(_, next)| !std::mem::replace(&mut seen[*next], true));
            agenda.extend(fresh.map(|(_, next)| *next));
        }
    }
}

fn text(component: &Component, option: &str) -> Option<String> {
    String::from_node(component.options.member(option)?).ok()
}

fn can_parse(tail: &Component, output: &Component) -> bool {
    match text(tail, "format").as_deref() {
        None | Some("text") => true,
        Some("json") => text(output, "format").is_none_or(|format| format == "json"),
        _ => false,
    }
}

fn are_harmless<'a>(mut filters: impl Iterator<Item = &'a Component>) -> bool {
    filters.all(|filter| filter.name().is_some_and(|name| HARMLESS.contains(&name)))
}

/// The file outputs that all of a tail's events reach, each with a file that it would write.
fn files_of<'a>(config: &'a Config, tail: &Component) -> Vec<(&'a Component, PathBuf)> {
    let own = config.sources.iter().filter(|source| source.component.id == tail.id);
    if !are_harmless(own.flat_map(|source| &source.filters)) {
        return Vec::new();
    }
    let mut agenda = vec![(text(tail, "tag").unwrap_or("tail".into()), 0)];
    let (mut files, mut seen) = (Vec::new(), Vec::new());
    while let Some((tag, reroutes)) = agenda.pop() {
        let Some((block, tag)) = block_of(config, &tag).filter(|_| !seen.contains(&tag)) else {
            continue;
        };
        for output in &config.blocks[block].outputs {
            match output.name() {
                Some("file") => files.extend(example(output, &tag).map(|path| (output, path))),
                Some("reroute") if reroutes + 1 < MOST_REROUTES => {
                    agenda.extend(text(output, "tag").map(|tag| (tag, reroutes + 1)))
                }
                _ => {}
            }
        }
        seen.push(tag.to_string());
    }
    files
}

/// The block through which the events with this tag pass whole, and a tag that they may have.
fn block_of(config: &Config, written: &str) -> Option<(usize, Tag)> {
    let fill = |part: &str| {
        let mut tag = String::new();
        let mut template: Template = written.replace('*', part).parse().ok()?;
        template.render((part, Time::now()), |_| None, Destination::Text, &mut tag);
        Some(Tag::lossy(&tag))
    };
    let (tag, is_literal) = (fill("a")?, !written.contains(['*', '%']));
    let block = *config.patterns.1.matches(&tag).first()?;
    // With a tag that varies, an earlier block or any filter may be meant for the file in question.
    let fits_any = || Some(block == 0 && config.patterns.1.matches(&fill("b.c")?).contains(&0));
    let top = match is_literal {
        true => config.patterns.0.matches(&tag),
        false => (0..config.filters.len()).collect(),
    };
    let filters = top.into_iter().map(|index| &config.filters[index].component);
    let is_whole = are_harmless(filters.chain(&config.blocks[block].filters));
    (is_whole && (is_literal || fits_any()?)).then_some((block, tag))
}

/// A file that the output would write for this tag, under the name that it ends up with.
fn example(output: &Component, tag: &str) -> Option<PathBuf> {
    let (mut template, mut path) = (text(output, "path")?.parse::<Template>().ok()?, String::new());
    template.render((tag, Time::now()), |_| None, Destination::Path, &mut path);
    let path: PathBuf = output.place().folder().join(path).components().collect();
    let has = |option| output.options.member(option);
    if has("gzip").is_some_and(|gzip| bool::from_node(gzip).unwrap_or(true)) {
        return None;
    } else if has("roll").or(has("in-use-suffix")).is_none() {
        return Some(path);
    }
    let number = Time::now().millis().to_string();
    Some(match path.extension() {
        Some(extension) => path.with_extension(number).with_added_extension(extension),
        None => path.with_added_extension(number),
    })
}
