//! What an array is read into.

use std::io::{self, ErrorKind};

use ndarray::{ArrayD, ArrayViewMutD, Axis};

use crate::element::Stored;

/// One view, or one for each item of a list, which the array has along its first axis.
///
/// A view may be a box of the array, placed by its origin, so that each rank of a cluster reads its own part.
pub trait Destination<T> {
    /// Where each view's box starts. It has no entry for the axis of a list.
    fn origin(&self) -> Vec<usize>;

    /// The view of an item of a list. The only view of anything else is item 0.
    fn item(&mut self, at: usize) -> ArrayViewMutD<'_, T>;
}

impl<T> Destination<T> for ArrayViewMutD<'_, T> {
    fn origin(&self) -> Vec<usize> {
        vec![0; self.ndim()]
    }

    fn item(&mut self, _: usize) -> ArrayViewMutD<'_, T> {
        self.view_mut()
    }
}

impl<T> Destination<T> for &mut dyn Destination<T> {
    fn origin(&self) -> Vec<usize> {
        (**self).origin()
    }

    fn item(&mut self, at: usize) -> ArrayViewMutD<'_, T> {
        (**self).item(at)
    }
}

/// An array whose shape comes from a file, and so may be too large.
pub fn zeros<T: Clone + Default>(shape: &[usize]) -> io::Result<ArrayD<T>> {
    let count = shape.iter().product();
    let mut values = Vec::new();
    if values.try_reserve_exact(count).is_err() {
        let message = format!("there is no memory for {count} numbers");
        return Err(io::Error::new(ErrorKind::OutOfMemory, message));
    }
    values.resize(count, T::default());
    Ok(ArrayD::from_shape_vec(shape, values).expect("the count is the shape's"))
}

/// Fills a box of an array, given where that starts.
type FillBox<'a, T> = dyn FnMut(&[usize], ArrayViewMutD<T>) -> io::Result<()> + 'a;

/// Visits each view as a box of an array of this `shape`. An item of a list gets a first axis of size 1.
pub(crate) fn for_each_box<T>(
    destination: &mut dyn Destination<T>,
    shape: &[usize],
    fill: &mut FillBox<T>,
) -> io::Result<()> {
    let mut origin = destination.origin();
    let is_list = origin.len() != shape.len();
    if !is_list {
        return fill(&origin, destination.item(0));
    }
    origin.insert(0, 0);
    for at in 0..shape[0] {
        origin[0] = at;
        fill(&origin, destination.item(at).insert_axis(Axis(0)))?;
    }
    Ok(())
}

/// Gives `destination` what it holds of one row of a matrix.
pub(crate) fn put_row<T: Stored>(destination: &mut dyn Destination<T>, row: usize, values: &[T]) {
    let (mut held, first_column) = match destination.origin()[..] {
        // Each row is an item of a list.
        [first_column] => (destination.item(row), first_column),
        [first_row, first_column] => {
            let rows = destination.item(0);
            if !(first_row..first_row + rows.len_of(Axis(0))).contains(&row) {
                return;
            }
            (rows.index_axis_move(Axis(0), row - first_row), first_column)
        }
        _ => unreachable!("a matrix has two axes"),
    };
    for (out, &value) in held.iter_mut().zip(&values[first_column..]) {
        *out = value;
    }
}

/// For a list whose `items` are interleaved in the file: `fill` gets one box that has them all along its first axis.
pub(crate) fn through_copy<T: Stored>(
    destination: &mut dyn Destination<T>,
    items: usize,
    fill: &mut FillBox<T>,
) -> io::Result<()> {
    let mut all = zeros(&[&[items], destination.item(0).shape()].concat())?;
    let mut origin = destination.origin();
    origin.insert(0, 0);
    fill(&origin, all.view_mut())?;
    for (at, values) in all.outer_iter().enumerate() {
        destination.item(at).assign(&values);
    }
    Ok(())
}
