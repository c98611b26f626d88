//! What a change to the program or its plan would gain.

use serde::Serialize;
use stencilc_compiler::model::what_if::Supposed;

use super::effects::{Effect, Subject};
use super::study::Study;
use crate::{Options, Precision};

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

impl Study<'_> {
    pub(super) fn what_ifs(&mut self) -> Vec<WhatIf> {
        let supposed = self.models[0].supposed;
        let mut sweeps = self
            .compiled
            .segments
            .iter()
            .flat_map(|segment| &segment.prediction.sweeps);
        let no_divide =
            match sweeps.any(|s| s.instructions.divides + s.instructions.square_roots > 0.0) {
                true => self.supposing(Supposed {
                    no_divide: true,
                    ..supposed
                }),
                false => Effect::None("there is none, and no square root"),
            };
        let effects = [
            ("f32", "computing in f32", self.single_precision()),
            ("no_divide", "no divide", no_divide),
            (
                "spatial_blocking",
                "spatial blocking",
                self.in_each_segment(|own| own.spatial_blocking()),
            ),
            (
                "time_blocking",
                "time blocking",
                self.in_each_segment(|own| own.time_blocking()),
            ),
            (
                "ideal_time_blocking",
                "ideal time blocking, with no memory traffic",
                self.supposing(Supposed {
                    no_memory_traffic: true,
                    ..supposed
                }),
            ),
            (
                "streaming_stores",
                "streaming stores",
                self.in_each_segment(|own| own.streaming_stores()),
            ),
            (
                "half_in_core",
                "half the in-core work",
                self.supposing(Supposed {
                    half_in_core: true,
                    ..supposed
                }),
            ),
        ];
        let now = self.mlups(self.seconds());
        let describe = |(name, words, effect): (&'static str, &str, Effect)| {
            let (text, in_use, speeds) = match effect {
                Effect::Would { reach, flags } if flags.is_empty() => {
                    (words.to_owned(), false, Some((reach, now)))
                }
                Effect::Would { reach, flags } => {
                    (format!("{words} ({flags})"), false, Some((reach, now)))
                }
                Effect::InUse { without } => (words.to_owned(), true, Some((now, without))),
                Effect::None(reason) => (format!("{words}: {reason}"), false, None),
            };
            let gain = speeds
                .map(|(with, without)| with / without - 1.0)
                .filter(|gain| gain.is_finite());
            WhatIf {
                name,
                text,
                in_use,
                mlups: speeds.map(|(with, _)| with),
                gain,
            }
        };
        effects.into_iter().map(describe).collect()
    }

    fn subjects(&self) -> impl Iterator<Item = Subject<'_>> {
        let (request, steps) = (self.request, self.checked.steps());
        self.compiled
            .segments
            .iter()
            .zip(&self.models)
            .map(move |(planned, model)| Subject {
                planned,
                model,
                request,
                steps,
            })
    }

    /// What any segment has counts as in use. Otherwise all get it that can, and the flags are the main one's.
    fn in_each_segment(&self, effect: impl Fn(&Subject) -> Effect) -> Effect {
        let mut effects: Vec<_> = self.subjects().map(|own| effect(&own)).collect();
        let is_in_use = effects
            .iter()
            .any(|effect| matches!(effect, Effect::InUse { .. }));
        let applies = effects
            .iter()
            .any(|effect| matches!(effect, Effect::Would { .. }));
        let speed = self.mlups(effects.iter().zip(self.seconds()).map(
            |(effect, now)| match *effect {
                Effect::InUse { without } => without,
                Effect::Would { reach, .. } if !is_in_use => reach,
                _ => now,
            },
        ));
        match effects.swap_remove(self.compiled.main_index()) {
            _ if is_in_use => Effect::InUse { without: speed },
            Effect::Would { flags, .. } => Effect::Would {
                reach: speed,
                flags,
            },
            _ if applies => Effect::Would {
                reach: speed,
                flags: String::new(),
            },
            none => none,
        }
    }

    fn supposing(&mut self, supposed: Supposed) -> Effect {
        let before = self.models[0].supposed;
        self.models
            .iter_mut()
            .for_each(|model| model.supposed = supposed);
        let reach = self.mlups(self.subjects().map(|own| own.seconds(&own.planned.plan)));
        self.models
            .iter_mut()
            .for_each(|model| model.supposed = before);
        Effect::Would {
            reach,
            flags: String::new(),
        }
    }

    fn single_precision(&self) -> Effect {
        let is_in_use = self.checked.precision() == Precision::F32;
        let precision = Some(if is_in_use {
            Precision::F64
        } else {
            Precision::F32
        });
        match self.variant(
            Options {
                precision,
                ..self.checked.options.clone()
            },
            self.request,
        ) {
            Ok((_, without)) if is_in_use => Effect::InUse { without },
            Ok((_, reach)) => Effect::Would {
                reach,
                flags: "--precision f32".to_owned(),
            },
            Err(_) => Effect::None("the program has errors in the other precision"),
        }
    }
}
