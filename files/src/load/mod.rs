//! Opens an array in any format, and streams it into place.
//!
//! Opening finds the shape and unpacks nothing, so an array that does not fit costs no memory.

mod blocks;
mod conventions;
mod dense;
mod hdf5;
mod headings;
mod members;
mod netcdf;
mod picture;
mod segy;
mod table;

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use stencilc_compiler::program::Real;

pub use self::headings::Headed;
use crate::dtype::Dtype;
use crate::fit::{Fit, Wanted, mismatch};
use crate::refusal::invalid;
use crate::target::Target;
use crate::{ending::ending, npy};

/// More axes than this can only be damage, and matching them would take long.
const MAX_AXES: usize = 64;
const HDF5_ENDINGS: [&str; 3] = ["h5", "hdf5", "he5"];
const NETCDF_ENDINGS: [&str; 3] = ["nc", "nc4", "cdf"];
const TABLE_ENDINGS: [&str; 4] = ["csv", "tsv", "txt", "dat"];

/// An array in a file. That stays open, so that a pipe works and a file that is replaced meanwhile does no harm.
pub struct ArrayFile(Source);

enum Source {
    Dense(dense::Dense),
    Archive(dense::Member),
    Hdf5(Box<hdf5::Array>),
    NetCdf(Box<netcdf::Variable>),
    Segy(segy::Traces),
    Picture(picture::Picture),
    Table(Box<table::Table>),
}

/// The file that `path` names, and what follows a colon: a type or the name of an array. A name may have colons too.
pub fn split_suffix(path: &Path) -> (&Path, Option<&str>) {
    let text = path.to_str().filter(|_| !path.exists()).unwrap_or_default();
    let mut splits = text
        .rmatch_indices(':')
        .map(|(at, _)| (Path::new(&text[..at]), Some(&text[at + 1..])));
    splits
        .find(|(file, _)| file.exists())
        .unwrap_or((path, None))
}

fn raw_form(path: &Path) -> String {
    format!(
        "raw values need their type, as in {0}:f32, {0}:f64be or {0}:i16",
        path.display()
    )
}

/// Whether a `suffix` that is spelled like a type asks for raw values. It may also be the name of an array or a column,
/// as `u8` is after `u7`. The contents decide.
fn is_raw(mut file: &File, ending: &str, suffix: &str) -> io::Result<bool> {
    if !file.metadata()?.is_file() {
        return Ok(true);
    }
    let mut start = Vec::new();
    file.take(npy::MAGIC.len() as u64).read_to_end(&mut start)?;
    let is_raw = if start == npy::MAGIC {
        false
    } else if ending == "npz" {
        !start.starts_with(b"PK")
    } else if HDF5_ENDINGS.contains(&ending) || NETCDF_ENDINGS.contains(&ending) {
        !start.starts_with(netcdf::MAGIC) && !hdf5::is_hdf5(file)?
    } else if TABLE_ENDINGS.contains(&ending) {
        match table::Table::open(file.try_clone()?, None, "") {
            // Raw values are often named so, and single bytes may look like text.
            Ok(table) if ending == "dat" => !table.has_column(suffix),
            Ok(_) => false,
            Err(_) => true,
        }
    } else {
        true
    };
    file.rewind()?;
    Ok(is_raw)
}

impl ArrayFile {
    /// Where a file holds several arrays and `path` picks none, it is the one called `name`.
    pub fn open(path: &Path, name: &str) -> io::Result<ArrayFile> {
        let (path, suffix) = split_suffix(path);
        let (mut file, ending) = (File::open(path)?, ending(path));
        if file.metadata()?.is_dir() {
            return Err(invalid("it is a folder, not a file"));
        }
        if let Some(suffix) = suffix
            && let Some(dtype) = Dtype::of_raw(suffix)
            && is_raw(&file, &ending, suffix)?
        {
            return dense::Dense::raw(file, dtype)
                .map(Source::Dense)
                .map(ArrayFile);
        }
        let mut start = Vec::new();
        (&mut file)
            .take(npy::MAGIC.len() as u64)
            .read_to_end(&mut start)?;
        let is_npy = start == npy::MAGIC;
        let is_netcdf = NETCDF_ENDINGS.contains(&&*ending);
        let is_hdf5 = HDF5_ENDINGS.contains(&&*ending);
        let has_members = ending == "npz" || is_netcdf || is_hdf5;
        let is_table = TABLE_ENDINGS.contains(&&*ending);
        if is_npy && suffix.and_then(Dtype::of_raw).is_some() {
            return Err(invalid(
                "it is a .npy file, which states its own type; leave out what follows the colon",
            ));
        }
        if let Some(suffix) = suffix.filter(|_| is_npy || !has_members && !is_table) {
            return Err(invalid(format!(
                "`{suffix}` is no type, and the file has no named arrays; {}",
                raw_form(path)
            )));
        }
        if is_npy {
            return dense::Dense::npy(file, &start)
                .map(Source::Dense)
                .map(ArrayFile);
        }
        if start.is_empty() {
            return Err(invalid("it is empty"));
        }
        file.rewind().map_err(|_| {
            invalid("it is not a .npy file, and only those and raw values come through a pipe")
        })?;
        let key = members::Key {
            given: suffix,
            name,
            path,
        };
        let source = match &*ending {
            "npz" => Source::Archive(dense::Member::open(file, &key)?),
            _ if has_members && start.starts_with(netcdf::MAGIC) => {
                Source::NetCdf(Box::new(netcdf::Variable::open(file, &key)?))
            }
            _ if has_members => Source::Hdf5(Box::new(hdf5::Array::open(file, &key, is_netcdf)?)),
            "sgy" | "segy" => Source::Segy(segy::Traces::open(file)?),
            "png" => Source::Picture(picture::Picture::open(file)?),
            _ if is_table => {
                Source::Table(Box::new(table::Table::open(file, suffix, &raw_form(path))?))
            }
            _ if start.starts_with(b"PK") => {
                return Err(invalid("it is an archive, whose name must end in .npz"));
            }
            "npy" => return Err(invalid("it is not a .npy file; write one with numpy.save")),
            "bin" | "raw" => return Err(invalid(raw_form(path))),
            _ => {
                return Err(invalid(format!(
                    "it is not a .npy file, and its name does not end in .csv, .tsv, .txt, .dat, .npz, .h5, .nc, .sgy, \
                     .segy or .png; {}",
                    raw_form(path)
                )));
            }
        };
        Ok(ArrayFile(source))
    }

    /// The array's shape, and the names of its axes if it has any. Some formats take a part of it from `wanted`.
    fn shape(&self, wanted: &Wanted) -> io::Result<(Vec<usize>, &[String])> {
        let (shape, names): (_, &[String]) = match &self.0 {
            Source::Dense(dense) => (dense.shape(wanted)?, &[]),
            Source::Archive(member) => (member.shape.clone(), &[]),
            Source::Hdf5(array) => (array.shape.clone(), &array.dimensions),
            Source::NetCdf(variable) => (variable.shape.clone(), &variable.dimensions),
            Source::Segy(traces) => (traces.shape(wanted)?, &[]),
            Source::Picture(picture) => (picture.shape.to_vec(), &[]),
            Source::Table(table) => (table.shape(wanted)?, &[]),
        };
        let count: f64 = shape.iter().map(|&size| size.max(1) as f64).product();
        match shape.len() <= MAX_AXES && count < (isize::MAX / 16) as f64 {
            true => Ok((shape, names)),
            false => Err(invalid("its shape is larger than any memory")),
        }
    }

    /// Fails if the array cannot be the one that is wanted.
    pub fn fit(&self, wanted: &Wanted) -> io::Result<Fit> {
        let attempt = |wanted: &Wanted| {
            let (shape, names) = self.shape(wanted)?;
            Fit::find(&shape, names, wanted)
                .ok_or_else(|| invalid(mismatch(wanted.name, &shape, names, &wanted.axes)))
        };
        attempt(wanted).map_err(|cause| {
            match (attempt(&wanted.turned()), wanted.transposed, wanted.name) {
                (Ok(_), false, name) => invalid(format!(
                    "{cause}; its transpose would fit, with `--transpose {name}`"
                )),
                (Ok(_), true, name) => invalid(format!(
                    "{cause}; it would fit without `--transpose {name}`"
                )),
                (Err(_), ..) => cause,
            }
        })
    }

    /// Fills `target`, which has the wanted axes. Only a pipe cannot be read again.
    pub fn read<T: Real>(&mut self, wanted: &Wanted, target: &mut dyn Target<T>) -> io::Result<()> {
        let fit = self.fit(wanted)?;
        fit.fill(target, &mut |target| match &mut self.0 {
            Source::Dense(dense) => dense.read(&fit.found, target),
            Source::Archive(member) => member.read(target),
            Source::Hdf5(array) => array.read(target),
            Source::NetCdf(variable) => variable.read(target),
            Source::Segy(traces) => traces.read(wanted, &fit.found, target),
            Source::Picture(picture) => picture.read(target),
            Source::Table(table) => table.read(wanted, target),
        })
    }
}
