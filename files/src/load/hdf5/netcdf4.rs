//! NetCDF-4, which is HDF5 with dimension scales and some attributes.

use std::io;
use std::sync::Arc;

use hdf5_reader::Dataset;
use hdf5_reader::reference::read_object_references;

use super::container::unreadable;
use super::element::ElementType;
use super::object::{Entry, Object};
use crate::dtype::NumberKind;
use crate::load::conventions::{self, Attribute};
use crate::refusal::invalid;

/// It comes before the name of a variable that is named like a dimension, but is not its coordinate.
pub const RENAMED: &str = "_nc4_non_coord_";
const UNLIMITED: u64 = u64::MAX;

/// An axis of a dataset.
pub struct Dimension {
    /// It is empty if the axis has none.
    pub name: String,
    pub size: usize,
}

pub fn text(dataset: &Dataset, attribute: &str) -> Option<String> {
    dataset.attribute(attribute).ok()?.read_string().ok()
}

pub fn is_scale(dataset: &Dataset) -> bool {
    text(dataset, "CLASS").as_deref() == Some("DIMENSION_SCALE")
}

pub fn has_scales(dataset: &Dataset) -> bool {
    dataset.attribute("DIMENSION_LIST").is_ok()
}

/// Whether it only stands for a dimension without coordinates, and holds no values.
pub fn is_placeholder(dataset: &Dataset) -> bool {
    text(dataset, "NAME").is_some_and(|name| {
        name.starts_with("This is a netCDF dimension but not a netCDF variable")
    })
}

/// Whether a library for NetCDF wrote the file of this object. Before version 4.4 only the dimensions were marked.
pub fn is_netcdf(object: &Object) -> io::Result<bool> {
    let root = object.container.hdf5.root_group().map_err(unreadable)?;
    if root.attribute("_NCProperties").is_ok() || root.attribute("_nc3_strict").is_ok() {
        return Ok(true);
    }
    let dataset = object.dataset()?;
    if !has_scales(&dataset) && !is_scale(&dataset) {
        return Ok(false);
    }
    Ok(datasets_beside(object)?
        .iter()
        .any(|(_, other)| other.attribute("_Netcdf4Dimid").is_ok()))
}

/// Those of the same file that can be opened.
fn datasets_beside(object: &Object) -> io::Result<Vec<(Object, Dataset)>> {
    let mut datasets = Vec::new();
    for Entry { object: other, .. } in Object::root(&object.container)?.entries()? {
        if let Ok(other) = other
            && Arc::ptr_eq(&other.container, &object.container)
            && let Ok(dataset) = other.dataset()
        {
            datasets.push((other, dataset));
        }
    }
    Ok(datasets)
}

/// For each axis, the address of the first scale that is attached to it.
fn scale_addresses(object: &Object, dataset: &Dataset) -> io::Result<Vec<Option<u64>>> {
    let mut addresses = vec![None; dataset.ndim()];
    let Ok(list) = dataset.attribute("DIMENSION_LIST") else {
        if is_scale(dataset) && !addresses.is_empty() {
            addresses[0] = Some(object.address);
        }
        return Ok(addresses);
    };
    let offset_size = object.container.offset_size();
    for (address, item) in addresses
        .iter_mut()
        .zip(list.raw_data.chunks_exact(dataset.vlen_reference_size()))
    {
        let references = dataset
            .resolve_vlen_reference_bytes(item, offset_size.into())
            .map_err(unreadable)?;
        *address = read_object_references(&references, offset_size)
            .map_err(unreadable)?
            .first()
            .copied();
    }
    Ok(addresses)
}

/// An axis is named by its label, or else by its scale.
pub fn dimensions(object: &Object, is_netcdf: bool) -> io::Result<Vec<Dimension>> {
    let dataset = object.dataset()?;
    let labels = dataset
        .attribute("DIMENSION_LABELS")
        .and_then(|labels| labels.read_strings())
        .unwrap_or_default();
    let addresses = scale_addresses(object, &dataset)?;
    let others = if addresses.iter().any(Option::is_some) {
        datasets_beside(object)?
    } else {
        Vec::new()
    };
    let mut dimensions = Vec::new();
    for (axis, address) in addresses.into_iter().enumerate() {
        let mut name = labels.get(axis).cloned().unwrap_or_default();
        let mut size = dataset.shape()[axis];
        if let Some((scale, scale_dataset)) = others
            .iter()
            .find(|(other, _)| Some(other.address) == address)
        {
            if name.is_empty() && !is_netcdf {
                name = text(scale_dataset, "NAME").unwrap_or_default();
            }
            if name.is_empty() {
                name = scale.name().to_owned();
            }
            let is_unlimited = dataset
                .max_dims()
                .is_some_and(|most| most.get(axis) == Some(&UNLIMITED));
            if is_netcdf && is_unlimited && dataset.chunks().is_some() {
                size = size.max(unlimited_size(scale.address, &others));
            }
        }
        let size =
            usize::try_from(size).map_err(|_| invalid("its shape is larger than any memory"))?;
        dimensions.push(Dimension { name, size });
    }
    Ok(dimensions)
}

/// An unlimited dimension is as long as the longest variable over it. The others lack their last values.
fn unlimited_size(scale: u64, datasets: &[(Object, Dataset)]) -> u64 {
    let mut longest = 0;
    for (object, dataset) in datasets {
        for (address, &size) in scale_addresses(object, dataset)
            .unwrap_or_default()
            .into_iter()
            .zip(dataset.shape())
        {
            if address == Some(scale) {
                longest = longest.max(size);
            }
        }
    }
    longest
}

/// Those that say what the stored numbers mean.
pub fn attributes(dataset: &Dataset) -> io::Result<Vec<(String, Attribute)>> {
    let mut attributes = Vec::new();
    for raw in dataset.raw_attributes().map_err(unreadable)? {
        if !conventions::ATTRIBUTES.contains(&raw.name()) {
            continue;
        }
        let attribute = match ElementType::parse(raw.raw_datatype()) {
            Ok(element) => {
                let message = raw.message();
                let count = message
                    .dataspace
                    .num_elements()
                    .map_err(|cause| unreadable(cause.into()))?
                    as usize;
                let mut values = vec![0.0; count.min(message.raw_data.len() / element.dtype.bytes)];
                element.decode(&message.raw_data, &mut values);
                Attribute::Numbers {
                    values,
                    is_float: element.dtype.kind == NumberKind::Float,
                }
            }
            Err(_) => Attribute::Text(text(dataset, raw.name()).unwrap_or_default()),
        };
        attributes.push((raw.name().to_owned(), attribute));
    }
    Ok(attributes)
}
