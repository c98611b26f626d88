//! The Execution-Cache-Memory model of Stengel, Treibig, Hager and Wellein (arXiv 1410.5010).
//!
//! A loop's time comes from its in-core time and the time of its lines on each *link*. Link 0 joins L1 and L2, and the
//! last one joins the last cache and memory. Everything is for a unit of work, which is one cache line of results.
//!
//! In the paper, daxpy has `{4 || 4 | 6 | 6 | 12.96}`. Its loads and the three links take turns, and the arithmetic runs
//! beside them, so it takes `max(4, 4 + 6 + 6 + 12.96) = 28.96` cycles. On newer cores some links overlap too.

use std::fmt;

use smallvec::SmallVec;

use super::bottleneck::Bottleneck;
use super::in_core::InCore;
use crate::machine::{BytesPerSecond, Cycles, Lines, MAX_CACHES, Machine, unit};
use crate::program::Precision;

/// The paper counts whole cycles, so it finds that four cores saturate where the exact ratio is 4.009.
const SATURATION_SLACK: f64 = 0.99;

/// A figure for each link or each level, from L1 outwards. The planner makes thousands, so they are not allocated.
pub type ByLevel<T> = SmallVec<[T; MAX_CACHES + 1]>;

/// What crosses one link.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Traffic {
    /// Write-allocates included.
    pub loaded: Lines,
    /// Dirty lines only: [`Ecm::new`] adds the clean ones that a victim cache takes.
    pub evicted: Lines,
    /// Written by streaming stores, which cross every link.
    pub streamed: Lines,
    /// The lines that the link could have loaded while it stood idle, because hardware prefetchers fell behind.
    pub stalled: Lines,
    /// The part by which the link takes longer than all those lines would, or shorter if it is negative.
    pub delay: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ecm {
    pub in_core: InCore,
    /// The time on each link.
    pub transfers: ByLevel<Cycles>,
    /// The lines on each link, both directions together.
    pub lines: ByLevel<Lines>,
    /// One core's time with the data in L1, in L2 and so on, and last in memory.
    pub cycles: ByLevel<Cycles>,
    /// The [`Traffic::delay`] of the link to memory, which holds for the shared bandwidth too.
    memory_delay: f64,
}

impl Ecm {
    /// `traffic` has an entry for each link.
    pub fn new(in_core: InCore, traffic: &[Traffic], machine: &Machine) -> Ecm {
        debug_assert_eq!(traffic.len(), machine.caches.len());
        let mut ecm = Ecm {
            in_core,
            transfers: ByLevel::new(),
            lines: ByLevel::new(),
            cycles: ByLevel::new(),
            memory_delay: traffic[traffic.len() - 1].delay,
        };
        ecm.cycles.push(in_core.cycles());
        for (level, traffic) in traffic.iter().enumerate() {
            let link = &machine.caches[level].link;
            let outer_cache = machine.caches.get(level + 1);
            let evicted = match outer_cache {
                Some(cache) if cache.victim => traffic.evicted.max(traffic.loaded),
                _ => traffic.evicted,
            };
            let streaming = match outer_cache {
                Some(_) => link.evicting(traffic.streamed),
                None => machine.memory.streaming(traffic.streamed),
            };
            let inwards = link.loading(traffic.loaded + traffic.stalled);
            let outwards = link.evicting(evicted) + streaming;
            let both = if link.duplex {
                inwards.max(outwards)
            } else {
                inwards + outwards
            };
            ecm.transfers.push((1.0 + traffic.delay) * both);
            ecm.lines.push(traffic.loaded + evicted + traffic.streamed);
            let beyond = one_level_out(ecm.cycles[level], in_core, &ecm.transfers, machine);
            ecm.cycles.push(beyond);
        }
        ecm
    }

    /// One core's time with every link counted: the paper's `T_ECM`.
    pub fn total(&self) -> Cycles {
        self.cycles[self.cycles.len() - 1]
    }

    pub fn memory_lines(&self) -> Lines {
        self.lines[self.lines.len() - 1]
    }

    /// The code balance: bytes to and from memory for each LUP.
    pub fn bytes_per_lup(&self, precision: Precision) -> f64 {
        self.memory_lines().bytes().0 / unit(precision)
    }

    /// The time that each of `threads` threads takes for a unit of its own work, as they share the memory bandwidth.
    pub fn cycles_on(&self, threads: usize, machine: &Machine) -> Cycles {
        let alone = self.uncontended_cycles(threads, machine);
        let shared = self.contended_memory_cycles(threads, machine);
        let longer = alone.max(shared);
        let shorter = alone.min(shared);
        if shorter == Cycles::ZERO {
            return longer;
        }
        // Lines queue most where the two limits meet.
        let queueing = machine.assumptions.stall_weight * machine.fitted.queueing;
        longer + queueing * shorter * (shorter / longer)
    }

    /// The core, or the level whose link takes the most time.
    pub fn bottleneck(&self, threads: usize, machine: &Machine) -> Bottleneck {
        if self.contended_memory_cycles(threads, machine)
            > self.uncontended_cycles(threads, machine)
        {
            return Bottleneck::Memory;
        }
        // A term is ranked by the time of the group that it adds to, and then by its own.
        let serial = serial_cycles(self.in_core, &self.transfers, machine);
        let rank = |time: Cycles, overlaps: bool| (if overlaps { time } else { serial }, time);

        let mut bottleneck = Bottleneck::Core;
        let mut highest = rank(self.in_core.t_ol, true);
        let loads = rank(self.in_core.t_nol, machine.loads_overlap);
        if loads > highest {
            highest = loads;
        }
        for (level, cache) in machine.caches.iter().enumerate() {
            let transfer = rank(self.transfers[level], cache.link.overlaps);
            if transfer > highest {
                highest = transfer;
                bottleneck = if level + 1 < machine.caches.len() {
                    Bottleneck::Cache(level + 1)
                } else {
                    Bottleneck::Memory
                };
            }
        }
        bottleneck
    }

    /// The cores that use up the memory bandwidth, which may be more than there are. None without memory traffic.
    pub fn saturation_cores(&self, machine: &Machine) -> Option<usize> {
        self.cores_to_saturate(self.total(), machine)
    }

    /// As [`Ecm::cycles_on`], by the Roofline model, which ignores the links between caches.
    pub fn roofline_cycles_on(&self, threads: usize, machine: &Machine) -> Cycles {
        let memory = self.memory_cycles_at(machine.memory_bandwidth(threads), machine);
        self.in_core.cycles().max(threads as f64 * memory)
    }

    pub fn roofline_saturation_cores(&self, machine: &Machine) -> Option<usize> {
        self.cores_to_saturate(self.in_core.cycles(), machine)
    }

    fn cores_to_saturate(&self, one_core: Cycles, machine: &Machine) -> Option<usize> {
        let memory = self.memory_cycles_at(machine.peak_memory_bandwidth(), machine);
        if memory <= Cycles::ZERO {
            return None;
        }
        let cores = (SATURATION_SLACK * one_core / memory).ceil() as usize;
        Some(cores.max(1))
    }

    /// A thread's time if memory had bandwidth for all. Hardware threads share their core and its caches' links, but
    /// each waits for memory on its own.
    fn uncontended_cycles(&self, threads: usize, machine: &Machine) -> Cycles {
        let threads_per_core = threads.min(machine.cores) as f64 / machine.effective_cores;
        let in_last_cache = threads_per_core.max(1.0) * self.cycles[self.cycles.len() - 2];
        let in_memory = one_level_out(in_last_cache, self.in_core, &self.transfers, machine);
        if threads > 1 {
            in_memory * machine.team_slowdown
        } else {
            in_memory
        }
    }

    /// What sharing the bandwidth allows each thread. One thread is described by the memory link alone.
    fn contended_memory_cycles(&self, threads: usize, machine: &Machine) -> Cycles {
        if threads <= 1 {
            return Cycles::ZERO;
        }
        let memory = self.memory_cycles_at(machine.memory_bandwidth(threads), machine);
        (1.0 + self.memory_delay) * threads as f64 * memory
    }

    fn memory_cycles_at(&self, bandwidth: BytesPerSecond, machine: &Machine) -> Cycles {
        machine.moving(self.memory_lines().bytes(), bandwidth)
    }
}

/// The sum of the terms that do not overlap.
fn serial_cycles(in_core: InCore, transfers: &[Cycles], machine: &Machine) -> Cycles {
    let mut sum = Cycles::ZERO;
    for (&transfer, cache) in transfers.iter().zip(&machine.caches) {
        if !cache.link.overlaps {
            sum += transfer;
        }
    }
    if !machine.loads_overlap {
        sum += in_core.t_nol;
    }
    sum
}

/// The time with the data beyond the last of `transfers`, given the time `inner` with it one level nearer.
fn one_level_out(
    inner: Cycles,
    in_core: InCore,
    transfers: &[Cycles],
    machine: &Machine,
) -> Cycles {
    let level = transfers.len() - 1;
    let longer = inner.max(transfers[level]);
    let shorter = inner.min(transfers[level]);
    // The less of the time the shorter one is busy, the more of it is hidden.
    let busy = shorter / longer.max(Cycles(f64::MIN_POSITIVE));
    let exposed = machine.caches[level].link.exposed * busy.sqrt();
    (longer + exposed * shorter).max(serial_cycles(in_core, transfers, machine))
}

/// The paper's notation: `{T_OL || T_nOL | T_12 | T_23 | T_Mem}`.
impl fmt::Display for Ecm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let short = |time: Cycles| (time.0 * 100.0).round() / 100.0;
        let InCore { t_ol, t_nol } = self.in_core;
        write!(f, "{{{} || {}", short(t_ol), short(t_nol))?;
        for &transfer in &self.transfers {
            write!(f, " | {}", short(transfer))?;
        }
        write!(f, "}}")
    }
}
