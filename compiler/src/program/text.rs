//! The text form of a program. Axes have their declared names, and regions are in the order of storage.

use std::fmt::{self, Write};
use std::ops::Range;

use cranelift_entity::EntityRef;

use super::StartKind;
use super::boundary::Boundary;
use super::declaration::{Dimension, Field, Interpolation};
use super::direction::Direction;
use super::formula::Formula;
use super::graph::{Graph, Leaf, Node, NodeId};
use super::handles::ScalarId;
use super::layers::Layers;
use super::offsets::{Offset, Offsets, Scale};
use super::statement::{Operation, Statement, Tape};
use super::whole::Program;
use crate::region::{AXES, Axis, Region};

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
        for name in &self.data_axis_names {
            writeln!(f, "axis {name}")?;
        }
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
            write!(f, "field {} = ", self.field_text(field))?;
            match &field.start_kind {
                StartKind::Plain => write!(f, "{start}")?,
                StartKind::Reduced {
                    reduction,
                    region,
                    layers,
                    divisor,
                } => {
                    let terms = self.domain_text(*region, layers);
                    write!(f, "{reduction:?} {terms} of {start}, over {divisor}")?;
                }
                StartKind::Sampled { set, .. } => {
                    write!(f, "{start} at {}", self.point_sets[*set].name)?
                }
                StartKind::Listed(values) => write!(f, "{values:?}")?,
            }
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
            if let Some((reduction, region, layers)) = scalar.reduced {
                write!(f, "{reduction:?} {} of ", self.domain_text(region, &layers))?;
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
            let wide = if self.wide_statements.contains(&index) {
                ", in f64"
            } else {
                ""
            };
            writeln!(f, "{}s{index}: {text}{wide}", "  ".repeat(depth))?;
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
            Node::Lookup(lookup, [read, ..]) => {
                let steps = lookup.stepped_axes().zip(node.computed_operands());
                let steps = steps.map(|(position, &steps)| {
                    let axis = match Axis::ALL.get(position) {
                        Some(&axis) => self.grid.name(axis).to_owned(),
                        None => format!("data axis {}", position - AXES),
                    };
                    format!("{} < {} along {axis}", name(steps), lookup.counts[position])
                });
                format!(
                    "{}{} on by {}",
                    name(read),
                    self.offsets_text(lookup.least()),
                    joined(steps)
                )
            }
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
            Leaf::DataCoordinate(axis) => self.data_axis_name(axis).into(),
            Leaf::Collected(statement) => format!("all of s{statement}"),
            Leaf::Noise(distribution, seed, members) if members == Default::default() => {
                format!("Noise({distribution:?}, {seed})")
            }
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
            Dimension::Data(axis) => format!("{} = {}", self.data_axis_name(axis), axis.size),
            Dimension::Axis(axis) if field.boundary[axis] == Boundary::NONE => sized(axis),
            Dimension::Axis(axis) => {
                let [low, high] = [field.boundary[axis].low, field.boundary[axis].high]
                    .map(|mode| mode.map_or("None".into(), |mode| format!("{mode:?}")));
                format!("{}: {low} {high}", sized(axis))
            }
            Dimension::Time => "t".into(),
            Dimension::Points(set) => self.point_sets[set].name.clone(),
        };
        let axes = joined(field.dimensions.iter().map(dimension));
        if field.element == self.precision.into() {
            format!("{}[{axes}]", field.name)
        } else {
            format!("{}[{axes}]: {}", field.name, field.element)
        }
    }

    /// As in ` in [k = 0..3, p]`. Empty for a single layer.
    pub fn layers_text(&self, layers: &Layers) -> String {
        if layers.is_single() {
            return String::new();
        }
        let ranges = layers.ranges().iter();
        let data = ranges.map(|range| {
            format!(
                "{} = {:?}",
                self.data_axis_name(range.axis),
                range.indices()
            )
        });
        let points = layers.points.map(|set| self.point_sets[set].name.clone());
        format!(" in [{}]", joined(data.chain(points)))
    }

    fn domain_text(&self, region: Region, layers: &Layers) -> String {
        if layers.is_off_grid {
            format!("off the grid{}", self.layers_text(layers))
        } else {
            format!("on {region}{}", self.layers_text(layers))
        }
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
        let domain = self.domain_text(operation.covered(), &operation.layers());
        let layers = self.layers_text(&operation.layers());
        match operation {
            Operation::Project {
                reduction,
                divisor,
                every,
                ..
            } => {
                let target = self.version_text(index);
                format!(
                    "{target} = {reduction:?} of n{value} {domain}, over {divisor}, every {every}"
                )
            }
            Operation::Scatter { .. } => {
                format!("{} scatters n{value} {domain}", self.version_text(index))
            }
            Operation::Assign { fresh, .. } => {
                let rest = if fresh { ", and 0 elsewhere" } else { "" };
                format!("{} = n{value} {domain}{rest}", self.version_text(index))
            }
            Operation::Inject { set, .. } => {
                let points = &self.point_sets[set].name;
                format!(
                    "{} adds n{value} at {points}{layers}",
                    self.version_text(index)
                )
            }
            Operation::Sample { set, every, .. } => {
                format!(
                    "n{value} at {}{layers} every {every}",
                    self.point_sets[set].name
                )
            }
            Operation::Reduce {
                reduction,
                kept,
                every,
                ..
            } => format!(
                "{reduction:?}{} of n{value} {domain} every {every}",
                self.layers_text(&kept)
            ),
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
