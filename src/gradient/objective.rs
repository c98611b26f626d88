//! What a gradient is of, and what it is by.

use std::ops::Range;
use std::path::{Path, PathBuf};

use ndarray::{ArrayD, ArrayView};
use stencilc_compiler::EntityRef;
use stencilc_compiler::adjoint::{Dependent, is_assigned};
use stencilc_compiler::program::{Declared, Part, PointSetId, ScalarId};
use stencilc_files::fit::Wanted;
use stencilc_grammar::ast::DeclarationKind;
use stencilc_grammar::parse_program;
use stencilc_runtime::reversal::ObjectiveTerm;
use stencilc_runtime::with_standard_arithmetic;

use crate::program::shapes::Extent;
use crate::starting::inputs::InputArray;
use crate::{Checked, Element, Error, Inputs, Kind, Labelled, Result};

/// What a derivative can be by, and what an objective can be of.
const INDEPENDENT_KINDS: &[Kind] = &[Kind::Field, Kind::List, Kind::Scalar];
const DEPENDENT_KINDS: &[Kind] = &[Kind::Record, Kind::Field, Kind::List, Kind::Scalar];

/// A number that a run gives, as a sum of terms.
///
/// Each term names a record with all its rows, or a field, a list or a scalar as the run leaves it. Its array has the
/// shape that [`Simulation::save`](crate::Simulation::save) would give that.
///
/// Of what is complex, a sum takes the real part, a dot the real part of the product with the conjugate weights, and a
/// fit the squared magnitudes. So a dot or a fit is the same as one for each part, such as `z.real` and `z.imag`.
#[derive(Default)]
pub struct Objective<'a> {
    terms: Vec<(String, ObjectiveTerm<Given<'a>>)>,
    transposed: Vec<String>,
}

enum Given<'a> {
    View(Labelled<'a>),
    File(PathBuf),
}

/// Each real name of an objective, with its array in the shape of what that names.
pub(crate) type NamedTerms = Vec<(String, ObjectiveTerm<ArrayD<f64>>)>;

/// The parts of `name` that count in a term. A sum takes no imaginary part.
fn counted_parts<A>(
    checked: &Checked,
    name: &str,
    term: &ObjectiveTerm<A>,
) -> Vec<(Option<Part>, String)> {
    let mut parts = checked.labelled_parts(name);
    if term.array().is_none() {
        parts.truncate(1);
    }
    parts
}

impl<'a> Objective<'a> {
    /// With no term.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the sum of all values of `name`.
    pub fn sum(&mut self, name: &str) -> &mut Self {
        self.add(name, ObjectiveTerm::Sum)
    }

    /// Adds the sum of `name` times these weights.
    pub fn dot<T: Element, D: ndarray::Dimension>(
        &mut self,
        name: &str,
        weights: ArrayView<'a, T, D>,
    ) -> &mut Self {
        self.dot_labelled(name, Labelled::new(weights))
    }

    /// Adds half the sum of the squares of `name` minus this data.
    pub fn fit<T: Element, D: ndarray::Dimension>(
        &mut self,
        name: &str,
        data: ArrayView<'a, T, D>,
    ) -> &mut Self {
        self.fit_labelled(name, Labelled::new(data))
    }

    /// As [`Objective::dot`], for an array whose axes or columns have names.
    pub fn dot_labelled(&mut self, name: &str, weights: Labelled<'a>) -> &mut Self {
        self.add(name, ObjectiveTerm::Dot(Given::View(weights)))
    }

    /// As [`Objective::fit`], for an array whose axes or columns have names.
    pub fn fit_labelled(&mut self, name: &str, data: Labelled<'a>) -> &mut Self {
        self.add(name, ObjectiveTerm::Fit(Given::View(data)))
    }

    /// As [`Objective::dot`], from any file that [`Inputs::load`] takes. Each gradient reads it.
    pub fn dot_file(&mut self, name: &str, path: impl AsRef<Path>) -> &mut Self {
        self.add(
            name,
            ObjectiveTerm::Dot(Given::File(path.as_ref().to_owned())),
        )
    }

    /// As [`Objective::fit`], from a file.
    pub fn fit_file(&mut self, name: &str, path: impl AsRef<Path>) -> &mut Self {
        self.add(
            name,
            ObjectiveTerm::Fit(Given::File(path.as_ref().to_owned())),
        )
    }

    /// Says that the arrays and files for `name` have their axes in the opposite order.
    pub fn transpose(&mut self, name: &str) -> &mut Self {
        self.transposed.push(name.to_owned());
        self
    }

    fn add(&mut self, name: &str, term: ObjectiveTerm<Given<'a>>) -> &mut Self {
        self.terms.push((name.to_owned(), term));
        self
    }

    /// Those of the real things that it depends on.
    pub(crate) fn names(&self, checked: &Checked) -> Vec<String> {
        let mut names = Vec::new();
        for (name, term) in &self.terms {
            names.extend(
                counted_parts(checked, name, term)
                    .into_iter()
                    .map(|(_, name)| name),
            );
        }
        names
    }

    /// Reads the arrays, for a run of at most `steps` steps from `inputs`.
    pub(crate) fn read(
        &self,
        checked: &Checked,
        inputs: &Inputs<'_>,
        steps: u64,
    ) -> Result<NamedTerms> {
        let has_array = |name: &String| {
            self.terms
                .iter()
                .any(|(other, term)| other == name && term.array().is_some())
        };
        if let Some(name) = self.transposed.iter().find(|name| !has_array(name)) {
            return Err(Error::argument(format!(
                "cannot transpose `{name}`: the objective has no array for it"
            )));
        }
        let counts = checked.loaded_counts(inputs)?;
        let steps = inputs.first_step..inputs.first_step.saturating_add(steps);
        let numbers = |name: &str, part, given: &Given| {
            let wanted = Wanted {
                name,
                part,
                axes: checked.shape_in_objective(name, steps.clone(), &counts)?,
                is_list: checked.kind(name)? == Kind::List,
                transposed: self.transposed.iter().any(|other| other == name),
                ..Wanted::default()
            };
            match given {
                Given::View(values) => InputArray::View(values.view()).numbers(&wanted),
                Given::File(path) => InputArray::open(name, path)?.numbers(&wanted),
            }
        };
        let mut terms = Vec::new();
        for (name, term) in &self.terms {
            for (part, part_name) in counted_parts(checked, name, term) {
                let array = term
                    .array()
                    .map(|given| numbers(name, part, given))
                    .transpose()?;
                terms.push((part_name, term.with(array)));
            }
        }
        Ok(terms)
    }
}

/// The parts that a name stands for: one, or each item of a list.
pub(super) struct NamedParts<T> {
    pub parts: Vec<T>,
    pub is_list: bool,
}

impl Checked {
    /// The shape that a whole run from `inputs` leaves in a record, a field, a list or a scalar.
    ///
    /// Only a run can tell the rows of a table over `t`, or those of a record if the program has an `until`.
    pub fn result_shape(&self, name: &str, inputs: &Inputs<'_>) -> Result<Vec<Option<usize>>> {
        let steps = inputs.first_step..inputs.first_step.saturating_add(self.steps());
        let counts = with_standard_arithmetic(|| self.loaded_counts(inputs))?;
        let shape = self.shape_in_objective(name, steps, &counts)?;
        Ok(shape.into_iter().map(|(_, size)| size).collect())
    }

    /// Whether the step can change a field, an item of a list, or a scalar.
    pub fn is_assigned(&self, name: &str) -> Result<bool> {
        let parts = self.start_named(&self.first_part(name))?.parts;
        Ok(parts
            .into_iter()
            .any(|part| is_assigned(self.program(), part)))
    }

    fn state_named(&self, kind: Kind, index: usize) -> NamedParts<Declared> {
        match kind {
            Kind::Scalar => NamedParts {
                parts: vec![Declared::Scalar(ScalarId::new(index))],
                is_list: false,
            },
            _ => NamedParts {
                parts: self.fields(kind, index).ids.map(Declared::Field).collect(),
                is_list: kind == Kind::List,
            },
        }
    }

    pub(super) fn dependent_named(&self, name: &str) -> Result<NamedParts<Dependent>> {
        Ok(match self.find(name, DEPENDENT_KINDS)? {
            (Kind::Record, record) => NamedParts {
                parts: vec![Dependent::Record(record)],
                is_list: false,
            },
            (kind, index) => {
                let NamedParts { parts, is_list } = self.state_named(kind, index);
                NamedParts {
                    parts: parts.into_iter().map(Dependent::State).collect(),
                    is_list,
                }
            }
        })
    }

    pub(super) fn start_named(&self, name: &str) -> Result<NamedParts<Declared>> {
        let (kind, index) = self.find(name, INDEPENDENT_KINDS).map_err(|unknown| {
            match self.kind(name) {
                Ok(Kind::Points) => Error::argument(format!(
                    "`{name}` is a point set, and positions have no derivative"
                )),
                Err(_) if self.has_constant(name) => Error::argument(format!(
                    "`{name}` is a constant, which has no derivative; declare it `scalar` instead"
                )),
                _ => unknown,
            }
        })?;
        Ok(self.state_named(kind, index))
    }

    fn has_constant(&self, name: &str) -> bool {
        let declarations = parse_program(self.source().text()).unwrap_or_default();
        declarations
            .iter()
            .any(|declaration| match &declaration.kind {
                DeclarationKind::Const(constant, _) => constant.text == name,
                _ => false,
            })
    }

    /// The shape of a term's array, as far as it is known before the run. `counts` are those of loaded point sets.
    fn shape_in_objective(
        &self,
        name: &str,
        steps: Range<u64>,
        counts: &[Option<usize>],
    ) -> Result<Vec<Extent<'_>>> {
        let program = self.program();
        Ok(match self.find(&self.first_part(name), DEPENDENT_KINDS)? {
            (Kind::Scalar, _) => Vec::new(),
            (Kind::Record, index) => {
                let record = &program.records[index];
                let rows = (steps.end / record.every - steps.start / record.every) as usize;
                let count_of = |set: PointSetId| {
                    counts[set].unwrap_or(program.point_sets[set].positions.len())
                };
                self.record_shape(index, program.until.is_none().then_some(rows), count_of)
            }
            (kind, index) => self.field_shape(&self.fields(kind, index), |set| counts[set]),
        })
    }
}
