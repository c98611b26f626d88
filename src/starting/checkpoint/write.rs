//! Writes a checkpoint.

use std::io::{self, Write};
use std::path::Path;

use stencilc_compiler::program::{PointSetId, Real, is_hidden};
use stencilc_files::atomic::Survives;
use stencilc_files::npz;
use stencilc_files::slabs::{Slabs, Stacked};
use stencilc_runtime::with_standard_arithmetic;

use super::guard::ReasonToKeep;
use super::members::{CONVERGED, END_STEP, FIRST_STEP, FORMAT, PROGRAM, STEP, VERSION};
use crate::program::identity::identity;
use crate::program::shapes::rows_of;
use crate::{Error, ErrorKind, Result, Simulation};

type Archive<'a> = npz::Writer<&'a mut dyn Write>;

impl Simulation {
    /// Writes the whole state as an `.npz` that NumPy opens, and that [`Inputs::resume`](crate::Inputs::resume) goes
    /// on from bit for bit. Whatever stops it, `path` holds a whole checkpoint: this one or the one before.
    ///
    /// It is an error if that would lose work: a later step of this program, another program's unfinished run, or a
    /// finite state where this one has blown up.
    pub fn checkpoint(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        with_standard_arithmetic(|| match self.reason_to_keep_checkpoint(path)? {
            Some(ReasonToKeep::Later(text)) => Err(Error::new(
                ErrorKind::File,
                format!("{text}; remove it to start again"),
            )),
            Some(ReasonToKeep::Finite(text)) => Err(Error::run(text)),
            None => self.write_checkpoint(path),
        })
    }

    /// Replaces whatever `path` holds.
    pub(crate) fn write_checkpoint(&self, path: &Path) -> Result<()> {
        with_element!(self.checked().precision(), T => self.write_checkpoint_in::<T>(path))
    }

    fn write_checkpoint_in<T: Real>(&self, path: &Path) -> Result<()> {
        let mut parts = Vec::new();
        for field in self.stored_fields() {
            parts.push(self.part(field, self.state.peek::<T>(field)));
        }
        self.write_file(path, Survives::PowerCut, &parts, &|file, arrays| {
            let mut archive = Archive::new(file);
            self.write_steps_and_points(&mut archive)?;
            self.write_fields(&mut archive, arrays)?;
            self.write_scalars_and_records(&mut archive)?;
            archive.finish()
        })
    }

    fn write_steps_and_points(&self, archive: &mut Archive) -> io::Result<()> {
        let program = self.checked().program();
        archive.integer(FORMAT, VERSION)?;
        archive.text(PROGRAM, &identity(self.checked()))?;
        archive.integer(STEP, self.step())?;
        archive.integer(FIRST_STEP, self.first_step)?;
        archive.integer(END_STEP, self.end_step.max(self.step()))?;
        archive.integer(CONVERGED, self.converged.into())?;
        for (id, set) in PointSetId::enumerate(&program.point_sets) {
            if is_hidden(&set.name) {
                continue;
            }
            let rows = rows_of(self.state.points(id), program.grid.names.len()).into_dyn();
            archive.array(&set.name, rows.view())?;
        }
        Ok(())
    }

    /// `arrays` has one for each stored field.
    fn write_fields<T: Real>(
        &self,
        archive: &mut Archive,
        mut arrays: &[&dyn Slabs<T>],
    ) -> io::Result<()> {
        for fields in self.checked().all_fields() {
            // All items of a list are stored, or none.
            if self.is_stored(fields.ids.start) {
                let (items, rest) = arrays.split_at(fields.ids.len());
                archive.array(fields.name, Stacked::new(items, fields.is_list))?;
                arrays = rest;
            }
        }
        Ok(())
    }

    fn write_scalars_and_records(&self, archive: &mut Archive) -> io::Result<()> {
        let program = self.checked().program();
        for (scalar, value) in program.scalars.iter().zip(self.state.scalars()) {
            archive.array(&scalar.name, ndarray::aview0(value).into_dyn())?;
        }
        for (index, record) in program.records.iter().enumerate() {
            archive.array(&record.name, self.record_view(index))?;
        }
        Ok(())
    }
}
