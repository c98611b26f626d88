//! The hidden tables that hold lists of constants for lookups.
//!
//! They belong to the state, but may turn up after the locals and the versions of the step have begun to be numbered.
//! So until the program is finished they have versions of their own, and share one number for their axes.

use std::sync::Arc;

use cranelift_entity::EntityRef;
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use crate::check::errors::limits::MAX_DECLARED_DATA_AXES;
use crate::program::{DataAxis, ElementType, Field, StartKind, Version};

/// The budget of a program ends long before it has so many fields and statements.
const FIRST_VERSION: usize = 1 << 30;

/// By the type and the bits of their values.
#[derive(Default)]
pub struct ListTables(IndexMap<(ElementType, Vec<u64>), Field, FxBuildHasher>);

impl ListTables {
    pub fn axis_for(length: usize) -> DataAxis {
        DataAxis {
            number: MAX_DECLARED_DATA_AXES as u32,
            size: length as u32,
        }
    }

    /// Which table a version is of, if it is of one.
    pub fn position_of(version: Version) -> Option<usize> {
        version.index().checked_sub(FIRST_VERSION)
    }

    /// `table` is yet to get its name and its values.
    pub fn add(&mut self, mut table: Field, values: &[f64]) -> Version {
        let bits = values.iter().map(|value| value.to_bits()).collect();
        let entry = self.0.entry((table.element, bits));
        let position = entry.index();
        table.name = format!("list.{position}");
        table.start_kind = StartKind::Listed(Arc::from(values));
        entry.or_insert(table);
        Version::new(FIRST_VERSION + position)
    }

    pub fn get(&self, position: usize) -> &Field {
        &self.0[position]
    }

    pub fn into_fields(self) -> impl Iterator<Item = Field> {
        self.0.into_values()
    }
}
