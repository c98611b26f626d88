//! The types of values, and operations on those that are no lists.

use super::budget::NODE_WORK;
use super::checker::Checker;
use super::failure::Outcome;
use super::names::Callee;
use super::terms::{Summary, WindowId, is_comparison};
use super::value::{Term, Type, Value, snapped};
use super::words::show;
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Function, Leaf, MAX_OPERANDS, Node, NodeId, Op, Precision};

/// Above this, an f64 no longer holds every whole number.
const MAX_WHOLE: f64 = (1u64 << 53) as f64;

fn bits(truth: bool) -> u64 {
    if truth { u64::MAX } else { 0 }
}

impl Checker<'_> {
    pub(super) fn type_of(&self, value: Value) -> Type {
        match value {
            Value::Truth(_) => Type::Condition,
            Value::Varying(term) if self.terms.summary(term.id).is_condition => Type::Condition,
            Value::Number(_) | Value::Varying(_) => Type::Number,
            Value::List { .. } => Type::List,
            Value::Callee(Callee::Procedure(_)) => Type::Procedure,
            Value::Callee(_) => Type::Function,
        }
    }

    pub(super) fn expect(&self, wanted: Type, value: Value, span: Span) -> Outcome<Value> {
        let found = self.type_of(value);
        let help = match (wanted, found) {
            _ if wanted == found => return Ok(value),
            (Type::Number, Type::Condition) => {
                Some("conditions are not numbers: write `if condition then 1 else 0`")
            }
            (Type::Condition, Type::Number) => {
                Some("numbers are not conditions: compare it, as in `a != 0`")
            }
            (_, Type::List) => Some("pick an item with a constant index, as in `c[0]`"),
            (_, Type::Function) => Some("call it, with its arguments in parentheses"),
            _ => None,
        };
        Diagnostic::error(
            span,
            format!("expected {}, found {}", wanted.describe(), found.describe()),
        )
        .label(format!("this is {}", found.describe()))
        .maybe_help(help)
        .into()
    }

    pub(super) fn is_constant(&self, value: Value) -> bool {
        match value {
            Value::Number(_) | Value::Truth(_) => true,
            Value::Varying(_) | Value::Callee(_) => false,
            Value::List { index, .. } => self.lists[index as usize].is_constant,
        }
    }

    /// `what` names the role of the value, as in "an offset".
    pub(super) fn not_constant(&self, value: Value, span: Span, what: &str) -> Diagnostic {
        let label = match value {
            Value::Varying(term) => match self.terms.summary(term.id) {
                Summary { fields: true, .. } => "this reads a field",
                Summary { time: true, .. } => "this depends on `t`, which is not a constant",
                Summary { gathered: true, .. } => "this depends on a scalar or a reduction",
                summary if summary.has_coordinates() => "this depends on a coordinate",
                _ if term.window != WindowId::default() => "this holds a range or `zeros`",
                _ => "this is known only when the program runs",
            },
            _ => "an item of this list is not",
        };
        Diagnostic::error(span, format!("{what} must be constant")).label(label)
    }

    pub(super) fn constant(&self, value: Value, span: Span, what: &str) -> Outcome<f64> {
        match self.expect(Type::Number, value, span)? {
            Value::Number(number) => Ok(number),
            _ => self.not_constant(value, span, what).into(),
        }
    }

    pub(super) fn whole(&self, value: Value, span: Span, what: &str) -> Outcome<i64> {
        let number = snapped(self.constant(value, span, what)?);
        let error =
            |message| Diagnostic::error(span, message).label(format!("this is {}", show(number)));
        if number.abs() > MAX_WHOLE {
            error(format!("{what} is too large: whole numbers go up to 2^53")).into()
        } else if number.fract() != 0.0 {
            error(format!("{what} must be a whole number"))
                .help("every number is real, so `1/2` is 0.5: round it with `floor(...)`")
                .into()
        } else {
            Ok(number as i64)
        }
    }

    pub(super) fn leaf(&mut self, leaf: Leaf, summary: Summary, set: Option<u32>) -> Value {
        Value::Varying(Term {
            set,
            ..Term::of(self.terms.leaf(leaf, summary))
        })
    }

    /// The node of a number or a condition.
    pub(super) fn term(&mut self, value: Value) -> Term {
        let (leaf, is_condition) = match value {
            Value::Varying(term) => return term,
            Value::Number(number) => (Leaf::Number(number.to_bits()), false),
            Value::Truth(truth) => (Leaf::Bits(bits(truth)), true),
            Value::List { .. } | Value::Callee(_) => {
                unreachable!("types are checked before an operation is applied")
            }
        };
        Term::of(self.terms.leaf(
            leaf,
            Summary {
                is_condition,
                ..Summary::default()
            },
        ))
    }

    /// The leaf of the graph that `value` is, if it is no more than that.
    pub(super) fn as_leaf(&self, value: Value) -> Option<Leaf> {
        let Value::Varying(term) = value else {
            return None;
        };
        if let Node::Leaf(leaf) = self.terms.graph[term.id] {
            Some(leaf)
        } else {
            None
        }
    }

    /// Applies `op` to operands of the right types, now if they are all constant.
    pub(super) fn apply(&mut self, op: Op, operands: &[Value], span: Span) -> Outcome<Value> {
        if let Some(folded) = fold(op, operands) {
            return Ok(folded);
        }
        self.budget.operation(span)?;
        let mut ids = [NodeId(0); MAX_OPERANDS];
        let (mut set, mut window) = (None, WindowId::default());
        let known = self.terms.size();
        for (id, &operand) in ids.iter_mut().zip(operands) {
            let term = self.term(operand);
            if let Some((one, other)) = set.zip(term.set).filter(|(one, other)| one != other) {
                let [one, other] = [one, other].map(|set: u32| self.names.point_sets[set as usize]);
                return Diagnostic::error(
                    span,
                    format!("this mixes values at the points `{one}` and `{other}`"),
                )
                .label("two point sets")
                .into();
            }
            (*id, set, window) = (
                term.id,
                set.or(term.set),
                self.terms.intersect(window, term.window),
            );
        }
        let id = self.terms.add(Node::Apply(op, ids));
        self.budget
            .work(NODE_WORK * (self.terms.size() - known), span)?;
        Ok(Value::Varying(Term { id, set, window }))
    }

    /// Keeps later operations from being fused with the last one of `value`.
    pub(super) fn hold(&mut self, value: Value) -> Value {
        match value {
            Value::Varying(term) if matches!(self.terms.graph[term.id], Node::Apply(..)) => {
                Value::Varying(Term {
                    id: self.terms.add(Node::Hold(term.id)),
                    ..term
                })
            }
            Value::List { index, .. } => Value::List { index, held: true },
            _ => value,
        }
    }

    /// A product in its own parentheses is rounded before anything is added to it.
    pub(super) fn parenthesized(&mut self, value: Value) -> Value {
        let is_product = |term: Term| {
            matches!(
                self.terms.graph[term.id],
                Node::Apply(Op::Mul | Op::Div | Op::Call(Function::Power), _)
            )
        };
        match value {
            Value::Varying(term) if !is_product(term) => value,
            _ => self.hold(value),
        }
    }

    /// Warns if `value`, which is about to be rounded to the precision in use, is a constant that this loses.
    pub(super) fn warn_if_lost(&mut self, value: Value, span: Span) {
        let (Precision::F32, Value::Number(number)) = (self.precision, value) else {
            return;
        };
        let becomes = match number as f32 {
            0.0 if number != 0.0 => "0",
            rounded if rounded.is_infinite() && number.is_finite() => "infinite",
            _ => return,
        };
        self.warnings.entry(span).or_insert_with(|| {
            Diagnostic::warning(span, format!("this constant becomes {becomes} in f32"))
                .label(format!("this is {}", show(number)))
                .help("f32 holds 1.2e-38 to 3.4e38: change the units, combine the constants first, or use `precision f64`")
        });
    }
}

fn fold(op: Op, operands: &[Value]) -> Option<Value> {
    let mut numbers = [0.0; MAX_OPERANDS];
    for (number, operand) in numbers.iter_mut().zip(operands) {
        *number = match *operand {
            Value::Number(number) => number,
            Value::Truth(truth) => f64::from_bits(bits(truth)),
            Value::Varying(_) | Value::List { .. } | Value::Callee(_) => return None,
        };
    }
    let result = op.apply(&numbers[..operands.len()]);
    let is_condition = is_comparison(op) || matches!(operands.last(), Some(Value::Truth(_)));
    Some(if is_condition {
        Value::Truth(result.to_bits() != 0)
    } else {
        Value::Number(result)
    })
}
