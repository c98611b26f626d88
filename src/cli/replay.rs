//! The command that finds where a run blew up, for when that takes too long to do unasked.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use super::console::Failure;
use crate::error::Detail;

/// The flags with a value that write files or share the run, of which a replay needs none.
const UNNEEDED: &[&str] = &[
    "--save",
    "--every",
    "--range",
    "--sample-interval",
    "--checkpoint",
    "--checkpoint-every",
    "--ranks",
];
/// Those whose place a checkpoint takes.
const STARTING: &[&str] = &["--load", "--transpose", "--start", "--resume"];

/// The checkpoint that this process last wrote. The run's inputs may be gone by then, and it is closer.
static CHECKPOINT: Mutex<Option<PathBuf>> = Mutex::new(None);

pub fn note_checkpoint(path: PathBuf) {
    *CHECKPOINT.lock().unwrap_or_else(PoisonError::into_inner) = Some(path);
}

/// Adds the command to the failure of a run that needs it. `args` are this process's.
pub fn advise(failure: Failure, args: &[OsString]) -> Failure {
    match failure {
        Failure::Library(error) if error.detail() == Detail::NeedsReplay => {
            let checkpoint = CHECKPOINT
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .clone();
            Failure::Other(format!(
                "{error}\n  to find the statement, run:\n    {}",
                command(args, checkpoint)
            ))
        }
        other => other,
    }
}

fn command(args: &[OsString], checkpoint: Option<PathBuf>) -> String {
    let is_left_out =
        |flag: &str| UNNEEDED.contains(&flag) || checkpoint.is_some() && STARTING.contains(&flag);
    let mut words = Vec::new();
    let mut given = args.iter().map(|word| word.to_string_lossy().into_owned());
    while let Some(word) = given.next() {
        match word.split_once('=') {
            Some((flag, _)) if is_left_out(flag) => {}
            None if is_left_out(&word) => {
                let _its_value = given.next();
            }
            _ => words.push(word),
        }
    }
    if let Some(path) = checkpoint {
        words.extend(["--resume".to_owned(), path.display().to_string()]);
    }
    words.push("--locate-nan".to_owned());
    shlex::try_join(words.iter().map(String::as_str)).expect("no argument of a process has a NUL")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_writes_nothing_and_starts_from_the_last_checkpoint() {
        let args = [
            "stencilc",
            "run",
            "a b.stencil",
            "--load",
            "u=u.npy",
            "--save=u=u.nc",
            "--every",
            "5",
            "--strict",
        ];
        let args = args.map(OsString::from);
        assert_eq!(
            command(&args, None),
            "stencilc run 'a b.stencil' --load 'u=u.npy' --strict --locate-nan"
        );
        assert_eq!(
            command(&args, Some("c.npz".into())),
            "stencilc run 'a b.stencil' --strict --resume c.npz --locate-nan"
        );
    }
}
