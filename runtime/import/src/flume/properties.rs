//! Reads Java properties, and sorts one agent's into a section for each component.

use crate::section::{Origin, Place, Section, Setting};
use anyhow::{Context, Result, bail};
use std::collections::BTreeSet;
use std::path::Path;

const KINDS: [&str; 4] = ["sources", "channels", "sinks", "sinkgroups"];

pub fn read(path: &Path, text: &str, agent: Option<&str>) -> Result<Section> {
    let place = Place { file: path.to_string_lossy().into(), line: 1 };
    let mut root = Section { place, ..Section::default() };
    let settings = settings(&root.place, text)?;
    let agent_of = |setting: &Setting| {
        let mut parts = setting.key.split('.');
        let agent = parts.next()?.to_owned();
        KINDS.contains(&parts.next()?).then_some(agent)
    };
    let agents: BTreeSet<String> = settings.iter().filter_map(agent_of).collect();
    let agent = match (agent, agents.first()) {
        (Some(name), _) if agents.contains(name) => name,
        (None, Some(only)) if agents.len() == 1 => only,
        _ => {
            let names = Vec::from_iter(agents.iter().cloned()).join(", ");
            bail!("choose one of the agents in {} with --agent: {names}", path.display());
        }
    };
    for mut setting in settings {
        let key = setting.key.clone();
        match (agent_of(&setting), &key.splitn(4, '.').collect::<Vec<_>>()[..]) {
            (Some(other), _) if other != agent => {}
            (Some(_), [_, kind]) => root.settings.push(Setting { key: (*kind).into(), ..setting }),
            (Some(_), [_, kind, name, rest]) => {
                let mut section = component(&mut root, kind, name, &setting.place);
                setting.key = (*rest).into();
                if let ["interceptors", name, rest] = rest.splitn(3, '.').collect::<Vec<_>>()[..] {
                    section = component(section, "interceptors", name, &setting.place);
                    setting.key = rest.into();
                }
                section.settings.push(setting);
            }
            _ => {
                let stray = Section { place: setting.place, ..Section::default() };
                stray.leave_out(format!("`{key}` is no property of a source, channel or sink: delete the line, or start it with #"));
                root.children.push(stray);
            }
        }
    }
    Ok(root)
}

fn component<'a>(
    parent: &'a mut Section,
    kind: &str,
    name: &str,
    place: &Place,
) -> &'a mut Section {
    let known = parent.children.iter().rposition(|own| own.name == kind && own.argument == name);
    let at = known.unwrap_or_else(|| {
        let (name, argument, place) = (kind.into(), name.into(), place.clone());
        parent.children.push(Section { name, argument, place, ..Section::default() });
        parent.children.len() - 1
    });
    &mut parent.children[at]
}

fn settings(start: &Place, text: &str) -> Result<Vec<Setting>> {
    let (mut settings, mut lines) = (Vec::new(), text.lines().map(str::trim_start).zip(1..));
    while let Some((first, number)) = lines.next() {
        if first.is_empty() || first.starts_with(['#', '!']) {
            continue;
        }
        let mut line = first.to_owned();
        while (line.len() - line.trim_end_matches('\\').len()) % 2 == 1 {
            line.pop();
            line += lines.next().map_or("", |(next, _)| next);
        }
        let mut is_escaped = false;
        let end = line.find(|c: char| {
            let ends = !is_escaped && "=: \t".contains(c);
            is_escaped = !is_escaped && c == '\\';
            ends
        });
        let (key, rest) = line.split_at(end.unwrap_or(line.len()));
        let rest = rest.trim_start();
        let value = rest.strip_prefix(['=', ':']).unwrap_or(rest);
        let place = Place { line: number, ..start.clone() };
        let read =
            |text| unescaped(text).with_context(|| format!("{place}: `\\u` needs four hex digits"));
        let (key, text) = (read(key)?, read(value)?.trim_matches(|c: char| c <= ' ').to_owned());
        let name = text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
        let name = name.map(|name| name.strip_prefix("env:").unwrap_or(name));
        let origin = match name.filter(|name| !name.contains(['}', ':'])) {
            _ if key.ends_with("replaceString") => Origin::Written,
            Some(name) => Origin::Variable(name.into()),
            None if text.contains("${") => Origin::Computed,
            None => Origin::Written,
        };
        // Flume skips a property with no value.
        if !text.is_empty() || !key.contains('.') {
            settings.push(Setting { key, text, origin, place, ..Setting::default() });
        }
    }
    Ok(settings)
}

fn unescaped(text: &str) -> Option<String> {
    let (mut units, mut chars) = (Vec::new(), text.chars());
    while let Some(mut c) = chars.next() {
        if c == '\\' {
            c = match chars.next()? {
                'u' => {
                    let digit = |code: u32, _| Some(code << 4 | chars.next()?.to_digit(16)?);
                    units.push((0..4).try_fold(0, digit)? as u16);
                    continue;
                }
                't' => '\t',
                'n' => '\n',
                'r' => '\r',
                'f' => '\x0c',
                other => other,
            };
        }
        units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
    }
    Some(String::from_utf16_lossy(&units))
}
