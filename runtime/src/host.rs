//! The machine that this process runs on, and its calibrated description in the user's cache folder.
//!
//! Nothing here fails. A description that cannot be read is measured again, and one that cannot be saved is used anyway.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use std::{env, thread};

use stencilc_compiler::model::machine::{FORMAT, Isa, Machine};

use crate::calibrate::{Calibration, calibrate, topology};

/// Several calibrations' worth. Past it, the holder of the lock is taken to be stuck.
const LOCK_WAIT: Duration = Duration::from_secs(15);

static MACHINE: Mutex<Option<Machine>> = Mutex::new(None);

/// The widest instruction set that the CPU and the operating system support.
#[cfg(target_arch = "x86_64")]
pub fn isa() -> Isa {
    use std::is_x86_feature_detected as has;
    match (has!("avx"), has!("avx2") && has!("fma"), has!("avx512f") && has!("avx512dq") && has!("avx512vl")) {
        (true, true, true) => Isa::Avx512,
        (true, true, false) => Isa::Avx2,
        (true, false, _) => Isa::Avx,
        (false, ..) => Isa::Sse,
    }
}

/// The widest instruction set that the CPU and the operating system support.
#[cfg(not(target_arch = "x86_64"))]
pub fn isa() -> Isa {
    Isa::Neon
}

/// The cores that this process may use.
pub fn cores() -> usize {
    static CORES: OnceLock<usize> = OnceLock::new();
    *CORES.get_or_init(|| thread::available_parallelism().map_or(1, NonZero::get))
}

/// This machine's description. `on_calibrating` is called first if that means waiting for a measurement.
pub fn machine(on_calibrating: impl FnOnce()) -> Machine {
    let mut known = MACHINE.lock().unwrap_or_else(PoisonError::into_inner);
    let find = || runnable(load_or_measure(description_path().as_deref(), on_calibrating, calibrate), isa());
    known.get_or_insert_with(find).clone()
}

/// Measures this machine again, and replaces its description.
pub fn recalibrate() -> Machine {
    let mut known = MACHINE.lock().unwrap_or_else(PoisonError::into_inner);
    let path = description_path();
    let _turn = path.as_deref().and_then(|path| take_turn(path, LOCK_WAIT));
    known.insert(measure_and_save(path.as_deref(), calibrate)).clone()
}

/// Where the description is kept, whether or not it exists yet. None if the user has no cache folder.
pub fn description_path() -> Option<PathBuf> {
    let chosen = env::var_os("STENCILC_CACHE_DIR").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let folder = chosen.or_else(|| Some(dirs::cache_dir()?.join("stencilc")))?;
    Some(folder.join(file_name(&topology::cpu_name(), isa(), cores())))
}

/// The format is part of the name, so that two releases can share a folder.
fn file_name(cpu: &str, isa: Isa, cores: usize) -> String {
    let words: Vec<&str> = cpu.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    format!("{:.100}-{}-{cores}-cores.v{FORMAT}.toml", words.join("-").to_lowercase(), isa.name())
}

/// An edit may narrow the instruction set, but may not ask for one that the CPU lacks.
fn runnable(mut machine: Machine, host: Isa) -> Machine {
    const X86: [Isa; 4] = [Isa::Sse, Isa::Avx, Isa::Avx2, Isa::Avx512];
    let rank = |isa| X86.iter().position(|&known| known == isa);
    if !matches!((rank(machine.isa), rank(host)), (Some(wanted), Some(present)) if wanted <= present) {
        machine.isa = host;
    }
    machine
}

fn load_or_measure(
    path: Option<&Path>,
    on_calibrating: impl FnOnce(),
    measure: impl FnOnce() -> Calibration,
) -> Machine {
    if let Some(machine) = path.and_then(load) {
        return machine;
    }
    on_calibrating();
    let _turn = path.and_then(|path| take_turn(path, LOCK_WAIT));
    // Whoever had the turn before may have done the work.
    path.and_then(load).unwrap_or_else(|| measure_and_save(path, measure))
}

fn load(path: &Path) -> Option<Machine> {
    Machine::from_toml(&fs::read_to_string(path).ok()?).ok()
}

/// Waits until no other process is measuring, since two at once would slow each other. Dropping the file ends the turn.
fn take_turn(path: &Path, patience: Duration) -> Option<File> {
    let folder = path.parent()?;
    fs::create_dir_all(folder).ok()?;
    let lock = File::options().append(true).create(true).open(folder.join("calibration.lock")).ok()?;
    let start = Instant::now();
    loop {
        match lock.try_lock() {
            Ok(()) => return Some(lock),
            Err(TryLockError::WouldBlock) if start.elapsed() < patience => thread::sleep(Duration::from_millis(25)),
            Err(_) => return None,
        }
    }
}

fn measure_and_save(path: Option<&Path>, measure: impl FnOnce() -> Calibration) -> Machine {
    let Calibration { machine, is_complete } = measure();
    // A later process may have the memory that this one lacked.
    if let Some(path) = path.filter(|_| is_complete) {
        // The only cost of failing is that the next process measures again.
        let _ = save(path, &machine);
    }
    machine
}

fn save(path: &Path, machine: &Machine) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().ok_or(io::ErrorKind::NotFound)?)?;
    file.write_all(machine.to_toml().as_bytes())?;
    if path.exists() && load(path).is_none() {
        // It may be the user's edits with one slip in them.
        let mut names = (1..).map(|number| path.with_extension(format!("damaged-{number}.toml")));
        fs::rename(path, names.find(|name| !name.exists()).ok_or(io::ErrorKind::AlreadyExists)?)?;
    }
    file.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    fn found() -> Machine {
        Machine::generic(Isa::Avx2, 2, &[])
    }

    fn measured() -> Calibration {
        Calibration { machine: found(), is_complete: true }
    }

    #[test]
    fn an_incomplete_calibration_is_not_kept() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("cpu.toml");
        assert_eq!(load_or_measure(Some(&path), || (), || Calibration { is_complete: false, ..measured() }), found());
        assert!(!path.exists());
    }

    #[test]
    fn only_the_first_run_measures_and_edits_are_honoured() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new/folder/cpu.toml");
        let mut told = false;
        assert_eq!(load_or_measure(Some(&path), || told = true, measured), found());
        assert!(told);
        fs::write(&path, fs::read_to_string(&path).unwrap().replace("clock_ghz = 3.0", "clock_ghz = 1.5")).unwrap();
        assert_eq!(load_or_measure(Some(&path), || panic!("told"), || panic!("measured")).clock_ghz, 1.5);
    }

    #[test]
    fn damaged_files_are_set_aside() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("cpu.toml");
        let damaged: [&[u8]; 3] = [b"format = 1\nclock_ghz = ", b"\xff\xfe\0", b""];
        for bytes in damaged {
            fs::write(&path, bytes).unwrap();
            assert_eq!(load_or_measure(Some(&path), || (), measured), found());
            assert_eq!(load(&path), Some(found()));
        }
        for (number, bytes) in (1..).zip(damaged) {
            assert_eq!(fs::read(folder.path().join(format!("cpu.damaged-{number}.toml"))).unwrap(), bytes);
        }
    }

    #[test]
    fn a_run_needs_nowhere_to_save() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert_eq!(load_or_measure(Some(&file.path().join("cpu.toml")), || (), measured), found());
        assert_eq!(load_or_measure(None, || (), measured), found());
    }

    #[test]
    fn first_runs_at_once_measure_once() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("cpu.toml");
        let (all_missed, measurements) = (std::sync::Barrier::new(3), AtomicUsize::new(0));
        let measure = || {
            measurements.fetch_add(1, Ordering::Relaxed);
            measured()
        };
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| assert_eq!(load_or_measure(Some(&path), || _ = all_missed.wait(), measure), found()));
            }
        });
        assert_eq!(measurements.into_inner(), 1);
    }

    #[test]
    fn a_stuck_lock_is_given_up_on() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("cpu.toml");
        let _held = take_turn(&path, Duration::ZERO).unwrap();
        assert!(take_turn(&path, Duration::ZERO).is_none());
    }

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
        assert_eq!(file_name("../Xeon(R) @ 2.7GHz", Isa::Avx, 8), "xeon-r-2-7ghz-avx-8-cores.v1.toml");
    }
}
