//! A variable of a NetCDF file, classic or 4, as the CF conventions read it.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use hdf5_reader::FileStorage;
use ndarray::ArrayViewMutD;
use netcdf_reader::masked::MaskParams;
use netcdf_reader::unpack::{SignParams, UnpackParams};
use netcdf_reader::{
    NcFile, NcGroup, NcMetadataMode, NcOpenOptions, NcSliceInfo, NcSliceInfoElem, NcType,
    NcVariable,
};
use stencilc_compiler::program::Real;

use super::blocks::for_each_block;
use super::hdf5;
use super::members::Key;
use crate::refusal::{invalid, not_real};
use crate::target::Target;

/// The default fill value of both floating-point types.
const NEVER_WRITTEN: f64 = 9.969_209_968_386_869e36;

pub struct Variable {
    file: NcFile,
    path: String,
    pub shape: Vec<usize>,
    pub dimensions: Vec<String>,
    chunk: Option<Vec<usize>>,
}

fn unreadable(cause: impl std::fmt::Display) -> io::Error {
    invalid(format!(
        "it is not a NetCDF file that can be read ({cause})"
    ))
}

fn list<'a>(group: &'a NcGroup, prefix: &str, all: &mut Vec<(String, &'a NcVariable)>) {
    all.extend(
        group
            .variables
            .iter()
            .map(|variable| (format!("{prefix}{}", variable.name), variable)),
    );
    group
        .groups
        .iter()
        .for_each(|inner| list(inner, &format!("{prefix}{}/", inner.name), all));
}

fn is_real(variable: &NcVariable) -> bool {
    variable.dtype.is_primitive() && !matches!(variable.dtype, NcType::Char | NcType::String)
}

/// Whether it only says where the values of other variables lie.
fn is_auxiliary(variable: &NcVariable, all: &[(String, &NcVariable)]) -> bool {
    let mentions = all.iter().flat_map(|(_, other)| {
        ["coordinates", "bounds", "grid_mapping"].map(|key| other.attribute(key))
    });
    let mut mentions = mentions.filter_map(|attribute| attribute?.value.as_string());
    variable.is_coordinate_variable()
        || mentions.any(|text| text.split_whitespace().any(|name| name == variable.name))
}

impl Variable {
    pub fn open(file: File, key: &Key) -> io::Result<Variable> {
        let container = hdf5::open_file(file.try_clone()?).ok();
        let storage = Arc::new(FileStorage::from_file(file).map_err(unreadable)?);
        // Strict reading refuses a whole file for one attribute or variable that is beside the point.
        let options = NcOpenOptions {
            metadata_mode: NcMetadataMode::Lossy,
            chunk_cache_bytes: 1 << 20,
            ..Default::default()
        };
        let (file, mut all) = (
            NcFile::from_storage_with_options(storage, options).map_err(unreadable)?,
            Vec::new(),
        );
        list(file.root_group().map_err(unreadable)?, "", &mut all);
        let paths: Vec<String> = all.iter().map(|(path, _)| path.clone()).collect();
        let is_data = |path: &str| {
            file.variable(path)
                .is_ok_and(|found| is_real(found) && !is_auxiliary(found, &all))
        };
        let path = key.choose(&paths, is_data)?;
        let variable = file.variable(&path).map_err(unreadable)?;
        if !is_real(variable) {
            return Err(not_real("text or values of its own type"));
        }
        let (dimensions, shape) = variable
            .dimensions
            .iter()
            .map(|axis| (axis.name.clone(), axis.size as usize))
            .unzip();
        let chunk =
            container.and_then(|container| hdf5::chunk_shape(&container.dataset(&path).ok()?));
        Ok(Variable {
            file,
            path,
            shape,
            dimensions,
            chunk,
        })
    }

    /// Fill values become NaN, and so does that of floating-point values which were never written.
    pub fn read<T: Real>(&self, target: &mut dyn Target<T>) -> io::Result<()> {
        let variable = self.file.variable(&self.path).map_err(unreadable)?;
        let (sign, packing) = (
            SignParams::from_variable(variable),
            UnpackParams::from_variable(variable),
        );
        // Files differ on whether a valid range is in packed units, so as in xarray it masks nothing.
        let mask = MaskParams::from_variable(variable).map(|mask| MaskParams {
            valid_min: None,
            valid_max: None,
            ..mask
        });
        let mut read = |ranges: &[Range<usize>], mut out: ArrayViewMutD<T>| {
            let slice = |range: &Range<usize>| NcSliceInfoElem::Slice {
                start: range.start as u64,
                end: range.end as u64,
                step: 1,
            };
            let selection = NcSliceInfo {
                selections: ranges.iter().map(slice).collect(),
            };
            let mut values = self
                .file
                .read_variable_slice_as_f64(&self.path, &selection)
                .map_err(unreadable)?;
            sign.inspect(|sign| sign.apply(&mut values));
            mask.as_ref().inspect(|mask| mask.apply(&mut values));
            packing.inspect(|packing| packing.apply(&mut values));
            if values.shape() != out.shape() {
                return Err(unreadable("a variable is smaller than its dimensions"));
            }
            out.zip_mut_with(&values, |out, &value| {
                *out = T::round_from(if value == NEVER_WRITTEN {
                    f64::NAN
                } else {
                    value
                })
            });
            Ok(())
        };
        for_each_block(target, &self.shape, self.chunk.clone(), &mut read)
    }
}
