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

pub use self::headings::Headed;
use crate::destination::Destination;
use crate::dtype::Dtype;
use crate::element::Stored;
use crate::ending::ending;
use crate::fit::{Fit, Wanted, mismatch};
use crate::npy;
use crate::refusal::invalid;

/// More axes than this can only be damage, and matching them would take long.
const MAX_AXES: usize = 64;
const HDF5_ENDINGS: [&str; 3] = ["h5", "hdf5", "he5"];
const NETCDF_ENDINGS: [&str; 3] = ["nc", "nc4", "cdf"];
const TABLE_ENDINGS: [&str; 4] = ["csv", "tsv", "txt", "dat"];

/// An array in a file. The file stays open, so that a pipe works and a file that is replaced meanwhile does no harm.
pub struct ArrayFile(FormatReader);

enum FormatReader {
    Dense(dense::Dense),
    Archive(dense::NpzMember),
    Hdf5(Box<hdf5::Array>),
    NetCdf(Box<netcdf::Variable>),
    Segy(segy::Traces),
    Picture(picture::Picture),
    Table(Box<table::Table>),
}

/// The file that `path` names, and what follows a colon: a type or the name of an array. A name may have colons too.
pub fn split_suffix(path: &Path) -> (&Path, Option<&str>) {
    if !path.exists()
        && let Some(text) = path.to_str()
    {
        for (at, _) in text.rmatch_indices(':') {
            let file = Path::new(&text[..at]);
            if file.exists() {
                return (file, Some(&text[at + 1..]));
            }
        }
    }
    (path, None)
}

/// The advice for a file that may hold raw values.
fn raw_form(path: &Path) -> String {
    format!(
        "raw values need their type, as in {0}:f32, {0}:f64be or {0}:i16",
        path.display()
    )
}

/// Reads the first bytes, by which formats are known.
fn read_start(file: &File) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    file.take(npy::MAGIC.len() as u64).read_to_end(&mut start)?;
    Ok(start)
}

fn has_named_arrays(ending: &str) -> bool {
    ending == "npz" || NETCDF_ENDINGS.contains(&ending) || HDF5_ENDINGS.contains(&ending)
}

/// Whether a `suffix` that is spelled like a type asks for raw values. It may also be the name of an array or a column,
/// as `u8` is after `u7`. The contents decide.
fn is_raw(mut file: &File, ending: &str, suffix: &str) -> io::Result<bool> {
    if !file.metadata()?.is_file() {
        return Ok(true);
    }
    let start = read_start(file)?;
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

impl FormatReader {
    /// `key.given` is what followed a colon in the path.
    fn open(mut file: File, key: &members::MemberKey) -> io::Result<FormatReader> {
        let ending = ending(key.path);
        if let Some(suffix) = key.given
            && let Some(dtype) = Dtype::of_raw(suffix)
            && is_raw(&file, &ending, suffix)?
        {
            return Ok(FormatReader::Dense(dense::Dense::raw(file, dtype)?));
        }
        let start = read_start(&file)?;
        let is_npy = start == npy::MAGIC;
        if let Some(suffix) = key.given {
            if is_npy && Dtype::of_raw(suffix).is_some() {
                return Err(invalid(
                    "it is a .npy file, which states its own type; leave out what follows the colon",
                ));
            }
            let has_names = has_named_arrays(&ending) || TABLE_ENDINGS.contains(&&*ending);
            if is_npy || !has_names {
                return Err(invalid(format!(
                    "`{suffix}` is no type, and the file has no named arrays; {}",
                    raw_form(key.path)
                )));
            }
        }
        if is_npy {
            return Ok(FormatReader::Dense(dense::Dense::npy(file, &start)?));
        }
        if start.is_empty() {
            return Err(invalid("it is empty"));
        }
        if file.rewind().is_err() {
            return Err(invalid(
                "it is not a .npy file, and only those and raw values come through a pipe",
            ));
        }
        FormatReader::by_ending(file, key, &ending, &start)
    }

    fn by_ending(
        file: File,
        key: &members::MemberKey,
        ending: &str,
        start: &[u8],
    ) -> io::Result<FormatReader> {
        Ok(match ending {
            "npz" => FormatReader::Archive(dense::NpzMember::open(file, key)?),
            _ if has_named_arrays(ending) && start.starts_with(netcdf::MAGIC) => {
                FormatReader::NetCdf(Box::new(netcdf::Variable::open(file, key)?))
            }
            _ if has_named_arrays(ending) => {
                let is_netcdf = NETCDF_ENDINGS.contains(&ending);
                FormatReader::Hdf5(Box::new(hdf5::Array::open(file, key, is_netcdf)?))
            }
            "sgy" | "segy" => FormatReader::Segy(segy::Traces::open(file)?),
            "png" => FormatReader::Picture(picture::Picture::open(file)?),
            _ if TABLE_ENDINGS.contains(&ending) => {
                let table = table::Table::open(file, key.given, &raw_form(key.path))?;
                FormatReader::Table(Box::new(table))
            }
            _ if start.starts_with(b"PK") => {
                return Err(invalid("it is an archive, whose name must end in .npz"));
            }
            "npy" => return Err(invalid("it is not a .npy file; write one with numpy.save")),
            "bin" | "raw" => return Err(invalid(raw_form(key.path))),
            _ => {
                return Err(invalid(format!(
                    "it is not a .npy file, and its name does not end in .csv, .tsv, .txt, .dat, .npz, .h5, .nc, .sgy, \
                     .segy or .png; {}",
                    raw_form(key.path)
                )));
            }
        })
    }
}

impl ArrayFile {
    /// Where a file holds several arrays and `path` picks none, it is the one called `name`.
    pub fn open(path: &Path, name: &str) -> io::Result<ArrayFile> {
        let (path, given) = split_suffix(path);
        let file = File::open(path)?;
        if file.metadata()?.is_dir() {
            return Err(invalid("it is a folder, not a file"));
        }
        FormatReader::open(file, &members::MemberKey { given, name, path }).map(ArrayFile)
    }

    /// Some formats take a part of it from `wanted`.
    fn shape(&self, wanted: &Wanted) -> io::Result<Vec<usize>> {
        let shape = match &self.0 {
            FormatReader::Dense(dense) => dense.shape(wanted)?,
            FormatReader::Archive(member) => member.shape.clone(),
            FormatReader::Hdf5(array) => array.shape.clone(),
            FormatReader::NetCdf(variable) => variable.shape.clone(),
            FormatReader::Segy(traces) => traces.shape(wanted)?,
            FormatReader::Picture(picture) => picture.shape.to_vec(),
            FormatReader::Table(table) => table.shape(wanted)?,
        };
        let count: f64 = shape.iter().map(|&size| size.max(1) as f64).product();
        if shape.len() > MAX_AXES || count >= (isize::MAX / 16) as f64 {
            return Err(invalid("its shape is larger than any memory"));
        }
        Ok(shape)
    }

    /// Empty if the format has none.
    fn axis_names(&self) -> &[String] {
        match &self.0 {
            FormatReader::Hdf5(array) => &array.dimensions,
            FormatReader::NetCdf(variable) => &variable.dimensions,
            _ => &[],
        }
    }

    /// Otherwise it has no imaginary part to read.
    pub fn is_complex(&self) -> bool {
        match &self.0 {
            FormatReader::Dense(dense) => dense.is_complex(),
            FormatReader::Archive(member) => member.is_complex,
            FormatReader::Hdf5(array) => array.is_complex(),
            _ => false,
        }
    }

    /// Fails if the array cannot be the one that is wanted, and then says whether its transpose could.
    pub fn fit(&self, wanted: &Wanted) -> io::Result<Fit> {
        if self.is_complex() && wanted.part.is_none() {
            return Err(invalid(format!(
                "it holds complex numbers, but `{}` is real",
                wanted.name
            )));
        }
        let cause = match self.try_fit(wanted) {
            Ok(fit) => return Ok(fit),
            Err(cause) => cause,
        };
        if self.try_fit(&wanted.turned()).is_err() {
            return Err(cause);
        }
        let name = wanted.name;
        Err(invalid(if wanted.transposed {
            format!("{cause}; it would fit without `--transpose {name}`")
        } else {
            format!("{cause}; its transpose would fit, with `--transpose {name}`")
        }))
    }

    fn try_fit(&self, wanted: &Wanted) -> io::Result<Fit> {
        let shape = self.shape(wanted)?;
        let names = self.axis_names();
        Fit::find(&shape, names, wanted)
            .ok_or_else(|| invalid(mismatch(wanted.name, &shape, names, &wanted.axes)))
    }

    /// Fills `destination`, which has the wanted axes. Only a pipe cannot be read again.
    pub fn read<T: Stored>(
        &mut self,
        wanted: &Wanted,
        destination: &mut dyn Destination<T>,
    ) -> io::Result<()> {
        let fit = self.fit(wanted)?;
        fit.fill(destination, &mut |destination| match &mut self.0 {
            FormatReader::Dense(dense) => dense.read(&fit.found, wanted.part, destination),
            FormatReader::Archive(member) => member.read(wanted.part, destination),
            FormatReader::Hdf5(array) => array.read(wanted.part, destination),
            FormatReader::NetCdf(variable) => variable.read(destination),
            FormatReader::Segy(traces) => traces.read(wanted, &fit.found, destination),
            FormatReader::Picture(picture) => picture.read(destination),
            FormatReader::Table(table) => table.read(wanted, destination),
        })
    }
}
