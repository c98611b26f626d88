//! What the checker remembers of the way that it has come.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use stencilc_grammar::ast::{Expr, Name};

use super::place::Place;
use crate::diagnostic::Span;
use crate::program::{NodeId, Reduction};
use crate::region::Region;

/// The consts that need the size of a field or the length of a list of them, and so wait for its declaration.
#[derive(Default)]
pub struct Postponed<'a> {
    /// By their numbers, each with how many fields and scalars are declared above it.
    pub consts: BTreeMap<u32, (Name<'a>, &'a Expr<'a>, usize)>,
    /// Whether the const that is being evaluated has turned out to be one.
    pub is_needed: bool,
}

/// A point set as it is written. Its positions are checked against each field that uses them.
pub struct WrittenSet<'a> {
    pub expr: &'a Expr<'a>,
    /// The box that holds the grid points round its positions.
    pub hull: Region,
}

/// The calls that are being expanded.
#[derive(Default)]
pub struct Calls {
    pub depth: usize,
    /// How many of them are inside a call of the same function.
    pub recursive: usize,
    /// For each function that is being expanded, `Blocks::on_counters` at its innermost call.
    pub active: Vec<Option<usize>>,
}

impl Calls {
    pub fn of(function_count: usize) -> Calls {
        Calls {
            active: vec![None; function_count],
            ..Calls::default()
        }
    }
}

/// The blocks that are open, and that run or not as the program decides.
#[derive(Clone, Copy, Default)]
pub struct Blocks {
    pub depth: usize,
    /// How many are branches that only the counters of loops decide.
    pub on_counters: usize,
    /// How many are loops on trial.
    pub trials: usize,
    /// Whether one is an `along` block.
    pub is_along: bool,
}

/// The statements that gave fields and scalars their present values, as far as those are known.
#[derive(Default)]
pub struct Present {
    pub makers: FxHashMap<Place, usize>,
    /// Whether two ways through the step have met, so that a field without a maker may have changed.
    pub has_joined: bool,
}

impl Present {
    pub fn forgotten() -> Present {
        Present {
            has_joined: true,
            ..Present::default()
        }
    }
}

/// What takes values from the grid.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Gather {
    Reduce(Reduction, Region, NodeId),
    Sample(u32, Region, NodeId),
}

/// The reductions and samples of the open blocks, so that none is taken twice. Each goes with the period of the record
/// that took it, or with 1: to share between two periods would take it more often than both together.
#[derive(Default)]
pub struct Gathers {
    pub statements: FxHashMap<(Gather, u64), usize>,
    pub in_order: Vec<(Gather, u64)>,
}

impl Gathers {
    pub fn forget_since(&mut self, statement: usize) {
        while let Some(last) = self
            .in_order
            .pop_if(|last| self.statements[last] >= statement)
        {
            self.statements.remove(&last);
        }
    }
}

/// An `if` whose condition uses a coordinate.
#[derive(Clone, Copy)]
pub struct Choice {
    pub select: NodeId,
    pub condition: Span,
}
