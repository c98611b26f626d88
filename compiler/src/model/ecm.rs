//! The Execution-Cache-Memory model of Stengel, Treibig, Hager and Wellein (arXiv 1410.5010).
//!
//! Everything is per unit of work, which is one cache line of results, and times are core cycles.

use std::fmt;
use std::ops::{Add, AddAssign};

use crate::machine::{LINE_BYTES, Machine, unit};
use crate::program::Precision;

/// The paper counts whole cycles, so it finds that four cores saturate where the exact ratio is 4.009.
const SATURATION_SLACK: f64 = 0.99;

/// Loads run ahead of what waits for them, so only this part of their time gets in its way.
const LOADS_IN_THE_WAY: f64 = 0.6;
/// What an instruction for a loop, a pointer or a mask adds although its unit is free: much of that work is on the
/// way from one row to the next, where nothing overlaps. In cycles, and as a part of a logic instruction.
const UNHIDDEN: [f64; 2] = [0.2, 0.6];

/// Instructions for one unit of work.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Instructions {
    pub loads: f64,
    /// Of the loads, those that straddle two lines.
    pub split_loads: f64,
    pub prefetches: f64,
    pub stores: f64,
    pub adds: f64,
    /// FMAs too.
    pub multiplies: f64,
    pub shuffles: f64,
    /// Logic, compares and moves, which any vector pipe can run.
    pub others: f64,
    pub divides: f64,
    pub square_roots: f64,
    /// Loop and pointer work.
    pub scalar: f64,
    /// The time for which instructions wait for one another, in the latencies of an add.
    pub chain: f64,
}

impl Instructions {
    pub fn scaled(self, factor: f64) -> Instructions {
        self.zip(self, |count, _| count * factor)
    }

    fn zip(self, other: Instructions, join: impl Fn(f64, f64) -> f64) -> Instructions {
        Instructions {
            loads: join(self.loads, other.loads),
            split_loads: join(self.split_loads, other.split_loads),
            prefetches: join(self.prefetches, other.prefetches),
            stores: join(self.stores, other.stores),
            adds: join(self.adds, other.adds),
            multiplies: join(self.multiplies, other.multiplies),
            shuffles: join(self.shuffles, other.shuffles),
            others: join(self.others, other.others),
            divides: join(self.divides, other.divides),
            square_roots: join(self.square_roots, other.square_roots),
            scalar: join(self.scalar, other.scalar),
            chain: join(self.chain, other.chain),
        }
    }
}

impl Add for Instructions {
    type Output = Instructions;

    fn add(self, other: Instructions) -> Instructions {
        self.zip(other, f64::add)
    }
}

impl AddAssign for Instructions {
    fn add_assign(&mut self, other: Instructions) {
        *self = *self + other;
    }
}

/// The time of the instructions when all data is in L1.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct InCore {
    /// Everything but loads, and how far those get in its way.
    pub t_ol: f64,
    /// Loads.
    pub t_nol: f64,
}

impl InCore {
    pub fn cycles(self) -> f64 {
        self.t_ol.max(self.t_nol)
    }

    pub fn scaled(self, factor: f64) -> InCore {
        InCore {
            t_ol: self.t_ol * factor,
            t_nol: self.t_nol * factor,
        }
    }
}

pub fn in_core(
    counts: &Instructions,
    machine: &Machine,
    bits: u32,
    precision: Precision,
) -> InCore {
    let cost = machine.throughput(bits);
    let (divide, square_root) = match precision {
        Precision::F32 => (cost.divide_f32, cost.sqrt_f32),
        Precision::F64 => (cost.divide_f64, cost.sqrt_f64),
    };
    let t_nol = (counts.loads - counts.split_loads) * cost.load
        + counts.split_loads * cost.split_load
        + counts.prefetches * machine.throughput(0).load;
    let arithmetic = counts.adds + counts.multiplies;
    let vector =
        arithmetic + counts.shuffles + counts.others + counts.divides + counts.square_roots;
    let pipes = [
        counts.stores * cost.store,
        counts.adds * cost.add,
        counts.multiplies * cost.multiply,
        arithmetic * cost.mixed,
        counts.shuffles * cost.shuffle,
        vector * cost.logic,
        counts.divides * divide + counts.square_roots * square_root,
        counts.chain * cost.add_latency,
    ];
    let issue = (counts.loads + counts.prefetches + counts.stores + vector + counts.scalar)
        / machine.issue_width;
    let mut busiest = pipes.into_iter().fold(0.0, f64::max);
    // Issuing covers the loads too, so it is a bound only where it takes longer than they do.
    if issue > t_nol {
        busiest = busiest.max(issue);
    }
    // Units that are nearly as busy as the busiest get in its way.
    let fourth_powers: f64 = pipes
        .into_iter()
        .chain([LOADS_IN_THE_WAY * t_nol, issue])
        .map(|cycles| cycles.powi(4))
        .sum();
    let unhidden = UNHIDDEN[0] * (counts.scalar + counts.split_loads)
        + UNHIDDEN[1] * counts.others * cost.logic;
    let hindered = fourth_powers.sqrt().sqrt() + unhidden;
    let interference = machine.assumptions.unit_interference;
    InCore {
        t_ol: (1.0 - interference) * busiest + interference * hindered,
        t_nol,
    }
}

/// Lines that cross the link between a cache and the next level outwards.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Traffic {
    /// Write-allocates included.
    pub loaded: f64,
    /// Dirty lines only: [`Ecm::new`] adds the clean ones that a victim cache takes.
    pub evicted: f64,
    /// Written by streaming stores, which cross every link.
    pub streamed: f64,
    /// The time, in loaded lines, that the link stands idle because hardware prefetchers fall behind.
    pub stalled: f64,
    /// The part by which the link takes longer than that, or shorter if it is negative.
    pub delay: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ecm {
    pub in_core: InCore,
    /// The time on each link, from L1-L2 outwards.
    pub transfers: Vec<f64>,
    /// The lines on each link, both directions together.
    pub lines: Vec<f64>,
    /// One core's time with the data in L1, in L2 and so on, and last in memory.
    pub cycles: Vec<f64>,
    /// That of the memory link, which holds for the bandwidth too.
    delay: f64,
}

impl Ecm {
    /// `traffic` has an entry for each cache, from L1 outwards.
    pub fn new(in_core: InCore, traffic: &[Traffic], machine: &Machine) -> Ecm {
        let links = machine.caches.len();
        debug_assert_eq!(traffic.len(), links);
        let (mut transfers, mut lines) = (Vec::with_capacity(links), Vec::with_capacity(links));
        for (level, (traffic, cache)) in traffic.iter().zip(&machine.caches).enumerate() {
            let link = &cache.link;
            let (evicted, streaming_store) = match machine.caches.get(level + 1) {
                Some(outer) if outer.victim => (traffic.evicted.max(traffic.loaded), link.evict),
                Some(_) => (traffic.evicted, link.evict),
                None => (traffic.evicted, machine.memory.streaming_store),
            };
            let inwards = (traffic.loaded + traffic.stalled) * link.load;
            let outwards = evicted * link.evict + traffic.streamed * streaming_store;
            transfers.push(
                (1.0 + traffic.delay)
                    * if link.duplex {
                        inwards.max(outwards)
                    } else {
                        inwards + outwards
                    },
            );
            lines.push(traffic.loaded + evicted + traffic.streamed);
        }
        let mut cycles = Vec::with_capacity(links + 1);
        cycles.push(in_core.cycles());
        for level in 0..links {
            cycles.push(one_level_out(
                cycles[level],
                in_core,
                &transfers[..=level],
                machine,
            ));
        }
        Ecm {
            in_core,
            transfers,
            lines,
            cycles,
            delay: traffic[links - 1].delay,
        }
    }

    /// One core's time with every link counted: the paper's T_ECM.
    pub fn total(&self) -> f64 {
        self.cycles[self.cycles.len() - 1]
    }

    pub fn memory_lines(&self) -> f64 {
        self.lines[self.lines.len() - 1]
    }

    /// The code balance: bytes to and from memory for each LUP.
    pub fn bytes_per_lup(&self, precision: Precision) -> f64 {
        self.memory_lines() * LINE_BYTES as f64 / unit(precision)
    }

    /// The time that each of `threads` threads takes for a unit of its own work, as they share the memory bandwidth.
    pub fn cycles_on(&self, threads: usize, machine: &Machine) -> f64 {
        let (alone, shared) = (
            self.uncontended_cycles(threads, machine),
            self.contended_memory_cycles(threads, machine),
        );
        let (longer, shorter) = (alone.max(shared), alone.min(shared));
        if shorter == 0.0 {
            longer
        } else {
            longer + machine.assumptions.queueing * shorter * shorter / longer
        }
    }

    /// "core", or the level whose link takes the most time.
    pub fn bottleneck(&self, threads: usize, machine: &Machine) -> &'static str {
        if self.contended_memory_cycles(threads, machine)
            > self.uncontended_cycles(threads, machine)
        {
            return "memory";
        }
        let links = || self.transfers.iter().zip(&machine.caches).enumerate();
        let serial = serial_cycles(self.in_core, &self.transfers, machine);
        // A term is ranked by the time of the group that it adds to, and then by its own.
        let rank = |cycles: f64, overlaps: bool| (if overlaps { cycles } else { serial }, cycles);
        let mut worst = (rank(self.in_core.t_ol, true), "core");
        let loads = (rank(self.in_core.t_nol, machine.loads_overlap), "core");
        let transfers = links().map(|(level, (&cycles, cache))| {
            (
                rank(cycles, cache.link.overlaps),
                machine.level_name(level + 1),
            )
        });
        for term in std::iter::once(loads).chain(transfers) {
            if term.0 > worst.0 {
                worst = term;
            }
        }
        worst.1
    }

    /// The cores that use up the memory bandwidth, which may be more than there are. None without memory traffic.
    pub fn saturation_cores(&self, machine: &Machine) -> Option<usize> {
        self.cores_to_saturate(self.total(), machine)
    }

    /// As [`Ecm::cycles_on`], by the Roofline model, which ignores the links between caches.
    pub fn roofline_cycles_on(&self, threads: usize, machine: &Machine) -> f64 {
        let memory =
            threads as f64 * self.memory_cycles_at(machine.memory_bandwidth(threads), machine);
        self.in_core.cycles().max(memory)
    }

    pub fn roofline_saturation_cores(&self, machine: &Machine) -> Option<usize> {
        self.cores_to_saturate(self.in_core.cycles(), machine)
    }

    fn cores_to_saturate(&self, core_cycles: f64, machine: &Machine) -> Option<usize> {
        let memory = self.memory_cycles_at(machine.peak_memory_bandwidth(), machine);
        (memory > 0.0).then(|| ((SATURATION_SLACK * core_cycles / memory).ceil() as usize).max(1))
    }

    /// Threads that share a core share its caches' links too, but each waits for memory on its own.
    fn uncontended_cycles(&self, threads: usize, machine: &Machine) -> f64 {
        let crowding = (threads.min(machine.cores) as f64 / machine.effective_cores).max(1.0);
        let alone = one_level_out(
            crowding * self.cycles[self.cycles.len() - 2],
            self.in_core,
            &self.transfers,
            machine,
        );
        if threads > 1 {
            alone * machine.team_slowdown
        } else {
            alone
        }
    }

    /// What sharing the bandwidth allows each thread. One thread is described by the memory link alone.
    fn contended_memory_cycles(&self, threads: usize, machine: &Machine) -> f64 {
        if threads <= 1 {
            return 0.0;
        }
        (1.0 + self.delay)
            * threads as f64
            * self.memory_cycles_at(machine.memory_bandwidth(threads), machine)
    }

    fn memory_cycles_at(&self, bytes_per_second: f64, machine: &Machine) -> f64 {
        self.memory_lines() * LINE_BYTES as f64 * machine.clock_ghz * 1e9 / bytes_per_second
    }
}

/// The sum of the terms that do not overlap.
fn serial_cycles(in_core: InCore, transfers: &[f64], machine: &Machine) -> f64 {
    let links = transfers
        .iter()
        .zip(&machine.caches)
        .filter(|(_, cache)| !cache.link.overlaps);
    links.map(|(cycles, _)| cycles).sum::<f64>()
        + if machine.loads_overlap {
            0.0
        } else {
            in_core.t_nol
        }
}

/// The time with the data beyond the last of `transfers`, given the time `inner` with it one level nearer.
fn one_level_out(inner: f64, in_core: InCore, transfers: &[f64], machine: &Machine) -> f64 {
    let level = transfers.len() - 1;
    let (longer, shorter) = (inner.max(transfers[level]), inner.min(transfers[level]));
    // The less of the time a link is busy, the more of it is hidden.
    let exposed =
        machine.caches[level].link.exposed * (shorter / longer.max(f64::MIN_POSITIVE)).sqrt();
    (longer + exposed * shorter).max(serial_cycles(in_core, transfers, machine))
}

/// The paper's notation: `{T_OL || T_nOL | T_12 | T_23 | T_Mem}`.
impl fmt::Display for Ecm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let short = |cycles: f64| (cycles * 100.0).round() / 100.0;
        write!(
            f,
            "{{{} || {}",
            short(self.in_core.t_ol),
            short(self.in_core.t_nol)
        )?;
        self.transfers
            .iter()
            .try_for_each(|&cycles| write!(f, " | {}", short(cycles)))?;
        write!(f, "}}")
    }
}
