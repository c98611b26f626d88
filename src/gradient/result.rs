//! A gradient, and how to get at it.

use std::any::Any;
use std::fmt;
use std::path::Path;

use ndarray::{ArrayD, Axis, Zip};
use stencilc_compiler::program::{Declared, Real};
use stencilc_files::save::Format;
use stencilc_runtime::reversal::Derivative;
use stencilc_runtime::spread::ArrayPart;
use stencilc_runtime::with_standard_arithmetic;

use super::objective::NamedParts;
use crate::saving::extract::Extract;
use crate::saving::extract::whole;
use crate::saving::selection::Selection;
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
    pub(super) independents: Vec<Declared>,
    /// A `Vec<Derivative<T>>` in the program's precision, with one for each independent.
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
    fn parts<T: Real>(&self, name: &str) -> Result<NamedParts<&Derivative<T>>> {
        let checked = self.sim.checked();
        let named = checked.start_named(name)?;
        let Some(derivatives) = self.derivatives.downcast_ref::<Vec<Derivative<T>>>() else {
            return Err(Error::argument(format!(
                "`{name}` holds {}, not {}",
                checked.precision(),
                Precision::of(T::PRECISION)
            )));
        };
        let mut parts = Vec::new();
        for part in named.parts {
            let Some(position) = self.independents.iter().position(|&asked| asked == part) else {
                return Err(Error::argument(format!(
                    "the derivative by `{name}` was not asked for"
                )));
            };
            parts.push(&derivatives[position]);
        }
        Ok(NamedParts {
            parts,
            is_list: named.is_list,
        })
    }

    /// The derivative by the start values of a field or a table, or of a list, which has one more axis first.
    ///
    /// `T` must be the program's precision. A table that is computed over `t` has a row for each `t` up to the last.
    /// The derivative by a complex `z` is that by `z.real` plus `i` times that by `z.imag`, and each is taken alone.
    pub fn field<T: Element>(&self, name: &str) -> Result<ArrayD<T>> {
        self.sim
            .checked()
            .find_fields(name, &[Kind::Field, Kind::List])?;
        let NamedParts { parts, is_list } = self.parts::<T>(name)?;
        let items: Vec<_> = parts
            .into_iter()
            .filter_map(|derivative| part_of(derivative)?.values)
            .collect();
        Ok(if is_list {
            ndarray::stack(Axis(0), &items).expect("the items are alike")
        } else {
            items[0].to_owned()
        })
    }

    /// The derivative by the start value of a scalar.
    pub fn scalar(&self, name: &str) -> Result<f64> {
        self.scalar_in_place(name).copied()
    }

    fn scalar_in_place(&self, name: &str) -> Result<&f64> {
        self.sim.checked().find(name, &[Kind::Scalar])?;
        with_element!(self.sim.checked().precision(), T => match self.parts::<T>(name)?.parts[..] {
            [Derivative::Scalar(value)] => Ok(value),
            _ => unreachable!("a scalar has one number"),
        })
    }

    /// Writes a derivative as [`Simulation::save_with`] writes what it is by.
    pub fn save(&self, what: &str, path: impl AsRef<Path>, options: &SaveOptions) -> Result<()> {
        with_standard_arithmetic(|| {
            let path = path.as_ref();
            let style = options.style()?;
            let (selections, format) = self.sim.checked().outputs(what, path)?;
            for selection in &selections {
                with_element!(self.sim.precision_of(selection), T => {
                    let extract = self.extract::<T>(selection, format)?;
                    let write = |extract: Extract<T>| self.sim.write(&extract, path, format, style);
                    match &selection.imaginary {
                        Some(imaginary) => self.sim.join_parts(extract, self.extract(imaginary, format)?, write)?,
                        None => write(extract)?,
                    }
                });
            }
            Ok(())
        })
    }

    /// `T` is f64 for a scalar, and else the program's precision.
    fn extract<T: Real>(&self, selection: &Selection, format: Format) -> Result<Extract<'_, T>> {
        let mut parts = Vec::new();
        if selection.kind == Kind::Scalar {
            let value: &dyn Any = self.scalar_in_place(selection.name)?;
            let value = value.downcast_ref::<T>().expect("a scalar is an f64");
            parts.push(whole(ndarray::aview0(value).into_dyn()));
        } else {
            parts.extend(
                self.parts::<T>(selection.name)?
                    .parts
                    .into_iter()
                    .filter_map(part_of),
            );
        }
        Ok(self.sim.cut_out(selection, format, parts))
    }

    /// Whether no derivative on this process is NaN or infinite.
    pub fn is_finite(&self) -> bool {
        with_standard_arithmetic(|| {
            (0..self.independents.len()).all(|position| self.is_finite_at(position))
        })
    }

    /// The first start value by which the derivative is NaN or infinite, on any rank. All ranks call this together.
    pub(super) fn first_not_finite(&self) -> Option<Declared> {
        let ranks = self.sim.checked().ranks();
        for (position, &independent) in self.independents.iter().enumerate() {
            let here = !self.is_finite_at(position);
            if ranks.map_or(here, |ranks| ranks.any([here])[0]) {
                return Some(independent);
            }
        }
        None
    }

    /// Makes each finite derivative NaN where the influence of its start value is.
    pub(super) fn mark_unknown<T: Real>(&mut self, influences: &[Derivative<T>]) {
        let derivatives = self
            .derivatives
            .downcast_mut::<Vec<Derivative<T>>>()
            .expect("derivatives have the program's precision");
        for pair in derivatives.iter_mut().zip(influences) {
            match pair {
                (Derivative::Scalar(value), Derivative::Scalar(influence)) => {
                    if value.is_finite() && influence.is_nan() {
                        *value = f64::NAN;
                    }
                }
                (
                    Derivative::Field { values, .. },
                    Derivative::Field {
                        values: influences, ..
                    },
                ) => {
                    Zip::from(values)
                        .and(influences)
                        .for_each(|value, influence| {
                            if value.widen().is_finite() && influence.widen().is_nan() {
                                *value = T::round_from(f64::NAN);
                            }
                        });
                }
                _ => unreachable!("both are by the same start values"),
            }
        }
    }

    fn is_finite_at(&self, position: usize) -> bool {
        with_element!(self.sim.checked().precision(), T => match &self.all::<T>()[position] {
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
