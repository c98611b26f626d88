//! Writes ghost cells: constants once a run, and images whenever the point that they mirror is written.

use stencilc_compiler::layout::{Layout, Patch};
use stencilc_compiler::program::{Boundary, Real};
use stencilc_compiler::region::{AXES, Region, X};
use stencilc_compiler::schedule::Ghosts;

use crate::storage::{Buffer, Layer, copy_row};

/// A ghost cell of one axis and its source, both as indices into the buffer.
#[derive(Clone, Copy, Debug)]
struct Image {
    source: i64,
    ghost: i64,
}

/// The ghost cells of one class of buffers.
#[derive(Debug)]
pub struct GhostCells {
    ghosts: Ghosts,
    /// Sorted by source.
    images: [Vec<Image>; AXES],
}

impl GhostCells {
    pub fn new(ghosts: &Ghosts, layout: &Layout) -> GhostCells {
        let images = std::array::from_fn(|axis| {
            let (size, depth) = (layout.grid.hi[axis], ghosts.depth[axis]);
            let mut images = Vec::new();
            for (segment, rule) in
                layout.segments[axis].iter().filter_map(|segment| Some((segment, ghosts.rules[axis]?)))
            {
                for ghost in (segment.lo - depth..0).chain(size..segment.hi + depth) {
                    let wrap = segment.wrap + if rule == Boundary::Periodic { ghost.div_euclid(size) } else { 0 };
                    if let (Some(source), Some(holder)) = (rule.source(ghost, size), layout.segment(axis, wrap))
                        && (holder.lo..holder.hi).contains(&source)
                    {
                        images.push(Image { source: source + holder.shift, ghost: ghost + segment.shift });
                    }
                }
            }
            images.sort_by_key(|image| image.source);
            images
        });
        GhostCells { ghosts: *ghosts, images }
    }

    pub fn has_images(&self) -> bool {
        self.images.iter().any(|images| !images.is_empty())
    }

    /// Copies the points of `region` to the ghost cells that mirror them.
    ///
    /// # Safety
    /// `layer` is of this class and has no shift, `region` is in `patch`, and the caller may write `region`.
    pub unsafe fn push<T: Real>(&self, layer: Layer<T>, region: &Region, patch: &Patch) {
        let mut stored = region.shifted(patch.shift);
        for axis in (0..AXES).filter(|&axis| layer.strides[axis] == 0) {
            (stored.lo[axis], stored.hi[axis]) = (0, 1);
        }
        let [planes, rows, columns]: [&[Image]; AXES] = std::array::from_fn(|axis| {
            let below = |end: i64| self.images[axis].partition_point(|image| image.source < end);
            &self.images[axis][below(stored.lo[axis])..below(stored.hi[axis])]
        });
        let own = |axis: usize| (stored.lo[axis]..stored.hi[axis]).map(|index| Image { source: index, ghost: index });
        let width = stored.extent()[X] as usize;
        let copy = |plane: Image, row: Image| {
            let (from, to) = (layer.at([plane.source, row.source, 0]), layer.at([plane.ghost, row.ghost, 0]));
            // SAFETY: sources are in `region`, and ghosts in the margin. A ghost is written only with its source.
            unsafe {
                if from != to {
                    copy_row(from.offset(stored.lo[X] as isize), to.offset(stored.lo[X] as isize), width);
                }
                for column in columns {
                    to.offset(column.ghost as isize).write(from.offset(column.source as isize).read());
                }
            }
        };
        if !(rows.is_empty() && columns.is_empty()) {
            for plane in own(0) {
                own(1).take_while(|_| !columns.is_empty()).chain(rows.iter().copied()).for_each(|row| copy(plane, row));
            }
        }
        for &plane in planes {
            own(1).chain(rows.iter().copied()).for_each(|row| copy(plane, row));
        }
    }

    /// Writes the constant ghosts of all layers.
    ///
    /// # Safety
    /// `buffer` is of this class and of `layout`, and no other thread uses it.
    pub unsafe fn fill_constants<T: Real>(&self, buffer: &Buffer, layout: &Layout) {
        // Where several axes are outside, the first one's constant counts, so it is written last.
        for axis in (0..AXES).rev() {
            let Some(Boundary::Constant(value)) = self.ghosts.rules[axis] else { continue };
            for patch in layout.patches() {
                let depth = self.ghosts.depth;
                let all = patch.region.shifted(depth).hull(&patch.region.shifted(depth.map(|depth| -depth)));
                let mut inside = all;
                (inside.lo[axis], inside.hi[axis]) = (0, layout.grid.hi[axis]);
                for slab in all.without(&inside).into_iter().map(|slab| buffer.project(slab)) {
                    for layer in buffer.layers().map(|(step, point)| buffer.layer::<T>(patch.shift, step, point)) {
                        for start in slab.rows() {
                            // SAFETY: the ghosts are no deeper than the margin, and the buffer is the caller's alone.
                            unsafe { std::slice::from_raw_parts_mut(layer.at(start), slab.extent()[X] as usize) }
                                .fill(T::round_from(value));
                        }
                    }
                }
            }
        }
    }

    /// Pushes `region` in every layer.
    ///
    /// # Safety
    /// As for [`GhostCells::push`].
    pub unsafe fn push_layers<T: Real>(&self, buffer: &Buffer, region: &Region, patch: &Patch) {
        if self.has_images() && !region.is_empty() {
            // SAFETY: the caller's promise.
            buffer.layers().for_each(|(step, point)| unsafe {
                self.push(buffer.layer::<T>([0; AXES], step, point), region, patch)
            });
        }
    }
}
