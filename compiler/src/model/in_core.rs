//! The time of a loop's instructions when all its data is in L1: the ECM model's `T_OL` and `T_nOL`.
//!
//! Everything is for a unit of work, which is one cache line of results.

use std::ops::{Add, AddAssign};

use crate::machine::{Cycles, Machine};
use crate::program::Precision;

/// How many instructions of each kind run.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Instructions {
    pub loads: f64,
    /// Of the loads, those that straddle two lines.
    pub split_loads: f64,
    /// The lanes that gather instructions load. They are not among the loads.
    pub gathered: f64,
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
    /// The length of the chain of instructions that wait for one another, in the latencies of an add.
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
            gathered: join(self.gathered, other.gathered),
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

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct InCore {
    /// The time that overlaps with transfers: all but the loads, and how far those get in its way.
    pub t_ol: Cycles,
    /// The time of the loads, which in the paper does not overlap with transfers.
    pub t_nol: Cycles,
}

impl InCore {
    /// For vectors of so many `bits`, where 0 is scalar.
    ///
    /// In the paper, `T_OL` is the time of the busiest unit. On a real core, units that are nearly as busy get in its
    /// way, which the fourth root of the sum of fourth powers describes: two units that are busy for 10 cycles take
    /// 11.9, and for 10 and 5 cycles they take 10.2. The machine says how much of each holds.
    pub fn of(counts: &Instructions, machine: &Machine, bits: u32, precision: Precision) -> InCore {
        let cost = machine.throughput(bits);
        let loads = (counts.loads - counts.split_loads) * cost.load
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
            counts.divides * cost.divide(precision)
                + counts.square_roots * cost.square_root(precision),
            counts.chain * cost.add_latency,
        ];
        let issued = counts.loads + counts.prefetches + counts.stores + vector + counts.scalar;
        // A gather is many operations, beside which little else starts.
        let issue = issued / machine.issue_width + counts.gathered * cost.gathered_lane();

        let mut busiest = pipes.into_iter().fold(0.0, f64::max);
        // Issuing covers the loads too, so it is a bound only where it takes longer than they do.
        if issue > loads {
            busiest = busiest.max(issue);
        }

        let units = pipes
            .into_iter()
            .chain([machine.fitted.loads_in_the_way * loads, issue]);
        let fourth_powers: f64 = units.map(|cycles| cycles.powi(4)).sum();
        let unhidden = machine.fitted.unhidden_scalar.0 * counts.scalar
            + machine.fitted.unhidden_split * counts.split_loads * cost.split_load
            + machine.fitted.unhidden_logic * counts.others * cost.logic;
        let hindered = fourth_powers.sqrt().sqrt() + unhidden;

        let interference = machine.assumptions.unit_interference;
        InCore {
            t_ol: Cycles((1.0 - interference) * busiest + interference * hindered),
            t_nol: Cycles(loads),
        }
    }

    pub fn cycles(self) -> Cycles {
        self.t_ol.max(self.t_nol)
    }

    pub fn scaled(self, factor: f64) -> InCore {
        InCore {
            t_ol: self.t_ol * factor,
            t_nol: self.t_nol * factor,
        }
    }
}
