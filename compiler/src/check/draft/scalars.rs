//! The scalars that have been declared.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

use crate::program::{Layers, NodeId, Reduction, Scalar, ScalarId};
use crate::region::Region;

/// A reduction in a start value.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct StartReduction {
    pub reduction: Reduction,
    pub region: Region,
    pub layers: Layers,
    /// Its value, and the terms of its checks.
    pub roots: Vec<NodeId>,
}

#[derive(Default)]
pub struct DeclaredScalars {
    state: Vec<Scalar>,
    /// A local is only a number, after those of the state.
    local_count: usize,
    /// The hidden scalar that holds each, so that none is taken twice.
    start_reductions: FxHashMap<StartReduction, ScalarId>,
    /// A complex scalar goes by its real part, and this gives the other.
    imaginary_parts: FxHashMap<ScalarId, ScalarId>,
}

impl DeclaredScalars {
    pub(super) fn add_state(&mut self, scalar: Scalar) -> ScalarId {
        self.state.push(scalar);
        ScalarId::new(self.state.len() - 1)
    }

    pub fn add_local(&mut self) -> ScalarId {
        let id = ScalarId::new(self.state.len() + self.local_count);
        self.local_count += 1;
        id
    }

    pub fn join_parts(&mut self, real: ScalarId, imaginary: ScalarId) {
        self.imaginary_parts.insert(real, imaginary);
    }

    /// `None` for a real scalar.
    pub fn imaginary_part(&self, scalar: ScalarId) -> Option<ScalarId> {
        self.imaginary_parts.get(&scalar).copied()
    }

    pub fn holder_of(&self, reduction: &StartReduction) -> Option<ScalarId> {
        self.start_reductions.get(reduction).copied()
    }

    /// No program can write this name.
    pub fn next_holder_name(&self) -> String {
        format!("reduction.{}", self.start_reductions.len())
    }

    pub fn note_holder(&mut self, reduction: StartReduction, holder: ScalarId) {
        self.start_reductions.insert(reduction, holder);
    }

    pub fn into_state(self) -> Vec<Scalar> {
        self.state
    }
}
