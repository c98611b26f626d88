//! The values of the knobs that cut space and time into pieces. In each list, ties go to the earlier value.

use super::asked::{Asked, MAX_EXTENT};
use super::choice::Choice;
use crate::machine::line_points;
use crate::model::Model;
use crate::region::{Axis, Point, X, Y, Z};

/// The walk lists each sweep of each step of a time block for every task, so their number is limited.
const MAX_PIECES: u64 = 1 << 19;
const MAX_TIME_BLOCK: u64 = 4096;
const TIME_BLOCKS: [u64; 12] = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64];

/// The cuts of one rank's `part` of the grid.
pub struct Cuts<'a> {
    pub asked: &'a Asked<'a>,
    pub model: &'a Model<'a>,
    pub part: Point,
    pub rank_grid: Point,
}

impl Cuts<'_> {
    pub fn time_blocks(&self, tasks: u64, notes: &mut Vec<String>) -> Vec<Choice> {
        let (longest, why) = self.longest_time_block(tasks);
        if let Some(asked) = self.asked.request.time_block {
            if asked > longest {
                notes.push(format!(
                    "the time block is {longest} steps and not {asked}: {why}"
                ));
            }
            return vec![Choice::TimeBlock(asked.clamp(1, longest))];
        }
        let passes = &self.model.schedule.passes;
        let useful = [passes.in_a_row, passes.tested_every]
            .into_iter()
            .flatten()
            .fold(longest, u64::min)
            .max(1);
        let mut steps = TIME_BLOCKS
            .map(|steps| Choice::TimeBlock(steps.min(useful)))
            .to_vec();
        steps.dedup();
        steps
    }

    /// With the reason.
    fn longest_time_block(&self, tasks: u64) -> (u64, &'static str) {
        let (model, schedule) = (self.model, self.model.schedule);
        let listed = (MAX_PIECES / tasks / schedule.sweeps.len().max(1) as u64).min(MAX_TIME_BLOCK);
        let shared = Axis::all().filter(|&axis| self.rank_grid[axis] > 1);
        let halo = shared
            .map(|axis| (self.part[axis] as f64 / model.halo[axis]) as u64)
            .min();
        // A run may have more steps than the program says, but a loop in a step has its passes.
        let in_a_row = schedule.passes.in_a_row.filter(|_| !model.is_whole_step());
        let limits = [
            (Some(listed), "that is the limit for this many sweeps"),
            (halo, "a halo can be no deeper than a rank's part"),
            (
                in_a_row,
                "no more passes follow each other without a reduction or a branch",
            ),
        ];
        let limits = limits
            .into_iter()
            .filter_map(|(steps, why)| Some((steps?.max(1), why)));
        limits
            .min_by_key(|&(steps, _)| steps)
            .expect("the first limit always holds")
    }

    /// A list for each axis on which the planner may choose.
    pub fn tiles(&self) -> Vec<Vec<Choice>> {
        let extents = match self.model.program.grid.first_axis() {
            _ if self.asked.tile.is_some() => Vec::new(),
            Z => vec![
                (Z, self.layers(Z, &[4, 2, 8, 1], 4)),
                (Y, self.layers(Y, &[32, 16, 12, 8], 4)),
            ],
            Y => vec![
                (Y, self.layers(Y, &[4, 8, 16, 32, 64], 4)),
                (X, self.lines(&[512, 256, 128])),
            ],
            X => vec![(X, self.lines(&[32, 64, 128, 512, 2048]))],
        };
        lists(extents, Choice::Tile)
    }

    /// As [`Cuts::tiles`]. Shorter stretches of a row cost more, in streams that start anew, than any cache gives back.
    pub fn blocks(&self) -> Vec<Vec<Choice>> {
        let extents = match self.model.program.grid.first_axis() {
            _ if self.asked.block.is_some() => Vec::new(),
            Z => vec![
                (Y, self.layers(Y, &[16, 24, 32, 48, 64, 96], 8)),
                (X, self.lines(&[256, 128])),
            ],
            Y => vec![(X, self.lines(&[2048, 512, 256]))],
            X => Vec::new(),
        };
        lists(extents, Choice::Block)
    }

    /// A tile with room for every register block, unless the user fixed the tile.
    pub fn thick_tile(&self) -> Option<Point> {
        let thick = match self.model.program.grid.first_axis() {
            Z => Some([4, 0, 0]),
            Y => Some([0, 32, 0]),
            X => None,
        };
        thick.filter(|_| self.asked.tile.is_none())
    }

    pub fn strips(&self, native: bool) -> Vec<Choice> {
        let widths = match self.asked.request.strip {
            Some(points) => {
                vec![points.min(MAX_EXTENT).next_multiple_of(self.line() as u64) as i64]
            }
            // On two axes a narrow tile does the same.
            None if self.asked.only_spatial
                || self.model.program.grid.first_axis() > Z
                || !native =>
            {
                vec![0]
            }
            None => self.lines(&[16, 12, 8, 6, 4]),
        };
        widths.into_iter().map(Choice::Strip).collect()
    }

    fn line(&self) -> i64 {
        line_points(self.model.program.precision)
    }

    fn layers(&self, axis: Axis, wanted: &[i64], unit: i64) -> Vec<i64> {
        extents(self.part[axis], wanted, unit)
    }

    fn lines(&self, wanted: &[i64]) -> Vec<i64> {
        extents(
            self.part[X],
            &wanted
                .iter()
                .map(|lines| lines * self.line())
                .collect::<Vec<_>>(),
            self.line(),
        )
    }
}

fn lists(extents: Vec<(Axis, Vec<i64>)>, choice: fn(Axis, i64) -> Choice) -> Vec<Vec<Choice>> {
    let list = |(axis, extents): (Axis, Vec<i64>)| {
        extents
            .into_iter()
            .map(|extent| choice(axis, extent))
            .collect()
    };
    extents.into_iter().map(list).collect()
}

/// 0 for the whole axis, then sizes that divide it about evenly.
fn extents(size: i64, wanted: &[i64], unit: i64) -> Vec<i64> {
    let even = |wanted: i64| {
        let parts = (size + wanted - 1) / wanted;
        if parts > 8 {
            wanted
        } else {
            ((size + parts - 1) / parts + unit - 1) / unit * unit
        }
    };
    let mut extents: Vec<_> = [0]
        .into_iter()
        .chain(
            wanted
                .iter()
                .map(|&wanted| even(wanted))
                .filter(|&extent| extent < size),
        )
        .collect();
    extents.dedup();
    extents
}
