//! The values that each part of a segment's plan may take, given what the user fixed.

use super::asked::Asked;
use super::choice::{Choice, backend_of, list_of};
use super::scope::SegmentScope;
use super::time_blocks::time_blocks;
use super::traversal::{TraversalChoices, choices_for};
use super::{kernels, teams};
use crate::model::Model;
use crate::model::lowering_costs::lowering_costs;
use crate::plan::{Backend, Plan};
use crate::region::{Point, Region, by_axis};

/// What is the same for all segments of a step.
pub struct StepChoices<'a> {
    asked: Asked<'a>,
    pub splits: Vec<Choice>,
    /// In bits, the widest first.
    widths: Vec<u32>,
    /// With the grid of ranks, and the block and the tile that were asked for.
    blank: Plan,
    notes: Vec<String>,
}

impl<'a> StepChoices<'a> {
    /// The grid of ranks is chosen for `all`, which includes `models`.
    pub fn new(
        asked: Asked<'a>,
        models: &[Model],
        all: &[Model],
    ) -> Result<StepChoices<'a>, String> {
        let model = &models[0];
        let mut notes = Vec::new();
        let widths = kernels::widths(asked.request, model, &mut notes)?;
        let rank_grid = teams::rank_grid(&asked, all, &mut notes)?;
        let mut largest = Region::EMPTY;
        for model in models {
            largest = largest.hull(&model.schedule.grid);
        }
        let splits = teams::splits(&asked, model, part_of(&largest, rank_grid))?;
        let mut blank = Plan::blank(&model.program.grid, rank_grid, model.machine.isa);
        blank.strategy = model.schedule.strategy;
        blank.block = asked.block.unwrap_or_default();
        blank.tile = asked.tile.unwrap_or_default();
        Ok(StepChoices {
            asked,
            splits,
            widths,
            blank,
            notes,
        })
    }

    /// Of any split.
    fn most_tasks(&self) -> u64 {
        let mut most = 1;
        for split in &self.splits {
            if let Choice::Split { parts, .. } = split {
                most = most.max(parts.iter().product::<i64>() as u64);
            }
        }
        most
    }
}

/// The extent of one rank's part of some places.
fn part_of(places: &Region, rank_grid: Point) -> Point {
    by_axis(|axis| (places.hi[axis] / rank_grid[axis]).max(1))
}

/// A list of values for each part of one segment's plan.
pub struct SegmentChoices {
    pub splits: Vec<Choice>,
    pub widths: Vec<Choice>,
    /// Each value would have every register block compiled again, so it is searched apart from them.
    pub shuffles: Vec<Choice>,
    /// Tailoring makes each estimate several times as slow, so it is tried last.
    pub tailoring: Vec<Choice>,
    /// Preloads want other tiles, so each value gets a search of its own.
    pub preloads: Vec<Choice>,
    /// So do streaming stores. Once a plan has them, no one change leads on to a time block.
    pub stores: Vec<Choice>,
    /// The lists that shape the kernels, which are searched together.
    pub kernel: Vec<Vec<Choice>>,
    /// The lists that shape the tiles, the time blocks first. They only pay together, so they are searched together.
    pub tiling: Vec<Vec<Choice>>,
    /// See [`TraversalChoices::thick_tile`].
    pub thick_tile: Option<Point>,
    /// Where the choices differ from what was asked.
    pub notes: Vec<String>,
    pub traversal: Box<dyn TraversalChoices>,
    blank: Plan,
}

impl SegmentChoices {
    pub fn new(step: &StepChoices, model: &Model) -> SegmentChoices {
        let rank_grid = step.blank.rank_grid;
        let scope = SegmentScope {
            asked: &step.asked,
            model,
            rank_grid,
            part: part_of(&model.schedule.grid, rank_grid),
            is_native: backend_of(step.widths[0]) == Backend::Native,
        };
        let traversal = choices_for(model);
        let mut notes = step.notes.clone();
        let stores = traversal.stores(scope, &mut notes);
        let kernel = vec![
            traversal.strips(scope, &mut notes),
            kernels::prefetches(scope, &mut notes),
            kernels::register_blocks(scope),
        ];
        let mut tiling = vec![time_blocks(scope, step.most_tasks(), &mut notes)];
        if !step.asked.request.is_for_the_interpreter() {
            tiling.extend(traversal.cuts(scope));
        }
        let mut blank = step.blank.clone();
        blank.lowering_costs = lowering_costs(model.machine, model.schedule);
        SegmentChoices {
            splits: step.splits.clone(),
            widths: list_of(step.widths.iter().copied(), Choice::Width),
            shuffles: kernels::shuffles(scope),
            tailoring: kernels::tailoring(scope, &mut notes),
            preloads: traversal.preloads(scope, &mut notes),
            stores,
            kernel,
            tiling,
            thick_tile: traversal.thick_tile(scope),
            notes,
            traversal,
            blank,
        }
    }

    pub fn time_blocks(&self) -> &[Choice] {
        &self.tiling[0]
    }

    pub fn all_lists(&self) -> impl Iterator<Item = &Vec<Choice>> {
        self.lists().chain([&self.stores, &self.tailoring])
    }

    /// Those that a coordinate descent goes through.
    pub fn lists(&self) -> impl Iterator<Item = &Vec<Choice>> {
        [&self.splits, &self.widths, &self.shuffles, &self.preloads]
            .into_iter()
            .chain(&self.kernel)
            .chain(&self.tiling)
    }

    /// The plan that has the first value of every list.
    pub fn first_plan(&self) -> Plan {
        let mut plan = self.blank.clone();
        for list in self.all_lists() {
            list[0].apply(&mut plan);
        }
        plan
    }
}
