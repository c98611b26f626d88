//! Records, and the `until` below the step.

use stencilc_grammar::ast::{Expr, Name};

use super::checker::{Checker, Context};
use super::failure::{Failure, Outcome};
use super::names::Binding;
use super::terms::Summary;
use super::value::{Type, Value};
use crate::diagnostic::Diagnostic;
use crate::program::{Formula, Leaf, Record, Until};

impl Checker<'_> {
    pub(super) fn record(
        &mut self,
        name: Name<'_>,
        expr: &Expr<'_>,
        every: Option<&Expr<'_>>,
    ) -> Outcome<()> {
        // It stands in a block.
        let Binding::Record(index) = self.names.binding(name) else {
            return Err(Failure::REPORTED);
        };
        self.records.resize(index as usize + 1, None);
        let every = every.map_or(Ok(1), |every| {
            self.evaluate_at_least(1, every, "the period of a record")
        })? as u64;
        self.context = Context::Record { every };
        let record = self.take_record(name, expr, every);
        self.context = Context::Step;
        self.records[index as usize] = Some(record?);
        Ok(())
    }

    fn take_record(&mut self, name: Name<'_>, expr: &Expr<'_>, every: u64) -> Outcome<Record> {
        let value = self.evaluate_as(Type::Number, expr)?;
        let term = self.term(value);
        if let Some(axis) = self.free_axis(term) {
            let axis = self.grid.name(axis);
            return Diagnostic::error(
                expr.span,
                "a record is one number a step, or one for each point of a set",
            )
            .label(format!("this has a value at every `{axis}`"))
            .help(format!(
                "reduce it with `sum`, `min` or `max`, fix `[{axis} = 0]`, or sample it with `[@p]`"
            ))
            .into();
        }
        let value = self.formula(term, expr.span)?;
        Ok(Record {
            name: name.text.into(),
            every,
            set: term.set.map(|set| set as usize),
            value,
        })
    }

    pub(super) fn read_record(&mut self, name: Name<'_>, index: u32) -> Outcome<Value> {
        if self.context != Context::Until {
            let message =
                format!("`{name}` is a record, and only the `until` below the step reads a record");
            return Diagnostic::error(name.span, message)
                .label("cannot be read here")
                .maybe_help(
                    self.context
                        .is_in_step()
                        .then_some("name its value with a `let` first, and use that"),
                )
                .into();
        }
        if self
            .records
            .get(index as usize)
            .and_then(Option::as_ref)
            .ok_or(Failure::REPORTED)?
            .set
            .is_some()
        {
            let message =
                format!("`{name}` has a value for each point, but `until` needs one number");
            return Diagnostic::error(name.span, message)
                .label("a record at a point set")
                .help("record a reduction such as `max(u)`, or one grid point such as `u[y = 1, x = 2]`")
                .into();
        }
        Ok(self.leaf(Leaf::Record(index), Summary::default(), None))
    }

    pub(super) fn until(&mut self, expr: &Expr<'_>) -> Outcome<Until> {
        let value = self.evaluate_as(Type::Condition, expr)?;
        let term = self.term(value);
        let refusal = |label| {
            Diagnostic::error(
                expr.span,
                "`until` can read only records, scalars, constants and `t`",
            )
            .label(label)
            .help("take a record in the step, as in `record top = max(u)`, and test that")
            .into()
        };
        let summary = self.terms.summary(term.id);
        if summary.fields
            || summary.per_point
            || summary.has_coordinates()
            || self.free_axis(term).is_some()
        {
            return refusal("this depends on a field, a coordinate or a point set");
        }
        let condition = Formula::extract(&self.terms.graph, term.id);
        if condition
            .leaves()
            .any(|leaf| matches!(leaf, Leaf::Result(_)))
        {
            return refusal(
                "this depends on a `let` of the step that holds a scalar or a reduction",
            );
        }
        let named = condition.leaves().filter_map(|leaf| {
            if let Leaf::Record(r) = leaf {
                Some(r as usize)
            } else {
                None
            }
        });
        let mut records: Vec<_> = named.collect();
        records.sort_unstable();
        let periods = records
            .iter()
            .filter_map(|&record| Some(self.records[record].as_ref()?.every));
        let every = periods.fold(1u64, |all, period| {
            all.saturating_mul(period / num_integer::gcd(all, period))
        });
        Ok(Until {
            condition,
            records,
            every,
        })
    }
}
