//! What a change to its plan would do for one segment.

use stencilc_compiler::machine::{Seconds, unit};
use stencilc_compiler::model::Model;
use stencilc_compiler::plan::{Backend, Plan, Request};
use stencilc_compiler::region::{AXES, Axis, Point, X};
use stencilc_compiler::{Planned, planner};

/// No block with shorter rows is proposed. The layer conditions have no cost for short rows, which is large.
const MIN_ROW_LINES: f64 = 32.0;

/// What a change does to a figure: the time of a pass for a segment, and MLUP/s for a program.
pub enum Effect<Figure> {
    Would {
        reach: Figure,
        /// Those that make the change. Empty if none does.
        flags: String,
    },
    InUse {
        without: Figure,
    },
    /// With the reason.
    Inapplicable(&'static str),
}

pub struct SegmentStudy<'a> {
    pub planned: &'a Planned,
    pub model: &'a Model<'a>,
    pub request: &'a Request,
    /// Of a whole run.
    pub steps: u64,
}

impl SegmentStudy<'_> {
    pub fn pass_time(&self, plan: &Plan) -> Seconds {
        self.model.predict(plan).pass_time
    }

    pub fn spatial_blocking(&self) -> Effect<Seconds> {
        let plan = &self.planned.plan;
        if self.is_blocked(plan) {
            let without = self.pass_time(&self.with_block([0; AXES]));
            return Effect::InUse { without };
        }
        let mut candidates = vec![self.retiled(Some(plan.time_block))];
        for block in self.mending_blocks() {
            candidates.push(self.with_block(block));
        }
        let mut effect = self.no_gain();
        let mut least = self.planned.prediction.pass_time;
        for candidate in candidates.iter().filter(|plan| self.is_blocked(plan)) {
            let time = self.pass_time(candidate);
            if time < least {
                least = time;
                effect = self.would(candidate);
            }
        }
        effect
    }

    fn is_blocked(&self, plan: &Plan) -> bool {
        let size = self.planned.schedule.grid.hi;
        Axis::all().any(|axis| plan.cuts(axis, size[axis]) != [None; 2])
    }

    /// The winner with this block and no tiles.
    fn with_block(&self, block: Point) -> Plan {
        let mut plan = self.planned.plan.clone();
        plan.block = block;
        plan.tile = [0; AXES];
        plan
    }

    /// For each broken layer condition of the heaviest loop nest, the widest block that mends it.
    fn mending_blocks(&self) -> Vec<Point> {
        let Some(sweep) = self.planned.prediction.heaviest_sweep() else {
            return Vec::new();
        };
        let shortest_row = MIN_ROW_LINES * unit(self.model.schedule.precision);
        let mut blocks = Vec::new();
        for condition in sweep.layers(self.model.machine).conditions() {
            if condition.holds {
                continue;
            }
            let axis = condition.axis.inner()[0];
            let offsets = sweep.arrays.iter().flat_map(|array| &array.offsets);
            let halo = offsets.map(|offset| offset[axis].abs()).max().unwrap_or(0);
            let mut block = [0; AXES];
            block[axis] = (condition.largest_extent - 2 * halo).max(0);
            if axis != X || block[axis] as f64 >= shortest_row {
                blocks.push(block);
            }
        }
        blocks
    }

    pub fn time_blocking(&self) -> Effect<Seconds> {
        let schedule = &self.planned.schedule;
        if self.planned.plan.time_block > 1 {
            let without = self.pass_time(&self.retiled(Some(1)));
            return Effect::InUse { without };
        }
        if schedule.is_ordered() {
            return Effect::Inapplicable("an `along` block goes over the grid once at a time");
        }
        if schedule.kind.is_direct() {
            return Effect::Inapplicable("work off the grid has no tiles");
        }
        if !schedule.passes.repeats {
            return Effect::Inapplicable(
                "a reduction, a branch or work of another kind comes between any two passes",
            );
        }
        if self.model.is_whole_step() && self.steps < 2 {
            return Effect::Inapplicable("the run has only one step");
        }
        let best = self.retiled(None);
        if best.time_block > 1 {
            self.would(&best)
        } else {
            self.no_gain()
        }
    }

    pub fn streaming_stores(&self) -> Effect<Seconds> {
        let plan = &self.planned.plan;
        if plan.backend != Backend::Native {
            return Effect::Inapplicable("only the native emitter has them");
        }
        if self.planned.schedule.is_ordered() {
            return Effect::Inapplicable("an `along` block reads what it has just stored");
        }
        let sweeps = &self.planned.prediction.sweeps;
        let mut arrays = sweeps.iter().flat_map(|sweep| &sweep.arrays);
        if !arrays.any(|array| array.written && !array.read) {
            return Effect::Inapplicable("no array is written without being read");
        }

        let mut toggled = plan.clone();
        toggled.streaming = !plan.streaming;
        if plan.streaming {
            let without = self.pass_time(&toggled);
            return Effect::InUse { without };
        }
        // A streamed line is lost to the rest of a time block, so the best use of them may be without one.
        if plan.time_block > 1 {
            let mut single_steps = self.retiled(Some(1));
            single_steps.streaming = true;
            if self.pass_time(&single_steps) < self.pass_time(&toggled) {
                return self.would(&single_steps);
            }
        }
        self.would(&toggled)
    }

    /// The winner's code under the tiling that the planner finds best for this time block, or for any.
    fn retiled(&self, time_block: Option<u64>) -> Plan {
        let winner = self.planned.plan.request();
        let request = Request {
            ranks: self.request.ranks,
            ranks_per_node: self.request.ranks_per_node,
            host: self.request.host,
            executor: self.request.executor,
            block: None,
            tile: None,
            time_block,
            // Whether streaming pays depends on the time block.
            streaming: time_block.and(winner.streaming),
            ..winner
        };
        match planner::choose(&request, std::slice::from_ref(self.model)) {
            Ok(mut rankings) => rankings.remove(0).plan,
            Err(_) => self.planned.plan.clone(),
        }
    }

    fn would(&self, plan: &Plan) -> Effect<Seconds> {
        let public = |plan| crate::Plan::new(plan, self.model.program, self.request.executor);
        Effect::Would {
            reach: self.pass_time(plan),
            flags: public(&self.planned.plan).change_to(&public(plan)),
        }
    }

    fn no_gain(&self) -> Effect<Seconds> {
        Effect::Would {
            reach: self.planned.prediction.pass_time,
            flags: String::new(),
        }
    }
}
