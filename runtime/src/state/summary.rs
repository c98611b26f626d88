//! The range and the mean of a field.

use stencilc_compiler::program::{FieldId, Precision, Real, Reduction};
use stencilc_compiler::region::{Region, X};
use stencilc_compiler::total::Total;

use super::simulation::State;
use crate::cluster::merge_totals;
use crate::storage::{Buffer, HOME};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Summary {
    pub min: f64,
    pub max: f64,
    pub mean: f64,
    /// Whether no value is NaN or infinite.
    pub finite: bool,
}

const REDUCTIONS: [Reduction; 3] = [Reduction::Min, Reduction::Max, Reduction::Sum];

impl State {
    /// Over all ranks, each of which must ask. It costs a pass over the field.
    pub fn summary(&self, field: FieldId) -> Summary {
        let buffer = self.buffer(field);
        let tally = match buffer.layout.precision {
            Precision::F32 => Self::tally::<f32>,
            Precision::F64 => Self::tally::<f64>,
        };
        let mut totals = REDUCTIONS.map(Total::new);
        for of_a_part in self.in_parts(buffer.counted(), |part| tally(self, buffer, part)) {
            for (total, partial) in totals.iter_mut().zip(&of_a_part) {
                total.merge(partial);
            }
        }
        if let Some(cluster) = self.site.cluster.as_deref() {
            merge_totals(cluster, &mut totals);
        }
        let [min, max, sum] = totals.map(|total| total.value());
        let count = buffer.project(buffer.layout.grid).volume() * buffer.layers().count() as f64;
        Summary {
            min,
            max,
            mean: sum / count,
            finite: count == 0.0 || (min.is_finite() && max.is_finite()),
        }
    }

    fn tally<T: Real>(&self, buffer: &Buffer, part: Region) -> [Total; 3] {
        /// So many points stay in L1 from one reduction to the next.
        const PIECE: usize = 2048;
        let mut totals = REDUCTIONS.map(Total::new);
        for row in self.rows::<T>(buffer, part) {
            for piece in row.chunks(PIECE) {
                for total in &mut totals {
                    total.add_all(piece);
                }
            }
        }
        totals
    }

    /// The rows of a part of one of this state's buffers, in all layers. `part` is within [`Buffer::counted`].
    pub(crate) fn rows<'a, T: Real>(
        &'a self,
        buffer: &'a Buffer,
        part: Region,
    ) -> impl Iterator<Item = &'a [T]> {
        let width = part.extent()[X] as usize;
        buffer.layers().flat_map(move |index| {
            let layer = buffer.layer::<T>(HOME, index.step, index.point);
            // SAFETY: the part is in the home patch, and all that writes it borrows `self` for writing.
            let row = move |start| unsafe { std::slice::from_raw_parts(layer.at(start), width) };
            part.rows().map(row)
        })
    }
}
