//! Gets arrays into a file, whether one process holds them or each rank holds a box.
//!
//! Whatever writes here is collective: all ranks call it, in the same order.

use std::io::{self, Write};
use std::path::Path;

use ndarray::ArrayViewD;
use stencilc_compiler::program::{Dimension, FieldId};
use stencilc_files::atomic::{self, Survives};
use stencilc_files::element::Stored;
use stencilc_files::npy;
use stencilc_files::save::zarr::Chunks;
use stencilc_files::slabs::{Slabs, Stacked};
use stencilc_runtime::spread::{self, ArrayPart};

use crate::options::ranks::Ranks;
use crate::saving::extract::{Extract, whole};
use crate::{Error, Result, Simulation};

/// Gets one whole array for each part. These closures have no type of their own, so that what passes them on is
/// compiled only once for each type.
type UseArrays<'a, T> = dyn FnMut(&[&dyn Slabs<T>]) -> io::Result<()> + 'a;

/// Lets rank 0 see the whole arrays, which the other ranks stream to it.
pub(crate) fn gathered<T: Stored>(
    ranks: Option<&Ranks>,
    parts: &[ArrayPart<T>],
    write: &mut UseArrays<T>,
) -> io::Result<()> {
    if let Some(ranks) = ranks {
        return spread::through_first(&*ranks.cluster, parts, write).unwrap_or(Ok(()));
    }
    let mut arrays: Vec<&dyn Slabs<T>> = Vec::new();
    for part in parts {
        arrays.push(part.values.as_ref().expect("one process has every value"));
    }
    write(&arrays)
}

/// Replaces `path` with a file that all ranks `fill` together. Only rank 0 gets the file and its temporary name.
fn replace_together(ranks: &Ranks, path: &Path, fill: &FillFile) -> io::Result<()> {
    // After this, every rank has put off signals, so none can end the job while there is a temporary file.
    ranks.any([false]);
    // The others first learn whether rank 0 has got a file.
    if !ranks.is_first() {
        let [has_file] = ranks.any([false]);
        return if has_file {
            fill(&mut io::sink(), None)
        } else {
            Ok(())
        };
    }
    let mut has_file = false;
    let written = atomic::replace_named(path, Survives::Kill, |file, name| {
        [has_file] = ranks.any([true]);
        fill(file, name)
    });
    if !has_file {
        ranks.any([false]);
    }
    written
}

type FillFile<'a> = dyn Fn(&mut dyn Write, Option<&Path>) -> io::Result<()> + 'a;

impl Simulation {
    /// Places this process's values of a field in the whole.
    pub(crate) fn part<'a, T>(
        &self,
        field: FieldId,
        values: ArrayViewD<'a, T>,
    ) -> ArrayPart<'a, T> {
        let declared = &self.checked().program().fields[field];
        let mut part = whole(values);
        for (size, dimension) in part.shape.iter_mut().zip(&declared.dimensions) {
            if let Dimension::Axis(axis) = *dimension {
                *size = declared.span.extent()[axis] as usize;
            }
        }
        part.origin = self.state.origin(field);
        part
    }

    /// Lets `write` put one array into `path`: the items of a list, or else the only part.
    pub(crate) fn write_stacked<T: Stored>(
        &self,
        path: &Path,
        parts: &[ArrayPart<T>],
        is_list: bool,
        write: &mut dyn FnMut(&dyn Slabs<T>) -> io::Result<()>,
    ) -> Result<()> {
        let written = gathered(self.checked().ranks(), parts, &mut |arrays| {
            write(&Stacked::new(arrays, is_list))
        });
        self.agree_on_write(path, written)
    }

    /// Work on `path` that rank 0 does for all. The others get no result, but they get its failure.
    pub(crate) fn on_first<R>(
        &self,
        path: &Path,
        work: impl FnOnce() -> io::Result<R>,
    ) -> Result<Option<R>> {
        let done = if self.is_first_rank() {
            work().map(Some)
        } else {
            Ok(None)
        };
        self.agree_on_write(path, done)
    }

    /// Fails on all ranks if a write to `path` has failed on any.
    pub(crate) fn agree_on_write<R>(&self, path: &Path, written: io::Result<R>) -> Result<R> {
        self.checked()
            .agree(written.map_err(|cause| Error::file("write", path, cause)))
    }

    /// Fills the `chunks` that rank 0 has. The ranks write at once, if all can reach the store.
    pub(crate) fn write_chunks<T: Stored>(
        &self,
        path: &Path,
        extract: &Extract<T>,
        chunks: Option<&Chunks>,
    ) -> Result<()> {
        let parts = &extract.parts;
        if let Some(ranks) = self.checked().ranks() {
            let is_written =
                spread::write_chunks(&*ranks.cluster, &extract.described(), parts, chunks)
                    .map_err(|cause| Error::file("write", path, cause))?;
            if is_written {
                return Ok(());
            }
        }
        self.write_stacked(path, parts, extract.is_list, &mut |values| {
            chunks.expect("rank 0 has them").write_all(values)
        })
    }

    /// The ranks write at once, if all can reach the file.
    pub(crate) fn write_npy<T: Stored>(&self, path: &Path, extract: &Extract<T>) -> Result<()> {
        let parts = &extract.parts;
        let described = extract.described();
        let mut header = Vec::new();
        npy::write_header(&mut header, described.descr(), &described.shape)
            .map_err(|cause| Error::file("write", path, cause))?;
        let write = |file: &mut dyn Write, arrays: &[&dyn Slabs<T>]| {
            file.write_all(&header)?;
            for array in arrays {
                array.for_each_slab(&mut |slab| npy::write_data(file, slab))?;
            }
            Ok(())
        };
        let Some(ranks) = self.checked().ranks() else {
            let written = gathered(None, parts, &mut |arrays| {
                atomic::replace(path, Survives::Kill, |file| write(file, arrays))
            });
            return self.agree_on_write(path, written);
        };
        let written = replace_together(ranks, path, &|file, name| {
            let is_written = spread::write_npy(&*ranks.cluster, &header, parts, name)?;
            if is_written {
                return Ok(());
            }
            gathered(Some(ranks), parts, &mut |arrays| write(file, arrays))
        });
        self.agree_on_write(path, written)
    }
}
