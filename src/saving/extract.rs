//! The values that a selection names, where they lie, with what a file says about them.

use ndarray::{ArrayD, ArrayViewD, ArrayViewMutD, CowArray, IxDyn, aview0};
use stencilc_compiler::program::{Dimension, Real};
use stencilc_files::pieces::copy;
use stencilc_files::save::{self, Format, Labels, Position, TIME};
use stencilc_files::target::zeros;
use stencilc_runtime::spread::ArrayPart;

use crate::program::shapes::rows_of;
use crate::saving::selection::{Cut, Selection};
use crate::saving::writing::{stacked_shape, whole};
use crate::{Error, Kind, Precision, Result, Simulation};

pub(crate) struct Extract<'a, T> {
    pub labels: Labels,
    /// One for each item of a list, and else just one.
    pub parts: Vec<ArrayPart<'a, T>>,
    pub is_list: bool,
}

impl<T: Real> Extract<'_, T> {
    pub fn shape(&self) -> Vec<usize> {
        stacked_shape(&self.parts, self.is_list)
    }

    pub fn described(&self) -> save::Array {
        save::Array {
            labels: self.labels.clone(),
            shape: self.shape(),
            precision: T::PRECISION,
        }
    }

    /// Whether none of the values that this process has is NaN or infinite.
    pub fn is_finite(&self) -> bool {
        let mut views = self.parts.iter().filter_map(|part| part.values.as_ref());
        views.all(|view| view.fold(true, |all, value| all & value.widen().is_finite()))
    }

    /// All the values, if this process has them and there is memory for a copy.
    pub fn to_owned(&self) -> Option<ArrayD<T>> {
        let shape = self.shape();
        stencilc_runtime::check_available(
            (shape.iter().product::<usize>() * size_of::<T>()) as f64,
        )
        .ok()?;
        let mut all = zeros(&shape).ok()?;
        let mut items: ArrayViewMutD<T> = all.view_mut();
        if !self.is_list {
            items.insert_axis_inplace(ndarray::Axis(0));
        }
        for (item, part) in items.outer_iter_mut().zip(&self.parts) {
            copy(item, part.values.as_ref()?.view());
        }
        Some(all)
    }

    /// `axis` does not count that of a list.
    fn cut(&mut self, axis: usize, cut: Cut) {
        let labelled = usize::from(self.is_list) + axis;
        match cut {
            Cut::At(at) => {
                self.labels.dimensions.remove(labelled);
                self.parts.iter_mut().for_each(|part| part.cut(axis, at));
            }
            Cut::Window { start, end, step } => {
                let (own, size) = (
                    &mut self.labels.dimensions[labelled],
                    self.parts[0].shape[axis] as u64,
                );
                let [start, end] = [start, end]
                    .map(|at| at.saturating_sub(own.first).div_ceil(own.step).min(size));
                let step = step.min(size.max(1));
                (own.first, own.step) = (own.first + start * own.step, own.step * step);
                self.parts.iter_mut().for_each(|part| {
                    part.window(axis, start as usize..end as usize, step as usize)
                });
            }
        }
    }

    fn keep_the_middle_plane(&mut self) {
        if std::mem::take(&mut self.is_list) {
            self.labels.dimensions.remove(0);
            self.parts = vec![self.parts.swap_remove(self.parts.len() / 2)];
        } else if self.parts[0].shape[0] > 0 {
            self.cut(0, Cut::At(self.parts[0].shape[0] / 2));
        }
    }
}

impl Simulation {
    /// Scalars and records of single numbers are always in double precision.
    pub(crate) fn precision_of(&self, selection: &Selection) -> Precision {
        match (selection.kind, selection.dimensions.len()) {
            (Kind::Scalar, _) | (Kind::Record, 1) => Precision::F64,
            _ => self.checked().precision(),
        }
    }

    /// `T` is [`Simulation::precision_of`] the selection. All ranks call this together.
    pub(crate) fn extract<T: Real, R>(
        &self,
        selection: &Selection,
        format: Format,
        then: impl FnOnce(Extract<T>) -> Result<R>,
    ) -> Result<R> {
        self.state.check_whole().map_err(Error::run)?;
        let rounded =
            |values: ArrayViewD<f64>| vec![(None, CowArray::from(values.mapv(T::round_from)))];
        let items: Vec<(_, CowArray<T, IxDyn>)> = match selection.kind {
            Kind::Scalar => rounded(aview0(&self.state.scalars()[selection.index]).into_dyn()),
            Kind::Record => rounded(self.record_view(selection.index)),
            kind => {
                let values = |id| match self.is_stored(id) {
                    true => Ok(CowArray::from(self.state.peek::<T>(id))),
                    false => self
                        .checked()
                        .agree(self.state.tabulate(id, self.step()).map_err(Error::run))
                        .map(CowArray::from),
                };
                self.checked()
                    .fields(kind, selection.index)
                    .ids
                    .map(|id| Ok((Some(id), values(id)?)))
                    .collect::<Result<_>>()?
            }
        };
        let parts = items.iter().map(|(id, item)| {
            id.map_or_else(|| whole(item.view()), |id| self.part(id, item.view()))
        });
        then(self.cut_out(selection, format, parts.collect()))
    }

    /// Takes the selection from `parts`, which have the shape of all that it names.
    pub(crate) fn cut_out<'a, T: Real>(
        &self,
        selection: &Selection,
        format: Format,
        parts: Vec<ArrayPart<'a, T>>,
    ) -> Extract<'a, T> {
        let mut extract = Extract {
            labels: self.labels(selection),
            parts,
            is_list: selection.kind == Kind::List,
        };
        selection
            .cuts
            .iter()
            .enumerate()
            .rev()
            .for_each(|(axis, &cut)| extract.cut(axis, cut));
        if format.is_picture() && extract.labels.dimensions.len() == 3 {
            extract.keep_the_middle_plane();
        }
        if let (Format::Segy, Some(&Dimension::Points(set)), &[_, count]) =
            (format, selection.dimensions.last(), &extract.shape()[..])
        {
            let axes = &self.checked().program().grid.names;
            let all = rows_of(self.state.points(set), axes.len());
            let kept = extract.labels.dimensions[1].coordinates(count);
            extract.labels.positions = kept
                .map(|point| Position::on_axes(axes, &all.row(point as usize).to_vec()))
                .collect();
        }
        extract
    }

    /// Before any cut.
    fn labels(&self, selection: &Selection) -> Labels {
        let (checked, is_record) = (self.checked(), selection.kind == Kind::Record);
        let items = (selection.kind == Kind::List)
            .then(|| save::Dimension::whole(&format!("{}_item", selection.name)));
        let own = selection
            .dimensions
            .iter()
            .map(|&own| save::Dimension::whole(checked.dimension_name(own)));
        let mut dimensions: Vec<_> = items.into_iter().chain(own).collect();
        if is_record {
            let every = checked.program().records[selection.index].every;
            let first = (self.first_step / every + 1).saturating_mul(every) - 1;
            dimensions[0] = save::Dimension {
                name: TIME.to_owned(),
                first,
                step: every,
            };
        }
        Labels {
            name: selection.name.to_owned(),
            dimensions,
            is_record,
            positions: Vec::new(),
        }
    }
}
