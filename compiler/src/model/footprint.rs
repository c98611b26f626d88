//! The arrays that a kernel touches.

use std::cell::RefCell;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::distances::{Reuses, Route};
use super::gaps::{ArrayUse, Gaps};
use super::geometry::Extent;
use super::levels::ReuseLevel;
use crate::machine::{Bytes, Lines};
use crate::program::{Offset, Precision};
use crate::region::{AXES, Axis, Point, by_axis};
use crate::schedule::{Kernel, Scalar, Schedule};

/// What a kernel does with each of its buffers. One that it reads at two scales, as `a[x]` and `a[2*x]`, is two arrays,
/// and so is one that it reads in two layers.
pub fn arrays_of(
    kernel: &Kernel,
    schedule: &Schedule,
    precision: Precision,
    streaming: bool,
) -> Vec<ArrayUse> {
    let mut arrays = BTreeMap::new();
    let mut note = |slot, offsets: [Offset; AXES], layer: Option<u32>, writes: bool| {
        // On each axis, the index is `(times * x + plus) / over`, or None if it is fixed.
        let terms = offsets.map(Offset::terms);
        let fractions = terms.map(|terms| terms.map_or((1, 1), |[times, _, over]| (times, over)));
        let offset = terms.map(|terms| terms.map_or(0, |[_, plus, over]| plus / over));
        let axes = by_axis(|axis| {
            // An axis of one point repeats nothing, so the array may as well have it.
            schedule.grid.hi[axis] == 1
                || (schedule.buffers[slot].axes[axis] && terms[axis].is_some())
        });
        let size = schedule.ghosts_of(slot).span.extent();
        let present = Axis::all().filter(|&axis| axes[axis]);
        let elements: f64 = present.map(|axis| size[axis] as f64).product();

        let element_bytes = schedule.ghosts_of(slot).element.bytes() as f64;
        let array = arrays
            .entry((slot, layer, axes, fractions))
            .or_insert(ArrayUse {
                width: element_bytes / precision.bytes() as f64,
                offsets: Vec::new(),
                read: false,
                written: false,
                streamed: false,
                axes,
                scale: fractions.map(|(times, over)| times as f64 / over as f64),
                size: Bytes(elements * element_bytes),
            });
        array.offsets.push(offset);
        array.read |= !writes;
        array.written |= writes;
        array.streamed = streaming && array.written && !array.read;
    };
    for step in &kernel.body.steps {
        match *step {
            Scalar::Load { buffer, offsets } => note(buffer, offsets.0, None, false),
            Scalar::Lookup {
                buffer,
                offsets,
                counts,
                steps,
            } => {
                // An index that may go anywhere usually follows the point, as in advection, and so makes one stream.
                let typical = by_axis(|axis| match offsets.0[axis] {
                    Offset::By(first) => Offset::By(first + counts[axis] as i32 / 2),
                    _ if counts[axis] > 1 => Offset::By(0),
                    other => other,
                });
                note(buffer, typical, steps[AXES], false);
            }
            _ => {}
        }
    }
    for slot in kernel.body.stores() {
        note(slot, [Offset::By(0); AXES], None, true);
    }
    arrays.into_values().collect()
}

/// From the least offset of any of the arrays on `axis` to the greatest.
pub fn span(arrays: &[ArrayUse], axis: Axis) -> i64 {
    let offsets = arrays.iter().flat_map(|array| &array.offsets);
    let along = offsets.map(|offset| offset[axis]);
    along.clone().max().unwrap_or(0) - along.min().unwrap_or(0)
}

pub struct Footprint {
    arrays: Vec<ArrayUse>,
    /// What a unit of work writes: a line of each array that is written.
    pub written: Lines,
    /// Of those, the lines of arrays that are not read, which streaming stores can write.
    pub outputs: Lines,
    /// The [`span`] of all arrays together.
    pub span: Extent,
    /// The mean of each array's [`span`].
    pub mean_span: Extent,
    precision: Precision,
    /// The gaps under each register block that has been asked for.
    gaps: RefCell<FxHashMap<Point, Gaps>>,
}

impl Footprint {
    pub fn new(arrays: Vec<ArrayUse>, precision: Precision) -> Footprint {
        let mut written = Lines::ZERO;
        let mut outputs = Lines::ZERO;
        for array in arrays.iter().filter(|array| array.written) {
            written += Lines(array.width);
            if !array.read {
                outputs += Lines(array.width);
            }
        }
        let mean_span = by_axis(|axis| {
            let sum: i64 = arrays.chunks(1).map(|array| span(array, axis)).sum();
            sum as f64 / arrays.len().max(1) as f64
        });
        Footprint {
            written,
            outputs,
            span: by_axis(|axis| span(&arrays, axis) as f64),
            mean_span,
            arrays,
            precision,
            gaps: RefCell::default(),
        }
    }

    /// What a unit of work loads from a large grid, if every reuse hits.
    pub fn least_lines(&self) -> Lines {
        let levels = self.levels([1; AXES], Route::through([1e3; AXES]));
        levels.last().map_or(Lines::ZERO, |level| level.loaded)
    }

    /// The reuse levels of one sweep over a tile, with a register block of `unroll`.
    pub fn levels(&self, unroll: Point, route: Route) -> Vec<ReuseLevel> {
        // A tile that is thinner than the register block goes one row at a time.
        let block = by_axis(|axis| {
            let fits = unroll[axis] as f64 <= route.extent[axis];
            if fits { unroll[axis] } else { 1 }
        });
        let mut known = self.gaps.borrow_mut();
        let gaps = known
            .entry(block)
            .or_insert_with(|| Gaps::new(&self.arrays, block, self.precision));
        let evicted = if route.streaming {
            self.written - self.outputs
        } else {
            self.written
        };
        Reuses::new(gaps, route).levels(evicted)
    }
}
