//! Joins the two parts of a complex array, for the formats that have complex numbers.

use ndarray::{ArrayD, Axis};
use stencilc_files::destination::zeros;
use stencilc_files::element::Stored;
use stencilc_files::pieces::copy;
use stencilc_runtime::cluster::spread::ArrayPart;

use super::extract::Extract;
use crate::{Error, Result, Simulation};

impl Simulation {
    /// Lends `then` a copy of this process's values, as one array. All ranks call this together.
    pub(crate) fn join_parts<T: Stored, R>(
        &self,
        real: Extract<T>,
        imaginary: Extract<T>,
        then: impl FnOnce(Extract<T>) -> Result<R>,
    ) -> Result<R> {
        let shape = real.shape();
        if shape != imaginary.shape() {
            let name = &real.labels.name;
            let cause = format!(
                "cannot save `{name}`: its parts have different numbers of rows; save each alone"
            );
            return Err(Error::argument(cause));
        }
        let copies = real.parts.iter().zip(&imaginary.parts);
        let copies: Result<Vec<_>> = copies
            .map(|(real, imaginary)| interleaved(real, imaginary))
            .collect();
        let copies = self.checked().agree(copies)?;
        let mut parts = Vec::new();
        for (part, values) in real.parts.iter().zip(&copies) {
            parts.push(ArrayPart {
                shape: with_rows_doubled(&part.shape, 1),
                origin: with_rows_doubled(&part.origin, 0),
                values: values.as_ref().map(|values| values.view()),
            });
        }
        then(Extract {
            labels: real.labels,
            parts,
            is_list: real.is_list,
            complex_shape: Some(shape),
        })
    }
}

/// Counts along the last axis in parts instead of in numbers. One number alone gets an axis, with the count `absent`.
fn with_rows_doubled(counts: &[usize], absent: usize) -> Vec<usize> {
    let mut doubled = counts.to_vec();
    let last = doubled.pop().unwrap_or(absent);
    doubled.push(2 * last);
    doubled
}

/// Rows in which the two parts take turns. `None` if this process has no values.
fn interleaved<T: Stored>(
    real: &ArrayPart<T>,
    imaginary: &ArrayPart<T>,
) -> Result<Option<ArrayD<T>>> {
    let (Some(real), Some(imaginary)) = (&real.values, &imaginary.values) else {
        return Ok(None);
    };
    stencilc_runtime::check_available((2 * real.len() * size_of::<T>()) as f64)
        .map_err(Error::run)?;
    let mut pairs = zeros(&[real.shape(), &[2]].concat()).map_err(Error::run)?;
    for (to, from) in pairs
        .axis_iter_mut(Axis(real.ndim()))
        .zip([real, imaginary])
    {
        copy(to, from.view());
    }
    let rows = pairs.into_shape_with_order(with_rows_doubled(real.shape(), 1));
    Ok(Some(rows.expect("the pairs are in C order")))
}
