//! A simulation that Python threads, arrays and reports share.

use std::sync::{Arc, RwLock, RwLockReadGuard, RwLockWriteGuard, TryLockError};

use pyo3::prelude::*;

use crate::errors::Error;

/// The lock is only ever tried: a wait could be for the caller's own run, or for a thread that needs the GIL.
/// The simulation inside is never replaced, because arrays point into it.
#[derive(Clone)]
pub struct Shared(Arc<RwLock<stencilc::Simulation>>);

impl Shared {
    pub fn new(sim: stencilc::Simulation) -> Shared {
        Shared(Arc::new(RwLock::new(sim)))
    }

    pub fn read(&self) -> PyResult<RwLockReadGuard<'_, stencilc::Simulation>> {
        self.0.try_read().map_err(refused)
    }

    pub fn write(&self) -> PyResult<RwLockWriteGuard<'_, stencilc::Simulation>> {
        self.0.try_write().map_err(refused)
    }
}

fn refused<Guard>(cause: TryLockError<Guard>) -> PyErr {
    let message = match cause {
        TryLockError::WouldBlock => {
            "the simulation is in use by a call that has not returned, such as `run`"
        }
        TryLockError::Poisoned(_) => "the simulation was left unusable by an internal error",
    };
    Error::new_err((message, "run"))
}
