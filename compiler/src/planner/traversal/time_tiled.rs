//! The choices of a time-tiled traversal: how it cuts space, and how its results reach memory.

use super::choices::TraversalChoices;
use crate::flow::SegmentKind;
use crate::machine::Bytes;
use crate::model::{Geometry, Model};
use crate::places::divided_up;
use crate::plan::{Plan, Request};
use crate::planner::asked::MAX_EXTENT;
use crate::planner::choice::{Choice, list_of};
use crate::planner::kernels::NativeFeature;
use crate::planner::scope::SegmentScope;
use crate::program::Offset;
use crate::region::{Axis, Point, X, Y, Z};
use crate::schedule::{Access, Scalar, Schedule};
use crate::traversal::time_tiled::SkewGrowth;

/// Among more parts than this, a short last one costs little.
const MOST_EVENED_PARTS: i64 = 8;

pub struct TimeTiledChoices {
    pub growth: SkewGrowth,
}

impl TraversalChoices for TimeTiledChoices {
    fn stores(&self, scope: SegmentScope, notes: &mut Vec<String>) -> Vec<Choice> {
        // The model sees only one segment, and the next wants the results in a cache if they fit.
        let may_stream = scope.model.is_whole_step() || outgrows_the_caches(scope);
        let feature = NativeFeature {
            name: "streaming stores",
            asked: scope.asked.request.streaming,
            may_pay: may_stream && scope.model.has_pure_outputs() && !scope.asked.is_plain,
        };
        list_of(feature.values(scope, notes), Choice::Streaming)
    }

    fn strips(&self, scope: SegmentScope, _: &mut Vec<String>) -> Vec<Choice> {
        if let Some(points) = scope.asked.request.strip {
            let whole_lines = points.min(MAX_EXTENT).next_multiple_of(scope.line() as u64);
            return vec![Choice::Strip(whole_lines as i64)];
        }
        // On two axes a narrow tile does the same.
        if scope.asked.only_spatial || scope.first_axis() != Z || !scope.is_native {
            return vec![Choice::Strip(0)];
        }
        list_of(in_lines(scope, &[16, 12, 8, 6, 4]), Choice::Strip)
    }

    fn preloads(&self, scope: SegmentScope, notes: &mut Vec<String>) -> Vec<Choice> {
        let machine = scope.model.machine;
        let feature = NativeFeature {
            name: "preloads",
            asked: scope.asked.request.preload,
            may_pay: !scope.asked.only_spatial
                && machine.prefetch.preload < machine.fitted.hopeless_preloads,
        };
        list_of(feature.values(scope, notes), Choice::Preload)
    }

    fn cuts(&self, scope: SegmentScope) -> Vec<Vec<Choice>> {
        let mut lists = Vec::new();
        // A projection goes through its terms in chunks of its own, and the others have no tiles.
        if scope.model.schedule.kind != SegmentKind::OnGrid {
            return lists;
        }
        if scope.asked.tile.is_none() {
            lists.extend(tiles(scope));
        }
        if scope.asked.block.is_none() {
            lists.extend(blocks(scope));
        }
        lists
    }

    fn thick_tile(&self, scope: SegmentScope) -> Option<Point> {
        if scope.asked.tile.is_some() || scope.model.schedule.kind != SegmentKind::OnGrid {
            return None;
        }
        match scope.first_axis() {
            Z => Some([4, 0, 0]),
            Y => Some([0, 32, 0]),
            X => None,
        }
    }

    fn add_limits(&self, plan: &Plan, request: &Request, model: &Model, notes: &mut Vec<String>) {
        let grid = &model.program.grid;
        let geometry = Geometry::untiled(plan, model.schedule);
        for (&axis, name) in grid.axes.iter().zip(&grid.names) {
            if request.time_block != Some(1) && looks_up_anywhere(model.schedule, axis) {
                notes.push(format!(
                    "a time block cannot cut axis `{name}`: a field that changes is read at a computed `{name}` whose distance has no bound"
                ));
            } else if request.time_block != Some(1) && reads_a_distant_plane(model.schedule, axis) {
                notes.push(format!(
                    "a time block cannot cut axis `{name}`: a field that changes is read at a distant fixed `{name}`"
                ));
            } else if plan.has_wedges(axis, model.schedule) && plan.time_block > 1 {
                let fitting = self.growth.passes_within(axis, geometry.task[axis]);
                if fitting < geometry.passes.floor() {
                    notes.push(format!(
                        "the parts of axis `{name}` are narrow, so tiles advance at most {} step(s) between barriers",
                        fitting.max(1.0)
                    ));
                }
            }
        }
    }
}

fn outgrows_the_caches(scope: SegmentScope) -> bool {
    let machine = scope.model.machine;
    let points = scope.part.iter().map(|&n| n as f64).product();
    scope.model.touched_bytes(points) > machine.share(machine.last_cache(), 1)
}

/// Whether a field that changes is read at an index that may be any of the axis.
fn looks_up_anywhere(schedule: &Schedule, axis: Axis) -> bool {
    let mut steps = schedule
        .kernels
        .iter()
        .flat_map(|kernel| &kernel.body.steps);
    steps.any(|step| match *step {
        Scalar::Lookup {
            buffer,
            offsets,
            counts,
            ..
        } => {
            schedule.buffers[buffer].changes
                && counts[axis] > 1
                && matches!(offsets.0[axis], Offset::At(_))
        }
        _ => false,
    })
}

/// Whether a field that changes is read at a fixed index that is a quarter of the axis away, or more.
fn reads_a_distant_plane(schedule: &Schedule, axis: Axis) -> bool {
    let is_distant = |access: &Access| {
        let reach = access.greatest[axis].max(-access.least[axis]);
        schedule.buffers[access.slot].changes
            && access.touched.extent()[axis] == 1
            && 4 * reach >= schedule.grid.hi[axis].max(16)
    };
    let mut accesses = schedule.sweeps.values().flat_map(|sweep| &sweep.accesses);
    accesses.any(is_distant)
}

fn tiles(scope: SegmentScope) -> Vec<Vec<Choice>> {
    let list = |axis, extents| list_of(extents, |extent| Choice::Tile(axis, extent));
    match scope.first_axis() {
        Z => vec![
            list(Z, extents(scope.part[Z], &[4, 2, 8, 1], 4)),
            list(Y, extents(scope.part[Y], &[32, 16, 12, 8], 4)),
        ],
        Y => vec![
            list(Y, extents(scope.part[Y], &[4, 8, 16, 32, 64], 4)),
            list(X, in_lines(scope, &widths(scope, &[512, 256, 128]))),
        ],
        X => vec![list(X, in_lines(scope, &[32, 64, 128, 512, 2048]))],
    }
}

fn blocks(scope: SegmentScope) -> Vec<Vec<Choice>> {
    let list = |axis, extents| list_of(extents, |extent| Choice::Block(axis, extent));
    match scope.first_axis() {
        Z => vec![
            list(Y, extents(scope.part[Y], &heights(scope), 8)),
            list(X, in_lines(scope, &widths(scope, &[256, 128]))),
        ],
        Y => vec![list(X, in_lines(scope, &[2048, 512, 256]))],
        X => Vec::new(),
    }
}

/// The points of a cut across the outermost axis for which a pass finds all its reuse in a core's own cache.
fn points_in_private_cache(scope: SegmentScope) -> f64 {
    let machine = scope.model.machine;
    let bytes_of_a_point = scope.model.bytes_in_depth().max(Bytes(1.0));
    machine.share(machine.private_cache(), 1) / bytes_of_a_point
}

/// The rows of a block on three axes. Few of them pay only where more would not stay in a core's own cache.
fn heights(scope: SegmentScope) -> Vec<i64> {
    let fitting = points_in_private_cache(scope) / scope.part[X] as f64;
    let mut heights = vec![16, 24, 32, 48, 64, 96];
    let spare_room = scope.model.machine.fitted.spare_room;
    let low = [12, 8, 6, 4].into_iter();
    heights.extend(low.filter(|&rows| rows as f64 * spare_room >= fitting));
    heights
}

/// The `usual` widths in lines, and narrower ones where a core's own cache would otherwise not hold a pass. Each short row
/// starts its streams anew and ends in masked vectors, which costs more than L1 or a time block gives back.
fn widths(scope: SegmentScope, usual: &[i64]) -> Vec<i64> {
    let fitted = &scope.model.machine.fitted;
    let rows = if scope.first_axis() == Z {
        fitted.useful_rows
    } else {
        1.0
    };
    let fitting = points_in_private_cache(scope) / rows / scope.line() as f64;
    let mut widths = usual.to_vec();
    let narrow = [64, 32, 16].into_iter();
    widths.extend(narrow.filter(|&lines| lines as f64 * fitted.spare_room >= fitting));
    widths
}

/// [`extents`] along the row, of about so many cache lines.
fn in_lines(scope: SegmentScope, wanted: &[i64]) -> Vec<i64> {
    let line = scope.line();
    let points: Vec<_> = wanted.iter().map(|lines| lines * line).collect();
    extents(scope.part[X], &points, line)
}

/// 0 for the whole axis, and then extents near those `wanted` that cut it about evenly, in multiples of `unit`.
///
/// Wanting 32 of 100 would leave a last part of 4. There are 4 parts anyway, so with a unit of 4 that becomes 28.
fn extents(size: i64, wanted: &[i64], unit: i64) -> Vec<i64> {
    let mut extents = vec![0];
    for &wanted in wanted {
        let parts = divided_up(size, wanted);
        let extent = if parts > MOST_EVENED_PARTS {
            wanted
        } else {
            divided_up(divided_up(size, parts), unit) * unit
        };
        if extent < size {
            extents.push(extent);
        }
    }
    extents.dedup();
    extents
}
