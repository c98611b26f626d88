//! Goes through the values of a buffer of any type.

use stencilc_compiler::program::ElementType;
use stencilc_compiler::region::{Region, X};
use stencilc_files::element::Stored;
use stencilc_files::with_stored;

use super::simulation::State;
use crate::storage::{Buffer, HOME};

/// So many points stay in L1 while they are looked at several times.
const PIECE: usize = 2048;

/// Some values of a buffer. Those of the shorter types are exact in f32.
#[derive(Clone, Copy)]
pub(super) enum Piece<'a> {
    Single(&'a [f32]),
    Double(&'a [f64]),
}

impl State {
    /// Visits a part of one of this state's buffers, in all layers. `part` is within [`Buffer::counted`].
    pub(super) fn for_each_piece(
        &self,
        buffer: &Buffer,
        part: Region,
        visit: &mut impl FnMut(Piece),
    ) {
        match buffer.layout.element {
            ElementType::F32 => {
                self.for_each_slice(buffer, part, |values| visit(Piece::Single(values)))
            }
            ElementType::F64 => {
                self.for_each_slice(buffer, part, |values| visit(Piece::Double(values)))
            }
            short => {
                let mut widened = Vec::new();
                with_stored!(short, T => self.for_each_slice::<T>(buffer, part, |values| {
                    widened.clear();
                    widened.extend(values.iter().map(|value| value.widened() as f32));
                    visit(Piece::Single(&widened))
                }))
            }
        }
    }

    fn for_each_slice<T: Stored>(
        &self,
        buffer: &Buffer,
        part: Region,
        mut visit: impl FnMut(&[T]),
    ) {
        assert_eq!(T::TYPE, buffer.layout.element);
        let mut visit_row = |first: *mut u8, count: usize| {
            // SAFETY: the row is in the buffer, and all that writes that borrows `self` for writing.
            let row = unsafe { std::slice::from_raw_parts(first.cast::<T>(), count) };
            row.chunks(PIECE).for_each(&mut visit)
        };
        if part.is_empty() {
            return;
        }
        // Each layer is then one value, and they follow each other.
        if !buffer.spec.axes.contains(&true) {
            return visit_row(buffer.data(), buffer.bytes / size_of::<T>());
        }
        for index in buffer.layers() {
            let layer = buffer.untyped_layer(HOME, index);
            for start in part.rows() {
                visit_row(layer.at(start), part.extent()[X] as usize);
            }
        }
    }
}
