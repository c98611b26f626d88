//! Short ways to write real operations.

use crate::check::draft::ProgramDraft;
use crate::check::errors::CheckResult;
use crate::check::operations::apply::apply;
use crate::check::values::Value;
use crate::diagnostic::Span;
use crate::program::{NodeId, Op};

pub struct Writer<'d> {
    pub draft: &'d mut ProgramDraft,
    pub span: Span,
}

pub fn whole(number: i64) -> Value {
    Value::Number(number as f64)
}

impl Writer<'_> {
    pub fn node(&mut self, value: Value) -> NodeId {
        self.draft.terms.term(value).id
    }

    pub fn value(&self, id: NodeId) -> Value {
        self.draft.terms.value_of(id)
    }

    pub fn apply(&mut self, op: Op, operands: &[Value]) -> CheckResult<Value> {
        match (op, operands) {
            (Op::Select, &[condition, yes, no]) => self.choose(condition, yes, no),
            _ => apply(self.draft, op, operands, self.span),
        }
    }

    /// It drops a branch that cannot be taken. The regions are settled, so its reads no longer count.
    pub fn choose(&mut self, condition: Value, yes: Value, no: Value) -> CheckResult<Value> {
        match condition {
            Value::Truth(truth) => Ok(self.hold(if truth { yes } else { no })),
            _ if self.node(yes) == self.node(no) => Ok(yes),
            _ => apply(self.draft, Op::Select, &[condition, yes, no], self.span),
        }
    }

    pub fn both(&mut self, a: Value, b: Value) -> CheckResult<Value> {
        match (a, b) {
            (Value::Truth(true), other) | (other, Value::Truth(true)) => Ok(other),
            (Value::Truth(false), _) | (_, Value::Truth(false)) => Ok(Value::Truth(false)),
            _ => self.apply(Op::And, &[a, b]),
        }
    }

    pub fn plus(&mut self, value: Value, addend: i64) -> CheckResult<Value> {
        if addend == 0 {
            return Ok(value);
        }
        self.apply(Op::Add, &[value, whole(addend)])
    }

    pub fn hold(&mut self, value: Value) -> Value {
        self.draft.terms.hold(value)
    }
}
