//! The files that a run starts from.

use std::path::Path;

use clap::Args;
use stencilc::{Checked, Inputs};
use stencilc_files::load::split_suffix;

use super::values::{self, NamedFile};

#[derive(Args)]
pub struct LoadFlags {
    /// Start a field, a list, a scalar or a point set from a file: .npy, .npz, .h5, .nc, .sgy, .png, .csv, .tsv, .txt
    /// or .dat. FILE:NAME picks an array, and FILE:f32 reads raw values
    #[arg(long, value_name = "NAME=FILE", value_parser = values::named_file)]
    pub load: Vec<NamedFile>,
    /// The file that is read for NAME has its axes in the opposite order
    #[arg(long, value_name = "NAME")]
    pub transpose: Vec<String>,
    /// The t of the first step [default: 0]
    #[arg(long, value_name = "N", value_parser = values::whole)]
    pub start: Option<u64>,
}

/// Each rank reads the file for itself, so a pipe will not do.
pub fn check_shared(checked: &Checked, path: &Path) -> stencilc::Result<()> {
    let (path, _) = split_suffix(path);
    if checked.ranks().is_some() && path.exists() && !path.is_file() {
        return Err(crate::Error::file(
            "load",
            path,
            "ranks can share only a regular file",
        ));
    }
    Ok(())
}

/// Fails on all ranks if, on any, the inputs do not fit the program or its fields do not fit the memory.
pub fn check_fit(checked: &Checked, inputs: &Inputs) -> stencilc::Result<()> {
    checked.agree(
        checked
            .check_inputs(inputs)
            .and_then(|()| checked.check_memory()),
    )
}

impl LoadFlags {
    /// `--transpose` may also name one of the `others`, which the command reads.
    pub fn inputs(
        &self,
        checked: &Checked,
        others: &[&NamedFile],
    ) -> stencilc::Result<Inputs<'static>> {
        for file in self.load.iter().chain(others.iter().copied()) {
            check_shared(checked, &file.path)?;
        }
        let mut inputs = Inputs::new();
        inputs.start_at(self.start.unwrap_or(0));
        for name in &self.transpose {
            let is_loaded = self.load.iter().any(|load| load.name == *name);
            let is_another = others.iter().any(|other| other.name == *name);
            // A name that is neither goes to the inputs too, which refuse it.
            if is_loaded || !is_another {
                inputs.transpose(name);
            }
        }
        for load in &self.load {
            inputs.load(&load.name, &load.path)?;
        }
        Ok(inputs)
    }
}
