//! Parameter sweeps: the predicted and the measured speed across a range of one option.

mod marks;
mod plot;
mod point;
mod ranges;
mod result;

pub use self::result::{Over, Sweep};
use stencilc_runtime::with_standard_arithmetic;

use crate::options::spelling::crossed;
use crate::{Checked, Error, Options, Program, Result};

const MAX_POINTS: usize = 1000;

/// The program at one value of the swept option.
struct Variant {
    value: Vec<u64>,
    program: Program,
}

/// The last axis on which the points differ, or else the last of all.
fn plotted_axis(extents: &[Vec<u64>]) -> usize {
    let first = &extents[0];
    let varies = |&axis: &usize| extents.iter().any(|point| point[axis] != first[axis]);
    (0..first.len()).rfind(varies).unwrap_or(first.len() - 1)
}

impl Checked {
    /// Plans, compiles and times the program at each of `values`, which are lists as in [`Options`].
    ///
    /// With no `values` it takes a range of its own, which ends at the swept option if that is set. Each point is the
    /// best of three short runs from the program's start values. `on_point` gets the points done and their number.
    pub fn sweep(
        &self,
        over: Over,
        values: &[Vec<u64>],
        mut on_point: impl FnMut(usize, usize),
    ) -> Result<Sweep> {
        with_standard_arithmetic(|| self.sweep_observed(over, values, &mut on_point))
    }

    fn sweep_observed(
        &self,
        over: Over,
        values: &[Vec<u64>],
        on_point: &mut dyn FnMut(usize, usize),
    ) -> Result<Sweep> {
        if values.len() > MAX_POINTS {
            return Err(Error::argument(format!(
                "a sweep has at most {MAX_POINTS} values"
            )));
        }
        let checked = self.clone().on(self.machine());
        // Everything that can be refused is refused before any time goes into measuring.
        let variants = checked.compile_variants(over, values)?;
        let extents: Vec<_> = variants
            .iter()
            .map(|variant| variant.program.extents(over, &variant.value))
            .collect();
        let axis = plotted_axis(&extents);
        let mut points = Vec::new();
        for (variant, extents) in variants.iter().zip(&extents) {
            on_point(points.len(), variants.len());
            points.push(variant.program.point(
                crossed(&variant.value),
                extents[axis],
                self.options.steps,
            )?);
        }
        let last = &variants[variants.len() - 1].program;
        let axis_name = match over {
            Over::Size | Over::Block => Some(self.program().grid.names[axis].clone()),
            Over::Threads | Over::TimeBlock => None,
        };
        Ok(Sweep {
            over,
            program: self.source().name().to_owned(),
            machine: checked.machine().name().to_owned(),
            precision: self.precision(),
            axis: axis_name,
            marks: marks::find(over, last, &points, &extents, axis),
            points,
        })
    }

    /// One for each of `values`, or without any, for those of the default range. There is at least one.
    fn compile_variants(&self, over: Over, values: &[Vec<u64>]) -> Result<Vec<Variant>> {
        let is_default_range = values.is_empty();
        let values = if is_default_range {
            self.default_range(over)?
        } else {
            values.to_vec()
        };
        let mut variants = Vec::new();
        let mut skipped = None;
        for value in values {
            match self.compile_at(over, &value) {
                Ok(program) => variants.push(Variant { value, program }),
                // A program need not be valid at every size of a range that its user did not choose.
                Err(error) if is_default_range => skipped = Some(error),
                Err(error) => return Err(error),
            }
        }
        match skipped {
            Some(error) if variants.is_empty() => Err(error),
            _ => Ok(variants),
        }
    }

    fn compile_at(&self, over: Over, value: &[u64]) -> Result<Program> {
        let mut options: Options = self.options.clone();
        match (over, value) {
            (Over::Size, _) => options.size = Some(value.to_vec()),
            (Over::Block, _) => {
                options.block = Some(value.to_vec());
                // Tiles and time blocks would hide what the block does.
                options.time_block = options.time_block.or(Some(1));
            }
            (Over::Threads, &[threads]) => {
                options.threads = Some(usize::try_from(threads).unwrap_or(usize::MAX))
            }
            (Over::TimeBlock, &[steps]) => {
                options.time_block = Some(steps);
                options.steps = options
                    .steps
                    .or(self.steps().max(1).checked_next_multiple_of(steps));
            }
            _ => {
                return Err(Error::argument(format!(
                    "a value for {} is one number, not {}",
                    over.noun(),
                    crossed(value)
                )));
            }
        }
        let checked = Checked::new(self.source().clone(), options)?;
        checked.check_memory()?;
        checked.compile()
    }
}
