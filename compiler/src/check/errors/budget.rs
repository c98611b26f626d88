//! Bounds the time and memory of expansion.

use super::failure::CheckResult;
use crate::diagnostic::{Diagnostic, Span};

const MAX_OPERATIONS: usize = 1_000_000;
/// Room for the constants, subscripts and calls that come with the operations.
const MAX_WORK: usize = 50_000_000;
/// The work that keeping a node of the graph, an item of a list or a statement counts as.
pub const NODE_WORK: usize = 8;
const ITEM_WORK: usize = 4;
pub const STATEMENT_WORK: usize = 32;
/// A recursion that doubles is nearly always a mistake, and should be refused at once.
pub const RECURSION_WORK: usize = 250;

#[derive(Default)]
pub struct ExpansionBudget {
    /// How many are left for run time so far.
    operations: usize,
    /// What has been done at compile time, in units of one evaluated expression.
    work: usize,
    /// The arithmetic of a subscript is never run, so it counts as no operation.
    is_in_subscript: bool,
}

impl ExpansionBudget {
    pub fn operations(&self) -> usize {
        self.operations
    }

    /// Takes back the operations of discarded statements. The work stays counted, because it has been done.
    pub fn reset_operations(&mut self, operations: usize) {
        self.operations = operations;
    }

    pub fn is_in_subscript(&self) -> bool {
        self.is_in_subscript
    }

    pub fn set_in_subscript(&mut self, is_in_subscript: bool) {
        self.is_in_subscript = is_in_subscript;
    }

    pub fn is_spent(&self) -> bool {
        self.operations > MAX_OPERATIONS || self.work > MAX_WORK
    }

    /// Counts an operation that is left for run time.
    pub fn operation(&mut self, span: Span) -> CheckResult<()> {
        self.operations += usize::from(!self.is_in_subscript);
        if self.operations > MAX_OPERATIONS {
            too_large(span, "")
        } else {
            Ok(())
        }
    }

    /// Counts a list before its items are made, so that one that is too long takes no memory.
    pub fn list(&mut self, length: usize, span: Span) -> CheckResult<()> {
        self.work(ITEM_WORK.saturating_mul(length + 1), span)
    }

    /// Counts what is done at compile time.
    #[inline]
    pub fn work(&mut self, amount: usize, span: Span) -> CheckResult<()> {
        self.work = self.work.saturating_add(amount);
        if self.work > MAX_WORK {
            too_large(span, ", or 50,000,000 on constants")
        } else {
            Ok(())
        }
    }
}

#[cold]
fn too_large(span: Span, alternative: &str) -> CheckResult<()> {
    Diagnostic::error(span, format!("the program expands to more than 1,000,000 operations{alternative}"))
        .label("the limit is reached here")
        .help("calls and series are written out in full; a `let` or an argument counts once however often it is used")
        .into()
}
