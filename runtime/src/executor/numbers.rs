//! The numbers of a step that are the same all over the grid: scalars, results of statements, and records.

use stencilc_compiler::program::{Formula, Leaf, Program, Scratch, Statement};

use crate::error::Error;
use crate::storage::memory::{check_available, reserved};
use crate::storage::points::PointSet;

pub struct Numbers {
    /// Those of the state, and then the locals.
    pub scalars: Vec<f64>,
    /// What each statement gave when it last ran.
    pub results: Vec<f64>,
    /// The same for each statement that samples a point set, and empty for the others.
    pub samples: Vec<Vec<f64>>,
    /// All rows of each record so far, one after the other.
    pub records: Vec<Vec<f64>>,
    /// For each statement that opens a loop, how often it has done all its passes.
    pub full_loops: Vec<u64>,
    registers: Vec<f64>,
    scratch: Scratch<f64>,
}

fn leaves(results: &[f64], step: u64) -> impl Fn(Leaf) -> f64 {
    move |leaf| {
        if let Leaf::Result(statement) = leaf {
            results[statement as usize]
        } else {
            step as f64
        }
    }
}

pub fn is_due(step: u64, every: u64) -> bool {
    every == 1 || (step + 1).is_multiple_of(every)
}

impl Numbers {
    pub fn new(program: &Program, points: &[PointSet]) -> Result<Numbers, Error> {
        let sample = |statement: &Statement| {
            let count = statement
                .operation()
                .and_then(|own| own.sampled())
                .map_or(0, |set| points[set].positions.len());
            reserved(count, "the receivers")
        };
        Ok(Numbers {
            scalars: vec![0.0; program.scalars.len() + program.local_scalars],
            results: vec![0.0; program.statements.len()],
            samples: program
                .statements
                .iter()
                .map(sample)
                .collect::<Result<_, _>>()?,
            records: vec![Vec::new(); program.records.len()],
            full_loops: vec![0; program.statements.len()],
            registers: Vec::new(),
            scratch: Scratch::default(),
        })
    }

    /// Runs a `Get` or a `Set`.
    pub fn execute(&mut self, program: &Program, statement: usize, step: u64) {
        self.results[statement] = match &program.statements[statement] {
            Statement::Get { scalar } => self.scalars[*scalar],
            Statement::Set { scalar, value } => {
                self.scalars[*scalar] =
                    value.value(&mut self.registers, leaves(&self.results, step));
                self.scalars[*scalar]
            }
            other => unreachable!("{other:?} is not about a scalar"),
        };
    }

    /// Whether the condition of an `If` or a `Leave` holds.
    pub fn holds(&mut self, statement: &Statement, step: u64) -> Result<bool, Error> {
        let condition = statement.formula().expect("the statement has a condition");
        let (mut values, compared_nan) =
            condition.values(&mut self.registers, leaves(&self.results, step));
        match *statement {
            Statement::Leave { line, .. } if compared_nan => Err(Error::NanInLoop { line, step }),
            _ => Ok(values.any(|truth| truth.to_bits() != 0)),
        }
    }

    /// Each value of a formula over `t` and the results.
    pub fn values(&mut self, formula: &Formula, step: u64) -> impl Iterator<Item = f64> {
        formula
            .values(&mut self.registers, leaves(&self.results, step))
            .0
    }

    /// Adds a row to each record that is taken in this step.
    pub fn take_records(&mut self, program: &Program, points: &[PointSet], step: u64) {
        let due = program
            .records
            .iter()
            .zip(&mut self.records)
            .filter(|(record, _)| is_due(step, record.every));
        for (record, rows) in due {
            let uniform = leaves(&self.results, step);
            let Some(count) = record.set.map(|set| points[set].positions.len()) else {
                rows.push(record.value.value(&mut self.registers, uniform));
                continue;
            };
            for first in (0..count).step_by(record.value.batch()) {
                let width = record.value.batch().min(count - first);
                let row =
                    record
                        .value
                        .evaluate(
                            &mut self.scratch,
                            width,
                            |leaf, out: &mut [f64]| match leaf {
                                Leaf::Result(statement)
                                    if !self.samples[statement as usize].is_empty() =>
                                {
                                    out.copy_from_slice(
                                        &self.samples[statement as usize][first..][..width],
                                    );
                                }
                                Leaf::PointIndex => out
                                    .iter_mut()
                                    .zip(first..)
                                    .for_each(|(out, index)| *out = index as f64),
                                _ => out.fill(uniform(leaf)),
                            },
                        );
                let rounds = program.precision.bytes() == 4;
                rows.extend(row.iter().map(|&value| {
                    if rounds {
                        f64::from(value as f32)
                    } else {
                        value
                    }
                }));
            }
        }
    }

    /// Whether there is memory for the rows of this many more steps. A run may be open-ended, so records grow as it goes.
    pub fn make_room(&mut self, program: &Program, points: &[PointSet], steps: u64) -> bool {
        program
            .records
            .iter()
            .zip(&mut self.records)
            .all(|(record, rows)| {
                let needed =
                    steps as usize * record.set.map_or(1, |set| points[set].positions.len());
                let more = needed.max(rows.len() / 4);
                rows.capacity() - rows.len() >= needed
                    || check_available((more * size_of::<f64>()) as f64).is_ok()
                        && rows.try_reserve_exact(more).is_ok()
            })
    }

    /// Whether the program's `until` holds after `step`.
    pub fn converged(&mut self, program: &Program, step: u64) -> Result<bool, Error> {
        let Some(until) = program
            .until
            .as_ref()
            .filter(|until| is_due(step, until.every))
        else {
            return Ok(false);
        };
        let value = |leaf| match leaf {
            Leaf::Record(record) => self.records[record as usize]
                .last()
                .copied()
                .unwrap_or(f64::NAN),
            Leaf::Scalar(scalar) => self.scalars[scalar as usize],
            _ => step as f64,
        };
        let culprit = until.condition.leaves().find_map(|leaf| match leaf {
            Leaf::Record(record) if value(leaf).is_nan() => {
                Some(("record", &program.records[record as usize].name))
            }
            Leaf::Scalar(scalar) if value(leaf).is_nan() => {
                Some(("scalar", &program.scalars[scalar as usize].name))
            }
            _ => None,
        });
        match culprit {
            Some((noun, name)) => Err(Error::NanInUntil {
                noun,
                name: name.clone(),
                step,
            }),
            None => Ok(until.condition.value(&mut self.registers, value).to_bits() != 0),
        }
    }
}
