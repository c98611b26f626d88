//! The choices of a wavefront traversal. Its tile is a column, and the rest is fixed.

use super::choices::TraversalChoices;
use crate::model::Model;
use crate::places::divided_up;
use crate::plan::{Plan, Request};
use crate::planner::choice::{Choice, list_of};
use crate::planner::kernels::NativeFeature;
use crate::planner::scope::SegmentScope;
use crate::region::{Axis, Point, X};

/// The planes or rows of a column, and the cache lines of its rows.
const COLUMN_LAYERS: [i64; 7] = [64, 32, 16, 8, 4, 2, 1];
const COLUMN_LINES: [i64; 4] = [256, 64, 32, 16];

pub struct WavefrontChoices {
    /// The segment's. A column is whole on each axis where this is not 0.
    pub coupling: Point,
    pub has_slabs: bool,
}

impl TraversalChoices for WavefrontChoices {
    fn stores(&self, scope: SegmentScope, notes: &mut Vec<String>) -> Vec<Choice> {
        if scope.asked.request.streaming == Some(true) {
            let note =
                "an `along` block reads what it has just stored, so its stores do not stream";
            notes.push(note.into());
        }
        vec![Choice::Streaming(false)]
    }

    fn strips(&self, scope: SegmentScope, notes: &mut Vec<String>) -> Vec<Choice> {
        if scope.asked.request.strip.is_some_and(|points| points > 0) {
            notes.push("an `along` block takes each plane in its turn, so it has no strips".into());
        }
        vec![Choice::Strip(0)]
    }

    fn preloads(&self, scope: SegmentScope, notes: &mut Vec<String>) -> Vec<Choice> {
        let feature = NativeFeature {
            name: "preloads",
            asked: scope.asked.request.preload,
            may_pay: true,
        };
        let values = feature.values(scope, notes);
        // Only the kernels of a slab have a next tile.
        if self.has_slabs {
            list_of(values, Choice::Preload)
        } else {
            vec![Choice::Preload(false)]
        }
    }

    fn cuts(&self, scope: SegmentScope) -> Vec<Vec<Choice>> {
        if scope.asked.tile.is_some() {
            return Vec::new();
        }
        let independent = Axis::all().filter(|&axis| self.coupling[axis] == 0);
        independent.map(|axis| columns(scope, axis)).collect()
    }

    fn thick_tile(&self, _: SegmentScope) -> Option<Point> {
        None
    }

    fn add_limits(&self, _: &Plan, _: &Request, _: &Model, _: &mut Vec<String>) {}
}

/// 0 for the whole axis, and then each extent that cuts it.
fn columns(scope: SegmentScope, axis: Axis) -> Vec<Choice> {
    let size = scope.part[axis];
    let mut extents = vec![0];
    if axis == X {
        for lines in COLUMN_LINES {
            let columns = divided_up(size, lines * scope.line());
            extents.push(divided_up(size, columns));
        }
    } else {
        extents.extend(COLUMN_LAYERS);
    }
    extents.retain(|&extent| extent < size);
    list_of(extents, |extent| Choice::Tile(axis, extent))
}
