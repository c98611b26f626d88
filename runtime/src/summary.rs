//! The range and the mean of a field.

use stencilc_compiler::program::{FieldId, Precision, Real, Reduction};
use stencilc_compiler::region::{Region, X};
use stencilc_compiler::total::Total;

use crate::cluster::merge_totals;
use crate::state::State;
use crate::storage::{Buffer, home_patch};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Summary {
    pub min: f64,
    pub max: f64,
    pub mean: f64,
    pub finite: bool,
}

const REDUCTIONS: [Reduction; 3] = [Reduction::Min, Reduction::Max, Reduction::Sum];

impl State {
    /// Over all ranks, each of which must ask. It costs a pass over the field.
    pub fn summary(&self, field: FieldId) -> Summary {
        let (buffer, layout) = (self.buffer(field), &self.compiled().layout);
        let tally = if layout.precision == Precision::F32 { Self::tally::<f32> } else { Self::tally::<f64> };
        // Of the ranks that hold the same part of a table, only the first counts.
        let own = if buffer.project(layout.owned).lo == layout.owned.lo && !layout.owned.is_empty() {
            buffer.project(layout.owned)
        } else {
            Region::EMPTY
        };
        let mut totals = REDUCTIONS.map(Total::new);
        for part in self.in_parts(own, |part| tally(self, buffer, part)) {
            totals.iter_mut().zip(&part).for_each(|(total, part)| total.merge(part));
        }
        self.site.cluster.as_deref().inspect(|cluster| merge_totals(*cluster, &mut totals));
        let [min, max, sum] = totals.map(|total| total.value());
        let count = buffer.project(layout.grid).volume() * buffer.layers().count() as f64;
        Summary { min, max, mean: sum / count, finite: count == 0.0 || min.is_finite() && max.is_finite() }
    }

    fn tally<T: Real>(&self, buffer: &Buffer, part: Region) -> [Total; 3] {
        /// So many stay in L1 from one reduction to the next.
        const PIECE: usize = 2048;
        let (shift, mut totals) = (home_patch(&self.compiled().layout).shift, REDUCTIONS.map(Total::new));
        for layer in buffer.layers().map(|(step, point)| buffer.layer::<T>(shift, step, point)) {
            for start in part.rows() {
                // SAFETY: the part is in the home patch, and all that writes it borrows `self` for writing.
                let row = unsafe { std::slice::from_raw_parts(layer.at(start), part.extent()[X] as usize) };
                row.chunks(PIECE).for_each(|piece| totals.iter_mut().for_each(|total| total.add_all(piece)));
            }
        }
        totals
    }
}
