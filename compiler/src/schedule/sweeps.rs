//! What scheduling a segment gives.

use std::ops::Range;

use cranelift_entity::PrimaryMap;
use rustc_hash::FxHashSet;

use super::access::{Access, Touched};
use super::body::Body;
use super::ghosts::Ghosts;
use super::handles::{Slot, SweepId};
use super::ring_buffers::{Feed, RingBuffer, loads_within};
use crate::flow::Passes;
use crate::places::Lattice;
use crate::program::{Direction, Formula, Offsets, Version};
use crate::region::{AXES, Axis, Point, Region};

#[derive(Clone, Debug)]
pub struct Schedule {
    /// The time of a divide of the widest f64 vectors, in plain operations. 0 where only its latency matters.
    pub divide_cost: f64,
    /// The buffers that a pass touches, over the kernels that a point passes. 0 where the segment is ordered.
    pub buffers_per_kernel: f64,
    /// The segment's [places](crate::places), which plans cut.
    pub grid: Region,
    /// The program's places from one of those to the next.
    pub ratio: Point,
    pub sweeps: PrimaryMap<SweepId, Sweep>,
    /// Empty unless the segment is ordered.
    pub blocks: Vec<Block>,
    pub kernels: Vec<Kernel>,
    pub buffers: PrimaryMap<Slot, Buffer>,
    /// After a pass, slot `s` is the buffer that was slot `renamed[s]` in it.
    pub renamed: PrimaryMap<Slot, Slot>,
    /// The classes of buffers, which all segments share.
    pub ghosts: Vec<Ghosts>,
    /// Where the points of each class lie, if the segment touches it.
    pub lattices: Vec<Lattice>,
    /// The axes on which a read wraps round.
    pub ring: [bool; AXES],
    /// The values of `Scalar::Uniform`.
    pub uniforms: Formula,
    pub passes: Passes,
}

#[derive(Clone, Debug)]
pub struct Buffer {
    /// An index into `Schedule::ghosts`. Renaming keeps it.
    pub ghosts: usize,
    pub axes: [bool; AXES],
    /// Whether what the slot holds at the start is used, here or later.
    pub live: bool,
    /// Whether what it holds after the renaming is used later.
    pub outlives: bool,
    /// Whether the segment writes the slot or renames it.
    pub changes: bool,
    /// Whether it is a field that no segment assigns, whose halos are needed only once.
    pub is_constant: bool,
    /// Whether it needs memory while the segment runs. A local that is not alive needs none.
    pub is_used: bool,
    /// The result of a producer lies in each worker's own memory, and is none of the above.
    pub ring_buffer: Option<RingBuffer>,
}

/// Sweeps that all do one plane of `axes` before any does the next.
#[derive(Clone, Debug)]
pub struct Block {
    pub axes: Vec<Direction>,
    pub sweeps: Range<usize>,
}

/// One loop nest over a box.
#[derive(Clone, Debug)]
pub struct Sweep {
    pub work: Work,
    /// In the indices of `lattice`, which only a stored `let` passes.
    pub region: Region,
    pub lattice: Lattice,
    pub every: u64,
    /// At most one read and one write for each slot.
    pub accesses: Vec<Access>,
}

impl Sweep {
    /// The places that stand for its region when it is tiled: an edge point owns those beyond it.
    pub fn owners(&self) -> Region {
        self.lattice.places(&self.region)
    }
}

#[derive(Clone, Debug)]
pub enum Work {
    /// An index into `Schedule::kernels`.
    Compute(usize),
    Copy {
        from: Slot,
        to: Slot,
    },
    /// Carries over the points outside `hole`, which a statement leaves alone. Often needless after a few steps.
    Keep {
        from: Slot,
        to: Slot,
        hole: Region,
    },
    Clear {
        to: Slot,
    },
    Inject {
        to: Slot,
        value: PointValue,
    },
    Sample(PointValue),
}

/// What an injection or a sample evaluates at each corner of its points.
#[derive(Clone, Debug)]
pub struct PointValue {
    pub statement: usize,
    pub set: usize,
    pub formula: Formula,
    /// Sorted.
    pub reads: Vec<(Version, Slot)>,
}

impl PointValue {
    #[inline]
    pub fn slot_of(&self, version: Version) -> Slot {
        self.reads[self.reads.partition_point(|&(other, _)| other < version)].1
    }

    pub fn loads(&self) -> impl Iterator<Item = (Slot, Offsets)> {
        self.formula
            .reads()
            .map(|(version, offsets)| (self.slot_of(version), offsets))
    }
}

#[derive(Clone, Debug)]
pub struct Kernel {
    /// What it computes, in the program's words.
    pub label: String,
    pub body: Body,
    /// If it reads ring buffers. A producer has none of its own, and no sweep.
    pub feed: Option<Feed>,
    /// The hull of its sweeps.
    pub region: Region,
    /// The axes of its `along` block. It takes the planes and rows of a box one by one, in these directions.
    pub order: Vec<Direction>,
    /// The places from one of its points to the next.
    pub ratio: Point,
}

impl Schedule {
    /// The sweep that does the most work. Rows are aligned to its first point.
    pub fn main_region(&self) -> Region {
        let work =
            |kernel: &&Kernel| (kernel.region.volume() * kernel.body.steps.len() as f64) as u128;
        self.kernels
            .iter()
            .rev()
            .max_by_key(work)
            .map_or(self.grid, |kernel| kernel.region)
    }

    /// The points of all buffers that it needs.
    pub(super) fn stored_points(&self) -> f64 {
        let points = |buffer: &Buffer| {
            let axes = Axis::all().filter(|&axis| buffer.axes[axis]);
            axes.map(|axis| self.ghosts[buffer.ghosts].size[axis] as f64)
                .product::<f64>()
        };
        self.buffers
            .values()
            .filter(|buffer| buffer.is_used)
            .map(points)
            .sum()
    }

    pub(super) fn count_buffers_per_kernel(&self, axes: [bool; AXES]) -> f64 {
        let touched: FxHashSet<Slot> = self
            .accessed()
            .filter(|&slot| self.buffers[slot].axes == axes)
            .collect();
        let stored: f64 = touched
            .iter()
            .map(|&slot| self.ghosts_of(slot).region().volume())
            .sum();
        stored
            / self
                .kernels
                .iter()
                .map(|kernel| kernel.region.volume())
                .sum::<f64>()
                .max(1.0)
    }

    pub fn is_ring_buffer(&self, slot: Slot) -> bool {
        self.buffers[slot].ring_buffer.is_some()
    }

    pub fn ghosts_of(&self, slot: Slot) -> &Ghosts {
        &self.ghosts[self.buffers[slot].ghosts]
    }

    pub fn lattice_of(&self, slot: Slot) -> Lattice {
        self.lattices[self.buffers[slot].ghosts]
    }

    /// The slots that some sweep reads or writes, some more than once.
    pub fn accessed(&self) -> impl Iterator<Item = Slot> {
        self.sweeps
            .values()
            .flat_map(|sweep| &sweep.accesses)
            .map(|access| access.slot)
    }

    pub(super) fn touched(&self, slot: Slot) -> Touched {
        let (axes, rules) = (self.buffers[slot].axes, self.ghosts_of(slot).rules);
        Touched {
            slot,
            axes,
            lattice: self.lattice_of(slot),
            rules,
            period: self.grid.hi,
        }
    }

    /// What a sweep reads from buffers for one point, with its producers, and what it writes there.
    pub fn loads_and_stores(&self, sweep: &Sweep) -> (Vec<(Slot, Offsets)>, Vec<Slot>) {
        self.loads_and_stores_of(&sweep.work)
    }

    pub(super) fn loads_and_stores_of(&self, work: &Work) -> (Vec<(Slot, Offsets)>, Vec<Slot>) {
        match work {
            Work::Compute(kernel) => {
                let Kernel { body, feed, .. } = &self.kernels[*kernel];
                let producers = feed.iter().flat_map(|feed| &feed.producers);
                let fed = producers.flat_map(|producer| {
                    loads_within(&self.kernels[producer.kernel].body, producer.reach)
                });
                (
                    body.loads()
                        .chain(fed)
                        .filter(|&(slot, _)| !self.is_ring_buffer(slot))
                        .collect(),
                    body.stores().collect(),
                )
            }
            Work::Copy { from, to } | Work::Keep { from, to, .. } => {
                (vec![(*from, Offsets::NONE)], vec![*to])
            }
            Work::Clear { to } => (Vec::new(), vec![*to]),
            Work::Inject { to, value } => (
                value.loads().chain([(*to, Offsets::NONE)]).collect(),
                vec![*to],
            ),
            Work::Sample(value) => (value.loads().collect(), Vec::new()),
        }
    }
}
