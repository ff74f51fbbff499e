//! Ruby's and Java's regexes and time formats, as weir spells them.

use crate::section::Section;
use weir_event::time::{TimeReader, zone};

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Ruby,
    Java,
}

/// A setting's regex, or a remark on why it cannot be had.
pub fn regex(section: &Section, key: &str, text: &str, dialect: Dialect) -> Option<String> {
    let advice = |why| format!("the regex of `{key}` {why}: rewrite it, or use a module");
    translate(text, dialect).map_err(|why| section.omit(key, advice(why))).ok()
}

fn translate(text: &str, dialect: Dialect) -> Result<String, String> {
    let is_ruby = dialect == Dialect::Ruby;
    let slashed = text.strip_prefix('/').and_then(|rest| rest.rsplit_once('/'));
    let slashed = slashed.filter(|(_, flags)| is_ruby && flags.chars().all(|c| "imx".contains(c)));
    let (mut rest, flags) = slashed.unwrap_or((text, ""));
    let (mut out, mut flags, mut depth) = (String::new(), flags.replace('m', "s"), 0);
    let mut follows_quantifier = false;
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        let was_quantifier = std::mem::take(&mut follows_quantifier);
        match c {
            '\\' => rest = escape(rest, is_ruby, &mut out)?,
            '[' => {
                depth += 1;
                let negation = usize::from(rest.starts_with('^'));
                let (head, tail) =
                    rest.split_at(negation + usize::from(rest[negation..].starts_with(']')));
                out = out + "[" + head;
                rest = tail;
            }
            ']' if depth > 0 => {
                depth -= 1;
                out.push(c);
            }
            '~' if depth > 0 => out += r"\~",
            _ if depth > 0 => out.push(c),
            '(' if ["?=", "?!", "?<=", "?<!"].iter().any(|start| rest.starts_with(start)) => {
                return Err("has a look-ahead or a look-behind".into());
            }
            '(' if rest.starts_with('?') => {
                let end = rest[1..].find(|c: char| !c.is_ascii_alphabetic() && c != '-');
                let (options, tail) = rest.split_at(end.map_or(rest.len(), |end| end + 1));
                // Ruby's `m` lets a dot take a line feed, and Java's `U` asks for Unicode classes.
                if options.contains('U') {
                    return Err("has the flag U".into());
                }
                out = out + "(" + &options.replace('m', if is_ruby { "s" } else { "m" });
                rest = tail;
            }
            '+' if was_quantifier => return Err("has a possessive quantifier".into()),
            '*' | '+' | '?' | '}' => {
                follows_quantifier = c != '}' || !is_ruby;
                out.push(c);
            }
            '{' if is_ruby && rest.starts_with(',') => out += "{0",
            '{' if !rest.starts_with(|c: char| c.is_ascii_digit()) => out += r"\{",
            '^' | '$' if is_ruby && !flags.contains('m') => {
                flags.push('m');
                out.push(c);
            }
            _ => out.push(c),
        }
    }
    let out = if flags.is_empty() { out } else { format!("(?{flags}){out}") };
    match regex::Regex::new(&out) {
        Ok(_) => Ok(out),
        Err(error) => {
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Err(format!("is not one that weir reads ({cause})"))
        }
    }
}

/// Writes the escape that `text` starts with, and returns the rest. Classes such as `\d` are ASCII
/// in both dialects.
fn escape<'a>(text: &'a str, is_ruby: bool, out: &mut String) -> Result<&'a str, String> {
    let c = text.chars().next().ok_or("ends in a backslash")?;
    let rest = &text[c.len_utf8()..];
    let class = match c.to_ascii_lowercase() {
        'd' => "0-9",
        'w' => "0-9A-Za-z_",
        's' => r"\x20\t-\r",
        'h' if is_ruby => "0-9A-Fa-f",
        'h' => r"\t\p{Zs}",
        'v' if !is_ruby => r"\n-\r\x85\u2028\u2029",
        _ => "",
    };
    let not = if c.is_ascii_uppercase() { "^" } else { "" };
    match c {
        _ if !class.is_empty() => *out += &format!("[{not}{class}]"),
        '1'..='9' | 'k' => return Err("has a back-reference".into()),
        'Z' => *out += r"(?:\n?\z)",
        'e' => *out += r"\x1b",
        'Q' if !is_ruby => {
            let (quoted, rest) = rest.split_once(r"\E").unwrap_or((rest, ""));
            *out += &regex::escape(quoted);
            return Ok(rest);
        }
        'p' | 'P' | 'x'
            if let Some((name, rest)) =
                rest.strip_prefix('{').and_then(|rest| rest.split_once('}')) =>
        {
            let posix =
                "Lower Upper ASCII Alpha Digit Alnum Punct Graph Print Blank Cntrl XDigit Space";
            *out += &match posix.split(' ').find(|own| *own == name && !is_ruby) {
                Some(name) => format!("[{not}[:{}:]]", name.to_lowercase()),
                None => format!("\\{c}{{{name}}}"),
            };
            return Ok(rest);
        }
        '<' | '>' | '/' | '"' => out.push(c),
        _ if c.is_ascii() => out.extend(['\\', c]),
        _ => out.push(c),
    }
    Ok(rest)
}

/// Java's replacement text, in which `\` escapes and `$1x` is a group and a letter. `None` if Java
/// would refuse it.
pub fn java_replacement(text: &str, groups: usize) -> Option<String> {
    let (mut out, mut chars) = (String::new(), text.chars().peekable());
    while let Some(c) = chars.next() {
        match c {
            '\\' => out += &chars.next().map(String::from).unwrap_or_default().replace('$', "$$"),
            '$' if let Some(first) = chars.peek().and_then(|c| c.to_digit(10)) => {
                let mut group = first as usize;
                chars.next();
                while let Some(digit) = chars.peek().and_then(|c| c.to_digit(10))
                    && group * 10 + (digit as usize) < groups
                {
                    group = group * 10 + digit as usize;
                    chars.next();
                }
                out += &format!("${{{group}}}");
            }
            '$' if chars.peek() != Some(&'{') => return None,
            _ => out.push(c),
        }
    }
    Some(out)
}

/// Ruby's `strptime` format.
pub fn ruby_time(format: &str) -> Option<String> {
    let fractions = ["%L", "%N", "%3N", "%6N", "%9N"];
    readable(fractions.iter().fold(format.to_owned(), |format, own| format.replace(own, "%f")))
}

/// A pattern of Joda-Time.
pub fn joda_time(mut pattern: &str) -> Option<String> {
    let mut out = String::new();
    while let Some(c) = pattern.chars().next() {
        if c == '\'' {
            let (quoted, rest) = pattern[1..].split_once('\'')?;
            out += &if quoted.is_empty() { "'".into() } else { quoted.replace('%', "%%") };
            pattern = rest;
            continue;
        }
        let rest = pattern.trim_start_matches(c);
        let run = &pattern[..pattern.len() - rest.len()];
        let plain = run.replace('%', "%%");
        out += match (c, run.len()) {
            ('y' | 'Y', 2) => "%y",
            ('y' | 'Y', _) => "%Y",
            ('M', 1 | 2) => "%m",
            ('M', 3) => "%b",
            ('M', _) => "%B",
            ('d', _) => "%d",
            ('D', _) => "%j",
            ('E', 1..=3) => "%a",
            ('E', _) => "%A",
            ('H', _) => "%H",
            ('h', _) => "%I",
            ('a', _) => "%p",
            ('m', _) => "%M",
            ('s', _) => "%S",
            ('S', _) => "%f",
            ('Z', 1) => "%z",
            ('Z', 2) => "%:z",
            _ if c.is_ascii_alphabetic() => return None,
            _ => plain.as_str(),
        };
        pattern = rest;
    }
    readable(out)
}

fn readable(format: String) -> Option<String> {
    TimeReader::with_format(zone("UTC").ok()?, &format).ok().map(|_| format)
}
