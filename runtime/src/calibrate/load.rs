//! Notices other work on the cores, which a calibration would take for a slow machine.

use std::time::{Duration, Instant};

use super::team;

/// Several time slices, so that a thread that competes gets its turn.
const SPIN: Duration = Duration::from_millis(12);
/// Threads that get less of their cores than this are competing for them.
const WHOLE_SHARE: f64 = 0.85;
/// The part of the looks that may find other work. Each figure is a quantile that passes over so much.
const TOLERATED: f64 = 0.3;

/// Whether the cores were busy, at moments spread over a calibration.
pub struct BackgroundLoad {
    threads: usize,
    /// For each look, whether it found other work.
    looks: Vec<bool>,
}

/// Of one thread, over a look.
#[derive(Clone, Copy, Default)]
struct SpinTimes {
    on_a_core: Duration,
    passed: Duration,
}

impl BackgroundLoad {
    pub fn new(threads: usize) -> BackgroundLoad {
        BackgroundLoad {
            threads,
            looks: Vec::new(),
        }
    }

    /// Keeps every core busy for a moment, and tells whether others wanted them too.
    pub fn look(&mut self) -> bool {
        let spin = |times: &mut &mut SpinTimes, barrier: &team::SpinBarrier| {
            let start = Instant::now();
            let before = running_time();
            while start.elapsed() < SPIN / team::MIN_TRIALS as u32 {}
            barrier.wait();
            times.passed += start.elapsed();
            times.on_a_core += match (before, running_time()) {
                (Some(before), Some(now)) => now - before,
                _ => start.elapsed(),
            };
        };
        let mut all = vec![SpinTimes::default(); self.threads];
        team::trials(all.iter_mut().collect(), Duration::ZERO, spin);
        let had_to_share = |times: &SpinTimes| times.on_a_core < times.passed.mul_f64(WHOLE_SHARE);
        let is_busy = all.iter().any(had_to_share);
        self.looks.push(is_busy);
        is_busy
    }

    pub fn was_busy(&self) -> bool {
        let busy_looks = self.looks.iter().filter(|&&is_busy| is_busy).count();
        busy_looks as f64 > TOLERATED * self.looks.len() as f64
    }
}

/// How long this thread has had a core.
#[cfg(unix)]
fn running_time() -> Option<Duration> {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the call only writes to `time`.
    let status = unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    (status == 0).then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

#[cfg(not(unix))]
fn running_time() -> Option<Duration> {
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(target_os = "linux")]
    #[test]
    fn threads_that_share_a_core_find_it_busy() {
        use crate::host::affinity;

        let mut one_cpu = affinity::Cpus::default();
        let cpu = affinity::numbers(&affinity::allowed()).next().unwrap();
        one_cpu[cpu / 64] = 1 << (cpu % 64);
        assert!(affinity::on(&one_cpu, || BackgroundLoad::new(3).look()));
    }

    #[test]
    fn a_short_burst_is_tolerated() {
        let was_busy = |busy: usize| {
            BackgroundLoad {
                threads: 1,
                looks: (0..10).map(|look| look < busy).collect(),
            }
            .was_busy()
        };
        assert_eq!([0, 2, 5].map(was_busy), [false, false, true]);
    }
}
