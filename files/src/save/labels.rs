//! What some formats say about an array beside its values.

use crate::element::{ElementType, number_bytes};
use crate::npy;

use crate::segy::Position;

/// An axis, whose points lie at `first`, `first + step` and so on.
#[derive(Clone, Debug)]
pub struct Dimension {
    pub name: String,
    pub first: u64,
    pub step: u64,
}

impl Dimension {
    pub fn whole(name: &str) -> Dimension {
        Dimension {
            name: name.to_owned(),
            first: 0,
            step: 1,
        }
    }

    pub fn coordinates(&self, size: usize) -> impl Iterator<Item = u64> + use<> {
        let Dimension { first, step, .. } = *self;
        (0..size as u64).map(move |at| first + at * step)
    }
}

/// The axis of steps.
pub const TIME: &str = "t";

#[derive(Clone, Debug)]
pub struct Labels {
    /// An identifier, perhaps with an index in brackets. Like the names of the dimensions, it needs no escapes.
    pub name: String,
    pub dimensions: Vec<Dimension>,
    pub is_record: bool,
    /// Where the last axis is a set of points, the coordinates of each.
    pub positions: Vec<Position>,
}

impl Labels {
    pub(crate) fn variable(&self) -> String {
        variable_name(&self.name)
    }
}

/// The name that an array has in a file: `f_3` for `f[3]`.
pub fn variable_name(name: &str) -> String {
    name.replace('[', "_").replace(']', "")
}

/// An array that is to be written, or each frame of one, without its values.
#[derive(Clone, Debug)]
pub struct ArrayDescription {
    pub labels: Labels,
    pub shape: Vec<usize>,
    /// As it is stored. A format that lacks this type saves f32.
    pub element: ElementType,
    /// Only a Zarr store takes such an array. It is written as real and imaginary parts in turn.
    pub is_complex: bool,
}

impl ArrayDescription {
    /// The NumPy type string of its elements.
    pub fn descr(&self) -> &'static str {
        match (self.is_complex, self.element) {
            (false, element) => npy::descr(element),
            (true, ElementType::F32) => "<c8",
            (true, ElementType::F64) => "<c16",
            (true, other) => unreachable!("no complex number has parts of {other}"),
        }
    }

    /// Those of the type that [`ArrayDescription::descr`] names.
    pub fn element_bytes(&self) -> usize {
        number_bytes(npy::saved_type(self.element).bytes(), self.is_complex)
    }
}
