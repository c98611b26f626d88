//! Names for the primal values that the backward step needs, and that the forward step must therefore tape.

use std::ops::Range;

use super::builder::index_box::IndexBox;
use crate::program::{Field, FieldId, NodeId, Precision, Program, Version};

/// Values of the forward step that a field can hold. `opener` and `end` are the statements round an ordered block.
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
    /// The array that a statement gives, rounded to a precision.
    Array {
        statement: usize,
        precision: Precision,
    },
}

impl FieldValue {
    /// The field that holds it, or that it is computed for. An array has none.
    pub fn field(self, program: &Program) -> Option<FieldId> {
        match self {
            FieldValue::Version(version) => Some(program.field_of(version)),
            FieldValue::BeforeBlock { field, .. } | FieldValue::AfterBlock { field, .. } => {
                Some(field)
            }
            FieldValue::InBlock { statement, .. }
            | FieldValue::Expression { statement, .. }
            | FieldValue::Array { statement, .. } => program.statements[statement].versioned(),
        }
    }

    /// The statement at which it comes about, or `None` if the step begins with it.
    pub fn statement(self, program: &Program) -> Option<usize> {
        match self {
            FieldValue::Version(version) => program.maker_of(version),
            FieldValue::BeforeBlock { opener, .. } => Some(opener),
            FieldValue::AfterBlock { end, .. } => Some(end),
            FieldValue::InBlock { statement, .. }
            | FieldValue::Expression { statement, .. }
            | FieldValue::Array { statement, .. } => Some(statement),
        }
    }

    /// The declaration of a table that stands for its layers of the tape. It has the type of the values, so it keeps
    /// their very bits.
    pub fn tape_table(self, program: &Program) -> Field {
        if let FieldValue::Array {
            statement,
            precision,
        } = self
        {
            let whole = IndexBox::new(program.grid.region(), program.result_layers(statement));
            return Field {
                name: format!("s{statement}.tape"),
                is_table: true,
                element: precision.into(),
                ..program.blank_field(whole)
            };
        }
        let field = program.field(self.field(program).expect("it is no array"));
        let mut table = Field {
            name: format!("{}.tape", field.name),
            is_table: true,
            ..program.blank_field(IndexBox::of_field(field))
        };
        if !matches!(self, FieldValue::Expression { .. }) {
            table.element = field.element;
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
