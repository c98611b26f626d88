//! The numbers of a step that are the same all over the grid: scalars, results of statements, and records.

use stencilc_compiler::flow::{Run, Shortcuts};
use stencilc_compiler::program::{
    Formula, Layers, Leaf, Precision, Program, Scratch, Statement, is_due,
};

use crate::error::Error;
use crate::storage::memory::{check_available, reserved};
use crate::storage::points::PointSet;

pub struct Numbers {
    /// Those of the state, and then the locals.
    pub scalars: Vec<f64>,
    /// What each statement gave when it last ran. For a `for`, that is its counter.
    pub results: Vec<f64>,
    /// For each statement that gives an array, its last one in C order. Empty for the others.
    pub samples: Vec<Vec<f64>>,
    /// For each record, all its rows so far, one after the other.
    pub records: Vec<Vec<f64>>,
    /// For each statement that opens a loop, how often it has done all its passes.
    pub full_loops: Vec<u64>,
    /// Working memory for a formula of single numbers.
    registers: Vec<f64>,
    /// The same for one over a point set.
    scratch: Scratch<f64>,
}

/// Gives the leaves of a formula within a step, which are results of statements and `t`.
fn leaves(results: &[f64], step: u64) -> impl Fn(Leaf) -> f64 {
    move |leaf| match leaf {
        Leaf::Result(statement) => results[statement as usize],
        _ => step as f64,
    }
}

impl Numbers {
    pub fn new(program: &Program, points: &[PointSet]) -> Result<Numbers, Error> {
        let mut samples = Vec::new();
        for statement in 0..program.statements.len() {
            let layers = program.result_layers(statement);
            let mut count = 0;
            if layers != Layers::default() && !program.index_checks.contains_key(&statement) {
                count = layers.data_count()
                    * layers.points.map_or(1, |set| points[set].positions.len());
            }
            let mut array = reserved(count, "the receivers and reductions")?;
            array.resize(count, 0.0);
            samples.push(array);
        }
        Ok(Numbers {
            scalars: vec![0.0; program.scalars.len() + program.local_scalars],
            results: vec![0.0; program.statements.len()],
            samples,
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

    /// See [`Shortcuts::at`].
    pub fn shortcut<'s>(
        &mut self,
        shortcuts: &'s Shortcuts,
        step: u64,
        most: u64,
    ) -> Option<(&'s Run, u64)> {
        shortcuts.at(step, most, &mut self.registers)
    }

    /// Each value of a formula over `t` and the results.
    pub fn values(&mut self, formula: &Formula, step: u64) -> impl Iterator<Item = f64> {
        let (values, _) = formula.values(&mut self.registers, leaves(&self.results, step));
        values
    }

    /// Adds a row to each record that is taken in this step.
    pub fn take_records(&mut self, program: &Program, points: &[PointSet], step: u64) {
        for (index, record) in program.records.iter().enumerate() {
            if !is_due(step, record.every) {
                continue;
            }
            if record.set.is_some() || !record.data.is_single() {
                self.record_arrays(program, index, points, step);
            } else {
                let leaves = leaves(&self.results, step);
                let (items, _) = record.value.values(&mut self.registers, leaves);
                self.records[index].extend(items);
            }
        }
    }

    /// Adds a row in which each item is an array, rounded to the program's precision.
    fn record_arrays(&mut self, program: &Program, index: usize, points: &[PointSet], step: u64) {
        let record = &program.records[index];
        let formula = &record.value;
        let count = record.set.map_or(1, |set| points[set].positions.len());
        let item_length = record.data.data_count() * count;
        let rows = &mut self.records[index];
        let row_start = rows.len();
        rows.resize(row_start + formula.result_count() * item_length, 0.0);

        let samples = &self.samples;
        let uniform = leaves(&self.results, step);
        for (layer, data) in record.data.data_indices().enumerate() {
            for first in (0..count).step_by(formula.batch()) {
                let width = formula.batch().min(count - first);
                let fill = |leaf, out: &mut [f64]| match leaf {
                    Leaf::Result(statement) if !samples[statement as usize].is_empty() => {
                        let layers = program.result_layers(statement as usize);
                        let array = &samples[statement as usize];
                        let number = layers.number_of(&data);
                        match layers.points {
                            Some(_) => {
                                out.copy_from_slice(&array[number * count + first..][..width])
                            }
                            None => out.fill(array[number]),
                        }
                    }
                    Leaf::PointIndex => {
                        for (out, point) in out.iter_mut().zip(first..) {
                            *out = point as f64;
                        }
                    }
                    Leaf::DataCoordinate(axis) => {
                        out.fill(data.along(axis).expect("the record has the axis").into())
                    }
                    _ => out.fill(uniform(leaf)),
                };
                for (item, values) in formula
                    .evaluate_all(&mut self.scratch, width, fill)
                    .enumerate()
                {
                    let start = row_start + item * item_length + layer * count + first;
                    rows[start..][..width].copy_from_slice(values);
                }
            }
        }
        if program.precision == Precision::F32 {
            for value in &mut rows[row_start..] {
                *value = f64::from(*value as f32);
            }
        }
    }

    /// Whether there is memory for the rows of this many more steps. A run may be open-ended, so records grow as it goes.
    pub fn make_room(&mut self, program: &Program, points: &[PointSet], steps: u64) -> bool {
        for (record, rows) in program.records.iter().zip(&mut self.records) {
            let row_length = record.row_length(|set| points[set].positions.len());
            let needed = steps as usize * row_length;
            if rows.capacity() - rows.len() >= needed {
                continue;
            }
            // Doubling would fail while almost half of the memory is still free.
            let more = needed.max(rows.len() / 4);
            let bytes = (more * size_of::<f64>()) as f64;
            if check_available(bytes).is_err() || rows.try_reserve_exact(more).is_err() {
                return false;
            }
        }
        true
    }

    /// Whether the program's `until` holds after `step`. Fails if it tests a NaN, since it might then never hold.
    pub fn converged(&mut self, program: &Program, step: u64) -> Result<bool, Error> {
        let until = match &program.until {
            Some(until) if is_due(step, until.every) => until,
            _ => return Ok(false),
        };
        let value = |leaf| match leaf {
            Leaf::Record(record) => *self.records[record as usize].last().unwrap_or(&f64::NAN),
            Leaf::Scalar(scalar) => self.scalars[scalar],
            _ => step as f64,
        };
        for leaf in until.condition.leaves() {
            let (noun, name) = match leaf {
                Leaf::Record(record) => ("record", &program.records[record as usize].name),
                Leaf::Scalar(scalar) => ("scalar", &program.scalars[scalar].name),
                _ => continue,
            };
            if value(leaf).is_nan() {
                let name = name.clone();
                return Err(Error::NanInUntil { noun, name, step });
            }
        }
        Ok(until.condition.value(&mut self.registers, value).to_bits() != 0)
    }
}
