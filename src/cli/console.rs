//! Results go to stdout, and everything else to stderr. Neither can cause a panic by being closed or full.

use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};

use serde::Serialize;

pub type Result<T = ()> = std::result::Result<T, Failure>;

pub enum Failure {
    Library(stencilc::Error),
    /// The flags contradict each other.
    Usage(String),
    Other(String),
}

impl From<stencilc::Error> for Failure {
    fn from(error: stencilc::Error) -> Failure {
        Failure::Library(error)
    }
}

impl Failure {
    pub fn print(&self) {
        match self {
            Failure::Library(error) => tell(error.render(colour())),
            Failure::Usage(message) | Failure::Other(message) => headed("error", 31, message),
        }
    }
}

/// Whether stderr is a terminal that takes escape codes.
pub fn interactive() -> bool {
    io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

pub fn colour() -> bool {
    interactive() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

pub fn tell(text: impl Display) {
    // A failure here has nowhere to be reported.
    let _ = writeln!(io::stderr(), "{text}");
}

pub fn warn(message: impl Display) {
    headed("warning", 33, message);
}

fn headed(heading: &str, ansi_colour: u8, message: impl Display) {
    match colour() {
        true => tell(format_args!("\x1b[{ansi_colour}m{heading}:\x1b[0m {message}")),
        false => tell(format_args!("{heading}: {message}")),
    }
}

pub fn print(text: impl Display) -> Result {
    let mut out = io::stdout().lock();
    match writeln!(out, "{text}").and_then(|()| out.flush()) {
        // A reader such as `head` that has had enough is no error.
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
            Err(Failure::Other(format!("cannot write to standard output: {cause}")))
        }
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl Serialize) -> Result {
    print(serde_json::to_string_pretty(value).expect("every key is a string"))
}
