//! From the grid to single numbers: reductions, samples, and the formulas that combine them in f64.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use stencilc_grammar::ast::{Expr, Name};

use super::budget::NODE_WORK;
use super::checker::{Checker, Context};
use super::coverage::depends_on_the_pass;
use super::failure::Outcome;
use super::progress::Gather;
use super::reach::Window;
use super::terms::Summary;
use super::value::{Term, Type, Value};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Formula, Leaf, Node, NodeId, Op, Operation, Reduction};
use crate::region::{Axis, Region, by_axis};

impl Checker<'_> {
    /// Gives the result and the number of points.
    pub(super) fn reduce(
        &mut self,
        reduction: Reduction,
        name: Name<'_>,
        of: &Expr<'_>,
        span: Span,
    ) -> Outcome<(Value, f64)> {
        let value = self.evaluate(of)?;
        if self.type_of(value) == Type::List {
            let series = if reduction == Reduction::Sum {
                "sum"
            } else {
                name.text
            };
            return Diagnostic::error(
                of.span,
                format!("`{name}` with one argument reduces over the grid, not over a list"),
            )
            .label("this is a list")
            .help(format!(
                "combine its items with `{series}(f[q] for q in 0..len(f))`"
            ))
            .into();
        }
        self.outside_along("a reduction", span)?;
        let misplaced = |message, help| {
            Diagnostic::error(span, message)
                .label("a reduction")
                .help(help)
                .into()
        };
        match self.context {
            Context::Constant => {
                let message = format!("`{name}` over the grid is not a constant");
                return misplaced(message, "keep it in a `scalar`");
            }
            Context::Until => {
                let message =
                    format!("the `until` below the step cannot take `{name}` over the grid");
                return misplaced(
                    message,
                    "take it in the step, with a `record` or into a `scalar`, and test that",
                );
            }
            Context::Shape { .. } => return Ok((self.unknown_number(), 1.0)),
            Context::Start | Context::Step | Context::Record { .. } => {}
        }
        let value = self.expect(Type::Number, value, of.span)?;
        self.warn_if_lost(value, of.span);
        let term = self.term(value);
        self.on_points(None, term, of.span)?;
        let region = self.reduced_region(term, span)?;
        Ok((
            self.take_reduction(reduction, region, term.id, span)?,
            region.volume(),
        ))
    }

    /// An axis along which `term` does not vary counts once.
    fn reduced_region(&mut self, term: Term, span: Span) -> Outcome<Region> {
        let size = self.size_of(Value::Varying(term), span)?;
        let (summary, window) = (self.terms.summary(term.id), self.terms.window(term.window));
        let varies =
            |axis: Axis| summary.along[axis].varies() || summary.random || window.limits(axis);
        let always = |axis: Axis| summary.along[axis].always_varies || window.limits(axis);
        if summary.counter
            && self
                .grid
                .axes
                .iter()
                .any(|&axis| varies(axis) != always(axis))
        {
            return depends_on_the_pass(span);
        }
        let anchor = by_axis(|axis| summary.anchor[axis].clamp(0, self.grid.size[axis] - 1));
        let ranges = by_axis(|axis| (!varies(axis)).then(|| anchor[axis]..anchor[axis] + 1));
        self.covered(
            term,
            &Window {
                ranges,
                ..Window::OPEN
            },
            size,
            span,
        )
    }

    fn take_reduction(
        &mut self,
        reduction: Reduction,
        region: Region,
        value: NodeId,
        span: Span,
    ) -> Outcome<Value> {
        let leaf = match self.context {
            Context::Start => {
                Leaf::Scalar(self.reduce_at_start(reduction, region, value, span)? as u32)
            }
            _ => self.take(Gather::Reduce(reduction, region, value), span)?,
        };
        Ok(self.leaf(leaf, Summary::of_number_in_f64(), None))
    }

    pub(super) fn sample(&mut self, value: Value, set: u32, span: Span) -> Outcome<Value> {
        if !matches!(self.context, Context::Record { .. }) {
            return Diagnostic::error(span, "values at a point set may be read only in a `record`")
                .label("a sample")
                .help("on the right of `u[@p] += ...`, plain `u` is the value at the receiving grid point")
                .into();
        }
        let value = self.expect(Type::Number, value, span)?;
        let term = self.term(value);
        if self.terms.summary(term.id).sampled {
            return Diagnostic::error(span, "a sample cannot hold another")
                .label("this already holds one")
                .help("combine them outside, as in `u[@p] * v[@p]`")
                .into();
        }
        let size = self.size_of(value, span)?;
        let (value, within) = self.at_points(set, term, size, span)?;
        let leaf = self.take(Gather::Sample(set, within, value), span)?;
        Ok(self.leaf(
            leaf,
            Summary {
                sampled: true,
                per_point: true,
                ..Summary::of_number_in_f64()
            },
            Some(set),
        ))
    }

    /// Emits the statement, unless one has done the same. If nothing uses its result, it is dropped in the end.
    fn take(&mut self, gather: Gather, span: Span) -> Outcome<Leaf> {
        self.budget.operation(span)?;
        let every = if let Context::Record { every } = self.context {
            every
        } else {
            1
        };
        if let Some(&known) = [1, every]
            .iter()
            .find_map(|&every| self.gathers.statements.get(&(gather, every)))
        {
            return Ok(Leaf::Result(known as u32));
        }
        let operation = match gather {
            Gather::Reduce(reduction, region, value) => Operation::Reduce {
                reduction,
                region,
                value,
                every,
            },
            Gather::Sample(set, within, value) => Operation::Sample {
                set: set as usize,
                within,
                value,
                every,
            },
        };
        let statement = self.emit_operation(operation, span)?;
        self.gathers.statements.insert((gather, every), statement);
        self.gathers.in_order.push((gather, every));
        Ok(Leaf::Result(statement as u32))
    }

    /// Takes a value that is the same all over the grid, as the maximum over one point.
    pub(super) fn probe(&mut self, id: NodeId, span: Span) -> Outcome<Value> {
        let is_condition = self.terms.summary(id).is_condition;
        let mut value = Value::Varying(Term::of(id));
        if is_condition {
            value = self.apply(
                Op::Select,
                &[value, Value::Number(1.0), Value::Number(0.0)],
                span,
            )?;
        }
        let term = self.term(value);
        let region = self.reduced_region(term, span)?;
        let result = self.take_reduction(Reduction::Max, region, term.id, span)?;
        if is_condition {
            self.apply(Op::NotEqual, &[result, Value::Number(0.0)], span)
        } else {
            Ok(result)
        }
    }

    /// Whether a node that does not vary over the grid is computed there, in the precision of the fields.
    pub(super) fn needs_probe(&self, id: NodeId) -> bool {
        let summary = self.terms.summary(id);
        let joins_f64 = summary.gathered && !matches!(self.terms.graph[id], Node::Shift(..));
        (summary.fields || summary.shifts) && !summary.per_point && !joins_f64
    }

    /// The first axis along which `term` varies.
    pub(super) fn free_axis(&self, term: Term) -> Option<Axis> {
        let (summary, window) = (self.terms.summary(term.id), self.terms.window(term.window));
        self.grid
            .axes
            .iter()
            .copied()
            .find(|&axis| summary.along[axis].varies() || summary.random || window.limits(axis))
    }

    /// The formula of a value that must be the same at every point. `what` names its role.
    pub(super) fn uniform(
        &mut self,
        value: Value,
        span: Span,
        what: &str,
        help: &str,
    ) -> Outcome<Formula> {
        let term = self.term(value);
        self.on_points(None, term, span)?;
        if let Some(axis) = self.free_axis(term) {
            return Diagnostic::error(span, format!("{what} must be the same at every point"))
                .label(format!(
                    "this has a value at every `{}`",
                    self.grid.name(axis)
                ))
                .help(help)
                .into();
        }
        self.formula(term, span)
    }

    /// Takes each part of `root` that reads the grid, and gives the formula that joins them. `root` has no free axis.
    pub(super) fn formula(&mut self, root: Term, span: Span) -> Outcome<Formula> {
        let mut outer = BTreeSet::from([root.id]);
        let mut unvisited = vec![root.id];
        while let Some(id) = unvisited.pop() {
            // Any number of formulas may copy one large `let`.
            self.budget.work(NODE_WORK, span)?;
            if !self.needs_probe(id) {
                unvisited.extend(
                    self.terms.graph[id]
                        .operands()
                        .iter()
                        .filter(|&&operand| outer.insert(operand)),
                );
            }
        }
        // What is left of the grid here also depends on the point set, so it cannot be taken once for all points.
        let reads_grid = |id: NodeId| {
            matches!(
                self.terms.graph[id],
                Node::Leaf(Leaf::Read(_)) | Node::Shift(..)
            )
        };
        if outer
            .iter()
            .any(|&id| reads_grid(id) && !self.needs_probe(id))
        {
            self.on_points(None, root, span)?;
        }

        let mut moved = FxHashMap::default();
        for id in outer {
            let copy = match self.terms.graph[id] {
                _ if self.needs_probe(id) => {
                    self.probe(id, span).map(|value| self.term(value).id)?
                }
                Node::Leaf(_) => id,
                Node::Hold(operand) => moved[&operand],
                node => self.terms.add(node.map_operands(|operand| moved[&operand])),
            };
            moved.insert(id, copy);
        }
        Ok(Formula::extract(&self.terms.graph, moved[&root.id]))
    }
}
