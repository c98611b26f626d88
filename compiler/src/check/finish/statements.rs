//! Copies the statements, nodes and locals of a draft that are needed, with their new numbers.

use cranelift_entity::EntityRef;

use super::kinds::FlatReads;
use super::periods::Periods;
use super::renumbering::Renumbering;
use crate::check::draft::{FinishedStep, IndexChecks, ListTables};
use crate::program::{Field, FieldId, Leaf, Node, NodeId, Operation, Program, Statement, Version};
use crate::region::AXES;

/// How many the state of the draft has. Its locals are numbered from there.
#[derive(Clone, Copy)]
pub struct DraftNumbers {
    pub fields: usize,
    pub scalars: usize,
}

pub fn add_step(
    program: &mut Program,
    nodes: &[Node],
    mut step: FinishedStep,
    checks: &IndexChecks,
    locals: &[Field],
    numbers: DraftNumbers,
) {
    let periods = Periods::of(nodes, &step, checks, numbers.fields);
    let leaves = LeafRenumbering::new(program, &step, &periods, locals, numbers.fields);
    let mut field_ids = Renumbering::new(numbers.fields, program.fields.len());
    let mut scalar_ids = Renumbering::new(numbers.scalars, program.scalars.len());

    program.origins.nodes = step.origins.nodes;
    let node_ids = add_nodes(program, nodes, &periods, &leaves);
    program.records = step.records;
    for record in &mut program.records {
        record.value.map_leaves(|leaf| leaves.renumber(leaf));
    }
    for number in step.order {
        let (Some(mut statement), Some(period), Some(_)) = (
            step.statements[number].take(),
            periods.of_statement(number),
            leaves.statements[number],
        ) else {
            continue;
        };
        match &mut statement {
            Statement::OnGrid(operation) => {
                *operation.value_mut() = node_ids[operation.value().index()];
                match operation {
                    Operation::Assign { field, .. }
                    | Operation::Inject { field, .. }
                    | Operation::Scatter { field, .. } => *field = field_ids.renumber(*field),
                    Operation::Project { field, every, .. } => {
                        *field = field_ids.renumber(*field);
                        *every = period;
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
        if let Some(site) = checks.sites.get(&number) {
            program
                .index_checks
                .insert(program.statements.len(), site.clone());
        }
        program.statements.push(statement);
        program.origins.lines.push(step.origins.lines[number]);
    }
    for &field in field_ids.renumbered() {
        program
            .locals
            .push(locals[field.index() - numbers.fields].clone());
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
    let mut copier = FlatReads::new(&mut program.graph);
    for (index, &node) in nodes.iter().enumerate() {
        if periods.is_node_needed(index) {
            new_ids[index] = match node {
                Node::Leaf(Leaf::Read(version)) => {
                    let (version, flat_axes) = leaves.version(version);
                    copier.add_read(version, flat_axes)
                }
                Node::Leaf(leaf) => copier.add(Node::Leaf(leaves.renumber(leaf))),
                node => copier.add(node.map_operands(|operand| new_ids[operand.index()])),
            };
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
    /// The new number of each statement of the draft, if it is kept.
    statements: Vec<Option<usize>>,
    /// By the versions of the draft: the new one, and the flat axes of its field.
    versions: Vec<(Version, [bool; AXES])>,
    first_list_table: usize,
}

impl LeafRenumbering {
    fn new(
        program: &Program,
        step: &FinishedStep,
        periods: &Periods,
        locals: &[Field],
        draft_fields: usize,
    ) -> Self {
        let field_of = |id: FieldId| match id.index().checked_sub(draft_fields) {
            Some(local) => &locals[local],
            None => &program.fields[id],
        };
        let at_start = |id: FieldId| (Version::at_start(id), field_of(id).flat_axes);
        let mut versions: Vec<_> = FieldId::first(draft_fields).map(at_start).collect();
        versions.resize(
            draft_fields + step.statements.len(),
            (Version::new(0), [false; AXES]),
        );

        let mut statements = vec![None; step.statements.len()];
        let mut kept = 0;
        for &number in &step.order {
            let (Some(statement), Some(_)) =
                (&step.statements[number], periods.of_statement(number))
            else {
                continue;
            };
            if let Some(field) = statement.versioned() {
                // It was observed in case a later statement would assign it.
                if field_of(field).is_table {
                    versions[draft_fields + number] = at_start(field);
                    continue;
                }
                versions[draft_fields + number] =
                    (program.version_of(kept), field_of(field).flat_axes);
            }
            statements[number] = Some(kept);
            kept += 1;
        }
        LeafRenumbering {
            statements,
            versions,
            first_list_table: draft_fields,
        }
    }

    fn version(&self, version: Version) -> (Version, [bool; AXES]) {
        match ListTables::position_of(version) {
            Some(position) => (
                Version::new(self.first_list_table + position),
                [false; AXES],
            ),
            None => self.versions[version.index()],
        }
    }

    /// `leaf` is no read.
    fn renumber(&self, leaf: Leaf) -> Leaf {
        let new = |statement: u32| {
            self.statements[statement as usize].expect("what is used is kept") as u32
        };
        match leaf {
            Leaf::Result(statement) => Leaf::Result(new(statement)),
            Leaf::Collected(statement) => Leaf::Collected(new(statement)),
            leaf => leaf,
        }
    }
}
