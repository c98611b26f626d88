//! Predicted and measured speed across a range of one option.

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
        with_standard_arithmetic(|| {
            if values.len() > MAX_POINTS {
                return Err(Error::argument(format!(
                    "a sweep has at most {MAX_POINTS} values"
                )));
            }
            let checked = self.clone().on(self.machine());
            let is_own_range = values.is_empty();
            let values = if is_own_range {
                checked.range(over)?
            } else {
                values.to_vec()
            };

            // Everything that can be refused is refused before any time goes into measuring.
            let (mut programs, mut skipped) = (Vec::new(), None);
            for value in values {
                match checked.at(over, &value) {
                    Ok(program) => programs.push((value, program)),
                    // A program need not be valid at every size of a range that its user did not choose.
                    Err(error) if is_own_range => skipped = Some(error),
                    Err(error) => return Err(error),
                }
            }
            if let Some(error) = skipped.filter(|_| programs.is_empty()) {
                return Err(error);
            }

            let extents: Vec<_> = programs
                .iter()
                .map(|(value, program)| program.extents(over, value))
                .collect();
            let last = extents[0].len() - 1;
            let axis = (0..=last)
                .rev()
                .find(|&axis| extents.iter().any(|at| at[axis] != extents[0][axis]))
                .unwrap_or(last);
            let mut points = Vec::new();
            for ((value, program), extents) in programs.iter().zip(&extents) {
                on_point(points.len(), programs.len());
                points.push(program.point(crossed(value), extents[axis], self.options.steps)?);
            }
            let has_axis = matches!(over, Over::Size | Over::Block);
            Ok(Sweep {
                over,
                program: self.source().name().to_owned(),
                machine: checked.machine().name().to_owned(),
                precision: self.precision(),
                axis: has_axis.then(|| self.grid().swap_remove(axis).0),
                marks: marks::find(
                    over,
                    &programs[programs.len() - 1].1,
                    &points,
                    &extents,
                    axis,
                ),
                points,
            })
        })
    }

    fn at(&self, over: Over, value: &[u64]) -> Result<Program> {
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
