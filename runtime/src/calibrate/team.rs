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

pub struct Barrier {
    threads: usize,
    arrivals: AtomicUsize,
}

impl Barrier {
    pub fn wait(&self) {
        let everyone =
            (self.arrivals.fetch_add(1, Ordering::AcqRel) / self.threads + 1) * self.threads;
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
    work: impl Fn(&mut Part, &Barrier) + Sync,
) -> Option<Vec<f64>> {
    let barrier = Barrier {
        threads: parts.len(),
        arrivals: AtomicUsize::new(0),
    };
    let (all_started, last_trial) = (OnceLock::<bool>::new(), AtomicUsize::new(usize::MAX));
    let member = |mut part: Part, leads: bool| {
        let (begun, mut spans) = (Instant::now(), Vec::new());
        while spans.len() <= last_trial.load(Ordering::Relaxed) {
            // The barrier publishes this before any thread decides on the next trial.
            if leads && spans.len() + 1 >= MIN_TRIALS && begun.elapsed() >= duration {
                last_trial.store(spans.len(), Ordering::Relaxed);
            }
            barrier.wait();
            let start = Instant::now();
            work(&mut part, &barrier);
            spans.push((start, Instant::now()));
        }
        spans
    };
    let spans: Vec<Vec<(Instant, Instant)>> = thread::scope(|scope| {
        let (member, all_started) = (&member, &all_started);
        let spawn = |(index, part)| {
            let run = move || all_started.wait().then(|| member(part, index == 0));
            thread::Builder::new()
                .stack_size(256 << 10)
                .spawn_scoped(scope, run)
                .ok()
        };
        let team: Option<Vec<_>> = parts.into_iter().enumerate().map(spawn).collect();
        all_started.get_or_init(|| team.is_some());
        team?
            .into_iter()
            .map(|thread| thread.join().ok().flatten())
            .collect::<Option<_>>()
    })?;
    let seconds = |trial: usize| {
        let first_start = spans.iter().map(|thread| thread[trial].0).min()?;
        Some((spans.iter().map(|thread| thread[trial].1).max()? - first_start).as_secs_f64())
    };
    (0..spans.first()?.len()).map(seconds).collect()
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
