//! Descriptions of machines, which the model plans and predicts from.

use std::path::{Path, PathBuf};

use serde::Serialize;
use stencilc_compiler::machine::Machine as Description;
use stencilc_compiler::model::two_level;
use stencilc_runtime::{description, with_standard_arithmetic};

use crate::options::source::read_text;
use crate::{Error, Precision, Result};

/// What the model knows of a machine: its clock, instruction throughputs, caches and memory.
///
/// It serializes with the keys of its TOML form.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Machine(pub(crate) Description);

impl Machine {
    /// This machine. The first call measures it, which takes a few seconds, and keeps the description at
    /// [`Machine::host_path`] for later processes. One that other work disturbed is measured again by a later process
    /// that finds the machine quiet.
    pub fn host() -> Machine {
        Machine::host_with(|| {})
    }

    /// As [`Machine::host`], but calls `on_calibrating` before any measuring.
    pub fn host_with(on_calibrating: impl FnOnce()) -> Machine {
        with_standard_arithmetic(|| Machine(description::find(on_calibrating).machine))
    }

    /// Measures this machine again, and replaces the kept description.
    pub fn calibrate() -> Machine {
        with_standard_arithmetic(|| Machine(description::recalibrate().machine))
    }

    /// If this process found the kept description damaged: what was wrong with it, and where it was set aside.
    pub fn host_warning() -> Option<String> {
        description::found()?.set_aside
    }

    /// The file that holds this machine's description, unless the user has no cache folder.
    pub fn host_path() -> Option<PathBuf> {
        description::path()
    }

    /// The built-in machine of this name (`snb` or `ivb`), or else the TOML file at this path.
    pub fn find(name_or_path: impl AsRef<Path>) -> Result<Machine> {
        with_standard_arithmetic(|| {
            let path = name_or_path.as_ref();
            if let Some(builtin) = path.to_str().and_then(Description::builtin) {
                return Ok(Machine(builtin));
            }
            if !path.exists() {
                let names = Description::BUILTIN_NAMES.join(", ");
                return Err(Error::file(
                    "find the machine",
                    path,
                    format!("it is neither a file nor one of {names}"),
                ));
            }
            Machine::from_toml(&read_text(path)?)
                .map_err(|cause| Error::file("use the machine in", path, cause))
        })
    }

    /// Reads what [`Machine::to_toml`] writes.
    pub fn from_toml(text: &str) -> Result<Machine> {
        with_standard_arithmetic(|| {
            Description::from_toml(text)
                .map(Machine)
                .map_err(Error::argument)
        })
    }

    /// The description as editable text.
    pub fn to_toml(&self) -> String {
        with_standard_arithmetic(|| self.0.to_toml())
    }

    /// The name in the description.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The two-level model of one core for each cache, from L1 outwards.
    pub fn two_level(&self, precision: Precision) -> Vec<TwoLevel> {
        with_standard_arithmetic(|| {
            let machine = &self.0;
            let of = |cache: usize| {
                let model = two_level::TwoLevel::new(
                    machine,
                    cache,
                    machine.isa.widest_bits(),
                    precision.inner(),
                );
                TwoLevel {
                    cache_bytes: machine.caches[cache].usable_bytes,
                    peak_gflops: model.gflops(0.0, machine.clock_ghz),
                    word_nanoseconds: model.access_cycles / machine.clock_ghz,
                }
            };
            (0..machine.caches.len()).map(of).collect()
        })
    }
}

/// A core with one cache and a slower level behind it, where waiting for data does not overlap with computing.
///
/// An algorithm enters by `q`: the words that it moves between the two levels for each floating-point operation.
///
/// ```
/// let memory = stencilc::Machine::find("snb")?.two_level(stencilc::Precision::F64)[2];
/// assert!((memory.degradation(0.5) - 2.16).abs() < 1e-9);
/// assert!((memory.gflops(0.5) - 21.6 / 3.16).abs() < 1e-9);
/// # Ok::<(), stencilc::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct TwoLevel {
    /// What a program can count on of the cache.
    pub cache_bytes: u64,
    /// The speed with all data in the cache: at first, that of the widest vectors. Lower it for code that is slower.
    pub peak_gflops: f64,
    /// The time to move one word.
    pub word_nanoseconds: f64,
}

impl TwoLevel {
    /// The time spent on moving data over the time spent on computing.
    pub fn degradation(&self, q: f64) -> f64 {
        q * self.word_nanoseconds * self.peak_gflops
    }

    /// The predicted speed.
    pub fn gflops(&self, q: f64) -> f64 {
        self.peak_gflops / (1.0 + self.degradation(q))
    }
}
