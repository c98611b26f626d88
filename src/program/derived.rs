//! The compiled code of the gradients that a program was asked for.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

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
    /// The programs that trace its influences, once a run has needed them.
    pub influence: OnceLock<Box<Derived>>,
}

/// The gradients that a program keeps compiled, the most recently used last.
#[derive(Default)]
pub(crate) struct DerivedCache(Mutex<Vec<Arc<Derived>>>);

impl DerivedCache {
    pub fn get(
        &self,
        spec: AdjointSpec,
        derive: impl FnOnce(AdjointSpec) -> Result<Derived>,
    ) -> Result<Arc<Derived>> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let derived = match all.iter().position(|kept| kept.spec == spec) {
            Some(at) => all.remove(at),
            None => Arc::new(derive(spec)?),
        };
        if all.len() == MAX_KEPT {
            all.remove(0);
        }
        all.push(derived.clone());
        Ok(derived)
    }
}
