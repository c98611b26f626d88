//! Bounds the time and memory of expansion.

use super::failure::Outcome;
use crate::diagnostic::{Diagnostic, Span};

const MAX_OPERATIONS: usize = 1_000_000;
/// Room for the constants, subscripts and calls that come with the operations.
const MAX_WORK: usize = 50_000_000;
/// The work that keeping a node of the graph, an item of a list or a statement counts as.
pub const NODE_WORK: usize = 8;
pub const ITEM_WORK: usize = 4;
pub const STATEMENT_WORK: usize = 32;
/// A recursion that doubles is nearly always a mistake, and should be refused at once.
pub const RECURSION_WORK: usize = 250;

#[derive(Default)]
pub struct Budget {
    pub operations: usize,
    work: usize,
    /// The arithmetic of a subscript is never run.
    pub in_subscript: bool,
}

impl Budget {
    pub fn is_spent(&self) -> bool {
        self.operations > MAX_OPERATIONS || self.work > MAX_WORK
    }

    /// Counts an operation that is left for run time.
    pub fn operation(&mut self, span: Span) -> Outcome<()> {
        self.operations += usize::from(!self.in_subscript);
        if self.operations > MAX_OPERATIONS {
            too_large(span, "")
        } else {
            Ok(())
        }
    }

    /// Counts what is done at compile time.
    #[inline]
    pub fn work(&mut self, amount: usize, span: Span) -> Outcome<()> {
        self.work = self.work.saturating_add(amount);
        if self.work > MAX_WORK {
            too_large(span, ", or 50,000,000 on constants")
        } else {
            Ok(())
        }
    }
}

#[cold]
fn too_large(span: Span, alternative: &str) -> Outcome<()> {
    Diagnostic::error(span, format!("the program expands to more than 1,000,000 operations{alternative}"))
        .label("the limit is reached here")
        .help("calls and series are written out in full; a `let` or an argument counts once however often it is used")
        .into()
}
