use miette::{Diagnostic, GraphicalReportHandler, GraphicalTheme, NamedSource, SourceSpan};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const CHOICES: &str = "the choices are: ";

#[derive(Debug)]
pub(crate) struct File {
    pub source: Arc<NamedSource<String>>,
    pub folder: PathBuf,
}

/// A stretch of a configuration file.
#[derive(Clone, Debug)]
pub struct Place {
    pub(crate) file: Arc<File>,
    pub(crate) span: SourceSpan,
}

/// Gives the place of a span in a piece of a file.
pub(crate) type Locate<'a> = &'a dyn Fn(SourceSpan) -> Place;

impl Place {
    /// The absolute path of the file's folder, where relative paths start.
    pub fn folder(&self) -> &Path {
        &self.file.folder
    }

    /// An error that shows this place.
    pub fn error(&self, message: impl fmt::Display) -> Error {
        let source_code = Some(self.file.source.clone());
        Error { source_code, span: Some(self.span), ..Error::new(message) }
    }

    /// An error for a name that is none of the `known` ones, which suggests the nearest.
    pub fn unknown(&self, what: &str, name: &str, known: &[&str]) -> Error {
        let error = self.error(format!("unknown {what} `{name}`"));
        match nearest(name, known.iter().copied()) {
            Some(nearest) => error.help(format!("did you mean `{nearest}`?")),
            None if known.is_empty() => error.help("none is taken here"),
            None => error.help(format!("{CHOICES}{}", known.join(", "))),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let before = self.file.source.inner().bytes().take(self.span.offset());
        write!(
            f,
            "{}:{}",
            self.file.source.name(),
            1 + before.filter(|&byte| byte == b'\n').count()
        )
    }
}

pub(crate) fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let name = &name.to_lowercase();
    let distances = known.map(|known| (strsim::damerau_levenshtein(name, known), known));
    distances.min().filter(|(distance, _)| *distance <= 1 + name.len() / 4).map(|(_, name)| name)
}

/// What is wrong with a configuration, and where.
#[derive(Clone, Debug, thiserror::Error, Diagnostic)]
#[error("{message}")]
pub struct Error {
    message: String,
    #[help]
    help: Option<String>,
    #[source_code]
    source_code: Option<Arc<NamedSource<String>>>,
    #[label]
    span: Option<SourceSpan>,
}

impl Error {
    pub(crate) fn new(message: impl fmt::Display) -> Error {
        Error { message: message.to_string(), help: None, source_code: None, span: None }
    }

    /// Adds to a list of choices, but not to a suggestion of one.
    pub fn or_choices(self, more: &str) -> Error {
        match &self.help {
            Some(help) if help.starts_with(CHOICES) => {
                Error { help: Some(format!("{help}; {more}")), ..self }
            }
            _ => self,
        }
    }

    /// Adds what to do about it, unless it says so already.
    pub fn or_help(self, help: &str) -> Error {
        if self.help.is_some() { self } else { self.help(help) }
    }

    /// Adds what to do about it.
    pub fn help(self, help: impl fmt::Display) -> Error {
        Error { help: Some(help.to_string()), ..self }
    }
}

/// All the errors that were found. They display with their lines.
#[derive(Debug, Default)]
pub struct Errors(pub(crate) Vec<Error>);

impl Errors {
    /// Keeps the error, if there is one, so that the search for more can go on.
    pub fn keep<T>(&mut self, result: Result<T, Error>) -> Option<T> {
        result.map_err(|error| self.0.push(error)).ok()
    }

    /// The first error in one line, with its place but without the text there.
    pub fn brief(&self) -> String {
        let Some(first) = self.0.first() else { return String::new() };
        let place = first.source_code.as_ref().zip(first.span).map(|(source, span)| {
            let file = File { source: source.clone(), folder: PathBuf::new() };
            format!("{}: ", Place { file: file.into(), span })
        });
        let more = (self.0.len() > 1).then(|| format!(" (and {} more)", self.0.len() - 1));
        let message = first.message.split_whitespace().collect::<Vec<_>>().join(" ");
        format!("{}{message}{}", place.unwrap_or_default(), more.unwrap_or_default())
    }

    /// `Ok` if no error was kept.
    pub fn finish(self) -> Result<(), Errors> {
        if self.0.is_empty() { Ok(()) } else { Err(self) }
    }
}

impl From<Error> for Errors {
    fn from(error: Error) -> Errors {
        Errors(vec![error])
    }
}

impl fmt::Display for Errors {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let theme = GraphicalTheme::unicode_nocolor();
        let handler = GraphicalReportHandler::new_themed(theme).with_wrap_lines(false);
        writeln!(f, "the configuration is not valid\n")?;
        self.0.iter().try_for_each(|error| handler.render_report(f, error))
    }
}

impl std::error::Error for Errors {}
