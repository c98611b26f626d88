//! Gives a state's fields and scalars their start values.

use stencilc_compiler::program::{Declared, Dimension, FieldId, ScalarId};

use super::simulation::State;
use super::start::{StartOperands, Target, start_field, start_scalar};
use crate::error::Error;

impl State {
    /// Computes the start values of all that is not `given`. All ranks call this together.
    ///
    /// It fails if one has a computed index that cannot be read.
    pub fn initialize(&mut self, given: &[Declared]) -> Result<(), Error> {
        let executable = self.site.executable.clone();
        for declared in &executable.compiled().program.start_order {
            if given.contains(declared) {
                continue;
            }
            match *declared {
                Declared::Field(field) => self.initialize_field(field)?,
                Declared::Scalar(scalar) => self.initialize_scalar(scalar)?,
            }
        }
        Ok(())
    }

    fn initialize_field(&mut self, id: FieldId) -> Result<(), Error> {
        let field = &self.site.program().fields[id];
        // Its rows are computed as the steps come.
        if field.has(Dimension::Time) {
            return Ok(());
        }
        *self.loans[id].was_written.get_mut() = true;
        let fields = self.field_buffers();
        let operands = StartOperands {
            site: &self.site,
            fields: &fields,
            scalars: &self.numbers.scalars,
        };
        let target = Target::owned(fields[id], 0..0);
        // SAFETY: that is the field's buffer, and `self` is borrowed for writing.
        unsafe { start_field(field, &target, operands, Some(&mut self.thread_pool())) }
    }

    fn initialize_scalar(&mut self, id: ScalarId) -> Result<(), Error> {
        let fields = self.field_buffers();
        let operands = StartOperands {
            site: &self.site,
            fields: &fields,
            scalars: &self.numbers.scalars,
        };
        let scalar = &self.site.program().scalars[id];
        // SAFETY: `self` is borrowed for writing.
        let value = unsafe { start_scalar(scalar, operands, &mut self.thread_pool()) }?;
        self.numbers.scalars[id] = value;
        Ok(())
    }
}
