//! From the names that a gradient is asked with to its compiled programs.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use stencilc_compiler::Compiled;
use stencilc_compiler::adjoint::{Adjoint, AdjointSpec};
use stencilc_compiler::plan::Request;
use stencilc_runtime::Executable;

use crate::program::derived::Derived;
use crate::{Checked, Error, Kind, Result};

/// Adds those that it does not have yet.
fn extend_distinct<T: PartialEq>(items: &mut Vec<T>, new: Vec<T>) {
    for item in new {
        if !items.contains(&item) {
            items.push(item);
        }
    }
}

impl Checked {
    /// The names are those of the objective, of the start values that derivatives are by, and of what is loaded.
    pub(crate) fn adjoint_spec(
        &self,
        dependents: &[String],
        independents: &[&str],
        loaded: &[&str],
    ) -> Result<AdjointSpec> {
        if dependents.is_empty() {
            return Err(Error::argument(
                "the objective has no term: give it a sum, a dot or a fit",
            ));
        }
        let mut spec = AdjointSpec::default();
        for name in dependents.iter().flat_map(|name| self.parts(name)) {
            extend_distinct(&mut spec.dependents, self.dependent_named(&name)?.parts);
        }
        for name in independents.iter().flat_map(|name| self.parts(name)) {
            extend_distinct(&mut spec.independents, self.start_named(&name)?.parts);
        }
        for name in loaded.iter().flat_map(|name| self.parts(name)) {
            if !matches!(self.kind(&name), Ok(Kind::Points)) {
                extend_distinct(&mut spec.loaded, self.start_named(&name)?.parts);
            }
        }
        Ok(spec)
    }

    pub(crate) fn plan_adjoint(
        &self,
        spec: &AdjointSpec,
        request: Request,
    ) -> Result<Adjoint<Compiled>> {
        let machine = self.machine();
        stencilc_compiler::compile_adjoint(
            self.program(),
            spec,
            &self.compiler_options(request, &machine),
            &machine.0,
        )
        .map_err(|cause| Error::new(crate::ErrorKind::Program, cause))
    }

    pub(crate) fn derive(&self, spec: AdjointSpec) -> Result<Derived> {
        self.derive_for(spec, self.sharing.request(&self.options))
    }

    fn derive_for(&self, spec: AdjointSpec, request: Request) -> Result<Derived> {
        let checked = self.clone().on(self.machine());
        let started = Instant::now();
        let request = checked.request_here(request);
        let compiled = checked.plan_adjoint(&spec, request)?;
        let load = |compiled| Executable::new(compiled).map(Arc::new).map_err(Error::run);
        let executables = Adjoint {
            forward: load(compiled.forward)?,
            backward: load(compiled.backward)?,
            start: load(compiled.start)?,
            links: compiled.links,
        };
        Ok(Derived {
            checked,
            spec,
            executables,
            compile_seconds: started.elapsed().as_secs_f64(),
            influence: OnceLock::new(),
        })
    }
}

impl Derived {
    /// The programs that give influences in place of this gradient. Each rank gets the same box of them as of that.
    pub(super) fn influence(&self) -> Result<&Derived> {
        if let Some(influence) = self.influence.get() {
            return Ok(influence);
        }
        let checked = &self.checked;
        let mut request = checked.sharing.request(&checked.options);
        if checked.ranks().is_some() {
            let plan = &self.executables.forward.compiled().main().plan;
            request.rank_grid = plan.request().rank_grid;
        }
        let spec = AdjointSpec {
            traces_influence: true,
            ..self.spec.clone()
        };
        let influence = checked.derive_for(spec, request)?;
        Ok(self.influence.get_or_init(|| Box::new(influence)))
    }
}
