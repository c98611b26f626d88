//! The places in a parameter sweep where the model expects the speed to change.

use stencilc_compiler::model::layers::Layers;
use stencilc_compiler::region::{X, Y};

use super::result::{Over, SweepMark, SweepPoint};
use crate::Program;

/// `extents` has each point's value on every axis, of which `axis` is the one plotted. `last` is the last point's.
pub(super) fn find(
    over: Over,
    last: &Program,
    points: &[SweepPoint],
    extents: &[Vec<u64>],
    axis: usize,
) -> Vec<SweepMark> {
    let mut marks = match over {
        Over::Size | Over::Block => limits(over, last, &Variation::of(extents, axis)),
        Over::Threads | Over::TimeBlock => changes(points),
    };
    if over == Over::Threads
        && let Some(nest) = last.heaviest_nest()
        && let Some(cores) = nest.ecm.saturation_cores(&last.checked().machine().0)
    {
        marks.push(SweepMark {
            x: cores as f64,
            label: "memory saturates".to_owned(),
        });
    }
    let places = || points.iter().map(|point| point.x as f64);
    marks.retain(|mark| places().any(|x| x <= mark.x) && places().any(|x| x >= mark.x));
    marks.sort_by(|a, b| a.x.total_cmp(&b.x));
    marks
}

/// How the extents change from point to point. Axes are counted as they are declared.
struct Variation<'a> {
    /// The extents of the last point.
    top: &'a [u64],
    /// The axis that is plotted.
    axis: usize,
    /// The axes that change.
    varying: Vec<usize>,
    /// Whether all of those equal the plotted one at every point, as the sides of a cube do.
    in_step: bool,
}

impl Variation<'_> {
    fn of(extents: &[Vec<u64>], axis: usize) -> Variation<'_> {
        let top = &extents[extents.len() - 1];
        let mut varying = Vec::new();
        let mut in_step = true;
        for other in 0..top.len() {
            if extents.iter().any(|point| point[other] != top[other]) {
                varying.push(other);
                in_step &= extents.iter().all(|point| point[other] == point[axis]);
            }
        }
        Variation {
            top,
            axis,
            varying,
            in_step,
        }
    }
}

/// The extents at which whole layers, and whole grids, no longer fit a cache.
fn limits(over: Over, last: &Program, variation: &Variation) -> Vec<SweepMark> {
    let Some(nest) = last.heaviest_nest() else {
        return Vec::new();
    };
    let machine = last.checked().machine().0;
    let grid = &last.compiled().program.grid;
    let is_varied = |stored| {
        variation
            .varying
            .iter()
            .any(|&declared| grid.axes[declared] == stored)
    };
    let planes_are_square = variation.in_step && is_varied(X) && is_varied(Y);
    let layers = Layers {
        extents: grid.as_stored(variation.top.iter().map(|&extent| extent as i64), 1),
        ..nest.layers(&machine)
    };
    let mut marks = Vec::new();
    for condition in layers.conditions() {
        let (layers, extent) = match (condition.axis.inner()[0], grid.axes[variation.axis]) {
            (X, X) => ("rows", condition.largest_extent),
            (Y, X | Y) if planes_are_square => ("planes", condition.largest_square),
            (Y, Y) => ("planes", condition.largest_extent),
            _ => continue,
        };
        marks.push(SweepMark {
            x: extent as f64,
            label: format!("{layers} outgrow {}", machine.level_name(condition.cache)),
        });
    }
    if over == Over::Size && variation.in_step && !variation.varying.is_empty() {
        marks.extend(grid_limits(last, variation));
    }
    marks
}

/// If a cache holds an eighth of the last grid and three axes vary, the grid that just fits has half its extents.
fn grid_limits(last: &Program, variation: &Variation) -> Vec<SweepMark> {
    let compiled = last.compiled();
    let machine = last.checked().machine().0;
    let threads = compiled.main().prediction.sharing;
    let points = compiled.program.grid.region().volume();
    let bytes = compiled.models(&machine, 1)[compiled.main_index()].resident_bytes(points);
    let mut marks = Vec::new();
    for cache in 0..machine.caches.len() {
        let fitting = machine.share(cache, threads) * threads as f64 / bytes;
        let x = variation.top[variation.axis] as f64
            * fitting.powf(1.0 / variation.varying.len() as f64);
        marks.push(SweepMark {
            x: x.floor(),
            label: format!("the grid outgrows {}", machine.level_name(cache)),
        });
    }
    marks
}

/// The points whose layers are in another cache than those of the point before.
fn changes(points: &[SweepPoint]) -> Vec<SweepMark> {
    let mut marks = Vec::new();
    for [before, point] in points.array_windows() {
        if point.layer_condition != before.layer_condition {
            marks.push(SweepMark {
                x: point.x as f64,
                label: format!("layers in {}", point.layer_condition.unwrap_or("no cache")),
            });
        }
    }
    marks
}
