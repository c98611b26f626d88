//! Tells the caller how far all the runs of a reversal are, and lets the caller stop them.

use std::cell::RefCell;
use std::ops::ControlFlow;

use crate::error::Error;
use crate::executor::tape::TapeKeeper;
use crate::state::State;
use crate::state::run::Outcome;

/// Gets the steps that are done in either direction, and how many there will be as far as is known.
pub type Observer<'a> = &'a mut dyn FnMut(u64, u64) -> ControlFlow<()>;

struct Count<'a> {
    observer: Observer<'a>,
    done: u64,
    total: u64,
    is_stopped: bool,
}

pub struct ProgressTracker<'a>(RefCell<Count<'a>>);

impl<'a> ProgressTracker<'a> {
    pub fn new(observer: Observer<'a>) -> ProgressTracker<'a> {
        ProgressTracker(RefCell::new(Count {
            observer,
            done: 0,
            total: 0,
            is_stopped: false,
        }))
    }

    pub fn expect(&self, more: u64) {
        let mut count = self.0.borrow_mut();
        count.total = count.total.saturating_add(more);
    }

    /// What was expected and is not done will not be.
    pub fn settle(&self) {
        let mut count = self.0.borrow_mut();
        count.total = count.done;
    }

    /// So many of the steps that were expected will not be finished.
    pub fn forgo(&self, steps: u64) {
        let mut count = self.0.borrow_mut();
        count.total = count.total.saturating_sub(steps);
    }

    fn stops_after(&self, steps: u64) -> bool {
        let count = &mut *self.0.borrow_mut();
        count.done += steps;
        count.is_stopped |= (count.observer)(count.done, count.total).is_break();
        count.is_stopped
    }

    pub fn run(
        &self,
        state: &mut State,
        steps: u64,
        keeper: &mut dyn TapeKeeper,
    ) -> Result<Outcome, Error> {
        let mut before = 0;
        let observer =
            &mut |done| match self.stops_after(done - std::mem::replace(&mut before, done)) {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            };
        let outcome =
            match state.run_on_tape(steps, observer, &mut || self.stops_after(0), Some(keeper)) {
                Err(Error::Abandoned { .. }) => return Err(Error::Cancelled),
                outcome => outcome?,
            };
        let mut is_stopped = [self.0.borrow().is_stopped.into()];
        state
            .site
            .cluster
            .as_deref()
            .inspect(|cluster| cluster.merge_bits(&mut is_stopped));
        if is_stopped == [0] {
            Ok(outcome)
        } else {
            Err(Error::Cancelled)
        }
    }
}
