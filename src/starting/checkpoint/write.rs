//! Writes a checkpoint.

use std::io::{self, Write};
use std::path::Path;

use stencilc_compiler::program::{PointSetId, is_hidden};
use stencilc_files::atomic::{self, Survives};
use stencilc_files::element::Stored;
use stencilc_files::slabs::Stacked;
use stencilc_files::{npz, with_stored};
use stencilc_runtime::with_standard_arithmetic;

use super::guard::ReasonToKeep;
use super::members::{CONVERGED, END_STEP, FIRST_STEP, FORMAT, PROGRAM, STEP, VERSION};
use crate::program::identity::identity;
use crate::program::names::Fields;
use crate::program::shapes::rows_of;
use crate::saving::writing::gathered;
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
        let mut stored = self.checked().checkpoint_fields();
        // All items of a list are stored, or none.
        stored.retain(|fields| self.is_stored(fields.ids.start));
        let mut remaining = stored.iter();
        let mut written = Ok(());
        if self.is_first_rank() {
            written = atomic::replace(path, Survives::PowerCut, |file| {
                let mut archive = Archive::new(file);
                self.write_steps_and_points(&mut archive)?;
                for fields in &mut remaining {
                    self.write_fields(fields, Some(&mut archive))?;
                }
                self.write_scalars_and_records(&mut archive)?;
                archive.finish()
            });
        }
        // The other ranks offer their part of each, even after rank 0 has failed.
        for fields in remaining {
            written = written.and(self.write_fields(fields, None));
        }
        self.agree_on_write(path, written)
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

    /// All ranks call this together. Only rank 0 may have the `archive`.
    fn write_fields(&self, fields: &Fields, archive: Option<&mut Archive>) -> io::Result<()> {
        with_stored!(self.checked().element_of(fields.ids.start), T => self.write_fields_of::<T>(fields, archive))
    }

    fn write_fields_of<T: Stored>(
        &self,
        fields: &Fields,
        mut archive: Option<&mut Archive>,
    ) -> io::Result<()> {
        let mut parts = Vec::new();
        for field in fields.ids.clone() {
            parts.push(self.part(field, self.state.peek::<T>(field)));
        }
        gathered(
            self.checked().ranks(),
            &parts,
            &mut |items| match &mut archive {
                Some(archive) => archive.array(fields.name, Stacked::new(items, fields.is_list)),
                None => Ok(()),
            },
        )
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
