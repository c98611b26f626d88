//! Finds the `along` blocks that share a segment.
//!
//! The way down and the way up of a solve go through the cache together if no value passes between the columns of some
//! axis. So do the locals that they declare, and the statements on their first and last planes.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::program::{FieldId, Leaf, Node, NodeId, Offset, Operation, Program, Statement, Version};
use crate::region::{AXES, Axis, X, by_axis};

const MAX_PARTS: usize = 24;
/// A statement on no more planes than this sets an edge.
const EDGE_PLANES: i64 = 2;

/// A larger expression may have parts that are worth storing, which only other segments do.
const MAX_JOINING_NODES: usize = 48;

/// An `along` block, or an assignment beside one.
struct Part {
    statements: Range<usize>,
    swept: Option<[bool; AXES]>,
    /// Each field with its statement.
    assigned: Vec<(FieldId, usize)>,
    /// Each version with the axes along which it is read at another index.
    reads: Vec<(Version, [bool; AXES])>,
}

/// The statements of each ordered segment, in order. Each ends with an `along` block.
pub fn runs(program: &Program) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    if !program
        .statements
        .iter()
        .any(|statement| matches!(statement, Statement::Along { .. }))
    {
        return runs;
    }
    // The first `joined` parts are the last run.
    let (mut parts, mut joined, mut index) = (Vec::new(), 0, 0);
    while let Some(statement) = program.statements.get(index) {
        let first = index;
        index += 1;
        match *statement {
            Statement::Observe { .. } | Statement::Get { .. } => {}
            Statement::OnGrid(Operation::Assign {
                field,
                region,
                value,
                fresh,
            }) if (fresh || is_edge(region.extent(), program.field(field).size))
                    && !program.field(field).is_table
                    && program.graph.below(value).len() <= MAX_JOINING_NODES
                    // Otherwise an inner read has to be stored, which an ordered segment cannot do.
                    && program.graph.scales_compose(value, |_| true) =>
            {
                parts.push(Part::new(program, first..index, None));
            }
            Statement::Along { ref axes } => {
                index += program.statements[index..]
                    .iter()
                    .take_while(|own| !matches!(own, Statement::End))
                    .count()
                    + 1;
                let swept = by_axis(|axis| axes.iter().any(|own| own.axis == axis));
                parts.push(Part::new(program, first..index, Some(swept)));
                if joined > 0 && go_together(program, &parts) {
                    runs.pop();
                } else {
                    let start = (joined..parts.len() - 1)
                        .find(|&start| go_together(program, &parts[start..]));
                    parts.drain(..start.unwrap_or(parts.len() - 1));
                }
                joined = parts.len();
                runs.push(parts[0].statements.start..index);
            }
            _ => (parts, joined) = (Vec::new(), 0),
        }
    }
    runs
}

fn is_edge(extent: [i64; AXES], size: [i64; AXES]) -> bool {
    Axis::all().any(|axis| extent[axis] <= EDGE_PLANES && extent[axis] < size[axis])
}

impl Part {
    fn new(program: &Program, statements: Range<usize>, swept: Option<[bool; AXES]>) -> Part {
        let operations = || {
            statements
                .clone()
                .filter_map(|index| Some((index, program.statements[index].operation()?)))
        };
        let assigned = operations()
            .filter_map(|(index, operation)| Some((operation.target()?, index)))
            .collect();
        let roots: Vec<_> = operations()
            .map(|(_, operation)| operation.value())
            .collect();
        let (mut moved, mut reads) = (FxHashMap::<NodeId, [bool; AXES]>::default(), Vec::new());
        for id in program.graph.below_all(&roots).into_iter().rev() {
            let mut own = moved.get(&id).copied().unwrap_or_default();
            match program.graph[id] {
                Node::Leaf(Leaf::Read(version)) => reads.push((version, own)),
                Node::Shift(_, offsets) => {
                    own = by_axis(|axis| own[axis] || offsets.0[axis] != Offset::By(0))
                }
                _ => {}
            }
            for &operand in program.graph[id].operands() {
                let below = moved.entry(operand).or_default();
                *below = by_axis(|axis| below[axis] || own[axis]);
            }
        }
        Part {
            statements,
            swept,
            assigned,
            reads,
        }
    }
}

fn go_together(program: &Program, parts: &[Part]) -> bool {
    if parts.len() > MAX_PARTS {
        return false;
    }
    let assigned = || parts.iter().flat_map(|part| &part.assigned);
    // A segment updates in place. Only where it starts can a copy be kept for a `let`.
    let reads_what_is_gone = |part: &Part| {
        let until = if part.swept.is_some() {
            part.statements.end
        } else {
            part.statements.start
        };
        part.reads.iter().any(|&(version, _)| {
            let (field, from) = (
                program.field_of(version),
                program.maker_of(version).map_or(0, |maker| maker + 1),
            );
            from <= part.statements.start
                && assigned().any(|&(own, at)| own == field && (from..until).contains(&at))
        })
    };
    let changes = |version| assigned().any(|&(field, _)| field == program.field_of(version));
    let sweeps = || parts.iter().filter_map(|part| part.swept);
    let has_columns = |axis: Axis| {
        let mut reads = parts.iter().flat_map(|part| &part.reads);
        program.grid.size[axis] > 1
            && sweeps().all(|swept| !swept[axis])
            && !reads.any(|&(version, moved)| moved[axis] && changes(version))
    };
    // Pieces of rows are poor columns, which are worth having only for the two ways of one solve.
    let is_one_solve = sweeps().min() == sweeps().max();
    Axis::all().any(|axis| (axis != X || is_one_solve) && has_columns(axis))
        && !parts[1..].iter().any(reads_what_is_gone)
}
