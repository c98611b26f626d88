//! Keeps a new checkpoint from replacing a file that is worth more.

use std::fmt;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use stencilc_files::{atomic, npz};

use super::read::Checkpoint;
use crate::program::identity::identity;
use crate::program::names::without_index;
use crate::saving::save::check_writable;
use crate::{Checked, Error, Result, Simulation};

/// Why a state is not to replace the checkpoint in a file. Only rank 0 has the text.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ReasonToKeep {
    /// The file has a later step.
    Later(String),
    /// It is finite where the state is not.
    Finite(String),
}

impl fmt::Display for ReasonToKeep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (ReasonToKeep::Later(text) | ReasonToKeep::Finite(text)) = self;
        f.write_str(text)
    }
}

impl Checked {
    /// Fails if [`Simulation::checkpoint`] could not write to `path`, or would not replace what is there whatever the
    /// step. Changes no file.
    pub fn check_checkpoint(&self, path: impl AsRef<Path>) -> Result<()> {
        check_writable(path.as_ref())?;
        self.checkpoint_at(path.as_ref())?;
        Ok(())
    }

    /// The checkpoint of this program that `path` holds, if any. Fails if it holds something else that is worth more
    /// than a checkpoint: arrays, or another program's run that could still be finished.
    fn checkpoint_at(&self, path: &Path) -> Result<Option<Checkpoint>> {
        let refusal = |cause: &str| {
            Error::file(
                "write",
                path,
                format!("{cause}; remove it, or choose another name"),
            )
        };
        if !path.is_file() || !atomic::replaces(path) {
            return Ok(None);
        }
        match Checkpoint::open(path) {
            Ok(found) if found.identity == identity(self) => Ok(Some(found)),
            Ok(found) if found.is_finished() => Ok(None),
            Ok(found) => Err(refusal(&format!(
                "it holds an unfinished run of another program or of other flags, at t = {}",
                found.step
            ))),
            Err(_) if is_an_archive(path) => {
                Err(refusal("it holds other arrays, which would be lost"))
            }
            Err(_) => Ok(None),
        }
    }
}

fn is_an_archive(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| npz::Reader::new(BufReader::new(file)).is_ok())
}

impl Simulation {
    /// Fails if `path` has a later step of this program, unless the run only repeats a finished one, and so will get as
    /// far. Gives that step, on rank 0.
    #[cfg(feature = "cli")]
    pub(crate) fn check_checkpoints_of_the_run(&self, path: &Path) -> Result<Option<u64>> {
        self.checked().on_first_rank(|| {
            let Some(found) = self.checked().checkpoint_at(path)? else {
                return Ok(None);
            };
            let step = found.step;
            if step <= self.step() {
                return Ok(None);
            }
            if found.is_finished() && step <= self.end_step {
                return Ok(Some(step));
            }
            let advice = format!(
                "go on from it with --resume {}, or remove it to start again",
                path.display()
            );
            let cause = format!("it holds a later state of this program, at t = {step}; {advice}");
            Err(Error::file("write", path, cause))
        })
    }

    /// Why this state is not to replace what `path` holds, if it is not. All ranks ask together.
    pub(crate) fn reason_to_keep_checkpoint(&self, path: &Path) -> Result<Option<ReasonToKeep>> {
        self.state.check_whole().map_err(Error::run)?;
        self.check_finite()?;
        // Where NaN is not allowed, the state has just been found sound.
        let not_finite = if self.sentinel().allows_nan() {
            self.not_finite()
        } else {
            Vec::new()
        };
        let reason = self
            .checked()
            .on_first_rank(|| self.compare_with_file(path, &not_finite))?;
        let Some(ranks) = self.checked().ranks() else {
            return Ok(reason);
        };
        let [is_later, is_kept] = ranks.any([
            matches!(reason, Some(ReasonToKeep::Later(_))),
            reason.is_some(),
        ]);
        Ok(match reason {
            None if is_later => Some(ReasonToKeep::Later(String::new())),
            None if is_kept => Some(ReasonToKeep::Finite(String::new())),
            reason => reason,
        })
    }

    fn compare_with_file(&self, path: &Path, not_finite: &[&str]) -> Result<Option<ReasonToKeep>> {
        let Some(mut found) = self.checked().checkpoint_at(path)? else {
            return Ok(None);
        };
        let file = path.display();
        let step = found.step;
        for name in not_finite {
            // NaN that the file has too is a mask, and no blow-up.
            if found.is_finite(&without_index(name)) {
                let text = format!(
                    "`{name}` holds NaN or infinity, so {file} keeps its finite state of t = {step}"
                );
                return Ok(Some(ReasonToKeep::Finite(text)));
            }
        }
        if step > self.step() {
            let text = format!("{file} keeps its later state of t = {step}");
            return Ok(Some(ReasonToKeep::Later(text)));
        }
        Ok(None)
    }
}
