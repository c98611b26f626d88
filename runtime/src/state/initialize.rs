//! Gives a state's fields and scalars their start values.

use stencilc_compiler::program::{Declared, Dimension, FieldId, ScalarId};
use stencilc_compiler::total::Total;

use super::simulation::State;
use super::start::{StartFormula, StartOperands, StartValue};
use crate::cluster::merge_totals;
use crate::storage::{HOME, LayerIndex};

impl State {
    /// Computes the start values of all that is not `given`. All ranks call this together.
    pub fn initialize(&mut self, given: &[Declared]) {
        let executable = self.site.executable.clone();
        for declared in &executable.compiled().program.start_order {
            if given.contains(declared) {
                continue;
            }
            match *declared {
                Declared::Field(field) => self.start_field(field),
                Declared::Scalar(scalar) => {
                    self.numbers.scalars[scalar] = self.start_scalar(scalar)
                }
            }
        }
    }

    fn start_field(&mut self, id: FieldId) {
        let field = &self.site.program().fields[id];
        // Its rows are computed as the steps come.
        if field.has(Dimension::Time) {
            return;
        }
        let fields = self.field_buffers();
        let operands = StartOperands {
            fields: &fields,
            scalars: &self.numbers.scalars,
        };
        let target = fields[id];
        let formula = StartFormula::of(field);
        let owned = [target.layout.owned];
        // SAFETY: no start value reads its own field, and `self` is borrowed for writing.
        let value = unsafe { StartValue::new(&self.site, formula, operands, &owned, 0..0) };
        self.in_parts(target.owned(), |part| {
            for layer in target.layers() {
                // SAFETY: the part is in the home patch, and is this worker's alone.
                unsafe { value.store(target, part, HOME, layer) };
            }
        });
        *self.loans[id].was_written.get_mut() = true;
    }

    fn start_scalar(&mut self, id: ScalarId) -> f64 {
        let compiled = self.compiled();
        let scalar = &compiled.program.scalars[id];
        let scalars = &self.numbers.scalars[..];
        let Some((reduction, region, _)) = scalar.reduced else {
            return scalar.start.value(&mut Vec::new(), |leaf| {
                scalars[leaf.scalar().expect("it reads only scalars")]
            });
        };

        let span = compiled.program.grid.region().hull(&region);
        let owned = region.intersect(&compiled.shares.owned(compiled.rank, span));
        let formula = StartFormula {
            formula: &scalar.start,
            span,
            possible: span,
        };
        let fields = self.field_buffers();
        let operands = StartOperands {
            fields: &fields,
            scalars,
        };
        // SAFETY: `self` is borrowed for writing.
        let terms = unsafe { StartValue::new(&self.site, formula, operands, &[owned], 0..0) };
        let parts = self.in_parts(owned, |part| {
            let mut total = Total::new(reduction);
            let mut add = |_, values: &[f64]| total.add_all(values);
            // SAFETY: the part is in the home patch, and in the region that the checker found possible.
            unsafe { terms.evaluate(part, HOME, LayerIndex::FIRST, &mut add) };
            total
        });

        let mut total = Total::new(reduction);
        for part in &parts {
            total.merge(part);
        }
        if let Some(cluster) = self.site.cluster.as_deref() {
            merge_totals(cluster, std::slice::from_mut(&mut total));
        }
        total.value()
    }
}
