//! Makes a [`Program`] of a draft that has no errors: drops what nothing uses, and numbers the rest.

mod bounds;
mod levels;
mod periods;
mod renumbering;
mod start_values;
mod untaken;

use std::sync::Arc;

use cranelift_entity::EntityRef;

use self::periods::Periods;
use self::renumbering::Renumbering;
use self::start_values::keep_start_values;
pub use self::untaken::warn_of_untaken_branches;
use super::draft::ProgramDraft;
use crate::program::{Field, Graph, Leaf, Node, NodeId, Operation, Program, Statement, Version};

pub fn into_program(draft: ProgramDraft) -> Program {
    // The old tables go before the new ones grow, which lowers the peak of memory.
    let nodes = draft.terms.into_nodes();
    let fields = draft.fields.finish();
    let step = draft.step.finish();
    let mut program = Program {
        data_axis_names: Vec::new(),
        index_checks: Default::default(),
        wide_statements: Default::default(),
        precision: draft.precision,
        grid: draft.grid,
        ratios: Arc::default(),
        steps: draft.steps,
        fields: fields.state,
        locals: Vec::new(),
        lists: fields.lists,
        scalars: draft.scalars.into_state(),
        local_scalars: 0,
        start_order: draft.start_order,
        point_sets: draft.point_sets.finish(),
        graph: Graph::default(),
        timeline: Graph::default(),
        statements: Vec::new(),
        origins: step.origins,
        records: step.records,
        until: draft.until,
        flush_denormals: false,
        runs_backwards: false,
    };
    add_step(&mut program, &nodes, step.statements, &fields.locals);
    program.ratios = Arc::new(levels::ratios_of(&program));
    program
}

/// Adds the `nodes`, the `emitted` statements and the `locals` of the draft that are needed.
fn add_step(
    program: &mut Program,
    nodes: &[Node],
    emitted: Vec<Option<Statement>>,
    locals: &[Field],
) {
    // Keeping start values adds to the state, which moves the numbers of all locals and versions.
    let draft_fields = program.fields.len();
    let draft_scalars = program.scalars.len();
    keep_start_values(program, &emitted);
    let periods = Periods::of(nodes, &emitted, &program.records, draft_fields);
    let leaves = LeafRenumbering::new(&periods, draft_fields, program.fields.len());
    let mut field_ids = Renumbering::new(draft_fields, program.fields.len());
    let mut scalar_ids = Renumbering::new(draft_scalars, program.scalars.len());

    let node_ids = add_nodes(program, nodes, &periods, &leaves);
    for record in &mut program.records {
        record.value.map_leaves(|leaf| leaves.renumber(leaf));
    }
    let lines = std::mem::take(&mut program.origins.lines);
    for (number, statement) in emitted.into_iter().enumerate() {
        let (Some(mut statement), Some(period)) = (statement, periods.of_statement(number)) else {
            continue;
        };
        match &mut statement {
            Statement::OnGrid(operation) => {
                *operation.value_mut() = node_ids[operation.value().index()];
                match operation {
                    Operation::Project { .. } | Operation::Scatter { .. } => todo!("FIELDS"),
                    Operation::Assign { field, .. } | Operation::Inject { field, .. } => {
                        *field = field_ids.renumber(*field)
                    }
                    Operation::Reduce { every, .. } | Operation::Sample { every, .. } => {
                        *every = period
                    }
                }
            }
            Statement::Observe { field } => *field = field_ids.renumber(*field),
            Statement::Get { scalar } => *scalar = scalar_ids.renumber(*scalar),
            Statement::Set { scalar, value } => {
                *scalar = scalar_ids.renumber(*scalar);
                value.map_leaves(|leaf| leaves.renumber(leaf));
            }
            Statement::If { condition } | Statement::Leave { condition, .. } => {
                condition.map_leaves(|leaf| leaves.renumber(leaf))
            }
            Statement::Else
            | Statement::Loop { .. }
            | Statement::Along { .. }
            | Statement::End
            | Statement::Tape(_) => {}
        }
        program.statements.push(statement);
        program.origins.lines.push(lines[number]);
    }
    for &field in field_ids.renumbered() {
        program
            .locals
            .push(locals[field.index() - draft_fields].clone());
    }
    program.local_scalars = scalar_ids.renumbered().len();
}

/// Copies the nodes that are needed, with their names. Gives the new id of each of those, by its old one.
fn add_nodes(
    program: &mut Program,
    nodes: &[Node],
    periods: &Periods,
    leaves: &LeafRenumbering,
) -> Vec<NodeId> {
    let mut new_ids = vec![NodeId::default(); nodes.len()];
    for (index, &node) in nodes.iter().enumerate() {
        if periods.is_node_needed(index) {
            new_ids[index] = program.graph.add(match node {
                Node::Leaf(leaf) => Node::Leaf(leaves.renumber(leaf)),
                node => node.map_operands(|operand| new_ids[operand.index()]),
            });
        }
    }
    let new_id = |id: NodeId| {
        periods
            .is_node_needed(id.index())
            .then_some(new_ids[id.index()])
    };
    program.origins.move_nodes(new_id);
    new_ids
}

/// Mends the leaves that name a statement: its result, or the version that it makes.
struct LeafRenumbering {
    /// For each statement of the draft, how many before it are kept. That is its new number.
    statements: Vec<usize>,
    /// The version that statement 0 makes, in the draft and in the program.
    old_first_version: usize,
    new_first_version: usize,
}

impl LeafRenumbering {
    fn new(
        periods: &Periods,
        old_first_version: usize,
        new_first_version: usize,
    ) -> LeafRenumbering {
        let mut statements = Vec::with_capacity(periods.statement_count());
        let mut kept = 0;
        for number in 0..periods.statement_count() {
            statements.push(kept);
            kept += usize::from(periods.of_statement(number).is_some());
        }
        LeafRenumbering {
            statements,
            old_first_version,
            new_first_version,
        }
    }

    fn renumber(&self, leaf: Leaf) -> Leaf {
        match leaf {
            Leaf::Result(statement) => Leaf::Result(self.statements[statement as usize] as u32),
            Leaf::Read(version) if version.index() >= self.old_first_version => {
                let statement = self.statements[version.index() - self.old_first_version];
                Leaf::Read(Version::new(self.new_first_version + statement))
            }
            leaf => leaf,
        }
    }
}
