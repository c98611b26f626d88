//! The places in a sweep where the model expects the speed to change.

use serde::Serialize;
use stencilc_compiler::model::layers;
use stencilc_compiler::model::predict::PHI;
use stencilc_compiler::region::{AXES, Axis, X, Y, by_axis};

use super::{Over, Point};
use crate::Program;

#[derive(Clone, Debug, Serialize)]
pub struct Mark {
    pub x: f64,
    pub label: String,
}

/// `extents` has each point's value on every axis, of which `axis` is the one plotted. `last` is the last point's.
pub(super) fn find(over: Over, last: &Program, points: &[Point], extents: &[Vec<u64>], axis: usize) -> Vec<Mark> {
    let mut marks = match over {
        Over::Size | Over::Block => limits(over, last, extents, axis),
        Over::Threads | Over::TimeBlock => changes(points),
    };
    let machine = last.checked().machine().0;
    if let Some(cores) = last.heaviest_nest().and_then(|nest| nest.ecm.saturation_cores(&machine))
        && over == Over::Threads
    {
        marks.push(Mark { x: cores as f64, label: "memory saturates".to_owned() });
    }
    let places = || points.iter().map(|point| point.x as f64);
    marks.retain(|mark| places().any(|x| x <= mark.x) && places().any(|x| x >= mark.x));
    marks.sort_by(|a, b| a.x.total_cmp(&b.x));
    marks
}

/// The extents at which whole layers, and whole grids, no longer fit a cache.
fn limits(over: Over, last: &Program, extents: &[Vec<u64>], axis: usize) -> Vec<Mark> {
    let Some(nest) = last.heaviest_nest() else { return Vec::new() };
    let (compiled, machine) = (last.compiled(), last.checked().machine().0);
    let (precision, threads) = (compiled.program.precision, compiled.main().prediction.sharing);
    let top = &extents[extents.len() - 1];
    let first_axis = AXES - top.len();
    let varying: Vec<_> = (0..top.len()).filter(|&a| extents.iter().any(|at| at[a] != top[a])).collect();
    let in_step = varying.iter().all(|&a| extents.iter().all(|at| at[a] == at[axis]));

    let whole = by_axis(|a| if a.index() < first_axis { 1 } else { top[a.index() - first_axis] as i64 });
    let mut marks = Vec::new();
    for condition in layers::conditions(&nest.arrays, whole, precision, &machine, threads, PHI) {
        let (layers, extent) = match (condition.axis.inner()[0], Axis::ALL[first_axis + axis]) {
            (X, X) => ("rows", condition.largest_extent),
            (Y, Y) => ("planes", condition.largest_extent),
            (Y, X) if in_step && varying.contains(&1) => ("planes", condition.largest_square),
            _ => continue,
        };
        marks.push(Mark {
            x: extent as f64,
            label: format!("{layers} outgrow {}", machine.level_name(condition.cache)),
        });
    }
    if over == Over::Size && in_step && !varying.is_empty() {
        let bytes: f64 = nest.arrays.iter().map(|array| array.bytes).sum();
        for cache in 0..machine.caches.len() {
            let fitting = machine.share(cache, threads) * threads as f64 / bytes;
            let x = top[axis] as f64 * fitting.powf(1.0 / varying.len() as f64);
            marks.push(Mark { x: x.floor(), label: format!("the grid outgrows {}", machine.level_name(cache)) });
        }
    }
    marks
}

fn changes(points: &[Point]) -> Vec<Mark> {
    let changed = points.windows(2).filter(|pair| pair[0].layer_condition != pair[1].layer_condition);
    let mark = |point: &Point| Mark {
        x: point.x as f64,
        label: format!("layers in {}", point.layer_condition.unwrap_or("no cache")),
    };
    changed.map(|pair| mark(&pair[1])).collect()
}
