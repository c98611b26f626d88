//! A state's fields as arrays.
//!
//! A field moves from buffer to buffer as it runs. One that is *lent* has had a view whose pointer a caller may have
//! kept. It is moved back after each run, and counts as written before each.

use std::sync::atomic::Ordering::Relaxed;

use ndarray::{ArrayD, ArrayViewD, ArrayViewMutD, IxDyn, ShapeBuilder, StrideShape};
use stencilc_compiler::Compiled;
use stencilc_compiler::program::{Dimension, FieldId, Real};

use crate::error::Error;
use crate::state::State;
use crate::state::start::Start;
use crate::storage::{Buffer, HOME, Spec, Storage};

impl State {
    /// The first `rows` steps of a field over `t` that is computed. All ranks call this together.
    pub fn tabulate<T: Real>(&self, field: FieldId, rows: u64) -> Result<ArrayD<T>, Error> {
        let Compiled {
            program, layouts, ..
        } = self.compiled();
        assert_eq!(T::PRECISION, program.precision);
        let computed: Vec<_> = self
            .site
            .computed_tables
            .iter()
            .copied()
            .filter(|&id| id <= field)
            .collect();
        self.check_rows(0, rows, 0..field)?;
        let specs: Vec<_> = computed
            .iter()
            .map(|&id| Spec {
                steps: Some(rows),
                ..self.buffer(id).spec
            })
            .collect();
        let tables = Storage::new(
            &specs,
            layouts,
            specs.last().map_or(0.0, |spec| spec.bytes(layouts)),
            None,
        )?;
        let mut fields = self.field_buffers();
        for (&id, table) in computed.iter().zip(tables.buffers.values()) {
            fields[id] = table;
            let (own, layout) = (&program.fields[id], &table.layout);
            let (value, reads) = (
                (&own.start, own.size, own.start_region),
                (&fields[..], self.scalars()),
            );
            // SAFETY: only the new table is written, and nothing else has it.
            unsafe {
                let start = Start::new::<T>(&self.site, value, reads, &[layout.owned], 0..rows);
                start.store::<T>(table, layout.owned, HOME, table.layers());
            }
        }
        let (shape, first) = self.strided(field, fields[field]);
        // SAFETY: `strided` stays inside the buffer, which outlives the view.
        Ok(unsafe { ArrayViewD::from_shape_ptr(shape, first) }.to_owned())
    }

    /// The extent of this process's part of a field on each of its dimensions.
    pub fn shape(&self, field: FieldId) -> Vec<usize> {
        self.dimensions(field, self.buffer(field))
            .map(|(_, extent, _)| extent)
            .collect()
    }

    /// Where that part starts in the whole field.
    pub fn origin(&self, field: FieldId) -> Vec<usize> {
        self.dimensions(field, self.buffer(field))
            .map(|(origin, ..)| origin)
            .collect()
    }

    /// The origin, the extent and the stride of each dimension.
    fn dimensions<'a>(
        &'a self,
        field: FieldId,
        buffer: &'a Buffer,
    ) -> impl Iterator<Item = (usize, usize, usize)> {
        let (program, layout) = (&self.compiled().program, &buffer.layout);
        program.fields[field]
            .dimensions
            .iter()
            .map(|dimension| match *dimension {
                Dimension::Axis(axis) => (
                    layout.owned.lo[axis] as usize,
                    layout.owned.extent()[axis] as usize,
                    buffer.strides[axis] as usize,
                ),
                Dimension::Time => (
                    0,
                    buffer.spec.steps.unwrap_or(0) as usize,
                    buffer.step_stride as usize,
                ),
                Dimension::Points(_) => (
                    0,
                    buffer.spec.points.unwrap_or(0),
                    buffer.point_stride as usize,
                ),
            })
    }

    fn strided<T: Real>(&self, field: FieldId, buffer: &Buffer) -> (StrideShape<IxDyn>, *mut T) {
        let (program, layout) = (&self.compiled().program, &buffer.layout);
        assert_eq!(
            T::PRECISION,
            program.precision,
            "a field is viewed in its own precision"
        );
        let (extents, strides): (Vec<_>, Vec<_>) = self
            .dimensions(field, buffer)
            .map(|(_, extent, stride)| (extent, stride))
            .unzip();
        if extents.contains(&0) {
            return (IxDyn(&extents).into(), buffer.data().cast());
        }
        let first = buffer
            .layer::<T>(HOME, buffer.steps().start, 0)
            .at(layout.owned.lo);
        (IxDyn(&extents).strides(IxDyn(&strides)), first)
    }

    /// This process's part of a field, with its dimensions in the order of its declaration.
    pub fn peek<T: Real>(&self, field: FieldId) -> ArrayViewD<'_, T> {
        let (shape, first) = self.strided(field, self.buffer(field));
        // SAFETY: `strided` stays inside the buffer, and all that writes it borrows `self` for writing.
        unsafe { ArrayViewD::from_shape_ptr(shape, first) }
    }

    pub fn peek_mut<T: Real>(&mut self, field: FieldId) -> ArrayViewMutD<'_, T> {
        self.loans[field].was_written.store(true, Relaxed);
        let (shape, first) = self.strided(field, self.buffer(field));
        // SAFETY: `strided` stays inside the buffer and names no element twice, and `self` is borrowed for writing.
        unsafe { ArrayViewMutD::from_shape_ptr(shape, first) }
    }

    /// As [`State::peek`], and lends the field.
    pub fn view<T: Real>(&self, field: FieldId) -> ArrayViewD<'_, T> {
        self.loans[field].is_lent.store(true, Relaxed);
        self.peek(field)
    }

    pub fn view_mut<T: Real>(&mut self, field: FieldId) -> ArrayViewMutD<'_, T> {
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
}
