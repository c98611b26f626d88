//! The places in a sweep where the model expects the speed to change.

use stencilc_compiler::model::layers::Layers;
use stencilc_compiler::region::{X, Y};

use super::result::{Mark, Over, Point};
use crate::Program;

/// `extents` has each point's value on every axis, of which `axis` is the one plotted. `last` is the last point's.
pub(super) fn find(
    over: Over,
    last: &Program,
    points: &[Point],
    extents: &[Vec<u64>],
    axis: usize,
) -> Vec<Mark> {
    let mut marks = match over {
        Over::Size | Over::Block => limits(over, last, extents, axis),
        Over::Threads | Over::TimeBlock => changes(points),
    };
    let machine = last.checked().machine().0;
    if let Some(cores) = last
        .heaviest_nest()
        .and_then(|nest| nest.ecm.saturation_cores(&machine))
        && over == Over::Threads
    {
        marks.push(Mark {
            x: cores as f64,
            label: "memory saturates".to_owned(),
        });
    }
    let places = || points.iter().map(|point| point.x as f64);
    marks.retain(|mark| places().any(|x| x <= mark.x) && places().any(|x| x >= mark.x));
    marks.sort_by(|a, b| a.x.total_cmp(&b.x));
    marks
}

/// The extents at which whole layers, and whole grids, no longer fit a cache.
fn limits(over: Over, last: &Program, extents: &[Vec<u64>], axis: usize) -> Vec<Mark> {
    let Some(nest) = last.heaviest_nest() else {
        return Vec::new();
    };
    let (compiled, machine) = (last.compiled(), last.checked().machine().0);
    let threads = compiled.main().prediction.sharing;
    let top = &extents[extents.len() - 1];
    let varying: Vec<_> = (0..top.len())
        .filter(|&a| extents.iter().any(|at| at[a] != top[a]))
        .collect();
    let in_step = varying
        .iter()
        .all(|&a| extents.iter().all(|at| at[a] == at[axis]));

    let grid = &compiled.program.grid;
    let whole = grid.as_stored(top.iter().map(|&extent| extent as i64), 1);
    let is_varied = |stored| {
        varying
            .iter()
            .any(|&declared| grid.axes[declared] == stored)
    };
    let mut marks = Vec::new();
    let layers = Layers {
        extents: whole,
        ..nest.layers(&machine)
    };
    for condition in layers.conditions() {
        let (layers, extent) = match (condition.axis.inner()[0], grid.axes[axis]) {
            (X, X) => ("rows", condition.largest_extent),
            (Y, X | Y) if in_step && is_varied(X) && is_varied(Y) => {
                ("planes", condition.largest_square)
            }
            (Y, Y) => ("planes", condition.largest_extent),
            _ => continue,
        };
        marks.push(Mark {
            x: extent as f64,
            label: format!("{layers} outgrow {}", machine.level_name(condition.cache)),
        });
    }
    if over == Over::Size && in_step && !varying.is_empty() {
        let bytes = compiled.models(&machine, 1)[compiled.main_index()]
            .resident_bytes(grid.region().volume());
        for cache in 0..machine.caches.len() {
            let fitting = machine.share(cache, threads) * threads as f64 / bytes;
            let x = top[axis] as f64 * fitting.powf(1.0 / varying.len() as f64);
            marks.push(Mark {
                x: x.floor(),
                label: format!("the grid outgrows {}", machine.level_name(cache)),
            });
        }
    }
    marks
}

fn changes(points: &[Point]) -> Vec<Mark> {
    let changed = points
        .windows(2)
        .filter(|pair| pair[0].layer_condition != pair[1].layer_condition);
    let mark = |point: &Point| Mark {
        x: point.x as f64,
        label: format!("layers in {}", point.layer_condition.unwrap_or("no cache")),
    };
    changed.map(|pair| mark(&pair[1])).collect()
}
