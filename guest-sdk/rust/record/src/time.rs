use std::time::{SystemTime, UNIX_EPOCH};

const NANOS_PER_SECOND: u32 = 1_000_000_000;

/// An event's time: an instant from 1970 to 2106, to the nanosecond.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time {
    pub(crate) seconds: u32,
    pub(crate) nanos: u32,
}

impl Time {
    /// The time by the system clock.
    pub fn now() -> Time {
        let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Time { seconds: elapsed.as_secs() as u32, nanos: elapsed.subsec_nanos() }
    }

    /// `None` if the instant is out of range, or `nanos` is a second or more.
    #[inline]
    pub fn new(seconds: i64, nanos: u32) -> Option<Time> {
        let seconds = u32::try_from(seconds).ok()?;
        (nanos < NANOS_PER_SECOND).then_some(Time { seconds, nanos })
    }

    /// The instant that many nanoseconds after the epoch, if it is in range.
    #[inline]
    pub fn from_nanos(nanos: u64) -> Option<Time> {
        let unit = u64::from(NANOS_PER_SECOND);
        Time::new((nanos / unit) as i64, (nanos % unit) as u32)
    }

    /// The instant that many milliseconds after the epoch, if it is in range.
    #[inline]
    pub fn from_millis(millis: u64) -> Option<Time> {
        Time::from_nanos(millis.checked_mul(1_000_000)?)
    }

    /// Whole seconds since the epoch.
    #[inline]
    pub fn seconds(self) -> u32 {
        self.seconds
    }

    /// Nanoseconds past the second.
    #[inline]
    pub fn subsec_nanos(self) -> u32 {
        self.nanos
    }

    /// Whole milliseconds since the epoch.
    #[inline]
    pub fn millis(self) -> u64 {
        self.nanos() / 1_000_000
    }

    /// Nanoseconds since the epoch.
    #[inline]
    pub fn nanos(self) -> u64 {
        u64::from(self.seconds) * u64::from(NANOS_PER_SECOND) + u64::from(self.nanos)
    }
}
