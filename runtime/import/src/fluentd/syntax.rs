//! Reads Fluentd's directives, with the files that they include.

use crate::section::{Origin, Place, Section, Setting};
use anyhow::{Result, anyhow, bail};
use std::path::{Path, PathBuf};

/// Of sections and included files together.
const DEEPEST: usize = 32;

pub fn read(path: &Path, text: &str) -> Result<Section> {
    let mut root = Section::default();
    let mut reader = Reader::new(path, text);
    root.place = reader.place.clone();
    reader.body(&mut root, None, &[path.canonicalize().unwrap_or_default()], 0)?;
    Ok(root)
}

struct Reader<'a> {
    path: &'a Path,
    rest: &'a str,
    place: Place,
}

impl<'a> Reader<'a> {
    fn new(path: &'a Path, rest: &'a str) -> Reader<'a> {
        Reader { path, rest, place: Place { file: path.to_string_lossy().into(), line: 1 } }
    }

    fn take(&mut self, len: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(len);
        self.place.line += taken.matches('\n').count();
        self.rest = rest;
        taken
    }

    fn until(&mut self, ends: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(ends).unwrap_or(self.rest.len()))
    }

    fn line_end(&mut self) -> Result<()> {
        let rest = self.until(|c| c == '\n').trim();
        if !rest.is_empty() && !rest.starts_with('#') {
            bail!("{}: the line should end before `{rest}`", self.place);
        }
        Ok(())
    }

    /// Reads up to the end tag `end`, or else to the end of the file.
    fn body(
        &mut self,
        section: &mut Section,
        end: Option<&str>,
        files: &[PathBuf],
        depth: usize,
    ) -> Result<()> {
        if depth > DEEPEST {
            bail!("{}: sections and includes are nested more than {DEEPEST} deep", self.place);
        }
        loop {
            self.until(|c| !c.is_whitespace());
            let place = self.place.clone();
            if self.rest.is_empty() {
                return match end {
                    Some(name) => bail!("{}: <{name}> has no </{name}>", section.place),
                    None => Ok(()),
                };
            } else if self.rest.starts_with('#') {
                self.line_end()?;
            } else if self.rest.starts_with('<') {
                let tag = self.until(|c| c == '>' || c == '\n')[1..].trim();
                if !self.rest.starts_with('>') {
                    bail!("{place}: `<{tag}` has no `>`");
                }
                self.take(1);
                self.line_end()?;
                if let Some(name) = tag.strip_prefix('/') {
                    if end != Some(name) {
                        bail!("{place}: </{name}> closes no section");
                    }
                    return Ok(());
                }
                let (name, argument) = tag.split_once(char::is_whitespace).unwrap_or((tag, ""));
                let argument = argument.trim().trim_matches(['"', '\'']).into();
                let mut child =
                    Section { name: name.into(), argument, place, ..Section::default() };
                self.body(&mut child, Some(name), files, depth + 1)?;
                section.children.push(child);
            } else {
                let key = self.until(char::is_whitespace);
                self.until(|c| c != ' ' && c != '\t');
                let (text, origin) = self.value().map_err(|error| anyhow!("{place}: {error}"))?;
                self.line_end()?;
                let is_root = section.name.is_empty();
                let is_include = key == "@include" || key == "include" && is_root;
                let setting =
                    Setting { key: key.into(), text, origin, place, ..Setting::default() };
                if is_include {
                    self.include(setting, section, files, depth)?;
                } else {
                    section.settings.push(setting);
                }
            }
        }
    }

    fn include(
        &self,
        setting: Setting,
        section: &mut Section,
        files: &[PathBuf],
        depth: usize,
    ) -> Result<()> {
        let Setting { text, place, .. } = &setting;
        let name = text.strip_prefix("file://").unwrap_or(text);
        let folder = self.path.parent().unwrap_or(Path::new("")).to_string_lossy();
        let pattern = Path::new(&glob::Pattern::escape(&folder)).join(name);
        let options =
            glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let found = glob::glob_with(&pattern.to_string_lossy(), options)
            .map_err(|error| anyhow!("{place}: {error}"))?;
        let paths =
            found.collect::<Result<Vec<_>, _>>().map_err(|error| anyhow!("{place}: {error}"))?;
        if paths.is_empty() {
            let skipped = Section { place: place.clone(), ..Section::default() };
            skipped.leave_out(format!(
                "no file here fits `{text}`: put any that should in place, and import again"
            ));
            section.children.push(skipped);
        }
        for path in paths {
            let real = path.canonicalize().unwrap_or_default();
            if files.contains(&real) {
                bail!("{place}: {} includes itself", path.display());
            }
            let text = crate::read(&path).map_err(|error| anyhow!("{place}: {error:#}"))?;
            Reader::new(&path, &text).body(section, None, &[files, &[real]].concat(), depth + 1)?;
        }
        Ok(())
    }

    fn value(&mut self) -> Result<(String, Origin)> {
        match self.rest.chars().next() {
            Some(quote @ ('"' | '\'')) => self.quoted(quote),
            Some('[' | '{') if let Some(json) = self.json() => {
                let origin = if json.contains("#{") { Origin::Computed } else { Origin::Written };
                Ok((json, origin))
            }
            // That is how versions before 0.12 read a bracket that starts no JSON.
            _ => {
                let line = self.until(|c| c == '\n');
                let comment = [" #", "\t#"].iter().filter_map(|mark| line.find(mark)).min();
                let end = if line.starts_with('#') { 0 } else { comment.unwrap_or(line.len()) };
                Ok((line[..end].trim_end().into(), Origin::Written))
            }
        }
    }

    /// An array or a map, which may span lines that end in comments.
    fn json(&mut self) -> Option<String> {
        let (mut text, mut depth) = (String::new(), 0);
        let (mut in_string, mut in_comment, mut is_escaped) = (false, false, false);
        for (at, c) in self.rest.char_indices() {
            match c {
                '\n' if in_string => return None,
                '\n' => in_comment = false,
                _ if in_comment => continue,
                _ if is_escaped => is_escaped = false,
                '\\' => is_escaped = true,
                '"' => in_string = !in_string,
                _ if in_string => {}
                '#' => {
                    in_comment = true;
                    continue;
                }
                '[' | '{' => depth += 1,
                ']' | '}' => depth -= 1,
                _ => {}
            }
            text.push(c);
            if depth == 0 {
                let json: serde_json::Value = serde_json::from_str(&text).ok()?;
                self.take(at + 1);
                return Some(json.to_string());
            }
        }
        None
    }

    fn quoted(&mut self, quote: char) -> Result<(String, Origin)> {
        let (mut text, mut has_code, mut braces) = (String::new(), false, 0);
        let all = self.rest;
        let mut chars = all.char_indices().skip(1).peekable();
        while let Some((at, c)) = chars.next() {
            match c {
                '#' if quote == '"' && chars.peek().is_some_and(|(_, next)| *next == '{') => {
                    chars.next();
                    (has_code, braces) = (true, braces + 1);
                    text += "#{";
                }
                _ if braces > 0 => {
                    braces += i32::from(c == '{') - i32::from(c == '}');
                    text.push(c);
                }
                '\\' => match (chars.next().map_or('\n', |(_, next)| next), quote) {
                    (next @ ('\'' | '\\'), _) => text.push(next),
                    (next, '\'') => text.extend([c, next]),
                    ('\n', _) => {}
                    ('n', _) => text.push('\n'),
                    ('r', _) => text.push('\r'),
                    ('t', _) => text.push('\t'),
                    ('f', _) => text.push('\x0c'),
                    ('b', _) => text.push('\x08'),
                    ('0', _) => text.push('\0'),
                    (next, _) if next.is_ascii_alphanumeric() => {
                        bail!("`\\{next}` is no escape in double quotes")
                    }
                    (next, _) => text.push(next),
                },
                _ if c == quote => {
                    self.take(at + 1);
                    let origin = match variable(&text) {
                        _ if !has_code => Origin::Written,
                        Some(name) => Origin::Variable(name.into()),
                        None => Origin::Computed,
                    };
                    return Ok((text, origin));
                }
                '\n' if quote == '\'' => break,
                _ => text.push(c),
            }
        }
        bail!("the quote is never closed")
    }
}

/// The name in `#{ENV['NAME']}`.
fn variable(text: &str) -> Option<&str> {
    let name = text.strip_prefix("#{ENV[")?.strip_suffix("]}")?.trim_matches(['"', '\'']);
    name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_').then_some(name)
}
