//! Lets Python's signal handlers and a progress function into a run that has released the GIL.

use std::cell::{Cell, RefCell};
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use pyo3::call::PyCallArgs;
use pyo3::prelude::*;

/// Taking the GIL can cost a switch interval, so a run does it no more often than this.
const TICK: Duration = Duration::from_millis(50);

/// The first exception stops a run after its step, and a second abandons that.
pub struct Interruption<'a> {
    /// Without it, the GIL is never taken.
    progress: Option<&'a Py<PyAny>>,
    /// There are two clocks, or the ticks inside steps could leave none for the progress.
    last_between: Cell<Instant>,
    last_inside: Cell<Instant>,
    /// The exceptions of signal handlers and of the progress function, in order.
    raised: RefCell<Vec<PyErr>>,
}

impl<'a> Interruption<'a> {
    pub fn new(progress: Option<&'a Py<PyAny>>) -> Self {
        let now = Instant::now();
        Interruption {
            progress,
            last_between: now.into(),
            last_inside: now.into(),
            raised: RefCell::default(),
        }
    }

    /// The progress function gets these arguments.
    pub fn between_steps(&self, counts: impl for<'py> PyCallArgs<'py>) -> ControlFlow<()> {
        if self.raised.borrow().is_empty() {
            self.tick(&self.last_between, |py, progress| {
                progress.call1(py, counts)?;
                Ok(())
            });
        }
        if self.raised.borrow().is_empty() {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    }

    pub fn abandons(&self) -> bool {
        self.tick(&self.last_inside, |_, _| Ok(()));
        self.raised.borrow().len() > 1
    }

    /// Fails with the last exception.
    pub fn end(self) -> PyResult<()> {
        self.raised.into_inner().pop().map_or(Ok(()), Err)
    }

    fn tick(
        &self,
        last: &Cell<Instant>,
        then: impl FnOnce(Python<'_>, &Py<PyAny>) -> PyResult<()>,
    ) {
        let Some(progress) = self.progress else {
            return;
        };
        if last.get().elapsed() < TICK {
            return;
        }
        // An interpreter that is shutting down has nobody to tell.
        let called = Python::try_attach(|py| py.check_signals().and_then(|()| then(py, progress)));
        if let Some(Err(exception)) = called {
            self.raised.borrow_mut().push(exception);
        }
        last.set(Instant::now());
    }
}
