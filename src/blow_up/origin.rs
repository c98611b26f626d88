//! Where the replay of a run starts: from a copy of its state if that is small, and else from its inputs.

use stencilc_compiler::program::FieldId;
use stencilc_runtime::{SavedState, State, check_available};

use crate::options::ranks::Sharing;
use crate::program::instance::Instance;
use crate::{Program, Result};

/// A copy of the assigned fields is kept only up to this size.
const MOST_COPIED_BYTES: usize = 64 << 20;
/// Up to this size a copy costs less than reading the inputs again, which may have come through a pipe.
const SMALL_COPY_BYTES: usize = 1 << 20;

/// Starts a state again from a run's inputs, for another compilation of its program.
pub type Restart<'a> = dyn FnMut(&Program) -> Result<State> + Send + 'a;

enum ReplayStart {
    Nothing,
    Inputs(Box<Restart<'static>>),
    Copy(SavedState),
}

pub struct Origin {
    source: ReplayStart,
    /// The `t` of the state that it gives.
    pub step: u64,
    /// Whether the caller may have written to the run's state since then.
    pub is_stale: bool,
    /// The largest copy that may be kept.
    most_bytes: usize,
}

impl Origin {
    /// With nothing to start from yet.
    pub fn new(instance: &Instance, step: u64) -> Origin {
        let most_bytes = if instance.checked().ranks().is_some() {
            // A rank has only a part of the state.
            0
        } else if instance.checked().options.locate_nan {
            usize::MAX
        } else {
            MOST_COPIED_BYTES
        };
        Origin {
            source: ReplayStart::Nothing,
            step,
            is_stale: false,
            most_bytes,
        }
    }

    pub fn keep_no_copies(&mut self) {
        self.most_bytes = 0;
    }

    pub fn set_inputs(&mut self, restart: Box<Restart<'static>>, step: u64) {
        self.source = ReplayStart::Inputs(restart);
        self.step = step;
        self.is_stale = false;
    }

    /// For a state that the caller has just given, which the inputs may give too.
    pub fn start_at(&mut self, state: &State, assigned: &[FieldId]) {
        let has_inputs = matches!(self.source, ReplayStart::Inputs(_)) && !self.is_stale;
        if !has_inputs
            || self.most_bytes == usize::MAX
            || state.bytes_of(assigned) <= SMALL_COPY_BYTES
        {
            self.move_to(state, assigned);
        }
    }

    /// Makes a copy of this state the origin, unless that would be too large.
    pub fn move_to(&mut self, state: &State, assigned: &[FieldId]) {
        let bytes = state.bytes_of(assigned);
        if self.most_bytes == 0 || bytes > self.most_bytes {
            return;
        }
        let mut saved = match &mut self.source {
            ReplayStart::Copy(saved) => std::mem::take(saved),
            _ if bytes <= SMALL_COPY_BYTES || check_available(bytes as f64).is_ok() => {
                SavedState::default()
            }
            _ => return,
        };
        state.save_into(assigned, &mut saved);
        self.source = ReplayStart::Copy(saved);
        self.step = state.step();
        self.is_stale = false;
    }

    /// A second state at the origin, in one process. `restart` takes the place of the origin's own source.
    ///
    /// `None` if there is nothing to start from, or no memory for it.
    pub fn start(
        &mut self,
        instance: &Instance,
        state: &State,
        restart: Option<&mut Restart>,
    ) -> Option<(Instance, State)> {
        match (restart, &mut self.source) {
            (Some(restart), _) => start_alone(instance, restart),
            (None, ReplayStart::Inputs(restart)) => start_alone(instance, restart),
            (None, ReplayStart::Copy(saved)) => {
                let mut twin = instance.copy_of(state).ok()?;
                twin.go_back_to(saved);
                Some((instance.clone(), twin))
            }
            (None, ReplayStart::Nothing) => None,
        }
    }
}

/// The program is compiled again, since the run's own code may be for a rank, or write a tape.
fn start_alone(instance: &Instance, restart: &mut Restart) -> Option<(Instance, State)> {
    let mut checked = instance.checked().clone();
    checked.options.threads = Some(checked.sharing.threads(&checked.options));
    checked.sharing = Sharing::default();
    let program = checked.compile().ok()?;
    let state = restart(&program).ok()?;
    Some((
        Instance {
            program,
            time_rows: instance.time_rows.clone(),
        },
        state,
    ))
}
