//! The Zarr store that is at a path before arrays are written to it.

use std::fs;
use std::io;
use std::path::Path;

use serde_json::Value;

use super::names::{ARRAY, ATTRIBUTES, DIMENSIONS, GROUP, INDEX_TYPE, TIMES_IN_A_CHUNK};
use crate::refusal::invalid;
use crate::save::arrangement::{Contents, Coordinates, HeldArray, HeldDimension};

pub fn read_json(path: &Path) -> Option<Value> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

pub fn is_a_group(path: &Path) -> bool {
    path.join(GROUP).is_file()
}

/// What the store at `path` holds. Fails if that could not be kept beside arrays of these names.
pub fn contents(path: &Path, names: &[String]) -> io::Result<Contents> {
    let mut contents = Contents::default();
    if !is_a_group(path) {
        let is_empty = fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none());
        return match () {
            () if is_empty || !path.exists() => Ok(contents),
            () if path.join("zarr.json").is_file() => Err(invalid(
                "it is a store of Zarr version 3, to which stencilc cannot add; save to another",
            )),
            () if path.join(ARRAY).is_file() => Err(invalid(
                "it is a single Zarr array, not a group to which one can be added; save to another",
            )),
            () => Err(invalid(
                "it exists and is not a Zarr store, so it is left as it is",
            )),
        };
    }
    for entry in fs::read_dir(path)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        add_entry(&mut contents, &path.join(&name), name, names)?;
    }
    Ok(contents)
}

fn add_entry(
    contents: &mut Contents,
    folder: &Path,
    name: String,
    written: &[String],
) -> io::Result<()> {
    let Some(array) = read_json(&folder.join(ARRAY)) else {
        if written.contains(&name) {
            return Err(invalid(format!(
                "its `{name}` is a group or a file, which an array would replace"
            )));
        }
        // It takes up its name like an array.
        contents.arrays.push(HeldArray {
            name,
            dimensions: Vec::new(),
        });
        return Ok(());
    };
    let attributes = read_json(&folder.join(ATTRIBUTES)).unwrap_or_default();
    let shape: Vec<usize> = serde_json::from_value(array["shape"].clone()).unwrap_or_default();
    let dimensions: Vec<String> =
        serde_json::from_value(attributes[DIMENSIONS].clone()).unwrap_or_default();
    for (dimension, &size) in dimensions.iter().zip(&shape) {
        if contents.dimension(dimension).is_none() {
            let coordinates = Coordinates::Absent;
            contents.dimensions.push(HeldDimension {
                name: dimension.clone(),
                size,
                coordinates,
                grows: false,
            });
        }
    }
    let described = contents
        .dimensions
        .iter_mut()
        .find(|held| held.name == name && dimensions == [name.as_str()]);
    let Some(held) = described else {
        contents.arrays.push(HeldArray { name, dimensions });
        return Ok(());
    };
    // A run that is killed as it counts a frame leaves the coordinates shorter than the arrays, and they are what counts.
    held.size = shape[0];
    let has_attributes = attributes.as_object().is_some_and(|all| all.len() > 1);
    held.coordinates = match indices_of(folder, &array, held.size) {
        Some(indices) if !has_attributes => Coordinates::Indices(indices),
        _ => Coordinates::Foreign,
    };
    held.grows = (name == "t" || name.starts_with("t_")) && array["chunks"][0] == TIMES_IN_A_CHUNK;
    Ok(())
}

fn indices_of(folder: &Path, array: &Value, size: usize) -> Option<Vec<u64>> {
    if array["dtype"] != INDEX_TYPE || !array["compressor"].is_null() || !array["filters"].is_null()
    {
        return None;
    }
    let mut indices = Vec::new();
    let mut chunk = 0;
    while indices.len() < size {
        let bytes = fs::read(folder.join(chunk.to_string()))
            .ok()
            .filter(|bytes| bytes.len() >= 8)?;
        indices.extend(
            bytes
                .as_chunks()
                .0
                .iter()
                .map(|&bytes| u64::from_le_bytes(bytes)),
        );
        chunk += 1;
    }
    indices.truncate(size);
    Some(indices)
}
