//! Binds each worker to one CPU, where the process has its CPUs to itself.
//!
//! A bound worker keeps its caches and stays beside the pages that it touched first. Where CPUs are shared, binding
//! would only keep it from moving to an idle one.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::host;
use crate::host::affinity::{self, Cpus};

/// Whether a thread pool of this process is bound already.
static IS_TAKEN: AtomicBool = AtomicBool::new(false);

pub struct Pinning {
    /// One for each worker.
    cpus: Vec<usize>,
}

pub struct Seat(Cpus);

impl Seat {
    pub fn hold(&self, work: impl FnOnce()) {
        affinity::on(&self.0, work);
    }
}

impl Pinning {
    pub fn for_workers(workers: usize) -> Option<Pinning> {
        let allowed = (workers > 1).then(affinity::allowed)?;
        let mut cpus: Vec<_> = affinity::numbers(&allowed).collect();
        let is_alone = has_cpus_to_itself(workers, cpus.len(), affinity::usable(), system::load()?);
        (is_alone && !IS_TAKEN.swap(true, SeqCst)).then(|| {
            host::sort_by_nearness(&mut cpus);
            Pinning { cpus }
        })
    }

    pub fn seat(&self, worker: usize) -> Seat {
        let cpu = self.cpus[worker];
        Seat(std::array::from_fn(|word| {
            u64::from(word == cpu / 64) << (cpu % 64)
        }))
    }

    /// The caller's thread is not ours to bind, so it is only moved back to the CPU that no other worker has.
    pub fn seat_the_caller(&self) {
        if system::present_cpu().is_some_and(|cpu| self.cpus[1..].contains(&cpu)) {
            self.seat(0).hold(|| ());
        }
    }
}

impl Drop for Pinning {
    fn drop(&mut self) {
        IS_TAKEN.store(false, SeqCst);
    }
}

#[derive(Clone, Copy)]
struct Load {
    online_cpus: usize,
    /// With the thread that asks.
    running_threads: usize,
}

/// The workers fill the allowed CPUs, no quota cuts those down, and all other threads fit on the machine's other CPUs.
fn has_cpus_to_itself(workers: usize, allowed: usize, usable: usize, load: Load) -> bool {
    workers == allowed
        && usable == allowed
        && load.running_threads <= 1 + load.online_cpus.saturating_sub(allowed)
}

#[cfg(target_os = "linux")]
mod system {
    use super::Load;

    pub fn load() -> Option<Load> {
        let text = std::fs::read_to_string("/proc/loadavg").ok()?;
        let running_threads = text.split([' ', '/']).nth(3)?.parse().ok()?;
        // SAFETY: the call only returns a number.
        let online_cpus = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }
            .try_into()
            .ok()?;
        Some(Load {
            online_cpus,
            running_threads,
        })
    }

    pub fn present_cpu() -> Option<usize> {
        // SAFETY: the call only returns a number.
        unsafe { libc::sched_getcpu() }.try_into().ok()
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub fn load() -> Option<super::Load> {
        None
    }

    pub fn present_cpu() -> Option<usize> {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workers_are_bound_only_on_cpus_that_nothing_else_wants() {
        let load = |online_cpus, running_threads| Load {
            online_cpus,
            running_threads,
        };
        assert!(has_cpus_to_itself(8, 8, 8, load(8, 1)));
        assert!(
            has_cpus_to_itself(8, 8, 8, load(64, 57)),
            "a scheduler's share of a busy node"
        );
        assert!(
            !has_cpus_to_itself(8, 8, 8, load(8, 2)),
            "another program is running"
        );
        assert!(
            !has_cpus_to_itself(4, 8, 8, load(8, 1)),
            "another process may choose the same four"
        );
        assert!(
            !has_cpus_to_itself(8, 8, 2, load(8, 1)),
            "a container's quota"
        );
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_seat_binds_its_thread_and_leaves_the_caller_free() {
        let (before, cpu) = (affinity::allowed(), system::present_cpu().unwrap());
        let pinning = std::mem::ManuallyDrop::new(Pinning {
            cpus: vec![cpu, cpu],
        });
        pinning
            .seat(1)
            .hold(|| assert_eq!(affinity::allowed(), pinning.seat(1).0));
        pinning.seat_the_caller();
        assert_eq!(affinity::allowed(), before);
    }
}
