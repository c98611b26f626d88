//! Lists the rows that the next tile will copy, for a slab's kernels to ask for as they work.
//!
//! Those kernels touch only the slab, and would leave memory idle. The transposes would then wait for it.

use stencilc_compiler::backend::abi::Stretch;
use stencilc_compiler::program::Real;
use stencilc_compiler::region::Region;
use stencilc_compiler::traversal::wavefront::{Slab, SlabTile};

use crate::executor::engine::context::SweepContext;
use crate::executor::engine::traversal::stretches::{add_stretches, bytes_of};

/// Fills `list` with what to ask for during `tile`. Gives its bytes for each cell that a kernel computes.
///
/// The first kernel asks for all. In a solve that is the long one, and the way back is too short to hide a wait.
pub fn list_preloads<T: Real>(
    context: &SweepContext,
    slab: &Slab,
    tile: &SlabTile,
    next: Option<&SlabTile>,
    list: &mut Vec<Stretch>,
) -> f64 {
    list.clear();
    let Some(next) = next else {
        return 0.0;
    };
    let grid_axes = context.launch.site.compiled().layout().axes;
    let points = slab.points_round(next);
    for array in &slab.arrays {
        let Some((slot, shift)) = array.shifted_slot() else {
            continue;
        };
        let field = context.layer::<T>(slot);
        // A field with fewer axes stays in a cache anyway.
        let has_all_axes = context.launch.schedule.buffers[slot].axes == grid_axes;
        if array.is_there(next.planes_before) || !array.moves_rows() || !has_all_axes {
            continue;
        }
        let mut copied = Region::EMPTY;
        for region in array.inputs.iter().chain(&array.outputs) {
            copied = copied.hull(&region.intersect(&points));
        }
        if !copied.is_empty() {
            let origin = field.origin.addr();
            add_stretches(
                origin,
                size_of::<T>(),
                field.strides,
                copied.shifted(shift),
                list,
            );
        }
    }
    bytes_of(list) as f64 / slab.cells(tile).volume()
}
