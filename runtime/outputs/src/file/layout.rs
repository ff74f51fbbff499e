//! Which file an event goes to, and when a file is finished.

use super::target::Target;
use crate::line::LineFormat;
use jiff::tz::TimeZone;
use std::time::{Duration, Instant};
use weir_config::{Options, Result, Size, parse_duration};
use weir_event::{Rounding, Template, Time, time};

/// A file with no number is let go after this long without an event.
const IDLE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Layout {
    pub written_path: String,
    pub path: Template,
    pub format: LineFormat,
    /// If there is any, files are numbered.
    pub rolling: Option<Rolling>,
    pub max_open_files: usize,
}

/// When a numbered file is finished, and what then becomes of it.
#[derive(Clone, Default)]
pub struct Rolling {
    pub size: Option<u64>,
    pub count: Option<usize>,
    pub age: Option<Duration>,
    pub idle: Option<Duration>,
    pub in_use_suffix: String,
    pub gzip: bool,
}

/// Parses a path, or a piece of one.
pub fn template(text: &str) -> std::result::Result<Template, String> {
    if text.contains('\0') {
        return Err("a path cannot have a NUL character".to_owned());
    }
    text.parse()
}

/// Checks what is added to the end of a name, which must leave room for the rest of it.
pub fn suffix(text: &str) -> std::result::Result<String, &'static str> {
    if text.contains(['/', '\0']) || text.len() > 16 {
        Err("a suffix is up to 16 bytes, with no `/`")
    } else {
        Ok(text.to_owned())
    }
}

impl Rolling {
    /// Reads `roll`.
    pub fn read(options: &mut Options) -> Result<Option<Rolling>> {
        options.block("roll", |roll| {
            let rolling = Rolling {
                size: roll.get("size")?.map(|Size(size)| size),
                count: roll.get("count")?,
                age: roll.get("age")?,
                idle: roll.get("idle")?,
                ..Rolling::default()
            };
            match rolling {
                Rolling { size: None, count: None, age: None, idle: None, .. } => {
                    Err(roll.place().error("`roll` needs a `size`, a `count`, an `age` or `idle`"))
                }
                rolling => Ok(rolling),
            }
        })
    }
}

impl Layout {
    /// Reads `time-zone`, `round`, `max-open-files` and the options of lines.
    pub fn read(
        options: &mut Options,
        written_path: String,
        path: Template,
        mut rolling: Option<Rolling>,
    ) -> Result<Layout> {
        let zone = options.parse("time-zone", time::zone)?.unwrap_or(TimeZone::UTC);
        let rounding = options.parse("round", |text| {
            Rounding::new(parse_duration(text).ok_or("a duration is needed here, such as \"10m\"")?)
        })?;
        // Nothing else would finish the file of a minute, or of a host, that is not coming back.
        if let Some(rolling) = rolling.as_mut().filter(|_| path.literal().is_none()) {
            rolling.idle.get_or_insert(Duration::from_secs(300));
        }
        Ok(Layout {
            written_path,
            path: path.with_clock(zone, rounding),
            format: LineFormat::read(options)?.0,
            rolling,
            max_open_files: options.get("max-open-files")?.unwrap_or(128),
        })
    }

    /// The folder that every path is in.
    pub fn fixed_folder(&self) -> &str {
        let fixed = self.written_path.split('%').next().unwrap_or_default();
        &fixed[..fixed.rfind('/').map_or(0, |slash| slash + 1)]
    }

    #[inline]
    pub fn is_full<F>(&self, target: &Target<F>) -> bool {
        let Some(rolling) = &self.rolling else { return false };
        rolling.size.is_some_and(|size| target.intent.len + target.pending.len() as u64 >= size)
            || rolling
                .count
                .is_some_and(|count| target.intent.events + target.pending_events >= count)
    }

    /// When a file is to be let go, unless it gets more events.
    pub fn end_of<F>(&self, target: &Target<F>) -> Option<Instant> {
        let Some(rolling) = self.rolling.as_ref().filter(|_| !self.is_full(target)) else {
            return Some(target.used + if self.rolling.is_some() { Duration::ZERO } else { IDLE });
        };
        let age = Duration::from_millis(Time::now().millis().saturating_sub(target.intent.created));
        let by_age = rolling.age.map(|limit| Instant::now() + limit.saturating_sub(age));
        by_age.into_iter().chain(rolling.idle.map(|idle| target.used + idle)).min()
    }
}
