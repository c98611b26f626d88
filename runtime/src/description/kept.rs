//! The file of a description: when it is trusted, measured again or set aside.
//!
//! One that was measured under load has a `.busy` file beside it, with the number of such attempts and a copy of the
//! text. It is measured again once the machine is quiet, unless the user has edited it since.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use stencilc_compiler::machine::Machine;
use stencilc_files::atomic::{self, Survives};

use super::locks::CalibrationLock;
use crate::calibrate::{Calibration, Quality};

/// Several calibrations' worth. Past it, the holder of the lock is taken to be stuck.
const LOCK_WAIT: Duration = Duration::from_secs(30);

/// A description, and what the user should hear of how it was come by.
#[derive(Clone, Debug)]
pub struct Found {
    pub machine: Machine,
    /// Why the kept description was not used, and where it is now.
    pub set_aside: Option<String>,
    /// Whether this process measured it while other work was running.
    pub measured_under_load: bool,
}

impl Found {
    fn loaded(machine: Machine) -> Found {
        Found {
            machine,
            set_aside: None,
            measured_under_load: false,
        }
    }
}

/// The file, if the user has a cache folder.
pub struct KeptFile(pub Option<PathBuf>);

impl KeptFile {
    /// `on_calibrating` is called before any wait for a measurement, and `is_quiet` only if one is due.
    pub fn load_or_measure(
        &self,
        on_calibrating: impl FnOnce(),
        is_quiet: impl FnOnce() -> bool,
        measure: impl FnOnce() -> Calibration,
    ) -> Found {
        let before = self.readable();
        if let Some(machine) = &before {
            let measures_again = self.0.as_deref().is_some_and(is_due) && is_quiet();
            if !measures_again {
                return Found::loaded(machine.clone());
            }
        }
        on_calibrating();
        let _lock = self.lock();
        match self.readable() {
            // Whoever had the lock before has done the work.
            Some(machine) if before.as_ref() != Some(&machine) => Found::loaded(machine),
            _ => self.keep(measure()),
        }
    }

    /// None if the file is missing or damaged.
    fn readable(&self) -> Option<Machine> {
        load(self.0.as_deref()?).ok()?
    }

    pub fn replace(&self, measure: impl FnOnce() -> Calibration) -> Found {
        let _lock = self.lock();
        self.keep(measure())
    }

    fn lock(&self) -> Option<CalibrationLock> {
        CalibrationLock::take(self.0.as_deref()?.parent()?, LOCK_WAIT)
    }

    /// Saves a calibration if it can, and sets a damaged file aside first.
    fn keep(&self, Calibration { machine, quality }: Calibration) -> Found {
        let mut found = Found {
            machine,
            set_aside: None,
            measured_under_load: quality == Quality::UnderLoad,
        };
        let Some(path) = &self.0 else { return found };
        if let Err(cause) = load(path) {
            // It may be the user's edits with one slip in them.
            let moved = set_aside(path);
            let fate = match &moved {
                Ok(to) => format!("set aside as {}", to.display()),
                Err(_) => "ignored".to_owned(),
            };
            found.set_aside = Some(format!(
                "the machine description {} is {fate}: {cause}",
                path.display()
            ));
            if moved.is_err() {
                return found;
            }
        }
        // A later process may have the memory that this one lacked.
        if quality != Quality::Generic {
            // The only cost of failing is that the next process measures again.
            let _ = save(path, &found.machine.to_toml(), quality);
        }
        found
    }
}

/// None if there is no file.
fn load(path: &Path) -> Result<Option<Machine>, String> {
    match fs::read_to_string(path) {
        Ok(text) => Machine::from_toml(&text)
            .map(Some)
            .map_err(|cause| cause.to_string()),
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(cause) => Err(cause.to_string()),
    }
}

fn set_aside(path: &Path) -> io::Result<PathBuf> {
    let mut names = (1..).map(|number| path.with_extension(format!("damaged-{number}.toml")));
    let name = names
        .find(|name| !name.exists())
        .ok_or(ErrorKind::AlreadyExists)?;
    fs::rename(path, &name)?;
    Ok(name)
}

fn save(path: &Path, text: &str, quality: Quality) -> io::Result<()> {
    let put = |path: &Path, text: &str| {
        atomic::replace(path, Survives::Kill, |file| file.write_all(text.as_bytes()))
    };
    if quality == Quality::UnderLoad {
        let count = attempts(path).unwrap_or(0).saturating_add(1);
        put(&busy_mark(path), &format!("{count}\n{text}"))?;
    } else {
        let _ = fs::remove_file(busy_mark(path));
    }
    put(path, text)
}

fn busy_mark(path: &Path) -> PathBuf {
    path.with_extension("busy")
}

/// How many calibrations in a row were made under load, if the description is the last of them as it was saved.
fn attempts(path: &Path) -> Option<u32> {
    let mark = fs::read_to_string(busy_mark(path)).ok()?;
    let (count, text) = mark.split_once('\n')?;
    let is_unedited = fs::read_to_string(path).ok()? == text;
    if is_unedited {
        count.parse().ok()
    } else {
        None
    }
}

/// Whether the description was made under load, and long enough ago to try again.
fn is_due(path: &Path) -> bool {
    let Some(attempts) = attempts(path) else {
        return false;
    };
    let waited = age(&busy_mark(path)).unwrap_or_default();
    // Where the result could not be kept, every run would measure.
    waited >= wait_after(attempts) && atomic::check_writable(path).is_ok()
}

fn age(path: &Path) -> Option<Duration> {
    let modified = fs::metadata(path).ok()?.modified().ok()?;
    modified.elapsed().ok()
}

/// No wait, then ten minutes, and eight times as long after each. So a machine that is never quiet for long loses little.
fn wait_after(attempts: u32) -> Duration {
    match attempts {
        0 | 1 => Duration::ZERO,
        _ => Duration::from_secs(600) * 8u32.saturating_pow(attempts - 2),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::time::SystemTime;

    use stencilc_compiler::machine::Isa;
    use tempfile::TempDir;

    use super::*;

    fn measured(clock_ghz: f64, quality: Quality) -> Calibration {
        Calibration {
            machine: Machine {
                clock_ghz,
                ..Machine::generic(Isa::Avx2, 2, &[])
            },
            quality,
        }
    }

    fn new_file() -> (TempDir, PathBuf) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("cpu.toml");
        (folder, path)
    }

    /// What a process finds, if it would measure this clock.
    fn find(path: &Path, is_quiet: bool, clock_ghz: f64, quality: Quality) -> Found {
        KeptFile(Some(path.into())).load_or_measure(
            || (),
            || is_quiet,
            || measured(clock_ghz, quality),
        )
    }

    fn edit(path: &Path, from: &str, to: &str) {
        fs::write(path, fs::read_to_string(path).unwrap().replace(from, to)).unwrap();
    }

    #[test]
    fn a_generic_description_is_not_kept() {
        let (_folder, path) = new_file();
        assert_eq!(
            find(&path, true, 2.0, Quality::Generic).machine.clock_ghz,
            2.0
        );
        assert!(!path.exists());
    }

    #[test]
    fn only_the_first_run_measures_and_edits_are_honoured() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new/folder/cpu.toml");
        let kept = KeptFile(Some(path.clone()));
        let mut told = false;
        assert!(
            kept.load_or_measure(|| told = true, || true, || measured(3.0, Quality::Good))
                .set_aside
                .is_none()
        );
        assert!(told);
        edit(&path, "clock_ghz = 3.0", "clock_ghz = 1.5");
        let found = kept.load_or_measure(
            || panic!("told"),
            || panic!("looked"),
            || panic!("measured"),
        );
        assert_eq!(found.machine.clock_ghz, 1.5);
    }

    #[test]
    fn a_calibration_under_load_is_repeated_when_it_is_quiet_and_ever_more_seldom() {
        let (_folder, path) = new_file();
        let clock = |is_quiet, clock_ghz, quality| {
            find(&path, is_quiet, clock_ghz, quality).machine.clock_ghz
        };
        let wait = |minutes: u64| {
            let mark = fs::File::options()
                .write(true)
                .open(busy_mark(&path))
                .unwrap();
            mark.set_modified(SystemTime::now() - Duration::from_secs(60 * minutes))
                .unwrap();
        };
        assert!(find(&path, false, 1.0, Quality::UnderLoad).measured_under_load);
        assert_eq!(clock(false, 2.0, Quality::UnderLoad), 1.0);
        assert_eq!(clock(true, 2.0, Quality::UnderLoad), 2.0);
        assert_eq!(clock(true, 3.0, Quality::UnderLoad), 2.0);
        wait(11);
        assert_eq!(clock(true, 3.0, Quality::UnderLoad), 3.0);
        wait(11);
        assert_eq!(clock(true, 4.0, Quality::Good), 3.0);
        wait(90);
        assert_eq!(clock(true, 4.0, Quality::Good), 4.0);
        assert!(clock(true, 5.0, Quality::Good) == 4.0 && !busy_mark(&path).exists());
    }

    #[test]
    fn an_edit_settles_a_calibration_under_load() {
        let (_folder, path) = new_file();
        find(&path, false, 1.0, Quality::UnderLoad);
        edit(&path, "clock_ghz = 1.0", "clock_ghz = 1.5");
        assert_eq!(find(&path, true, 2.0, Quality::Good).machine.clock_ghz, 1.5);
    }

    #[test]
    fn damaged_files_are_set_aside_and_reported() {
        let (folder, path) = new_file();
        let damaged: [&[u8]; 3] = [b"format = 1\nclock_ghz = ", b"\xff\xfe\0", b""];
        for (number, bytes) in (1..).zip(damaged) {
            fs::write(&path, bytes).unwrap();
            let found = find(&path, true, 3.0, Quality::Good);
            let name = format!("cpu.damaged-{number}.toml");
            assert!(found.set_aside.unwrap().contains(&name));
            assert_eq!(fs::read(folder.path().join(name)).unwrap(), bytes);
            assert_eq!(load(&path), Ok(Some(found.machine)));
        }
    }

    #[test]
    fn a_run_needs_nowhere_to_save() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for path in [Some(file.path().join("cpu.toml")), None] {
            let found =
                KeptFile(path).load_or_measure(|| (), || true, || measured(2.0, Quality::Good));
            assert_eq!((found.machine.clock_ghz, found.set_aside), (2.0, None));
        }
    }

    #[test]
    fn first_runs_at_once_measure_once() {
        let (_folder, path) = new_file();
        let kept = KeptFile(Some(path));
        let all_missed = std::sync::Barrier::new(3);
        let measurements = AtomicUsize::new(0);
        let measure = || {
            measured(
                1.0 + measurements.fetch_add(1, Ordering::Relaxed) as f64,
                Quality::UnderLoad,
            )
        };
        let clock = || {
            kept.load_or_measure(|| _ = all_missed.wait(), || true, measure)
                .machine
                .clock_ghz
        };
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| assert_eq!(clock(), 1.0));
            }
        });
        assert_eq!(measurements.into_inner(), 1);
    }
}
