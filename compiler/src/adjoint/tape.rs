//! Names for the primal values that the backward step needs, and that the forward step must therefore tape.

use std::ops::Range;

use crate::program::{Field, FieldId, NodeId, Program, Version};

/// Values of the forward step over the grid. `opener` and `end` are the statements round an ordered block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FieldValue {
    Version(Version),
    /// What a field holds before an ordered block.
    BeforeBlock {
        opener: usize,
        field: FieldId,
    },
    /// What it holds after one.
    AfterBlock {
        end: usize,
        field: FieldId,
    },
    /// What an assignment in an ordered block leaves on each plane, before a later one of the block replaces it.
    InBlock {
        statement: usize,
        opener: usize,
        end: usize,
    },
    /// A subexpression of an assignment, on the assignment's region.
    Expression {
        statement: usize,
        node: NodeId,
    },
}

impl FieldValue {
    /// The field that holds it, or that it is computed for.
    pub fn field(self, program: &Program) -> FieldId {
        match self {
            FieldValue::Version(version) => program.field_of(version),
            FieldValue::BeforeBlock { field, .. } | FieldValue::AfterBlock { field, .. } => field,
            FieldValue::InBlock { statement, .. } | FieldValue::Expression { statement, .. } => {
                program.field_of(program.version_of(statement))
            }
        }
    }

    /// The statement at which it comes about, or `None` if the step begins with it.
    pub fn statement(self, program: &Program) -> Option<usize> {
        match self {
            FieldValue::Version(version) => program.maker_of(version),
            FieldValue::BeforeBlock { opener, .. } => Some(opener),
            FieldValue::AfterBlock { end, .. } => Some(end),
            FieldValue::InBlock { statement, .. } | FieldValue::Expression { statement, .. } => {
                Some(statement)
            }
        }
    }

    /// The declaration of a table that stands for its layers of the tape.
    pub fn tape_table(self, program: &Program) -> Field {
        let field = program.field(self.field(program));
        let mut table = Field {
            name: format!("{}.tape", field.name),
            is_table: true,
            ..program.blank_field(field.span)
        };
        if !matches!(self, FieldValue::Expression { .. }) {
            table.boundary = field.boundary;
        }
        table
    }
}

/// Numbers of the forward step that go on reels.
pub enum TapedNumber {
    Result { reel: usize, statement: usize },
    Loop(TapedLoop),
}

/// How each run of a loop with an `until` ended.
pub struct TapedLoop {
    /// Gets the number of passes that were begun.
    pub passes_reel: usize,
    /// Gets the `Leave` that ended the last pass, or infinity if none did.
    pub exit_reel: usize,
    /// From the `Loop` to its `End`.
    pub statements: Range<usize>,
    /// Its `Leave` statements.
    pub exits: Vec<usize>,
}
