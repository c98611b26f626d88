//! Makes a [`Program`] of what the checker has emitted: drops what nothing uses, and numbers the rest.

use cranelift_entity::EntityRef;
use num_integer::gcd;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::program::{
    Declared, Dimension, Field, FieldId, Formula, Graph, Leaf, Node, NodeId, Operation, Program,
    Record, Scalar, ScalarId, Statement, Version,
};

/// `program` has its declarations, with the checker's `nodes` and `emitted` statements yet to be added. Its fields
/// from `state_fields` on are the locals, and a discarded statement is `None`.
pub fn finish(
    mut program: Program,
    state_fields: usize,
    nodes: &[Node],
    emitted: Vec<Option<Statement>>,
) -> Program {
    let locals = program.fields.split_off(state_fields);
    let state_scalars = program.scalars.len();
    keep_start_values(&mut program, &emitted);
    let periods = Periods::of(nodes, &emitted, &program.records, state_fields);
    let kept = periods.statements.iter().scan(0, |count, &period| {
        *count += usize::from(period > 0);
        Some(count.wrapping_sub(1))
    });
    let numbers: Vec<usize> = kept.collect();
    let first_version = program.fields.len();
    let renumber = |leaf| match leaf {
        Leaf::Result(statement) => Leaf::Result(numbers[statement as usize] as u32),
        Leaf::Read(version) if version.index() >= state_fields => Leaf::Read(Version::new(
            first_version + numbers[version.index() - state_fields],
        )),
        leaf => leaf,
    };

    let mut moved = vec![NodeId::default(); nodes.len()];
    for (index, &node) in nodes
        .iter()
        .enumerate()
        .filter(|(index, _)| periods.nodes[*index] > 0)
    {
        moved[index] = program.graph.add(match node {
            Node::Leaf(leaf) => Node::Leaf(renumber(leaf)),
            node => node.map_operands(|operand| moved[operand.index()]),
        });
    }
    program
        .origins
        .move_nodes(|id| (periods.nodes[id.index()] > 0).then(|| moved[id.index()]));
    let lines = program
        .origins
        .lines
        .iter()
        .zip(&periods.statements)
        .filter(|&(_, &period)| period > 0);
    program.origins.lines = lines.map(|(&line, _)| line).collect();
    program
        .records
        .iter_mut()
        .for_each(|record| record.value.map_leaves(renumber));

    let mut fields = Numbering::new(state_fields, first_version);
    let mut scalars = Numbering::new(state_scalars, program.scalars.len());
    for (statement, period) in emitted.into_iter().zip(periods.statements) {
        let Some(mut statement) = statement.filter(|_| period > 0) else {
            continue;
        };
        match &mut statement {
            Statement::OnGrid(operation) => {
                *operation.value_mut() = moved[operation.value().index()];
                match operation {
                    Operation::Assign { field, .. } | Operation::Inject { field, .. } => {
                        *field = fields.number(*field)
                    }
                    Operation::Reduce { every, .. } | Operation::Sample { every, .. } => {
                        *every = period
                    }
                }
            }
            Statement::Observe { field } => *field = fields.number(*field),
            Statement::Get { scalar } => *scalar = scalars.number(*scalar),
            Statement::Set { scalar, value } => {
                *scalar = scalars.number(*scalar);
                value.map_leaves(renumber);
            }
            Statement::If { condition } | Statement::Leave { condition, .. } => {
                condition.map_leaves(renumber)
            }
            Statement::Else
            | Statement::Loop { .. }
            | Statement::Along { .. }
            | Statement::End
            | Statement::Tape(_) => {}
        }
        program.statements.push(statement);
    }
    program.locals = fields
        .in_order
        .iter()
        .map(|field| locals[field - state_fields].clone())
        .collect();
    program.local_scalars = scalars.in_order.len();
    program
}

/// Gives fields or scalars from `old_first` on new numbers from `new_first` on, in the order in which they turn up.
struct Numbering {
    old_first: usize,
    new_first: usize,
    numbers: FxHashMap<usize, usize>,
    in_order: Vec<usize>,
}

impl Numbering {
    fn new(old_first: usize, new_first: usize) -> Numbering {
        Numbering {
            old_first,
            new_first,
            numbers: FxHashMap::default(),
            in_order: Vec::new(),
        }
    }

    fn number(&mut self, old: usize) -> usize {
        if old < self.old_first {
            return old;
        }
        *self.numbers.entry(old).or_insert_with(|| {
            self.in_order.push(old);
            self.new_first + self.in_order.len() - 1
        })
    }
}

/// Each node and statement is needed in the steps where `t + 1` is a multiple of its period, or with 0 in none.
struct Periods {
    nodes: Vec<u64>,
    statements: Vec<u64>,
}

impl Periods {
    fn of(
        nodes: &[Node],
        emitted: &[Option<Statement>],
        records: &[Record],
        state_fields: usize,
    ) -> Periods {
        let mut periods = Periods {
            nodes: vec![0; nodes.len()],
            statements: vec![0; emitted.len()],
        };
        let need_maker = |periods: &mut Periods, leaf, period| match leaf {
            Leaf::Result(statement) => periods.need(emitted, statement as usize, period),
            Leaf::Read(version) if version.index() >= state_fields => {
                periods.need(emitted, version.index() - state_fields, period);
            }
            _ => {}
        };
        for (number, statement) in emitted.iter().enumerate() {
            let Some(statement) = statement
                .as_ref()
                .filter(|statement| !only_names_a_value(statement))
            else {
                continue;
            };
            periods.need(emitted, number, 1);
            statement
                .formula()
                .into_iter()
                .flat_map(Formula::leaves)
                .for_each(|leaf| need_maker(&mut periods, leaf, 1));
        }
        for record in records {
            record
                .value
                .leaves()
                .for_each(|leaf| need_maker(&mut periods, leaf, record.every));
        }
        // The node that a statement computes is older than the leaf of its result.
        for (index, node) in nodes.iter().enumerate().rev() {
            match (*node, periods.nodes[index]) {
                (_, 0) => {}
                (Node::Leaf(leaf), period) => need_maker(&mut periods, leaf, period),
                (_, period) => node
                    .operands()
                    .iter()
                    .for_each(|&operand| periods.need_node(operand, period)),
            }
        }
        periods
    }

    fn need(&mut self, emitted: &[Option<Statement>], number: usize, period: u64) {
        self.statements[number] = gcd(self.statements[number], period);
        if let Some(Statement::OnGrid(operation)) = &emitted[number] {
            self.need_node(operation.value(), period);
        }
    }

    fn need_node(&mut self, id: NodeId, period: u64) {
        self.nodes[id.index()] = gcd(self.nodes[id.index()], period);
    }
}

fn only_names_a_value(statement: &Statement) -> bool {
    match statement {
        Statement::OnGrid(operation) => operation.target().is_none(),
        _ => matches!(statement, Statement::Observe { .. } | Statement::Get { .. }),
    }
}

/// A field over `t` is computed while the steps run, when the start values of what they assign are gone. So it reads
/// tables and scalars that keep them.
fn keep_start_values(program: &mut Program, emitted: &[Option<Statement>]) {
    let (mut fields, mut scalars) = (
        FxHashSet::<FieldId>::default(),
        FxHashSet::<ScalarId>::default(),
    );
    for statement in emitted.iter().flatten() {
        match statement {
            Statement::OnGrid(operation) => fields.extend(operation.target()),
            Statement::Set { scalar, .. } => scalars.extend([*scalar]),
            _ => {}
        }
    }
    let mut kept_fields = Numbering::new(0, program.fields.len());
    let mut kept_scalars = Numbering::new(0, program.scalars.len());
    for field in program
        .fields
        .iter_mut()
        .filter(|field| field.has(Dimension::Time))
    {
        field.start.redirect_reads(|read| {
            if fields.contains(&read.index()) {
                Version::new(kept_fields.number(read.index()))
            } else {
                read
            }
        });
        field.start.map_leaves(|leaf| match leaf {
            Leaf::Scalar(read) if scalars.contains(&(read as usize)) => {
                Leaf::Scalar(kept_scalars.number(read as usize) as u32)
            }
            leaf => leaf,
        });
    }
    let copy_of = |leaf| {
        let mut graph = Graph::default();
        let value = graph.leaf(leaf);
        Formula::extract(&graph, value)
    };
    for read in kept_fields.in_order {
        let (field, start) = (
            program.fields[read].clone(),
            copy_of(Leaf::Read(Version::new(read))),
        );
        program
            .start_order
            .push(Declared::Field(program.fields.len()));
        program.fields.push(Field {
            name: format!("{}.start", field.name),
            is_table: true,
            start,
            start_region: None,
            ..field
        });
    }
    for read in kept_scalars.in_order {
        let (name, start) = (
            format!("{}.start", program.scalars[read].name),
            copy_of(Leaf::Scalar(read as u32)),
        );
        program
            .start_order
            .push(Declared::Scalar(program.scalars.len()));
        program.scalars.push(Scalar {
            name,
            start,
            reduced: None,
        });
    }
}
