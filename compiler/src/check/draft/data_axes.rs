//! The data axes that have been declared.

use stencilc_grammar::ast::Name;

use crate::check::values::DataAxes;
use crate::program::DataAxis;

pub struct DeclaredAxes {
    names: Vec<String>,
    /// A size is 0 until it is evaluated without an error.
    axes: Vec<DataAxis>,
}

impl DeclaredAxes {
    pub fn named(names: &[Name<'_>]) -> DeclaredAxes {
        let numbers = 0..names.len() as u32;
        DeclaredAxes {
            names: names.iter().map(Name::to_string).collect(),
            axes: numbers.map(|number| DataAxis { number, size: 0 }).collect(),
        }
    }

    pub fn set_size(&mut self, number: u32, size: u32) {
        self.axes[number as usize].size = size;
    }

    /// `None` if its size has an error.
    pub fn get(&self, number: u32) -> Option<DataAxis> {
        Some(self.axes[number as usize]).filter(|axis| axis.size > 0)
    }

    /// `None` for the hidden axis of a list.
    pub fn name(&self, axis: DataAxis) -> Option<&str> {
        self.names.get(axis.number as usize).map(String::as_str)
    }

    /// In the order of their declarations.
    pub fn among(&self, set: DataAxes) -> impl Iterator<Item = DataAxis> {
        self.axes
            .iter()
            .copied()
            .filter(move |&axis| set.contains(axis))
    }

    pub fn into_names(self) -> Vec<String> {
        self.names
    }
}
