//! Worker threads that last as long as a simulation. The caller's thread is worker 0.
//!
//! In a *round*, some of the workers each run one job. The end of one round and the start of the next together cost
//! one barrier: the workers report to worker 0, which decides what comes next and lets them go.

use std::cell::UnsafeCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;

use super::bell::Bell;
use super::pinning::Pinning;
use crate::error::Error;
use crate::host::affinity;

const STACK_BYTES: usize = 8 << 20;
/// The low bits of [`Round::word`].
const WORKER_BITS: u32 = 16;
const MAX_WORKERS: u64 = (1 << WORKER_BITS) - 1;

type Job<'a> = &'a (dyn Fn(&Member) + Sync + 'a);

/// Pads a value, to keep what one thread writes off the cache lines that another spins on.
#[derive(Default)]
#[repr(align(128))]
pub struct CachePadded<T>(pub T);

/// What all workers of a thread pool have in common.
#[derive(Default)]
struct Shared {
    round: CachePadded<Round>,
    /// The jobs that workers other than 0 have ever finished.
    finished: CachePadded<AtomicU64>,
    /// The workers that wait at the barrier.
    arrived: CachePadded<AtomicUsize>,
    /// How often the barrier has opened.
    passed: CachePadded<AtomicUsize>,
    /// The thread pool is being dropped, or a worker has panicked.
    closed: AtomicBool,
    /// For each worker.
    bells: Vec<CachePadded<Bell>>,
}

/// The latest round.
#[derive(Default)]
struct Round {
    /// Its number, above the count of its workers. They are one word, so that no worker sees one without the other.
    word: AtomicU64,
    /// It lies on worker 0's stack. The reference is here, so that a worker gets it with the same line as the word.
    job: AssertUnwindSafe<UnsafeCell<Option<Job<'static>>>>,
}

// SAFETY: worker 0 writes `job` only between rounds, and the others read it only in a round that calls them.
unsafe impl Sync for Round {}

impl Shared {
    fn bell(&self, worker: usize) -> &Bell {
        &self.bells[worker].0
    }

    fn is_closed(&self) -> bool {
        self.closed.load(SeqCst)
    }

    /// Wakes the first so many workers.
    fn ring(&self, workers: usize) {
        for CachePadded(bell) in &self.bells[..workers] {
            bell.ring();
        }
    }

    fn close(&self) {
        self.closed.store(true, SeqCst);
        self.ring(self.bells.len());
    }

    /// The life of a worker other than 0.
    fn serve(&self, index: usize) {
        let CachePadded(round) = &self.round;
        let mut last_word = 0;
        loop {
            let calls_me = |word: u64| word != last_word && word & MAX_WORKERS > index as u64;
            self.bell(index)
                .wait_until(|| calls_me(round.word.load(SeqCst)) || self.is_closed());
            let word = round.word.load(SeqCst);
            if !calls_me(word) {
                return;
            }
            last_word = word;
            // SAFETY: the job was stored before the word, and `ThreadPool::run` keeps it alive until this worker has finished.
            let job = unsafe { *round.job.get() }.expect("a round has a job");
            let member = Member {
                index,
                count: (word & MAX_WORKERS) as usize,
                shared: self,
            };
            if catch_unwind(AssertUnwindSafe(|| job(&member))).is_err() {
                self.close();
            }
            self.finished.0.fetch_add(1, SeqCst);
            self.bell(0).ring();
        }
    }
}

/// One worker in one round.
pub struct Member<'a> {
    pub index: usize,
    /// The workers of the round.
    pub count: usize,
    shared: &'a Shared,
}

impl Member<'_> {
    /// Waits for what another worker makes true before it wakes this one. False if it will not, since one has panicked.
    #[must_use]
    pub fn wait_until(&self, is_over: impl Fn() -> bool) -> bool {
        let bell = self.shared.bell(self.index);
        bell.wait_until(|| is_over() || self.shared.is_closed());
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
        let CachePadded(arrived) = &self.shared.arrived;
        let CachePadded(passed) = &self.shared.passed;
        let before = passed.load(SeqCst);
        let is_last = arrived.fetch_add(1, SeqCst) + 1 == self.count;
        if is_last {
            arrived.store(0, SeqCst);
            passed.fetch_add(1, SeqCst);
            self.wake_the_others();
        }
        self.wait_until(|| passed.load(SeqCst) != before)
    }
}

pub struct ThreadPool {
    shared: Arc<Shared>,
    /// Those of the workers from 1 on. Nothing here is left half done by a panic.
    threads: AssertUnwindSafe<Vec<JoinHandle<()>>>,
    /// The rounds so far that had more than one worker.
    rounds: u64,
    /// The jobs that workers other than 0 have ever been given.
    jobs: u64,
    /// The process whose threads they are. A fork has none of them.
    process: u32,
    /// `None` if the workers are not bound to CPUs.
    pinning: Option<Pinning>,
}

impl ThreadPool {
    pub fn new(workers: usize) -> Result<ThreadPool, Error> {
        assert!((1..=MAX_WORKERS).contains(&(workers as u64)));
        let shared = Shared {
            bells: (0..workers).map(|_| CachePadded::default()).collect(),
            ..Shared::default()
        };
        let mut thread_pool = ThreadPool {
            shared: Arc::new(shared),
            threads: AssertUnwindSafe(Vec::new()),
            rounds: 0,
            jobs: 0,
            process: std::process::id(),
            pinning: Pinning::for_workers(workers),
        };
        for index in 1..workers {
            thread_pool.spawn(index)?;
        }
        Ok(thread_pool)
    }

    fn spawn(&mut self, index: usize) -> Result<(), Error> {
        let shared = self.shared.clone();
        let cpu = self.pinning.as_ref().map(|pinning| pinning.cpu_of(index));
        let serve = move || match cpu {
            Some(cpu) => affinity::on(&cpu, || shared.serve(index)),
            None => shared.serve(index),
        };
        let thread = std::thread::Builder::new()
            .name(format!("stencilc-{index}"))
            .stack_size(STACK_BYTES)
            .spawn(serve)
            .map_err(Error::Thread)?;
        self.threads.push(thread);
        Ok(())
    }

    /// The workers, with the caller's thread.
    pub fn size(&self) -> usize {
        self.shared.bells.len()
    }

    /// Must come before the rounds of each call from outside. A forked process gets new threads here.
    pub fn make_ready(&mut self) -> Result<(), Error> {
        if self.size() > 1 && self.process != std::process::id() {
            *self = ThreadPool::new(self.size())?;
        }
        if let Some(pinning) = &self.pinning {
            pinning.move_the_caller();
        }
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
            count <= self.size() && !shared.is_closed(),
            "a worker thread panicked"
        );
        self.rounds += 1;
        self.jobs += count as u64 - 1;
        let CachePadded(round) = &shared.round;
        let word = self.rounds << WORKER_BITS | count as u64;
        // SAFETY: the workers of the last round have finished, and none uses this job once the call has returned.
        unsafe { *round.job.get() = Some(std::mem::transmute::<Job<'_>, Job<'static>>(job)) };
        round.word.store(word, SeqCst);
        shared.ring(count);

        let ended = catch_unwind(AssertUnwindSafe(|| job(&member)));
        if ended.is_err() {
            shared.close();
        }
        // Even after a panic, since the others borrow the job.
        let CachePadded(finished) = &shared.finished;
        let all_have_finished = || finished.load(SeqCst) == self.jobs;
        shared.bell(0).wait_until(all_have_finished);
        if let Err(panic) = ended {
            resume_unwind(panic);
        }
        assert!(!shared.is_closed(), "a worker thread panicked");
    }

    /// Gives what `work` makes on each worker, in no particular order.
    pub fn map<R: Send>(&mut self, work: impl Fn(&Member) -> R + Sync) -> Vec<R> {
        let results = Mutex::new(Vec::new());
        self.run(self.size(), &|member| {
            let result = work(member);
            let mut results = results.lock().unwrap_or_else(PoisonError::into_inner);
            results.push(result);
        });
        results.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        let threads = std::mem::take(&mut *self.threads);
        if self.process != std::process::id() {
            // The threads are the parent's, and may have held a lock when it forked.
            std::mem::forget(threads);
            return;
        }
        self.shared.close();
        for thread in threads {
            // `run` has reported any panic.
            let _ = thread.join();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::threads::bell::YIELDING;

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
