//! A state's fields as arrays.
//!
//! A field moves from buffer to buffer as it runs. One that is *lent* has had a view whose pointer a caller may have
//! kept. It is moved back after each run, and counts as written before each.

use std::any::TypeId;
use std::sync::atomic::Ordering::Relaxed;

use cranelift_entity::EntityRef;
use ndarray::{ArrayD, ArrayViewD, ArrayViewMutD, IxDyn, ShapeBuilder, StrideShape};
use stencilc_compiler::program::{Dimension, FieldId};
use stencilc_compiler::region::Axis;
use stencilc_files::with_stored;

use super::simulation::State;
use super::start::{StartOperands, Target, start_field};
use crate::error::Error;
use crate::storage::{Buffer, BufferSpec, HOME, LayerIndex, Storage};

/// What this process holds of one dimension of a field.
struct LocalDimension {
    /// Its first index in the array of the whole field, which counts from the start of the field's span.
    origin: usize,
    extent: usize,
    /// In elements.
    stride: usize,
}

impl State {
    /// The extent of this process's part of a field on each of its dimensions.
    pub fn shape(&self, field: FieldId) -> Vec<usize> {
        let dimensions = self.dimensions(field, self.site.first_buffer(field));
        dimensions.map(|dimension| dimension.extent).collect()
    }

    /// Where that part starts in the whole field.
    pub fn origin(&self, field: FieldId) -> Vec<usize> {
        let dimensions = self.dimensions(field, self.site.first_buffer(field));
        dimensions.map(|dimension| dimension.origin).collect()
    }

    /// This process's part of a field, with its dimensions in the order of its declaration. `T` is the type
    /// in which it is stored.
    pub fn peek<T: Copy + 'static>(&self, field: FieldId) -> ArrayViewD<'_, T> {
        let (shape, first) = self.strided(field, self.buffer(field), TypeId::of::<T>());
        // SAFETY: `strided` stays inside the buffer, and all that writes it borrows `self` for writing.
        unsafe { ArrayViewD::from_shape_ptr(shape, first.cast::<T>()) }
    }

    pub fn peek_mut<T: Copy + 'static>(&mut self, field: FieldId) -> ArrayViewMutD<'_, T> {
        self.loans[field].was_written.store(true, Relaxed);
        let (shape, first) = self.strided(field, self.buffer(field), TypeId::of::<T>());
        // SAFETY: `strided` stays inside the buffer and names no element twice, and `self` is borrowed for writing.
        unsafe { ArrayViewMutD::from_shape_ptr(shape, first.cast::<T>()) }
    }

    /// As [`State::peek`], and lends the field.
    pub fn view<T: Copy + 'static>(&self, field: FieldId) -> ArrayViewD<'_, T> {
        self.loans[field].is_lent.store(true, Relaxed);
        self.peek(field)
    }

    pub fn view_mut<T: Copy + 'static>(&mut self, field: FieldId) -> ArrayViewMutD<'_, T> {
        self.loans[field].is_lent.store(true, Relaxed);
        self.peek_mut(field)
    }

    /// Whether a caller may hold a pointer to any field.
    pub fn has_lent_fields(&self) -> bool {
        self.loans.iter().any(|loan| loan.is_lent.load(Relaxed))
    }

    /// Says that no pointer to a field will be used again. One that is would see stale values, but stays valid.
    pub fn take_back(&self, field: FieldId) {
        let was_lent = self.loans[field].is_lent.swap(false, Relaxed);
        self.loans[field].was_written.fetch_or(was_lent, Relaxed);
    }

    /// The first `rows` steps of a computed table. All ranks call this together.
    pub fn tabulate<T: Copy + 'static>(
        &self,
        field: FieldId,
        rows: u64,
    ) -> Result<ArrayD<T>, Error> {
        let tables = self.compute_tables_up_to(field, rows)?;
        let table = tables.buffers.values().next_back();
        let (shape, first) = self.strided(field, table.expect("it is the last"), TypeId::of::<T>());
        // SAFETY: `strided` stays inside the buffer, which outlives the view.
        let view = unsafe { ArrayViewD::from_shape_ptr(shape, first.cast::<T>()) };
        Ok(view.to_owned())
    }

    /// New buffers with the first `rows` steps of `last`, and of the computed tables before it, which it may read.
    fn compute_tables_up_to(&self, last: FieldId, rows: u64) -> Result<Storage, Error> {
        let site = &self.site;
        let position = site.computed_tables.binary_search(&last);
        let ids = &site.computed_tables[..=position.expect("the field is a computed table")];
        self.check_rows(0, rows, FieldId::first(last.index()))?;

        let layouts = &site.compiled().layouts;
        let spec_of = |id| BufferSpec {
            steps: Some(rows),
            ..site.first_buffer(id).spec
        };
        let specs: Vec<_> = ids.iter().copied().map(spec_of).collect();
        let bytes_of_the_copy = spec_of(last).bytes(layouts);
        let tables = Storage::new(&specs, layouts, bytes_of_the_copy, None)?;

        let mut fields = self.field_buffers();
        for (&id, table) in ids.iter().zip(tables.buffers.values()) {
            fields[id] = table;
            let operands = StartOperands {
                site,
                fields: &fields,
                scalars: self.scalars(),
            };
            let target = Target::owned(table, 0..rows);
            // SAFETY: nothing else has the new table, and all that writes the fields borrows `self` for writing.
            unsafe { start_field(&site.program().fields[id], &target, operands, None) }?;
        }
        Ok(tables)
    }

    fn dimensions<'a>(
        &'a self,
        field: FieldId,
        buffer: &'a Buffer,
    ) -> impl Iterator<Item = LocalDimension> {
        let owned = buffer.layout.owned;
        let field = &self.site.program().fields[field];
        // Only some ranks have the one index of a flat axis.
        let is_held = Axis::all().all(|axis| !field.flat_axes[axis] || owned.extent()[axis] > 0);
        field
            .dimensions
            .iter()
            .map(move |dimension| match *dimension {
                Dimension::Data(axis) => LocalDimension {
                    origin: 0,
                    extent: axis.size as usize,
                    stride: buffer.data_stride(axis) as usize,
                },
                Dimension::Axis(axis) => LocalDimension {
                    origin: (owned.lo[axis] - buffer.layout.grid.lo[axis]) as usize,
                    extent: if is_held {
                        owned.extent()[axis] as usize
                    } else {
                        0
                    },
                    stride: buffer.strides[axis] as usize,
                },
                Dimension::Time => LocalDimension {
                    origin: 0,
                    extent: buffer.spec.steps.unwrap_or(0) as usize,
                    stride: buffer.step_stride as usize,
                },
                Dimension::Points(_) => LocalDimension {
                    origin: 0,
                    extent: buffer.spec.points.unwrap_or(0),
                    stride: buffer.point_stride as usize,
                },
            })
    }

    /// The shape and the first element of a view of this process's part of a field.
    fn strided(
        &self,
        field: FieldId,
        buffer: &Buffer,
        element: TypeId,
    ) -> (StrideShape<IxDyn>, *mut u8) {
        assert_eq!(
            element,
            with_stored!(buffer.layout.element, Held => TypeId::of::<Held>()),
            "a field is viewed in its own type"
        );
        let mut extents = Vec::new();
        let mut strides = Vec::new();
        for dimension in self.dimensions(field, buffer) {
            extents.push(dimension.extent);
            strides.push(dimension.stride);
        }
        if extents.contains(&0) {
            return (IxDyn(&extents).into(), buffer.data());
        }
        let first_layer = LayerIndex {
            step: buffer.steps().start,
            number: 0,
        };
        let layer = buffer.untyped_layer(HOME, first_layer);
        let shape = IxDyn(&extents).strides(IxDyn(&strides));
        (shape, layer.at(buffer.layout.owned.lo))
    }
}
