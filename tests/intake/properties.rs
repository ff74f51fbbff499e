//! Random input from a fixed seed, which `WEIR_TEST_SEED` changes.

use crate::{config, texts};
use fastrand::Rng;
use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};
use weir_event::format::{
    Container, Context, Format, Held, Joined, Joiner, Multiline, Parser, Rule,
};
use weir_event::time::{self, TimeReader};
use weir_event::{Builder, Limits, Time};
use weir_test_support::{Scratch, Value, json, setting};

const ROUNDS: usize = 3000;

fn rng() -> Rng {
    Rng::with_seed(setting("WEIR_TEST_SEED", 1))
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// Up to that many of the pieces that parsers care about.
fn awkward(rng: &mut Rng, most: usize) -> String {
    const PIECES: &[&str] = &[
        "a", "Z", "7", " ", "\t", "\"", "\\", "=", "[", "]", "] \"", " [", "-", ",", ":", "é",
        "😀", "\u{a0a}", "\\x", "\\u", "\u{1}", "HTTP/",
    ];
    (0..rng.usize(..=most)).map(|_| pick(rng, PIECES)).collect()
}

/// The text with some characters replaced, or cut short.
fn damaged(rng: &mut Rng, text: &str) -> String {
    let mut text = text.to_owned();
    for _ in 0..rng.usize(1..4) {
        let start = text.floor_char_boundary(rng.usize(..=text.len()));
        let end = text.floor_char_boundary(start + pick(rng, &[0, 1, 2, 5, 999]));
        text.replace_range(start..end, &awkward(rng, 2));
    }
    text
}

fn parse(format: Format, line: &str) -> Option<Value> {
    let mut parser = Parser::new(format, "time".into(), TimeReader::new(TimeZone::UTC));
    let mut builder = Builder::new(Limits::default());
    let result =
        parser.parse(line, Context { now: Time::now(), fields: &[], peer: None }, &mut builder);
    assert_eq!(builder.len(), usize::from(result.is_ok()), "{line}");
    Some(weir_event::json::to_text(builder.last()?.raw_record()).parse().unwrap())
}

#[test]
fn logfmt_gives_back_what_was_written_and_survives_damage() {
    let rng = &mut rng();
    for _ in 0..ROUNDS {
        let (mut line, mut record) = (String::new(), json!({}));
        for _ in 0..rng.usize(1..6) {
            let (key, value) = (pick(rng, &["a", "b.c", "é", "k-1", "@t"]), awkward(rng, 6));
            let is_bare = !value.contains([' ', '\t', '"']) && rng.bool();
            let written = if is_bare { value.clone() } else { json!(value).to_string() };
            line += &format!("{key}={written}{}", pick(rng, &[" ", "  ", "\t"]));
            record[key] = value.into();
        }
        assert_eq!(parse(Format::Logfmt, &line), Some(record), "{line}");
        parse(Format::Logfmt, &damaged(rng, &line));
    }
}

#[test]
fn no_client_s_text_can_move_the_fields_of_an_access_log() {
    let rng = &mut rng();
    for _ in 0..ROUNDS {
        let is_apache = rng.bool();
        let escape = |text: &str| -> String {
            let escape = |byte: u8| match byte {
                b'"' | b'\\' if is_apache => format!("\\{}", byte as char),
                b'"' | b'\\' | ..b' ' | 0x7f.. => format!("\\x{byte:02X}"),
                _ => (byte as char).into(),
            };
            text.bytes().map(escape).collect()
        };
        let [user, path, referer, agent] =
            ["u", "/", "r", "a"].map(|first| first.to_owned() + &awkward(rng, 8));
        let (status, bytes, time) = (rng.u16(100..600), rng.u64(..), "04/Mar/2026:05:06:07 +0000");
        let line = format!(
            r#"::1 - {} [{time}] "PUT {} HTTP/2.0" {status} {bytes} "{}" "{}""#,
            escape(&user),
            escape(&path),
            escape(&referer),
            escape(&agent)
        );
        let record = json!({"remote_addr": "::1", "user": user, "time": time, "method": "PUT", "path": path,
            "protocol": "HTTP/2.0", "status": status, "bytes": bytes, "referer": referer, "user_agent": agent});
        assert_eq!(parse(Format::Access, &line), Some(record), "{line}");
        parse(Format::Access, &damaged(rng, &line));
    }
}

#[test]
fn any_instant_is_read_back_from_each_spelling_and_damage_is_survived() {
    const SPELLINGS: &[&str] = &[
        "%FT%T%.f%:z",
        "%F %T%.f %z",
        "%Y/%m/%d %T%.f %:z",
        "%d/%b/%Y:%T%.f %z",
        "%a, %d %b %Y %T%.f %z",
        "%a %b %e %T%.f %z %Y",
        "%b %-d, %Y %-I:%M:%S%.f %p %z",
        "%F %I:%M:%S%.f %p %z",
        "%F %T%.f",
        "%d-%b-%Y %T%.f",
        "%a %b %e %T%.f %Y",
        "%s%.f",
        "%s%9f",
    ];
    let rng = &mut rng();
    for _ in 0..3 * ROUNDS {
        let nanos = rng.i32(0..1_000_000_000);
        let instant =
            Timestamp::new(rng.i64(946_684_800..4_102_444_800), pick(rng, &[0, nanos])).unwrap();
        let zone = TimeZone::fixed(Offset::from_seconds(rng.i32(-48..=56) * 900).unwrap());
        let spelling = pick(rng, SPELLINGS);
        let text = instant.to_zoned_datetime(zone.clone()).strftime(spelling).to_string();
        let reader = TimeReader::new(if spelling.contains('z') { TimeZone::UTC } else { zone });
        assert_eq!(
            reader.read_text(&text, Time::now()).map(time::timestamp),
            Some(instant),
            "{text}"
        );
        reader.read_text(&damaged(rng, &text), Time::now());
    }
}

#[test]
fn joiner_gives_back_each_stream_s_records_however_they_were_cut_and_mixed() {
    const STREAMS: [&str; 2] = ["stdout", "stderr"];
    let rng = &mut rng();
    let multiline = Multiline { rule: Rule::Start("^E".parse().unwrap()), max_lines: 9 };
    let mut joiner = Joiner::new(Some(Container::Cri), Some(multiline), Limits::default());
    for _ in 0..ROUNDS {
        let (mut records, mut pieces) = ([vec![], vec![]], [vec![], vec![]]);
        for (index, stream) in STREAMS.iter().enumerate() {
            for _ in 0..rng.usize(..4) {
                let first = |line| if line == 0 { "E" } else { " at" };
                let lines: Vec<_> = (0..rng.usize(1..5))
                    .map(|line| first(line).to_owned() + &awkward(rng, 6))
                    .collect();
                let piece = |flag, bytes: &[u8]| {
                    [format!("2026-03-04T05:06:07Z {stream} {flag} ").as_bytes(), bytes].concat()
                };
                for line in &lines {
                    let (cut, last) = line.as_bytes().split_at(rng.usize(..=line.len()));
                    pieces[index]
                        .extend(cut.chunks(rng.usize(1..6)).map(|bytes| piece('P', bytes)));
                    pieces[index].push(piece('F', last));
                }
                records[index].push(lines.join("\n").into_bytes());
            }
            pieces[index].reverse();
        }
        let (mut held, mut joined) = (Held::default(), [vec![], vec![]]);
        let mut emit = |record: Joined| {
            joined[usize::from(record.envelope.unwrap().1 == STREAMS[1])].push(record.text.to_vec())
        };
        while pieces.iter().any(|left| !left.is_empty()) {
            if let Some(piece) = pieces[rng.usize(..2)].pop() {
                joiner.push(&mut held, &piece, &mut emit).unwrap();
            }
        }
        (0..2).for_each(|stream| joiner.flush(&mut held, stream, &mut emit));
        assert!(held.is_empty());
        assert_eq!(joined, records);
    }
}

#[test]
fn lines_are_the_same_wherever_writes_reads_and_restarts_cut_the_bytes() {
    const WRITES: usize = 6;
    const LIMIT: usize = 300 << 10;
    let rng = &mut rng();
    let scratch = Scratch::new(
        &(config(r#"path "l/*"; path-key file"#) + r#"limits { max-event-size "300KiB" }"#),
    );
    let (mut files, mut too_long) = (Vec::new(), 0);
    for number in 0..60 {
        let (mut text, mut expected) =
            (String::from(if number % 2 == 0 { "\u{feff}" } else { "" }), Vec::new());
        for _ in 0..rng.usize(1..40) {
            let mut line = awkward(rng, 12);
            if rng.usize(..40) == 0 {
                let size = pick(rng, &[256 << 10, LIMIT, 2 * LIMIT]) + rng.usize(..5) - 2;
                line += &"x".repeat(size - line.len());
            }
            text += &(line.clone() + pick(rng, &["\n", "\r\n"]));
            too_long += usize::from(line.len() > LIMIT);
            expected.extend(
                Some(line).filter(|line| line.len() <= LIMIT && !line.trim_ascii().is_empty()),
            );
        }
        let bytes: Vec<u8> = match number % 6 {
            0 => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            2 => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            _ => text.into(),
        };
        let mut cuts: Vec<_> = (1..WRITES).map(|_| rng.usize(..=bytes.len())).collect();
        cuts[0] = cuts[0].min(pick(rng, &[1, 2, usize::MAX]));
        cuts.extend([0, bytes.len()]);
        cuts.sort();
        files.push((format!("l/{number}.log"), bytes, cuts, expected));
    }
    let mut node = scratch.start();
    for write in 0..WRITES {
        for (name, bytes, cuts, _) in &files {
            scratch.append(name, &bytes[cuts[write]..cuts[write + 1]]);
        }
        // The files take turns, so the others have mostly been read when this one has.
        scratch.append("l/mark.log", format!("mark {write}\n"));
        weir_test_support::until("the mark", || {
            scratch.read("out").contains(&format!("mark {write}")).then_some(())
        });
        if write % 2 == 1 {
            node.kill();
            node = scratch.start();
        }
    }
    node.stop();
    assert!(matches!(scratch.once().code, Some(0 | 3)));
    let records = scratch.records("out");
    for (name, _, _, expected) in &files {
        let own: Vec<_> = records
            .iter()
            .filter(|record| record["file"] == json!(scratch.path(name)))
            .cloned()
            .collect();
        assert!(texts(&own, "message") == *expected, "{name}");
    }
    assert_eq!(scratch.dead_letters().len(), too_long);
}
