//! A variable of a NetCDF file in one of the classic formats. NetCDF-4 is read as the HDF5 that it is.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use hdf5_reader::FileStorage;
use ndarray::ArrayD;
use netcdf_reader::{NcAttrValue, NcFile, NcSliceInfo, NcSliceInfoElem, NcType, NcVariable};

use super::blocks::for_each_block;
use super::conventions::{AUXILIARY_LISTS, Attribute, Conventions};
use super::members::MemberKey;
use crate::destination::Destination;
use crate::dtype::{Dtype, NumberKind};
use crate::element::Stored;
use crate::refusal::{invalid, not_real};

pub const MAGIC: &[u8] = b"CDF";

pub struct Variable {
    file: NcFile,
    name: String,
    conventions: Conventions,
    pub shape: Vec<usize>,
    pub dimensions: Vec<String>,
}

fn unreadable(cause: impl std::fmt::Display) -> io::Error {
    invalid(format!(
        "it is not a NetCDF file that can be read ({cause})"
    ))
}

/// `None` for text.
fn dtype(variable: &NcVariable) -> Option<Dtype> {
    let (kind, bytes) = match variable.dtype {
        NcType::Byte => (NumberKind::Int, 1),
        NcType::Short => (NumberKind::Int, 2),
        NcType::Int => (NumberKind::Int, 4),
        NcType::Int64 => (NumberKind::Int, 8),
        NcType::UByte => (NumberKind::Uint, 1),
        NcType::UShort => (NumberKind::Uint, 2),
        NcType::UInt => (NumberKind::Uint, 4),
        NcType::UInt64 => (NumberKind::Uint, 8),
        NcType::Float => (NumberKind::Float, 4),
        NcType::Double => (NumberKind::Float, 8),
        _ => return None,
    };
    Some(Dtype {
        kind,
        bytes,
        big_endian: true,
    })
}

/// The names of those that hold numbers, and do not only say where the values of other variables lie.
fn data_names(all: &[NcVariable]) -> HashSet<&str> {
    let mut auxiliary = HashSet::new();
    for variable in all {
        for list in AUXILIARY_LISTS {
            let names = variable
                .attribute(list)
                .and_then(|list| list.value.as_string())
                .unwrap_or_default();
            auxiliary.extend(names.split_whitespace().map(str::to_owned));
        }
    }
    let mut names = HashSet::new();
    for variable in all {
        let is_auxiliary = auxiliary.contains(&variable.name) || variable.is_coordinate_variable();
        if dtype(variable).is_some() && !is_auxiliary {
            names.insert(variable.name.as_str());
        }
    }
    names
}

fn attributes(variable: &NcVariable) -> Vec<(String, Attribute)> {
    let mut attributes = Vec::new();
    for stored in &variable.attributes {
        let is_float = matches!(
            stored.value,
            NcAttrValue::Floats(_) | NcAttrValue::Doubles(_)
        );
        let attribute = match stored.value.as_f64_vec() {
            Some(values) => Attribute::Numbers { values, is_float },
            None => Attribute::Text(stored.value.as_string().unwrap_or_default()),
        };
        attributes.push((stored.name.clone(), attribute));
    }
    attributes
}

impl Variable {
    pub fn open(file: File, key: &MemberKey) -> io::Result<Variable> {
        let storage = FileStorage::from_file(file).map_err(unreadable)?;
        let file = NcFile::from_storage(Arc::new(storage)).map_err(unreadable)?;
        let all = &file.root_group().map_err(unreadable)?.variables;
        let names: Vec<String> = all.iter().map(|variable| variable.name.clone()).collect();
        let data_names = data_names(all);
        let name = key.choose(&names, |name| data_names.contains(name))?;
        let variable = file.variable(&name).map_err(unreadable)?;
        let dtype = dtype(variable).ok_or_else(|| not_real("text"))?;
        let conventions = Conventions::new(dtype, &attributes(variable), true)?;
        let shape = variable
            .dimensions
            .iter()
            .map(|axis| axis.size as usize)
            .collect();
        let dimensions = variable
            .dimensions
            .iter()
            .map(|axis| axis.name.clone())
            .collect();
        Ok(Variable {
            file,
            name,
            conventions,
            shape,
            dimensions,
        })
    }

    pub fn read<T: Stored>(&self, destination: &mut dyn Destination<T>) -> io::Result<()> {
        for_each_block(destination, &self.shape, &mut |ranges, out| {
            let mut stored = self.read_block(ranges)?;
            if stored.shape() != out.shape() {
                return Err(unreadable("a variable is smaller than its dimensions"));
            }
            self.conventions.decode(stored.view_mut(), out);
            Ok(())
        })
    }

    /// The numbers as they are stored.
    fn read_block(&self, ranges: &[Range<usize>]) -> io::Result<ArrayD<f64>> {
        let mut selections = Vec::new();
        for range in ranges {
            selections.push(NcSliceInfoElem::Slice {
                start: range.start as u64,
                end: range.end as u64,
                step: 1,
            });
        }
        self.file
            .read_variable_slice_as_f64(&self.name, &NcSliceInfo { selections })
            .map_err(unreadable)
    }
}
