//! A program at one size under one plan, compiled in the same way for timing and for fitting.

use stencilc_compiler::check::Overrides;
use stencilc_compiler::machine::Machine;
use stencilc_compiler::plan::Request;
use stencilc_compiler::{Compiled, Options, compile};

use crate::{Result, in_repository};

/// What a run is planned for. Most time blocks divide it.
const STEPS: u64 = 960;

#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    /// From the repository's root.
    pub program: String,
    /// Empty for the program's own.
    pub size: Vec<u64>,
    /// In a case that is timed it fixes every knob, for all segments.
    pub request: Request,
}

impl Case {
    pub fn compile(&self, machine: &Machine) -> Result<Compiled> {
        let source = std::fs::read_to_string(in_repository(&self.program))?;
        let options = Options {
            overrides: Overrides {
                size: (!self.size.is_empty()).then(|| self.size.clone()),
                steps: Some(STEPS),
                ..Overrides::default()
            },
            fma: machine.isa.has_fma(),
            request: Request {
                host: Some(machine.isa),
                ..self.request.clone()
            },
            ..Options::default()
        };
        compile(&source, &options, machine).map_err(|errors| errors[0].message.clone().into())
    }

    pub fn with(&self, request: Request) -> Case {
        Case {
            request,
            ..self.clone()
        }
    }
}
