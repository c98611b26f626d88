//! The fields that have been declared.

use std::ops::{Index, IndexMut};

use cranelift_entity::EntityRef;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::diagnostic::Span;
use crate::program::{Boundary, Field, FieldId, FieldList, IdRange, Part};
use crate::region::{AXES, Axis, Point, by_axis};

#[derive(Default)]
pub struct DeclaredFields {
    /// Those of the state, and then the locals. Each expansion of a local declaration has fields of its own.
    fields: Vec<Field>,
    /// 0 until the whole state is declared.
    state_count: usize,
    /// Of the state and of the open blocks.
    live_count: usize,
    /// The lists of the state.
    lists: Vec<FieldList>,
    /// The greatest end of the grid or any field so far, on each axis.
    widest: Point,
    /// Where each field got its boundary rule for each axis.
    rule_spans: FxHashMap<(FieldId, Axis), Span>,
    /// The fields that have been read or assigned, and so can get no more rules.
    used: FxHashSet<FieldId>,
    /// A complex field goes by its real part, and this gives the other.
    imaginary_parts: FxHashMap<FieldId, FieldId>,
    /// The real and the imaginary part of `f`, for each `periodic(f)` where that is not 1.
    factors: FxHashMap<(FieldId, Axis), [f64; 2]>,
    /// The axes that have any.
    has_factors: [bool; AXES],
}

impl DeclaredFields {
    pub fn next_id(&self) -> FieldId {
        FieldId::new(self.fields.len())
    }

    pub fn add(&mut self, field: Field) {
        self.fields.push(field);
    }

    pub fn add_list(&mut self, name: &str, items: IdRange<FieldId>) {
        let name = name.into();
        self.lists.push(FieldList { name, items });
    }

    pub fn join_parts(&mut self, real: FieldId, imaginary: FieldId) {
        self.imaginary_parts.insert(real, imaginary);
    }

    /// `None` for a real field.
    pub fn imaginary_part(&self, field: FieldId) -> Option<FieldId> {
        self.imaginary_parts.get(&field).copied()
    }

    /// The field itself, and then its imaginary part if it has one.
    pub fn parts(&self, field: FieldId) -> impl Iterator<Item = FieldId> + use<> {
        std::iter::once(field).chain(self.imaginary_part(field))
    }

    /// As the program writes it.
    pub fn name(&self, field: FieldId) -> &str {
        Part::split(&self[field].name).0
    }

    pub fn set_factor(&mut self, field: FieldId, axis: Axis, factor: [f64; 2]) {
        self.factors.insert((field, axis), factor);
        self.has_factors[axis] = true;
    }

    pub fn factor(&self, field: FieldId, axis: Axis) -> Option<[f64; 2]> {
        self.factors.get(&(field, axis)).copied()
    }

    pub fn axes_with_factors(&self) -> [bool; AXES] {
        self.has_factors
    }

    /// All later fields are locals.
    pub fn end_state(&mut self) {
        self.state_count = self.fields.len();
    }

    pub fn state_count(&self) -> usize {
        self.state_count
    }

    pub fn live_count(&self) -> usize {
        self.live_count
    }

    pub fn set_live_count(&mut self, count: usize) {
        self.live_count = count;
    }

    pub fn widest(&self) -> Point {
        self.widest
    }

    pub fn note_size(&mut self, size: Point) {
        self.widest = by_axis(|axis| self.widest[axis].max(size[axis]));
    }

    pub fn note_use(&mut self, field: FieldId) {
        self.used.insert(field);
    }

    pub fn is_used(&self, field: FieldId) -> bool {
        self.used.contains(&field)
    }

    /// `boundaries` has one for each part. Fails with the span of an earlier rule for the same field and axis.
    pub fn set_boundary(
        &mut self,
        field: FieldId,
        axis: Axis,
        boundaries: [Boundary; 2],
        span: Span,
    ) -> Result<(), Span> {
        if let Some(earlier) = self.rule_spans.insert((field, axis), span) {
            return Err(earlier);
        }
        for (part, boundary) in self.parts(field).zip(boundaries) {
            self.fields[part].boundary[axis] = boundary;
        }
        Ok(())
    }

    pub fn finish(mut self) -> FinishedFields {
        FinishedFields {
            locals: self.fields.split_off(self.state_count),
            state: self.fields,
            lists: self.lists,
        }
    }
}

pub struct FinishedFields {
    pub state: Vec<Field>,
    pub locals: Vec<Field>,
    pub lists: Vec<FieldList>,
}

impl Index<FieldId> for DeclaredFields {
    type Output = Field;

    fn index(&self, field: FieldId) -> &Field {
        &self.fields[field]
    }
}

impl IndexMut<FieldId> for DeclaredFields {
    fn index_mut(&mut self, field: FieldId) -> &mut Field {
        &mut self.fields[field]
    }
}
