//! What a change to the program or its plan would gain.

use serde::Serialize;
use stencilc_compiler::machine::Seconds;
use stencilc_compiler::model::Supposed;

use super::effects::{Effect, SegmentStudy};
use super::study::Study;
use crate::{Options, Precision};

#[derive(Clone, Debug, Serialize)]
pub struct WhatIf {
    pub name: &'static str,
    /// The change, in plain words.
    pub text: String,
    /// Whether the program or its plan has it already.
    pub in_use: bool,
    /// The speed with it. None if it does not apply.
    pub mlups: Option<f64>,
    /// The speed with it over the speed without, less 1. None if it does not apply.
    pub gain: Option<f64>,
}

impl WhatIf {
    /// `effect` and the speed `now` are in MLUP/s.
    fn new(name: &'static str, words: &str, effect: Effect<f64>, now: f64) -> WhatIf {
        let gain =
            |with: f64, without: f64| Some(with / without - 1.0).filter(|gain| gain.is_finite());
        let mut what_if = WhatIf {
            name,
            text: words.to_owned(),
            in_use: false,
            mlups: None,
            gain: None,
        };
        match effect {
            Effect::Would { reach, flags } => {
                if !flags.is_empty() {
                    what_if.text = format!("{words} ({flags})");
                }
                what_if.mlups = Some(reach);
                what_if.gain = gain(reach, now);
            }
            Effect::InUse { without } => {
                what_if.in_use = true;
                what_if.mlups = Some(now);
                what_if.gain = gain(now, without);
            }
            Effect::Inapplicable(reason) => what_if.text = format!("{words}: {reason}"),
        }
        what_if
    }
}

impl Study<'_> {
    pub(super) fn what_ifs(&mut self) -> Vec<WhatIf> {
        let now = self.mlups(self.pass_times());
        let mut all = Vec::new();
        let mut add = |name, words, effect| all.push(WhatIf::new(name, words, effect, now));
        add("f32", "computing in f32", self.single_precision());
        add("no_divide", "no divide", self.no_divide());
        add(
            "spatial_blocking",
            "spatial blocking",
            self.in_each_segment(|segment| segment.spatial_blocking()),
        );
        add(
            "time_blocking",
            "time blocking",
            self.in_each_segment(|segment| segment.time_blocking()),
        );
        add(
            "ideal_time_blocking",
            "ideal time blocking, with no memory traffic",
            self.supposing(|supposed| supposed.no_memory_traffic = true),
        );
        add(
            "streaming_stores",
            "streaming stores",
            self.in_each_segment(|segment| segment.streaming_stores()),
        );
        add(
            "half_in_core",
            "half the in-core work",
            self.supposing(|supposed| supposed.half_in_core = true),
        );
        all
    }

    fn segments(&self) -> impl Iterator<Item = SegmentStudy<'_>> {
        let pairs = self.compiled.segments.iter().zip(&self.models);
        pairs.map(|(planned, model)| SegmentStudy {
            planned,
            model,
            request: self.request,
            steps: self.checked.steps(),
        })
    }

    /// What any segment has counts as in use. Otherwise all get it that can, and the flags are the main one's.
    fn in_each_segment(&self, effect_in: impl Fn(&SegmentStudy) -> Effect<Seconds>) -> Effect<f64> {
        let mut effects: Vec<_> = self.segments().map(|segment| effect_in(&segment)).collect();
        let is_in_use = effects
            .iter()
            .any(|effect| matches!(effect, Effect::InUse { .. }));
        let applies = effects
            .iter()
            .any(|effect| matches!(effect, Effect::Would { .. }));
        let mut times = self.pass_times();
        for (time, effect) in times.iter_mut().zip(&effects) {
            match *effect {
                Effect::InUse { without } => *time = without,
                Effect::Would { reach, .. } if !is_in_use => *time = reach,
                _ => {}
            }
        }
        let speed = self.mlups(times);
        if is_in_use {
            return Effect::InUse { without: speed };
        }
        let flags = match effects.swap_remove(self.compiled.main_index()) {
            Effect::Would { flags, .. } => flags,
            Effect::Inapplicable(reason) if !applies => return Effect::Inapplicable(reason),
            _ => String::new(),
        };
        Effect::Would {
            reach: speed,
            flags,
        }
    }

    /// The same plans, with a change to what the models suppose.
    fn supposing(&mut self, change: fn(&mut Supposed)) -> Effect<f64> {
        let before = self.models[0].supposed;
        for model in &mut self.models {
            change(&mut model.supposed);
        }
        let times = self
            .segments()
            .map(|segment| segment.pass_time(&segment.planned.plan));
        let reach = self.mlups(times);
        for model in &mut self.models {
            model.supposed = before;
        }
        Effect::Would {
            reach,
            flags: String::new(),
        }
    }

    fn no_divide(&mut self) -> Effect<f64> {
        let segments = self.compiled.segments.iter();
        let mut sweeps = segments.flat_map(|segment| &segment.prediction.sweeps);
        if sweeps.any(|sweep| sweep.instructions.divides + sweep.instructions.square_roots > 0.0) {
            self.supposing(|supposed| supposed.no_divide = true)
        } else {
            Effect::Inapplicable("there is none, and no square root")
        }
    }

    fn single_precision(&self) -> Effect<f64> {
        let is_in_use = self.checked.precision() == Precision::F32;
        let other = if is_in_use {
            Precision::F64
        } else {
            Precision::F32
        };
        let options = Options {
            precision: Some(other),
            ..self.checked.options.clone()
        };
        match self.variant(options, self.request) {
            Ok((_, without)) if is_in_use => Effect::InUse { without },
            Ok((_, reach)) => Effect::Would {
                reach,
                flags: "--precision f32".to_owned(),
            },
            Err(_) => Effect::Inapplicable("the program has errors in the other precision"),
        }
    }
}
