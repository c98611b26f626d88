//! Timing on several threads at once.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{hint, thread};

use crate::host;

const SPINS_BEFORE_YIELDING: usize = 1 << 12;
pub const MIN_TRIALS: usize = 3;

/// The most threads to time on this many cores.
pub fn largest(cores: usize) -> usize {
    // The C library reserves 64 MiB of address space for each thread, and keeps it.
    cores.min(if host::address_space_is_limited() {
        16
    } else {
        256
    })
}

pub struct SpinBarrier {
    threads: usize,
    /// Over all uses of the barrier so far.
    arrivals: AtomicUsize,
}

impl SpinBarrier {
    pub fn wait(&self) {
        let earlier = self.arrivals.fetch_add(1, Ordering::AcqRel);
        let everyone = (earlier / self.threads + 1) * self.threads;
        let mut spins = 0;
        while self.arrivals.load(Ordering::Acquire) < everyone {
            spins += 1;
            if spins < SPINS_BEFORE_YIELDING {
                hint::spin_loop()
            } else {
                thread::yield_now()
            }
        }
    }
}

/// Runs `work` on a thread for each of `parts`, in trials that start together, for about `duration`.
/// Returns the seconds from each trial's start until its last thread is done, or None if a thread cannot be had.
pub fn trials<Part: Send>(
    parts: Vec<Part>,
    duration: Duration,
    work: impl Fn(&mut Part, &SpinBarrier) + Sync,
) -> Option<Vec<f64>> {
    let barrier = SpinBarrier {
        threads: parts.len(),
        arrivals: AtomicUsize::new(0),
    };
    // The first thread sets it, once it knows.
    let last_trial = AtomicUsize::new(usize::MAX);
    let member = |mut part: Part, is_first: bool| {
        let begun = Instant::now();
        let mut spans = Vec::new();
        while spans.len() <= last_trial.load(Ordering::Relaxed) {
            // The barrier publishes this before any thread decides on the next trial.
            if is_first && spans.len() + 1 >= MIN_TRIALS && begun.elapsed() >= duration {
                last_trial.store(spans.len(), Ordering::Relaxed);
            }
            barrier.wait();
            let start = Instant::now();
            work(&mut part, &barrier);
            spans.push(start..Instant::now());
        }
        spans
    };
    let by_thread = on_all_or_none(parts, member)?;

    let mut seconds = Vec::new();
    for trial in 0..by_thread.first()?.len() {
        let first_start = by_thread.iter().map(|spans| spans[trial].start).min()?;
        let last_end = by_thread.iter().map(|spans| spans[trial].end).max()?;
        seconds.push((last_end - first_start).as_secs_f64());
    }
    Some(seconds)
}

/// Runs `member` on a thread for each part, and tells it whether it is the first. If a thread cannot be had, none runs
/// it, since the others would wait for that one at their barrier.
fn on_all_or_none<Part: Send, Outcome: Send>(
    parts: Vec<Part>,
    member: impl Fn(Part, bool) -> Outcome + Sync,
) -> Option<Vec<Outcome>> {
    let wanted = parts.len();
    let all_started = &OnceLock::<bool>::new();
    let member = &member;
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for (index, part) in parts.into_iter().enumerate() {
            let run = move || all_started.wait().then(|| member(part, index == 0));
            let builder = thread::Builder::new().stack_size(256 << 10);
            match builder.spawn_scoped(scope, run) {
                Ok(thread) => threads.push(thread),
                Err(_) => break,
            }
        }
        if !*all_started.get_or_init(|| threads.len() == wanted) {
            return None;
        }
        threads
            .into_iter()
            .map(|thread| thread.join().ok().flatten())
            .collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_thread_runs_every_trial() {
        let mut counts = [0; 3];
        let seconds = trials(
            counts.iter_mut().collect(),
            Duration::ZERO,
            |count, barrier| {
                barrier.wait();
                **count += 1;
            },
        );
        assert_eq!(
            (seconds.unwrap().len(), counts),
            (MIN_TRIALS, [MIN_TRIALS; 3])
        );
    }
}
