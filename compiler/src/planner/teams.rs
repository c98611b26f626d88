//! How ranks and threads may share the grid.

use super::asked::Asked;
use super::choice::Choice;
use crate::flow::SegmentKind;
use crate::machine::{Cycles, line_points};
use crate::model::{Model, exchange};
use crate::plan::ranks::{factorings, most_parts, uncut_axes};
use crate::region::{AXES, Axis, Point, X, by_axis};
use std::collections::BTreeMap;

const MAX_TASKS: i64 = 4096;
/// Parts are even if making them all as long as the longest adds at most one point in this many.
const EVEN_WITHIN: i64 = 50;

/// With so many planes, rows or cache lines each, tasks are about equal.
const AMPLE_FOR_A_TASK: i64 = 8;

/// One grid for all segments, since a rank stores one box.
pub fn rank_grid(
    asked: &Asked,
    models: &[Model],
    notes: &mut Vec<String>,
) -> Result<Point, String> {
    let ranks = asked.request.ranks.max(1);
    if let Some(parts) = asked.rank_grid {
        // A product of integers could overflow.
        let count: f64 = parts.iter().map(|&n| n as f64).product();
        if count > ranks as f64 {
            return Err(format!(
                "`--ranks` asks for {count} ranks, but there are {ranks}"
            ));
        }
    }
    if ranks == 1 {
        return Ok([1; AXES]);
    }
    let schedules = models.iter().map(|model| model.schedule);
    let most = most_parts(models[0].program.grid.size, schedules);
    let is_interpreted = asked.request.is_for_the_interpreter();
    let parts = match asked.rank_grid {
        _ if is_interpreted => [1; AXES],
        Some(asked) => by_axis(|axis| asked[axis].min(most[axis])),
        None => best_rank_grid(ranks, most, models),
    };

    let uncut = notes_on_uncut_axes(models);
    notes.splice(..0, uncut.iter().cloned());
    let idle = ranks - parts.iter().product::<i64>() as usize;
    if idle > 0 && asked.rank_grid != Some(parts) {
        let why = if is_interpreted {
            "the interpreter runs on one"
        } else if !uncut.is_empty() {
            "the other axes have no room for them"
        } else {
            "a rank's part must be as thick as what a step reads beyond it"
        };
        notes.push(format!("{idle} of {ranks} ranks are idle: {why}"));
    }
    Ok(parts)
}

/// One for each reason why some segment does not let ranks cut an axis.
fn notes_on_uncut_axes(models: &[Model]) -> Vec<String> {
    let grid = &models[0].program.grid;
    let mut names_by_reason = BTreeMap::<&str, Vec<String>>::new();
    for &axis in &grid.axes {
        let mut schedules = models.iter().map(|model| model.schedule);
        let Some(schedule) = schedules.find(|schedule| uncut_axes(schedule)[axis]) else {
            continue;
        };
        let reason = match schedule.kind {
            _ if !schedule.far_axes[axis] => "values pass that way within an `along` block",
            SegmentKind::Projection(axes) if axes[axis] => "a reduction runs that way",
            _ => "a computed index may go any distance that way",
        };
        let names = names_by_reason.entry(reason).or_default();
        names.push(format!("`{}`", grid.name(axis)));
    }
    let mut notes = Vec::new();
    for (reason, names) in names_by_reason {
        notes.push(format!("ranks leave {} uncut: {reason}", names.join(", ")));
    }
    notes
}

/// Uses as many of the ranks as it can, with the cheapest exchanges. Ties leave the rows whole.
fn best_rank_grid(ranks: usize, most: Point, models: &[Model]) -> Point {
    let exchanges_of_a_step = |parts: Point| {
        let mut cycles = Cycles::ZERO;
        for model in models {
            cycles += exchange(model, parts, 1) * model.schedule.passes.most_in_a_step;
        }
        cycles
    };
    let costed = greatest_factorings(ranks as i64, most)
        .into_iter()
        .map(|parts| (parts, exchanges_of_a_step(parts)));
    let best = costed.min_by(|(_, a), (_, b)| a.total_cmp(b));
    best.map_or([1; AXES], |(parts, _)| parts)
}

/// The factorings of the greatest count up to `limit` that has any.
fn greatest_factorings(limit: i64, most: Point) -> Vec<Point> {
    for count in (1..=limit).rev() {
        let all = factorings(count, most);
        if !all.is_empty() {
            return all;
        }
    }
    Vec::new()
}

/// The ways to cut a rank's `part` for its threads, those that use the most first.
pub fn splits(asked: &Asked, model: &Model, part: Point) -> Result<Vec<Choice>, String> {
    let threads = if asked.request.is_for_the_interpreter() {
        1
    } else {
        asked.request.threads.max(1)
    };
    // A thread has at least one plane, one row or one cache line.
    let mut most = part;
    most[X] = (part[X] / line_points(model.schedule.precision)).max(1);

    if let Some(asked) = asked.split {
        let parts: Point = by_axis(|axis| asked[axis].min(most[axis]).min(MAX_TASKS + 1));
        let tasks = parts.iter().product::<i64>();
        if tasks > MAX_TASKS {
            return Err(format!("`--split` makes at most {MAX_TASKS} parts"));
        }
        let workers = threads.min(tasks as usize);
        return Ok(vec![Choice::Split { parts, workers }]);
    }
    // More threads than cores would only take turns.
    let cores = threads.min(model.machine.cores) as i64;
    if asked.is_plain && model.machine.assumptions.plain_loops.static_split {
        return Ok(vec![a_thread_for_each(static_split(cores, part, most))]);
    }
    // All cores, and then each power of two.
    let mut counts = vec![cores];
    counts.extend((0..=cores.ilog2()).rev().map(|power| 1 << power));
    counts.dedup();
    let least_lines = model.machine.fitted.least_split_row.0 as i64;
    let mut splits = Vec::new();
    for count in counts {
        let all = factorings(count, most);
        let fewest_in_a_row = all.iter().map(|parts| parts[X]).min().unwrap_or(1);
        for parts in all {
            if parts[X] == fewest_in_a_row || most[X] / parts[X] >= least_lines {
                splits.push(a_thread_for_each(parts));
            }
        }
    }
    Ok(splits)
}

/// What a split of the step comes to in one segment. All results of a projection lie at the first index of the axes
/// that it reduces, so their parts go to the outermost of the longest others.
pub fn suited_to(model: &Model, split: Choice) -> Choice {
    let (SegmentKind::Projection(is_reduced), Choice::Split { mut parts, workers }) =
        (model.schedule.kind, split)
    else {
        return split;
    };
    let mut most = model.schedule.grid.hi;
    most[X] = (most[X] / line_points(model.schedule.precision)).max(1);
    let tasks: i64 = parts.iter().product();
    let kept = Axis::all().rev().filter(|&axis| !is_reduced[axis]);
    let longest = kept.max_by_key(|&axis| most[axis].min(AMPLE_FOR_A_TASK * tasks));
    let mut moved = 1;
    for axis in Axis::all().filter(|&axis| is_reduced[axis]) {
        moved *= std::mem::replace(&mut parts[axis], 1);
    }
    if let Some(axis) = longest {
        parts[axis] = (parts[axis] * moved).min(most[axis]).max(parts[axis]);
    }
    let workers = workers.min(parts.iter().product::<i64>() as usize);
    Choice::Split { parts, workers }
}

/// Of the splits that cut several axes for as many threads as the first, the one whose cuts have the least area.
pub fn most_compact(splits: &[Choice], extent: Point) -> Option<Choice> {
    let Choice::Split { workers: most, .. } = splits[0] else {
        return None;
    };
    let mut best = None;
    let mut least_area = f64::INFINITY;
    for &split in splits {
        if let Choice::Split { parts, workers } = split
            && workers == most
            && parts.iter().filter(|&&count| count > 1).count() > 1
        {
            let cuts_per_point = |axis: Axis| (parts[axis] - 1) as f64 / extent[axis] as f64;
            let area: f64 = Axis::all().map(cuts_per_point).sum();
            if area < least_area {
                best = Some(split);
                least_area = area;
            }
        }
    }
    best
}

fn a_thread_for_each(parts: Point) -> Choice {
    let workers = parts.iter().product::<i64>() as usize;
    Choice::Split { parts, workers }
}

/// A textbook loop has exactly so many threads, if they can be used at all. They share the outermost axis that gives
/// them about equal parts.
fn static_split(threads: i64, part: Point, most: Point) -> Point {
    let is_even = |parts: &&Point| {
        let padding = |axis: Axis| (-part[axis]).rem_euclid(parts[axis]);
        Axis::all().all(|axis| padding(axis) * EVEN_WITHIN <= part[axis])
    };
    let all = greatest_factorings(threads, most);
    let best = all.iter().find(is_even).or(all.first());
    best.copied().unwrap_or([1; AXES])
}
