//! What an expression evaluates to at compile time.

use super::restriction::RestrictionId;
use crate::check::names::Callee;
use crate::diagnostic::Span;
use crate::points::ROUNDING_SLACK;
use crate::program::{NodeId, PointSetId};

#[derive(Clone, Copy, Debug)]
pub enum Value {
    Number(f64),
    Truth(bool),
    /// A number or a condition that is known only at run time. An axis is its coordinate, and a point set its index.
    Varying(GraphTerm),
    Complex {
        /// Of its parts, in the `TermGraph`.
        index: u32,
        is_constant: bool,
    },
    List {
        /// Into the `Lists`.
        index: u32,
        /// Whether it went through a `let`, so that each item is held when it is taken out.
        is_held: bool,
    },
    /// A function or a procedure that is an argument.
    Callee(Callee),
}

/// The real and the imaginary part of a number. Each is a real number, and only both together have all its reads.
pub type Parts = [Value; 2];

impl Value {
    pub fn is_complex(self) -> bool {
        matches!(self, Value::Complex { .. })
    }
    pub fn as_term(self) -> Option<GraphTerm> {
        match self {
            Value::Varying(term) => Some(term),
            _ => None,
        }
    }

    /// This value, written at `span`.
    pub fn at(self, span: Span) -> SpannedValue {
        SpannedValue { value: self, span }
    }
}

/// A value, with where it is written for the sake of errors.
#[derive(Clone, Copy)]
pub struct SpannedValue {
    pub value: Value,
    pub span: Span,
}

/// A node of the graph, with what the node alone cannot tell.
#[derive(Clone, Copy, Debug)]
pub struct GraphTerm {
    pub id: NodeId,
    set: Option<PointSetId>,
    pub restriction: RestrictionId,
}

impl GraphTerm {
    pub fn of(id: NodeId) -> GraphTerm {
        GraphTerm::new(id, None, RestrictionId::NONE)
    }

    pub fn new(id: NodeId, set: Option<PointSetId>, restriction: RestrictionId) -> GraphTerm {
        GraphTerm {
            id,
            set,
            restriction,
        }
    }

    /// Another node, with the same point set and restriction.
    pub fn with_node(self, id: NodeId) -> GraphTerm {
        GraphTerm { id, ..self }
    }

    pub fn without_set(self) -> GraphTerm {
        GraphTerm { set: None, ..self }
    }

    /// The set at whose points it has its values. The node cannot tell, because all sets share `Leaf::PointIndex`.
    pub fn point_set(self) -> Option<PointSetId> {
        self.set
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Number,
    Complex,
    Condition,
    List,
    Function,
    Procedure,
}

impl Type {
    pub fn describe(self) -> &'static str {
        match self {
            Type::Number => "a number",
            Type::Complex => "a complex number",
            Type::Condition => "a condition",
            Type::List => "a list",
            Type::Function => "a function",
            Type::Procedure => "a procedure",
        }
    }
}

/// The whole number that `number` misses only by rounding, as `0.7 / 0.1` misses 7, or else `number` itself.
pub fn snapped(number: f64) -> f64 {
    if (number - number.round()).abs() <= ROUNDING_SLACK {
        number.round()
    } else {
        number
    }
}

/// A condition as the operations of a program hold it.
pub fn truth_bits(truth: bool) -> u64 {
    if truth { u64::MAX } else { 0 }
}
