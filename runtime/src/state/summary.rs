//! The range and the mean of a field.

use stencilc_compiler::program::{FieldId, Precision, Real, Reduction};
use stencilc_compiler::region::{Region, X};
use stencilc_compiler::total::Total;

use crate::cluster::merge_totals;
use crate::state::State;
use crate::storage::{Buffer, HOME};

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
        let (buffer, layout) = (self.buffer(field), self.compiled().layout_of(field));
        let tally = if layout.precision == Precision::F32 {
            Self::tally::<f32>
        } else {
            Self::tally::<f64>
        };
        let mut totals = REDUCTIONS.map(Total::new);
        for part in self.in_parts(self.counted(buffer), |part| tally(self, buffer, part)) {
            totals
                .iter_mut()
                .zip(&part)
                .for_each(|(total, part)| total.merge(part));
        }
        self.site
            .cluster
            .as_deref()
            .inspect(|cluster| merge_totals(*cluster, &mut totals));
        let [min, max, sum] = totals.map(|total| total.value());
        let count = buffer.project(layout.grid).volume() * buffer.layers().count() as f64;
        Summary {
            min,
            max,
            mean: sum / count,
            finite: count == 0.0 || min.is_finite() && max.is_finite(),
        }
    }

    /// This rank's part. Of the ranks that hold the same part of a table, only the first counts.
    pub(crate) fn counted(&self, buffer: &Buffer) -> Region {
        let owned = buffer.layout.owned;
        if buffer.project(owned).lo == owned.lo && !owned.is_empty() {
            buffer.project(owned)
        } else {
            Region::EMPTY
        }
    }

    fn tally<T: Real>(&self, buffer: &Buffer, part: Region) -> [Total; 3] {
        /// So many stay in L1 from one reduction to the next.
        const PIECE: usize = 2048;
        let mut totals = REDUCTIONS.map(Total::new);
        for piece in self
            .rows::<T>(buffer, part)
            .flat_map(|row| row.chunks(PIECE))
        {
            totals.iter_mut().for_each(|total| total.add_all(piece));
        }
        totals
    }

    /// `part` is within [`State::counted`].
    pub(crate) fn rows<'a, T: Real>(
        &'a self,
        buffer: &'a Buffer,
        part: Region,
    ) -> impl Iterator<Item = &'a [T]> {
        buffer
            .layers()
            .map(move |index| buffer.layer::<T>(HOME, index.step, index.point))
            .flat_map(move |layer| {
                // SAFETY: the part is in the home patch, and all that writes it borrows `self` for writing.
                part.rows().map(move |start| unsafe {
                    std::slice::from_raw_parts(layer.at(start), part.extent()[X] as usize)
                })
            })
    }
}
