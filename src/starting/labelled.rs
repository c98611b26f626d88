//! An array in memory, with the names that a file would give its axes and columns.

use ndarray::{ArrayView, ArrayViewD, Axis, CowArray, IxDyn};
use stencilc_files::destination::Destination;
use stencilc_files::element::Stored;
use stencilc_files::fit::{Fit, Wanted, mismatch};
use stencilc_files::load::Headed;

use crate::options::element::sealed::{AnyView, Erasable};
use crate::options::element::with_view;
use crate::{Error, Result, Storable};

/// An array whose axes have names, as those of a NetCDF variable do, or whose columns have headings, as those of a
/// table do. It loads as that file would.
///
/// ```
/// use stencilc::ndarray::array;
///
/// let columns = array![[1.0, 3.0], [2.0, 4.0]];
/// let mut inputs = stencilc::Inputs::new();
/// inputs.set_labelled("u", stencilc::Labelled::new(columns.view()).axes(["x", "y"]));
/// let sim = stencilc::compile("grid y = 2, x = 2  field u  step { }", &Default::default())?.start_with(inputs)?;
/// assert_eq!(sim.to_vec::<f64>("u")?, [1.0, 2.0, 3.0, 4.0]);
/// # Ok::<(), stencilc::Error>(())
/// ```
#[derive(Clone)]
pub struct Labelled<'a> {
    values: AnyView<'a>,
    /// A name for each axis, or none at all.
    axes: Vec<String>,
    /// A heading for each column, or none at all.
    headings: Vec<String>,
}

fn refusal(cause: impl std::fmt::Display) -> Error {
    Error::argument(format!("cannot load the array: {cause}"))
}

impl<'a> Labelled<'a> {
    /// With no names yet.
    pub fn new<T: Storable, D: ndarray::Dimension>(values: ArrayView<'a, T, D>) -> Self {
        Labelled {
            values: T::erase(values.into_dyn()),
            axes: Vec::new(),
            headings: Vec::new(),
        }
    }

    /// Names each axis. An empty name says nothing.
    pub fn axes(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.axes = names.into_iter().map(Into::into).collect();
        self
    }

    /// Gives each column of a matrix a heading.
    pub fn headings(mut self, headings: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.headings = headings.into_iter().map(Into::into).collect();
        self
    }

    /// The same, borrowed from this one.
    pub(crate) fn view(&self) -> Labelled<'_> {
        Labelled {
            values: with_view!(&self.values, values => Erasable::erase(values.view())),
            axes: self.axes.clone(),
            headings: self.headings.clone(),
        }
    }

    fn shape(&self) -> &[usize] {
        with_view!(&self.values, values => values.shape())
    }

    /// The columns that the headings pick, unless those are all of them in their order.
    fn columns(&self, wanted: &Wanted) -> Result<Option<Vec<usize>>> {
        if self.headings.is_empty() {
            return Ok(None);
        }
        let all: Vec<usize> = (0..self.headings.len()).collect();
        let rows = match *self.shape() {
            [rows, columns] if columns == all.len() => rows,
            _ => {
                return Err(refusal(format!(
                    "it is not a matrix with a column for each of {} headings",
                    all.len()
                )));
            }
        };
        let table = Headed {
            headers: std::slice::from_ref(&self.headings),
            columns: all.clone(),
            rows,
        };
        let columns = table.choose(wanted).map_err(refusal)?;
        Ok((columns != all).then_some(columns))
    }

    pub(crate) fn fit(&self, wanted: &Wanted) -> Result<Fit> {
        let mut shape = self.shape().to_vec();
        if !self.axes.is_empty() && self.axes.len() != shape.len() {
            return Err(refusal(format!(
                "it has {} axes, but {} names for them",
                shape.len(),
                self.axes.len()
            )));
        }
        if let Some(columns) = self.columns(wanted)? {
            shape[1] = columns.len();
        }
        Fit::find(&shape, &self.axes, wanted).ok_or_else(|| {
            let mut cause = mismatch(wanted.name, &shape, &self.axes, &wanted.axes);
            if Fit::find(&shape, &self.axes, &wanted.turned()).is_some() {
                cause += "; its transpose would fit";
            }
            refusal(cause)
        })
    }

    pub(crate) fn copy_to<T: Stored>(
        &self,
        wanted: &Wanted,
        destination: &mut dyn Destination<T>,
    ) -> Result<()> {
        let fit = self.fit(wanted)?;
        let columns = self.columns(wanted)?;
        let copied = with_view!(&self.values, values => fit.copy(picked(values.view(), columns).view(), destination));
        copied.map_err(Error::run)
    }
}

fn picked<T: Clone>(
    values: ArrayViewD<'_, T>,
    columns: Option<Vec<usize>>,
) -> CowArray<'_, T, IxDyn> {
    match columns {
        Some(columns) => CowArray::from(values.select(Axis(1), &columns)),
        None => CowArray::from(values),
    }
}
