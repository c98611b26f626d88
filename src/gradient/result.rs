//! A gradient, and how to get at it.

use std::any::Any;
use std::fmt;
use std::path::Path;

use ndarray::{ArrayD, Axis};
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
    /// One for each independent.
    pub(super) derivatives: Vec<Derivative>,
}

/// `None` for a scalar. `T` is the type of the values.
fn part_of<T: 'static>(derivative: &Derivative) -> Option<ArrayPart<'_, T>> {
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
        values: Some(values.view().expect("the type has been checked")),
    })
}

impl Gradient {
    fn parts(&self, name: &str) -> Result<NamedParts<&Derivative>> {
        let named = self.sim.checked().start_named(name)?;
        let mut parts = Vec::new();
        for part in named.parts {
            let Some(position) = self.independents.iter().position(|&asked| asked == part) else {
                return Err(Error::argument(format!(
                    "the derivative by `{name}` was not asked for"
                )));
            };
            parts.push(&self.derivatives[position]);
        }
        Ok(NamedParts {
            parts,
            is_list: named.is_list,
        })
    }

    /// The derivative by the start values of a field or a table, or of a list, which has one more axis first.
    ///
    /// `T` must be the program's precision, or f64 for an f64 field, as [`Checked::precision_of`](crate::Checked::precision_of)
    /// tells. A table that is computed over `t` has a row for each `t` up to the last.
    /// The derivative by a complex `z` is that by `z.real` plus `i` times that by `z.imag`, and each is taken alone.
    pub fn field<T: Element>(&self, name: &str) -> Result<ArrayD<T>> {
        self.sim
            .checked()
            .find_fields(name, &[Kind::Field, Kind::List])?;
        let precision = self.sim.checked().precision_of(name)?;
        if precision != Precision::of(T::PRECISION) {
            return Err(Error::argument(format!(
                "`{name}` holds {precision}, not {}",
                Precision::of(T::PRECISION)
            )));
        }
        let NamedParts { parts, is_list } = self.parts(name)?;
        let items: Vec<_> = parts
            .into_iter()
            .filter_map(|derivative| part_of::<T>(derivative)?.values)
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
        match self.parts(name)?.parts[..] {
            [Derivative::Scalar(value)] => Ok(value),
            _ => unreachable!("a scalar has one number"),
        }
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

    /// `T` is [`Simulation::precision_of`] the selection.
    fn extract<T: Real>(&self, selection: &Selection, format: Format) -> Result<Extract<'_, T>> {
        let mut parts = Vec::new();
        if selection.kind == Kind::Scalar {
            let value: &dyn Any = self.scalar_in_place(selection.name)?;
            let value = value.downcast_ref::<T>().expect("a scalar is an f64");
            parts.push(whole(ndarray::aview0(value).into_dyn()));
        } else {
            parts.extend(
                self.parts(selection.name)?
                    .parts
                    .into_iter()
                    .filter_map(part_of),
            );
        }
        Ok(self.sim.cut_out(selection, format, parts))
    }

    /// Whether no derivative on this process is NaN or infinite.
    pub fn is_finite(&self) -> bool {
        with_standard_arithmetic(|| self.derivatives.iter().all(Derivative::is_finite))
    }

    /// The first start value by which the derivative is NaN or infinite, on any rank. All ranks call this together.
    pub(super) fn first_not_finite(&self) -> Option<Declared> {
        let ranks = self.sim.checked().ranks();
        for (derivative, &independent) in self.derivatives.iter().zip(&self.independents) {
            let here = !derivative.is_finite();
            if ranks.map_or(here, |ranks| ranks.any([here])[0]) {
                return Some(independent);
            }
        }
        None
    }
}

impl fmt::Debug for Gradient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gradient")
            .field("objective", &self.objective)
            .finish_non_exhaustive()
    }
}
