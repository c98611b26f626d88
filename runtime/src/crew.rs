//! Worker threads that live for a whole run. The caller's thread is worker 0.
//!
//! A time block of a small grid takes microseconds, which is less than waking a pool's sleeping thread. So workers
//! meet at a barrier that spins first.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::Error;

const SPINS: u32 = 512;
/// How long a waiting worker offers its core to others before it sleeps.
const YIELDING: Duration = Duration::from_millis(2);
const STACK_BYTES: usize = 8 << 20;

pub struct Barrier {
    workers: usize,
    arrived: AtomicUsize,
    generation: AtomicUsize,
    sleepers: AtomicUsize,
    /// The run is over, or a worker has panicked.
    closed: AtomicBool,
    lock: Mutex<()>,
    wake: Condvar,
}

/// The other workers will not come.
pub struct Closed;

impl Barrier {
    fn new(workers: usize) -> Barrier {
        let (arrived, generation, sleepers, closed, lock, wake) = Default::default();
        Barrier { workers, arrived, generation, sleepers, closed, lock, wake }
    }

    pub fn wait(&self) -> Result<(), Closed> {
        if self.workers == 1 {
            return Ok(());
        }
        let generation = self.generation.load(SeqCst);
        if self.arrived.fetch_add(1, SeqCst) + 1 == self.workers {
            self.arrived.store(0, SeqCst);
            self.generation.fetch_add(1, SeqCst);
            self.wake_sleepers();
            return Ok(());
        }
        let passed = || self.generation.load(SeqCst) != generation;
        let waiting = || !passed() && !self.closed.load(SeqCst);
        (0..SPINS).take_while(|_| waiting()).for_each(|_| std::hint::spin_loop());
        if waiting() {
            let started = Instant::now();
            while waiting() && started.elapsed() < YIELDING {
                std::thread::yield_now();
            }
        }
        if waiting() {
            self.sleepers.fetch_add(1, SeqCst);
            drop(self.wake.wait_while(self.lock.lock().unwrap_or_else(PoisonError::into_inner), |()| waiting()));
            self.sleepers.fetch_sub(1, SeqCst);
        }
        if passed() { Ok(()) } else { Err(Closed) }
    }

    fn wake_sleepers(&self) {
        if self.sleepers.load(SeqCst) > 0 {
            drop(self.lock.lock());
            self.wake.notify_all();
        }
    }
}

struct CloseOnDrop<'a>(&'a Barrier);

impl Drop for CloseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.closed.store(true, SeqCst);
        self.0.wake_sleepers();
    }
}

/// Runs `lead`. Each time that it calls its argument, every worker runs `work` once, and all have finished when the
/// call returns.
pub fn with_crew<R>(
    workers: usize,
    work: impl Fn(usize, &Barrier) -> Result<(), Closed> + Sync,
    lead: impl FnOnce(&dyn Fn()) -> R,
) -> Result<R, Error> {
    let barrier = Barrier::new(workers);
    let round = |worker: usize| barrier.wait().and_then(|()| work(worker, &barrier)).and_then(|()| barrier.wait());
    std::thread::scope(|scope| {
        let _close = CloseOnDrop(&barrier);
        for worker in 1..workers {
            let (barrier, round) = (&barrier, &round);
            let serve = move || {
                let _close = CloseOnDrop(barrier);
                while round(worker).is_ok() {}
            };
            let thread = std::thread::Builder::new().name(format!("stencilc-{worker}")).stack_size(STACK_BYTES);
            thread.spawn_scoped(scope, serve).map_err(Error::Thread)?;
        }
        Ok(lead(&|| assert!(round(0).is_ok(), "a worker thread panicked")))
    })
}

/// Gives `work(0)`, `work(1)` and so on, each from a thread of its own if the system has one to spare.
pub fn in_parallel<R: Send>(workers: usize, work: impl Fn(usize) -> R + Sync) -> Vec<R> {
    std::thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> =
            (1..workers).map(|worker| std::thread::Builder::new().spawn_scoped(scope, move || work(worker))).collect();
        let join = |(thread, worker): (std::io::Result<std::thread::ScopedJoinHandle<R>>, usize)| match thread {
            Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(_) => work(worker),
        };
        std::iter::once(work(0)).chain(threads.into_iter().zip(1..).map(join)).collect()
    })
}
