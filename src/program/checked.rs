//! A program that has no errors, and what it declares.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use stencilc_compiler::adjoint::AdjointSpec;
use stencilc_compiler::check;
use stencilc_compiler::program::{self, Dimension, FieldId, is_hidden};
use stencilc_runtime::with_standard_arithmetic;

use crate::error::Detail;
use crate::options::ranks::{Ranks, Sharing};
use crate::{Error, Machine, Options, Precision, Result, Source};

/// A program without errors, under its [`Options`]. Cloning one is cheap.
///
/// Names, inputs and outputs can be checked against it before any time goes into calibrating or compiling.
#[derive(Clone)]
pub struct Checked {
    text: Arc<CheckedText>,
    pub(crate) options: Options,
    pub(crate) sharing: Sharing,
    /// With this, the backward step of a gradient is emitted and explained in place of the program's own.
    pub(crate) adjoint: Option<AdjointSpec>,
}

struct CheckedText {
    source: Source,
    checked: check::Checked,
}

impl Checked {
    pub(crate) fn new(source: Source, options: Options) -> Result<Checked> {
        with_standard_arithmetic(|| {
            options.validate()?;
            match check::check(source.text(), &options.overrides()) {
                Ok(checked) => Ok(Checked {
                    text: Arc::new(CheckedText { source, checked }),
                    options,
                    sharing: Sharing::default(),
                    adjoint: None,
                }),
                Err(diagnostics) => Err(source.refusal(&diagnostics)),
            }
        })
    }

    /// The text that was checked.
    pub fn source(&self) -> &Source {
        &self.text.source
    }

    /// The warnings as the command line prints them, with or without ANSI colours. Empty if there are none.
    pub fn warnings(&self, colour: bool) -> String {
        self.source().render(&self.text.checked.warnings, colour)
    }

    /// The type in which it computes, and of each field that states none.
    pub fn precision(&self) -> Precision {
        Precision::of(self.program().precision)
    }

    /// The name and size of each axis.
    pub fn grid(&self) -> Vec<(String, u64)> {
        let grid = &self.program().grid;
        grid.names
            .iter()
            .zip(grid.as_declared(grid.size))
            .map(|(name, n)| (name.clone(), n as u64))
            .collect()
    }

    /// The name and size of each data axis that a field or a record has, in the order of their declarations.
    pub fn data_axes(&self) -> Vec<(String, u64)> {
        let program = self.program();
        let mut axes = BTreeSet::new();
        for field in program
            .fields
            .iter()
            .filter(|field| !is_hidden(&field.name))
        {
            axes.extend(field.layers().axes());
        }
        for record in &program.records {
            axes.extend(record.data.axes());
        }
        let mut named = Vec::new();
        for axis in axes {
            let name = self.dimension_name(Dimension::Data(axis));
            named.push((name.to_owned(), axis.size.into()));
        }
        named
    }

    /// The steps of a whole run.
    pub fn steps(&self) -> u64 {
        self.program().steps.unwrap_or(1)
    }

    /// The lattice updates of one step: the points of the largest region that a statement computes.
    pub fn updates_per_step(&self) -> f64 {
        with_standard_arithmetic(|| self.program().updates_per_step())
    }

    /// Fails if the fields alone would not fit in memory. A plan may need more, which a start checks.
    pub fn check_memory(&self) -> Result<()> {
        with_standard_arithmetic(|| {
            let program = self.program();
            let mut bytes = 0.0;
            for (id, field) in FieldId::enumerate(&program.fields) {
                if !field.is_table {
                    bytes += self.value_count(id) * field.element.bytes() as f64;
                }
            }
            let checked = match self.ranks() {
                Some(ranks) => stencilc_runtime::check_shared(bytes * ranks.node_share()),
                None => stencilc_runtime::check_available(bytes),
            };
            checked.map_err(Error::run)
        })
    }

    /// The same program, to be planned for `machine`.
    pub fn on(mut self, machine: Machine) -> Checked {
        self.options.machine = Some(machine);
        self
    }

    /// The same program, as one of these ranks runs it.
    #[cfg(feature = "cli")]
    pub(crate) fn shared(self, sharing: Sharing) -> Result<Checked> {
        sharing.validate()?;
        Ok(Checked { sharing, ..self })
    }

    pub(crate) fn ranks(&self) -> Option<&Ranks> {
        self.sharing.ranks.as_deref()
    }

    /// Whether this process writes the files, and speaks for all.
    pub(crate) fn is_first_rank(&self) -> bool {
        self.ranks().is_none_or(Ranks::is_first)
    }

    /// Whether `flag` is set on any rank. All ranks ask together.
    pub(crate) fn on_any_rank(&self, flag: bool) -> bool {
        self.ranks().map_or(flag, |ranks| ranks.any([flag])[0])
    }

    /// As [`Ranks::agree`], where there may be only one process.
    pub(crate) fn agree<T>(&self, result: Result<T>) -> Result<T> {
        match self.ranks() {
            Some(ranks) => ranks.agree(result),
            None => result,
        }
    }

    /// Work that rank 0 does for all. The others get the default, or its failure. All ranks call this together.
    pub(crate) fn on_first_rank<T: Default>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.agree(if self.is_first_rank() {
            work()
        } else {
            Ok(T::default())
        })
    }

    /// Names the file where the cause has a line.
    pub(crate) fn run_failure(&self, cause: stencilc_runtime::Error) -> Error {
        match cause {
            stencilc_runtime::Error::NanInLoop { line, .. } => {
                Error::run(format!("{}:{line}: {cause}", self.source().name()))
                    .with(Detail::NanInUntil)
            }
            stencilc_runtime::Error::BadIndex { line, .. } => {
                Error::run(format!("{}:{line}: {cause}", self.source().name()))
            }
            stencilc_runtime::Error::NanInUntil { .. } => {
                Error::run(cause).with(Detail::NanInUntil)
            }
            _ => Error::run(cause),
        }
    }

    pub(crate) fn program(&self) -> &program::Program {
        &self.text.checked.program
    }

    /// The fields of the state that a step assigns, in order.
    pub(crate) fn assigned_fields(&self) -> Vec<FieldId> {
        let program = self.program();
        let targets = program
            .operations()
            .filter_map(|(_, operation)| operation.target());
        let mut fields: Vec<FieldId> = targets
            .filter(|&field| !program.is_local_field(field))
            .collect();
        fields.sort_unstable();
        fields.dedup();
        fields
    }

    pub(crate) fn is_same_as(&self, other: &Checked) -> bool {
        Arc::ptr_eq(&self.text, &other.text)
    }

    pub(crate) fn dimension_name(&self, dimension: Dimension) -> &str {
        let program = self.program();
        match dimension {
            Dimension::Data(axis) => &program.data_axis_names[axis.number as usize],
            Dimension::Axis(axis) => program.grid.name(axis),
            Dimension::Time => "t",
            Dimension::Points(set) => &program.point_sets[set].name,
        }
    }

    /// Where `t` stands among a field's dimensions.
    pub(crate) fn time_axis(&self, field: FieldId) -> Option<usize> {
        self.program().fields[field]
            .dimensions
            .iter()
            .position(|&dimension| dimension == Dimension::Time)
    }
}

impl fmt::Debug for Checked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checked")
            .field("name", &self.source().name())
            .field("grid", &self.grid())
            .finish_non_exhaustive()
    }
}
