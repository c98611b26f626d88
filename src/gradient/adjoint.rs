//! From the names that a gradient is asked with to its compiled programs.

use std::sync::Arc;
use std::time::Instant;

use stencilc_compiler::Compiled;
use stencilc_compiler::adjoint::{Adjoint, AdjointSpec};
use stencilc_compiler::plan::Request;
use stencilc_runtime::Executable;

use crate::program::derived::Derived;
use crate::{Checked, Error, Kind, Result};

fn distinct<T: PartialEq>(items: Vec<T>) -> Vec<T> {
    items.into_iter().fold(Vec::new(), |mut kept, item| {
        kept.extend((!kept.contains(&item)).then_some(item));
        kept
    })
}

impl Checked {
    /// The names are those of the objective, of the start values that derivatives are by, and of what is loaded.
    pub(crate) fn adjoint_spec(
        &self,
        of: &[&str],
        by: &[&str],
        loaded: &[&str],
    ) -> Result<AdjointSpec> {
        if of.is_empty() {
            return Err(Error::argument(
                "the objective has no term: give it a sum, a dot or a fit",
            ));
        }
        let starts = |names: &mut dyn Iterator<Item = &&str>| {
            let named = names.map(|name| Ok(self.start_named(name)?.parts));
            named
                .collect::<Result<Vec<_>>>()
                .map(|parts| distinct(parts.concat()))
        };
        let of = of
            .iter()
            .map(|name| Ok(self.output_named(name)?.parts))
            .collect::<Result<Vec<_>>>()?;
        let loaded = &mut loaded
            .iter()
            .filter(|name| !self.kind(name).is_ok_and(|kind| kind == Kind::Points));
        Ok(AdjointSpec {
            dependents: distinct(of.concat()),
            independents: starts(&mut by.iter())?,
            loaded: starts(loaded)?,
            locates_faults: false,
        })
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
        let (checked, started) = (self.clone().on(self.machine()), Instant::now());
        let request = checked.request_here(self.sharing.request(&self.options));
        let Adjoint {
            forward,
            backward,
            start,
            links,
        } = checked.plan_adjoint(&spec, request)?;
        let [forward, backward, start] = [forward, backward, start]
            .map(|own| Executable::new(own).map(Arc::new).map_err(Error::run));
        let executables = Adjoint {
            forward: forward?,
            backward: backward?,
            start: start?,
            links,
        };
        Ok(Derived {
            checked,
            spec,
            executables,
            compile_seconds: started.elapsed().as_secs_f64(),
        })
    }
}
