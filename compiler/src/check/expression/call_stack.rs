//! The calls that are being expanded, and what their local names stand for.

use crate::check::draft::Assignable;
use crate::check::errors::CheckResult;
use crate::check::values::Value;

#[derive(Clone)]
pub enum Local {
    /// A wrong argument of a function is an error only where it is used.
    Value(CheckResult<Value>),
    Assignable(Assignable),
}

/// What `CallStack::leave` restores.
pub struct CallerState {
    function: usize,
    frame: usize,
    outer_call: Option<usize>,
}

pub struct CallStack {
    /// The frames of all calls, the outermost first. The step itself has the first.
    locals: Vec<Local>,
    /// Where the innermost frame begins. The slot in a `Binding::Local` counts from here.
    frame: usize,
    depth: usize,
    /// How many of the calls are inside a call of the same function.
    recursive_depth: usize,
    /// For each function that is being expanded, `OpenBlocks::counter_branches` at its innermost call.
    open_calls: Vec<Option<usize>>,
}

impl CallStack {
    pub fn new(function_count: usize) -> CallStack {
        CallStack {
            locals: Vec::new(),
            frame: 0,
            depth: 0,
            recursive_depth: 0,
            open_calls: vec![None; function_count],
        }
    }

    pub fn depth(&self) -> usize {
        self.depth
    }

    pub fn recursive_depth(&self) -> usize {
        self.recursive_depth
    }

    /// `None` if the function is not being expanded.
    pub fn counter_branches_at_call(&self, function: usize) -> Option<usize> {
        self.open_calls[function]
    }

    pub fn local(&self, slot: u32) -> &Local {
        &self.locals[self.frame + slot as usize]
    }

    /// Fills the next slot of the frame.
    pub fn push_local(&mut self, local: Local) {
        self.locals.push(local);
    }

    pub fn pop_local(&mut self) {
        self.locals.pop();
    }

    /// For `truncate_locals` at the end of a scope.
    pub fn local_count(&self) -> usize {
        self.locals.len()
    }

    pub fn truncate_locals(&mut self, count: usize) {
        self.locals.truncate(count);
    }

    pub fn enter(
        &mut self,
        function: usize,
        arguments: Vec<Local>,
        counter_branches: usize,
    ) -> CallerState {
        let caller = CallerState {
            function,
            frame: self.frame,
            outer_call: self.open_calls[function],
        };
        self.frame = self.locals.len();
        self.locals.extend(arguments);
        self.open_calls[function] = Some(counter_branches);
        self.recursive_depth += usize::from(caller.outer_call.is_some());
        self.depth += 1;
        caller
    }

    pub fn leave(&mut self, caller: CallerState) {
        self.depth -= 1;
        self.recursive_depth -= usize::from(caller.outer_call.is_some());
        self.open_calls[caller.function] = caller.outer_call;
        self.locals.truncate(self.frame);
        self.frame = caller.frame;
    }
}
