//! The operators of the language, which check their operands and work on lists item by item.

use stencilc_grammar::ast::Binary;

use super::checker::Checker;
use super::coverage::depends_on_the_pass;
use super::failure::Outcome;
use super::progress::Choice;
use super::value::{Term, Type, Value};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Function, Op, Precision};

/// A value with the place where it is written.
pub type Operand = (Value, Span);

impl Checker<'_> {
    pub(super) fn binary(
        &mut self,
        operator: Binary,
        [left, right]: [Operand; 2],
        span: Span,
    ) -> Outcome<Value> {
        let op = match operator {
            Binary::Or => Op::Or,
            Binary::And => Op::And,
            Binary::Less | Binary::Greater => Op::Less,
            Binary::LessEqual | Binary::GreaterEqual => Op::LessEqual,
            Binary::Equal => Op::Equal,
            Binary::NotEqual => Op::NotEqual,
            Binary::Add => Op::Add,
            Binary::Subtract => Op::Sub,
            Binary::Multiply => Op::Mul,
            Binary::Divide => Op::Div,
            Binary::Modulo => Op::Call(Function::Modulo),
            Binary::Power => Op::Call(Function::Power),
        };
        let swapped = matches!(operator, Binary::Greater | Binary::GreaterEqual);
        self.operate(
            op,
            if swapped {
                [right, left]
            } else {
                [left, right]
            },
            span,
        )
    }

    pub(super) fn operate<const N: usize>(
        &mut self,
        op: Op,
        operands: [Operand; N],
        span: Span,
    ) -> Outcome<Value> {
        let wanted = if matches!(op, Op::And | Op::Or | Op::Xor) {
            Type::Condition
        } else {
            Type::Number
        };
        let spans = operands.map(|(_, span)| span);
        self.itemwise(operands.map(|(value, _)| value), span, &|this, values| {
            for (value, span) in values.into_iter().zip(spans) {
                this.expect(wanted, value, span)?;
            }
            this.combine(op, values, spans, span)
        })
    }

    /// `if condition then yes else no`
    pub(super) fn select(&mut self, operands: [Operand; 3], span: Span) -> Outcome<Value> {
        let spans = operands.map(|(_, span)| span);
        self.itemwise(operands.map(|(value, _)| value), span, &|this,
                                                                [
            condition,
            yes,
            no,
        ]| {
            if let Value::Truth(truth) = this.expect(Type::Condition, condition, spans[0])? {
                return Ok(if truth { yes } else { no });
            }
            let (kind, other) = (this.type_of(yes), this.type_of(no));
            if kind != other {
                return Diagnostic::error(spans[1], "the branches of this `if` differ in kind")
                    .label(format!("this is {}", kind.describe()))
                    .related(spans[2], format!("this is {}", other.describe()))
                    .into();
            }
            if !matches!(kind, Type::Number | Type::Condition) {
                let message = format!("only a constant condition can choose {}", kind.describe());
                return Diagnostic::error(spans[0], message)
                    .label("not constant")
                    .help("choose between the calls")
                    .into();
            }
            let [test, a, b] = [condition, yes, no].map(|value| this.term(value));
            let summary = *this.terms.summary(test.id);
            if summary.is_constant_in_each_pass()
                && this.terms.window(a.window) != this.terms.window(b.window)
            {
                return depends_on_the_pass(span);
            }
            let chosen = this.combine(Op::Select, [condition, yes, no], spans, span)?;
            if summary.has_coordinates() && this.context.is_in_step() {
                let select = this.term(chosen).id;
                this.choices.push(Choice {
                    select,
                    condition: spans[0],
                });
            }
            Ok(chosen)
        })
    }

    /// Applies `op` to operands of the right types, in the precision in which they meet.
    fn combine<const N: usize>(
        &mut self,
        op: Op,
        mut values: [Value; N],
        spans: [Span; N],
        span: Span,
    ) -> Outcome<Value> {
        if self.precision == Precision::F32
            && self.context.is_in_step()
            && !self.budget.in_subscript
        {
            let terms = values.map(|value| {
                if let Value::Varying(term) = value {
                    Some(term)
                } else {
                    None
                }
            });
            let any = |test: &dyn Fn(Term) -> bool| terms.into_iter().flatten().any(test);
            let varies = any(&|term| self.free_axis(term).is_some());
            // An `along` block reads each plane in its turn, so nothing can be taken from the grid ahead of it.
            let in_f64 = !varies
                && !self.blocks.is_along
                && any(&|term| self.terms.summary(term.id).gathered);
            let in_f32 = varies || any(&|term| self.terms.summary(term.id).fields);
            for ((value, term), span) in values.iter_mut().zip(terms).zip(spans) {
                match term {
                    // A fixed read meets a scalar or a reduction in f64.
                    Some(Term { id, .. })
                        if in_f64 && self.terms.summary(id).shifts && self.needs_probe(id) =>
                    {
                        *value = self.probe(id, span)?;
                    }
                    None if in_f32 && !in_f64 => self.warn_if_lost(*value, span),
                    _ => {}
                }
            }
        }
        self.apply(op, &values, span)
    }
}
