//! The text form of a program. Axes have their declared names, and regions are in the order of storage.

use std::fmt::{self, Write};

use super::boundary::Boundary;
use super::declaration::{Dimension, Field};
use super::direction::Direction;
use super::formula::Formula;
use super::graph::{Graph, Leaf, Node, NodeId};
use super::offsets::{Offset, Offsets, Scale};
use super::statement::{Operation, Statement, Tape};
use super::whole::Program;

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let axes = self
            .grid
            .axes
            .iter()
            .map(|&axis| format!("{} = {}", self.grid.name(axis), self.grid.size[axis]));
        writeln!(f, "precision {}\ngrid {}", self.precision, joined(axes))?;
        self.point_sets
            .iter()
            .try_for_each(|set| writeln!(f, "points {}: {}", set.name, set.positions.len()))?;
        for field in &self.fields {
            let region = field
                .start_region
                .map_or(String::new(), |region| format!(" on {region}"));
            writeln!(
                f,
                "field {} = {}{region}",
                self.field_text(field),
                self.formula_text(&field.start)
            )?;
        }
        self.locals
            .iter()
            .try_for_each(|local| writeln!(f, "local {}", self.field_text(local)))?;
        for scalar in &self.scalars {
            let reduced = scalar.reduced.map_or(String::new(), |(reduction, region)| {
                format!("{reduction:?} on {region} of ")
            });
            writeln!(
                f,
                "scalar {} = {reduced}{}",
                scalar.name,
                self.formula_text(&scalar.start)
            )?;
        }
        let uniform = |node: &Node| {
            if let Node::Leaf(Leaf::Uniform(root)) = node {
                Some(NodeId(*root))
            } else {
                None
            }
        };
        let uniforms: Vec<_> = self.graph.nodes().iter().filter_map(uniform).collect();
        self.write_nodes(
            f,
            "uniforms, in f64",
            'u',
            &self.timeline,
            self.timeline.below_all(&uniforms),
        )?;
        self.write_nodes(
            f,
            "expressions",
            'n',
            &self.graph,
            (0..self.graph.nodes().len() as u32).map(NodeId).collect(),
        )?;

        writeln!(
            f,
            "step{}:",
            if self.runs_backwards {
                ", with t counting down"
            } else {
                ""
            }
        )?;
        let mut depth = 1;
        for (index, statement) in self.statements.iter().enumerate() {
            depth -= usize::from(matches!(statement, Statement::Else | Statement::End));
            writeln!(
                f,
                "{}s{index}: {}",
                "  ".repeat(depth),
                self.statement_text(index, statement)
            )?;
            depth += usize::from(statement.opens_a_block());
        }
        for record in &self.records {
            writeln!(
                f,
                "record {} every {} = {}",
                record.name,
                record.every,
                self.formula_text(&record.value)
            )?;
        }
        self.until
            .iter()
            .try_for_each(|until| writeln!(f, "until {}", self.formula_text(&until.condition)))
    }
}

fn joined(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

impl Program {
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
        ids.into_iter()
            .try_for_each(|id| writeln!(f, "  {} = {}", name(id), self.node_text(graph[id], name)))
    }

    fn node_text(&self, node: Node, name: impl Fn(NodeId) -> String) -> String {
        match node {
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
            Leaf::Scalar(scalar) => self.scalar_name(scalar as usize),
            _ => format!("{leaf:?}"),
        }
    }

    fn offsets_text(&self, offsets: Offsets) -> String {
        let parts = self
            .grid
            .axes
            .iter()
            .zip(&self.grid.names)
            .filter_map(|(&axis, name)| match offsets.0[axis] {
                Offset::By(0) => None,
                Offset::By(by) => Some(format!("{name}{by:+}")),
                Offset::At(fixed) => Some(format!("{name} = {fixed}")),
                Offset::Scaled(Scale {
                    times,
                    plus,
                    over: 1,
                }) => Some(format!("{times}*{name}{plus:+}")),
                Offset::Scaled(Scale { plus, over, .. }) => {
                    Some(format!("floor(({name}{plus:+})/{over})"))
                }
            });
        format!("[{}]", joined(parts))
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
            if formula.steps().len() == 1 {
                return value;
            }
            let _ = write!(text, " r{register} = {value};");
        }
        format!("{{{} }}", text.trim_end_matches(';'))
    }

    fn field_text(&self, field: &Field) -> String {
        let sized = |axis| match field.size[axis] {
            size if size == self.grid.size[axis] => self.grid.name(axis).to_owned(),
            size => format!("{} = {size}", self.grid.name(axis)),
        };
        let dimension = |dimension: &Dimension| match *dimension {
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

    fn scalar_name(&self, scalar: usize) -> String {
        self.scalars.get(scalar).map_or_else(
            || format!("local{}", scalar - self.scalars.len()),
            |own| own.name.clone(),
        )
    }

    fn statement_text(&self, index: usize, statement: &Statement) -> String {
        let made = || self.leaf_text(Leaf::Read(self.version_of(index)));
        match *statement {
            Statement::OnGrid(Operation::Assign {
                region,
                value,
                fresh,
                ..
            }) => {
                format!(
                    "{} = n{} on {region}{}",
                    made(),
                    value.0,
                    if fresh { ", and 0 elsewhere" } else { "" }
                )
            }
            Statement::OnGrid(Operation::Inject { set, value, .. }) => {
                format!(
                    "{} adds n{} at {}",
                    made(),
                    value.0,
                    self.point_sets[set].name
                )
            }
            Statement::OnGrid(Operation::Sample {
                set, value, every, ..
            }) => {
                format!(
                    "n{} at {} every {every}",
                    value.0, self.point_sets[set].name
                )
            }
            Statement::OnGrid(Operation::Reduce {
                reduction,
                region,
                value,
                every,
            }) => {
                format!("{reduction:?} of n{} on {region} every {every}", value.0)
            }
            Statement::Observe { .. } => format!("{} is the present one", made()),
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
