//! What goes into a time block and what comes out, whichever back end runs it.

use stencilc_compiler::program::{Leaf, Program, Scratch, Statement};

use crate::points::PointSet;
use crate::{Error, check_available};

#[derive(Debug, Default)]
pub struct Block {
    pub first_step: u64,
    pub steps: u64,
    /// Step by step, as bits of the program's precision.
    uniforms: Vec<u64>,
    scratch: Scratch<f64>,
}

impl Block {
    pub fn prepare(&mut self, program: &Program, first_step: u64, steps: u64) {
        (self.first_step, self.steps) = (first_step, steps);
        let (formula, count) = (&program.uniforms, program.uniforms.result_count());
        self.uniforms.resize(count * steps as usize, 0);
        if count == 0 {
            return;
        }
        for (rows, first) in
            self.uniforms.chunks_mut(count * formula.batch()).zip((first_step..).step_by(formula.batch()))
        {
            let times = |_, out: &mut [f64]| out.iter_mut().zip(first..).for_each(|(out, step)| *out = step as f64);
            for (index, values) in formula.evaluate_all(&mut self.scratch, rows.len() / count, times).enumerate() {
                for (row, &value) in rows.chunks_mut(count).zip(values) {
                    row[index] = program.precision.encode(value);
                }
            }
        }
    }

    /// `step` counts from the start of the block.
    pub fn uniforms(&self, program: &Program, step: usize) -> &[u64] {
        let count = program.uniforms.result_count();
        &self.uniforms[step * count..][..count]
    }

    pub fn is_due(&self, step: usize, every: u64) -> bool {
        every == 1 || (self.first_step + step as u64 + 1).is_multiple_of(every)
    }
}

/// Numbers that some statements give in each step of a block.
#[derive(Clone, Debug)]
pub struct Columns {
    /// Where each statement's numbers start in a step's row, and then the row's length.
    starts: Vec<usize>,
}

impl Columns {
    pub fn new(program: &Program, width: impl Fn(&Statement) -> usize) -> Columns {
        let mut starts = vec![0];
        program.statements.iter().for_each(|statement| starts.push(starts[starts.len() - 1] + width(statement)));
        Columns { starts }
    }

    pub fn row_length(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    pub fn range(&self, step: usize, statement: usize) -> std::ops::Range<usize> {
        let row = step * self.row_length();
        row + self.starts[statement]..row + self.starts[statement + 1]
    }
}

/// Whether there is memory for the rows of this many more steps. A run may be open-ended, so records grow as it goes.
pub fn make_room(records: &mut [Vec<f64>], program: &Program, points: &[PointSet], steps: u64) -> bool {
    program.records.iter().zip(records).all(|(record, rows)| {
        let needed = steps as usize * record.set.map_or(1, |set| points[set].positions.len());
        let more = needed.max(rows.len() / 4);
        rows.capacity() - rows.len() >= needed
            || check_available((more * size_of::<f64>()) as f64).is_ok() && rows.try_reserve_exact(more).is_ok()
    })
}

/// What the reductions and samples of a block gave.
pub struct Results {
    columns: Columns,
    values: Vec<f64>,
    scratch: Scratch<f64>,
}

impl Results {
    pub fn new(program: &Program, points: &[PointSet], most_steps: u64) -> Results {
        let columns = Columns::new(program, |statement| match statement {
            Statement::Reduce { .. } => 1,
            Statement::Sample { set, .. } => points[*set].positions.len(),
            Statement::Assign { .. } | Statement::Inject { .. } => 0,
        });
        Results { values: vec![0.0; columns.row_length() * most_steps as usize], columns, scratch: Scratch::default() }
    }

    pub fn of(&mut self, step: usize, statement: usize) -> &mut [f64] {
        &mut self.values[self.columns.range(step, statement)]
    }

    /// Stores a reduction. The sign of a zero would depend on the order of the points, so it is dropped.
    pub fn set_reduced(&mut self, step: usize, statement: usize, value: f64) {
        self.of(step, statement)[0] = value + 0.0;
    }

    /// Adds a row to each record for each step of the block in which it is taken.
    pub fn append_to(&mut self, records: &mut [Vec<f64>], program: &Program, points: &[PointSet], block: &Block) {
        for (record, rows) in program.records.iter().zip(records) {
            for step in (0..block.steps as usize).filter(|&step| block.is_due(step, record.every)) {
                let width = record.set.map_or(1, |set| points[set].positions.len());
                let row = record.value.evaluate(&mut self.scratch, width, |leaf, out: &mut [f64]| match leaf {
                    Leaf::Result(statement) => match &self.values[self.columns.range(step, statement as usize)] {
                        [one] => out.fill(*one),
                        each => out.copy_from_slice(each),
                    },
                    Leaf::PointIndex => out.iter_mut().zip(0u32..).for_each(|(out, index)| *out = f64::from(index)),
                    _ => out.fill((block.first_step + step as u64) as f64),
                });
                let rounds = record.set.is_some() && program.precision.bytes() == 4;
                rows.extend(row.iter().map(|&value| if rounds { f64::from(value as f32) } else { value }));
            }
        }
    }

    /// Whether `until` holds after `step`.
    pub fn converged(&mut self, records: &[Vec<f64>], program: &Program, step: u64) -> Result<bool, Error> {
        let Some(until) = program.until.as_ref().filter(|until| (step + 1).is_multiple_of(until.every)) else {
            return Ok(false);
        };
        let latest = |record: usize| records[record].last().copied().unwrap_or(f64::NAN);
        if let Some(&record) = until.records.iter().find(|&&record| latest(record).is_nan()) {
            return Err(Error::NanInUntil { record: program.records[record].name.clone(), step });
        }
        let leaf = |leaf| if let Leaf::Record(record) = leaf { latest(record as usize) } else { step as f64 };
        Ok(until.condition.value(&mut self.scratch, leaf).to_bits() != 0)
    }
}
