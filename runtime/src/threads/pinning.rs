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

impl Pinning {
    /// `None` if the workers are better left unbound.
    pub fn for_workers(workers: usize) -> Option<Pinning> {
        if workers <= 1 {
            return None;
        }
        let mut cpus = affinity::allowed_numbers();
        if !has_cpus_to_itself(workers, cpus.len(), affinity::usable(), system::load()?) {
            return None;
        }
        if IS_TAKEN.swap(true, SeqCst) {
            return None;
        }
        host::sort_by_nearness(&mut cpus);
        Some(Pinning { cpus })
    }

    /// A set of one.
    pub fn cpu_of(&self, worker: usize) -> Cpus {
        affinity::only(self.cpus[worker])
    }

    /// The caller's thread is not ours to bind, so it is only moved back to the CPU that no other worker has.
    pub fn move_the_caller(&self) {
        if system::present_cpu().is_some_and(|cpu| self.cpus[1..].contains(&cpu)) {
            affinity::on(&self.cpu_of(0), || ());
        }
    }
}

impl Drop for Pinning {
    fn drop(&mut self) {
        IS_TAKEN.store(false, SeqCst);
    }
}

#[derive(Clone, Copy)]
struct SystemLoad {
    online_cpus: usize,
    /// With the thread that asks.
    running_threads: usize,
}

/// The workers fill the allowed CPUs, no quota cuts those down, and all other threads fit on the machine's other CPUs.
fn has_cpus_to_itself(workers: usize, allowed: usize, usable: usize, load: SystemLoad) -> bool {
    workers == allowed
        && usable == allowed
        && load.running_threads <= 1 + load.online_cpus.saturating_sub(allowed)
}

#[cfg(target_os = "linux")]
mod system {
    use super::SystemLoad;

    pub fn load() -> Option<SystemLoad> {
        let text = std::fs::read_to_string("/proc/loadavg").ok()?;
        // As in "0.20 0.18 0.12 3/480 11206", where 3 are running.
        let running_threads = text.split([' ', '/']).nth(3)?.parse().ok()?;
        // SAFETY: the call only returns a number.
        let online_cpus = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }
            .try_into()
            .ok()?;
        Some(SystemLoad {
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
    pub fn load() -> Option<super::SystemLoad> {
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
        let load = |online_cpus, running_threads| SystemLoad {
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
    fn a_worker_is_bound_and_the_caller_is_left_free() {
        let before = affinity::allowed();
        let cpu = system::present_cpu().unwrap();
        let pinning = std::mem::ManuallyDrop::new(Pinning {
            cpus: vec![cpu, cpu],
        });
        let bound = pinning.cpu_of(1);
        affinity::on(&bound, || assert_eq!(affinity::allowed(), bound));
        pinning.move_the_caller();
        assert_eq!(affinity::allowed(), before);
    }
}
