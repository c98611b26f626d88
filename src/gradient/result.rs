//! A gradient, and how to get at it.

use std::any::Any;
use std::fmt;
use std::path::Path;

use ndarray::{ArrayD, Axis, arr0};
use stencilc_compiler::program::{Declared, Real};
use stencilc_runtime::reversal::Derivative;
use stencilc_runtime::spread::ArrayPart;
use stencilc_runtime::with_standard_arithmetic;

use crate::saving::writing::whole;
use crate::{Element, Error, Kind, Precision, Report, Result, SaveOptions, Simulation};

/// An objective and its derivatives, from [`Program::gradient`](crate::Program::gradient).
#[non_exhaustive]
pub struct Gradient {
    /// The value of the objective.
    pub objective: f64,
    /// Of the forward run, but with the times of both directions.
    pub report: Report,
    /// The steps that were done again, because the memory did not hold all that the backward run needs.
    pub recomputed_steps: u64,
    /// Its values are spent. It knows the names and the shapes, and writes the files.
    pub(super) sim: Simulation,
    pub(super) by: Vec<Declared>,
    /// A `Vec<Derivative<T>>` in the program's precision, with one for each of `by`.
    pub(super) derivatives: Box<dyn Any + Send + Sync>,
}

fn part_of<T>(derivative: &Derivative<T>) -> Option<ArrayPart<'_, T>> {
    let Derivative::Field {
        shape,
        origin,
        values,
    } = derivative
    else {
        return None;
    };
    Some(ArrayPart {
        shape: shape.clone(),
        origin: origin.clone(),
        values: Some(values.view()),
    })
}

impl Gradient {
    /// Also tells whether `name` is a list.
    fn parts<T: Real>(&self, name: &str) -> Result<(Vec<&Derivative<T>>, bool)> {
        let (checked, asked) = (self.sim.checked(), Precision::of(T::PRECISION));
        let named = checked.start_named(name)?;
        let all: &Vec<Derivative<T>> = (self.derivatives.downcast_ref()).ok_or_else(|| {
            Error::argument(format!(
                "`{name}` holds {}, not {asked}",
                checked.precision()
            ))
        })?;
        let part = |own| Some(&all[self.by.iter().position(|asked| asked == own)?]);
        let parts = named.parts.iter().map(part).collect::<Option<_>>();
        Ok((
            parts.ok_or_else(|| {
                Error::argument(format!("the derivative by `{name}` was not asked for"))
            })?,
            named.is_list,
        ))
    }

    /// The derivative by the start values of a field or a table, or of a list, which has one more axis first.
    ///
    /// `T` must be the program's precision. A table that is computed over `t` has a row for each `t` up to the last.
    pub fn field<T: Element>(&self, name: &str) -> Result<ArrayD<T>> {
        self.sim
            .checked()
            .find_fields(name, &[Kind::Field, Kind::List])?;
        let (parts, is_list) = self.parts::<T>(name)?;
        let items: Vec<_> = parts
            .into_iter()
            .filter_map(|own| part_of(own)?.values)
            .collect();
        Ok(if is_list {
            ndarray::stack(Axis(0), &items).expect("the items are alike")
        } else {
            items[0].to_owned()
        })
    }

    /// The derivative by the start value of a scalar.
    pub fn scalar(&self, name: &str) -> Result<f64> {
        self.sim.checked().find(name, &[Kind::Scalar])?;
        with_element!(self.sim.checked().precision(), T => match self.parts::<T>(name)?.0[..] {
            [&Derivative::Scalar(value)] => Ok(value),
            _ => unreachable!("a scalar has one number"),
        })
    }

    /// Writes a derivative as [`Simulation::save_with`] writes what it is by.
    pub fn save(&self, what: &str, path: impl AsRef<Path>, options: &SaveOptions) -> Result<()> {
        with_standard_arithmetic(|| {
            let (path, style) = (path.as_ref(), options.style()?);
            let (selection, format) = self.sim.checked().output(what, path)?;
            if selection.kind == Kind::Scalar {
                let value = arr0(self.scalar(selection.name)?).into_dyn();
                return self.sim.write(
                    &self
                        .sim
                        .cut_out(&selection, format, vec![whole(value.view())]),
                    path,
                    format,
                    style,
                );
            }
            with_element!(self.sim.checked().precision(), T => {
                let parts = self.parts::<T>(selection.name)?.0.into_iter().filter_map(part_of).collect();
                self.sim.write(&self.sim.cut_out(&selection, format, parts), path, format, style)
            })
        })
    }

    /// Whether no derivative on this process is NaN or infinite.
    pub fn is_finite(&self) -> bool {
        with_standard_arithmetic(|| (0..self.by.len()).all(|place| self.is_finite_at(place)))
    }

    /// The first start value by which the derivative is NaN or infinite, on any rank. All ranks call this together.
    pub(super) fn first_not_finite(&self) -> Option<Declared> {
        let ranks = self.sim.checked().ranks();
        let is_not_finite = |&place: &usize| {
            let here = !self.is_finite_at(place);
            ranks.map_or(here, |ranks| ranks.any([here])[0])
        };
        (0..self.by.len())
            .find(is_not_finite)
            .map(|place| self.by[place])
    }

    fn is_finite_at(&self, place: usize) -> bool {
        with_element!(self.sim.checked().precision(), T => match &self.all::<T>()[place] {
            Derivative::Scalar(value) => value.is_finite(),
            Derivative::Field { values, .. } => values.fold(true, |all, value| all & value.is_finite()),
        })
    }

    /// `T` is the program's precision.
    pub(super) fn all<T: Real>(&self) -> &[Derivative<T>] {
        self.derivatives
            .downcast_ref::<Vec<Derivative<T>>>()
            .expect("derivatives have the program's precision")
    }
}

impl fmt::Debug for Gradient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gradient")
            .field("objective", &self.objective)
            .finish_non_exhaustive()
    }
}
