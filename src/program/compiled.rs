//! From a checked program to machine code.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use stencilc_compiler::Compiled;
use stencilc_compiler::plan::Request;
use stencilc_runtime::{Executable, host, with_standard_arithmetic};

use crate::program::derived::DerivedCache;
use crate::{Checked, Error, Machine, Plan, Result};

/// A compiled program. Clones share the code, which is freed with the last of them and of their simulations.
#[derive(Clone)]
pub struct Program {
    checked: Checked,
    pub(crate) executable: Arc<Executable>,
    /// From source text to callable code.
    pub(crate) compile_seconds: f64,
    pub(crate) adjoints: Arc<DerivedCache>,
}

/// A form that a program passes through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// The schedule and the vector IR.
    Ir,
    /// Cranelift's IR.
    Clif,
    /// The machine code, disassembled.
    Asm,
    /// The statements and their operations, once the arithmetic is fixed.
    Program,
    /// The segments of a step, with their sweeps and buffers.
    Schedule,
}

impl Checked {
    /// Plans and compiles the program for this CPU.
    pub fn compile(&self) -> Result<Program> {
        with_standard_arithmetic(|| self.compile_with(self.sharing.request(&self.options)))
    }

    /// The text of a stage, for people to read: its form may change in any release.
    ///
    /// It is made for the machine of the options, which need not be one that this CPU can stand in for.
    pub fn emit(&self, stage: Stage) -> Result<String> {
        with_standard_arithmetic(|| {
            let compiled = self.model()?;
            match stage {
                Stage::Program => Ok(compiled.program.to_string()),
                Stage::Schedule => Ok(compiled.schedule_text()),
                Stage::Ir => Ok(compiled.ir_text()),
                Stage::Clif => stencilc_runtime::clif_text(&compiled).map_err(Error::run),
                Stage::Asm => stencilc_runtime::asm_text(&compiled).map_err(Error::run),
            }
        })
    }

    /// Plans for the machine of the options, with code that is not meant to run here.
    pub(crate) fn model(&self) -> Result<Compiled> {
        self.plan(self.options.request())
    }

    pub(crate) fn compile_with(&self, request: Request) -> Result<Program> {
        let checked = self.clone().on(self.machine());
        let started = Instant::now();
        let executable =
            Arc::new(Executable::new(checked.plan_here(request)?).map_err(Error::run)?);
        Ok(Program::new(
            checked,
            executable,
            started.elapsed().as_secs_f64(),
        ))
    }

    /// Plans code that this CPU can run.
    pub(crate) fn plan_here(&self, request: Request) -> Result<Compiled> {
        self.plan(self.request_here(request))
    }

    /// Limits a request to the instructions that this CPU has, and those of all other ranks.
    pub(crate) fn request_here(&self, request: Request) -> Request {
        Request {
            host: Some(self.ranks().map_or_else(host::isa, |ranks| ranks.isa)),
            ..request
        }
    }

    pub(crate) fn machine(&self) -> Machine {
        self.options.machine.clone().unwrap_or_else(Machine::host)
    }

    pub(crate) fn compiler_options(
        &self,
        request: Request,
        machine: &Machine,
    ) -> stencilc_compiler::Options {
        stencilc_compiler::Options {
            overrides: self.options.overrides(),
            strict: self.options.strict,
            fma: request.host.unwrap_or(machine.0.isa).has_fma(),
            request,
            contiguous: None,
            policy: None,
        }
    }

    pub(crate) fn plan(&self, request: Request) -> Result<Compiled> {
        if let Some(spec) = &self.adjoint {
            return Ok(self.plan_adjoint(spec, request)?.backward);
        }
        let machine = self.machine();
        stencilc_compiler::compile(
            self.source().text(),
            &self.compiler_options(request, &machine),
            &machine.0,
        )
        .map_err(|diagnostics| self.source().refusal(&diagnostics))
    }
}

impl Program {
    pub(crate) fn new(
        checked: Checked,
        executable: Arc<Executable>,
        compile_seconds: f64,
    ) -> Program {
        Program {
            checked,
            executable,
            compile_seconds,
            adjoints: Arc::default(),
        }
    }

    /// What the program declares, and its warnings.
    pub fn checked(&self) -> &Checked {
        &self.checked
    }

    /// How it will be run.
    pub fn plan(&self) -> Plan {
        let compiled = self.compiled();
        Plan::new(&compiled.main().plan, &compiled.program, compiled.executor)
    }

    pub(crate) fn compiled(&self) -> &Compiled {
        self.executable.compiled()
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program")
            .field("checked", &self.checked)
            .field("plan", &self.plan())
            .finish_non_exhaustive()
    }
}
