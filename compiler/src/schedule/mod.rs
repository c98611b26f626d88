//! A step as a list of sweeps over buffers.
//!
//! Invariants: a sweep never reads a point that it writes, except the one being computed. Whoever writes a point also
//! writes its ghost images, so a ghost cell is only another name for a point of the grid.

mod access;
mod body;
mod buffers;
mod edges;
mod ghosts;
mod groups;
mod renames;
mod stages;
mod stored;
mod text;

pub use access::Access;
pub use body::{Body, Scalar};
pub use ghosts::Ghosts;

use crate::model::machine::Machine;
use crate::program::{FieldId, Formula, Program, Version};
use crate::region::{AXES, Point, Region};

/// A buffer, named by its role in the step. Slot `f` holds field `f` when a step starts, and later slots are spare.
pub type Slot = usize;

#[derive(Clone, Debug)]
pub struct Schedule {
    pub grid: Region,
    pub sweeps: Vec<Sweep>,
    pub kernels: Vec<Kernel>,
    pub buffers: Vec<Buffer>,
    /// In the next step, slot `s` is the buffer that was slot `renamed[s]` in this one.
    pub renamed: Vec<Slot>,
    pub ghosts: Vec<Ghosts>,
    /// How far outside the grid any buffer is used.
    pub margin: Point,
    /// The axes on which a read wraps round.
    pub ring: [bool; AXES],
}

#[derive(Clone, Debug)]
pub struct Buffer {
    /// An index into `Schedule::ghosts`. Renaming keeps it.
    pub ghosts: usize,
    pub axes: [bool; AXES],
    /// Whether the step uses what the slot holds at its start.
    pub live: bool,
    /// Whether the step writes the slot or renames it.
    pub changes: bool,
}

/// One loop nest over a box.
#[derive(Clone, Debug)]
pub struct Sweep {
    pub work: Work,
    /// Reaches outside the grid only for a stored `let`.
    pub region: Region,
    pub every: u64,
    /// At most one read and one write for each slot.
    pub accesses: Vec<Access>,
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

#[derive(Clone, Debug)]
pub struct Kernel {
    /// What it computes, in the program's words.
    pub label: String,
    pub body: Body,
    /// The hull of its sweeps.
    pub region: Region,
}

pub fn schedule(program: &Program, machine: &Machine) -> Schedule {
    let contents = renames::find(program);
    let groups = groups::fuse(program, &contents);
    let stored = stored::choose(program, &contents, &groups, machine);
    let stages = stages::build(program, &contents, &groups, &stored);
    // Follows the stages, because only their loads show how deep the ghosts must be.
    let classes = ghosts::classify(program, &contents, &stages);
    buffers::assign(program, &contents, stages, classes)
}

impl Schedule {
    /// The sweep that does the most work. Rows are aligned to its first point.
    pub fn main_region(&self) -> Region {
        let work = |kernel: &&Kernel| (kernel.region.volume() * kernel.body.steps.len() as f64) as u128;
        self.kernels.iter().rev().max_by_key(work).map_or(self.grid, |kernel| kernel.region)
    }

    /// The points of the grid that stand for a region when it is tiled: an edge point owns those beyond it.
    pub fn owners(&self, region: &Region) -> Region {
        access::owners(region, &self.grid)
    }

    /// Whether a field never changes, so that its ghosts and halos are needed once a run.
    pub fn is_constant(&self, field: FieldId) -> bool {
        !self.buffers[field].changes
    }
}
