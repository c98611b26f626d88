//! Gets arrays into a file, whether one process holds them or each rank holds a box.

use std::io::{self, Write};
use std::path::Path;

use ndarray::ArrayViewD;
use stencilc_compiler::program::{Dimension, FieldId, Real};
use stencilc_files::atomic::{self, Survives};
use stencilc_files::npy;
use stencilc_files::save::zarr::Chunks;
use stencilc_files::slabs::{Slabs, Stacked};
use stencilc_runtime::spread::{self, ArrayPart};

use crate::options::ranks::Ranks;
use crate::{Error, Result, Simulation};

/// An array that every rank has all of.
pub(crate) fn whole<T>(values: ArrayViewD<T>) -> ArrayPart<T> {
    ArrayPart {
        shape: ndarray::LayoutRef::shape(&values).to_vec(),
        origin: vec![0; values.ndim()],
        values: Some(values),
    }
}

/// Of the items of a list as one array, or else of the only part.
pub(crate) fn stacked_shape<T>(parts: &[ArrayPart<T>], is_list: bool) -> Vec<usize> {
    [is_list.then_some(parts.len()).as_slice(), &parts[0].shape].concat()
}

impl Simulation {
    /// Places this process's values of a field in the whole.
    pub(crate) fn part<'a, T>(
        &self,
        field: FieldId,
        values: ArrayViewD<'a, T>,
    ) -> ArrayPart<'a, T> {
        let (program, mut part) = (self.checked().program(), whole(values));
        for (size, dimension) in part.shape.iter_mut().zip(&program.fields[field].dimensions) {
            if let Dimension::Axis(axis) = *dimension {
                *size = program.fields[field].size[axis] as usize;
            }
        }
        ArrayPart {
            origin: self.state.origin(field),
            ..part
        }
    }

    /// Replaces a file with what `write` makes of the whole arrays. Among ranks, they stream through rank 0.
    pub(crate) fn write_file<T: Real>(
        &self,
        path: &Path,
        survives: Survives,
        parts: &[ArrayPart<T>],
        write: impl FnOnce(&mut dyn Write, &[&dyn Slabs<T>]) -> io::Result<()>,
    ) -> Result<()> {
        self.through_first(path, parts, |arrays| {
            atomic::replace(path, survives, |file| write(file, arrays))
        })
    }

    /// Lets `write` put one array into `path`: the items of a list, or else the only part.
    pub(crate) fn write_stacked<T: Real>(
        &self,
        path: &Path,
        parts: &[ArrayPart<T>],
        is_list: bool,
        write: impl FnOnce(&dyn Slabs<T>) -> io::Result<()>,
    ) -> Result<()> {
        self.through_first(path, parts, |arrays| write(&Stacked::new(arrays, is_list)))
    }

    fn through_first<T: Real>(
        &self,
        path: &Path,
        parts: &[ArrayPart<T>],
        write: impl FnOnce(&[&dyn Slabs<T>]) -> io::Result<()>,
    ) -> Result<()> {
        let written = match self.checked().ranks() {
            Some(ranks) => spread::through_first(&*ranks.cluster, parts, write).unwrap_or(Ok(())),
            None => {
                let views = parts
                    .iter()
                    .map(|part| part.values.as_ref().expect("one process has every value") as _);
                write(&views.collect::<Vec<_>>())
            }
        };
        self.checked()
            .agree(written.map_err(|cause| Error::file("write", path, cause)))
    }

    /// Work on `path` that rank 0 does for all. The others get no result, but they get its failure.
    pub(crate) fn on_first<R>(
        &self,
        path: &Path,
        work: impl FnOnce() -> io::Result<R>,
    ) -> Result<Option<R>> {
        let done = self
            .checked()
            .ranks()
            .is_none_or(Ranks::is_first)
            .then(work)
            .transpose();
        self.checked()
            .agree(done.map_err(|cause| Error::file("write", path, cause)))
    }

    /// Fills the `chunks` that rank 0 has. The ranks write at once, if all can reach the store.
    pub(crate) fn write_chunks<T: Real>(
        &self,
        path: &Path,
        parts: &[ArrayPart<T>],
        is_list: bool,
        chunks: Option<&Chunks>,
    ) -> Result<()> {
        let at_once = |ranks: &Ranks| {
            spread::write_chunks(
                &*ranks.cluster,
                &stacked_shape(parts, is_list),
                parts,
                chunks,
            )
        };
        match self
            .checked()
            .ranks()
            .map_or(Ok(false), at_once)
            .map_err(|cause| Error::file("write", path, cause))?
        {
            true => Ok(()),
            false => self.write_stacked(path, parts, is_list, |values| {
                chunks.expect("rank 0 has them").write_all(values)
            }),
        }
    }

    /// The ranks write at once, if all can reach the file.
    pub(crate) fn write_npy<T: Real>(
        &self,
        path: &Path,
        parts: &[ArrayPart<T>],
        is_list: bool,
    ) -> Result<()> {
        let write = |file: &mut dyn Write, all: &[&dyn Slabs<T>]| {
            npy::write(file, Stacked::new(all, is_list))
        };
        let Some(ranks) = self.checked().ranks() else {
            return self.write_file(path, Survives::Kill, parts, write);
        };
        let (cluster, shape) = (&*ranks.cluster, stacked_shape(parts, is_list));
        let fill = |file: &mut dyn Write, name: Option<&Path>| match spread::write_npy(
            cluster, &shape, parts, name,
        )? {
            true => Ok(()),
            false => {
                spread::through_first(cluster, parts, |all| write(file, all)).unwrap_or(Ok(()))
            }
        };
        // With this, every rank has put off signals before there is a temporary file to leave behind.
        ranks.any([false]);
        // The ranks first learn that rank 0 has a file, or else that it has none.
        let written = if ranks.is_first() {
            let mut begun = false;
            let written = atomic::replace_named(path, Survives::Kill, |file, name| {
                [begun] = ranks.any([true]);
                fill(file, name)
            });
            if !begun {
                ranks.any([false]);
            }
            written
        } else if ranks.any([false]) == [true] {
            fill(&mut io::sink(), None)
        } else {
            Ok(())
        };
        ranks.agree(written.map_err(|cause| Error::file("write", path, cause)))
    }
}
