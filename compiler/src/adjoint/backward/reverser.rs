//! What is known while one derived program is written.

use std::collections::BTreeMap;

use cranelift_entity::EntityRef;
use rustc_hash::{FxHashMap, FxHashSet};

use super::accumulators::{Accumulators, AdjointKey};
use super::gather::Contribution;
use crate::adjoint::analysis::blocks::BlockTree;
use crate::adjoint::analysis::dependence::{FlowVariable, Variables, is_assigned};
use crate::adjoint::analysis::forms::Forms;
use crate::adjoint::builder::writer::ProgramWriter;
use crate::adjoint::calculus::singular::{Hazards, hazards};
use crate::adjoint::forward::partials::ForwardPartials;
use crate::adjoint::links::{Counterpart, FaultLocation, RecordSeed, Reel, StateMap};
use crate::adjoint::spec::AdjointSpec;
use crate::adjoint::tape::{FieldValue, TapedNumber};
use crate::program::{
    Declared, Dimension, Direction, FieldId, Graph, Leaf, NodeId, Program, ScalarId, Version,
};

/// The nodes that go on the tape in place of the fields that they read, each with its statement.
pub type TapedExpressions = FxHashMap<NodeId, usize>;

/// The program that is differentiated, and all that is known of it.
#[derive(Clone, Copy)]
pub struct Primal<'a> {
    pub program: &'a Program,
    pub blocks: &'a BlockTree,
    pub spec: &'a AdjointSpec,
    pub partials: &'a ForwardPartials,
    /// In the step or at the start, whichever is reversed.
    pub active: &'a Variables,
    pub forms: &'a Forms,
    pub taped_expressions: &'a TapedExpressions,
}

/// An ordered block whose reversed block is being written.
pub(super) struct Recurrence {
    /// Those of the forward block.
    pub axes: Vec<Direction>,
    /// For each value that the block makes, what the block's reads of it add to its adjoint.
    pub contributions: BTreeMap<Version, Vec<Contribution>>,
}

/// There are two graphs. Primals and partials are built in `graph`, adjoints in that of `out`, and
/// [`Reverser::primal_value`] copies from the first to the second.
pub struct Reverser<'a> {
    pub(super) primal: Primal<'a>,
    /// That of the forward program, with the partials of its nodes added.
    pub(super) graph: Graph,
    pub(super) out: ProgramWriter,
    pub(super) adjoints: Accumulators<'a>,
    /// The forward statement whose adjoint is being written. For a start value, the number of statements.
    pub(super) statement: usize,
    /// Whether it writes the start program.
    pub(super) is_of_start: bool,
    /// `None` outside the reversed block of an ordered block.
    pub(super) recurrence: Option<Recurrence>,
    /// For each masked adjoint of the present expression that had to be stored, a read of its local.
    pub(super) stored: FxHashMap<NodeId, NodeId>,
    /// Why the program has no gradient.
    pub refusal: Option<String>,

    pub(super) reels: Vec<Reel>,
    pub(super) seed_tables: Vec<(FieldId, Vec<RecordSeed>)>,
    pub taped_numbers: Vec<TapedNumber>,
    /// Each taped value, with the table of `out` that reads it.
    pub(super) tape_tables: Vec<(FieldValue, FieldId)>,
    /// For each constant that is used, the number of its copy among the fields or the scalars of `out`.
    pub(super) copies: FxHashMap<Declared, Declared>,
    /// For each node of `graph` whose value is used, its copy in `out`.
    pub(super) primal_values: FxHashMap<NodeId, NodeId>,
    /// The nodes that `primal_value` was called for, each with the statement that needed it.
    pub(super) requests: Vec<(NodeId, usize)>,

    /// The numbers that went to the gradients of tables since the last probe.
    pub(super) unprobed: Vec<NodeId>,
    pub(super) probes: Vec<(FaultLocation, ScalarId)>,
    /// See [`StateMap::steep_count`].
    pub(super) steep_count: Option<ScalarId>,

    /// The values of ordered blocks. In `graph` they are read as versions, numbered on from those of the program.
    block_values: Vec<FieldValue>,
    /// The part of the state that the step can change.
    assigned: FxHashSet<Declared>,
}

/// A finished backward or start program, with its part of the links.
pub struct DerivedProgram {
    pub program: Program,
    /// For each of [`Reverser::taped_fields`], the table that reads it.
    pub tape_tables: Vec<FieldId>,
    pub reels: Vec<Reel>,
    pub seed_tables: Vec<(FieldId, Vec<RecordSeed>)>,
    pub state_map: StateMap,
}

impl<'a> Reverser<'a> {
    pub fn new(primal: Primal<'a>) -> Reverser<'a> {
        let program = primal.program;
        let state = program.start_order.iter().copied();
        Reverser {
            primal,
            graph: program.graph.clone(),
            out: ProgramWriter::new(program),
            adjoints: Accumulators::new(program, primal.blocks, &primal.spec.independents),
            statement: program.statements.len(),
            is_of_start: false,
            recurrence: None,
            stored: FxHashMap::default(),
            refusal: None,
            reels: Vec::new(),
            seed_tables: Vec::new(),
            taped_numbers: Vec::new(),
            tape_tables: Vec::new(),
            copies: FxHashMap::default(),
            primal_values: FxHashMap::default(),
            requests: Vec::new(),
            unprobed: Vec::new(),
            probes: Vec::new(),
            steep_count: None,
            block_values: Vec::new(),
            assigned: state
                .filter(|&declared| is_assigned(program, declared))
                .collect(),
        }
    }

    /// The values over the grid that the program reads from the tape.
    pub fn taped_fields(&self) -> Vec<FieldValue> {
        self.tape_tables.iter().map(|&(value, _)| value).collect()
    }

    pub fn finish(mut self) -> DerivedProgram {
        self.adjoints.end_block(&mut self.out);
        let mut state_map = StateMap {
            copies: self.copied_constants(),
            adjoints: self.adjoints.of_state(),
            probes: self.probes,
            steep_count: self.steep_count,
        };
        let (program, renumbering) = self.out.finish();
        for pair in state_map.copies.iter_mut().chain(&mut state_map.adjoints) {
            pair.derived = renumbering.of(pair.derived);
        }
        for (_, scalar) in &mut state_map.probes {
            *scalar = renumbering.scalars[*scalar];
        }
        if let Some(scalar) = &mut state_map.steep_count {
            *scalar = renumbering.scalars[*scalar];
        }
        for (table, _) in &mut self.seed_tables {
            *table = renumbering.fields[*table];
        }
        let tape_tables = self.tape_tables.iter();
        DerivedProgram {
            program,
            tape_tables: tape_tables
                .map(|&(_, table)| renumbering.fields[table])
                .collect(),
            reels: self.reels,
            seed_tables: self.seed_tables,
            state_map,
        }
    }

    /// The copies that the runtime must fill.
    fn copied_constants(&self) -> Vec<Counterpart> {
        let mut pairs = Vec::new();
        for &forward in &self.primal.program.start_order {
            if let Some(&derived) = self.copies.get(&forward)
                && !self.is_computed_table(forward)
            {
                pairs.push(Counterpart { forward, derived });
            }
        }
        pairs
    }

    pub(super) fn add_reel(&mut self, reel: Reel) -> usize {
        self.reels.push(reel);
        self.reels.len() - 1
    }

    fn versions_of_program(&self) -> usize {
        self.primal.program.fields.len() + self.primal.program.statements.len()
    }

    /// The version by which `graph` reads a value of an ordered block.
    pub(super) fn version_of(&mut self, value: FieldValue) -> Version {
        let known = self.block_values.iter().position(|&other| other == value);
        let position = known.unwrap_or(self.block_values.len());
        if known.is_none() {
            self.block_values.push(value);
        }
        Version::new(self.versions_of_program() + position)
    }

    /// What a version of `graph` stands for.
    pub(super) fn value_of(&self, version: Version) -> FieldValue {
        match version.index().checked_sub(self.versions_of_program()) {
            Some(position) => self.block_values[position],
            None => FieldValue::Version(self.primal.blocks.resolved(version)),
        }
    }

    pub(super) fn field_of(&self, version: Version) -> FieldId {
        let field = self.value_of(version).field(self.primal.program);
        field.expect("a version is of a field")
    }

    /// The accumulator for the present statement's reads of a version.
    pub(super) fn key_of(&self, version: Version) -> AdjointKey {
        match self.value_of(version) {
            FieldValue::Version(version)
                if self.primal.blocks.is_stale(self.statement, version) =>
            {
                AdjointKey::Stale(version)
            }
            _ => AdjointKey::Field(self.field_of(version)),
        }
    }

    fn variable_of(&self, leaf: Leaf) -> Option<FlowVariable> {
        match leaf {
            Leaf::Read(version) => Some(FlowVariable::field(self.field_of(version))),
            _ => FlowVariable::of(leaf, self.primal.program),
        }
    }

    pub(super) fn is_active(&self, variable: FlowVariable) -> bool {
        self.primal.active.contains(&variable)
    }

    /// Whether a version of `graph` is something that an ordered block makes.
    pub(super) fn is_made_in_block(&self, version: Version) -> bool {
        matches!(
            self.value_of(version),
            FieldValue::AfterBlock { .. } | FieldValue::InBlock { .. }
        )
    }

    /// Whether the adjoint of a leaf is wanted now. What an ordered block makes is wanted only within its recurrence,
    /// and everything else only outside.
    pub(super) fn wants(&self, leaf: Leaf) -> bool {
        let is_made_in_block =
            matches!(leaf, Leaf::Read(version) if self.is_made_in_block(version));
        is_made_in_block == self.recurrence.is_some()
            && self
                .variable_of(leaf)
                .is_some_and(|variable| self.is_active(variable))
    }

    /// The hazards of an expression in `graph`.
    pub(super) fn hazards(&mut self, root: NodeId) -> Hazards {
        let mut forms = FxHashMap::default();
        for leaf in self.graph.leaves_below(root) {
            forms.insert(leaf, self.primal.forms.get(self.variable_of(leaf)));
        }
        hazards(&mut self.graph, root, |leaf| forms[&leaf])
    }

    /// Whether it is a part of the state that the step never changes.
    pub(super) fn is_constant(&self, declared: Declared) -> bool {
        let is_state = match declared {
            Declared::Field(field) => !self.primal.program.is_local_field(field),
            Declared::Scalar(scalar) => !self.primal.program.is_local_scalar(scalar),
        };
        is_state && !self.assigned.contains(&declared)
    }

    /// Whether it is a table whose rows over `t` are computed as the run needs them.
    pub(super) fn is_computed_table(&self, declared: Declared) -> bool {
        let fields = &self.primal.program.fields;
        matches!(declared, Declared::Field(field) if fields[field].has(Dimension::Time))
            && !self.primal.spec.loaded.contains(&declared)
    }

    /// An expression in `graph` with the derivatives of a start value, if that is computed from something active.
    pub(super) fn linearised_start(&mut self, declared: Declared) -> Option<NodeId> {
        let linearisation = self.primal.partials.of_start.get(&declared)?;
        Some(linearisation.expression(&mut self.graph))
    }
}
