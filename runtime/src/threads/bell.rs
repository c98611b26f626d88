//! How one worker waits for another.
//!
//! A pass over a small grid takes microseconds, which is less than waking a sleeping thread. So a worker that waits
//! spins first, then offers its core to others, and only then sleeps.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

const SPINS: u32 = 512;
/// How long a waiting worker offers its core to others before it sleeps.
pub const YIELDING: Duration = Duration::from_millis(2);

/// Where one worker waits. Whoever makes its condition true then rings it.
#[derive(Default)]
pub struct Bell {
    /// Spares a ringer the lock while the worker only spins.
    is_asleep: AtomicBool,
    lock: Mutex<()>,
    wake: Condvar,
}

impl Bell {
    pub fn wait_until(&self, is_over: impl Fn() -> bool) {
        for _ in 0..SPINS {
            if is_over() {
                return;
            }
            std::hint::spin_loop();
        }
        let started = Instant::now();
        while started.elapsed() < YIELDING {
            if is_over() {
                return;
            }
            std::thread::yield_now();
        }
        self.is_asleep.store(true, SeqCst);
        let mut guard = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
        while !is_over() {
            guard = self
                .wake
                .wait(guard)
                .unwrap_or_else(PoisonError::into_inner);
        }
        self.is_asleep.store(false, SeqCst);
    }

    pub fn ring(&self) {
        if self.is_asleep.load(SeqCst) {
            // The sleeper holds the lock between testing its condition and going to sleep, and would miss a ring then.
            drop(self.lock.lock());
            self.wake.notify_one();
        }
    }
}
