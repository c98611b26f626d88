//! An array as writers see it, which need not be in memory all at once.

use std::io;

use ndarray::{ArrayView, ArrayView2, ArrayViewD, Axis, Dimension};

pub trait Slabs<T> {
    fn shape(&self) -> &[usize];

    /// Gives the array in C order, in pieces with all its axes. With two axes or more, a piece has whole rows.
    fn for_each_slab(&self, visit: &mut dyn FnMut(ArrayViewD<T>) -> io::Result<()>) -> io::Result<()>;
}

impl<T, D: Dimension> Slabs<T> for ArrayView<'_, T, D> {
    fn shape(&self) -> &[usize] {
        ndarray::LayoutRef::shape(self)
    }

    fn for_each_slab(&self, visit: &mut dyn FnMut(ArrayViewD<T>) -> io::Result<()>) -> io::Result<()> {
        visit(self.view().into_dyn())
    }
}

impl<T, S: Slabs<T> + ?Sized> Slabs<T> for &S {
    fn shape(&self) -> &[usize] {
        S::shape(self)
    }

    fn for_each_slab(&self, visit: &mut dyn FnMut(ArrayViewD<T>) -> io::Result<()>) -> io::Result<()> {
        S::for_each_slab(self, visit)
    }
}

/// At most two axes as a matrix, in which one axis is a column.
pub fn columns<T>(mut values: ArrayViewD<T>) -> ArrayView2<T> {
    while values.ndim() < 2 {
        values.insert_axis_inplace(Axis(values.ndim()));
    }
    values.into_dimensionality().expect("there are at most two axes")
}
