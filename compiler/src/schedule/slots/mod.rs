//! Gives every content a buffer, and so turns stages into sweeps.

mod assigner;
mod classes;
mod far_axes;
mod formulas;
mod lattices;
mod ordered;
mod placement;
mod projection;
mod ring_buffers;
mod unordered;

use super::ir::sweeps::Schedule;
use super::nests::contents::Families;
use super::nests::stages::StagedSegment;
use super::policy::Policy;
use crate::verifier::verify_after;
use assigner::Assigner;

/// One schedule for each segment.
pub fn assign(segments: &[&StagedSegment], families: &Families, policy: &Policy) -> Vec<Schedule> {
    // Segments hand buffers to each other, so the ghost cells must be deep enough for the loads of all.
    let classes = classes::classify(segments, families);
    let mut schedules = Vec::new();
    for staged in segments {
        let assigner = Assigner::new(staged, &classes, policy);
        let schedule = if staged.segment.is_ordered() {
            ordered::assign(assigner)
        } else {
            unordered::assign(assigner)
        };
        verify_after("scheduling", || schedule.verify());
        schedules.push(schedule);
    }
    schedules
}
