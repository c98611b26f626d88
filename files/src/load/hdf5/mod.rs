//! A dataset of an HDF5 file, which may be a variable of NetCDF-4.
//!
//! `hdf5-reader` parses the file's structures. Where it would pass over what it does not understand, as with links,
//! number formats and the numbering of chunks, the modules here do that part. `test_hdf5.py` compares them with h5py.

mod chunks;
mod container;
mod element;
mod header;
mod links;
mod netcdf4;
mod object;
mod values;

use std::collections::HashSet;
use std::fs::File;
use std::io;

use hdf5_reader::{Dataset, Datatype, VarLenKind};
use stencilc_compiler::program::Part;

use self::container::Container;
pub use self::container::is_hdf5;
use self::object::{Object, ObjectKind};
use self::values::DatasetValues;
use super::conventions::{self, Conventions};
use super::members::MemberKey;
use crate::destination::Destination;
use crate::element::Stored;

pub struct Array {
    values: DatasetValues,
    pub shape: Vec<usize>,
    /// The names of its axes, if it has any.
    pub dimensions: Vec<String>,
}

impl Array {
    /// `is_named_netcdf` says that the file's name ends as that of NetCDF does.
    pub fn open(file: File, key: &MemberKey, is_named_netcdf: bool) -> io::Result<Array> {
        let object = choose(&Object::root(&Container::open(file, key.path)?)?, key)?;
        let dataset = object.dataset()?;
        let mut values = DatasetValues::open(&object)?;
        let is_netcdf = netcdf4::is_netcdf(&object)?;
        // In plain HDF5, an attribute such as `scale_factor` may mean anything.
        let has_conventions = is_netcdf || is_named_netcdf || netcdf4::has_scales(&dataset);
        if has_conventions && !values.element.is_complex {
            let attributes = netcdf4::attributes(&dataset)?;
            values.conventions = Some(Conventions::new(
                values.element.dtype,
                &attributes,
                is_netcdf,
            )?);
        }
        let mut shape = Vec::new();
        let mut dimensions = Vec::new();
        for dimension in netcdf4::dimensions(&object, is_netcdf)? {
            shape.push(dimension.size);
            dimensions.push(dimension.name);
        }
        if dimensions.iter().all(String::is_empty) {
            dimensions.clear();
        }
        Ok(Array {
            values,
            shape,
            dimensions,
        })
    }

    pub fn is_complex(&self) -> bool {
        self.values.element.is_complex
    }

    pub fn read<T: Stored>(
        &mut self,
        part: Option<Part>,
        destination: &mut dyn Destination<T>,
    ) -> io::Result<()> {
        self.values.part = part.unwrap_or(Part::Real);
        self.values.read(&self.shape, destination)
    }
}

fn is_text(dataset: &Dataset) -> bool {
    matches!(
        dataset.dtype(),
        Datatype::String { .. }
            | Datatype::VarLen {
                kind: VarLenKind::String,
                ..
            }
    )
}

/// The dataset that `key` means. One that cannot be read counts like any other, so that its neighbour is not taken.
fn choose(root: &Object, key: &MemberKey) -> io::Result<Object> {
    // Not every path is listed, since a group may have several.
    if let Some(object) = root.find(key.given.unwrap_or(key.name))?
        && object.kind()? == ObjectKind::Dataset
        && !netcdf4::is_placeholder(&object.dataset()?)
    {
        return Ok(object);
    }
    let mut paths = Vec::new();
    let mut objects = Vec::new();
    let mut text_and_scales = HashSet::new();
    let mut auxiliary_names = HashSet::new();
    for entry in root.entries()? {
        let path = entry.path.replace(netcdf4::RENAMED, "");
        if let Ok(object) = &entry.object
            && let Ok(dataset) = object.dataset()
        {
            if netcdf4::is_placeholder(&dataset) {
                continue;
            }
            if is_text(&dataset) || netcdf4::is_scale(&dataset) {
                text_and_scales.insert(path.clone());
            }
            for attribute in conventions::AUXILIARY_LISTS {
                let names = netcdf4::text(&dataset, attribute).unwrap_or_default();
                auxiliary_names.extend(names.split_whitespace().map(str::to_owned));
            }
        }
        paths.push(path);
        objects.push(entry.object);
    }
    let is_data = |path: &str| {
        let name = path.rsplit('/').next().unwrap_or_default();
        !text_and_scales.contains(path) && !auxiliary_names.contains(name)
    };
    let chosen = key.choose(&paths, is_data)?;
    let place = paths
        .iter()
        .position(|path| *path == chosen)
        .expect("it is one of them");
    objects.swap_remove(place)
}
