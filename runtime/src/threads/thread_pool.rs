//! Worker threads that last as long as a simulation. The caller's thread is worker 0.
//!
//! A pass over a small grid takes microseconds, which is less than waking a sleeping thread. So a worker that waits
//! spins first. The end of one round and the start of the next together cost one barrier: the workers report to worker
//! 0, which decides what comes next and lets them go.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::error::Error;
use crate::threads::pinning::Pinning;

const SPINS: u32 = 512;
/// How long a waiting worker offers its core to others before it sleeps.
const YIELDING: Duration = Duration::from_millis(2);
const STACK_BYTES: usize = 8 << 20;
/// The low bits of `Shared::round`.
const MAX_WORKERS: u64 = (1 << 16) - 1;

type Job<'a> = &'a (dyn Fn(&Member) + Sync + 'a);

/// Keeps what one side writes off the lines that the other spins on.
#[derive(Default)]
#[repr(align(128))]
pub struct Apart<T>(pub T);

#[derive(Default)]
struct Shared {
    /// The number of the round above the number of its workers, and its job, which lies on worker 0's stack.
    round: Apart<(AtomicU64, AtomicPtr<Job<'static>>)>,
    /// The jobs that workers other than 0 have ever finished.
    finished: Apart<AtomicU64>,
    arrived: Apart<AtomicUsize>,
    passed: Apart<AtomicUsize>,
    /// The thread pool is being dropped, or a worker has panicked.
    closed: AtomicBool,
    bells: Vec<Apart<Bell>>,
}

/// Where one worker sleeps.
#[derive(Default)]
struct Bell {
    is_asleep: AtomicBool,
    lock: Mutex<()>,
    wake: Condvar,
}

impl Bell {
    fn wait_until(&self, is_over: impl Fn() -> bool) {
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
        drop(self.wake.wait_while(
            self.lock.lock().unwrap_or_else(PoisonError::into_inner),
            |()| !is_over(),
        ));
        self.is_asleep.store(false, SeqCst);
    }

    fn ring(&self) {
        if self.is_asleep.load(SeqCst) {
            drop(self.lock.lock());
            self.wake.notify_one();
        }
    }
}

impl Shared {
    fn ring(&self, workers: usize) {
        self.bells[..workers].iter().for_each(|bell| bell.0.ring());
    }

    fn close(&self) {
        self.closed.store(true, SeqCst);
        self.ring(self.bells.len());
    }

    fn serve(&self, index: usize) {
        let (Apart((round, job)), mut last) = (&self.round, 0);
        loop {
            let wanted = || {
                Some(round.load(SeqCst))
                    .filter(|&now| now != last && now & MAX_WORKERS > index as u64)
            };
            self.bells[index]
                .0
                .wait_until(|| wanted().is_some() || self.closed.load(SeqCst));
            let Some(now) = wanted() else { return };
            last = now;
            // SAFETY: the job was stored before the round, and `ThreadPool::run` keeps it alive until this worker has finished.
            let job = unsafe { *job.load(SeqCst) };
            let member = Member {
                index,
                count: (now & MAX_WORKERS) as usize,
                shared: self,
            };
            if catch_unwind(AssertUnwindSafe(|| job(&member))).is_err() {
                self.close();
            }
            self.finished.0.fetch_add(1, SeqCst);
            self.ring(1);
        }
    }
}

/// One worker in one round.
pub struct Member<'a> {
    pub index: usize,
    pub count: usize,
    shared: &'a Shared,
}

impl Member<'_> {
    /// Waits for what another worker makes true before it wakes this one. False if it will not, as for a barrier.
    #[must_use]
    pub fn wait_until(&self, is_over: impl Fn() -> bool) -> bool {
        self.shared.bells[self.index]
            .0
            .wait_until(|| is_over() || self.shared.closed.load(SeqCst));
        is_over()
    }

    pub fn wake_the_others(&self) {
        self.shared.ring(self.count);
    }

    /// Waits for the round's other workers. False if they will not come, since one has panicked.
    #[must_use]
    pub fn barrier(&self) -> bool {
        if self.count == 1 {
            return true;
        }
        let Shared {
            arrived: Apart(arrived),
            passed: Apart(passed),
            closed,
            bells,
            ..
        } = self.shared;
        let before = passed.load(SeqCst);
        if arrived.fetch_add(1, SeqCst) + 1 == self.count {
            arrived.store(0, SeqCst);
            passed.fetch_add(1, SeqCst);
            self.shared.ring(self.count);
        }
        bells[self.index]
            .0
            .wait_until(|| passed.load(SeqCst) != before || closed.load(SeqCst));
        passed.load(SeqCst) != before
    }
}

pub struct ThreadPool {
    shared: Arc<Shared>,
    /// Nothing here is left half done by a panic.
    threads: AssertUnwindSafe<Vec<JoinHandle<()>>>,
    rounds: u64,
    jobs: u64,
    /// The process whose threads they are.
    process: u32,
    pinning: Option<Pinning>,
}

impl ThreadPool {
    pub fn new(workers: usize) -> Result<ThreadPool, Error> {
        assert!((1..=MAX_WORKERS).contains(&(workers as u64)));
        let shared = Arc::new(Shared {
            bells: (0..workers).map(|_| Apart::default()).collect(),
            ..Shared::default()
        });
        let (process, pinning) = (std::process::id(), Pinning::for_workers(workers));
        let mut thread_pool = ThreadPool {
            shared,
            threads: AssertUnwindSafe(Vec::new()),
            rounds: 0,
            jobs: 0,
            process,
            pinning,
        };
        for index in 1..workers {
            let (shared, seat) = (
                thread_pool.shared.clone(),
                thread_pool
                    .pinning
                    .as_ref()
                    .map(|pinning| pinning.seat(index)),
            );
            let serve = move || match seat {
                Some(seat) => seat.hold(|| shared.serve(index)),
                None => shared.serve(index),
            };
            let thread = std::thread::Builder::new()
                .name(format!("stencilc-{index}"))
                .stack_size(STACK_BYTES);
            thread_pool
                .threads
                .push(thread.spawn(serve).map_err(Error::Thread)?);
        }
        Ok(thread_pool)
    }

    pub fn size(&self) -> usize {
        self.shared.bells.len()
    }

    /// Must come before the rounds of each call from outside. A forked process gets threads of its own here.
    pub fn muster(&mut self) -> Result<(), Error> {
        if self.size() > 1 && self.process != std::process::id() {
            *self = ThreadPool::new(self.size())?;
        }
        self.pinning.iter().for_each(Pinning::seat_the_caller);
        Ok(())
    }

    /// Runs `job` once on each of the first `count` workers. All have finished when this returns.
    pub fn run(&mut self, count: usize, job: Job<'_>) {
        let shared = &*self.shared;
        let member = Member {
            index: 0,
            count,
            shared,
        };
        if count == 1 {
            return job(&member);
        }
        assert!(
            count <= self.size() && !shared.closed.load(SeqCst),
            "a worker thread panicked"
        );
        (self.rounds, self.jobs) = (self.rounds + 1, self.jobs + count as u64 - 1);
        let Apart((round, stored)) = &shared.round;
        stored.store((&raw const job).cast_mut().cast(), SeqCst);
        round.store(
            self.rounds.wrapping_mul(MAX_WORKERS + 1) | count as u64,
            SeqCst,
        );
        shared.ring(count);
        let own = catch_unwind(AssertUnwindSafe(|| job(&member))).inspect_err(|_| shared.close());
        // Even after a panic, since the others borrow the job.
        shared.bells[0]
            .0
            .wait_until(|| shared.finished.0.load(SeqCst) == self.jobs);
        own.unwrap_or_else(|panic| resume_unwind(panic));
        assert!(!shared.closed.load(SeqCst), "a worker thread panicked");
    }

    /// Gives what `work` makes on each worker.
    pub fn map<R: Send>(&mut self, work: impl Fn(&Member) -> R + Sync) -> Vec<R> {
        let results = Mutex::new(Vec::new());
        self.run(self.size(), &|member| {
            let result = work(member);
            results
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .push(result);
        });
        results.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        let threads = std::mem::take(&mut *self.threads);
        if self.process != std::process::id() {
            // The threads are the parent's, and may have held a lock when it forked.
            return std::mem::forget(threads);
        }
        self.shared.close();
        threads.into_iter().for_each(|thread| drop(thread.join()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_threads_serve_rounds_of_any_size() {
        let mut thread_pool = ThreadPool::new(4).unwrap();
        let mut threads = || {
            thread_pool
                .map(|member| (member.index, std::thread::current().id()))
                .into_iter()
                .collect()
        };
        let first: std::collections::HashMap<_, _> = threads();
        std::thread::sleep(3 * YIELDING);
        assert_eq!((first.len(), threads()), (4, first));
        for count in [2, 4, 1, 3].into_iter().cycle().take(200) {
            let arrived = AtomicUsize::new(0);
            thread_pool.run(count, &|member| {
                arrived.fetch_add(1, SeqCst);
                assert!(member.barrier());
                assert_eq!(arrived.load(SeqCst), count);
            });
        }
    }

    #[test]
    fn a_panic_on_any_worker_reaches_the_caller() {
        for culprit in 0..3 {
            let mut thread_pool = ThreadPool::new(3).unwrap();
            let job = |member: &Member| assert!(member.index != culprit && !member.barrier());
            assert!(catch_unwind(AssertUnwindSafe(|| thread_pool.run(3, &job))).is_err());
        }
    }
}
