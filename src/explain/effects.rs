//! What a change to its plan would do for one segment.

use stencilc_compiler::machine::unit;
use stencilc_compiler::model::levels::PHI;
use stencilc_compiler::model::{Model, layers};
use stencilc_compiler::plan::{Backend, Plan, Request};
use stencilc_compiler::region::{AXES, Axis, Point, X};
use stencilc_compiler::{Planned, planner};

const MIN_ROW_LINES: f64 = 32.0;

/// In the seconds of a pass for a segment, and in MLUP/s for a program.
pub enum Effect {
    /// With the flags that make it so, if there are any.
    Would {
        reach: f64,
        flags: String,
    },
    InUse {
        without: f64,
    },
    /// With the reason.
    None(&'static str),
}

pub struct Subject<'a> {
    pub planned: &'a Planned,
    pub model: &'a Model<'a>,
    pub request: &'a Request,
    /// Of a whole run.
    pub steps: u64,
}

impl Subject<'_> {
    /// Of a pass under a plan.
    pub fn seconds(&self, plan: &Plan) -> f64 {
        self.model.predict(plan).seconds_per_step
    }

    fn would(&self, plan: &Plan) -> Effect {
        let public = |plan| crate::Plan::new(plan, self.model.program, self.request.executor);
        Effect::Would {
            reach: self.seconds(plan),
            flags: public(&self.planned.plan).change_to(&public(plan)),
        }
    }

    /// The winner's code under the tiling that the planner finds best for these steps.
    fn retiled(&self, time_block: Option<u64>) -> Plan {
        let Request {
            ranks,
            ranks_per_node,
            host,
            ..
        } = *self.request;
        let same = Request {
            executor: self.request.executor,
            ranks,
            ranks_per_node,
            host,
            ..self.planned.plan.request()
        };
        let streaming = same.streaming.filter(|_| time_block.is_some());
        let request = Request {
            block: None,
            tile: None,
            time_block,
            streaming,
            ..same
        };
        planner::choose(&request, std::slice::from_ref(self.model))
            .map_or_else(|_| self.planned.plan.clone(), |mut all| all.remove(0).plan)
    }

    pub fn spatial_blocking(&self) -> Effect {
        let (plan, prediction) = (&self.planned.plan, &self.planned.prediction);
        let size = self.planned.schedule.grid.hi;
        let is_blocked =
            |plan: &Plan| Axis::all().any(|axis| plan.cuts(axis, size[axis]) != [None; 2]);
        let with_block = |block: Point| {
            let mut plan = plan.clone();
            (plan.block, plan.tile) = (block, [0; AXES]);
            plan
        };
        if is_blocked(plan) {
            return Effect::InUse {
                without: self.seconds(&with_block([0; AXES])),
            };
        }
        // The planner's choice, and the widest block that mends each broken layer condition.
        let mut candidates = vec![self.retiled(Some(plan.time_block))];
        if let Some(sweep) = prediction
            .sweeps
            .iter()
            .max_by(|a, b| a.seconds_per_step.total_cmp(&b.seconds_per_step))
        {
            let (precision, machine) = (self.model.program.precision, self.model.machine);
            let all = layers::conditions(
                &sweep.arrays,
                sweep.extents,
                precision,
                machine,
                prediction.sharing,
                PHI,
            );
            for broken in all.iter().filter(|condition| !condition.holds) {
                let axis = broken.axis.inner()[0];
                let reach = sweep
                    .arrays
                    .iter()
                    .flat_map(|array| &array.offsets)
                    .map(|offset| offset[axis].abs())
                    .max();
                let mut block = [0; AXES];
                block[axis] = (broken.largest_extent - 2 * reach.unwrap_or(0)).max(0);
                // The layer conditions have no cost for short rows, which is large.
                if axis != X || block[axis] as f64 >= MIN_ROW_LINES * unit(precision) {
                    candidates.push(with_block(block));
                }
            }
        }
        let times = candidates
            .iter()
            .filter(|plan| is_blocked(plan))
            .map(|plan| (self.seconds(plan), plan));
        match times
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .filter(|&(seconds, _)| seconds < self.seconds(plan))
        {
            Some((_, best)) => self.would(best),
            None => self.no_gain(),
        }
    }

    pub fn time_blocking(&self) -> Effect {
        if self.planned.plan.time_block > 1 {
            return Effect::InUse {
                without: self.seconds(&self.retiled(Some(1))),
            };
        }
        match self.retiled(None) {
            _ if self.planned.schedule.is_ordered() => {
                Effect::None("an `along` block goes over the grid once at a time")
            }
            _ if !self.planned.schedule.passes.repeats => {
                Effect::None("a reduction or a branch comes between any two passes")
            }
            _ if self.model.is_whole_step() && self.steps < 2 => {
                Effect::None("the run has only one step")
            }
            best if best.time_block > 1 => self.would(&best),
            _ => self.no_gain(),
        }
    }

    pub fn streaming_stores(&self) -> Effect {
        let mut toggled = self.planned.plan.clone();
        toggled.streaming ^= true;
        let mut arrays = self
            .planned
            .prediction
            .sweeps
            .iter()
            .flat_map(|sweep| &sweep.arrays);
        if toggled.backend != Backend::Native {
            Effect::None("only the native emitter has them")
        } else if self.planned.schedule.is_ordered() {
            Effect::None("an `along` block reads what it has just stored")
        } else if !arrays.any(|array| array.written && !array.read) {
            Effect::None("no array is written without being read")
        } else if toggled.streaming {
            // A streamed line is lost to the rest of a time block, so the best use of them may be without one.
            let mut unfused = self.retiled(Some(1));
            unfused.streaming = true;
            self.would(
                if toggled.time_block > 1 && self.seconds(&unfused) < self.seconds(&toggled) {
                    &unfused
                } else {
                    &toggled
                },
            )
        } else {
            Effect::InUse {
                without: self.seconds(&toggled),
            }
        }
    }

    fn no_gain(&self) -> Effect {
        Effect::Would {
            reach: self.planned.prediction.seconds_per_step,
            flags: String::new(),
        }
    }
}
