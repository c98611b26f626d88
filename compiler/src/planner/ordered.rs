//! What an `along` block does to the choices of its segment.

use super::asked::Asked;
use super::choice::Choice;
use crate::machine::line_points;
use crate::model::Model;
use crate::plan::ranks::uncut_axes;
use crate::region::{Axis, Point, X};

const COLUMN_LAYERS: [i64; 7] = [64, 32, 16, 8, 4, 2, 1];
const COLUMN_LINES: [i64; 4] = [256, 64, 32, 16];

/// The one value of the stores and of the strips.
pub fn fixed_choices(asked: &Asked, notes: &mut Vec<String>) -> [Vec<Choice>; 2] {
    if asked.request.streaming == Some(true) {
        notes.push(
            "an `along` block reads what it has just stored, so its stores do not stream".into(),
        );
    }
    if asked.request.strip.is_some_and(|points| points > 0) {
        notes.push("an `along` block takes each plane in its turn, so it has no strips".into());
    }
    [vec![Choice::Streaming(false)], vec![Choice::Strip(0)]]
}

/// A list of extents for each axis along which no value passes.
pub fn columns(asked: &Asked, model: &Model, part: Point) -> Vec<Vec<Choice>> {
    let (coupling, line) = (
        model.schedule.coupling(0..model.schedule.sweeps.len()),
        line_points(model.program.precision),
    );
    let list = |axis: Axis| {
        let even = |lines: i64| {
            (part[X] as u64).div_ceil((part[X] as u64).div_ceil((lines * line) as u64).max(1))
                as i64
        };
        let extents = if axis == X {
            COLUMN_LINES.map(even).to_vec()
        } else {
            COLUMN_LAYERS.to_vec()
        };
        let cutting = extents.into_iter().filter(|&extent| extent < part[axis]);
        [0].into_iter()
            .chain(cutting)
            .map(|extent| Choice::Tile(axis, extent))
            .collect()
    };
    Axis::all()
        .filter(|&axis| coupling[axis] == 0 && asked.tile.is_none())
        .map(list)
        .collect()
}

/// Names the axes that ranks may not cut.
pub fn uncut_note(models: &[Model]) -> Option<String> {
    let grid = &models[0].program.grid;
    let uncut: Vec<_> = models
        .iter()
        .map(|model| uncut_axes(model.schedule))
        .collect();
    let axes = grid
        .axes
        .iter()
        .filter(|&&axis| uncut.iter().any(|own| own[axis]));
    let names: Vec<_> = axes.map(|&axis| format!("`{}`", grid.name(axis))).collect();
    (!names.is_empty()).then(|| {
        format!(
            "ranks leave {} uncut: values pass that way within an `along` block",
            names.join(", ")
        )
    })
}
