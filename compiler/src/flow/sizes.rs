//! The span of indices over which each operation runs, and how fine a grid it touches.

use crate::places::divided_up;
use crate::program::{FieldId, Leaf, Node, Offset, Operation, Program};
use crate::region::{AXES, Axis, Region, by_axis};

/// A number for each axis that has one.
type PartialPoint = [Option<i64>; AXES];

fn least(a: PartialPoint, b: PartialPoint) -> PartialPoint {
    by_axis(|axis| match (a[axis], b[axis]) {
        (Some(a), Some(b)) => Some(a.min(b)),
        (a, b) => a.or(b),
    })
}

/// The least ratio, on each axis, of some fields. One that is a single point there suits any.
#[derive(Clone, Copy, Default)]
pub struct Fineness(PartialPoint);

impl Fineness {
    /// `None` if the two are at different levels.
    pub fn joined(self, other: Fineness) -> Option<Fineness> {
        let agree = Axis::all().all(|axis| match (self.0[axis], other.0[axis]) {
            (Some(a), Some(b)) => a == b,
            _ => true,
        });
        agree.then(|| Fineness(least(self.0, other.0)))
    }
}

/// Of the fields that an expression reads.
#[derive(Clone, Copy, Default)]
struct SizesRead {
    /// The two ends of what their spans have in common, in the expression's own indices.
    start: PartialPoint,
    end: PartialPoint,
    /// That of the finest.
    ratio: PartialPoint,
}

pub struct OperationSizes<'a> {
    program: &'a Program,
    /// For each node. Empty if all fields have one span.
    reads: Vec<SizesRead>,
}

impl<'a> OperationSizes<'a> {
    pub fn of(program: &'a Program) -> OperationSizes<'a> {
        let mut sizes = OperationSizes {
            program,
            reads: Vec::new(),
        };
        if program.ratios.has_one_span() {
            return sizes;
        }
        for node in program.graph.nodes() {
            let mut read = SizesRead::default();
            for operand in node.computed_operands() {
                let below = sizes.reads[operand.index()];
                read.start = by_axis(|axis| read.start[axis].max(below.start[axis]));
                read.end = least(read.end, below.end);
                read.ratio = least(read.ratio, below.ratio);
            }
            match *node {
                Node::Leaf(Leaf::Read(version)) => read = sizes.of_field(program.field_of(version)),
                Node::Lookup(lookup, [field, ..]) => {
                    let field = sizes.reads[field.index()];
                    for axis in Axis::all().filter(|&axis| !lookup.is_fixed[axis]) {
                        read.start[axis] = read.start[axis].max(field.start[axis]);
                        read.end[axis] = least(read.end, field.end)[axis];
                    }
                    read.ratio = least(read.ratio, field.ratio);
                }
                Node::Shift(_, offsets) => {
                    read.start = by_axis(|axis| seen_through(offsets.0[axis], read.start[axis]?));
                    read.end = by_axis(|axis| seen_through(offsets.0[axis], read.end[axis]?));
                }
                _ => {}
            }
            sizes.reads.push(read);
        }
        sizes
    }

    fn of_field(&self, field: FieldId) -> SizesRead {
        let field = self.program.field(field);
        let mut read = SizesRead::default();
        for axis in Axis::all().filter(|&axis| field.axes()[axis]) {
            read.start[axis] = Some(field.span.lo[axis]);
            read.end[axis] = Some(field.span.hi[axis]);
            if field.span.extent()[axis] > 1 {
                read.ratio[axis] = Some(self.program.ratios.along(axis, &field.span));
            }
        }
        read
    }

    fn read_by(&self, operation: &Operation) -> SizesRead {
        let known = self.reads.get(operation.value().index());
        known.copied().unwrap_or_default()
    }

    /// That of its target if it runs on that, or else one that suits its reads and holds its points.
    pub fn span(&self, operation: &Operation) -> Region {
        if operation.is_off_grid() {
            return self.program.grid.region();
        }
        if let Operation::Assign { field, .. } | Operation::Inject { field, .. } = *operation {
            return self.program.field(field).span;
        }
        let read = self.read_by(operation);
        let common = Region {
            lo: read.start.map(|start| start.unwrap_or(0)),
            hi: by_axis(|axis| read.end[axis].unwrap_or(self.program.grid.size[axis])),
        };
        let snapped = self.program.ratios.snapped(&common);
        snapped.hull(&operation.covered())
    }

    pub fn fineness(&self, operation: &Operation) -> Fineness {
        if operation.is_off_grid() {
            return Fineness::default();
        }
        let written = operation
            .target()
            .map_or([None; AXES], |field| self.of_field(field).ratio);
        Fineness(least(written, self.read_by(operation).ratio))
    }

    /// Whether it is on a coarse level that has at most so many points on an axis.
    pub fn is_on_a_tiny_level(&self, operation: &Operation, points: i64) -> bool {
        let Fineness(ratio) = self.fineness(operation);
        let size = self.span(operation).extent();
        Axis::all().any(|axis| ratio[axis] > Some(1) && size[axis] <= points)
    }
}

/// Where an end of a field's span seems to be when it is read at an index: 9 points at `2*x` are 5. `None` at a fixed index.
fn seen_through(offset: Offset, end: i64) -> Option<i64> {
    let [times, _, over] = offset.terms()?;
    Some(divided_up(end.saturating_mul(over), times))
}
