//! The statements that check computed indices, and what needs them.

use std::collections::BTreeMap;

use super::step::StatementNumber;
use crate::diagnostic::Span;
use crate::program::{FieldId, IndexSite, Layers};
use crate::region::Region;

/// What a check runs for. It is dropped if that is.
#[derive(Clone, Copy)]
pub enum CheckUser {
    Statement(StatementNumber),
    /// Something that is computed whenever `t + 1` is a multiple of this.
    Period(u64),
}

/// A check whose terms an ordered block stores, so that they can be searched after it.
pub struct StoredCheck {
    pub site: IndexSite,
    pub field: FieldId,
    pub region: Region,
    pub layers: Layers,
}

#[derive(Default)]
pub struct IndexChecks {
    pub sites: BTreeMap<StatementNumber, IndexSite>,
    /// Each user with a check that it needs.
    pub uses: Vec<(CheckUser, StatementNumber)>,
    /// Those of the open ordered block.
    pub stored: Vec<StoredCheck>,
    /// The lookups of that block: the field of each, and where its statement is written.
    pub looked_up: Vec<(FieldId, Span)>,
}

impl IndexChecks {
    pub fn note_uses(&mut self, user: CheckUser, checks: &[StatementNumber]) {
        self.uses.extend(checks.iter().map(|&check| (user, check)));
    }
}
