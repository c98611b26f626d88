//! The adjoints of the records. They enter the backward run at the steps that wrote their rows.

use stencilc_compiler::adjoint::{RecordPartial, RecordSeed};

pub struct RecordRows {
    /// The steps from one row to the next.
    pub every: u64,
    pub item_count: usize,
    /// The numbers that each item has in a row.
    pub width: usize,
    pub values: Vec<f64>,
    /// One for each value, or none if the record is not in the objective.
    pub adjoints: Vec<f64>,
}

pub struct RecordSeeds {
    /// Of the run.
    pub first_step: u64,
    /// For each record of the forward program.
    pub records: Vec<RecordRows>,
}

impl RecordSeeds {
    /// What records add to the adjoint of a result in one step: for one of their points, or else for all together.
    pub fn sum(&self, sources: &[RecordSeed], step: u64, point: Option<usize>) -> f64 {
        // Unlike +0, this leaves any number as it is.
        let mut sum = -0.0;
        for source in sources {
            let record = &self.records[source.record];
            if !(step + 1).is_multiple_of(record.every) {
                continue;
            }
            let row = (step / record.every - self.first_step / record.every) as usize;
            let columns = match point {
                Some(point) => point..point + 1,
                None => 0..record.width,
            };
            for column in columns {
                let index = (row * record.item_count + source.item) * record.width + column;
                // An adjoint of 0 counts as 0, even if the partial is not finite.
                if record.adjoints[index] != 0.0 {
                    let partial = match source.partial {
                        RecordPartial::Constant(partial) => partial,
                        RecordPartial::Record(partials) => {
                            self.records[partials].values[row * record.width + column]
                        }
                    };
                    sum += record.adjoints[index] * partial;
                }
            }
        }
        sum
    }
}
