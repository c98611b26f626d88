//! The errors for a gradient that was computed but cannot be trusted. Each names a line of the program.

use stencilc_compiler::adjoint::{Iteration, Place};
use stencilc_compiler::program::Declared;
use stencilc_grammar::ast::DeclarationKind;
use stencilc_grammar::parse_program;
use stencilc_runtime::reversal::Fault;

use crate::Error;
use crate::program::derived::Derived;
use crate::program::names::is_hidden;

/// An error lists no more places than this.
const MOST_PLACES: usize = 4;

const ABOUT_SOLVERS: &str = "The loop takes its coefficients from reductions, as conjugate gradients do, so its passes \
    can have another derivative than its solution. That takes a `solver`, which is differentiated by its equation and \
    is not in this version yet; meanwhile use a method with fixed coefficients, such as Jacobi's or multigrid";

/// Why a derivative through an iteration is refused.
pub(super) enum Unconfirmed {
    /// In this step.
    NoPass(u64),
    Differs(Declared),
    ComputedTable(Declared),
}

impl Derived {
    pub(super) fn refuse_iteration(&self, iteration: &Iteration, why: Unconfirmed) -> Error {
        let reason = match why {
            Unconfirmed::NoPass(step) => {
                format!("at t = {step} it makes no pass, since its `until` holds at once")
            }
            Unconfirmed::Differs(input) => format!(
                "runs from other values of `{}` do not confirm the derivative to 1e-3, though a tighter tolerance or \
                 f64 may help",
                self.name_of(input)
            ),
            Unconfirmed::ComputedTable(input) => {
                format!(
                    "the derivative by `{}` can be checked only if that table is loaded",
                    self.name_of(input)
                )
            }
        };
        let subject = if iteration.line.is_some() {
            "this loop"
        } else {
            "the loop of steps that this `until` ends"
        };
        let place = self.place_of_iteration(iteration);
        Error::run(format!(
            "{place}: cannot differentiate through {subject}: {reason}. {ABOUT_SOLVERS}"
        ))
    }

    /// `faults` are in the order of the way back.
    pub(super) fn refuse_not_finite(
        &self,
        input: Declared,
        faults: &[Fault],
        objective: f64,
    ) -> Error {
        let mut places: Vec<String> = Vec::new();
        for fault in faults {
            let place = self.place_of(fault.place);
            if !places.contains(&place) && places.len() < MOST_PLACES {
                places.push(place);
            }
        }
        let name = self.name_of(input);
        let mut message = match faults.first() {
            Some(Fault {
                place: Place::Line(_),
                step,
            }) => format!(
                "{}: the derivative by `{name}` becomes NaN or infinite in this statement, at t = {step}",
                places[0]
            ),
            Some(Fault {
                place: Place::Start(_),
                ..
            }) => {
                format!(
                    "{}: the derivative by `{name}` becomes NaN or infinite in this start value",
                    places[0]
                )
            }
            None => format!("the derivative by `{name}` is NaN or infinite"),
        };
        if places.len() > 1 {
            message += &format!(" (see also {})", places[1..].join(", "));
        }
        message += if objective.is_finite() {
            ". Look for a division by zero, a root or a logarithm of 0, or an overflow"
        } else {
            ". The objective is not finite either, so look for NaN or infinity in the run and its data"
        };
        message += "; --allow-nan (`allow_nan` in the library) gives the derivative as it is";
        if let Some(iteration) = self.executables.links.iterations.first() {
            message += &format!(
                ". The cause may be the loop at {}. {ABOUT_SOLVERS}",
                self.place_of_iteration(iteration)
            );
        }
        Error::run(message)
    }

    fn name_of(&self, declared: Declared) -> &str {
        let program = &self.executables.forward.compiled().program;
        match declared {
            Declared::Field(field) => &program.fields[field].name,
            Declared::Scalar(scalar) => &program.scalars[scalar].name,
        }
    }

    fn place_of_iteration(&self, iteration: &Iteration) -> String {
        match iteration.line {
            Some(line) => self.place_of(Place::Line(line)),
            None => self.place_of_declaration(|kind| matches!(kind, DeclarationKind::Until(_))),
        }
    }

    /// As in `shot.stencil:12`.
    fn place_of(&self, place: Place) -> String {
        let declared = match place {
            Place::Line(line) => return format!("{}:{line}", self.checked.source().name()),
            Place::Start(declared) => declared,
        };
        // A reduction in a start value is a hidden scalar, just before what it is a part of.
        let order = &self.executables.forward.compiled().program.start_order;
        let mut names = order
            .iter()
            .skip_while(|&&earlier| earlier != declared)
            .map(|&later| self.name_of(later));
        let name = names.find(|name| !is_hidden(name)).unwrap_or_default();
        let name = name.split_once('[').map_or(name, |(list, _)| list);
        self.place_of_declaration(|kind| match kind {
            DeclarationKind::Field(field) => field.name.text == name,
            DeclarationKind::Scalar(scalar) => scalar.name.text == name,
            _ => false,
        })
    }

    fn place_of_declaration(&self, is_wanted: impl Fn(&DeclarationKind) -> bool) -> String {
        let source = self.checked.source();
        let declarations = parse_program(source.text()).unwrap_or_default();
        match declarations
            .iter()
            .find(|declaration| is_wanted(&declaration.kind))
        {
            Some(found) => format!(
                "{}:{}",
                source.name(),
                source.text()[..found.span.start].split('\n').count()
            ),
            None => source.name().to_owned(),
        }
    }
}
