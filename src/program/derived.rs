//! The compiled code of the gradients that a program was asked for.

use std::sync::{Arc, Mutex, PoisonError};

use stencilc_compiler::adjoint::AdjointSpec;
use stencilc_runtime::reversal::Executables;

use crate::{Checked, Result};

/// A program keeps so many kinds of gradient compiled.
const MAX_KEPT: usize = 8;

/// The programs that compute one kind of gradient.
pub(crate) struct Derived {
    pub checked: Checked,
    pub spec: AdjointSpec,
    pub executables: Executables,
    pub compile_seconds: f64,
}

/// The latest last.
#[derive(Default)]
pub(crate) struct Kept(Mutex<Vec<Arc<Derived>>>);

impl Kept {
    pub fn get(
        &self,
        spec: AdjointSpec,
        derive: impl FnOnce(AdjointSpec) -> Result<Derived>,
    ) -> Result<Arc<Derived>> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let derived = match all.iter().position(|own| own.spec == spec) {
            Some(at) => all.remove(at),
            None => Arc::new(derive(spec)?),
        };
        let excess = (all.len() + 1).saturating_sub(MAX_KEPT);
        all.drain(..excess);
        all.push(derived.clone());
        Ok(derived)
    }
}
