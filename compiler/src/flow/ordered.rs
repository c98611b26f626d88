//! Finds the ordered blocks that share a segment.
//!
//! The way down and the way up of a solve go through the cache together if no value passes between the columns of some
//! axis. So do the locals that they declare, and the statements on their first and last planes.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::program::{
    ElementType, FieldId, Leaf, Node, NodeId, Offset, Operation, Program, Statement, Version,
};
use crate::region::{AXES, Axis, X, by_axis};

/// Of one segment.
const MAX_PARTS: usize = 24;
/// A statement on no more planes than this sets an edge.
const EDGE_PLANES: i64 = 2;
/// A larger expression may have parts that are worth storing, which only other segments do.
const MAX_JOINING_NODES: usize = 48;

/// An ordered block, or an assignment beside one.
struct OrderedPart {
    statements: Range<usize>,
    /// The axes that a block goes along. `None` for an assignment.
    swept: Option<[bool; AXES]>,
    /// Each field that it assigns, with the statement.
    assigned: Vec<(FieldId, usize)>,
    /// Each version that it reads, with the axes along which it reads that at another index.
    reads: Vec<(Version, [bool; AXES])>,
}

/// The statements of each ordered segment, in order. Each ends with an ordered block.
pub fn find(program: &Program) -> Vec<Range<usize>> {
    let statements = &program.statements;
    let mut segments: Vec<Range<usize>> = Vec::new();
    let is_along = |statement: &Statement| matches!(statement, Statement::Along { .. });
    if !statements.iter().any(is_along) {
        return segments;
    }
    // Those since the last statement that can join no ordered segment. The first `joined` are the last of `segments`.
    let mut parts = Vec::new();
    let mut joined = 0;
    let mut next = 0;
    while let Some(statement) = statements.get(next) {
        let first = next;
        next += 1;
        match statement {
            Statement::Observe { .. } | Statement::Get { .. } => {}
            Statement::OnGrid(operation) if may_join_a_block(program, operation) => {
                parts.push(OrderedPart::new(program, first..next, None));
            }
            Statement::Along { axes } => {
                while !matches!(statements[next - 1], Statement::End) {
                    next += 1;
                }
                let swept = by_axis(|axis| axes.iter().any(|way| way.axis == axis));
                parts.push(OrderedPart::new(program, first..next, Some(swept)));
                if joined > 0 && go_together(program, &parts) {
                    // The last segment grows, and is pushed again below.
                    segments.pop();
                } else {
                    // A new one starts, with as many of the assignments before this block as can go with it.
                    let block = parts.len() - 1;
                    let start = (joined..block).find(|&at| go_together(program, &parts[at..]));
                    parts.drain(..start.unwrap_or(block));
                }
                joined = parts.len();
                segments.push(parts[0].statements.start..next);
            }
            _ => {
                parts.clear();
                joined = 0;
            }
        }
    }
    segments
}

/// Whether an operation is a small assignment that declares a local or sets an edge.
fn may_join_a_block(program: &Program, operation: &Operation) -> bool {
    let &Operation::Assign {
        field,
        region,
        value,
        fresh,
        ..
    } = operation
    else {
        return false;
    };
    let field = program.field(field);
    let extent = region.extent();
    let is_edge = Axis::all()
        .any(|axis| extent[axis] <= EDGE_PLANES && extent[axis] < field.span.extent()[axis]);
    (fresh || is_edge) && operation.has_kernel() && !field.is_table
        && program.graph.below(value).len() <= MAX_JOINING_NODES
        // Otherwise an inner read has to be stored, which an ordered segment cannot do.
        && program.graph.scales_compose(value, |_| true)
}

impl OrderedPart {
    fn new(
        program: &Program,
        statements: Range<usize>,
        swept: Option<[bool; AXES]>,
    ) -> OrderedPart {
        let mut assigned = Vec::new();
        let mut roots = Vec::new();
        for index in statements.clone() {
            if let Some(operation) = program.statements[index].operation() {
                assigned.extend(operation.target().map(|field| (field, index)));
                roots.push(operation.value());
            }
        }
        // For each node, the axes along which any of its users shifts it. Users come first.
        let mut shifted = FxHashMap::<NodeId, [bool; AXES]>::default();
        let mut reads = Vec::new();
        for id in program.graph.below_all(&roots).into_iter().rev() {
            let mut axes = shifted.get(&id).copied().unwrap_or_default();
            match program.graph[id] {
                Node::Leaf(Leaf::Read(version)) => reads.push((version, axes)),
                Node::Lookup(lookup, _) => {
                    axes = by_axis(|axis| axes[axis] || lookup.moves_along(axis))
                }
                Node::Shift(_, offsets) => {
                    axes = by_axis(|axis| axes[axis] || offsets.0[axis] != Offset::By(0));
                }
                _ => {}
            }
            for &operand in program.graph[id].operands() {
                let below = shifted.entry(operand).or_default();
                *below = by_axis(|axis| below[axis] || axes[axis]);
            }
        }
        OrderedPart {
            statements,
            swept,
            assigned,
            reads,
        }
    }

    /// Whether it reads a version from before it that one of `parts` may have overwritten by then.
    fn reads_overwritten(&self, program: &Program, parts: &[OrderedPart]) -> bool {
        // A block's own assignments come before its later planes.
        let until = match self.swept {
            Some(_) => self.statements.end,
            None => self.statements.start,
        };
        self.reads.iter().any(|&(version, _)| {
            let from = program.maker_of(version).map_or(0, |maker| maker + 1);
            from <= self.statements.start
                && assignments_to(program.field_of(version), parts)
                    .any(|statement| (from..until).contains(&statement))
        })
    }
}

fn assignments_to(field: FieldId, parts: &[OrderedPart]) -> impl Iterator<Item = usize> {
    let all = parts.iter().flat_map(|part| &part.assigned);
    all.filter(move |&&(assigned, _)| assigned == field)
        .map(|&(_, statement)| statement)
}

/// Whether these parts can be one segment, and gain by it.
fn go_together(program: &Program, parts: &[OrderedPart]) -> bool {
    if parts.len() > MAX_PARTS || !have_one_precision(program, parts) {
        return false;
    }
    let blocks: Vec<_> = parts.iter().filter_map(|part| part.swept).collect();
    // Pieces of rows are poor columns, which are worth having only for the two ways of one solve.
    let is_one_solve = blocks.iter().all(|&swept| swept == blocks[0]);
    let has_columns = Axis::all().any(|axis| {
        (axis != X || is_one_solve)
            && program.grid.size[axis] > 1
            && blocks.iter().all(|swept| !swept[axis])
            && !passes_values_along(axis, program, parts)
    });
    // A segment updates in place. Only where it starts can a copy be kept for a `let`.
    let mut later_parts = parts[1..].iter();
    has_columns && !later_parts.any(|part| part.reads_overwritten(program, parts))
}

/// It must also be wide enough for a kernel to take a snapshot of any field that they assign.
fn have_one_precision(program: &Program, parts: &[OrderedPart]) -> bool {
    let mut assignments = parts.iter().flat_map(|part| &part.assigned).peekable();
    let Some(&&(_, first)) = assignments.peek() else {
        return true;
    };
    let precision = program.precision_of(first);
    assignments.all(|&(field, statement)| {
        let fits = program.field(field).element <= ElementType::from(precision);
        fits && program.precision_of(statement) == precision
    })
}

/// Whether the parts read a field that they assign at another index of this axis.
fn passes_values_along(axis: Axis, program: &Program, parts: &[OrderedPart]) -> bool {
    let mut reads = parts.iter().flat_map(|part| &part.reads);
    reads.any(|&(version, shifted)| {
        let field = program.field_of(version);
        shifted[axis] && assignments_to(field, parts).next().is_some()
    })
}
