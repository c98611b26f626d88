//! A program to which fields, scalars and statements can be added in any order.
//!
//! In a finished program the state comes before the locals, and a version's number follows from the position of its
//! statement. So adding anything would renumber the rest. A draft gives out numbers that last, and renumbers once, when
//! it is finished.

use std::collections::{BTreeMap, BTreeSet};

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

use crate::program::{
    Declared, Field, FieldId, Formula, Graph, Leaf, Node, NodeId, Operation, Program, Scalar,
    ScalarId, Statement, Tape, Version,
};

/// What a version of a draft stands for. The three kinds take turns in the numbering, so each can grow.
#[derive(Clone, Copy)]
pub enum DraftVersion {
    /// What the field holds when the step begins.
    Start(FieldId),
    /// What the statement with this number leaves in its field.
    MadeBy(usize),
    /// What the field holds where the expression is used. It must be replaced before the draft is finished.
    Latest(FieldId),
}

impl DraftVersion {
    pub fn encode(self) -> Version {
        Version::new(match self {
            DraftVersion::Start(field) => 3 * field.index(),
            DraftVersion::MadeBy(statement) => 3 * statement + 1,
            DraftVersion::Latest(field) => 3 * field.index() + 2,
        })
    }

    pub fn decode(version: Version) -> DraftVersion {
        let number = version.index() / 3;
        match version.index() % 3 {
            0 => DraftVersion::Start(FieldId::new(number)),
            1 => DraftVersion::MadeBy(number),
            _ => DraftVersion::Latest(FieldId::new(number)),
        }
    }

    /// What a version of `original` is in a draft that [`Draft::copy_of`] has made.
    pub fn in_copy_of(original: &Program, version: Version) -> DraftVersion {
        match original.maker_of(version) {
            Some(statement) => DraftVersion::MadeBy(statement),
            None => DraftVersion::Start(version.start_field()),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Lifetime {
    /// It lasts from one step to the next.
    State,
    Local,
}

pub struct Draft {
    /// Its `fields` and `scalars` include the locals, and its statements are in no order.
    pub program: Program,
    field_lifetimes: Vec<Lifetime>,
    scalar_lifetimes: Vec<Lifetime>,
}

/// For each field and scalar of a draft, its number in the finished program.
pub struct Renumbering {
    pub fields: Vec<FieldId>,
    pub scalars: Vec<ScalarId>,
}

impl Renumbering {
    pub fn of(&self, declared: Declared) -> Declared {
        match declared {
            Declared::Field(field) => Declared::Field(self.fields[field]),
            Declared::Scalar(scalar) => Declared::Scalar(self.scalars[scalar]),
        }
    }
}

/// The leaf by which a start value reads a field or a scalar.
pub fn start_leaf(declared: Declared) -> Leaf {
    match declared {
        Declared::Field(field) => Leaf::Read(Version::at_start(field)),
        Declared::Scalar(scalar) => Leaf::Scalar(scalar),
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

fn plain_scalar(name: String, start: Formula) -> Scalar {
    Scalar {
        start_checks: Vec::new(),
        name,
        start,
        reduced: None,
    }
}

impl Draft {
    /// Has only the grid, the ratios, the steps and the point sets of `other`.
    pub fn empty_like(other: &Program) -> Draft {
        let program = Program {
            graph: Graph::default(),
            fields: Vec::new(),
            locals: Vec::new(),
            lists: Default::default(),
            scalars: Vec::new(),
            local_scalars: 0,
            start_order: Vec::new(),
            statements: Vec::new(),
            index_checks: BTreeMap::new(),
            wide_statements: BTreeSet::new(),
            records: Vec::new(),
            until: None,
            origins: Default::default(),
            ..other.clone()
        };
        Draft {
            program,
            field_lifetimes: Vec::new(),
            scalar_lifetimes: Vec::new(),
        }
    }

    /// Fields, scalars, statements and nodes keep their numbers.
    pub fn copy_of(original: &Program) -> Draft {
        let mut program = Program {
            graph: Graph::default(),
            ..original.clone()
        };
        for &node in original.graph.nodes() {
            match node {
                Node::Leaf(Leaf::Read(version)) => {
                    let version = DraftVersion::in_copy_of(original, version);
                    program.graph.read(version.encode())
                }
                node => program.graph.add(node),
            };
        }
        let lifetimes =
            |state, locals| [vec![Lifetime::State; state], vec![Lifetime::Local; locals]].concat();
        let field_lifetimes = lifetimes(program.fields.len(), program.locals.len());
        let scalar_lifetimes = lifetimes(program.scalars.len(), program.local_scalars);
        program.fields.append(&mut program.locals);
        let local = plain_scalar(String::new(), zero());
        program.scalars.resize(scalar_lifetimes.len(), local);
        Draft {
            program,
            field_lifetimes,
            scalar_lifetimes,
        }
    }

    pub fn add_field(&mut self, field: Field, lifetime: Lifetime) -> FieldId {
        let id = FieldId::new(self.program.fields.len());
        self.program.fields.push(field);
        self.field_lifetimes.push(lifetime);
        if lifetime == Lifetime::State {
            self.program.start_order.push(Declared::Field(id));
        }
        id
    }

    pub fn add_scalar(&mut self, scalar: Scalar, lifetime: Lifetime) -> ScalarId {
        let id = ScalarId::new(self.program.scalars.len());
        self.program.scalars.push(scalar);
        self.scalar_lifetimes.push(lifetime);
        if lifetime == Lifetime::State {
            self.program.start_order.push(Declared::Scalar(id));
        }
        id
    }

    pub fn add_state_scalar(&mut self, name: String, start: Formula) -> ScalarId {
        self.add_scalar(plain_scalar(name, start), Lifetime::State)
    }

    pub fn add_local_scalar(&mut self) -> ScalarId {
        self.add_scalar(plain_scalar(String::new(), zero()), Lifetime::Local)
    }

    /// It is a part of the step only if the order that [`Draft::finish`] gets has its number.
    pub fn add_statement(&mut self, statement: Statement) -> usize {
        self.program.statements.push(statement);
        self.program.statements.len() - 1
    }

    pub fn read(&mut self, version: DraftVersion) -> NodeId {
        self.program.graph.read(version.encode())
    }

    pub fn formula(&self, value: NodeId) -> Formula {
        Formula::extract(&self.program.graph, value)
    }

    pub fn field_of(&self, version: Version) -> FieldId {
        match DraftVersion::decode(version) {
            DraftVersion::Start(field) | DraftVersion::Latest(field) => field,
            DraftVersion::MadeBy(statement) => self.program.statements[statement]
                .versioned()
                .expect("it makes a version"),
        }
    }

    /// The program with all statements, in the order in which they were added.
    pub fn finish_in_order(self) -> (Program, Renumbering) {
        let order = Vec::from_iter(0..self.program.statements.len());
        self.finish(&order)
    }

    /// The program whose step has the statements of `order`.
    pub fn finish(self, order: &[usize]) -> (Program, Renumbering) {
        let mut program = self.program;
        let finisher = Finisher {
            renumbering: Renumbering {
                fields: state_first(&self.field_lifetimes),
                scalars: state_first(&self.scalar_lifetimes),
            },
            positions: order.iter().copied().zip(0..).collect(),
        };
        separate_locals(&mut program, &self.field_lifetimes, &self.scalar_lifetimes);
        finisher.renumber_declarations(&mut program);

        let drafted = std::mem::take(&mut program.statements);
        program.statements = order.iter().map(|&id| drafted[id].clone()).collect();
        program.origins.lines = lines_in_order(&program.origins.lines, order);
        finisher.rebuild_graph(&mut program);
        finisher.renumber_marked_statements(&mut program);
        for statement in &mut program.statements {
            finisher.renumber_statement(statement);
        }
        (program, finisher.renumbering)
    }
}

/// New numbers that put the state before the locals, and otherwise keep the order.
fn state_first<Id: EntityRef>(lifetimes: &[Lifetime]) -> Vec<Id> {
    let mut next_state = 0;
    let mut next_local = lifetimes
        .iter()
        .filter(|&&lifetime| lifetime == Lifetime::State)
        .count();
    let mut numbers = Vec::new();
    for lifetime in lifetimes {
        let next = match lifetime {
            Lifetime::State => &mut next_state,
            Lifetime::Local => &mut next_local,
        };
        numbers.push(Id::new(*next));
        *next += 1;
    }
    numbers
}

fn separate_locals(program: &mut Program, of_fields: &[Lifetime], of_scalars: &[Lifetime]) {
    for (field, lifetime) in std::mem::take(&mut program.fields)
        .into_iter()
        .zip(of_fields)
    {
        match lifetime {
            Lifetime::State => program.fields.push(field),
            Lifetime::Local => program.locals.push(field),
        }
    }
    program.local_scalars = 0;
    for (scalar, lifetime) in std::mem::take(&mut program.scalars)
        .into_iter()
        .zip(of_scalars)
    {
        match lifetime {
            Lifetime::State => program.scalars.push(scalar),
            Lifetime::Local => program.local_scalars += 1,
        }
    }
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

/// Replaces the numbers of a draft with the final ones.
struct Finisher {
    renumbering: Renumbering,
    /// For each statement of the draft that is in the step, its position there.
    positions: FxHashMap<usize, usize>,
}

impl Finisher {
    /// Leaves a read as it is, since start values and statements number their versions differently.
    fn leaf(&self, leaf: Leaf) -> Leaf {
        match leaf {
            Leaf::Result(statement) => Leaf::Result(self.positions[&(statement as usize)] as u32),
            Leaf::Collected(statement) => {
                Leaf::Collected(self.positions[&(statement as usize)] as u32)
            }
            Leaf::Scalar(scalar) => Leaf::Scalar(self.renumbering.scalars[scalar]),
            leaf => leaf,
        }
    }

    fn renumber_declarations(&self, program: &mut Program) {
        for declared in &mut program.start_order {
            *declared = self.renumbering.of(*declared);
        }
        let of_fields = program.fields.iter_mut().map(|field| &mut field.start);
        let of_scalars = program.scalars.iter_mut().map(|scalar| &mut scalar.start);
        for start in of_fields.chain(of_scalars) {
            start.redirect_reads(|read| {
                Version::at_start(self.renumbering.fields[read.start_field()])
            });
            start.map_leaves(|leaf| self.leaf(leaf));
        }
        for record in &mut program.records {
            record.value.map_leaves(|leaf| self.leaf(leaf));
        }
    }

    fn renumber_marked_statements(&self, program: &mut Program) {
        for (statement, site) in std::mem::take(&mut program.index_checks) {
            program
                .index_checks
                .insert(self.positions[&statement], site);
        }
        for statement in std::mem::take(&mut program.wide_statements) {
            program
                .wide_statements
                .extend(self.positions.get(&statement));
        }
    }

    /// Keeps only the nodes that the statements use.
    fn rebuild_graph(&self, program: &mut Program) {
        let operations = program.operations();
        let roots: Vec<_> = operations.map(|(_, operation)| operation.value()).collect();
        let drafted = std::mem::take(&mut program.graph);
        let mut copies = FxHashMap::default();
        for id in drafted.below_all(&roots) {
            let node = match drafted[id] {
                Node::Leaf(Leaf::Read(version)) => {
                    let version = match DraftVersion::decode(version) {
                        DraftVersion::Start(field) => {
                            Version::at_start(self.renumbering.fields[field])
                        }
                        DraftVersion::MadeBy(maker) => program.version_of(self.positions[&maker]),
                        DraftVersion::Latest(_) => unreachable!("each read has got its version"),
                    };
                    Node::Leaf(Leaf::Read(version))
                }
                Node::Leaf(leaf) => Node::Leaf(self.leaf(leaf)),
                node => node.map_operands(|operand| copies[&operand]),
            };
            copies.insert(id, program.graph.add(node));
        }
        program.origins.move_nodes(|id| copies.get(&id).copied());
        for statement in &mut program.statements {
            if let Some(operation) = statement.operation_mut() {
                *operation.value_mut() = copies[&operation.value()];
            }
        }
    }

    fn renumber_statement(&self, statement: &mut Statement) {
        let Renumbering { fields, scalars } = &self.renumbering;
        match statement {
            Statement::OnGrid(
                Operation::Assign { field, .. }
                | Operation::Inject { field, .. }
                | Operation::Project { field, .. }
                | Operation::Scatter { field, .. },
            )
            | Statement::Observe { field }
            | Statement::Tape(Tape::Turn { table: field }) => *field = fields[*field],
            Statement::Get { scalar } => *scalar = scalars[*scalar],
            Statement::Set { scalar, value } => {
                *scalar = scalars[*scalar];
                value.map_leaves(|leaf| self.leaf(leaf));
            }
            Statement::If { condition } | Statement::Leave { condition, .. } => {
                condition.map_leaves(|leaf| self.leaf(leaf));
            }
            Statement::Tape(Tape::Keep { statement, .. }) => *statement = self.positions[statement],
            _ => {}
        }
    }
}
