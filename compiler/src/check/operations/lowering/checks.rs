//! Follows which bad indices are used.
//!
//! Each computed index has a *term* that is 0 where it is good, and else the index. Terms go up the expression beside
//! its values, and an `if` passes on only those of the branch that it takes.

use std::collections::BTreeMap;

use super::writer::Writer;
use crate::check::errors::CheckResult;
use crate::check::values::{IndexAxis, Value};
use crate::program::{IndexSite, NodeId, Offsets, Op};

const GOOD: Value = Value::Number(0.0);

/// The terms, by the line and the axis of their indices.
#[derive(Clone, Default)]
pub struct Checks(BTreeMap<(usize, IndexAxis), Value>);

impl Checks {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Of two terms that are not 0 at a point, the earlier counts.
    pub fn add(
        &mut self,
        writer: &mut Writer<'_>,
        line: usize,
        axis: IndexAxis,
        term: Value,
    ) -> CheckResult<()> {
        if matches!(term, Value::Number(0.0)) {
            return Ok(());
        }
        let earlier = self.0.entry((line, axis)).or_insert(term);
        if writer.node(*earlier) != writer.node(term) {
            let is_bad = writer.apply(Op::NotEqual, &[*earlier, GOOD])?;
            *earlier = writer.choose(is_bad, *earlier, term)?;
        }
        Ok(())
    }

    pub fn add_all(&mut self, writer: &mut Writer<'_>, other: &Checks) -> CheckResult<()> {
        for (&(line, axis), &term) in &other.0 {
            self.add(writer, line, axis, term)?;
        }
        Ok(())
    }

    /// Those of `if condition then yes else no`, without those of the condition.
    pub fn of_choice(
        writer: &mut Writer<'_>,
        condition: Value,
        yes: &Checks,
        no: &Checks,
    ) -> CheckResult<Checks> {
        let mut chosen = Checks::default();
        for &site in yes.0.keys().chain(no.0.keys()) {
            let [if_so, if_not] =
                [yes, no].map(|checks| checks.0.get(&site).copied().unwrap_or(GOOD));
            let term = writer.choose(condition, if_so, if_not)?;
            chosen.add(writer, site.0, site.1, term)?;
        }
        Ok(chosen)
    }

    pub fn shift(&mut self, writer: &mut Writer<'_>, offsets: Offsets) {
        for term in self.0.values_mut() {
            let id = writer.node(*term);
            let shifted = writer.draft.terms.shifted(id, offsets);
            *term = writer.value(shifted);
        }
    }

    pub fn into_terms(self, writer: &mut Writer<'_>) -> Vec<(IndexSite, NodeId)> {
        let mut terms = Vec::new();
        for ((line, axis), term) in self.0 {
            let name = match axis {
                IndexAxis::Grid(axis) => Some(writer.draft.grid.name(axis)),
                IndexAxis::Data(axis) => writer.draft.data_axes.name(axis),
            };
            let axis = name.map(String::from);
            terms.push((IndexSite { line, axis }, writer.node(term)));
        }
        terms
    }
}

/// What a node has become.
#[derive(Clone)]
pub struct Lowered {
    pub value: Value,
    pub checks: Checks,
}

impl From<Value> for Lowered {
    fn from(value: Value) -> Lowered {
        Lowered {
            value,
            checks: Checks::default(),
        }
    }
}
