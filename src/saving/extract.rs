//! The values that a selection names, where they lie, with what a file says about them.

use ndarray::{ArrayD, ArrayViewD, Axis, CowArray, IxDyn, aview0};
use stencilc_compiler::program::{Dimension, ElementType, FieldId, Part};
use stencilc_files::destination::zeros;
use stencilc_files::element::Stored;
use stencilc_files::pieces::copy;
use stencilc_files::save::{self, Format, Labels, Position, TIME};
use stencilc_runtime::spread::ArrayPart;

use crate::program::shapes::rows_of;
use crate::saving::selection::{Cut, Selection};

use crate::{Error, Kind, Precision, Result, Simulation};

pub(crate) struct Extract<'a, T> {
    pub labels: Labels,
    /// One for each item of a list, and else just one.
    pub parts: Vec<ArrayPart<'a, T>>,
    pub is_list: bool,
    /// The shape of a complex array. The rows of `parts` then have real and imaginary parts in turn.
    pub complex_shape: Option<Vec<usize>>,
}

/// An array that every rank has all of.
pub(crate) fn whole<T>(values: ArrayViewD<T>) -> ArrayPart<T> {
    ArrayPart {
        shape: ndarray::LayoutRef::shape(&values).to_vec(),
        origin: vec![0; values.ndim()],
        values: Some(values),
    }
}

impl<T: Stored> Extract<'_, T> {
    pub fn described(&self) -> save::ArrayDescription {
        save::ArrayDescription {
            labels: self.labels.clone(),
            shape: self.shape(),
            element: T::TYPE,
            is_complex: self.complex_shape.is_some(),
        }
    }

    /// Whether none of the values that this process has is NaN or infinite.
    pub fn is_finite(&self) -> bool {
        let mut views = self.parts.iter().filter_map(|part| part.values.as_ref());
        // A fold with no early exit vectorises.
        views.all(|view| view.fold(true, |all, value| all & value.widened().is_finite()))
    }

    /// All the values, if this process has them and there is memory for a copy.
    pub fn to_owned(&self) -> Option<ArrayD<T>> {
        let shape = self.shape();
        let bytes = shape.iter().product::<usize>() * size_of::<T>();
        stencilc_runtime::check_available(bytes as f64).ok()?;
        let mut all = zeros(&shape).ok()?;
        let mut items = all.view_mut();
        if !self.is_list {
            items.insert_axis_inplace(Axis(0));
        }
        for (item, part) in items.outer_iter_mut().zip(&self.parts) {
            copy(item, part.values.as_ref()?.view());
        }
        Some(all)
    }
}

impl<T> Extract<'_, T> {
    pub fn shape(&self) -> Vec<usize> {
        if let Some(shape) = &self.complex_shape {
            return shape.clone();
        }
        let mut shape = self.parts[0].shape.clone();
        if self.is_list {
            shape.insert(0, self.parts.len());
        }
        shape
    }

    /// `axis` does not count that of a list of fields.
    fn cut(&mut self, axis: usize, cut: Cut) {
        let labelled_axis = usize::from(self.is_list) + axis;
        match cut {
            Cut::At(at) => {
                self.labels.dimensions.remove(labelled_axis);
                for part in &mut self.parts {
                    part.cut(axis, at);
                }
            }
            Cut::Window { start, end, step } => {
                let dimension = &mut self.labels.dimensions[labelled_axis];
                let size = self.parts[0].shape[axis] as u64;
                // A window is in coordinates, and those of a record's rows need not be 0, 1, 2.
                let index_at = |coordinate: u64| {
                    coordinate
                        .saturating_sub(dimension.first)
                        .div_ceil(dimension.step)
                        .min(size)
                };
                let start = index_at(start);
                let end = index_at(end);
                let step = step.min(size.max(1));
                dimension.first += start * dimension.step;
                dimension.step *= step;
                for part in &mut self.parts {
                    part.window(axis, start as usize..end as usize, step as usize);
                }
            }
        }
    }

    /// Of a list, that is the middle item.
    fn keep_the_middle_plane(&mut self) {
        if self.is_list {
            self.is_list = false;
            self.labels.dimensions.remove(0);
            self.parts = vec![self.parts.swap_remove(self.parts.len() / 2)];
        } else if self.parts[0].shape[0] > 0 {
            self.cut(0, Cut::At(self.parts[0].shape[0] / 2));
        }
    }
}

impl Simulation {
    pub(crate) fn precision_of(&self, selection: &Selection) -> Precision {
        self.checked().precision_at(selection.kind, selection.index)
    }

    pub(crate) fn element_of(&self, selection: &Selection) -> ElementType {
        self.checked().element_at(selection.kind, selection.index)
    }

    /// Lends the selected values to `then`. `T` is [`Simulation::element_of`] the selection. All ranks call this
    /// together.
    pub(crate) fn extract<T: Stored, R>(
        &self,
        selection: &Selection,
        format: Format,
        then: impl FnOnce(Extract<T>) -> Result<R>,
    ) -> Result<R> {
        self.extract_part(selection, format, |real| match &selection.imaginary {
            Some(imaginary) => self.extract_part(imaginary, format, |imaginary| {
                self.join_parts(real, imaginary, then)
            }),
            None => then(real),
        })
    }

    /// As [`Simulation::extract`], without any imaginary part, and so without a copy.
    pub(crate) fn extract_part<T: Stored, R>(
        &self,
        selection: &Selection,
        format: Format,
        then: impl FnOnce(Extract<T>) -> Result<R>,
    ) -> Result<R> {
        let items = self.items_of::<T>(selection)?;
        then(self.cut_out(selection, format, self.parts_of(&items)))
    }

    /// All that the selection names, before any cut.
    fn items_of<T: Stored>(&self, selection: &Selection) -> Result<Vec<UncutItem<'_, T>>> {
        self.state.check_whole().map_err(Error::run)?;
        let rounded = |values: ArrayViewD<f64>| {
            let values = CowArray::from(values.mapv(T::rounded));
            Ok(vec![UncutItem {
                field: None,
                values,
            }])
        };
        match selection.kind {
            Kind::Scalar => {
                return rounded(aview0(&self.state.scalars()[selection.index]).into_dyn());
            }
            Kind::Record => return rounded(self.record_view(selection.index)),
            _ => {}
        }
        let mut items = Vec::new();
        for field in self.checked().fields(selection.kind, selection.index).ids {
            let values = if self.is_stored(field) {
                CowArray::from(self.state.peek::<T>(field))
            } else {
                let table = self.state.tabulate(field, self.step());
                let table = table.map_err(|cause| self.checked().run_failure(cause));
                CowArray::from(self.checked().agree(table)?)
            };
            items.push(UncutItem {
                field: Some(field),
                values,
            });
        }
        Ok(items)
    }

    fn parts_of<'a, T>(&self, items: &'a [UncutItem<T>]) -> Vec<ArrayPart<'a, T>> {
        let mut parts = Vec::new();
        for item in items {
            parts.push(match item.field {
                Some(field) => self.part(field, item.values.view()),
                None => whole(item.values.view()),
            });
        }
        parts
    }

    /// Takes the selection from `parts`, which have the shape of all that it names.
    pub(crate) fn cut_out<'a, T>(
        &self,
        selection: &Selection,
        format: Format,
        parts: Vec<ArrayPart<'a, T>>,
    ) -> Extract<'a, T> {
        let mut extract = Extract {
            labels: self.labels(selection),
            parts,
            is_list: selection.kind == Kind::List,
            complex_shape: None,
        };
        // From the last axis, since a cut may remove its own.
        for (axis, &cut) in selection.cuts.iter().enumerate().rev() {
            // A record is one array, so its items are an axis of that.
            let is_after_items =
                !extract.is_list && selection.item_axis.is_some_and(|items| items <= axis);
            extract.cut(axis + usize::from(is_after_items), cut);
        }
        if format.is_picture() && extract.labels.dimensions.len() == 3 {
            extract.keep_the_middle_plane();
        }
        if format == Format::Segy {
            extract.labels.positions =
                self.trace_positions(selection, &extract.labels, &extract.shape());
        }
        extract
    }

    /// Where each column of a matrix was recorded. Empty unless its columns are points.
    fn trace_positions(
        &self,
        selection: &Selection,
        labels: &Labels,
        shape: &[usize],
    ) -> Vec<Position> {
        let (Some(&Dimension::Points(set)), &[_, columns]) = (selection.dimensions.last(), shape)
        else {
            return Vec::new();
        };
        let axes = &self.checked().program().grid.names;
        let all = rows_of(self.state.points(set), axes.len());
        let mut positions = Vec::new();
        for point in labels.dimensions[1].coordinates(columns) {
            positions.push(Position::on_axes(axes, &all.row(point as usize).to_vec()));
        }
        positions
    }

    /// Before any cut.
    fn labels(&self, selection: &Selection) -> Labels {
        let checked = self.checked();
        let mut dimensions = Vec::new();

        for (&dimension, &first) in selection
            .dimensions
            .iter()
            .zip(&selection.first_coordinates)
        {
            dimensions.push(save::Dimension {
                first,
                ..save::Dimension::whole(checked.dimension_name(dimension))
            });
        }
        if let Some(at) = selection.item_axis {
            let (name, _) = Part::split(selection.name);
            dimensions.insert(at, save::Dimension::whole(&format!("{name}_item")));
        }
        let is_record = selection.kind == Kind::Record;
        if is_record {
            // With `every 10`, rows are taken at t = 9, 19, 29 and so on.
            let every = checked.program().records[selection.index].every;
            let first = (self.first_step / every + 1).saturating_mul(every) - 1;
            dimensions[0] = save::Dimension {
                name: TIME.to_owned(),
                first,
                step: every,
            };
        }
        Labels {
            name: selection.array_name().to_owned(),
            dimensions,
            is_record,
            positions: Vec::new(),
        }
    }
}

/// This process's values of a field, a scalar or a record.
struct UncutItem<'a, T> {
    /// `None` for a scalar or a record, which every rank has all of.
    field: Option<FieldId>,
    values: CowArray<'a, T, IxDyn>,
}
