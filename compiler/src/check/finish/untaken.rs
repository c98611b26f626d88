//! Warns of a branch on a coordinate that is never taken, most often because a read in the other branch has cut the
//! edge off the statement's region. So it is in `u = if x == 0 then 1 else u[x-1]`, which starts at `x = 1`.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::check::draft::{ProgramDraft, StatementNumber};
use crate::check::operations::bounds::bounds_of;
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Grid, Layers, Node, NodeId, Op, Operation, Statement};
use crate::region::{Axis, Region, by_axis};

#[derive(Clone, Copy)]
struct NodeUse {
    /// A box round the points at which the node is computed.
    region: Region,
    /// The first that computes it.
    statement: StatementNumber,
}

/// The copies that calls and loops make of one `if` in the source.
struct Copies {
    /// What all their conditions always are. `None` if they differ, or one is not decided.
    truth: Option<bool>,
    first_condition: NodeId,
    first_use: NodeUse,
}

/// An `if` in a function or a loop gets a warning only if all its copies go the same way.
pub fn warn_of_untaken_branches(draft: &mut ProgramDraft) {
    if draft.step.choices().is_empty() {
        return;
    }
    let graph = draft.terms.graph();
    let uses = uses_by_node(draft);
    let mut by_span = BTreeMap::new();
    for choice in draft.step.choices() {
        let Some(used) = uses[choice.select.index()] else {
            continue;
        };
        let condition = graph[choice.select].operands()[0];
        let truth = decide(draft, condition, used.region);
        let copies = by_span.entry(choice.condition).or_insert(Copies {
            truth,
            first_condition: condition,
            first_use: used,
        });
        if copies.truth != truth {
            copies.truth = None;
        }
    }
    for (span, copies) in by_span {
        if let Some(warning) = untaken_warning(draft, span, &copies) {
            draft.log.warn(span, warning);
        }
    }
}

/// What `condition` is all over `region`, if that is known.
fn decide(draft: &ProgramDraft, condition: NodeId, region: Region) -> Option<bool> {
    bounds_of(draft, condition, region, Layers::default(), None).truth()
}

/// `None` for a node that no statement computes.
fn uses_by_node(draft: &ProgramDraft) -> Vec<Option<NodeUse>> {
    let nodes = draft.terms.graph().nodes();
    let mut uses = vec![None; nodes.len()];
    for (number, statement) in draft.step.statements().iter().enumerate() {
        let Some(operation) = statement.as_ref().and_then(Statement::operation) else {
            continue;
        };
        let used = NodeUse {
            region: operation
                .region()
                .unwrap_or(Region::of_size(draft.fields.widest())),
            statement: number,
        };
        add_use(&mut uses[operation.value().index()], used);
    }
    for (index, node) in nodes.iter().enumerate().rev() {
        let Some(mut used) = uses[index] else {
            continue;
        };
        if let Node::Shift(_, offsets) = node {
            used.region = offsets.reach(&used.region);
        }
        for operand in node.operands() {
            add_use(&mut uses[operand.index()], used);
        }
    }
    uses
}

fn add_use(known: &mut Option<NodeUse>, new: NodeUse) {
    let old = known.unwrap_or(new);
    *known = Some(NodeUse {
        region: old.region.hull(&new.region),
        statement: old.statement.min(new.statement),
    });
}

/// `None` if the whole grid has no point for the branch either, as when a small grid cuts off an obstacle.
fn untaken_warning(draft: &ProgramDraft, span: Span, copies: &Copies) -> Option<Diagnostic> {
    let truth = copies.truth?;
    let covered = copies.first_use.region;
    let operation = draft.step.statements()[copies.first_use.statement]
        .as_ref()?
        .operation()?;
    let whole = whole_region(draft, operation)?;
    let grid = &draft.grid;
    let graph = draft.terms.graph();

    let may_be_taken_in = |axis: Axis, range: &Range<i64>| {
        let mut slice = whole;
        slice.lo[axis] = range.start;
        slice.hi[axis] = range.end;
        !slice.is_empty() && decide(draft, copies.first_condition, slice) != Some(truth)
    };
    let warning = |axis: Axis, help: String| {
        let branch = if truth { "else" } else { "then" };
        let name = grid.name(axis);
        let first = covered.lo[axis];
        let last = covered.hi[axis] - 1;
        let message = format!("the `{branch}` branch is never taken in the statement's region");
        Diagnostic::warning(span, message)
            .label(format!(
                "always {truth} where `{name}` runs from {first} to {last}"
            ))
            .help(help)
    };

    // The reads may have cut off the edge that the branch is meant for.
    for &axis in &grid.axes {
        for edge in [
            whole.lo[axis]..covered.lo[axis],
            covered.hi[axis]..whole.hi[axis],
        ] {
            if may_be_taken_in(axis, &edge) {
                let subscript = written_range(grid, axis, edge);
                return Some(warning(axis, help_for_edge(draft, operation, &subscript)));
            }
        }
    }
    // Or the condition may be `x == nx`, one past the last point.
    if let Node::Apply(Op::Equal, _) = graph[copies.first_condition] {
        for &axis in &grid.axes {
            let size = whole.hi[axis];
            if may_be_taken_in(axis, &(size..size + 1)) {
                let size = written_size(grid, axis, size);
                let help = format!("the last point is `{} = {size} - 1`", grid.name(axis));
                return Some(warning(axis, help));
            }
        }
    }
    None
}

fn help_for_edge(draft: &ProgramDraft, operation: &Operation, subscript: &str) -> String {
    let advice = match operation.target() {
        Some(field) => format!(
            "a statement of their own: `{}[{subscript}] = ...`",
            draft.fields[field].name
        ),
        None => format!("a reduction of their own, with `[{subscript}]`"),
    };
    format!("a region shrinks by the reads of both branches; give the other points {advice}")
}

/// The points that an operation would cover if all its reads were possible. `None` if its parts differ in scale.
fn whole_region(draft: &ProgramDraft, operation: &Operation) -> Option<Region> {
    let summary = draft.terms.summary(operation.value());
    if summary.has_scale {
        return None;
    }
    if let Some(field) = operation.target() {
        return Some(draft.fields[field].span);
    }
    Some(Region::of_ranges(by_axis(|axis| {
        let given = summary.along[axis].span.indices();
        given.unwrap_or(0..draft.grid.size[axis])
    })))
}

/// As a user would write it.
fn written_size(grid: &Grid, axis: Axis, size: i64) -> String {
    if size == grid.size[axis] {
        format!("n{}", grid.name(axis))
    } else {
        size.to_string()
    }
}

/// A range at one end of an axis, as a user would write it.
fn written_range(grid: &Grid, axis: Axis, Range { start, end }: Range<i64>) -> String {
    let name = grid.name(axis);
    match (start, end - start) {
        (0, 1) => format!("{name} = 0"),
        (0, count) => format!("{name} = 0..{count}"),
        (_, 1) if end != grid.size[axis] => format!("{name} = {start}"),
        _ if end != grid.size[axis] => format!("{name} = {start}..{end}"),
        (_, 1) => format!("{name} = n{name}-1"),
        (_, count) => format!("{name} = n{name}-{count}..n{name}"),
    }
}
