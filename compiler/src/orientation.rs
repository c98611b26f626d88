//! Chooses which axis is contiguous in storage.
//!
//! Rows are padded to cache lines and each has a fixed cost, so a very short last axis would waste both memory and
//! time. This pass comes after the arithmetic is fixed and changes no operation, so it changes no result.

use crate::machine::line_points;
use crate::program::{
    Dimension, Field, Formula, Graph, Leaf, Node, Offsets, Operation, Program, Statement,
};
use crate::region::{AXES, Axis, Region, X};

/// A row of fewer cache lines than this is short.
const SHORT_LINES: i64 = 4;
/// The axis that takes its place is at least so many times as long, and has at least so many points.
const LEAST_GAIN: i64 = 4;
const LEAST_POINTS: i64 = 128;
/// A longer axis gains no more, so the innermost of those is taken.
const AMPLE_POINTS: i64 = 256;
/// What a smaller grid wastes does not matter.
const LEAST_VOLUME: f64 = (1 << 16) as f64;

/// The axis that should be contiguous.
pub fn best_axis(program: &Program) -> Axis {
    let grid = &program.grid;
    let longest = grid
        .axes
        .iter()
        .copied()
        .max_by_key(|&axis| grid.size[axis].min(AMPLE_POINTS))
        .unwrap_or(X);
    let is_short = grid.size[X] < SHORT_LINES * line_points(program.precision);
    let gains = grid.size[longest] >= LEAST_POINTS.max(LEAST_GAIN * grid.size[X]);
    if is_short && gains && grid.region().volume() >= LEAST_VOLUME {
        longest
    } else {
        X
    }
}

/// Makes `axis` contiguous. The others keep their order.
pub fn make_contiguous(mut program: Program, axis: Axis) -> Program {
    if axis == X {
        return program;
    }
    let rotation = Rotation(axis);
    program.grid.size = rotation.array(program.grid.size);
    for declared in &mut program.grid.axes {
        *declared = rotation.axis(*declared);
    }
    for field in program.fields.iter_mut().chain(&mut program.locals) {
        rotation.field(field);
    }
    for scalar in &mut program.scalars {
        rotation.formula(&mut scalar.start);
        if let Some((_, region)) = &mut scalar.reduced {
            rotation.region(region);
        }
    }
    for statement in &mut program.statements {
        rotation.statement(statement);
    }
    // Different nodes stay different, so each keeps its number.
    let mut graph = Graph::default();
    for &node in program.graph.nodes() {
        graph.add(match node {
            Node::Leaf(leaf) => Node::Leaf(rotation.leaf(leaf)),
            Node::Shift(operand, offsets) => {
                Node::Shift(operand, Offsets(rotation.array(offsets.0)))
            }
            Node::Apply(..) | Node::Hold(_) => node,
        });
    }
    Program { graph, ..program }
}

/// Moves one axis to the end.
#[derive(Clone, Copy)]
struct Rotation(Axis);

impl Rotation {
    fn array<T>(self, mut values: [T; AXES]) -> [T; AXES] {
        values[self.0.index()..].rotate_left(1);
        values
    }

    fn axis(self, old: Axis) -> Axis {
        Axis::all()
            .find(|&new| self.array(Axis::ALL)[new] == old)
            .expect("each axis has a place")
    }

    fn region(self, region: &mut Region) {
        *region = Region {
            lo: self.array(region.lo),
            hi: self.array(region.hi),
        };
    }

    fn leaf(self, leaf: Leaf) -> Leaf {
        match leaf {
            Leaf::Coordinate(axis) => Leaf::Coordinate(self.axis(axis)),
            Leaf::Index(axis) => Leaf::Index(self.axis(axis)),
            _ => leaf,
        }
    }

    fn formula(self, formula: &mut Formula) {
        formula.map_leaves(|leaf| self.leaf(leaf));
        formula.map_offsets(|_, offsets| Offsets(self.array(offsets.0)));
    }

    fn statement(self, statement: &mut Statement) {
        match statement {
            Statement::OnGrid(
                Operation::Assign { region, .. }
                | Operation::Reduce { region, .. }
                | Operation::Inject { within: region, .. }
                | Operation::Sample { within: region, .. },
            ) => self.region(region),
            Statement::Along { axes } => {
                for direction in axes {
                    direction.axis = self.axis(direction.axis);
                }
            }
            _ => {}
        }
    }

    fn field(self, field: &mut Field) {
        for dimension in &mut field.dimensions {
            if let Dimension::Axis(axis) = dimension {
                *axis = self.axis(*axis);
            }
        }
        field.size = self.array(field.size);
        field.boundary = self.array(field.boundary);
        if let Some(region) = &mut field.start_region {
            self.region(region);
        }
        self.formula(&mut field.start);
    }
}
