//! What scheduling a segment gives.

use std::ops::Range;

use cranelift_entity::PrimaryMap;

use super::access::{Access, Touched};
use super::body::Body;
use super::ghosts::{ClassId, Ghosts};
use super::handles::{Slot, SweepId};
use super::ring_buffers::{Feed, RingBuffer, loads_within};
use crate::flow::{Passes, SegmentKind};
use crate::places::Lattice;
use crate::program::FieldId;
use crate::program::Precision;
use crate::program::{Direction, Formula, Offsets, PointSetId, Version};
use crate::program::{ElementType, Layers, Lookup, Offset, Reduction};
use crate::region::{AXES, Axis, Point, Region, by_axis};
use crate::schedule::policy::Strategy;

/// One pass of a segment, as sweeps over slots. It fixes what is computed and kept where, and a plan fixes how.
#[derive(Clone, Debug)]
pub struct Schedule {
    /// The one that made it.
    pub strategy: Strategy,
    pub kind: SegmentKind,
    /// The axes that ranks may not cut, because a point needs others at any distance along them.
    pub far_axes: [bool; AXES],
    /// That of all its kernels. It is wider than the program's where statements read f64 fields.
    pub precision: Precision,
    /// The points of the buffers that a pass touches, over the points that its kernels compute. 0 in an ordered segment.
    pub buffers_per_kernel: f64,
    /// The segment's [places](crate::places), which plans cut.
    pub grid: Region,
    /// The program's places from one of those to the next.
    pub ratio: Point,
    /// In the order in which they run.
    pub sweeps: PrimaryMap<SweepId, Sweep>,
    /// Empty unless the segment is ordered.
    pub blocks: Vec<Block>,
    /// A producer comes before its consumers.
    pub kernels: Vec<Kernel>,
    pub buffers: PrimaryMap<Slot, Buffer>,
    /// After a pass, slot `s` is the buffer that was slot `renamed[s]` in it.
    pub renamed: PrimaryMap<Slot, Slot>,
    /// For each class of buffers. All segments have the same, and the first has the grid's size and no ghost cells.
    pub ghosts: Vec<Ghosts>,
    /// For each class, where its points lie, if the segment touches it.
    pub lattices: Vec<Lattice>,
    /// The axes on which a read goes round a periodic seam.
    pub ring: [bool; AXES],
    /// The values of `Scalar::Uniform`.
    pub uniforms: Formula,
    pub passes: Passes,
}

/// What a segment does with one slot.
#[derive(Clone, Debug)]
pub struct Buffer {
    /// Its class, which renaming keeps.
    pub ghosts: ClassId,
    /// Those along which it varies. Only a table lacks any of the grid's.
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

impl Buffer {
    /// A slot that holds nothing yet.
    pub(crate) fn spare(class: ClassId, axes: [bool; AXES]) -> Buffer {
        Buffer {
            ghosts: class,
            axes,
            live: false,
            outlives: false,
            changes: false,
            is_constant: false,
            is_used: false,
            ring_buffer: None,
        }
    }
}

/// An ordered block: sweeps that all do one plane of `axes` before any does the next.
#[derive(Clone, Debug)]
pub struct Block {
    /// Empty for sweeps beside the ordered blocks, whose points may go in any order.
    pub axes: Vec<Direction>,
    /// Indices into `Schedule::sweeps`.
    pub sweeps: Range<usize>,
}

/// One loop nest over a box.
#[derive(Clone, Debug)]
pub struct Sweep {
    pub work: Work,
    /// In the indices of `lattice`, whose span only a stored expression passes.
    pub region: Region,
    pub lattice: Lattice,
    /// It does its region in each of these, one after the other.
    pub layers: Layers,
    /// It runs once in so many steps.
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
    /// Writes zeros.
    Clear {
        to: Slot,
    },
    /// Adds a source to its field.
    Inject {
        to: Slot,
        value: PointValue,
    },
    /// Reads at the points of a receiver.
    Sample(PointValue),
    /// Reduces along some axes. The sweep has the points and layers of the results.
    Project(Projection),
    /// An operation off the grid, or a scatter. Only a direct segment has these.
    Evaluate(Evaluation),
}

#[derive(Clone, Debug)]
pub struct Projection {
    /// It stores the terms in `terms`, a ring buffer whose extent is the most that one call may compute.
    pub kernel: usize,
    pub terms: Slot,
    pub to: Slot,
    pub reduction: Reduction,
    pub divisor: u64,
    /// The axes of the grid that are reduced.
    pub axes: [bool; AXES],
    /// Of all terms.
    pub region: Region,
    pub layers: Layers,
}

impl Projection {
    /// The terms of these results.
    pub fn terms_of(&self, results: &Region) -> Region {
        let of = |axis| {
            if self.axes[axis] {
                &self.region
            } else {
                results
            }
        };
        Region::of_ranges(by_axis(|axis| of(axis).along(axis)))
    }

    /// What a load of the kernel comes to for one result: two loads, at the ends of the reduced axes.
    fn corners(&self, offsets: Offsets) -> [Offsets; 2] {
        [self.region.lo, self.region.hi.map(|end| end - 1)].map(|corner| {
            let fixed = |axis| {
                if self.axes[axis] {
                    Offset::At(corner[axis])
                } else {
                    Offset::By(0)
                }
            };
            Offsets(by_axis(fixed)).then(offsets)
        })
    }
}

#[derive(Clone, Debug)]
pub struct Evaluation {
    pub value: FormulaValue,
    pub outcome: Outcome,
}

/// What becomes of the values of an [`Evaluation`].
#[derive(Clone, Copy, Debug)]
pub enum Outcome {
    Stored {
        to: Slot,
    },
    Reduced {
        reduction: Reduction,
        kept: Layers,
    },
    /// The formula gives each term, and then the steps of the lookup.
    Scattered {
        to: Slot,
        field: FieldId,
        lookup: Lookup,
    },
}

impl Work {
    /// See [`Schedule::loads_and_stores`].
    pub(crate) fn loads_and_stores(
        &self,
        kernels: &[Kernel],
        buffers: &PrimaryMap<Slot, Buffer>,
    ) -> (Vec<(Slot, Offsets)>, Vec<Slot>) {
        match self {
            Work::Compute(kernel) => {
                let Kernel { body, feed, .. } = &kernels[*kernel];
                let mut loads: Vec<_> = body.loads().collect();
                for producer in feed.iter().flat_map(|feed| &feed.producers) {
                    loads.extend(loads_within(&kernels[producer.kernel].body, producer.reach));
                }
                loads.retain(|&(slot, _)| buffers[slot].ring_buffer.is_none());
                (loads, body.stores().collect())
            }
            Work::Copy { from, to } | Work::Keep { from, to, .. } => {
                (vec![(*from, Offsets::NONE)], vec![*to])
            }
            Work::Clear { to } => (Vec::new(), vec![*to]),
            Work::Inject { to, value } => {
                let loads = value.value.loads().chain([(*to, Offsets::NONE)]);
                (loads.collect(), vec![*to])
            }
            Work::Sample(receiver) => (receiver.value.loads().collect(), Vec::new()),
            Work::Project(projection) => {
                let loads = kernels[projection.kernel].body.loads();
                let loads = loads.flat_map(|(slot, offsets)| {
                    projection.corners(offsets).map(|corner| (slot, corner))
                });
                (loads.collect(), vec![projection.to])
            }
            // A scatter writes anywhere but at the point itself, which `Assigner::add_sweeps` notes.
            Work::Evaluate(Evaluation { value, outcome }) => match *outcome {
                Outcome::Stored { to } => (value.loads().collect(), vec![to]),
                Outcome::Reduced { .. } | Outcome::Scattered { .. } => {
                    (value.loads().collect(), Vec::new())
                }
            },
        }
    }
}

/// What an injection or a sample evaluates at each corner of its points.
#[derive(Clone, Debug)]
pub struct PointValue {
    pub set: PointSetId,
    pub value: FormulaValue,
}

/// The value of an operation that has no kernel.
#[derive(Clone, Debug)]
pub struct FormulaValue {
    /// An index into the program's statements.
    pub statement: usize,
    pub formula: Formula,
    /// The slot of each version that the formula reads, sorted.
    pub reads: Vec<(Version, Slot)>,
}

impl FormulaValue {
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

/// The code of one or more sweeps, or of a producer.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// What it computes, in the program's words.
    pub label: String,
    pub body: Body,
    /// `Some` if it reads ring buffers. A producer has no feed, since its consumer's lists all, and no sweep.
    pub feed: Option<Feed>,
    /// `Some` if it also reduces for records that only some steps take.
    pub between_records: Option<BetweenRecords>,
    /// The hull of its sweeps.
    pub region: Region,
    /// Those that it computes. Past the segment's uniforms it is given [those of the present one](Layers::uniform_count).
    pub layers: Layers,
    /// The axes of its ordered block, if any. It takes the planes and rows of a box one by one, in these directions.
    pub order: Vec<Direction>,
    /// The places from one of its points to the next.
    pub ratio: Point,
}

/// The kernel that does another's sweeps in the steps that take no record. It has the same stores, and no other loads.
#[derive(Clone, Copy, Debug)]
pub struct BetweenRecords {
    /// An index into `Schedule::kernels`.
    pub kernel: usize,
    /// The period of the records.
    pub every: u64,
}

impl Schedule {
    /// The kernels that take turns at a sweep, each with the share of the steps in which it runs.
    pub fn kernels_of(&self, sweep: &Sweep) -> Vec<(usize, f64)> {
        let (Work::Compute(kernel) | Work::Project(Projection { kernel, .. })) = sweep.work else {
            return Vec::new();
        };
        let Some(between) = self.kernels[kernel].between_records else {
            return vec![(kernel, 1.0 / sweep.every as f64)];
        };
        let recording = 1.0 / between.every as f64;
        vec![(kernel, recording), (between.kernel, 1.0 - recording)]
    }

    /// That of the kernel that does the most work. Rows are aligned to its first point.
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
    pub(crate) fn stored_points(&self) -> f64 {
        let mut points = 0.0;
        for buffer in self.buffers.values().filter(|buffer| buffer.is_used) {
            let class = &self.ghosts[buffer.ghosts];
            let size = class.span.extent();
            let axes = Axis::all().filter(|&axis| buffer.axes[axis]);
            points +=
                class.weight(self.precision) * axes.map(|axis| size[axis] as f64).product::<f64>();
        }
        points
    }

    /// Of one point, in all kernels together.
    pub fn operations(&self) -> usize {
        self.kernels
            .iter()
            .map(|kernel| kernel.body.steps.len())
            .sum()
    }

    /// Whether any kernel has producers.
    pub fn has_ring_buffers(&self) -> bool {
        self.kernels.iter().any(|kernel| kernel.feed.is_some())
    }

    /// The layers of all its sweeps, if those are alike and no layer reads what another writes. Each layer can then go
    /// through the whole segment by itself.
    pub fn independent_layers(&self) -> Option<Layers> {
        let layers = self.sweeps.values().next()?.layers;
        let mut looked_up = self
            .kernels
            .iter()
            .flat_map(|kernel| kernel.body.looked_up());
        let are_alike = self.sweeps.values().all(|sweep| sweep.layers == layers);
        (are_alike && !looked_up.any(|slot| self.buffers[slot].changes)).then_some(layers)
    }

    /// Whether a slot holds its values as the kernels compute them.
    pub fn has_own_precision(&self, slot: Slot) -> bool {
        self.ghosts_of(slot).element == ElementType::from(self.precision)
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
        Touched {
            slot,
            axes: self.buffers[slot].axes,
            lattice: self.lattice_of(slot),
            rules: self.ghosts_of(slot).rules,
            period: self.grid.hi,
        }
    }

    /// What a sweep reads from buffers for one point, with its producers, and what it writes there.
    pub fn loads_and_stores(&self, sweep: &Sweep) -> (Vec<(Slot, Offsets)>, Vec<Slot>) {
        sweep.work.loads_and_stores(&self.kernels, &self.buffers)
    }
}
