//! The one error type.

use std::fmt;
use std::path::Path;

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Where the cause of an [`Error`] lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// In the program's text, or in what the options make of it.
    Program,
    /// In an option or an argument, such as an unknown name or an array of the wrong shape.
    Argument,
    /// In a file that cannot be read, understood or written.
    File,
    /// In the run: too little memory, a table that ends too soon, a step that makes NaN, a failed verification.
    Run,
}

/// What went wrong. `Display` gives the message, with the lines of source that it concerns.
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    /// For diagnostics, which are whole reports with their own headings.
    coloured: Option<String>,
    detail: Detail,
}

/// What other parts of the library need to know of an error, to add to its message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Detail {
    None,
    /// An `until` met a NaN.
    NanInUntil,
    /// A run blew up, and a replay would find where.
    NeedsReplay,
}

impl Error {
    /// Where the cause lies.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The text that the command line prints, with or without ANSI colours.
    pub fn render(&self, colour: bool) -> String {
        match (&self.coloured, colour) {
            (Some(coloured), true) => coloured.clone(),
            (Some(_), false) => self.message.clone(),
            (None, true) => format!("\x1b[31merror:\x1b[0m {}", self.message),
            (None, false) => format!("error: {}", self.message),
        }
    }

    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Error {
        Error {
            kind,
            message: message.to_string(),
            coloured: None,
            detail: Detail::None,
        }
    }

    pub(crate) fn with(self, detail: Detail) -> Error {
        Error { detail, ..self }
    }

    pub(crate) fn detail(&self) -> Detail {
        self.detail
    }

    pub(crate) fn argument(message: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Argument, message)
    }

    pub(crate) fn run(message: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Run, message)
    }

    /// Reads "cannot `action` `path`: `cause`".
    pub(crate) fn file(action: &str, path: &Path, cause: impl fmt::Display) -> Error {
        Error::new(
            ErrorKind::File,
            format!("cannot {action} {}: {cause}", path.display()),
        )
    }

    /// `render` gives the report, with or without colours.
    pub(crate) fn diagnosed(render: impl Fn(bool) -> String) -> Error {
        Error {
            kind: ErrorKind::Program,
            message: render(false),
            coloured: Some(render(true)),
            detail: Detail::None,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// The message again, because this is what `unwrap` and a `main` that returns the error print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
