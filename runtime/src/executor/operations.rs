//! The operations of which sweeps consist. An executor that follows schedules implements each on a box of points.

use stencilc_compiler::region::Region;
use stencilc_compiler::schedule::{PointValue, Projection, Slot, Sweep, Work};

/// The operations of one pass on one layer, in which each slot has one buffer.
///
/// # Safety of each method
/// `region` lies in the sweep that has this work, all that it depends on there is done, and nothing that conflicts
/// with it runs meanwhile.
#[allow(clippy::missing_safety_doc)]
pub trait Operations {
    /// Runs one of the schedule's kernels.
    unsafe fn compute(&mut self, kernel: usize, region: &Region);

    unsafe fn copy(&mut self, from: Slot, to: Slot, region: &Region);

    /// Writes zeros.
    unsafe fn clear(&mut self, to: Slot, region: &Region);

    /// Adds a source at each of its corners in the region, and writes the ghost cells that mirror those corners.
    unsafe fn inject(&mut self, to: Slot, value: &PointValue, region: &Region);

    /// Takes a receiver's value at each of its corners in the region.
    unsafe fn sample(&mut self, value: &PointValue, region: &Region);

    /// Computes the results in the region, from all their terms.
    unsafe fn project(&mut self, projection: &Projection, region: &Region);

    /// Writes the ghost cells that mirror the region, which has just been written.
    unsafe fn push_ghosts(&mut self, slot: Slot, region: &Region);
}

/// Does a sweep on part of its box.
///
/// # Safety
/// As for the methods of [`Operations`].
#[inline]
pub unsafe fn run_sweep(operations: &mut impl Operations, sweep: &Sweep, region: &Region) {
    // SAFETY: the caller's promise. Whoever may write a point may write its ghost cells.
    unsafe {
        match &sweep.work {
            Work::Compute(kernel) => operations.compute(*kernel, region),
            Work::Copy { from, to } | Work::Keep { from, to, .. } => {
                operations.copy(*from, *to, region)
            }
            Work::Clear { to } => operations.clear(*to, region),
            // A source writes only a few of the region's points, and pushes those itself.
            Work::Inject { to, value } => return operations.inject(*to, value, region),
            Work::Sample(value) => operations.sample(value, region),
            Work::Project(projection) => operations.project(projection, region),
            Work::Evaluate(_) => unreachable!("a direct segment has no tiles"),
        }
        for access in &sweep.accesses {
            if access.writes {
                operations.push_ghosts(access.slot, region);
            }
        }
    }
}
