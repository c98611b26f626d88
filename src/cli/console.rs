//! Results go to stdout, and everything else to stderr. Neither can cause a panic by being closed or full.

use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde::Serialize;

pub type Result<T = ()> = std::result::Result<T, Failure>;

const RED: u8 = 31;
const YELLOW: u8 = 33;

static MUTE: AtomicBool = AtomicBool::new(false);

pub enum Failure {
    /// What clap has to say of a wrong command line.
    Parsing(String),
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
    /// Prints all but the last, and fails with that.
    pub fn last_of(mut failures: Vec<Failure>) -> Result {
        let Some(last) = failures.pop() else {
            return Ok(());
        };
        for failure in failures {
            failure.print();
        }
        Err(last)
    }

    pub fn print(&self) {
        tell(self.render());
    }

    pub fn render(&self) -> String {
        match self {
            Failure::Parsing(text) => text.trim_end().to_owned(),
            Failure::Library(error) => error.render(colour()),
            Failure::Usage(message) | Failure::Other(message) => headed("error", RED, message),
        }
    }

    pub fn status(&self) -> u8 {
        if matches!(self, Failure::Parsing(_) | Failure::Usage(_)) {
            2
        } else {
            1
        }
    }
}

/// From now on this process prints nothing.
pub fn mute() {
    MUTE.store(true, SeqCst);
}

/// The one message of a job that fails. The signals with which its launcher then ends it add no other.
pub fn last_words(text: &str) {
    tell(text);
    mute();
}

/// Whether stderr is a terminal that takes escape codes.
pub fn interactive() -> bool {
    !MUTE.load(SeqCst)
        && io::stderr().is_terminal()
        && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

pub fn colour() -> bool {
    interactive() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Writes a line to stderr.
pub fn tell(text: impl Display) {
    if !MUTE.load(SeqCst) {
        // A failure here has nowhere to be reported.
        let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
    }
}

pub fn warn(message: impl Display) {
    tell(headed("warning", YELLOW, message));
}

fn headed(heading: &str, ansi_colour: u8, message: impl Display) -> String {
    if colour() {
        format!("\x1b[{ansi_colour}m{heading}:\x1b[0m {message}")
    } else {
        format!("{heading}: {message}")
    }
}

/// Writes a line to stdout.
pub fn print(text: impl Display) -> Result {
    if MUTE.load(SeqCst) {
        return Ok(());
    }
    let mut out = io::stdout().lock();
    match writeln!(out, "{text}").and_then(|()| out.flush()) {
        // A reader such as `head` that has had enough is no error.
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => Err(Failure::Other(format!(
            "cannot write to standard output: {cause}"
        ))),
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl Serialize) -> Result {
    print(serde_json::to_string_pretty(value).expect("every key is a string"))
}
