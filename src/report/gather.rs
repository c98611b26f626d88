//! Gathers a report from a simulation.

use std::ops::ControlFlow;

use stencilc_compiler::plan::ExecutorKind;
use stencilc_compiler::program::{FieldId, Node, Op};
use stencilc_runtime::{host, with_standard_arithmetic};

use super::data::{ExhaustedLoop, Measured, Predicted, Report, Summary};
use super::prediction::mlups;
use super::shortfall::{Evidence, falls_short};
use crate::program::names::is_visible;
use crate::{Kind, Outcome, Result, Simulation};

impl Simulation {
    /// Does `steps` steps, or fewer if the program's `until` holds. A later call goes on from there, bit for bit.
    pub fn run(&mut self, steps: u64) -> Result<Report> {
        let outcome = self.advance(steps, |_| ControlFlow::Continue(()))?;
        Ok(self.report(&outcome))
    }

    /// The report of the steps in `outcome`, with the fields and records as they are now.
    pub fn report(&self, outcome: &Outcome) -> Report {
        with_standard_arithmetic(|| {
            let fields = self.field_summaries();
            let is_finite = fields.iter().all(|(_, summary)| summary.finite);
            Report {
                fields,
                likely_cause: self.likely_cause(outcome, is_finite),
                ..self.report_without_fields(outcome)
            }
        })
    }

    /// As [`Simulation::report`], with `fields` and `likely_cause` left empty, which saves a pass over the fields.
    pub fn report_without_fields(&self, outcome: &Outcome) -> Report {
        with_standard_arithmetic(|| {
            let program = self.program();
            let checked = self.checked();
            Report {
                grid: checked.grid(),
                precision: checked.precision(),
                steps: outcome.steps,
                converged: checked
                    .program()
                    .until
                    .is_some()
                    .then_some(self.converged()),
                exhausted_loops: self.exhausted_loops(),
                ranks: checked.sharing.size(),
                threads: checked.sharing.threads(&checked.options),
                plan: program.plan(),
                predicted: Predicted::of_run(program.compiled(), &self.state, outcome),
                measured: Measured {
                    seconds: outcome.seconds,
                    mlups: mlups(program.compiled(), outcome.steps, outcome.seconds),
                    compile_seconds: program.compile_seconds,
                },
                likely_cause: None,
                fields: Vec::new(),
                scalars: self
                    .scalars()
                    .map(|(name, value)| (name.to_owned(), value))
                    .collect(),
                records: self.last_records(),
            }
        })
    }

    /// Each `for` that has run out of passes before its `until` held, since the simulation started.
    pub fn exhausted_loops(&self) -> Vec<ExhaustedLoop> {
        self.state
            .exhausted_loops()
            .into_iter()
            .map(|(line, count)| ExhaustedLoop { line, count })
            .collect()
    }

    fn field_summaries(&self) -> Vec<(String, Summary)> {
        let mut summaries = Vec::new();
        for (id, field) in FieldId::enumerate(&self.checked().program().fields) {
            if self.checked().time_axis(id).is_some() || !is_visible(Kind::Field, &field.name) {
                continue;
            }
            let found = self.state.summary(id);
            let summary = Summary {
                min: found.min,
                max: found.max,
                mean: found.mean,
                finite: found.finite,
            };
            summaries.push((field.name.clone(), summary));
        }
        summaries
    }

    /// The last value of each record that is one number.
    fn last_records(&self) -> Vec<(String, Option<f64>)> {
        let mut last = Vec::new();
        for (record, values) in self
            .checked()
            .program()
            .records
            .iter()
            .zip(self.state.records())
        {
            if record.is_one_number() {
                last.push((record.name.clone(), values.last().copied()));
            }
        }
        last
    }

    fn likely_cause(&self, outcome: &Outcome, is_finite: bool) -> Option<String> {
        if outcome.steps == 0 || !falls_short(outcome.seconds, outcome.predicted_seconds) {
            return None;
        }
        let compiled = self.program().compiled();
        let checked = self.checked();
        let named_machine = checked.options.machine.as_ref();
        let is_rare = |node: &Node| matches!(node, Node::Apply(Op::Patch(_), _));
        let evidence = Evidence {
            seconds: outcome.seconds,
            usage: outcome.usage,
            workers: compiled.workers(),
            cores: host::cores(),
            ranks: checked.sharing.size(),
            is_interpreted: compiled.executor == ExecutorKind::Interpreter,
            keeps_denormals: !compiled.program.flush_denormals,
            is_for_another_machine: named_machine
                .is_some_and(|machine| machine.name() != host::cpu_name()),
            has_rare_paths: compiled.program.graph.nodes().iter().any(is_rare),
            is_finite,
        };
        Some(evidence.likely_cause())
    }
}
