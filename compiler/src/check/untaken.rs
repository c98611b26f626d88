//! Warns of a branch on a coordinate that is never taken, most often because a read in the other branch has cut the
//! edge off the statement's region.

use std::collections::BTreeMap;

use super::checker::Checker;
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Graph, Leaf, Node, NodeId, Op, Operation, Statement};
use crate::region::{Axis, Region, by_axis};

/// A condition with more nodes than this is not examined.
const MAX_CONDITION_NODES: usize = 100;

/// A box round the points at which a node is computed, and the first statement that computes it.
#[derive(Clone, Copy)]
struct Use {
    region: Region,
    statement: usize,
}

impl Checker<'_> {
    /// An `if` in a function or a loop gets a warning only if all its copies go the same way.
    pub(super) fn untaken_branches(&self) -> Vec<Diagnostic> {
        if self.choices.is_empty() {
            return Vec::new();
        }
        let (graph, uses) = (&self.terms.graph, self.uses());
        let mut verdicts = BTreeMap::new();
        for choice in &self.choices {
            let Some(used) = uses[choice.select.index()] else {
                continue;
            };
            let condition = graph[choice.select].operands()[0];
            let outcome = decided(graph, condition, used.region);
            let (common, ..) = verdicts
                .entry(choice.condition)
                .or_insert((outcome, condition, used));
            *common = common.filter(|_| *common == outcome);
        }
        let warn = |(span, (outcome, condition, used)): (_, (Option<_>, _, _))| {
            self.untaken(span, condition, outcome?, used)
        };
        verdicts.into_iter().filter_map(warn).collect()
    }

    fn uses(&self) -> Vec<Option<Use>> {
        let nodes = self.terms.graph.nodes();
        let mut uses: Vec<Option<Use>> = vec![None; nodes.len()];
        let add = |known: &mut Option<Use>, new: Use| {
            let old = known.unwrap_or(new);
            *known = Some(Use {
                region: old.region.hull(&new.region),
                statement: old.statement.min(new.statement),
            });
        };
        for (statement, operation) in self.statements.iter().enumerate() {
            let Some(operation) = operation.as_ref().and_then(Statement::operation) else {
                continue;
            };
            let region = operation.region().unwrap_or(Region::of_size(self.widest));
            add(
                &mut uses[operation.value().index()],
                Use { region, statement },
            );
        }
        for (index, node) in nodes.iter().enumerate().rev() {
            let Some(mut used) = uses[index] else {
                continue;
            };
            if let Node::Shift(_, offsets) = node {
                used.region = offsets.reach(&used.region);
            }
            node.operands()
                .iter()
                .for_each(|operand| add(&mut uses[operand.index()], used));
        }
        uses
    }

    /// `None` if the whole grid has no point for the branch either, as when a small grid cuts off an obstacle.
    fn untaken(
        &self,
        span: Span,
        condition: NodeId,
        outcome: bool,
        used: Use,
    ) -> Option<Diagnostic> {
        let graph = &self.terms.graph;
        let may_differ = |region: Region| {
            !region.is_empty() && decided(graph, condition, region) != Some(outcome)
        };
        let operation = self.statements[used.statement].as_ref()?.operation()?;
        let (grid, inner) = (self.whole_of(operation)?, used.region);
        let widened = |axis: Axis, lo: i64, hi: i64| {
            let mut slab = grid;
            (slab.lo[axis], slab.hi[axis]) = (lo, hi);
            may_differ(slab).then_some((axis, lo, hi))
        };
        let axes = || self.grid.axes.iter().copied();
        let cut_off = |axis| {
            widened(axis, 0, inner.lo[axis])
                .or_else(|| widened(axis, inner.hi[axis], grid.hi[axis]))
        };
        let one_past = |axis| widened(axis, grid.hi[axis], grid.hi[axis] + 1);

        let (axis, help) = if let Some((axis, lo, hi)) = axes().find_map(cut_off) {
            let place = self.spelt_range(axis, lo, hi, grid.hi[axis]);
            let advice = match operation.target() {
                Some(field) => format!(
                    "a statement of their own: `{}[{place}] = ...`",
                    self.fields[field].name
                ),
                None => format!("a reduction of their own, with `[{place}]`"),
            };
            (
                axis,
                format!(
                    "a region shrinks by the reads of both branches; give the other points {advice}"
                ),
            )
        } else if let Node::Apply(Op::Equal, _) = graph[condition] {
            let (axis, ..) = axes().find_map(one_past)?;
            (
                axis,
                format!(
                    "the last point is `{} = {} - 1`",
                    self.grid.name(axis),
                    self.spelt_size(axis, grid.hi[axis])
                ),
            )
        } else {
            return None;
        };
        let (name, first, last) = (self.grid.name(axis), inner.lo[axis], inner.hi[axis] - 1);
        let branch = if outcome { "else" } else { "then" };
        let warning = Diagnostic::warning(
            span,
            format!("the `{branch}` branch is never taken in the statement's region"),
        );
        Some(
            warning
                .label(format!(
                    "always {outcome} where `{name}` runs from {first} to {last}"
                ))
                .help(help),
        )
    }

    /// The points that an operation would cover if all its reads were possible. `None` if its parts differ in scale.
    fn whole_of(&self, operation: &Operation) -> Option<Region> {
        let summary =
            Some(self.terms.summary(operation.value())).filter(|summary| !summary.scales)?;
        let own = by_axis(|axis| summary.along[axis].size.0.unwrap_or(self.grid.size[axis]));
        Some(Region::of_size(
            operation
                .target()
                .map_or(own, |field| self.fields[field].size),
        ))
    }

    fn spelt_size(&self, axis: Axis, size: i64) -> String {
        if size == self.grid.size[axis] {
            format!("n{}", self.grid.name(axis))
        } else {
            size.to_string()
        }
    }

    /// A range at one end of an axis of `size` points, as a user would write it.
    fn spelt_range(&self, axis: Axis, lo: i64, hi: i64, size: i64) -> String {
        let name = self.grid.name(axis);
        match (lo, hi - lo) {
            (0, 1) => format!("{name} = 0"),
            (0, count) => format!("{name} = 0..{count}"),
            (_, 1) if size != self.grid.size[axis] => format!("{name} = {lo}"),
            _ if size != self.grid.size[axis] => format!("{name} = {lo}..{hi}"),
            (_, 1) => format!("{name} = n{name}-1"),
            (_, count) => format!("{name} = n{name}-{count}..n{name}"),
        }
    }
}

/// What `condition` is all over `region`, if its coordinates and constants settle that.
fn decided(graph: &Graph, condition: NodeId, region: Region) -> Option<bool> {
    let [least, most] = bounds(graph, condition, region, &mut { MAX_CONDITION_NODES })?;
    (least == most).then_some(least != 0.0)
}

/// The least and the greatest value of a node over `region`, with 0 and 1 for a condition.
fn bounds(graph: &Graph, id: NodeId, region: Region, fuel: &mut usize) -> Option<[f64; 2]> {
    *fuel = fuel.checked_sub(1)?;
    let (op, operands) = match graph[id] {
        Node::Leaf(Leaf::Number(bits)) => {
            return Some([f64::from_bits(bits); 2]).filter(|[n, _]| n.is_finite());
        }
        Node::Leaf(Leaf::Bits(bits)) => return Some([f64::from(bits != 0); 2]),
        Node::Leaf(Leaf::Coordinate(axis)) => {
            return Some([region.lo[axis], region.hi[axis] - 1].map(|at| at as f64));
        }
        Node::Leaf(_) => return None,
        Node::Hold(operand) => return bounds(graph, operand, region, fuel),
        Node::Shift(operand, offsets) => {
            return bounds(graph, operand, offsets.reach(&region), fuel);
        }
        Node::Apply(op, _) => (op, graph[id].operands()),
    };
    let mut of = |operand: usize| bounds(graph, operands[operand], region, fuel);
    let truth = |always: bool, ever: bool| [f64::from(always), f64::from(ever)];
    if let Op::And | Op::Or | Op::Xor = op {
        let [a, b] =
            [0, 1].map(|operand| of(operand).unwrap_or([0.0, 1.0]).map(|bound| bound != 0.0));
        return Some(match op {
            Op::And => truth(a[0] && b[0], a[1] && b[1]),
            Op::Or => truth(a[0] || b[0], a[1] || b[1]),
            _ if a[0] == a[1] && b[0] == b[1] => truth(a != b, a != b),
            _ => truth(false, true),
        });
    }
    let a = of(0)?;
    let b = if operands.len() == 2 { of(1)? } else { a };
    let (same, meet) = (a[0] == b[1] && a[1] == b[0], a[0] <= b[1] && b[0] <= a[1]);
    let found = match op {
        Op::Neg => [-a[1], -a[0]],
        Op::Abs => [a[0].max(-a[1]).max(0.0), a[1].max(-a[0])],
        Op::Add => [a[0] + b[0], a[1] + b[1]],
        Op::Sub => [a[0] - b[1], a[1] - b[0]],
        Op::Mul => {
            let corners = [a[0] * b[0], a[0] * b[1], a[1] * b[0], a[1] * b[1]];
            [
                corners.into_iter().reduce(f64::min)?,
                corners.into_iter().reduce(f64::max)?,
            ]
        }
        Op::Less => truth(a[1] < b[0], a[0] < b[1]),
        Op::LessEqual => truth(a[1] <= b[0], a[0] <= b[1]),
        Op::Equal => truth(same, meet),
        Op::NotEqual => truth(!meet, !same),
        _ => return None,
    };
    found.iter().all(|bound| bound.is_finite()).then_some(found)
}
