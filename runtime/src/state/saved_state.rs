//! A copy of what steps change, from which a run can be done again.

use cranelift_entity::EntityRef;
use stencilc_compiler::program::FieldId;

use super::simulation::State;

/// It fits any state of the same compiled program. Records are left out, since no step reads them.
#[derive(Default)]
pub struct SavedState {
    /// The `t` of the next step.
    pub step: u64,
    /// Each field that was saved, with the bytes of its buffer.
    fields: Vec<(FieldId, Vec<u8>)>,
    scalars: Vec<f64>,
}

impl State {
    /// The size of a copy of these fields.
    pub fn bytes_of(&self, fields: &[FieldId]) -> usize {
        let bytes = |&field: &FieldId| self.site.first_buffer(field).bytes;
        fields.iter().map(bytes).sum()
    }

    /// Copies these fields and the scalars, into the memory that `saved` has already if that is enough.
    pub fn save_into(&self, fields: &[FieldId], saved: &mut SavedState) {
        saved.step = self.step;
        self.scalars().clone_into(&mut saved.scalars);
        saved
            .fields
            .resize_with(fields.len(), || (FieldId::new(0), Vec::new()));
        for (&field, (saved_field, bytes)) in fields.iter().zip(&mut saved.fields) {
            let buffer = self.buffer(field);
            *saved_field = field;
            // SAFETY: the buffer has so many bytes, and all that writes it borrows `self` for writing.
            let present = unsafe { std::slice::from_raw_parts(buffer.data(), buffer.bytes) };
            present.clone_into(bytes);
        }
    }

    /// Goes back to a copy, even from a step that was left half done.
    pub fn go_back_to(&mut self, saved: &SavedState) {
        for (field, bytes) in &saved.fields {
            let buffer = self.buffer(*field);
            assert_eq!(
                buffer.bytes,
                bytes.len(),
                "the copy is of the same compiled program"
            );
            // SAFETY: the sizes agree, any bytes are numbers, and `self` is borrowed for writing.
            unsafe {
                buffer
                    .data()
                    .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
            };
            *self.loans[*field].was_written.get_mut() = true;
        }
        self.scalars_mut().copy_from_slice(&saved.scalars);
        self.step = saved.step;
        self.is_half_done = false;
    }
}
