//! Tells the caller how far all the runs of a reversal are, and lets the caller stop them.

use std::cell::{Cell, RefCell};
use std::ops::ControlFlow;

use crate::error::Error;
use crate::executor::tape::TapeKeeper;
use crate::state::State;
use crate::state::run::Outcome;

/// Gets the steps that are done in either direction, and how many there will be as far as is known.
pub type Observer<'a> = &'a mut dyn FnMut(u64, u64) -> ControlFlow<()>;

/// It is shared, since a replay runs the forward program from within a backward step.
pub struct ProgressTracker<'a> {
    observer: RefCell<Observer<'a>>,
    done: Cell<u64>,
    /// With those that are done.
    expected: Cell<u64>,
    /// Whether the observer has ever asked to stop.
    is_stopped: Cell<bool>,
}

impl<'a> ProgressTracker<'a> {
    pub fn new(observer: Observer<'a>) -> ProgressTracker<'a> {
        ProgressTracker {
            observer: RefCell::new(observer),
            done: Cell::new(0),
            expected: Cell::new(0),
            is_stopped: Cell::new(false),
        }
    }

    pub(super) fn expect(&self, more_steps: u64) {
        self.expected
            .set(self.expected.get().saturating_add(more_steps));
    }

    /// The steps that were expected and are not done will not be.
    pub(super) fn forget_expected(&self) {
        self.expected.set(self.done.get());
    }

    /// So many of the steps that were expected will not be finished.
    pub(super) fn forgo(&self, steps: u64) {
        self.expected.set(self.expected.get().saturating_sub(steps));
    }

    fn report(&self, new_steps: u64) -> ControlFlow<()> {
        self.done.set(self.done.get() + new_steps);
        let mut observer = self.observer.borrow_mut();
        if observer(self.done.get(), self.expected.get()).is_break() || self.is_stopped.get() {
            self.is_stopped.set(true);
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    }

    /// Runs steps and counts them. It is cancelled on all ranks if the observer of any has asked to stop.
    pub(super) fn run(
        &self,
        state: &mut State,
        steps: u64,
        keeper: &mut dyn TapeKeeper,
    ) -> Result<Outcome, Error> {
        let mut reported = 0;
        let mut between_steps = |done| {
            let new_steps = done - reported;
            reported = done;
            self.report(new_steps)
        };
        let mut within_a_step = || self.report(0).is_break();
        let outcome =
            match state.run_on_tape(steps, &mut between_steps, &mut within_a_step, Some(keeper)) {
                Err(Error::Abandoned { .. }) => return Err(Error::Cancelled),
                outcome => outcome?,
            };
        let mut is_stopped = [self.is_stopped.get().into()];
        if let Some(cluster) = state.site.cluster.as_deref() {
            cluster.merge_bits(&mut is_stopped);
        }
        if is_stopped != [0] {
            return Err(Error::Cancelled);
        }
        Ok(outcome)
    }
}
