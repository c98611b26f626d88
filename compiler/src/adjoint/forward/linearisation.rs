//! A start value as far as its derivatives go: a sum of inputs, each times a partial that the forward program stores.

use crate::adjoint::builder::draft::{Renumbering, start_leaf};
use crate::program::{
    Declared, FieldId, Graph, Leaf, Lookup, Node, NodeId, Offsets, Op, ScalarId, Version,
};

pub struct Linearisation {
    /// The start value changes by their sum.
    pub(super) terms: Vec<LinearTerm>,
    /// A table or a scalar that is 1 where the start value is computed through a steep point, if it can be.
    pub steep_marks: Option<Declared>,
}

/// `partial` times the change of `input`.
pub(super) struct LinearTerm {
    pub partial: StartPartial,
    pub input: LinearInput,
}

pub(super) enum LinearInput {
    Scalar(ScalarId),
    Read(FieldId, Offsets),
    /// With its steps, which are kept like partials.
    Lookup(FieldId, Lookup, Vec<StartPartial>),
}

#[derive(Clone, Copy)]
pub(super) enum StartPartial {
    Constant(f64),
    /// In this table or scalar.
    Stored(Declared),
    /// The table holds the root of the partial's magnitude, with its sign. An f32 then has twice the range.
    StoredAsRoot(Declared),
}

impl StartPartial {
    /// The number, or a read of what is stored.
    fn node(self, graph: &mut Graph) -> NodeId {
        match self {
            StartPartial::Constant(number) => graph.number(number),
            StartPartial::Stored(stored) | StartPartial::StoredAsRoot(stored) => {
                graph.leaf(start_leaf(stored))
            }
        }
    }

    fn renumber(&mut self, renumbering: &Renumbering) {
        if let StartPartial::Stored(stored) | StartPartial::StoredAsRoot(stored) = self {
            *stored = renumbering.of(*stored);
        }
    }
}

impl LinearInput {
    fn node(&self, graph: &mut Graph) -> NodeId {
        match self {
            LinearInput::Scalar(scalar) => graph.leaf(Leaf::Scalar(*scalar)),
            LinearInput::Read(field, offsets) => {
                let read = graph.read(Version::at_start(*field));
                graph.shifted(read, *offsets)
            }
            LinearInput::Lookup(field, lookup, steps) => {
                let read = graph.read(Version::at_start(*field));
                let steps: Vec<_> = steps.iter().map(|steps| steps.node(graph)).collect();
                graph.add(Node::lookup(*lookup, read, &steps))
            }
        }
    }
}

impl Linearisation {
    /// An expression with the same derivatives as the start value.
    pub fn expression(&self, graph: &mut Graph) -> NodeId {
        let mut terms = Vec::new();
        for term in &self.terms {
            let mut input = term.input.node(graph);
            let factor = term.partial.node(graph);
            if let StartPartial::StoredAsRoot(_) = term.partial {
                let magnitude = graph.apply(Op::Abs, &[factor]);
                input = graph.times(magnitude, input);
            }
            terms.push(graph.times(factor, input));
        }
        graph.sum(&terms)
    }

    /// The inputs are of the original's state, and so keep their numbers.
    pub(super) fn renumber(&mut self, renumbering: &Renumbering) {
        if let Some(marks) = &mut self.steep_marks {
            *marks = renumbering.of(*marks);
        }
        for term in &mut self.terms {
            term.partial.renumber(renumbering);
            if let LinearInput::Lookup(_, _, steps) = &mut term.input {
                for steps in steps {
                    steps.renumber(renumbering);
                }
            }
        }
    }
}
