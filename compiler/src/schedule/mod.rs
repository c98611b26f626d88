//! Each segment of a step as a list of sweeps over buffers.
//!
//! Invariants: a sweep never reads a point that it writes, except the one being computed and, in an `along`
//! block, those of other planes. Whoever writes a point also
//! writes its ghost images, so a ghost cell is only another name for a point of the grid.

mod access;
mod blocks;
mod body;
mod buffers;
mod builder;
mod classes;
mod edges;
mod fusion_along;
mod ghosts;
mod groups;
mod handles;
mod in_place;
mod lattices;
mod placement;
mod reach;
mod renames;
mod stages;
mod stored;
mod sweeps;
mod text;
mod verify;

pub use access::Access;
pub use blocks::Dependence;
pub use body::{Body, Scalar};
pub use edges::Edges;
pub use ghosts::Ghosts;
pub use handles::{Slot, SweepId};
pub use sweeps::{Block, Buffer, Kernel, PointValue, Schedule, Sweep, Work};

use crate::breach::verify_after;
use crate::flow::Segment;
use crate::machine::Machine;

/// One schedule for each segment, of which there is at least one.
pub fn schedule<'a>(segments: &'a [Segment], machine: &Machine) -> Vec<Schedule> {
    let mut families = renames::Families::of(&segments[0].fields);
    let stage = |segment: &'a Segment| {
        let contents = renames::find(segment, &mut families);
        if !segment.along.is_empty() {
            return stages::Staged {
                segment,
                stages: fusion_along::stages(segment, &contents),
                contents,
                stored_sizes: Vec::new(),
            };
        }
        let groups = groups::fuse(segment, &contents);
        let stored = stored::choose(segment, &contents, &groups, machine);
        let stages = stages::build(segment, &contents, &groups, &stored);
        let stored_sizes = stored.iter().flat_map(|nest| nest.nodes.iter().map(|_| nest.size)).collect();
        stages::Staged { segment, contents, stages, stored_sizes }
    };
    let staged: Vec<_> = segments.iter().map(stage).collect();
    // Follows the stages of all segments, because only their loads show how deep the ghosts must be.
    let classes = classes::classify(&staged, &families);
    let schedules = staged.iter().map(|staged| match staged.segment.along.is_empty() {
        true => buffers::assign(staged, &classes),
        false => in_place::assign(staged, &classes),
    });
    schedules.inspect(|schedule| verify_after("scheduling", || schedule.verify())).collect()
}
