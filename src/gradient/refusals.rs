//! The errors for a gradient that was computed but cannot be trusted. Each names a line of the program.

use stencilc_compiler::adjoint::{FaultLocation, FeedbackLoop};
use stencilc_compiler::program::{Declared, is_hidden};
use stencilc_grammar::ast::DeclarationKind;
use stencilc_grammar::parse_program;
use stencilc_runtime::reversal::AdjointFault;

use crate::Error;
use crate::program::derived::Derived;

/// An error lists no more locations than this.
const MOST_LOCATIONS: usize = 4;

const ABOUT_SOLVERS: &str = "The loop takes its coefficients from reductions, as conjugate gradients do, so its passes \
    can have another derivative than its solution. That takes a `solver`, which is differentiated by its equation and \
    is not in this version yet; meanwhile use a method with fixed coefficients, such as Jacobi's or multigrid";

/// Why a derivative through a feedback loop is refused.
pub(super) enum Unconfirmed {
    /// The loop made no pass in this step.
    NoPass(u64),
    /// Differences disagree with the derivative by this independent.
    Differs(Declared),
    /// This independent is not stored, so it cannot be moved for a difference.
    ComputedTable(Declared),
}

impl Derived {
    pub(super) fn refuse_loop(&self, feedback_loop: &FeedbackLoop, why: Unconfirmed) -> Error {
        let reason = match why {
            Unconfirmed::NoPass(step) => {
                format!("at t = {step} it makes no pass, since its `until` holds at once")
            }
            Unconfirmed::Differs(independent) => format!(
                "runs from other values of `{}` do not confirm the derivative to 1e-3, though a tighter tolerance or \
                 f64 may help",
                self.name_of(independent)
            ),
            Unconfirmed::ComputedTable(independent) => {
                format!(
                    "the derivative by `{}` can be checked only if that table is loaded",
                    self.name_of(independent)
                )
            }
        };
        let subject = if feedback_loop.line.is_some() {
            "this loop"
        } else {
            "the loop of steps that this `until` ends"
        };
        let location = self.location_of_loop(feedback_loop);
        Error::run(format!(
            "{location}: cannot differentiate through {subject}: {reason}. {ABOUT_SOLVERS}"
        ))
    }

    /// `faults` are in the order in which the backward run met them.
    pub(super) fn refuse_not_finite(
        &self,
        independent: Declared,
        faults: &[AdjointFault],
        objective: f64,
    ) -> Error {
        let mut locations: Vec<String> = Vec::new();
        for fault in faults {
            let location = self.location_of(fault.location);
            if !locations.contains(&location) && locations.len() < MOST_LOCATIONS {
                locations.push(location);
            }
        }
        let name = self.name_of(independent);
        let mut message = match faults.first() {
            Some(AdjointFault {
                location: FaultLocation::Line(_),
                step,
            }) => format!(
                "{}: the derivative by `{name}` becomes NaN or infinite in this statement, at t = {step}",
                locations[0]
            ),
            Some(AdjointFault {
                location: FaultLocation::Start(_),
                ..
            }) => {
                format!(
                    "{}: the derivative by `{name}` becomes NaN or infinite in this start value",
                    locations[0]
                )
            }
            None => format!("the derivative by `{name}` is NaN or infinite"),
        };
        if locations.len() > 1 {
            message += &format!(" (see also {})", locations[1..].join(", "));
        }
        message += if objective.is_finite() {
            ". Look for a division by zero, a root or a logarithm of 0, or an overflow"
        } else {
            ". The objective is not finite either, so look for NaN or infinity in the run and its data"
        };
        message += "; --allow-nan (`allow_nan` in the library) gives the derivative as it is";
        if let Some(feedback_loop) = self.executables.links.feedback_loops.first() {
            message += &format!(
                ". The cause may be the loop at {}. {ABOUT_SOLVERS}",
                self.location_of_loop(feedback_loop)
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

    fn location_of_loop(&self, feedback_loop: &FeedbackLoop) -> String {
        match feedback_loop.line {
            Some(line) => self.location_of(FaultLocation::Line(line)),
            None => self.location_of_declaration(|kind| matches!(kind, DeclarationKind::Until(_))),
        }
    }

    /// As in `shot.stencil:12`.
    fn location_of(&self, location: FaultLocation) -> String {
        let declared = match location {
            FaultLocation::Line(line) => return format!("{}:{line}", self.checked.source().name()),
            FaultLocation::Start(declared) => declared,
        };
        // A reduction in a start value is a hidden scalar, just before what it is a part of.
        let order = &self.executables.forward.compiled().program.start_order;
        let mut names = order
            .iter()
            .skip_while(|&&earlier| earlier != declared)
            .map(|&later| self.name_of(later));
        let name = names.find(|name| !is_hidden(name)).unwrap_or_default();
        let name = name.split(['[', '.']).next().unwrap_or(name);
        self.location_of_declaration(|kind| match kind {
            DeclarationKind::Field(field) => field.name.text == name,
            DeclarationKind::Scalar(scalar) => scalar.name.text == name,
            _ => false,
        })
    }

    fn location_of_declaration(&self, is_wanted: impl Fn(&DeclarationKind) -> bool) -> String {
        let source = self.checked.source();
        let declarations = parse_program(source.text()).unwrap_or_default();
        let Some(found) = declarations
            .iter()
            .find(|declaration| is_wanted(&declaration.kind))
        else {
            return source.name().to_owned();
        };
        let line = source.text()[..found.span.start].split('\n').count();
        format!("{}:{line}", source.name())
    }
}
