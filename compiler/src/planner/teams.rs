//! How ranks and threads may share the grid.

use super::asked::Asked;
use super::choice::Choice;
use super::ordered;
use crate::machine::{Cycles, line_points};
use crate::model::{Model, exchange};
use crate::plan::ranks;
use crate::region::{AXES, Axis, Point, X, by_axis};

const MAX_TASKS: i64 = 4096;
/// Threads share a row only if each gets this many lines of it, or if there is no other way.
const LEAST_SPLIT_LINES: i64 = 128;

/// One grid for all segments, since a rank stores one box.
pub fn rank_grid(
    asked: &Asked,
    models: &[Model],
    notes: &mut Vec<String>,
) -> Result<Point, String> {
    let ranks = asked.request.ranks.max(1);
    let count = asked
        .rank_grid
        .map_or(1.0, |parts| parts.iter().map(|&n| n as f64).product());
    if count > ranks as f64 {
        return Err(format!(
            "`--ranks` asks for {count} ranks, but there are {ranks}"
        ));
    }
    if ranks == 1 {
        return Ok([1; AXES]);
    }
    let most = ranks::most_parts(
        models[0].program.grid.size,
        models.iter().map(|model| model.schedule),
    );
    let parts = match asked.rank_grid {
        _ if asked.request.is_for_the_interpreter() => [1; AXES],
        Some(asked) => by_axis(|axis| asked[axis].min(most[axis])),
        None => best_grid(ranks, most, models),
    };
    let uncut = ordered::uncut_note(models);
    let idle = ranks - parts.iter().product::<i64>() as usize;
    if idle > 0 && asked.rank_grid != Some(parts) {
        let why = if asked.request.is_for_the_interpreter() {
            "the interpreter runs on one"
        } else if uncut.is_some() {
            "the other axes have no room for them"
        } else {
            "a rank's part must be as thick as what a step reads beyond it"
        };
        notes.push(format!("{idle} of {ranks} ranks are idle: {why}"));
    }
    notes.splice(0..0, uncut);
    Ok(parts)
}

/// Uses as many of the ranks as it can, with the cheapest exchanges. Ties leave the rows whole.
fn best_grid(ranks: usize, most: Point, models: &[Model]) -> Point {
    let cycles = |&parts: &Point| {
        models
            .iter()
            .map(|model| exchange(model, parts, 1) * model.schedule.passes.most_in_a_step)
            .sum::<Cycles>()
    };
    let best = |count| {
        ranks::factorings(count, most)
            .into_iter()
            .min_by(|a, b| cycles(a).total_cmp(&cycles(b)))
    };
    (1..=ranks as i64).rev().find_map(best).unwrap_or([1; AXES])
}

/// The ways to cut a rank's `part` for its threads, those that use the most first.
pub fn splits(asked: &Asked, model: &Model, part: Point) -> Result<Vec<Choice>, String> {
    let request = asked.request;
    let threads = if request.is_for_the_interpreter() {
        1
    } else {
        request.threads.max(1)
    };
    let line = line_points(model.program.precision);
    let most: Point = by_axis(|axis| {
        if axis == X {
            (part[X] / line).max(1)
        } else {
            part[axis]
        }
    });
    if let Some(asked) = asked.split {
        let parts: Point = by_axis(|axis| asked[axis].min(most[axis]).min(MAX_TASKS + 1));
        let tasks = parts.iter().product::<i64>();
        return match tasks <= MAX_TASKS {
            true => Ok(vec![Choice::Split(parts, threads.min(tasks as usize))]),
            false => Err(format!("`--split` makes at most {MAX_TASKS} parts")),
        };
    }
    // More threads than cores would only take turns.
    let cores = threads.min(model.machine.cores) as i64;
    let mut counts = vec![cores];
    counts.extend((0..=cores.ilog2()).rev().map(|power| 1 << power));
    counts.dedup();
    // The paper's loops have exactly so many threads, if they can be used at all. They share the outermost axis that
    // gives them about equal parts.
    if asked.is_plain && model.machine.assumptions.plain_loops.static_split {
        let all = (1..=cores)
            .rev()
            .map(|count| ranks::factorings(count, most))
            .find(|all| !all.is_empty());
        let is_even = |parts: &Point| {
            Axis::all().all(|axis| (-part[axis]).rem_euclid(parts[axis]) * 50 <= part[axis])
        };
        let parts = all
            .and_then(|all| all.into_iter().min_by_key(|parts| !is_even(parts)))
            .unwrap_or([1; AXES]);
        return Ok(vec![Choice::Split(
            parts,
            parts.iter().product::<i64>() as usize,
        )]);
    }
    let of_count = |count: i64| {
        let mut all = ranks::factorings(count, most);
        let fewest = all.iter().map(|parts| parts[X]).min().unwrap_or(1);
        all.retain(|parts| parts[X] == fewest || most[X] / parts[X] >= LEAST_SPLIT_LINES);
        all
    };
    let all = counts
        .into_iter()
        .flat_map(of_count)
        .map(|parts| Choice::Split(parts, parts.iter().product::<i64>() as usize));
    Ok(all.collect())
}
