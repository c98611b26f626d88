//! What an array is read into.

use std::io::{self, ErrorKind};

use ndarray::{ArrayD, ArrayViewMutD, Axis};
use stencilc_compiler::program::Real;

/// One view, or one for each item of a list, which the array has along its first axis.
///
/// A view may be a box of the array, placed by its origin, so that each rank of a cluster reads its own part.
pub trait Target<T> {
    /// Where each view's box starts. It has no entry for the axis of a list.
    fn origin(&self) -> Vec<usize>;

    fn item(&mut self, at: usize) -> ArrayViewMutD<'_, T>;
}

impl<T> Target<T> for ArrayViewMutD<'_, T> {
    fn origin(&self) -> Vec<usize> {
        vec![0; self.ndim()]
    }

    fn item(&mut self, _: usize) -> ArrayViewMutD<'_, T> {
        self.view_mut()
    }
}

impl<T> Target<T> for &mut dyn Target<T> {
    fn origin(&self) -> Vec<usize> {
        (**self).origin()
    }

    fn item(&mut self, at: usize) -> ArrayViewMutD<'_, T> {
        (**self).item(at)
    }
}

/// An array whose shape comes from a file, and so may be too large.
pub fn zeros<T: Real>(shape: &[usize]) -> io::Result<ArrayD<T>> {
    let (mut values, count) = (Vec::new(), shape.iter().product());
    let no_memory = |_| {
        io::Error::new(
            ErrorKind::OutOfMemory,
            format!("there is no memory for {count} numbers"),
        )
    };
    values.try_reserve_exact(count).map_err(no_memory)?;
    values.resize(count, T::default());
    Ok(ArrayD::from_shape_vec(shape, values).expect("the count is the shape's"))
}

/// Visits each view with all the axes of an array of this `shape`, and with its origin.
pub(crate) fn for_each_box<T>(
    target: &mut dyn Target<T>,
    shape: &[usize],
    mut visit: impl FnMut(&[usize], ArrayViewMutD<T>) -> io::Result<()>,
) -> io::Result<()> {
    let origin = target.origin();
    if origin.len() == shape.len() {
        return visit(&origin, target.item(0));
    }
    (0..shape[0]).try_for_each(|at| {
        visit(
            &[&[at], &origin[..]].concat(),
            target.item(at).insert_axis(Axis(0)),
        )
    })
}

/// Gives `target` what it holds of one row of a matrix.
pub(crate) fn put_row<T: Real>(target: &mut dyn Target<T>, row: usize, values: &[T]) {
    let put = |mut out: ArrayViewMutD<T>, start: usize| {
        out.iter_mut()
            .zip(&values[start..])
            .for_each(|(out, value)| *out = *value);
    };
    match target.origin()[..] {
        [start] => put(target.item(row), start),
        [first, start] => {
            let rows = target.item(0);
            if let Some(at) = row
                .checked_sub(first)
                .filter(|&at| at < rows.len_of(Axis(0)))
            {
                put(rows.index_axis_move(Axis(0), at), start);
            }
        }
        _ => unreachable!("a matrix has two axes"),
    }
}

/// For a list whose `items` are interleaved in the file: `read` fills one box that has them all along its first axis.
pub(crate) fn through_copy<T: Real>(
    target: &mut dyn Target<T>,
    items: usize,
    read: impl FnOnce(&[usize], ArrayViewMutD<T>) -> io::Result<()>,
) -> io::Result<()> {
    let mut all = zeros(&[&[items], target.item(0).shape()].concat())?;
    read(&[&[0], &target.origin()[..]].concat(), all.view_mut())?;
    all.outer_iter()
        .enumerate()
        .for_each(|(at, values)| target.item(at).assign(&values));
    Ok(())
}
