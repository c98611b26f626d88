//! Chooses which axis is contiguous in storage.
//!
//! Rows are padded to cache lines and each has a fixed cost, so a very short last axis would waste both memory and
//! time. And an ordered block that passes values along the rows has to transpose them, which it need not if they run
//! another way. The choice depends on no machine, so a caller's views have the same order of strides everywhere.
//!
//! This pass comes after the arithmetic is fixed and changes no operation, so it changes no result.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::machine::line_points;
use crate::program::{
    Dimension, Direction, Field, FieldId, Formula, Graph, LOOKUP_AXES, Leaf, Lookup, Node, NodeId,
    Offset, Offsets, Operation, Program, StartKind, Statement,
};
use crate::region::{AXES, Axis, Region, X, by_axis};

/// A row of fewer cache lines than this is short.
const SHORT_LINES: i64 = 4;
/// The axis that takes its place is at least so many times as long, and has at least so many points.
const LEAST_GAIN: i64 = 4;
const LEAST_POINTS: i64 = 128;
/// A longer axis gains no more, so the innermost of those is taken.
const AMPLE_POINTS: i64 = 256;
/// What a smaller grid wastes does not matter.
const LEAST_VOLUME: f64 = (1 << 16) as f64;
/// Starting a row takes as long as so many of its cache lines.
const ROW_START_LINES: f64 = 2.0;
/// A line that has to be transposed takes as long as so many that do not.
const TRANSPOSED_LINE: f64 = 2.5;
/// The part of a step's cost that another axis must save, since the costs are rough.
const MARGIN: f64 = 0.1;

/// The axis that should be contiguous.
pub fn best_axis(program: &Program) -> Axis {
    if program.grid.region().volume() < LEAST_VOLUME {
        return X;
    }
    let usual = best_for_the_sizes(program);
    let is_along = |statement: &Statement| matches!(statement, Statement::Along { .. });
    if !program.statements.iter().any(is_along) {
        return usual;
    }
    let costs = step_costs(program);
    let mut best = usual;
    for &axis in program.grid.axes.iter().rev() {
        let has_room = axis == X || !is_short(program, axis);
        if has_room
            && costs[axis].transposed < costs[usual].transposed
            && costs[axis].total() < (1.0 - MARGIN) * costs[best].total()
        {
            best = axis;
        }
    }
    best
}

fn is_short(program: &Program, axis: Axis) -> bool {
    program.grid.size[axis] < SHORT_LINES * line_points(program.precision)
}

/// The last axis, unless that is short and another is far longer.
fn best_for_the_sizes(program: &Program) -> Axis {
    let grid = &program.grid;
    let longest = grid
        .axes
        .iter()
        .copied()
        .max_by_key(|&axis| grid.size[axis].min(AMPLE_POINTS))
        .unwrap_or(X);
    let gains = grid.size[longest] >= LEAST_POINTS.max(LEAST_GAIN * grid.size[X]);
    if is_short(program, X) && gains {
        longest
    } else {
        X
    }
}

/// The cache lines that the statements of a step read and write, with those that stand for the starts of rows.
#[derive(Clone, Copy, Default)]
struct StepCost {
    plain: f64,
    transposed: f64,
}

impl StepCost {
    fn total(self) -> f64 {
        self.plain + TRANSPOSED_LINE * self.transposed
    }
}

/// For each axis, if that were the contiguous one. Every branch is taken, and no loop ends early.
fn step_costs(program: &Program) -> [StepCost; AXES] {
    let line = line_points(program.precision) as f64;
    let mut costs = [StepCost::default(); AXES];
    // How often each open block runs in a step.
    let mut times = vec![1.0];
    let mut is_coupled = [false; AXES];
    for (index, statement) in program.statements.iter().enumerate() {
        let present = times[times.len() - 1];
        match statement {
            Statement::If { .. } => times.push(present),
            Statement::Loop { passes, .. } => times.push(present * *passes as f64),
            Statement::Along { axes } => {
                times.push(present);
                is_coupled = coupled_axes(program, axes, &program.statements[index..]);
            }
            Statement::End => {
                times.pop();
                // An ordered block holds no other block.
                is_coupled = [false; AXES];
            }
            _ => {}
        }
        let Some(operation) = statement.operation() else {
            continue;
        };
        let Some(region) = operation.region().filter(|_| operation.has_kernel()) else {
            continue;
        };
        let runs = present * operation.layers().data_count() as f64 / operation.every() as f64;
        let points = runs * streams(program, operation) * region.volume();
        for axis in Axis::all() {
            let row = region.extent()[axis] as f64;
            let lines = points / row * ((row / line).ceil() + ROW_START_LINES);
            if is_coupled[axis] {
                costs[axis].transposed += lines;
            } else {
                costs[axis].plain += lines;
            }
        }
    }
    costs
}

/// The fields that an operation reads, and the one that it writes.
fn streams(program: &Program, operation: &Operation) -> f64 {
    let mut read = FxHashSet::default();
    for id in program.graph.below(operation.value()) {
        if let Node::Leaf(Leaf::Read(version)) = program.graph[id] {
            read.insert(program.field_of(version));
        }
    }
    (read.len() + usize::from(operation.target().is_some())) as f64
}

/// Those of an ordered block's `axes` along which it reads what it assigns. The block is the first of `statements`.
fn coupled_axes(program: &Program, axes: &[Direction], statements: &[Statement]) -> [bool; AXES] {
    let block = statements
        .iter()
        .take_while(|statement| !matches!(statement, Statement::End));
    let operations: Vec<&Operation> = block.filter_map(Statement::operation).collect();
    let assigned: Vec<FieldId> = operations.iter().filter_map(|of| of.target()).collect();
    let roots: Vec<NodeId> = operations.iter().map(|of| of.value()).collect();

    let mut reading_assigned = FxHashSet::default();
    let mut is_shifted = [false; AXES];
    for id in program.graph.below_all(&roots) {
        let node = &program.graph[id];
        let reads_assigned = match *node {
            Node::Leaf(Leaf::Read(version)) => assigned.contains(&program.field_of(version)),
            _ => node
                .operands()
                .iter()
                .any(|of| reading_assigned.contains(of)),
        };
        if !reads_assigned {
            continue;
        }
        reading_assigned.insert(id);
        if let Node::Shift(_, offsets) = node {
            is_shifted = by_axis(|axis| is_shifted[axis] || offsets.0[axis] != Offset::By(0));
        }
    }
    by_axis(|axis| is_shifted[axis] && axes.iter().any(|way| way.axis == axis))
}

/// Makes `axis` contiguous. The others keep their order.
pub fn make_contiguous(mut program: Program, axis: Axis) -> Program {
    if axis == X {
        return program;
    }
    let rotation = Rotation(axis);
    program.grid.size = rotation.array(program.grid.size);
    program.ratios = Arc::new(program.ratios.with_last(axis));
    for declared in &mut program.grid.axes {
        *declared = rotation.axis(*declared);
    }
    for field in program.fields.iter_mut().chain(&mut program.locals) {
        rotation.field(field);
    }
    for scalar in &mut program.scalars {
        rotation.formula(&mut scalar.start);
        if let Some((_, region, _)) = &mut scalar.reduced {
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
            Node::Lookup(..) => rotation.lookup(node),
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

    /// Its steps follow the order of the axes, so they move too.
    fn lookup(self, node: Node) -> Node {
        let Node::Lookup(old, [read, ..]) = node else {
            return node;
        };
        let mut steps = [None; LOOKUP_AXES];
        for (axis, &operand) in old.stepped_axes().zip(node.computed_operands()) {
            steps[axis] = Some(operand);
        }
        let mut counts = old.counts;
        counts[self.0.index()..AXES].rotate_left(1);
        steps[self.0.index()..AXES].rotate_left(1);
        let lookup = Lookup {
            first: self.array(old.first),
            is_fixed: self.array(old.is_fixed),
            counts,
        };
        Node::lookup(lookup, read, &Vec::from_iter(steps.into_iter().flatten()))
    }

    fn formula(self, formula: &mut Formula) {
        formula.map_lookups(|node| self.lookup(node));
        formula.map_leaves(|leaf| self.leaf(leaf));
        formula.map_offsets(|_, offsets| Offsets(self.array(offsets.0)));
    }

    fn statement(self, statement: &mut Statement) {
        match statement {
            Statement::OnGrid(operation) => self.region(operation.covered_mut()),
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
        self.region(&mut field.span);
        field.boundary = self.array(field.boundary);
        field.flat_axes = self.array(field.flat_axes);
        if let StartKind::Reduced { region, .. } | StartKind::Sampled { within: region, .. } =
            &mut field.start_kind
        {
            self.region(region);
        }
        if let Some(region) = &mut field.start_region {
            self.region(region);
        }
        self.formula(&mut field.start);
    }
}
