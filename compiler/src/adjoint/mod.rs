//! Differentiates a whole run in reverse mode, as a transformation from a program to three.
//!
//! Invariants: the forward program keeps every bit of its results. The derived programs only gather, and their
//! statements depend on neither the plan nor the memory, so neither do the bits of a gradient.

mod accounts;
mod activity;
mod algebra;
mod draft;
mod far;
mod feedback;
mod gather;
mod links;
mod outline;
mod parts;
mod paths;
mod points;
mod probes;
mod pull;
mod reverser;
mod rules;
mod singular;
mod slopes;
mod spec;
mod step;
mod sweep;
mod taping;
mod term;
mod timetable;
mod writer;

pub use activity::is_assigned;
pub use links::{Course, Iteration, Links, Mirror, Place, Reel, Share, Slope, Yield};
pub use spec::{AdjointSpec, Dependent};
pub use timetable::{Action, Costs, Timetable};

use rustc_hash::FxHashMap;

use crate::program::{Precision, Program};
use activity::Activity;
use outline::Outline;
use reverser::{Reverser, Sources};
use singular::Forms;
use taping::Taped;

/// Masks compare coordinates, which must be exact.
const MAX_POINTS_IN_F32: i64 = 1 << 24;

#[derive(Clone, Debug)]
pub struct Adjoint<P> {
    /// The original, which also writes the tape. Its own fields, scalars and records keep their numbers.
    pub forward: P,
    /// Each step takes the adjoints of the state from the end of step `t` to its start.
    pub backward: P,
    /// Its one step takes them on through the start values.
    pub start: P,
    pub links: Links,
}

/// The error says what cannot be differentiated.
pub fn derive(program: &Program, spec: &AdjointSpec) -> Result<Adjoint<Program>, String> {
    if program.precision == Precision::F32
        && program
            .largest_size()
            .iter()
            .any(|&size| size > MAX_POINTS_IN_F32)
    {
        return Err(
            "a gradient in f32 takes at most 16,777,216 points along an axis; use f64".into(),
        );
    }
    let (forward, slopes) = slopes::add_slopes(&slopes::keep_start_values(program), spec);
    let (activity, (outline, items)) = (Activity::of(&forward, spec), Outline::of(&forward));
    let forms = Forms::of(&forward, spec, &activity);
    let none = FxHashMap::default();
    let from = Sources {
        forward: &forward,
        outline: &outline,
        spec,
        slopes: &slopes,
        active: &activity.in_step,
        forms: &forms,
        taped_parts: &none,
    };

    let mut step = Reverser::new(from);
    step.reverse_step(&items);
    let taped_parts = parts::worth_taping(&step);
    if !taped_parts.is_empty() {
        step = Reverser::new(Sources {
            taped_parts: &taped_parts,
            ..from
        });
        step.reverse_step(&items);
    }
    let mut start = Reverser::new(Sources {
        active: &activity.at_start,
        ..from
    });
    start.reverse_start();
    if let Some(refusal) = step.refusal.take() {
        return Err(refusal);
    }
    let iterations = feedback::iterations(&from, &items, &step.kept);

    let sites = Vec::from_iter(step.sites.iter().map(|&(site, _)| site));
    let Taped {
        program: taped,
        tables,
        overrun,
    } = taping::taped(&forward, &sites, &step.kept, &iterations);
    let ((backward, mut links), (start, of_start)) = (step.finish(), start.finish());
    links
        .tapes
        .iter_mut()
        .zip(tables)
        .for_each(|([written, _], table)| *written = table);
    (links.state, links.start) = (activity::state_behind_tape(&taped), of_start.backward);
    links.iterations = iterations;
    links.overrun = overrun;
    let (backward, start) = (
        Program {
            runs_backwards: true,
            ..backward
        },
        Program {
            steps: Some(1),
            ..start
        },
    );
    Ok(Adjoint {
        forward: taped,
        backward,
        start,
        links,
    })
}
