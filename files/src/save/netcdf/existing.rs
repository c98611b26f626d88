//! The NetCDF file that is at a path before arrays are written to it.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::time::SystemTime;

use netcdf_reader::{NcFile, NcMetadataMode, NcOpenOptions};

use super::header::{Header, MAGIC, NC_DOUBLE, NC_INT, Variable, damaged};
use crate::atomic;
use crate::refusal::invalid;
use crate::save::arrangement::{Contents, Coordinates, HeldArray, HeldDimension};

const HDF5_MAGIC: &[u8; 3] = b"\x89HD";

pub struct Existing {
    pub file: File,
    pub header: Header,
    pub contents: Contents,
}

/// Changes when a file does.
pub type Stamp = Option<(u64, Option<SystemTime>)>;

pub fn stamp_of(path: &Path) -> Stamp {
    let metadata = fs::metadata(path)
        .ok()
        .filter(|metadata| metadata.is_file() && atomic::replaces(path))?;
    Some((metadata.len(), metadata.modified().ok()))
}

impl Existing {
    /// `None` if nothing there has to be kept when arrays of these names are written.
    pub fn open(path: &Path, names: &[String]) -> io::Result<Option<Existing>> {
        let Some((file_bytes, _)) = stamp_of(path) else {
            return Ok(None);
        };
        let file = File::open(path)?;
        let mut reader = BufReader::new(&file);
        let mut magic = Vec::new();
        reader
            .by_ref()
            .take(MAGIC.len() as u64)
            .read_to_end(&mut magic)?;
        if magic == HDF5_MAGIC {
            return check_netcdf_4(path, names).map(|()| None);
        }
        if magic != MAGIC {
            return Ok(None);
        }
        let header = Header::read(reader, file_bytes)?;
        let contents = contents_of(&file, &header)?;
        Ok(Some(Existing {
            file,
            header,
            contents,
        }))
    }

    /// Copies the values of each variable that `header` has from this file to its place in `target`.
    pub fn copy_to(
        &self,
        mut target: &File,
        header: &Header,
        replaced: &[String],
    ) -> io::Result<()> {
        let mut source = &self.file;
        let old_stride = self.header.record_bytes();
        let new_stride = header.record_bytes();
        for old in self
            .header
            .variables
            .iter()
            .filter(|old| !replaced.contains(&old.name))
        {
            let new = header
                .variable(&old.name)
                .expect("what is not replaced is kept");
            let slices = if self.header.is_in_records(old) {
                header.records
            } else {
                1
            };
            let bytes = self.header.bytes_of(old);
            for slice in 0..slices {
                source.seek(SeekFrom::Start(old.offset + slice * old_stride))?;
                target.seek(SeekFrom::Start(new.offset + slice * new_stride))?;
                if io::copy(&mut source.take(bytes), &mut target)? != bytes {
                    return Err(damaged());
                }
            }
        }
        Ok(())
    }
}

/// NetCDF-4 cannot be written, so such a file is replaced only if it holds nothing else.
fn check_netcdf_4(path: &Path, names: &[String]) -> io::Result<()> {
    let options = NcOpenOptions {
        metadata_mode: NcMetadataMode::Strict,
        ..Default::default()
    };
    let file = NcFile::open_with_options(path, options).ok();
    let other = match file.as_ref().and_then(|file| file.root_group().ok()) {
        None => Some("its other contents".to_owned()),
        Some(root) => {
            let variables = root
                .variables
                .iter()
                .map(|variable| &variable.name)
                .filter(|name| !names.contains(name));
            let attributes = root
                .attributes
                .iter()
                .map(|attribute| &attribute.name)
                .filter(|name| !name.starts_with('_'));
            let mut others = variables
                .chain(root.groups.iter().map(|group| &group.name))
                .chain(attributes);
            others.next().map(|name| format!("`{name}`"))
        }
    };
    match other {
        Some(other) => Err(invalid(format!(
            "it is NetCDF-4, to which stencilc cannot add, and {other} would be lost; save to another file"
        ))),
        None => Ok(()),
    }
}

fn contents_of(file: &File, header: &Header) -> io::Result<Contents> {
    let mut contents = Contents::default();
    let is_coordinate = |variable: &&Variable| variable.dimensions == [variable.name.as_str()];
    for dimension in &header.dimensions {
        let grows = dimension.size == 0;
        let size = if grows {
            header.records
        } else {
            dimension.size
        };
        let coordinates = match header.variable(&dimension.name).filter(is_coordinate) {
            Some(variable) => coordinates_of(file, header, variable, size)?,
            None => Coordinates::Absent,
        };
        contents.dimensions.push(HeldDimension {
            name: dimension.name.clone(),
            size: size as usize,
            coordinates,
            grows,
        });
    }
    for variable in header
        .variables
        .iter()
        .filter(|variable| !is_coordinate(variable))
    {
        contents.arrays.push(HeldArray {
            name: variable.name.clone(),
            dimensions: variable.dimensions.clone(),
        });
    }
    Ok(contents)
}

/// Indices are integers, and steps are doubles.
fn coordinates_of(
    file: &File,
    header: &Header,
    variable: &Variable,
    size: u64,
) -> io::Result<Coordinates> {
    let is_time = variable.name == "t" || variable.name.starts_with("t_");
    let bytes = match variable.kind {
        _ if !variable.attributes.is_empty() => return Ok(Coordinates::Foreign),
        NC_INT => 4,
        NC_DOUBLE if is_time => 8,
        _ => return Ok(Coordinates::Foreign),
    };
    let stride = if header.is_in_records(variable) {
        header.record_bytes()
    } else {
        bytes
    };
    let mut reader = BufReader::new(file);
    reader.seek(SeekFrom::Start(variable.offset))?;
    let mut indices = Vec::new();
    for _ in 0..size {
        let value = if bytes == 4 {
            f64::from(i32::from_be_bytes(read_bytes(&mut reader)?))
        } else {
            f64::from_be_bytes(read_bytes(&mut reader)?)
        };
        if value < 0.0 || value.fract() != 0.0 {
            return Ok(Coordinates::Foreign);
        }
        indices.push(value as u64);
        reader.seek_relative((stride - bytes) as i64)?;
    }
    Ok(Coordinates::Indices(indices))
}

fn read_bytes<const N: usize>(reader: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    reader.read_exact(&mut bytes).map(|()| bytes)
}
