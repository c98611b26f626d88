//! The flags of `stencilc run` that name files.

use std::path::{Path, PathBuf};

use clap::{Args, ValueHint};
use stencilc::{Checked, Inputs, Simulation};

use crate::cli::clashes::{self, Written};
use crate::cli::console::{self, Result};
use crate::cli::inputs::{self, LoadFlags};
use crate::cli::outputs::SaveFlags;
use crate::cli::values;

#[derive(Args)]
#[command(next_help_heading = "Data")]
pub struct FileFlags {
    #[command(flatten)]
    loaded: LoadFlags,
    #[command(flatten)]
    pub saved: SaveFlags,
    /// Every N steps, add a frame to each .nc, .zarr and .gif, and write the files that have {t} in their names
    #[arg(long, value_name = "N", value_parser = values::positive)]
    pub every: Option<u64>,
    /// Write the whole state as .npz: every five minutes, on Ctrl-C or another signal to stop, and at the end
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub checkpoint: Option<PathBuf>,
    /// Write the checkpoint every N steps instead of every five minutes
    #[arg(long, value_name = "N", value_parser = values::positive, requires = "checkpoint")]
    pub checkpoint_every: Option<u64>,
    /// Finish the run in a checkpoint; --steps then gives the steps of the whole run
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    resume: Option<PathBuf>,
}

impl FileFlags {
    pub fn check_usage(&self, program: &Path) -> Result {
        self.saved.check_usage(self.every.is_some(), &[])?;
        let mut written = Written::each("--save", &self.saved.save);
        if let Some(path) = &self.checkpoint {
            written.push(Written {
                flag: "--checkpoint",
                name: "",
                path,
            });
        }
        clashes::check_distinct(program, &written)
    }

    pub fn check_outputs(&self, checked: &Checked) -> stencilc::Result<()> {
        self.saved.check(checked)?;
        if let Some(path) = &self.checkpoint {
            checked.check_checkpoint(path)?;
        }
        Ok(())
    }

    pub fn inputs(&self, checked: &Checked) -> stencilc::Result<Inputs<'static>> {
        let Some(path) = &self.resume else {
            return self.loaded.inputs(checked, &[]);
        };
        inputs::check_shared(checked, path)?;
        // Not an error, so that the first command with --resume added finishes its run.
        if !self.loaded.load.is_empty() || self.loaded.start.is_some() {
            console::warn(
                "a checkpoint holds the whole state, so --resume leaves --load and --start unused",
            );
        }
        Inputs::resume(path)
    }

    /// Checks the checkpoint files against the run that is about to begin.
    pub fn check_start(&self, sim: &Simulation) -> Result {
        if let Some(path) = &self.checkpoint
            && let Some(step) = sim.check_checkpoints_of_the_run(path)?
        {
            console::warn(format_args!(
                "{} keeps its finished run until this one has reached t = {step}",
                path.display()
            ));
        }
        if self.resume.is_some() && sim.steps_left() == 0 && !sim.converged() {
            console::warn(
                "the checkpoint's run has no steps left; a larger --steps makes the whole run longer",
            );
        }
        Ok(())
    }
}
