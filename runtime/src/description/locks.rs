//! Lets one thread of one process measure at a time, since two would slow each other.
//!
//! A process may fork at any moment, as Python's `multiprocessing` does. The child gets copies of the locks but not
//! the thread that would release them, so neither lock here waits for such a copy.

use std::fs::{self, File, TryLockError};
use std::marker::PhantomData;
use std::path::Path;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{process, ptr, thread};

/// A mutex that starts afresh in the child of a fork.
pub struct PerProcess<T> {
    /// Null until the first lock. What it points to is never freed.
    current: AtomicPtr<OwnedMutex<T>>,
    /// Makes this `Sync` only where a mutex of `T` is.
    marker: PhantomData<Mutex<T>>,
}

struct OwnedMutex<T> {
    /// The process that made it.
    process: u32,
    mutex: Mutex<T>,
}

impl<T: Default> PerProcess<T> {
    pub const fn new() -> Self {
        PerProcess {
            current: AtomicPtr::new(ptr::null_mut()),
            marker: PhantomData,
        }
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        loop {
            let present = self.current.load(Ordering::Acquire);
            // SAFETY: the pointer is null or from a box that is never freed.
            if let Some(owned) = unsafe { present.as_ref() }
                && owned.process == process::id()
            {
                return owned.mutex.lock().unwrap_or_else(PoisonError::into_inner);
            }
            let fresh = Box::into_raw(Box::new(OwnedMutex {
                process: process::id(),
                mutex: Mutex::default(),
            }));
            // Of two threads that get here at once, both go on with the first one's.
            let _ =
                self.current
                    .compare_exchange(present, fresh, Ordering::AcqRel, Ordering::Acquire);
        }
    }
}

/// No other process that uses the folder measures until this is dropped.
pub struct CalibrationLock(File);

impl CalibrationLock {
    /// None if the folder cannot be locked, or the holder seems to be stuck.
    pub fn take(folder: &Path, patience: Duration) -> Option<CalibrationLock> {
        fs::create_dir_all(folder).ok()?;
        let lock = File::options()
            .append(true)
            .create(true)
            .open(folder.join("calibration.lock"))
            .ok()?;
        let start = Instant::now();
        loop {
            match lock.try_lock() {
                Ok(()) => return Some(CalibrationLock(lock)),
                Err(TryLockError::WouldBlock) if start.elapsed() < patience => {
                    thread::sleep(Duration::from_millis(25))
                }
                Err(_) => return None,
            }
        }
    }
}

impl Drop for CalibrationLock {
    fn drop(&mut self) {
        // Closing the file would leave it locked for as long as a forked child has its copy.
        let _ = self.0.unlock();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_ends_although_a_copy_of_its_file_lives() {
        let folder = tempfile::tempdir().unwrap();
        let take = || CalibrationLock::take(folder.path(), Duration::ZERO);
        let held = take().unwrap();
        let _inherited = held.0.try_clone().unwrap();
        assert!(take().is_none());
        drop(held);
        assert!(take().is_some());
    }

    #[cfg(unix)]
    #[test]
    fn a_forked_child_does_not_wait_for_its_parents_lock() {
        let value = PerProcess::<i32>::new();
        let mut held = value.lock();
        *held = 7;
        let mut status = -1;
        // SAFETY: the child only allocates, locks a new mutex and exits; the alarm ends it if it hangs.
        unsafe {
            match libc::fork() {
                0 => {
                    libc::alarm(60);
                    libc::_exit(*value.lock())
                }
                child => libc::waitpid(child, &mut status, 0),
            };
        }
        assert_eq!(status, 0);
    }
}
