//! Tells from two counts of NaN and infinity whether the steps between them have made any.

use stencilc_compiler::program::{Declared, FieldId, ScalarId};
use stencilc_runtime::State;
use stencilc_runtime::census::{Census, keeps_marks};

use crate::program::instance::Instance;

/// What has come into a state since an earlier count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finding {
    /// Nothing, or only NaN that has spread from a mask.
    Nothing,
    /// NaN or infinity that may have been made, or may have spread. Only a trace of the step can tell.
    Doubtful(Declared),
    /// NaN or infinity that was made out of finite values.
    Made(Declared),
}

/// The NaNs and infinities of a state at one step.
#[derive(Clone, Debug)]
pub struct Tally {
    /// The fields that steps assign.
    assigned: Vec<FieldId>,
    /// Of each of those, and of each scalar.
    counts: Vec<(Declared, Census)>,
    /// Of the whole state, as the caller gave it.
    pub inherited: Census,
    /// The first field or scalar in which the caller gave any.
    pub first_inherited: Option<Declared>,
    keeps_marks: bool,
}

impl Tally {
    /// Takes a state as the caller gives it: its NaNs and infinities are a mask, and no fault. Marks the NaNs.
    pub fn accept(instance: &Instance, state: &mut State) -> Tally {
        let mut stored = instance.stored_fields();
        if instance.checked().options.stop_on_nan {
            // The run may never read the rows of a table that hold NaN. If it does, the NaN counts as made.
            stored.retain(|&field| instance.checked().time_axis(field).is_none());
        }
        let assigned = instance.checked().assigned_fields();
        let mut counts: Vec<_> = stored
            .iter()
            .map(|&field| Declared::Field(field))
            .zip(state.census(&stored))
            .collect();
        counts.extend(scalar_counts(instance, state));

        let mut inherited = Census::default();
        let mut first_inherited = None;
        for (declared, census) in &mut counts {
            if let Declared::Field(field) = *declared
                && census.unmarked_nans > 0
            {
                state.mark_nans(field);
            }
            census.unmarked_nans = 0;
            inherited += *census;
            if first_inherited.is_none() && !census.is_finite() {
                first_inherited = Some(*declared);
            }
        }
        state.mark_scalars();

        counts.retain(|(declared, _)| match declared {
            Declared::Field(field) => assigned.binary_search(field).is_ok(),
            Declared::Scalar(_) => true,
        });
        let keeps_marks = inherited.nans == 0 || keeps_marks(&instance.program.compiled().program);
        Tally {
            assigned,
            counts,
            inherited,
            first_inherited,
            keeps_marks,
        }
    }

    /// The same state as it is now. It costs a pass over the fields that steps assign.
    pub fn recount(&self, instance: &Instance, state: &State) -> Tally {
        let fields = self.assigned.iter().map(|&field| Declared::Field(field));
        let counts = fields
            .zip(state.census(&self.assigned))
            .chain(scalar_counts(instance, state))
            .collect();
        Tally {
            counts,
            assigned: self.assigned.clone(),
            ..*self
        }
    }

    pub fn compare(&self, later: &Tally) -> Finding {
        // An infinity has no payload to mark, and spreads as both infinity and NaN.
        let can_tell_infinities = self.inherited.infinities == 0;
        let can_tell_nans = can_tell_infinities && self.keeps_marks;
        let mut finding = Finding::Nothing;
        for (&(holder, before), &(_, after)) in self.counts.iter().zip(&later.counts) {
            let has_new_infinities = after.infinities > before.infinities;
            let has_new_nans = after.unmarked_nans > before.unmarked_nans;
            if has_new_infinities && can_tell_infinities || has_new_nans && can_tell_nans {
                return Finding::Made(holder);
            }
            // A mask that stays where it is, and only loses its marks, is no cause for doubt.
            let has_grown = has_new_infinities || has_new_nans && after.nans > before.nans;
            if has_grown && finding == Finding::Nothing {
                finding = Finding::Doubtful(holder);
            }
        }
        finding
    }
}

fn scalar_counts(instance: &Instance, state: &State) -> Vec<(Declared, Census)> {
    let values = &state.scalars()[..instance.checked().program().scalars.len()];
    ScalarId::enumerate(values)
        .map(|(scalar, &value)| (Declared::Scalar(scalar), Census::of(value)))
        .collect()
}
