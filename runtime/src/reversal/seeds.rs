//! The adjoints of the records. They enter the backward run at the steps that wrote their rows.

use stencilc_compiler::adjoint::{RecordPartial, RecordSeed};
use stencilc_compiler::program::Layers;

/// A row holds the items one after the other, and each of those its data indices and then its points.
pub struct RecordRows {
    /// The steps from one row to the next.
    pub every: u64,
    pub item_count: usize,
    pub data: Layers,
    /// 1 if it has no point set.
    pub points: usize,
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
    /// What records add to the adjoint of a number in one step.
    pub fn sum(&self, sources: &[RecordSeed], step: u64) -> f64 {
        let mut sum = [0.0];
        self.sum_into(sources, step, &Layers::default(), &mut sum);
        sum[0]
    }

    /// The same for each entry of an array over `layers`, in C order. An entry gets the sum along the axes of a record
    /// that the array lacks.
    pub fn sum_into(&self, sources: &[RecordSeed], step: u64, layers: &Layers, sums: &mut [f64]) {
        // Unlike +0, this leaves any number as it is.
        sums.fill(-0.0);
        for source in sources {
            let record = &self.records[source.record];
            if !(step + 1).is_multiple_of(record.every) {
                continue;
            }
            let row = (step / record.every - self.first_step / record.every) as usize;
            let width = record.data.data_count() * record.points;
            let adjoints = &record.adjoints[(row * record.item_count + source.item) * width..];
            for (number, index) in record.data.data_indices().enumerate() {
                let layer = layers.number_of(&index);
                for point in 0..record.points {
                    let column = number * record.points + point;
                    // An adjoint of 0 counts as 0, even if the partial is not finite.
                    if adjoints[column] == 0.0 {
                        continue;
                    }
                    let partial = match source.partial {
                        RecordPartial::Constant(partial) => partial,
                        RecordPartial::Record(partials) => {
                            self.records[partials].values[row * width + column]
                        }
                    };
                    let entry = match layers.points {
                        Some(_) => layer * record.points + point,
                        None => layer,
                    };
                    sums[entry] += adjoints[column] * partial;
                }
            }
        }
    }
}
