//! An array as writers see it, which need not be in memory all at once.

use std::io;

use ndarray::{Array2, ArrayView, ArrayView2, ArrayViewD, Axis, Dimension};

pub trait Slabs<T> {
    fn shape(&self) -> &[usize];

    /// Gives the array in C order, in slabs: pieces with all its axes. With two axes or more, a slab has whole rows.
    fn for_each_slab(
        &self,
        visit: &mut dyn FnMut(ArrayViewD<T>) -> io::Result<()>,
    ) -> io::Result<()>;
}

impl<T, D: Dimension> Slabs<T> for ArrayView<'_, T, D> {
    fn shape(&self) -> &[usize] {
        ndarray::LayoutRef::shape(self)
    }

    fn for_each_slab(
        &self,
        visit: &mut dyn FnMut(ArrayViewD<T>) -> io::Result<()>,
    ) -> io::Result<()> {
        visit(self.view().into_dyn())
    }
}

impl<T, S: Slabs<T> + ?Sized> Slabs<T> for &S {
    fn shape(&self) -> &[usize] {
        S::shape(self)
    }

    fn for_each_slab(
        &self,
        visit: &mut dyn FnMut(ArrayViewD<T>) -> io::Result<()>,
    ) -> io::Result<()> {
        S::for_each_slab(self, visit)
    }
}

/// The items of a list as one array, with one more axis first; or else one array as it is.
pub struct Stacked<'a, T> {
    shape: Vec<usize>,
    items: &'a [&'a dyn Slabs<T>],
}

impl<'a, T> Stacked<'a, T> {
    /// There is at least one item, and all have one shape.
    pub fn new(items: &'a [&'a dyn Slabs<T>], is_list: bool) -> Self {
        let mut shape = items[0].shape().to_vec();
        if is_list {
            shape.insert(0, items.len());
        }
        Stacked { shape, items }
    }
}

impl<T: Clone> Slabs<T> for Stacked<'_, T> {
    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn for_each_slab(
        &self,
        visit: &mut dyn FnMut(ArrayViewD<T>) -> io::Result<()>,
    ) -> io::Result<()> {
        for &item in self.items {
            let axes = item.shape().len();
            if axes == self.shape.len() {
                item.for_each_slab(visit)?;
            } else if axes == 1 {
                // The item becomes a row, which must be whole.
                visit(matrix(item)?.t().into_dyn())?;
            } else {
                item.for_each_slab(&mut |slab| visit(slab.insert_axis(Axis(0))))?;
            }
        }
        Ok(())
    }
}

/// Copies an array of at most two axes. One of a single axis becomes a column.
pub fn matrix<T: Clone>(values: &dyn Slabs<T>) -> io::Result<Array2<T>> {
    let mut all = Vec::new();
    values.for_each_slab(&mut |slab| {
        all.extend(slab.iter().cloned());
        Ok(())
    })?;
    let shape = [0, 1].map(|axis| values.shape().get(axis).copied().unwrap_or(1));
    Ok(Array2::from_shape_vec(shape, all).expect("the axes were counted"))
}

/// Views an array of at most two axes as a matrix. One of a single axis becomes a column.
pub fn columns<T>(mut values: ArrayViewD<T>) -> ArrayView2<T> {
    while values.ndim() < 2 {
        values.insert_axis_inplace(Axis(values.ndim()));
    }
    values
        .into_dimensionality()
        .expect("there are at most two axes")
}
