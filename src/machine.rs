//! Descriptions of machines, which the model plans and predicts from.

use std::path::{Path, PathBuf};

use serde::Serialize;
use stencilc_compiler::model::machine::Machine as Description;
use stencilc_runtime::host;

use crate::source::read_text;
use crate::{Error, Result};

/// What the model knows of a machine: its clock, instruction throughputs, caches and memory.
///
/// It serializes with the keys of its TOML form.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Machine(pub(crate) Description);

impl Machine {
    /// This machine. The first call measures it, which takes a few seconds, and keeps the description at
    /// [`Machine::host_path`] for later processes.
    pub fn host() -> Machine {
        Machine::host_with(|| {})
    }

    /// As [`Machine::host`], but calls `on_calibrating` before any measuring.
    pub fn host_with(on_calibrating: impl FnOnce()) -> Machine {
        Machine(host::machine(on_calibrating))
    }

    /// Measures this machine again, and replaces the kept description.
    pub fn calibrate() -> Machine {
        Machine(host::recalibrate())
    }

    /// The file that holds this machine's description, unless the user has no cache folder.
    pub fn host_path() -> Option<PathBuf> {
        host::description_path()
    }

    /// The built-in machine of this name (`snb` or `ivb`), or else the TOML file at this path.
    pub fn find(name_or_path: impl AsRef<Path>) -> Result<Machine> {
        let path = name_or_path.as_ref();
        if let Some(builtin) = path.to_str().and_then(Description::builtin) {
            return Ok(Machine(builtin));
        }
        if !path.exists() {
            let names = Description::BUILTIN_NAMES.join(", ");
            return Err(Error::file("find the machine", path, format!("it is neither a file nor one of {names}")));
        }
        Machine::from_toml(&read_text(path)?).map_err(|cause| Error::file("use the machine in", path, cause))
    }

    /// Reads what [`Machine::to_toml`] writes.
    pub fn from_toml(text: &str) -> Result<Machine> {
        Description::from_toml(text).map(Machine).map_err(Error::argument)
    }

    /// The description as editable text.
    pub fn to_toml(&self) -> String {
        self.0.to_toml()
    }

    /// The name in the description.
    pub fn name(&self) -> &str {
        &self.0.name
    }
}
