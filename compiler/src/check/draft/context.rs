//! What is being evaluated, which decides what an expression may use.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EvalContext {
    Constant,
    /// The start value of a field or a scalar of the state.
    Start,
    Step,
    /// A record, which is taken once in `every` steps.
    Record {
        every: u64,
    },
    /// The `until` below the step.
    Until,
    /// The argument of `size` or `zeros`, which is never computed.
    Shape {
        may_use_lets: bool,
    },
}

impl EvalContext {
    pub fn is_in_step(self) -> bool {
        matches!(self, EvalContext::Step | EvalContext::Record { .. })
    }

    /// What is evaluated here is needed in the steps where `t + 1` is a multiple of this.
    pub fn period(self) -> u64 {
        match self {
            EvalContext::Record { every } => every,
            _ => 1,
        }
    }

    pub fn is_shape(self) -> bool {
        matches!(self, EvalContext::Shape { .. })
    }

    /// Whether the lets at the top level of the step have values here.
    pub fn may_use_lets(self) -> bool {
        match self {
            EvalContext::Constant | EvalContext::Start => false,
            EvalContext::Step | EvalContext::Record { .. } | EvalContext::Until => true,
            EvalContext::Shape { may_use_lets } => may_use_lets,
        }
    }
}
