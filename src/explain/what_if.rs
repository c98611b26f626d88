//! What a change to the program or its plan would gain.

use serde::Serialize;
use stencilc_compiler::model::layers;
use stencilc_compiler::model::machine::unit;
use stencilc_compiler::model::predict::PHI;
use stencilc_compiler::model::what_if::Supposed;
use stencilc_compiler::plan::{Backend, Plan, Request};
use stencilc_compiler::region::{AXES, Axis, Point, X};

use super::Study;
use super::losers::change;
use crate::{Options, Precision};

const MIN_ROW_LINES: f64 = 32.0;

#[derive(Clone, Debug, Serialize)]
pub struct WhatIf {
    pub name: &'static str,
    /// The change, in plain words.
    pub text: String,
    /// Whether the program or its plan has it already.
    pub in_use: bool,
    /// The speed with it.
    pub mlups: Option<f64>,
    /// The speed with it over the speed without, less 1. None if it does not apply.
    pub gain: Option<f64>,
}

/// Speeds are in MLUP/s.
enum Effect {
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

impl Study<'_> {
    pub(super) fn what_ifs(&mut self) -> Vec<WhatIf> {
        let supposed = self.model.supposed;
        let sweeps = &self.compiled.main().prediction.sweeps;
        let no_divide = match sweeps.iter().any(|s| s.instructions.divides + s.instructions.square_roots > 0.0) {
            true => self.supposing(Supposed { no_divide: true, ..supposed }),
            false => Effect::None("there is none, and no square root"),
        };
        let effects = [
            ("f32", "computing in f32", self.single_precision()),
            ("no_divide", "no divide", no_divide),
            ("spatial_blocking", "spatial blocking", self.spatial_blocking()),
            ("time_blocking", "time blocking", self.time_blocking()),
            (
                "ideal_time_blocking",
                "ideal time blocking, with no memory traffic",
                self.supposing(Supposed { no_memory_traffic: true, ..supposed }),
            ),
            ("streaming_stores", "streaming stores", self.streaming_stores()),
            ("half_in_core", "half the in-core work", self.supposing(Supposed { half_in_core: true, ..supposed })),
        ];
        let now = self.mlups(self.compiled.main().prediction.seconds_per_step);
        let describe = |(name, words, effect): (&'static str, &str, Effect)| {
            let (text, in_use, speeds) = match effect {
                Effect::Would { reach, flags } if flags.is_empty() => (words.to_owned(), false, Some((reach, now))),
                Effect::Would { reach, flags } => (format!("{words} ({flags})"), false, Some((reach, now))),
                Effect::InUse { without } => (words.to_owned(), true, Some((now, without))),
                Effect::None(reason) => (format!("{words}: {reason}"), false, None),
            };
            let gain = speeds.map(|(with, without)| with / without - 1.0).filter(|gain| gain.is_finite());
            WhatIf { name, text, in_use, mlups: speeds.map(|(with, _)| with), gain }
        };
        effects.into_iter().map(describe).collect()
    }

    /// The speed of a plan, by the same rules as the winner's wherever they apply.
    fn speed(&self, plan: &Plan) -> f64 {
        let by_layers = self.compiled.main().prediction.by_layers && plan.time_block == 1;
        self.mlups(self.model.predict(plan, by_layers).seconds_per_step)
    }

    fn would(&self, plan: &Plan) -> Effect {
        Effect::Would {
            reach: self.speed(plan),
            flags: change(&self.public(&self.compiled.main().plan), &self.public(plan)),
        }
    }

    fn supposing(&mut self, supposed: Supposed) -> Effect {
        let before = std::mem::replace(&mut self.model.supposed, supposed);
        let reach = self.speed(&self.compiled.main().plan);
        self.model.supposed = before;
        Effect::Would { reach, flags: String::new() }
    }

    fn single_precision(&self) -> Effect {
        let is_in_use = self.checked.precision() == Precision::F32;
        let precision = Some(if is_in_use { Precision::F64 } else { Precision::F32 });
        match self.variant(Options { precision, ..self.checked.options.clone() }, self.request) {
            Ok((_, without)) if is_in_use => Effect::InUse { without },
            Ok((_, reach)) => Effect::Would { reach, flags: "--precision f32".to_owned() },
            Err(_) => Effect::None("the program has errors in the other precision"),
        }
    }

    /// The winner's code under the tiling that the planner finds best for these steps.
    fn retiled(&self, time_block: Option<u64>) -> Plan {
        let Request { ranks, ranks_per_node, host, .. } = *self.request;
        let same = Request { ranks, ranks_per_node, host, ..self.compiled.main().plan.request() };
        let streaming = same.streaming.filter(|_| time_block.is_some());
        let request = Request { block: None, tile: None, time_block, streaming, ..same };
        self.replan(&request).map_or_else(|_| self.compiled.main().plan.clone(), |ranking| ranking.plan)
    }

    fn spatial_blocking(&self) -> Effect {
        let (plan, prediction) = (&self.compiled.main().plan, &self.compiled.main().prediction);
        let size = self.compiled.main().schedule.grid.hi;
        let is_blocked = |plan: &Plan| Axis::all().any(|axis| plan.cuts(axis, size[axis]) != [None; 2]);
        let with_block = |block: Point| {
            let mut plan = plan.clone();
            (plan.block, plan.tile) = (block, [0; AXES]);
            plan
        };
        if is_blocked(plan) {
            return Effect::InUse { without: self.speed(&with_block([0; AXES])) };
        }
        // The planner's choice, and the widest block that mends each broken layer condition.
        let mut candidates = vec![self.retiled(Some(plan.time_block))];
        if let Some(sweep) = prediction.sweeps.iter().max_by(|a, b| a.seconds_per_step.total_cmp(&b.seconds_per_step)) {
            let (precision, machine) = (self.compiled.program.precision, self.model.machine);
            let all = layers::conditions(&sweep.arrays, sweep.extents, precision, machine, prediction.sharing, PHI);
            for broken in all.iter().filter(|condition| !condition.holds) {
                let axis = broken.axis.inner()[0];
                let reach = sweep.arrays.iter().flat_map(|array| &array.offsets).map(|offset| offset[axis].abs()).max();
                let mut block = [0; AXES];
                block[axis] = (broken.largest_extent - 2 * reach.unwrap_or(0)).max(0);
                // The layer conditions have no cost for short rows, which is large.
                if axis != X || block[axis] as f64 >= MIN_ROW_LINES * unit(precision) {
                    candidates.push(with_block(block));
                }
            }
        }
        let speeds = candidates.iter().filter(|plan| is_blocked(plan)).map(|plan| (self.speed(plan), plan));
        match speeds.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|&(speed, _)| speed > self.speed(plan)) {
            Some((_, best)) => self.would(best),
            None => self.no_gain(),
        }
    }

    fn time_blocking(&self) -> Effect {
        if self.compiled.main().plan.time_block > 1 {
            return Effect::InUse { without: self.speed(&self.retiled(Some(1))) };
        }
        match self.retiled(None) {
            _ if self.checked.steps() < 2 => Effect::None("the run has only one step"),
            best if best.time_block > 1 => self.would(&best),
            _ => self.no_gain(),
        }
    }

    fn streaming_stores(&self) -> Effect {
        let mut toggled = self.compiled.main().plan.clone();
        toggled.streaming ^= true;
        let mut arrays = self.compiled.main().prediction.sweeps.iter().flat_map(|sweep| &sweep.arrays);
        if toggled.backend != Backend::Native {
            Effect::None("only the native emitter has them")
        } else if !arrays.any(|array| array.written && !array.read) {
            Effect::None("no array is written without being read")
        } else if toggled.streaming {
            // A streamed line is lost to the rest of a time block, so the best use of them may be without one.
            let mut unfused = self.retiled(Some(1));
            unfused.streaming = true;
            self.would(if toggled.time_block > 1 && self.speed(&unfused) > self.speed(&toggled) {
                &unfused
            } else {
                &toggled
            })
        } else {
            Effect::InUse { without: self.speed(&toggled) }
        }
    }

    fn no_gain(&self) -> Effect {
        Effect::Would { reach: self.mlups(self.compiled.main().prediction.seconds_per_step), flags: String::new() }
    }
}
