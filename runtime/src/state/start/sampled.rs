//! Start values that are interpolated at the points of a set.
//!
//! The corners of a position may lie on different ranks. So all ranks first get the value at each corner, and then add
//! those up in one order.

use stencilc_compiler::points::stored;
use stencilc_compiler::program::{PointSetId, Scratch};
use stencilc_compiler::region::{AXES, Region};

use super::layer::StartLayer;
use super::target::Target;
use super::value::{StartFormula, StartOperands, StartValue};
use crate::error::Error;
use crate::storage::HOME;

/// The layers whose corners the ranks exchange at once. Each is one position.
const BATCH: usize = 1024;

/// All ranks call this together.
///
/// # Safety
/// All reads of the formula are possible `within` that region. No other thread uses the target, or writes the operands.
pub unsafe fn store_sampled(
    mut formula: StartFormula,
    set: PointSetId,
    within: Region,
    target: &Target,
    operands: StartOperands,
) -> Result<(), Error> {
    let site = operands.site;
    let grid = &site.program().grid;
    let interpolation = site.program().point_sets[set].interpolation;
    let points = &site.points[set];
    assert!(
        within.contains(&points.hull),
        "the positions have been checked"
    );
    let owned = formula
        .share_among_ranks(site, within)
        .intersect(&points.hull);
    // SAFETY: no start value reads its own field, and the caller keeps other writers away.
    let value = unsafe { StartValue::new(formula, operands, &[owned], target.steps.clone()) };

    let mut scratch = Scratch::default();
    let mut layers = target.layers().peekable();
    while layers.peek().is_some() {
        let batch: Vec<StartLayer> = layers.by_ref().take(BATCH).collect();
        // The bits of the value at each corner, or 0 where another rank has that.
        let mut words = Vec::new();
        for &layer in &batch {
            for corner in interpolation.corners(points.positions[layer.point]) {
                let at = Region::at(stored(corner, grid)).intersect(&owned);
                let mut bits = 0;
                let mut keep = |_, values: &[f64]| bits = values[0].to_bits();
                // SAFETY: this rank owns the point, if there is one, and it lies where all reads are possible.
                unsafe { value.evaluate(&mut scratch, at, HOME, layer, &mut keep) };
                words.push(bits);
            }
        }
        if let Some(cluster) = site.cluster.as_deref() {
            cluster.merge_bits(&mut words);
        }

        let mut values = words.into_iter().map(f64::from_bits);
        for layer in &batch {
            let position = points.positions[layer.point];
            let mut sample = 0.0;
            for (corner, value) in interpolation.corners(position).zip(&mut values) {
                sample += interpolation.weight(position, corner) * value;
            }
            // SAFETY: the caller's promise.
            unsafe { target.put_row(layer, [0; AXES], &[sample]) };
        }
    }
    value.check_indices()
}
