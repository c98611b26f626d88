//! Checks inputs against what a program declares, before any memory goes to its fields.

use stencilc_compiler::EntityRef;
use stencilc_compiler::program::{Declared, FieldId, Part, PointSetId, ScalarId};
use stencilc_files::fit::Wanted;
use stencilc_runtime::with_standard_arithmetic;

use super::continuation::check_continuation;
use super::inputs::{Inputs, LOADABLE};
use crate::program::names::without_index;
use crate::{Checked, Error, Kind, Result};

impl Checked {
    /// Fails if `inputs` have a name or a shape that the program does not, or are another program's checkpoint.
    pub fn check_inputs(&self, inputs: &Inputs<'_>) -> Result<()> {
        with_standard_arithmetic(|| {
            self.fit_inputs(inputs)?;
            Ok(())
        })
    }

    /// Checks the inputs, and gives what each of their arrays has to be, for the first part that it fills.
    pub(super) fn fit_inputs(&self, inputs: &Inputs<'_>) -> Result<Vec<Wanted<'_>>> {
        for name in &inputs.transposed {
            if inputs.array(name).is_none() {
                return Err(Error::argument(format!(
                    "cannot transpose `{name}`: nothing is loaded under that name"
                )));
            }
        }
        if let Some(checkpoint) = &inputs.checkpoint {
            if !inputs.arrays.is_empty() || inputs.first_step != 0 {
                return Err(Error::argument(
                    "a checkpoint is a whole state, so nothing can be set beside it",
                ));
            }
            checkpoint.check(self)?;
            return Ok(Vec::new());
        }
        for (name, _) in &inputs.arrays {
            if let (whole, Some(_)) = Part::split(name)
                && let Some(both) = [whole.to_owned(), without_index(whole)]
                    .into_iter()
                    .find(|other| inputs.array(other).is_some())
            {
                return Err(Error::argument(format!(
                    "`{name}` is loaded twice, since it is a part of `{both}`"
                )));
            }
        }

        // The shape of a table over points depends on how many are loaded.
        let point_counts = self.loaded_counts(inputs)?;
        let mut all_wanted = Vec::new();
        for (name, array) in &inputs.arrays {
            let wanted = self.wanted_for(name, inputs, &point_counts)?;
            array.fit(&wanted)?;
            all_wanted.push(wanted);
        }
        check_continuation(
            self.program(),
            &self.loaded_state(inputs)?,
            inputs.first_step,
        )?;
        Ok(all_wanted)
    }

    /// For each point set that is loaded, the number of its positions.
    pub(crate) fn loaded_counts(&self, inputs: &Inputs<'_>) -> Result<Vec<Option<usize>>> {
        let mut counts = Vec::new();
        for (id, set) in PointSetId::enumerate(&self.program().point_sets) {
            counts.push(match inputs.array(&set.name) {
                Some(array) => Some(array.fit(&self.wanted_points(inputs, id))?.shape[0]),
                None => None,
            });
        }
        Ok(counts)
    }

    fn wanted_for(
        &self,
        name: &str,
        inputs: &Inputs<'_>,
        point_counts: &[Option<usize>],
    ) -> Result<Wanted<'_>> {
        let (part, first_part) = self.labelled_parts(name).swap_remove(0);
        let (kind, index) = self.find(&first_part, LOADABLE)?;
        let found = self.name_at(kind, index);
        // The name as it was given, which lasts as long as the program.
        let given = if part.is_some() {
            Part::split(found).0
        } else {
            found
        };
        match (kind, index) {
            (Kind::Points, set) => Ok(self.wanted_points(inputs, PointSetId::new(set))),
            (Kind::Scalar, _) => Ok(Wanted {
                part,
                ..inputs.wanted(given, Vec::new())
            }),
            // All items have as many rows, or else all are computed.
            (Kind::Field, field)
                if name.contains('[') && self.time_axis(FieldId::new(field)).is_some() =>
            {
                Err(Error::argument(format!(
                    "cannot load `{name}` alone: a list over `t` loads as a whole"
                )))
            }
            (kind, index) => {
                let fields = self.fields(kind, index);
                let axes = self.field_shape(&fields, |set| point_counts[set]);
                Ok(Wanted {
                    is_list: fields.is_list,
                    part,
                    ..inputs.wanted(given, axes)
                })
            }
        }
    }

    fn wanted_points(&self, inputs: &Inputs<'_>, set: PointSetId) -> Wanted<'_> {
        let program = self.program();
        Wanted {
            coordinates: &program.grid.names,
            ..inputs.wanted(&program.point_sets[set].name, self.points_shape())
        }
    }

    /// The fields and the scalars that `inputs` give.
    fn loaded_state(&self, inputs: &Inputs<'_>) -> Result<Vec<Declared>> {
        let mut loaded = Vec::new();
        for name in inputs.arrays.iter().flat_map(|(name, _)| self.parts(name)) {
            match self.find(&name, LOADABLE)? {
                (Kind::Points, _) => {}
                (Kind::Scalar, scalar) => loaded.push(Declared::Scalar(ScalarId::new(scalar))),
                (kind, index) => loaded.extend(self.fields(kind, index).ids.map(Declared::Field)),
            }
        }
        Ok(loaded)
    }
}
