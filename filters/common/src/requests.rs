//! What the outputs that speak HTTP share.

use std::time::{Duration, Instant};
use weir::http::{self, Request};
use weir::{ConfigError, Error, Map, Result, Value};
use weir_event::json;

/// The request with the `headers` option.
pub fn with_headers(mut request: Request, headers: Option<Map>) -> Result<Request, ConfigError> {
    let Some(headers) = headers else { return Ok(request) };
    let read = headers.read(|name, value| {
        if matches!(value.value(), Value::Array(_) | Value::Map(_)) {
            return Err(ConfigError::new("a header is given once, with one value"));
        }
        if ["content-length", "content-encoding"].iter().any(|own| own.eq_ignore_ascii_case(name)) {
            return Err(ConfigError::new("the output sets this header itself"));
        }
        let value = json::to_text(value);
        http::check_header(name, &value).map_err(ConfigError::new)?;
        Ok((name, value))
    });
    for (name, value) in read.map_err(|error| error.inside("headers"))? {
        request = request.header(name, value);
    }
    Ok(request)
}

/// How large a request's body may be, as far as the server has shown.
pub struct RequestSize {
    configured: usize,
    limit: usize,
    accepted: u32,
}

impl RequestSize {
    /// A server's limit may be raised again, and this many requests are worth one more refusal.
    const ACCEPTED_BEFORE_GROWING: u32 = 256;

    pub fn new(configured: usize) -> RequestSize {
        RequestSize { configured, limit: configured, accepted: 0 }
    }

    /// At least 1.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// Notes that a body of this size was too large.
    pub fn refused(&mut self, size: usize) {
        (self.limit, self.accepted) = ((size / 2).clamp(1, self.limit), 0);
    }

    pub fn accepted(&mut self) {
        self.accepted = (self.accepted + 1) % Self::ACCEPTED_BEFORE_GROWING;
        if self.accepted == 0 {
            self.limit = self.limit.saturating_mul(2).min(self.configured);
        }
    }
}

/// One call's time. A delivery that takes many requests goes on in the next call, since the
/// sandbox's time-out would cost the instance, and with it the note of what has been confirmed.
pub struct Turn(Instant);

impl Turn {
    const LENGTH: Duration = Duration::from_secs(10);

    pub fn start() -> Turn {
        Turn(Instant::now())
    }

    /// Called before each request.
    pub fn check(&self) -> Result<()> {
        let slow =
            || Error::new("the server is slow: the rest follows").retry_after(Duration::ZERO);
        (self.0.elapsed() < Turn::LENGTH).then_some(()).ok_or_else(slow)
    }
}
