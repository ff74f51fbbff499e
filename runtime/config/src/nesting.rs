//! A first pass over a file, for what would make the KDL parser run out of stack or of time. That
//! calls itself for each `{`, each `*` or `/` in a comment, and each character that it skips after
//! an error.

/// How deep braces may nest, and how deep files may include each other.
pub const DEEPEST: usize = 128;
/// What a `/-{` counts for. Each one within another doubles the parser's time.
const COMMENTED_OUT: usize = 16;

/// What is wrong at an offset.
#[derive(Debug, PartialEq, Eq)]
pub enum Fault {
    TooDeep(usize),
    StrayBrace(usize),
    OpenComment(usize),
}

/// The text in pieces that each hold whole top-level nodes, and are about `size` long if they can be.
/// There are spaces inside its `/* */` comments, so that all else stays at its offset.
pub fn pieces(text: &str, size: usize) -> Result<Vec<String>, Fault> {
    let (mut bytes, mut at) = (text.as_bytes().to_vec(), 0);
    let (mut depths, mut is_slashed) = (Vec::new(), false);
    let (mut cuts, mut is_continued) = (vec![0], false);
    while let Some(next) = text[at..].chars().next() {
        let rest = &text[at..];
        if rest.starts_with("/*") {
            let len = comment_len(rest.as_bytes()).ok_or(Fault::OpenComment(at))?;
            bytes[at + 2..at + len - 2].fill(b' ');
            at += len;
            continue;
        }
        let len = match next {
            '/' if rest.starts_with("//") => rest.find(is_newline).unwrap_or(rest.len()),
            '/' if rest.starts_with("/-") => 2,
            '"' | '#' => string_len(rest),
            '{' => {
                let depth =
                    depths.last().unwrap_or(&0) + if is_slashed { COMMENTED_OUT } else { 1 };
                if depth > DEEPEST {
                    return Err(Fault::TooDeep(at));
                }
                depths.push(depth);
                1
            }
            '}' => depths.pop().map(|_| 1).ok_or(Fault::StrayBrace(at))?,
            _ => next.len_utf8(),
        };
        let is_space = next.is_whitespace() || next == '\\' || rest.starts_with("//");
        is_slashed = rest.starts_with("/-") || is_slashed && is_space;
        at += len;
        let ends_node = next == '\n' && depths.is_empty() && !is_slashed && !is_continued;
        if ends_node && cuts.last().is_some_and(|last| at - last >= size) {
            cuts.push(at);
        }
        is_continued = next == '\\' || is_continued && is_space && next != '\n';
    }
    cuts.push(text.len());
    let flat = String::from_utf8(bytes).expect("only whole characters are replaced");
    Ok(cuts.windows(2).map(|ends| flat[ends[0]..ends[1]].to_owned()).collect())
}

fn is_newline(next: char) -> bool {
    matches!(next, '\n'..='\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// Of the comment that the text starts with, if that ends.
fn comment_len(text: &[u8]) -> Option<usize> {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 {
        match text.get(at..at + 2)? {
            b"/*" => (depth, at) = (depth + 1, at + 2),
            b"*/" => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
    Some(at)
}

/// Of the string that the text starts with, or of the `#`s of a keyword.
fn string_len(text: &str) -> usize {
    let hashes = text.len() - text.trim_start_matches('#').len();
    let Some(quote) = ["\"\"\"", "\""].into_iter().find(|it| text[hashes..].starts_with(it)) else {
        return hashes;
    };
    let (end, mut at) = (format!("{quote}{}", &text[..hashes]), hashes + quote.len());
    while let Some(next) = text[at..].chars().next() {
        if text[at..].starts_with(&end) {
            return at + end.len();
        } else if is_newline(next) && quote.len() == 1 {
            break;
        }
        at += next.len_utf8();
        if next == '\\' && hashes == 0 {
            // It takes one character, or all the white space that follows.
            let space = text[at..].len() - text[at..].trim_start().len();
            at += space.max(text[at..].chars().next().map_or(0, char::len_utf8));
        }
    }
    at
}

#[cfg(test)]
mod tests {
    use super::*;
    use kdl::KdlDocument;

    fn meaning(text: &str) -> Option<String> {
        let mut document = KdlDocument::parse_v2(text).ok()?;
        document.clear_format_recursive();
        Some(document.nodes().iter().map(|node| format!("{node}\n")).collect())
    }

    #[test]
    fn whatever_is_valid_keeps_its_meaning() {
        let parts = [
            "a ", "b ", "é ", "{", "}", "\n", "\n", ";", "\"", "\"", "#\"", "\"#", "\"\"\"\n",
            "\n\"\"\"", "#", "\\", "\\\n", "/*", "*/", "//", "/-", "#true ", "\"/*\" ", " ",
        ];
        let (mut seed, mut valid) = (7_u64, 0);
        let mut random = |below: usize| {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (seed >> 33) as usize % below
        };
        for _ in 0..20_000 {
            let rest: String = (0..random(8)).map(|_| parts[random(parts.len())]).collect();
            let text = format!("node {rest}");
            let cut = pieces(&text, 0);
            if let Some(expected) = meaning(&text) {
                let joined = cut.ok().and_then(|cut| cut.iter().map(|it| meaning(it)).collect());
                assert_eq!(joined, Some(expected), "{text:?}");
                valid += 1;
            }
        }
        assert!(valid > 2000, "only {valid} were valid");
    }
}
