//! The values that each part of a segment's plan may take, given what the user fixed.

use super::asked::Asked;
use super::choice::Choice;
use super::tiles::Cuts;
use super::{kernels, ordered, teams};
use crate::model::Model;
use crate::model::lowering_costs::lowering_costs;
use crate::plan::{Backend, ExecutorKind, Plan};
use crate::region::{Point, Region, by_axis};

/// What is the same for all segments.
pub struct Common<'a> {
    pub asked: Asked<'a>,
    pub splits: Vec<Choice>,
    widths: Vec<Choice>,
    /// Of the widest vectors.
    backend: Backend,
    /// With the grid of ranks, the block and tile that were asked for, and the notes so far.
    blank: Plan,
}

/// One rank's part of some places.
fn part_of(places: &Region, rank_grid: Point) -> Point {
    by_axis(|axis| (places.hi[axis] / rank_grid[axis]).max(1))
}

impl<'a> Common<'a> {
    /// The grid of ranks is chosen for `all`, which includes `models`.
    pub fn new(asked: Asked<'a>, models: &[Model], all: &[Model]) -> Result<Common<'a>, String> {
        let (model, mut notes) = (&models[0], Vec::new());
        let widths = kernels::widths(asked.request, model, &mut notes)?;
        let Choice::Width(backend, _) = widths[0] else {
            unreachable!("the list holds widths")
        };
        let rank_grid = teams::rank_grid(&asked, all, &mut notes)?;
        let largest = models
            .iter()
            .fold(Region::EMPTY, |hull, model| hull.hull(&model.schedule.grid));
        let splits = teams::splits(&asked, model, part_of(&largest, rank_grid))?;
        let mut blank = Plan::blank(&model.program.grid, rank_grid, model.machine.isa);
        blank.strategy = model.schedule.strategy;
        (blank.block, blank.tile, blank.notes) = (
            asked.block.unwrap_or_default(),
            asked.tile.unwrap_or_default(),
            notes,
        );
        Ok(Common {
            asked,
            splits,
            widths,
            backend,
            blank,
        })
    }

    fn most_tasks(&self) -> u64 {
        let tasks = |split: &Choice| {
            if let Choice::Split(parts, _) = split {
                parts.iter().product()
            } else {
                1
            }
        };
        self.splits.iter().map(tasks).fold(1, i64::max) as u64
    }
}

pub struct Choices {
    pub splits: Vec<Choice>,
    pub widths: Vec<Choice>,
    /// Each value would have every register block compiled again, so it is searched apart from them.
    pub shuffles: Vec<Choice>,
    /// Preloads want other tiles, so each value gets a search of its own.
    pub preloads: Vec<Choice>,
    /// The lists that shape the kernels, which are searched together.
    pub kernel: Vec<Vec<Choice>>,
    /// The lists that shape the tiles, the time blocks first. They only pay together, so they are searched together.
    pub tiling: Vec<Vec<Choice>>,
    pub thick_tile: Option<Point>,
    /// Where the choices differ from what was asked.
    pub notes: Vec<String>,
    blank: Plan,
}

impl Choices {
    pub fn new(common: &Common, model: &Model) -> Choices {
        let (asked, rank_grid) = (&common.asked, common.blank.rank_grid);
        let part = part_of(&model.schedule.grid, rank_grid);
        let (native, may_stream) = (
            common.backend == Backend::Native,
            kernels::may_stream(model, part),
        );
        let (cuts, mut blank) = (
            Cuts {
                asked,
                model,
                part,
                rank_grid,
            },
            common.blank.clone(),
        );
        blank.lowering_costs = lowering_costs(model.machine, model.schedule);
        let mut notes = std::mem::take(&mut blank.notes);

        let is_ordered = model.schedule.is_ordered();
        let [stores, strips] = match is_ordered {
            true => ordered::fixed_choices(asked, &mut notes),
            false => [
                kernels::stores(asked, native, may_stream, &mut notes),
                cuts.strips(native),
            ],
        };
        let kernel = vec![
            stores,
            strips,
            kernels::prefetches(asked, native, &mut notes),
            kernels::registers(asked, model, native),
        ];
        let mut tiling = vec![cuts.time_blocks(common.most_tasks(), &mut notes)];
        let preloads = kernels::preloads(asked, model, native, &mut notes);
        match asked.request.executor {
            ExecutorKind::Interpreter => {}
            _ if is_ordered => tiling.extend(ordered::columns(asked, model, part)),
            _ => tiling.extend(cuts.tiles().into_iter().chain(cuts.blocks())),
        }
        let (splits, widths) = (common.splits.clone(), common.widths.clone());
        let shuffles = kernels::shuffles(asked, model, native);
        Choices {
            splits,
            widths,
            shuffles,
            preloads,
            kernel,
            tiling,
            thick_tile: cuts.thick_tile().filter(|_| !is_ordered),
            notes,
            blank,
        }
    }

    pub fn lists(&self) -> impl Iterator<Item = &Vec<Choice>> {
        [&self.splits, &self.widths, &self.shuffles, &self.preloads]
            .into_iter()
            .chain(&self.kernel)
            .chain(&self.tiling)
    }

    /// The plan that has the first value of every list.
    pub fn start(&self) -> Plan {
        let mut plan = self.blank.clone();
        self.lists().for_each(|list| list[0].apply(&mut plan));
        plan
    }
}
