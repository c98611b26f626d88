//! The fields that have been declared.

use std::ops::{Index, IndexMut};

use cranelift_entity::EntityRef;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::check::values::IndexAxis;
use crate::diagnostic::Span;
use crate::program::{Boundary, DataAxis, Field, FieldId, FieldList, IdRange, Mode, NodeId, Part};
use crate::region::{AXES, Axis, Point, by_axis};

/// One part of a read of a field that has the boundary `periodic(f)`.
#[derive(Clone, Copy)]
pub struct FactoredRead {
    /// The plain reads of the real part and of any imaginary part.
    pub real: NodeId,
    pub imaginary: Option<NodeId>,
    /// 0 or 1.
    pub part: usize,
}

/// Until the program is finished, a field has only the axes that it declares, and `is_table` says that it will be a
/// table unless it is assigned.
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
    rule_spans: FxHashMap<(FieldId, IndexAxis), Span>,
    /// Only the checker knows these, since it writes them out round each lookup.
    data_boundaries: FxHashMap<(FieldId, DataAxis), Boundary>,
    /// Where a lookup may pass an end that has no boundary. Nothing uses what it finds there.
    overruns: FxHashSet<(FieldId, Axis)>,
    /// The fields that have been read or assigned, and so can get no more rules.
    used: FxHashSet<FieldId>,
    /// A complex field goes by its real part, and this gives the other.
    imaginary_parts: FxHashMap<FieldId, FieldId>,
    /// The real and the imaginary part of `f`, for each `periodic(f)` where that is not 1.
    factors: FxHashMap<(FieldId, IndexAxis), [f64; 2]>,
    /// The axes along which a read of such a field chooses by its coordinate.
    has_seams: [bool; AXES],
}

impl DeclaredFields {
    pub fn next_id(&self) -> FieldId {
        FieldId::new(self.fields.len())
    }

    pub fn add(&mut self, field: Field) -> FieldId {
        self.fields.push(field);
        FieldId::new(self.fields.len() - 1)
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

    pub fn set_factor(&mut self, field: FieldId, axis: IndexAxis, factor: [f64; 2]) {
        for part in self.parts(field) {
            self.factors.insert((part, axis), factor);
        }
    }

    pub fn note_seam(&mut self, axis: Axis) {
        self.has_seams[axis] = true;
    }

    pub fn factor(&self, field: FieldId, axis: IndexAxis) -> Option<[f64; 2]> {
        self.factors.get(&(field, axis)).copied()
    }

    pub fn axes_with_seams(&self) -> [bool; AXES] {
        self.has_seams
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
        axis: IndexAxis,
        boundaries: [Boundary; 2],
        span: Span,
    ) -> Result<(), Span> {
        if let Some(earlier) = self.rule_spans.insert((field, axis), span) {
            return Err(earlier);
        }
        for (part, boundary) in self.parts(field).zip(boundaries) {
            self.set_part_boundary(part, axis, boundary);
        }
        Ok(())
    }

    pub fn set_part_boundary(&mut self, part: FieldId, axis: IndexAxis, boundary: Boundary) {
        match axis {
            IndexAxis::Grid(axis) => self.fields[part].boundary[axis] = boundary,
            IndexAxis::Data(axis) => {
                self.data_boundaries.insert((part, axis), boundary);
            }
        }
    }

    pub fn boundary(&self, part: FieldId, axis: IndexAxis) -> Boundary {
        match axis {
            IndexAxis::Grid(axis) => self.fields[part].boundary[axis],
            IndexAxis::Data(axis) => {
                let boundary = self.data_boundaries.get(&(part, axis));
                boundary.copied().unwrap_or(Boundary::NONE)
            }
        }
    }

    pub fn note_overrun(&mut self, part: FieldId, axis: Axis) {
        self.overruns.insert((part, axis));
    }

    pub fn finish(mut self) -> FinishedFields {
        // Every read of a program must be possible, and the regions are settled by now.
        for &(field, axis) in &self.overruns {
            let Boundary { low, high } = &mut self.fields[field].boundary[axis];
            low.get_or_insert(Mode::Constant(0.0));
            high.get_or_insert(Mode::Constant(0.0));
        }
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
