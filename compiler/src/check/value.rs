//! What an expression evaluates to at compile time.

use super::names::Callee;
use super::terms::WindowId;
use crate::points::ROUNDING_SLACK;
use crate::program::NodeId;

#[derive(Clone, Copy, Debug)]
pub enum Value {
    Number(f64),
    Truth(bool),
    /// A number or a condition that is known only at run time. An axis is its coordinate, and a point set its index.
    Varying(Term),
    /// `held` says that its items went through a `let`.
    List {
        index: u32,
        held: bool,
    },
    /// A function or a procedure that is an argument.
    Callee(Callee),
}

#[derive(Clone, Copy, Debug)]
pub struct Term {
    pub id: NodeId,
    /// The point set that it has a value for each point of. The node cannot tell: all sets share `Leaf::PointIndex`.
    pub set: Option<u32>,
    /// Where its ranges let it be read. They leave no trace in the graph, only in the regions of statements.
    pub window: WindowId,
}

impl Term {
    pub fn of(id: NodeId) -> Term {
        Term {
            id,
            set: None,
            window: WindowId::default(),
        }
    }
}

pub struct List {
    pub items: Box<[Value]>,
    pub is_constant: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Number,
    Condition,
    List,
    Function,
    Procedure,
}

impl Type {
    pub fn describe(self) -> &'static str {
        match self {
            Type::Number => "a number",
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
