//! Records, with the reductions and samples in them, and the `until` that reads them.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use stencilc_grammar::ast::{Expr, Name};

use super::budget::NODE_WORK;
use super::failure::{Failure, Outcome};
use super::terms::Summary;
use super::value::{Term, Type, Value};
use super::{Checker, Context};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Formula, Graph, Leaf, Node, NodeId, Op, Operation, Record, Reduction, Until};
use crate::region::{Region, by_axis};

/// What takes values from the grid into a record.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Gather {
    Reduce(Reduction, Region, NodeId),
    Sample(u32, NodeId),
}

/// While a record is evaluated, `Leaf::Result` is an index into these. They become statements once the record is
/// known to use them: one in an unused argument does not.
#[derive(Default)]
pub struct Gathers {
    all: Vec<Gather>,
    indices: FxHashMap<Gather, u32>,
}

impl Checker<'_> {
    pub(super) fn reduce(&mut self, reduction: Reduction, name: Name<'_>, of: &Expr<'_>, span: Span) -> Outcome<Value> {
        let value = self.evaluate(of)?;
        if self.type_of(value) == Type::List {
            return Diagnostic::error(
                of.span,
                format!("`{name}` with one argument reduces over the grid, not over a list"),
            )
            .label("this is a list")
            .help("add its items with `sum(c[i] for i in 0..n)`, or compare two with `max(c[0], c[1])`")
            .into();
        }
        if self.context != Context::Record {
            return Diagnostic::error(span, format!("`{name}` over the grid may appear only in a `record`"))
                .label("a reduction")
                .help(format!(
                    "write `record r = {name}(...)`; a record is saved or read by `until`, never by the step"
                ))
                .into();
        }
        let value = self.expect(Type::Number, value, of.span)?;
        let term = self.ungathered(value, of.span)?;
        self.on_points(None, term, of.span)?;
        let gather = self.reduction_of(reduction, term.id, span)?;
        self.gather(gather, None, span)
    }

    pub(super) fn sample(&mut self, value: Value, set: u32, span: Span) -> Outcome<Value> {
        if self.context != Context::Record {
            return Diagnostic::error(span, "values at a point set may be read only in a `record`")
                .label("a sample")
                .help("on the right of `u[@p] += ...`, plain `u` is the value at the receiving grid point")
                .into();
        }
        let value = self.expect(Type::Number, value, span)?;
        let term = self.ungathered(value, span)?;
        self.on_points(Some(set), term, span)?;
        self.gather(Gather::Sample(set, term.id), Some(set), span)
    }

    fn ungathered(&mut self, value: Value, span: Span) -> Outcome<Term> {
        let term = self.term(value);
        if self.terms.summary(term.id).gathered {
            return Diagnostic::error(span, "a reduction or a sample cannot hold another")
                .label("this already holds one")
                .help("combine them outside, as in `sum(u^2) - sum(u)^2` or `u[@p] / max(u)`")
                .into();
        }
        Ok(term)
    }

    fn reduction_of(&self, reduction: Reduction, value: NodeId, span: Span) -> Outcome<Gather> {
        let Summary { reach, anchor, .. } = self.terms.summary(value);
        let once = by_axis(|axis| reach[axis].is_none().then(|| anchor[axis]..anchor[axis] + 1));
        Ok(Gather::Reduce(reduction, self.covered(value, &once, span)?, value))
    }

    fn gather(&mut self, gather: Gather, set: Option<u32>, span: Span) -> Outcome<Value> {
        self.budget.operation(span)?;
        self.budget.work(2 * NODE_WORK, span)?;
        let Gathers { all, indices } = &mut self.gathers;
        let index = *indices.entry(gather).or_insert_with(|| {
            all.push(gather);
            all.len() as u32 - 1
        });
        Ok(self.leaf(
            Leaf::Result(index),
            Summary { gathered: true, per_point: set.is_some(), ..Summary::default() },
            set,
        ))
    }

    pub(super) fn record(&mut self, name: Name<'_>, expr: &Expr<'_>, every: Option<&Expr<'_>>) -> Outcome<Record> {
        let value = self.evaluate_as(Type::Number, expr)?;
        let every = every.map_or(Ok(1), |every| self.evaluate_at_least(1, every, "the period of a record"))? as u64;
        let term = self.term(value);
        if let Some(axis) = self.terms.summary(term.id).free_axis() {
            let axis = self.axis_name(axis);
            return Diagnostic::error(expr.span, "a record is one number a step, or one for each point of a set")
                .label(format!("this has a value at every `{axis}`"))
                .help(format!("reduce it with `sum`, `min` or `max`, fix `[{axis} = 0]`, or sample it with `[@p]`"))
                .into();
        }
        let value = self.split(term, every, expr.span)?;
        Ok(Record { name: name.text.into(), every, set: term.set.map(|set| set as usize), value })
    }

    /// Emits a statement for each part of a record that reads the grid, and gives the formula that joins them.
    fn split(&mut self, root: Term, every: u64, span: Span) -> Outcome<Formula> {
        let is_probe =
            |summary: &Summary| (summary.fields || summary.shifts) && !summary.gathered && !summary.per_point;
        let mut outer = BTreeSet::from([root.id]);
        let mut unvisited = vec![root.id];
        while let Some(id) = unvisited.pop() {
            // Any number of records may copy one large `let`.
            self.budget.work(NODE_WORK, span)?;
            if !is_probe(self.terms.summary(id)) {
                unvisited.extend(self.terms.graph[id].operands().iter().filter(|&&operand| outer.insert(operand)));
            }
        }
        // What is left of the grid here also depends on the point set, so it cannot be taken once for all points.
        let reads_grid = |id: &NodeId| matches!(self.terms.graph[*id], Node::Leaf(Leaf::Read(_)) | Node::Shift(..));
        if outer.iter().any(|id| reads_grid(id) && !is_probe(self.terms.summary(*id))) {
            self.on_points(None, root, span)?;
        }

        let mut graph = Graph::default();
        let mut moved = FxHashMap::default();
        for id in outer {
            let copy = match self.terms.graph[id] {
                _ if is_probe(self.terms.summary(id)) => self.probe(id, every, &mut graph, span)?,
                Node::Leaf(Leaf::Result(index)) => {
                    graph.leaf(self.take(self.gathers.all[index as usize], every, span)?)
                }
                Node::Hold(operand) => moved[&operand],
                node => graph.add(node.map_operands(|operand| moved[&operand])),
            };
            moved.insert(id, copy);
        }
        Ok(Formula::extract(&graph, moved[&root.id]))
    }

    /// Takes a value that is the same all over the grid, as the maximum over one point.
    fn probe(&mut self, id: NodeId, every: u64, graph: &mut Graph, span: Span) -> Outcome<NodeId> {
        let is_condition = self.terms.summary(id).is_condition;
        let mut value = Value::Varying(Term { id, set: None });
        if is_condition {
            value = self.apply(Op::Select, &[value, Value::Number(1.0), Value::Number(0.0)], span)?;
        }
        let number = self.term(value).id;
        let gather = self.reduction_of(Reduction::Max, number, span)?;
        let result = graph.leaf(self.take(gather, every, span)?);
        if !is_condition {
            return Ok(result);
        }
        let zero = graph.number(0.0);
        Ok(graph.apply(Op::NotEqual, &[result, zero]))
    }

    fn take(&mut self, gather: Gather, every: u64, span: Span) -> Outcome<Leaf> {
        let result = Leaf::Result(self.statements.len() as u32);
        let statement = match gather {
            Gather::Reduce(reduction, region, value) => Operation::Reduce { reduction, region, value, every },
            Gather::Sample(set, value) => {
                Operation::Sample { set: set as usize, within: self.grid.region(), value, every }
            }
        };
        self.emit(statement, span)?;
        Ok(result)
    }

    pub(super) fn read_record(&mut self, name: Name<'_>, index: u32) -> Outcome<Value> {
        if self.context != Context::Until {
            return Diagnostic::error(name.span, format!("`{name}` is a record, and only `until` reads a record"))
                .label("cannot be read here")
                .maybe_help((self.context == Context::Record).then_some("repeat its expression"))
                .into();
        }
        if self.records[index as usize].as_ref().ok_or(Failure::REPORTED)?.set.is_some() {
            return Diagnostic::error(
                name.span,
                format!("`{name}` has a value for each point, but `until` needs one number"),
            )
            .label("a record at a point set")
            .help("record a reduction such as `max(u)`, or one grid point such as `u[y = 1, x = 2]`")
            .into();
        }
        Ok(self.leaf(Leaf::Record(index), Summary::default(), None))
    }

    pub(super) fn until(&mut self, expr: &Expr<'_>) -> Outcome<Until> {
        let value = self.evaluate_as(Type::Condition, expr)?;
        let term = self.term(value);
        let summary = self.terms.summary(term.id);
        if summary.fields || summary.per_point || summary.coordinates.contains(&true) {
            return Diagnostic::error(expr.span, "`until` can read only records, constants and `t`")
                .label("this depends on a field, a coordinate or a point set")
                .help("take a record in the step, as in `record top = max(u)`, and test that")
                .into();
        }
        let condition = Formula::extract(&self.terms.graph, term.id);
        let named =
            condition.leaves().filter_map(|leaf| if let Leaf::Record(r) = leaf { Some(r as usize) } else { None });
        let mut records: Vec<_> = named.collect();
        records.sort_unstable();
        let periods = records.iter().filter_map(|&record| Some(self.records[record].as_ref()?.every));
        let every = periods.fold(1u64, |all, period| all.saturating_mul(period / num_integer::gcd(all, period)));
        Ok(Until { condition, records, every })
    }
}
