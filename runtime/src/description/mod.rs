//! This machine's calibrated description, which is kept in the user's cache folder.
//!
//! Nothing here fails. A description that cannot be read is measured again, and one that cannot be saved is used anyway.

mod kept;
mod locks;

use std::env;
use std::path::PathBuf;

use stencilc_compiler::machine::{FORMAT, Isa, Machine};

pub use self::kept::Found;
use self::kept::KeptFile;
use self::locks::PerProcess;
use crate::calibrate::{calibrate, is_quiet};
use crate::host;

/// Once this process has looked.
static FOUND: PerProcess<Option<Found>> = PerProcess::new();

/// `on_calibrating` is called first if this means waiting for a measurement.
pub fn find(on_calibrating: impl FnOnce()) -> Found {
    let find = || {
        let found = KeptFile(path()).load_or_measure(on_calibrating, is_quiet, calibrate);
        Found {
            machine: runnable(found.machine, host::isa()),
            ..found
        }
    };
    FOUND.lock().get_or_insert_with(find).clone()
}

/// What [`find`] gives, if it has been called.
pub fn found() -> Option<Found> {
    FOUND.lock().clone()
}

/// Measures this machine again, and replaces its description.
pub fn recalibrate() -> Found {
    FOUND
        .lock()
        .insert(KeptFile(path()).replace(calibrate))
        .clone()
}

/// Where the description is kept, whether or not it exists yet. None if the user has no cache folder.
pub fn path() -> Option<PathBuf> {
    let folder = match env::var_os("STENCILC_CACHE_DIR") {
        Some(chosen) if !chosen.is_empty() => PathBuf::from(chosen),
        _ => dirs::cache_dir()?.join("stencilc"),
    };
    let sharing = host::sharing_if_confined(host::cores()).unwrap_or_default();
    Some(folder.join(file_name(
        &host::cpu_name(),
        host::isa(),
        host::cores(),
        &sharing,
    )))
}

/// The format is part of the name, so that two releases can share a folder. The file of an earlier format lacks
/// figures that are now measured, so it is left where it is and not read.
fn file_name(cpu: &str, isa: Isa, cores: usize, sharing: &[usize]) -> String {
    let words: Vec<&str> = cpu
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let sharing: String = sharing
        .iter()
        .map(|threads| format!("-{threads}"))
        .collect();
    format!(
        "{:.100}-{}-{cores}-cores{sharing}.v{FORMAT}.toml",
        words.join("-").to_lowercase(),
        isa.name()
    )
}

/// An edit may narrow the instruction set, but may not ask for one that the CPU lacks.
fn runnable(mut machine: Machine, host: Isa) -> Machine {
    const X86: [Isa; 4] = [Isa::Sse, Isa::Avx, Isa::Avx2, Isa::Avx512];
    let rank = |isa| X86.iter().position(|&known| known == isa);
    let is_runnable = match (rank(machine.isa), rank(host)) {
        (Some(wanted), Some(present)) => wanted <= present,
        _ => false,
    };
    if !is_runnable {
        machine.isa = host;
    }
    machine
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cpu_caps_the_instruction_set() {
        let capped = |wanted, host| runnable(Machine::generic(wanted, 1, &[]), host).isa;
        assert_eq!(capped(Isa::Avx512, Isa::Avx2), Isa::Avx2);
        assert_eq!(capped(Isa::Avx2, Isa::Avx), Isa::Avx);
        assert_eq!(capped(Isa::Sse, Isa::Avx2), Isa::Sse);
        assert_eq!(capped(Isa::Neon, Isa::Sse), Isa::Sse);
        assert_eq!(capped(Isa::Avx2, Isa::Neon), Isa::Neon);
    }

    #[test]
    fn any_cpu_name_makes_a_plain_file_name() {
        assert_eq!(
            file_name("../Xeon(R) @ 2.7GHz", Isa::Avx, 8, &[]),
            "xeon-r-2-7ghz-avx-8-cores.v3.toml"
        );
        assert_eq!(
            file_name("Zen", Isa::Avx2, 4, &[2, 2, 4]),
            "zen-avx2-4-cores-2-2-4.v3.toml"
        );
    }
}
