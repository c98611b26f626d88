//! A program to which fields, scalars and statements can be added in any order. They are numbered when it is finished.

use std::collections::BTreeSet;

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

use crate::program::{
    Boundary, Declared, Dimension, Field, FieldId, Formula, Graph, Leaf, Node, NodeId, Operation,
    Program, Scalar, ScalarId, Statement, Tape, Version,
};
use crate::region::{AXES, Axis, Point, Region, by_axis};

/// What a version of a draft stands for.
#[derive(Clone, Copy)]
pub enum Origin {
    Start(FieldId),
    Made(usize),
    /// What the field holds where the expression is used. None is left in a statement.
    Present(FieldId),
}

impl Origin {
    pub fn version(self) -> Version {
        Version::new(match self {
            Origin::Start(field) => 3 * field,
            Origin::Made(statement) => 3 * statement + 1,
            Origin::Present(field) => 3 * field + 2,
        })
    }

    pub fn of(version: Version) -> Origin {
        [Origin::Start, Origin::Made, Origin::Present][version.index() % 3](version.index() / 3)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Life {
    State,
    Local,
}

pub struct Draft {
    /// Its `fields` and `scalars` include the locals, and its statements are in no order.
    pub program: Program,
    fields: Vec<Life>,
    scalars: Vec<Life>,
}

/// The number that each field and scalar of a draft has in the program.
pub struct Numbering {
    pub fields: Vec<FieldId>,
    pub scalars: Vec<ScalarId>,
}

impl Numbering {
    pub fn of(&self, declared: Declared) -> Declared {
        match declared {
            Declared::Field(field) => Declared::Field(self.fields[field]),
            Declared::Scalar(scalar) => Declared::Scalar(self.scalars[scalar]),
        }
    }
}

pub fn formula_of(leaf: Leaf) -> Formula {
    let mut graph = Graph::default();
    let value = graph.leaf(leaf);
    Formula::extract(&graph, value)
}

pub fn zero() -> Formula {
    formula_of(Leaf::Number(0))
}

impl Program {
    /// Over all axes of the grid.
    pub(super) fn blank_field(&self, size: Point) -> Field {
        let dimensions = self
            .grid
            .axes
            .iter()
            .copied()
            .map(Dimension::Axis)
            .collect();
        let (name, boundary) = (String::new(), [Boundary::NONE; AXES]);
        Field {
            name,
            dimensions,
            size,
            is_table: false,
            start: zero(),
            start_region: None,
            boundary,
        }
    }

    /// The opener of the `along` block that a statement stands in.
    pub(super) fn along_round(&self, statement: usize) -> Option<usize> {
        let marker = self.statements[..statement]
            .iter()
            .rposition(|own| own.opens_a_block() || matches!(own, Statement::End));
        marker.filter(|&at| matches!(self.statements[at], Statement::Along { .. }))
    }

    fn sizes(&self, axis: Axis) -> impl Iterator<Item = i64> {
        self.fields
            .iter()
            .chain(&self.locals)
            .map(move |field| field.size[axis])
            .chain([self.grid.size[axis]])
    }

    pub(super) fn largest_size(&self) -> Point {
        by_axis(|axis| self.sizes(axis).fold(1, i64::max))
    }

    /// On each axis, the least size in use that reaches the end of `region`, or else the largest.
    pub(super) fn size_round(&self, region: &Region) -> Point {
        let largest = self.largest_size();
        by_axis(|axis| {
            self.sizes(axis)
                .filter(|&size| size >= region.hi[axis])
                .fold(largest[axis], i64::min)
        })
    }
}

fn state_first(lives: &[Life]) -> Vec<usize> {
    let mut next = [0, lives.iter().filter(|&&life| life == Life::State).count()];
    let number = |&life: &Life| {
        next[life as usize] += 1;
        next[life as usize] - 1
    };
    lives.iter().map(number).collect()
}

/// An added statement counts as standing on the line of the one before it. A program of only added ones has no lines.
fn lines_in_order(lines: &[usize], order: &[usize]) -> Vec<usize> {
    let Some(mut line) = lines.first().copied() else {
        return Vec::new();
    };
    let mut ordered = Vec::new();
    for &statement in order {
        line = lines.get(statement).copied().unwrap_or(line);
        ordered.push(line);
    }
    ordered
}

impl Draft {
    /// Has only the sizes, the steps and the point sets of `other`.
    pub fn beside(other: &Program) -> Draft {
        let mut program = Program {
            graph: Graph::default(),
            until: None,
            local_scalars: 0,
            ..other.clone()
        };
        (
            program.fields,
            program.locals,
            program.lists,
            program.scalars,
        ) = Default::default();
        (
            program.start_order,
            program.statements,
            program.records,
            program.origins,
        ) = Default::default();
        let mut draft = Draft {
            program,
            fields: Vec::new(),
            scalars: Vec::new(),
        };
        // Which rank owns a point follows from all the sizes of a program. A local that is never used takes no memory.
        let sizes = other
            .fields
            .iter()
            .chain(&other.locals)
            .map(|field| field.size);
        for size in BTreeSet::from_iter(sizes)
            .into_iter()
            .filter(|&size| size != other.grid.size)
        {
            draft.field(
                Field {
                    name: "size.kept".into(),
                    ..other.blank_field(size)
                },
                Life::Local,
            );
        }
        draft
    }

    /// Fields, scalars, statements and nodes keep their numbers.
    pub fn of(original: &Program) -> Draft {
        let mut program = Program {
            graph: Graph::default(),
            ..original.clone()
        };
        for &node in original.graph.nodes() {
            program.graph.add(match node {
                Node::Leaf(Leaf::Read(version)) => {
                    Node::Leaf(Leaf::Read(Draft::version_in(original, version)))
                }
                node => node,
            });
        }
        let lives = |state, locals| [vec![Life::State; state], vec![Life::Local; locals]].concat();
        let fields = lives(program.fields.len(), program.locals.len());
        let scalars = lives(program.scalars.len(), program.local_scalars);
        program.fields.append(&mut program.locals);
        program.scalars.resize(
            scalars.len(),
            Scalar {
                name: String::new(),
                start: zero(),
                reduced: None,
            },
        );
        Draft {
            program,
            fields,
            scalars,
        }
    }

    /// What a version of `original` is called in its draft.
    pub fn version_in(original: &Program, version: Version) -> Version {
        original
            .maker_of(version)
            .map_or(Origin::Start(version.index()), Origin::Made)
            .version()
    }

    pub fn field(&mut self, field: Field, life: Life) -> FieldId {
        self.program
            .start_order
            .extend((life == Life::State).then_some(Declared::Field(self.fields.len())));
        self.program.fields.push(field);
        self.fields.push(life);
        self.fields.len() - 1
    }

    pub fn scalar(&mut self, scalar: Scalar, life: Life) -> ScalarId {
        self.program
            .start_order
            .extend((life == Life::State).then_some(Declared::Scalar(self.scalars.len())));
        self.program.scalars.push(scalar);
        self.scalars.push(life);
        self.scalars.len() - 1
    }

    pub fn local_scalar(&mut self) -> ScalarId {
        self.scalar(
            Scalar {
                name: String::new(),
                start: zero(),
                reduced: None,
            },
            Life::Local,
        )
    }

    pub fn statement(&mut self, statement: Statement) -> usize {
        self.program.statements.push(statement);
        self.program.statements.len() - 1
    }

    pub fn set(&mut self, scalar: ScalarId, value: NodeId) -> usize {
        self.statement(Statement::Set {
            scalar,
            value: Formula::extract(&self.program.graph, value),
        })
    }

    pub fn field_of(&self, version: Version) -> FieldId {
        match Origin::of(version) {
            Origin::Start(field) | Origin::Present(field) => field,
            Origin::Made(statement) => self.program.statements[statement]
                .versioned()
                .expect("it makes a version"),
        }
    }

    /// The program whose step has these statements.
    pub fn finish(self, order: &[usize]) -> (Program, Numbering) {
        let Draft {
            mut program,
            fields: field_lives,
            scalars: scalar_lives,
        } = self;
        let numbering = Numbering {
            fields: state_first(&field_lives),
            scalars: state_first(&scalar_lives),
        };
        for (field, life) in std::mem::take(&mut program.fields)
            .into_iter()
            .zip(field_lives)
        {
            if life == Life::State {
                &mut program.fields
            } else {
                &mut program.locals
            }
            .push(field);
        }
        let (scalars, mut lives) = (program.scalars.len(), scalar_lives.into_iter());
        program
            .scalars
            .retain(|_| lives.next() == Some(Life::State));
        program.local_scalars = scalars - program.scalars.len();
        program
            .start_order
            .iter_mut()
            .for_each(|declared| *declared = numbering.of(*declared));

        let places: FxHashMap<usize, usize> = order.iter().copied().zip(0..).collect();
        let first_made = program.fields.len();
        let leaf = |leaf| match leaf {
            Leaf::Result(statement) => Leaf::Result(places[&(statement as usize)] as u32),
            Leaf::Scalar(scalar) => Leaf::Scalar(numbering.scalars[scalar as usize] as u32),
            leaf => leaf,
        };
        let starts = program.fields.iter_mut().map(|field| &mut field.start);
        for start in starts.chain(program.scalars.iter_mut().map(|scalar| &mut scalar.start)) {
            start.redirect_reads(|read| Version::new(numbering.fields[read.index()]));
            start.map_leaves(leaf);
        }
        program
            .records
            .iter_mut()
            .for_each(|record| record.value.map_leaves(leaf));

        program.statements = order
            .iter()
            .map(|&statement| program.statements[statement].clone())
            .collect();
        let roots: Vec<_> = program
            .operations()
            .map(|(_, operation)| operation.value())
            .collect();
        let (drafted, mut nodes) = (std::mem::take(&mut program.graph), FxHashMap::default());
        for id in drafted.below_all(&roots) {
            let node = match drafted[id] {
                Node::Leaf(Leaf::Read(version)) => {
                    Node::Leaf(Leaf::Read(Version::new(match Origin::of(version) {
                        Origin::Start(field) => numbering.fields[field],
                        Origin::Made(statement) => first_made + places[&statement],
                        Origin::Present(_) => {
                            unreachable!("each statement reads versions of its own")
                        }
                    })))
                }
                Node::Leaf(own) => Node::Leaf(leaf(own)),
                node => node.map_operands(|operand| nodes[&operand]),
            };
            nodes.insert(id, program.graph.add(node));
        }
        program.origins.move_nodes(|id| nodes.get(&id).copied());
        program.origins.lines = lines_in_order(&program.origins.lines, order);
        for statement in &mut program.statements {
            statement
                .operation_mut()
                .map(Operation::value_mut)
                .into_iter()
                .for_each(|value| *value = nodes[value]);
            match statement {
                Statement::OnGrid(
                    Operation::Assign { field, .. } | Operation::Inject { field, .. },
                )
                | Statement::Observe { field }
                | Statement::Tape(Tape::Turn { table: field }) => *field = numbering.fields[*field],
                Statement::Get { scalar } => *scalar = numbering.scalars[*scalar],
                Statement::Set { scalar, value } => {
                    *scalar = numbering.scalars[*scalar];
                    value.map_leaves(leaf);
                }
                Statement::If { condition } | Statement::Leave { condition, .. } => {
                    condition.map_leaves(leaf)
                }
                Statement::Tape(Tape::Keep { statement, .. }) => *statement = places[statement],
                _ => {}
            }
        }
        (program, numbering)
    }
}
