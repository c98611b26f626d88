//! The text of a program, and the name that its diagnostics give it.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::string::FromUtf8Error;

use stencilc_compiler::check::MAX_SOURCE_BYTES;
use stencilc_compiler::diagnostic::{self, Diagnostic};

use crate::{Error, Result};

/// A program's text with its name. A string converts to one named `<source>`.
#[derive(Clone, Debug)]
pub struct Source {
    name: String,
    text: String,
}

impl Source {
    /// Text that diagnostics call `name`.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Source {
        Source {
            name: name.into(),
            text: text.into(),
        }
    }

    /// Reads a UTF-8 file of at most 1 MiB.
    pub fn read(path: impl AsRef<Path>) -> Result<Source> {
        let path = path.as_ref();
        Ok(Source::new(path.display().to_string(), read_text(path)?))
    }

    /// What diagnostics call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The program.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn render(&self, diagnostics: &[Diagnostic], colour: bool) -> String {
        diagnostic::render(diagnostics, &self.name, &self.text, colour)
            .trim_end()
            .to_owned()
    }

    pub(crate) fn refusal(&self, diagnostics: &[Diagnostic]) -> Error {
        Error::diagnosed(|colour| self.render(diagnostics, colour))
    }
}

impl From<&str> for Source {
    fn from(text: &str) -> Source {
        Source::from(text.to_owned())
    }
}

impl From<&String> for Source {
    fn from(text: &String) -> Source {
        Source::from(text.clone())
    }
}

impl From<String> for Source {
    fn from(text: String) -> Source {
        Source::new("<source>", text)
    }
}

pub(crate) fn read_text(path: &Path) -> Result<String> {
    let failure = |cause| Error::file("read", path, cause);
    let file = File::open(path).map_err(failure)?;
    let mut bytes = Vec::new();
    file.take(MAX_SOURCE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(failure)?;
    if bytes.len() > MAX_SOURCE_BYTES {
        let cause = format!(
            "it is longer than the limit of {} MiB",
            MAX_SOURCE_BYTES >> 20
        );
        return Err(Error::file("read", path, cause));
    }
    String::from_utf8(bytes).map_err(|error| not_utf8(path, &error))
}

fn not_utf8(path: &Path, error: &FromUtf8Error) -> Error {
    let before = String::from_utf8_lossy(&error.as_bytes()[..error.utf8_error().valid_up_to()]);
    let line = before.split('\n').count();
    let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
    let message = format!(
        "{}:{line}:{column}: this is not UTF-8; save the file in that encoding",
        path.display()
    );
    Error::new(crate::ErrorKind::File, message)
}
