//! Finds a place for new arrays among those that a NetCDF file or a Zarr store holds already.
//!
//! Arrays share a dimension by its name. So an axis whose name is taken by a dimension with other points gets the name
//! of its array added: a staggered `v` beside `u` has `x_v`.

use std::io;

use super::labels::{ArrayDescription, Dimension, TIME};
use crate::refusal::{invalid, other_frames};

/// What a file holds, in terms that both formats share.
#[derive(Default)]
pub struct Contents {
    pub dimensions: Vec<HeldDimension>,
    /// All but the coordinates of the dimensions.
    pub arrays: Vec<HeldArray>,
}

pub struct HeldArray {
    pub name: String,
    pub dimensions: Vec<String>,
}

pub struct HeldDimension {
    pub name: String,
    pub size: usize,
    pub coordinates: Coordinates,
    /// Whether frames can be added along it.
    pub grows: bool,
}

#[derive(PartialEq)]
pub enum Coordinates {
    Absent,
    /// Whole numbers with no attributes, as stencilc writes them.
    Indices(Vec<u64>),
    /// Anything else, such as positions in metres. These are the user's data.
    Foreign,
}

/// A dimension that the file does not have yet.
pub struct NewDimension {
    pub name: String,
    pub coordinates: Vec<u64>,
    pub is_time: bool,
    pub grows: bool,
}

pub struct Arrangement {
    /// The dimensions of each new array. For a series, the one that grows comes first.
    pub dimensions: Vec<Vec<String>>,
    pub added: Vec<NewDimension>,
    /// The arrays that are replaced, and the dimensions that only they had.
    pub removed: Vec<String>,
}

impl HeldDimension {
    fn suits(&self, axis: &Dimension, size: usize) -> bool {
        let has_its_points = match &self.coordinates {
            Coordinates::Indices(indices) => axis.coordinates(size).eq(indices.iter().copied()),
            Coordinates::Absent | Coordinates::Foreign => axis.first == 0 && axis.step == 1,
        };
        !self.grows && self.size == size && has_its_points
    }
}

impl Contents {
    pub fn array(&self, name: &str) -> Option<&HeldArray> {
        self.arrays.iter().find(|array| array.name == name)
    }

    pub fn dimension(&self, name: &str) -> Option<&HeldDimension> {
        self.dimensions
            .iter()
            .find(|dimension| dimension.name == name)
    }

    /// Fails if an array of one of these names would take the place of a dimension's coordinates.
    pub fn check_names(&self, names: &[String]) -> io::Result<()> {
        match names.iter().find(|name| self.dimension(name).is_some()) {
            Some(name) => Err(invalid(format!(
                "`{name}` is one of its dimensions; choose another file"
            ))),
            None => Ok(()),
        }
    }

    /// Whether it has frames under this name.
    pub fn has_series(&self, name: &str) -> bool {
        let first = self
            .array(name)
            .and_then(|array| self.dimension(array.dimensions.first()?));
        first.is_some_and(|first| {
            first.grows && matches!(first.coordinates, Coordinates::Indices(_))
        })
    }

    /// The dimension along which these arrays can go on growing, and the steps of their frames.
    pub fn series_of(&self, arrays: &[ArrayDescription]) -> io::Result<(&str, &[u64])> {
        let names: Vec<String> = arrays.iter().map(|array| array.labels.variable()).collect();
        let time = self
            .array(&names[0])
            .and_then(|held| self.dimension(held.dimensions.first()?));
        let Some(HeldDimension {
            name: time,
            coordinates: Coordinates::Indices(times),
            grows: true,
            ..
        }) = time
        else {
            return Err(other_frames());
        };
        for (array, name) in arrays.iter().zip(&names) {
            let held = self.array(name).ok_or_else(other_frames)?;
            if held.dimensions.first() != Some(time)
                || held.dimensions.len() != array.shape.len() + 1
            {
                return Err(other_frames());
            }
            for ((axis, &size), name) in array
                .labels
                .dimensions
                .iter()
                .zip(&array.shape)
                .zip(&held.dimensions[1..])
            {
                if !self
                    .dimension(name)
                    .is_some_and(|held| held.suits(axis, size))
                {
                    return Err(other_frames());
                }
            }
        }
        let left_behind = self
            .arrays
            .iter()
            .find(|held| held.dimensions.contains(time) && !names.contains(&held.name));
        match left_behind {
            Some(held) => Err(invalid(format!(
                "`{}` has its frames too; save that to it as well",
                held.name
            ))),
            None if times.is_sorted() => Ok((time, times)),
            None => Err(other_frames()),
        }
    }

    /// With `is_series`, each array gets one more dimension first, which grows.
    pub fn arrange(&self, arrays: &[ArrayDescription], is_series: bool) -> io::Result<Arrangement> {
        let names: Vec<String> = arrays.iter().map(|array| array.labels.variable()).collect();
        self.check_names(&names)?;
        let mut arranger = Arranger {
            contents: self,
            names: &names,
            removed: self.removed_with(&names),
            added: Vec::new(),
        };
        let time = is_series.then(|| arranger.add_growing_dimension());
        let mut dimensions = Vec::new();
        for (array, name) in arrays.iter().zip(&names) {
            let mut of_array = Vec::from_iter(time.clone());
            for (axis, &size) in array.labels.dimensions.iter().zip(&array.shape) {
                of_array.push(arranger.dimension_for(axis, size, name));
            }
            dimensions.push(of_array);
        }
        Ok(Arrangement {
            dimensions,
            added: arranger.added,
            removed: arranger.removed,
        })
    }

    fn removed_with(&self, names: &[String]) -> Vec<String> {
        let (replaced, kept): (Vec<_>, Vec<_>) = self
            .arrays
            .iter()
            .partition(|array| names.contains(&array.name));
        let mut removed: Vec<String> = replaced.iter().map(|array| array.name.clone()).collect();
        for dimension in &self.dimensions {
            let is_used_by = |arrays: &[&HeldArray]| {
                arrays
                    .iter()
                    .any(|array| array.dimensions.contains(&dimension.name))
            };
            if is_used_by(&replaced)
                && !is_used_by(&kept)
                && dimension.coordinates != Coordinates::Foreign
            {
                removed.push(dimension.name.clone());
            }
        }
        removed
    }
}

struct Arranger<'a> {
    contents: &'a Contents,
    /// Of the new arrays.
    names: &'a [String],
    removed: Vec<String>,
    added: Vec<NewDimension>,
}

/// `x`, then `x_v`, `x_v_2` and so on.
fn candidate_names(axis: &str, array: &str) -> impl Iterator<Item = String> {
    let numbered = (2..).map(move |number| format!("{axis}_{array}_{number}"));
    [axis.to_owned(), format!("{axis}_{array}")]
        .into_iter()
        .chain(numbered)
}

impl Arranger<'_> {
    fn is_free(&self, name: &String) -> bool {
        let is_held =
            self.contents.array(name).is_some() || self.contents.dimension(name).is_some();
        let is_added = self.added.iter().any(|added| added.name == *name);
        (!is_held || self.removed.contains(name)) && !is_added && !self.names.contains(name)
    }

    fn add_growing_dimension(&mut self) -> String {
        let name = candidate_names(TIME, &self.names[0])
            .find(|name| self.is_free(name))
            .expect("the names never end");
        self.added.push(NewDimension {
            name: name.clone(),
            coordinates: Vec::new(),
            is_time: true,
            grows: true,
        });
        name
    }

    fn dimension_for(&mut self, axis: &Dimension, size: usize, array: &str) -> String {
        let coordinates: Vec<u64> = axis.coordinates(size).collect();
        for name in candidate_names(&axis.name, array) {
            let held = self
                .contents
                .dimension(&name)
                .filter(|_| !self.removed.contains(&name));
            let added = self
                .added
                .iter()
                .find(|added| added.name == name && !added.grows);
            if held.is_some_and(|held| held.suits(axis, size))
                || added.is_some_and(|added| added.coordinates == coordinates)
            {
                return name;
            }
            if self.is_free(&name) {
                self.added.push(NewDimension {
                    name: name.clone(),
                    coordinates,
                    is_time: axis.name == TIME,
                    grows: false,
                });
                return name;
            }
        }
        unreachable!("the names never end")
    }
}
