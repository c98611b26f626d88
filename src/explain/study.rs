//! A planned program, with the models that other plans can be put to.

use stencilc_compiler::machine::{Machine, Seconds};
use stencilc_compiler::model::{InCore, Model, Overhead};
use stencilc_compiler::plan::{self, Request};
use stencilc_compiler::planner::{self, Ranking};
use stencilc_compiler::{Compiled, Planned};

use crate::report::mlups;
use crate::{Checked, Error, Options, Plan, Result};

/// The network is shown with the scaling on a cluster.
pub const LISTED_OVERHEADS: [Overhead; 5] = [
    Overhead::Tiles,
    Overhead::Barriers,
    Overhead::Edges,
    Overhead::Points,
    Overhead::Tables,
];

pub struct Study<'a> {
    pub checked: &'a Checked,
    pub compiled: &'a Compiled,
    pub request: &'a Request,
    /// One for each segment.
    pub models: Vec<Model<'a>>,
    /// Stands for the counted in-core times.
    pub given: Option<InCore>,
}

/// Plans a program with the in-core times that were given, if any.
pub fn plan(checked: &Checked, request: &Request, given: Option<InCore>) -> Result<Compiled> {
    let mut compiled = checked.plan(request.clone())?;
    if given.is_some() {
        let rankings = Study::of(checked, &compiled, request, given, |study| {
            study.replan(request)
        })?;
        let schedules = compiled
            .segments
            .into_iter()
            .map(|segment| segment.schedule);

        let planned = |(schedule, ranking)| Planned::new(schedule, ranking);
        compiled.segments = schedules.zip(rankings).map(planned).collect();
    }
    Ok(compiled)
}

impl<'a> Study<'a> {
    /// Lends a study to `work`, since its models borrow the machine.
    pub fn of<R>(
        checked: &Checked,
        compiled: &Compiled,
        request: &Request,
        given: Option<InCore>,
        work: impl FnOnce(&mut Study<'_>) -> R,
    ) -> R {
        let machine = checked.machine().0;
        let mut models = compiled.models(&machine, request.ranks_per_node);
        for model in &mut models {
            model.supposed.in_core = given;
        }
        work(&mut Study {
            checked,
            compiled,
            request,
            models,
            given,
        })
    }

    pub fn machine(&self) -> &'a Machine {
        self.models[0].machine
    }

    pub fn replan(&self, request: &Request) -> Result<Vec<Ranking>> {
        planner::choose(request, &self.models).map_err(Error::argument)
    }

    /// The main plan and the MLUP/s of a variant of the program, such as one of another size.
    pub fn variant(&self, options: Options, request: &Request) -> Result<(plan::Plan, f64)> {
        let mut checked = Checked::new(self.checked.source().clone(), options)?;
        checked.adjoint.clone_from(&self.checked.adjoint);
        let compiled = plan(&checked, request, self.given)?;
        Ok((
            compiled.main().plan.clone(),
            mlups(&compiled, 1, compiled.seconds_per_step()),
        ))
    }

    /// The speed if a pass of each segment takes so long.
    pub fn mlups(&self, pass_times: impl IntoIterator<Item = Seconds>) -> f64 {
        mlups(self.compiled, 1, self.compiled.in_a_step(pass_times).0)
    }

    /// Of each segment, as planned.
    pub fn pass_times(&self) -> Vec<Seconds> {
        let segments = self.compiled.segments.iter();
        segments
            .map(|segment| segment.prediction.pass_time)
            .collect()
    }

    /// The share of a step that so much time in each pass of a segment takes.
    pub fn share(&self, segment: usize, time: Seconds) -> f64 {
        let passes = self.compiled.segments[segment]
            .schedule
            .passes
            .assumed_in_a_step;
        time * passes / Seconds(self.compiled.seconds_per_step())
    }

    /// A plan as the library shows it.
    pub fn public(&self, plan: &plan::Plan) -> Plan {
        Plan::new(plan, &self.compiled.program, self.compiled.executor)
    }
}
