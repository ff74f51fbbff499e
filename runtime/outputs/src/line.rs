//! An event as a line of JSON or text.

use weir_config::Options;
use weir_event::record::{Reader, is_same};
use weir_event::{Time, json, time};

#[derive(Clone)]
pub struct LineFormat {
    /// Whether a record that has `message` is written as just that.
    is_text: bool,
    time_key: Option<String>,
    tag_key: Option<String>,
}

impl LineFormat {
    /// Reads `format`, `time-key` and `tag-key`. Also returns the format's name, if one is given.
    pub fn read(options: &mut Options) -> weir_config::Result<(LineFormat, Option<&'static str>)> {
        let name = options.choice("format", &[("json", "json"), ("text", "text")])?;
        Ok((LineFormat::with_keys(name == Some("text"), options)?, name))
    }

    /// Reads `time-key` and `tag-key`.
    pub fn with_keys(is_text: bool, options: &mut Options) -> weir_config::Result<LineFormat> {
        let (time_key, tag_key) = (options.get("time-key")?, options.get("tag-key")?);
        if time_key.is_some() && time_key == tag_key {
            return Err(options.place().error("`time-key` and `tag-key` cannot be the same field"));
        }
        Ok(LineFormat { is_text, time_key, tag_key })
    }

    /// The same format with `time` added, unless it adds the time, or that field, already.
    #[cfg(feature = "kafka")]
    pub fn with_time(&self) -> Option<LineFormat> {
        (self.time_key.is_none() && self.tag_key.as_deref() != Some("time"))
            .then(|| LineFormat { time_key: Some("time".into()), ..self.clone() })
    }

    /// Writes the record that the reader stands at, with a line feed, and moves past it.
    #[inline]
    pub fn write(&self, tag: &str, time: Time, reader: &mut Reader, out: &mut Vec<u8>) {
        if self.is_text
            && let Some(message) = reader.peek_record().raw("message")
        {
            out.extend_from_slice(json::to_text(message).as_bytes());
            reader.raw();
            return out.push(b'\n');
        }
        if self.time_key.is_none() && self.tag_key.is_none() {
            json::write_record(reader, out);
        } else {
            self.write_with_keys(tag, time, reader, out);
        }
        out.push(b'\n');
    }

    fn write_with_keys(&self, tag: &str, time: Time, reader: &mut Reader, out: &mut Vec<u8>) {
        let is_added = |key: &str| {
            let mut added = [&self.time_key, &self.tag_key].into_iter().flatten();
            added.any(|added| is_same(added.as_bytes(), key.as_bytes()))
        };
        out.push(b'{');
        json::write_fields(reader, out, is_added);
        if let Some(key) = &self.time_key {
            json::write_string(key, out);
            out.extend_from_slice(b":\"");
            time::write(time, out);
            out.extend_from_slice(b"\",");
        }
        if let Some(key) = &self.tag_key {
            json::write_string(key, out);
            out.push(b':');
            json::write_string(tag, out);
            out.push(b',');
        }
        out.pop();
        out.push(b'}');
    }
}
