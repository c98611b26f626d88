//! Copies parts of a state to the stack and back, and into the state of a derived program.

use stencilc_compiler::program::{Declared, FieldId};

use super::stack::{Size, Stack};
use crate::state::State;

/// Less than this is copied sooner than the other workers wake.
const LEAST_SHARED_BYTES: usize = 1 << 18;

/// A state on the stack.
pub struct Stored {
    pub step: u64,
    /// The top of the stack before it.
    pub below: Size,
    fields: Vec<(FieldId, *mut u8)>,
    scalars: Vec<f64>,
}

impl State {
    pub(super) fn size_of(&self, field: FieldId) -> Size {
        let compiled = self.compiled();
        let bytes = compiled.program.fields[field].region().volume()
            * compiled.program.precision.bytes() as f64;
        Size::new(
            (bytes / compiled.main().plan.ranks() as f64).ceil(),
            self.buffer(field).bytes,
        )
    }

    /// # Safety
    /// Both are the starts of `bytes` bytes that are apart, and that nothing else uses meanwhile.
    unsafe fn copy_bytes(&self, from: *const u8, to: *mut u8, bytes: usize) {
        let (mut thread_pool, [from, to]) = (
            self.thread_pool(),
            [from, to.cast_const()].map(<*const u8>::expose_provenance),
        );
        let workers = if bytes < LEAST_SHARED_BYTES {
            1
        } else {
            thread_pool.size()
        };
        thread_pool.run(workers, &|member| {
            let (start, end) = (
                bytes * member.index / member.count,
                bytes * (member.index + 1) / member.count,
            );
            let to = std::ptr::with_exposed_provenance_mut::<u8>(to + start);
            // SAFETY: the caller's promise, and these bytes are this worker's alone.
            unsafe {
                to.copy_from_nonoverlapping(
                    std::ptr::with_exposed_provenance(from + start),
                    end - start,
                )
            };
        });
    }

    pub(super) fn store(&self, fields: &[FieldId], stack: &mut Stack) -> Stored {
        let below = stack.top;
        let store = |&field: &FieldId| {
            let (buffer, copy) = (
                self.buffer(field),
                stack
                    .push(self.size_of(field))
                    .expect("the timetable left room"),
            );
            // SAFETY: the stack has just given out this much, and no step runs.
            unsafe { self.copy_bytes(buffer.data(), copy, buffer.bytes) };
            (field, copy)
        };
        Stored {
            step: self.step,
            below,
            fields: fields.iter().map(store).collect(),
            scalars: self.scalars().to_vec(),
        }
    }

    /// `stored` is of this state, and still on the stack.
    pub(super) fn restore(&mut self, stored: &Stored) {
        for &(field, copy) in &stored.fields {
            // SAFETY: all buffers that a field can be in have one size, and `self` is borrowed for writing.
            unsafe { self.copy_bytes(copy, self.buffer(field).data(), self.buffer(field).bytes) };
            *self.loans[field].was_written.get_mut() = true;
        }
        self.scalars_mut().copy_from_slice(&stored.scalars);
        self.step = stored.step;
    }

    /// Copies the first of each pair from `other` to the second here. The two programs were compiled together.
    pub(super) fn copy_from(
        &mut self,
        other: &State,
        pairs: impl IntoIterator<Item = [Declared; 2]>,
    ) {
        for pair in pairs {
            match pair {
                [Declared::Scalar(from), Declared::Scalar(to)] => {
                    self.scalars_mut()[to] = other.scalars()[from]
                }
                [Declared::Field(from), Declared::Field(to)] => {
                    let (source, target) = (other.buffer(from), self.buffer(to));
                    assert!(
                        source.bytes == target.bytes && source.layout == target.layout,
                        "the layouts are shared"
                    );
                    // SAFETY: the buffers are alike and of two states, of which this one is borrowed for writing.
                    unsafe {
                        self.copy_bytes(source.data(), target.data(), target.bytes);
                        self.site.executable.ghosts[target.spec.class].fill_constants(target);
                    }
                    *self.loans[to].was_written.get_mut() = true;
                }
                _ => unreachable!("a field is not paired with a scalar"),
            }
        }
    }
}
