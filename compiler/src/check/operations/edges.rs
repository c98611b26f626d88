//! What an expression gives beyond the ends of an axis, as its reads decide.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::check::draft::ProgramDraft;
use crate::check::errors::CheckResult;
use crate::check::values::{AxisSummary, Deferred, IndexAxis, IndexInterval};
use crate::diagnostic::Span;
use crate::program::{Boundary, DataAxis, Field, Leaf, Mode, Node, NodeId, Version};

/// The leaves through which `root` varies along an axis, and the deferred values on the way to them.
fn leaves_along(
    draft: &mut ProgramDraft,
    root: NodeId,
    axis: IndexAxis,
    span: Span,
) -> CheckResult<Vec<NodeId>> {
    let terms = &draft.terms;
    let mut leaves = Vec::new();
    let mut seen = FxHashSet::default();
    let mut unvisited = vec![root];
    while let Some(id) = unvisited.pop() {
        if !terms.summary(id).depends_on(axis) || !seen.insert(id) {
            continue;
        }
        if let Node::Leaf(_) = terms.node(id) {
            leaves.push(id);
        }
        match terms.as_deferred(id) {
            Some(deferred) => unvisited.extend(deferred.parts_along(axis)),
            None => unvisited.extend(terms.node(id).operands()),
        }
    }
    draft.budget.work(seen.len(), span)?;
    Ok(leaves)
}

pub fn indices_of(field: &Field, axis: IndexAxis) -> Range<i64> {
    match axis {
        IndexAxis::Grid(axis) => field.span.along(axis),
        IndexAxis::Data(axis) => 0..axis.size.into(),
    }
}

/// The indices of a data axis at which all the reads of a node are possible.
pub fn possible_along(
    draft: &mut ProgramDraft,
    root: NodeId,
    axis: DataAxis,
    span: Span,
) -> CheckResult<IndexInterval> {
    let mut possible = IndexInterval::ALL;
    for leaf in leaves_along(draft, root, IndexAxis::Data(axis), span)? {
        if let Node::Leaf(Leaf::Read(version)) = draft.terms.node(leaf) {
            let boundary = draft.boundary_of(version, IndexAxis::Data(axis));
            possible =
                possible.intersect(AxisSummary::of_read(boundary, 0..axis.size.into()).possible());
        }
    }
    Ok(possible)
}

/// The boundary with which a field that holds `root` on `indices` gives the same as `root` beyond them. An end has no
/// mode where there is no such one.
pub fn inherited_boundary(
    draft: &mut ProgramDraft,
    root: NodeId,
    axis: IndexAxis,
    indices: Range<i64>,
    span: Span,
) -> CheckResult<Boundary> {
    let summary = *draft.terms.summary(root);
    if summary.has_random || summary.has_scale {
        return Ok(Boundary::NONE);
    }
    let mut is_shifted = match axis {
        IndexAxis::Grid(axis) => summary.along[axis]
            .reach
            .is_some_and(|reach| !reach.stays()),
        IndexAxis::Data(_) => false,
    };
    let mut boundaries = Vec::new();
    for leaf in leaves_along(draft, root, axis, span)? {
        match (draft.terms.node(leaf), draft.terms.as_deferred(leaf)) {
            (_, Some(deferred)) => is_shifted |= matches!(deferred, Deferred::FarShift { .. }),
            (Node::Leaf(Leaf::Read(version)), _)
                if indices_of(draft.field_of(version), axis) == indices
                    && draft.factor_of(version, axis).is_none() =>
            {
                boundaries.push(draft.boundary_of(version, axis));
            }
            _ => return Ok(Boundary::NONE),
        }
    }

    let at_end = |end: fn(Boundary) -> Option<Mode>| {
        let first = end(*boundaries.first()?)?;
        let is_common = boundaries.iter().all(|&other| end(other) == Some(first));
        match first {
            Mode::Periodic => is_common.then_some(first),
            Mode::Nearest | Mode::Reflect | Mode::Mirror => {
                (is_common && !is_shifted).then_some(first)
            }
            Mode::Constant(_) if !summary.has_shift => {
                let beyond = |version| match end(draft.boundary_of(version, axis)) {
                    Some(Mode::Constant(value)) => {
                        Some(draft.field_of(version).element.round(value))
                    }
                    _ => None,
                };
                constant_value(draft, root, beyond).map(Mode::Constant)
            }
            Mode::Constant(_) | Mode::OddReflect(_) | Mode::OddMirror(_) => None,
        }
    };
    Ok(Boundary {
        low: at_end(|boundary| boundary.low),
        high: at_end(|boundary| boundary.high),
    })
}

/// What `root` is where its reads give these constants, if it has no other input.
fn constant_value(
    draft: &ProgramDraft,
    root: NodeId,
    read: impl Fn(Version) -> Option<f64>,
) -> Option<f64> {
    let mut values: FxHashMap<NodeId, f64> = FxHashMap::default();
    for id in draft.terms.graph().below(root) {
        let value = match draft.terms.node(id) {
            Node::Leaf(Leaf::Number(bits) | Leaf::Bits(bits)) => f64::from_bits(bits),
            Node::Leaf(Leaf::Read(version)) => read(version)?,
            Node::Hold(operand) => values[&operand],
            node @ Node::Apply(op, _) => {
                let operands: Vec<f64> = node
                    .operands()
                    .iter()
                    .map(|operand| values[operand])
                    .collect();
                op.apply(&operands)
            }
            Node::Leaf(_) | Node::Shift(..) | Node::Lookup(..) => return None,
        };
        values.insert(id, value);
    }
    Some(values[&root])
}
