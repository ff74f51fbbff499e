use std::fmt;
use std::time::Duration;

/// What a module returns. Any error converts with `?`.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. From a filter it becomes the reason of the event's dead letter. An output
/// or a source is called again later.
#[derive(Debug)]
pub struct Error {
    message: Box<str>,
    pub(crate) after_milliseconds: Option<u32>,
}

impl Error {
    pub fn new(message: impl fmt::Display) -> Error {
        Error { message: message.to_string().into(), after_milliseconds: None }
    }

    /// For an output: how long to wait before the next attempt, in place of weir's own back-off.
    pub fn retry_after(self, wait: Duration) -> Error {
        Error { after_milliseconds: Some(crate::milliseconds(wait)), ..self }
    }
}

impl<E: Into<Box<dyn std::error::Error>>> From<E> for Error {
    fn from(error: E) -> Error {
        Error::new(error.into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}
