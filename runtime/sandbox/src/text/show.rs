//! Events to JSON, with nothing lost.

use super::Call;
use std::io::Write;
use weir_event::json::{write_string, write_value};
use weir_event::record::{Reader, Token};

/// The largest integer that every JSON reader holds exactly.
const LARGEST_EXACT: u64 = (1 << 53) - 1;

/// JSON that is being written. Each value is followed by a comma.
struct Json<'a> {
    out: Vec<u8>,
    marker: &'a str,
}

/// Whether a token is a whole value that JSON carries as it is, other than null.
fn is_simple(token: Token) -> bool {
    match token {
        Token::Str(_) | Token::Bool(_) => true,
        Token::Int(number) => number.unsigned_abs() <= LARGEST_EXACT,
        Token::Float(number) => number.is_finite(),
        Token::Float32(number) => number.is_finite(),
        _ => false,
    }
}

impl<'a> Json<'a> {
    fn new(marker: &'a str, opening: &str) -> Json<'a> {
        Json { out: opening.into(), marker }
    }

    fn value(&mut self, reader: &mut Reader) {
        let mut after = *reader;
        let token = after.token();
        if is_simple(token) || token == Token::Nil {
            write_value(reader, &mut self.out);
            return self.out.push(b',');
        }
        *reader = after;
        match token {
            Token::Map(len) => {
                self.out.push(b'{');
                for _ in 0..len {
                    write_string(reader.key(), &mut self.out);
                    self.out.push(b':');
                    self.value(reader);
                }
                self.close(b'}');
            }
            Token::Array(len) => {
                self.out.push(b'[');
                (0..len).for_each(|_| self.value(reader));
                self.close(b']');
            }
            Token::Int(number) => self.marked('i', number),
            Token::BigInt(number) => self.marked('i', number),
            Token::Float(number) => self.marked('f', not_finite(number)),
            Token::Float32(number) => self.marked('f', not_finite(number.into())),
            Token::Bin(bytes) => self.marked('b', hex::encode(bytes)),
            Token::Ext(kind, bytes) => {
                self.marked('x', format_args!("{kind:02x}{}", hex::encode(bytes)));
            }
            Token::Nil | Token::Bool(_) | Token::Str(_) => unreachable!("those are written above"),
        }
    }

    fn marked(&mut self, letter: char, content: impl std::fmt::Display) {
        write!(self.out, "\"{}{letter}{content}\",", self.marker).expect("a Vec takes all");
    }

    fn close(&mut self, bracket: u8) {
        self.out.pop_if(|last| *last == b',');
        self.out.extend_from_slice(&[bracket, b',']);
    }

    fn finish(mut self) -> String {
        self.out.pop();
        String::from_utf8(self.out).expect("JSON is UTF-8")
    }
}

fn not_finite(number: f64) -> &'static str {
    match number {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ => "NaN",
    }
}

impl Call {
    pub(super) fn show(&self, mut value: Reader) -> String {
        let mut json = Json::new(&self.marker, "");
        json.value(&mut value);
        json.finish()
    }

    pub(super) fn times(&mut self) -> String {
        let mut json = Json::new(&self.marker, "[");
        for event in self.events.from(0) {
            write!(json.out, "\"{}\",", event.time.nanos()).expect("a Vec takes all");
        }
        json.close(b']');
        json.finish()
    }

    pub(super) fn column(&mut self, key: &str) -> String {
        let (mut simple, mut others) =
            (Json::new(&self.marker, "[["), Json::new(&self.marker, "{"));
        for (number, event) in self.events.from(0).enumerate() {
            let value = event.record.peek_record().raw(key).map(|value| value.reader());
            match value {
                Some(mut value) if is_simple({ value }.token()) => {
                    write_value(&mut value, &mut simple.out);
                    simple.out.push(b',');
                    continue;
                }
                Some(mut value) => {
                    write!(others.out, "\"{number}\":").expect("a Vec takes all");
                    others.value(&mut value);
                }
                None => {}
            }
            simple.out.extend_from_slice(b"null,");
        }
        simple.close(b']');
        others.close(b'}');
        simple.out.append(&mut others.out);
        simple.close(b']');
        simple.finish()
    }

    pub(super) fn records(&mut self, first: usize, count: usize) -> String {
        let mut json = Json::new(&self.marker, "[");
        for mut event in self.events.from(first).take(count) {
            json.value(&mut event.record);
        }
        json.close(b']');
        json.finish()
    }
}
