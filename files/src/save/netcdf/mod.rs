//! Writes arrays to classic NetCDF, beside the variables that the file has already.
//!
//! The format has no room to add a variable, so a new file is made, and the others are copied into it. Only frames
//! are added in place.
//!
//! Invariant: the header of a growing file counts a frame only once all of it is there.

mod existing;
mod header;

use std::fs::{File, OpenOptions};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use stencilc_compiler::program::ElementType;

use self::existing::{Existing, Stamp, stamp_of};
use self::header::{
    Attribute, Dimension, Header, MAGIC, NC_BYTE, NC_DOUBLE, NC_FLOAT, NC_INT, NC_SHORT, Variable,
};
use super::arrangement::{Arrangement, Contents, NewDimension};
use super::history::History;
use super::labels::ArrayDescription;
use crate::atomic::{self, StagedFile};
use crate::element::{Stored, without_halves};
use crate::npy::{BUFFER_BYTES, ByteOrder, write_as};
use crate::refusal::{invalid, other_frames};
use crate::slabs::Slabs;

/// What the file at `path` holds. Fails if that could not be kept beside arrays of these names.
pub fn contents(path: &Path, names: &[String]) -> io::Result<Contents> {
    Ok(Existing::open(path, names)?
        .map(|existing| existing.contents)
        .unwrap_or_default())
}

pub struct Writer {
    file: File,
    header: Header,
    /// The variables that are being written.
    names: Vec<String>,
    /// For a series, the variable that has the steps of the frames, and those steps.
    series: Option<(String, Vec<u64>)>,
    /// Until the file has its name.
    staged: Option<StagedNetCdf>,
}

struct StagedNetCdf {
    file: StagedFile,
    path: PathBuf,
    /// Of the file whose variables were copied.
    stamp: Stamp,
}

impl StagedNetCdf {
    fn new(path: &Path) -> io::Result<(StagedNetCdf, File)> {
        let (staged, file) = StagedFile::new(path)?;
        Ok((
            StagedNetCdf {
                file: staged,
                path: std::path::absolute(path)?,
                stamp: stamp_of(path),
            },
            file,
        ))
    }
}

fn kind_of(element: ElementType) -> u32 {
    match element {
        ElementType::U8 => NC_BYTE,
        ElementType::I16 => NC_SHORT,
        ElementType::F16 | ElementType::Bf16 | ElementType::F32 => NC_FLOAT,
        ElementType::F64 => NC_DOUBLE,
    }
}

/// The format's bytes have a sign, and one of its shorts marks a missing value, unless an attribute says otherwise.
fn attributes_of(element: ElementType) -> Vec<Attribute> {
    match element {
        ElementType::U8 => vec![Attribute::text("_Unsigned", "true")],
        ElementType::I16 => vec![Attribute::text("_NoFill", "true")],
        _ => Vec::new(),
    }
}

fn names_of(arrays: &[ArrayDescription]) -> Vec<String> {
    arrays.iter().map(|array| array.labels.variable()).collect()
}

impl Writer {
    pub fn whole(path: &Path, arrays: &[ArrayDescription]) -> io::Result<Writer> {
        let existing = Existing::open(path, &names_of(arrays))?;
        Writer::anew(path, arrays, existing.as_ref(), false)
    }

    /// Also tells whether its frames are to replace earlier results.
    pub fn series(
        path: &Path,
        arrays: &[ArrayDescription],
        history: History,
    ) -> io::Result<(Writer, bool)> {
        if !atomic::replaces(path) {
            return Err(invalid("only a regular file can grow"));
        }
        let names = names_of(arrays);
        match Existing::open(path, &names)? {
            Some(existing)
                if history != History::None
                    && names.iter().any(|name| existing.contents.has_series(name)) =>
            {
                Writer::going_on(path, arrays, existing, history)
            }
            Some(existing) => {
                let replaces_results = names
                    .iter()
                    .any(|name| existing.contents.array(name).is_some());
                Ok((
                    Writer::anew(path, arrays, Some(&existing), true)?,
                    replaces_results,
                ))
            }
            None => Ok((
                Writer::anew(path, arrays, None, true)?,
                stamp_of(path).is_some_and(|(bytes, _)| bytes > 0),
            )),
        }
    }

    fn anew(
        path: &Path,
        arrays: &[ArrayDescription],
        existing: Option<&Existing>,
        is_series: bool,
    ) -> io::Result<Writer> {
        let nothing = Contents::default();
        let arrangement = existing
            .map_or(&nothing, |existing| &existing.contents)
            .arrange(arrays, is_series)?;
        let header = merged_header(
            existing
                .map(|existing| existing.header.clone())
                .unwrap_or_default(),
            arrays,
            &arrangement,
        )?;
        let (staged, mut file) = StagedNetCdf::new(path)?;
        file.write_all(&header.to_bytes())?;
        file.set_len(header.file_bytes())?;
        if let Some(existing) = existing {
            existing.copy_to(&file, &header, &arrangement.removed)?;
        }
        for dimension in &arrangement.added {
            file.seek(SeekFrom::Start(
                header
                    .variable(&dimension.name)
                    .expect("it was added")
                    .offset,
            ))?;
            file.write_all(&coordinate_bytes(dimension)?)?;
        }
        let series = is_series.then(|| (arrangement.dimensions[0][0].clone(), Vec::new()));
        Ok(Writer {
            file,
            header,
            names: names_of(arrays),
            series,
            staged: Some(staged),
        })
    }

    fn going_on(
        path: &Path,
        arrays: &[ArrayDescription],
        existing: Existing,
        history: History,
    ) -> io::Result<(Writer, bool)> {
        let (time, times) = existing.contents.series_of(arrays)?;
        let mut header = existing.header;
        let names = names_of(arrays);
        let has_kind = |name: &str, kind| {
            header
                .variable(name)
                .is_some_and(|declared| declared.kind == kind)
        };
        let mut kinds = names
            .iter()
            .zip(arrays)
            .map(|(name, array)| has_kind(name, kind_of(array.element)));
        if !has_kind(time, NC_DOUBLE) || !kinds.all(|is_alike| is_alike) {
            return Err(other_frames());
        }
        let kept = history.kept_of(times)?;
        let series = Some((time.to_owned(), times[..kept.count].to_vec()));
        if !kept.others_are_results {
            let file = OpenOptions::new().read(true).write(true).open(path)?;
            return Ok((
                Writer {
                    file,
                    header,
                    names,
                    series,
                    staged: None,
                },
                false,
            ));
        }
        header.records = kept.count as u64;
        let (staged, mut file) = StagedNetCdf::new(path)?;
        let mut source = existing.file;
        source.rewind()?;
        io::copy(&mut source.take(header.file_bytes()), &mut file)?;
        Ok((
            Writer {
                file,
                header,
                names,
                series,
                staged: Some(staged),
            },
            true,
        ))
    }

    fn times(&mut self) -> &mut Vec<u64> {
        &mut self.series.as_mut().expect("only a series has frames").1
    }

    /// Goes to where the values of a variable belong, which in a series is after the last frame.
    fn seek_to(&self, name: &str) -> io::Result<()> {
        let frames = self
            .series
            .as_ref()
            .map_or(0, |(_, times)| times.len() as u64);
        let offset = self
            .header
            .variable(name)
            .expect("the variable is declared")
            .offset;
        (&self.file).seek(SeekFrom::Start(
            offset + frames * self.header.record_bytes(),
        ))?;
        Ok(())
    }

    fn count_frames(&mut self) -> io::Result<()> {
        self.header.records = self.times().len() as u64;
        self.file.seek(SeekFrom::Start(MAGIC.len() as u64 + 1))?;
        self.file.write_all(&self.header.records_as_bytes())?;
        self.file.set_len(self.header.file_bytes())
    }

    pub fn begin_frame(&mut self, t: u64) -> io::Result<()> {
        let earlier = self.times().partition_point(|&time| time < t);
        self.times().truncate(earlier);
        if self.header.records == earlier as u64 {
            Ok(())
        } else {
            self.count_frames()
        }
    }

    pub fn write<T: Stored>(&mut self, array: usize, values: &dyn Slabs<T>) -> io::Result<()> {
        self.seek_to(&self.names[array])?;
        let mut writer = BufWriter::with_capacity(BUFFER_BYTES, &self.file);
        values.for_each_slab(&mut |slab| {
            write_as(&mut writer, slab, without_halves, ByteOrder::Big)
        })?;
        writer.flush()
    }

    pub fn end_frame(&mut self, t: u64) -> io::Result<()> {
        self.seek_to(&self.series.as_ref().expect("only a series has frames").0)?;
        self.file.write_all(&(t as f64).to_be_bytes())?;
        self.times().push(t);
        self.count_frames()
    }

    pub fn publish(&mut self) -> io::Result<()> {
        let Some(staged) = self.staged.take() else {
            return Ok(());
        };
        if stamp_of(&staged.path) != staged.stamp {
            return Err(invalid(
                "something else has changed it meanwhile, and those changes would be lost",
            ));
        }
        // A network file system reports a full disk when a descriptor is closed.
        atomic::close(self.file.try_clone()?)?;
        staged.file.commit()
    }

    pub fn close(self) -> io::Result<()> {
        atomic::close(self.file)
    }
}

/// `header` without what is removed, and with the new arrays and their coordinates.
fn merged_header(
    mut header: Header,
    arrays: &[ArrayDescription],
    arrangement: &Arrangement,
) -> io::Result<Header> {
    header
        .variables
        .retain(|variable| !arrangement.removed.contains(&variable.name));
    header
        .dimensions
        .retain(|dimension| !arrangement.removed.contains(&dimension.name));
    if header.dimensions.iter().all(|dimension| dimension.size > 0) {
        header.records = 0;
    }
    for added in &arrangement.added {
        let unlimited = header
            .dimensions
            .iter()
            .find(|dimension| dimension.size == 0);
        if let Some(other) = unlimited.filter(|_| added.coordinates.is_empty()) {
            let need = if added.grows {
                "frames need"
            } else {
                "an array with no rows needs"
            };
            return Err(invalid(format!(
                "{need} its one unlimited dimension, but other variables have that, as `{}`; choose another file",
                other.name
            )));
        }
        header.dimensions.push(Dimension {
            name: added.name.clone(),
            size: added.coordinates.len() as u64,
        });
        // Steps are doubles, because the format's integers end at 2^31.
        let kind = if added.is_time { NC_DOUBLE } else { NC_INT };
        let dimensions = vec![added.name.clone()];
        header.variables.push(Variable {
            name: added.name.clone(),
            dimensions,
            attributes: Vec::new(),
            kind,
            offset: 0,
        });
    }
    for (array, dimensions) in arrays.iter().zip(&arrangement.dimensions) {
        let is_empty = |name: &&String| {
            header
                .dimensions
                .iter()
                .any(|declared| declared.name == **name && declared.size == 0)
        };
        if let Some(name) = dimensions.iter().skip(1).find(is_empty) {
            return Err(invalid(format!(
                "`{name}` has no points, which NetCDF allows only of a first axis"
            )));
        }
        header.variables.push(Variable {
            name: array.labels.variable(),
            dimensions: dimensions.clone(),
            attributes: attributes_of(array.element),
            kind: kind_of(array.element),
            offset: 0,
        });
    }
    header.lay_out();
    Ok(header)
}

fn coordinate_bytes(dimension: &NewDimension) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for &coordinate in &dimension.coordinates {
        if dimension.is_time {
            bytes.extend((coordinate as f64).to_be_bytes());
        } else {
            let too_long = |_| invalid(format!("`{}` is too long for NetCDF", dimension.name));
            bytes.extend(i32::try_from(coordinate).map_err(too_long)?.to_be_bytes());
        }
    }
    Ok(bytes)
}
