//! The text form of a program. Axes have their declared names, and regions are in the order of storage.

use std::fmt::{self, Write};
use std::ops::Range;

use cranelift_entity::EntityRef;

use super::boundary::Boundary;
use super::declaration::{Dimension, Field, Interpolation};
use super::direction::Direction;
use super::formula::Formula;
use super::graph::{Graph, Leaf, Node, NodeId};
use super::handles::ScalarId;
use super::offsets::{Offset, Offsets, Scale};
use super::statement::{Operation, Statement, Tape};
use super::whole::Program;

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_declarations(f)?;

        let mut uniforms = Vec::new();
        for node in self.graph.nodes() {
            if let Node::Leaf(Leaf::Uniform(root)) = *node {
                uniforms.push(NodeId(root));
            }
        }
        let uniforms = self.timeline.below_all(&uniforms);
        self.write_nodes(f, "uniforms, in f64", 'u', &self.timeline, uniforms)?;
        let expressions = (0..self.graph.nodes().len() as u32).map(NodeId).collect();
        self.write_nodes(f, "expressions", 'n', &self.graph, expressions)?;

        self.write_step(f)?;
        for record in &self.records {
            let value = self.formula_text(&record.value);
            writeln!(f, "record {} every {} = {value}", record.name, record.every)?;
        }
        if let Some(until) = &self.until {
            writeln!(f, "until {}", self.formula_text(&until.condition))?;
        }
        Ok(())
    }
}

fn joined(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

impl Program {
    fn write_declarations(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let grid = &self.grid;
        let sized = |&axis| format!("{} = {}", grid.name(axis), grid.size[axis]);
        writeln!(f, "precision {}", self.precision)?;
        writeln!(f, "grid {}", joined(grid.axes.iter().map(sized)))?;
        for set in &self.point_sets {
            let weights = match set.interpolation {
                Interpolation::Linear => "",
                Interpolation::Sinc => ", sinc",
                Interpolation::UnsignedSinc => ", unsigned sinc",
            };
            writeln!(f, "points {}: {}{weights}", set.name, set.positions.len())?;
        }
        for field in &self.fields {
            let start = self.formula_text(&field.start);
            write!(f, "field {} = {start}", self.field_text(field))?;
            if let Some(region) = field.start_region {
                write!(f, " on {region}")?;
            }
            writeln!(f)?;
        }
        for local in &self.locals {
            writeln!(f, "local {}", self.field_text(local))?;
        }
        for scalar in &self.scalars {
            write!(f, "scalar {} = ", scalar.name)?;
            if let Some((reduction, region, _)) = scalar.reduced {
                write!(f, "{reduction:?} on {region} of ")?;
            }
            writeln!(f, "{}", self.formula_text(&scalar.start))?;
        }
        Ok(())
    }

    fn write_step(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.runs_backwards {
            writeln!(f, "step, with t counting down:")?;
        } else {
            writeln!(f, "step:")?;
        }
        let mut depth = 1;
        for (index, statement) in self.statements.iter().enumerate() {
            if matches!(statement, Statement::Else | Statement::End) {
                depth -= 1;
            }
            let text = self.statement_text(index, statement);
            writeln!(f, "{}s{index}: {text}", "  ".repeat(depth))?;
            if statement.opens_a_block() {
                depth += 1;
            }
        }
        Ok(())
    }

    /// A node's name is `letter` and its number.
    fn write_nodes(
        &self,
        f: &mut fmt::Formatter<'_>,
        title: &str,
        letter: char,
        graph: &Graph,
        ids: Vec<NodeId>,
    ) -> fmt::Result {
        if !ids.is_empty() {
            writeln!(f, "{title}:")?;
        }
        let name = |id: NodeId| format!("{letter}{}", id.0);
        for id in ids {
            writeln!(f, "  {} = {}", name(id), self.node_text(graph[id], name))?;
        }
        Ok(())
    }

    fn node_text(&self, node: Node, name: impl Fn(NodeId) -> String) -> String {
        match node {
            Node::Lookup(..) => todo!("FIELDS"),
            Node::Leaf(leaf) => self.leaf_text(leaf),
            Node::Apply(op, _) => format!(
                "{op:?}({})",
                joined(node.operands().iter().copied().map(name))
            ),
            Node::Shift(operand, offsets) => name(operand) + &self.offsets_text(offsets),
            Node::Hold(operand) => format!("({})", name(operand)),
        }
    }

    fn leaf_text(&self, leaf: Leaf) -> String {
        match leaf {
            Leaf::Number(bits) => format!("{:?}", f64::from_bits(bits)),
            Leaf::Bits(bits) => format!("{bits:#x}"),
            Leaf::Time => "t".into(),
            Leaf::Coordinate(axis) => self.grid.name(axis).into(),
            Leaf::Random(seed) => format!("random({})", f64::from_bits(seed)),
            Leaf::Read(version) => format!("{}.{version}", self.field(self.field_of(version)).name),
            Leaf::Uniform(node) => format!("u{node}"),
            Leaf::Result(statement) => format!("s{statement}"),
            Leaf::Record(record) => self.records[record as usize].name.clone(),
            Leaf::Scalar(scalar) => self.scalar_name(scalar),
            _ => format!("{leaf:?}"),
        }
    }

    fn offsets_text(&self, offsets: Offsets) -> String {
        let mut parts = Vec::new();
        for (&axis, name) in self.grid.axes.iter().zip(&self.grid.names) {
            parts.push(match offsets.0[axis] {
                Offset::By(0) => continue,
                Offset::By(by) => format!("{name}{by:+}"),
                Offset::At(fixed) => format!("{name} = {fixed}"),
                Offset::Scaled(Scale {
                    times,
                    plus,
                    over: 1,
                }) => format!("{times}*{name}{plus:+}"),
                Offset::Scaled(Scale { plus, over, .. }) => {
                    format!("floor(({name}{plus:+})/{over})")
                }
            });
        }
        format!("[{}]", parts.join(", "))
    }

    /// One register after another, of which the last is the value.
    fn formula_text(&self, formula: &Formula) -> String {
        let mut text = String::new();
        for &(node, register) in formula.steps() {
            let read = if let Node::Leaf(leaf @ Leaf::Neighbour(_)) = node {
                formula.read(leaf)
            } else {
                None
            };
            let value = match read {
                Some((version, offsets)) => {
                    self.leaf_text(Leaf::Read(version)) + &self.offsets_text(offsets)
                }
                None => self.node_text(node, |id| format!("r{}", id.0)),
            };
            if formula.steps().len() == 1 && formula.result_count() == 1 {
                return value;
            }
            let _ = write!(text, " r{register} = {value};");
        }
        if formula.result_count() > 1 {
            let results = formula
                .results()
                .iter()
                .map(|register| format!("r{register}"));
            let _ = write!(text, " [{}]", joined(results));
        }
        format!("{{{} }}", text.trim_end_matches(';'))
    }

    fn field_text(&self, field: &Field) -> String {
        let sized = |axis| match field.span.along(axis) {
            span if span == (0..self.grid.size[axis]) => self.grid.name(axis).to_owned(),
            Range { start: 0, end } => format!("{} = {end}", self.grid.name(axis)),
            span => format!("{} = {span:?}", self.grid.name(axis)),
        };
        let dimension = |dimension: &Dimension| match *dimension {
            Dimension::Data(_) => todo!("FIELDS"),
            Dimension::Axis(axis) if field.boundary[axis] == Boundary::NONE => sized(axis),
            Dimension::Axis(axis) => {
                let [low, high] = [field.boundary[axis].low, field.boundary[axis].high]
                    .map(|mode| mode.map_or("None".into(), |mode| format!("{mode:?}")));
                format!("{}: {low} {high}", sized(axis))
            }
            Dimension::Time => "t".into(),
            Dimension::Points(set) => self.point_sets[set].name.clone(),
        };
        format!(
            "{}[{}]",
            field.name,
            joined(field.dimensions.iter().map(dimension))
        )
    }

    fn scalar_name(&self, scalar: ScalarId) -> String {
        match self.scalars.get(scalar.index()) {
            Some(declared) => declared.name.clone(),
            None => format!("local{}", scalar.index() - self.scalars.len()),
        }
    }

    /// The version that a statement makes.
    fn version_text(&self, statement: usize) -> String {
        self.leaf_text(Leaf::Read(self.version_of(statement)))
    }

    fn operation_text(&self, index: usize, operation: Operation) -> String {
        let value = operation.value().0;
        match operation {
            Operation::Project { .. } | Operation::Scatter { .. } => todo!("FIELDS"),
            Operation::Assign { region, fresh, .. } => {
                let rest = if fresh { ", and 0 elsewhere" } else { "" };
                format!("{} = n{value} on {region}{rest}", self.version_text(index))
            }
            Operation::Inject { set, .. } => {
                let points = &self.point_sets[set].name;
                format!("{} adds n{value} at {points}", self.version_text(index))
            }
            Operation::Sample { set, every, .. } => {
                format!("n{value} at {} every {every}", self.point_sets[set].name)
            }
            Operation::Reduce {
                reduction,
                region,
                every,
                ..
            } => format!("{reduction:?} of n{value} on {region} every {every}"),
        }
    }

    fn statement_text(&self, index: usize, statement: &Statement) -> String {
        match *statement {
            Statement::OnGrid(operation) => self.operation_text(index, operation),
            Statement::Observe { .. } => format!("{} is the present one", self.version_text(index)),
            Statement::Get { scalar } => self.scalar_name(scalar),
            Statement::Set { scalar, ref value } => {
                format!(
                    "{} = {}",
                    self.scalar_name(scalar),
                    self.formula_text(value)
                )
            }
            Statement::If { ref condition } => format!("if {}", self.formula_text(condition)),
            Statement::Else => "else".into(),
            Statement::Loop { first, passes } => {
                format!("loop over {first}..{}", first + passes as i64)
            }
            Statement::Leave { ref condition, .. } => {
                format!("leave if {}", self.formula_text(condition))
            }
            Statement::Along { ref axes } => format!("along {}", Direction::text(axes, &self.grid)),
            Statement::End => "end".into(),
            Statement::Tape(Tape::Turn { table }) => {
                format!("turn the tape of {}", self.fields[table].name)
            }
            Statement::Tape(Tape::Keep { reel, statement }) => {
                format!("keep s{statement} on reel {reel}")
            }
            Statement::Tape(Tape::Recall { reel }) => format!("recall from reel {reel}"),
        }
    }
}
