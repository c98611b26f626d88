//! The range and the mean of a field.

use stencilc_compiler::program::{FieldId, Reduction};
use stencilc_compiler::region::Region;
use stencilc_compiler::total::Total;

use super::rows::Piece;
use super::simulation::State;
use crate::cluster::merge_totals;
use crate::storage::Buffer;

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

        let mut totals = REDUCTIONS.map(Total::new);
        for of_a_part in self.in_parts(buffer.counted(), |part| self.tally(buffer, part)) {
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

    fn tally(&self, buffer: &Buffer, part: Region) -> [Total; 3] {
        let mut totals = REDUCTIONS.map(Total::new);
        self.for_each_piece(buffer, part, &mut |piece| {
            for total in &mut totals {
                match piece {
                    Piece::Single(values) => total.add_all(values),
                    Piece::Double(values) => total.add_all(values),
                }
            }
        });
        totals
    }
}
