use std::fmt;

/// What a filter returns. Any error converts with `?`.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a filter failed on an event. It becomes the dead letter's reason.
#[derive(Debug)]
pub struct Error(String);

impl Error {
    pub fn new(message: impl fmt::Display) -> Error {
        Error(message.to_string())
    }
}

impl<E: Into<Box<dyn std::error::Error>>> From<E> for Error {
    fn from(error: E) -> Error {
        Error::new(error.into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}
