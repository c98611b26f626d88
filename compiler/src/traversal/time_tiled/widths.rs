//! How wide the parts of a split are, so that workers of unequal speed take equally long.
//!
//! A cut goes through the whole grid, so all tasks in one layer of the split share a width. With cuts on one axis, each
//! worker gets its due. With cuts on several, a layer is as wide as its slowest worker can bear.

use crate::plan::Plan;
use crate::region::{AXES, Axis, Point, Region, by_axis};

/// For each axis, the width of each part of the plan's split. Only their ratios matter.
pub type Widths = [Vec<f64>; AXES];

pub fn even_widths(plan: &Plan) -> Widths {
    plan.split.map(|parts| vec![1.0; parts as usize])
}

/// `speeds` has a positive number for each worker. Workers take the tasks in turn.
pub fn widths_for(plan: &Plan, speeds: &[f64]) -> Widths {
    let mut tasks: Vec<Point> = Vec::new();
    for [z, y, _] in Region::of_size(plan.split).rows() {
        tasks.extend((0..plan.split[Axis::X]).map(|x| [z, y, x]));
    }
    let mut widths = even_widths(plan);
    for axis in Axis::all() {
        // The longest time of a task in each layer, with the widths that the outer axes have been given.
        let mut longest = vec![0.0_f64; widths[axis].len()];
        for (task, speed) in tasks.iter().zip(speeds.iter().cycle()) {
            let extent: [f64; AXES] = by_axis(|along| widths[along][task[along] as usize]);
            let layer = task[axis] as usize;
            longest[layer] = longest[layer].max(extent.iter().product::<f64>() / speed);
        }
        widths[axis] = longest.iter().map(|time| 1.0 / time).collect();
    }
    widths
}
