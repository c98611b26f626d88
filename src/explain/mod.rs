//! The model's analysis of a program: what bounds it, why its plan won, and what would help.

mod cluster;
mod losers;
mod nest;
mod text;
mod what_if;

use serde::Serialize;
use stencilc_compiler::model::ecm::InCore;
use stencilc_compiler::model::predict::Model;
use stencilc_compiler::plan::{self, Ranking, Request};
use stencilc_compiler::{Compiled, Planned};
use stencilc_runtime::host;

use self::cluster::Cluster;
use self::losers::Loser;
use self::nest::Nest;
use self::what_if::WhatIf;
use crate::report::{as_map, mlups};
use crate::{Checked, Error, Plan, Precision, Predicted, Program, Result};

const MAX_GIVEN_CYCLES: f64 = 1e9;

/// What [`Checked::explain`] may be asked beyond a program's [`Options`](crate::Options).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ExplainOptions {
    /// `T_OL` and `T_nOL` in cycles for a cache line of results, in place of the counted ones of every loop nest.
    pub in_core: Option<(f64, f64)>,
    /// Adds the scaling on a cluster with one rank a node: up to this many ranks, or up to a grid of them with a
    /// number for each axis. The limit is 65,536 ranks.
    pub ranks: Option<Vec<u64>>,
}

/// The model's analysis. It displays as `stencilc explain` prints it, and serializes as `stencilc explain --json` does.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// The name and size of each axis.
    #[serde(serialize_with = "as_map")]
    pub grid: Vec<(String, u64)>,
    /// The type of the fields' values.
    pub precision: Precision,
    /// The steps of a whole run.
    pub steps: u64,
    /// The threads that were offered.
    pub threads: usize,
    machine: String,
    /// The plan that won.
    pub plan: Plan,
    /// What the model expects of a whole run.
    pub predicted: Predicted,
    roofline_mlups: f64,
    in_core_given: bool,
    sweeps: Vec<Nest>,
    /// The share of a step that each cost outside the loop nests takes.
    #[serde(serialize_with = "as_map")]
    overheads: Vec<(String, f64)>,
    alternatives: Vec<Loser>,
    what_if: Vec<WhatIf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cluster: Option<Cluster>,
    /// L1 to memory.
    #[serde(skip)]
    levels: Vec<&'static str>,
}

impl Checked {
    /// Plans the program and explains the plan. It allocates no field and runs nothing.
    ///
    /// With a machine in the options, the code is modelled for that machine whatever this CPU is, and the default is
    /// a thread for each of its cores.
    ///
    /// ```
    /// let mut options = stencilc::Options::default();
    /// options.machine = Some(stencilc::Machine::find("snb")?);
    /// (options.block, options.time_block) = (Some(vec![0]), Some(1));
    /// let daxpy = stencilc::check("grid x = 100_000_000  field a  field b  step { a += 0.1*b }", &options)?;
    /// assert!(daxpy.explain(&Default::default())?.to_string().contains("{4 || 4 | 6 | 6 | 12.96}"));
    /// # Ok::<(), stencilc::Error>(())
    /// ```
    pub fn explain(&self, asked: &ExplainOptions) -> Result<Explanation> {
        let given = asked.in_core.map(|(t_ol, t_nol)| InCore { t_ol, t_nol });
        let is_time = |cycles: f64| (0.0..=MAX_GIVEN_CYCLES).contains(&cycles);
        if given.is_some_and(|given| !is_time(given.t_ol) || !is_time(given.t_nol) || given.cycles() == 0.0) {
            return Err(Error::argument("in-core times are cycles from 0 to 1e9, and cannot both be 0"));
        }
        let ranks = asked.ranks.as_deref().map(|ranks| cluster::Size::new(ranks, self.grid().len())).transpose()?;

        let mut request = self.options.request();
        match &self.options.machine {
            Some(machine) => request.threads = self.options.threads.unwrap_or(machine.0.cores),
            None => request.host = Some(host::isa()),
        }
        let checked = self.clone().on(self.machine());
        let mut compiled = checked.plan(request.clone())?;
        if given.is_some() {
            let Ranking { plan, prediction, alternatives } =
                Study::of(&checked, &compiled, &request, given, |study| study.replan(&request))?;
            compiled.segments[0] = Planned { plan, prediction, alternatives, ..compiled.segments[0].clone() };
        }
        Study::of(&checked, &compiled, &request, given, |study| {
            Ok(Explanation { cluster: ranks.map(|size| study.cluster(&size)).transpose()?, ..study.explanation() })
        })
    }
}

impl Program {
    /// Explains the plan that this program runs under.
    pub fn explain(&self) -> Explanation {
        let request = Request { host: Some(host::isa()), ..self.checked().options.request() };
        Study::of(self.checked(), self.compiled(), &request, None, |study| study.explanation())
    }
}

/// A planned program, with a model that other plans can be put to.
struct Study<'a> {
    checked: &'a Checked,
    compiled: &'a Compiled,
    request: &'a Request,
    model: Model<'a>,
}

impl Study<'_> {
    fn of<R>(
        checked: &Checked,
        compiled: &Compiled,
        request: &Request,
        given: Option<InCore>,
        work: impl FnOnce(&mut Study<'_>) -> R,
    ) -> R {
        let machine = checked.machine().0;
        let mut model = Model::new(&compiled.program, &compiled.main().schedule, &machine, request.ranks_per_node);
        model.supposed.in_core = given;
        work(&mut Study { checked, compiled, request, model })
    }

    fn replan(&self, request: &Request) -> Result<Ranking> {
        plan::choose(request, &self.model).map_err(Error::argument)
    }

    /// The plan and the MLUP/s of a variant of the program, such as one of another size.
    fn variant(&self, options: crate::Options, request: &Request) -> Result<(plan::Plan, f64)> {
        let checked = Checked::new(self.checked.source().clone(), options)?;
        let compiled = checked.plan(request.clone())?;
        let (plan, seconds) = match self.model.supposed.in_core {
            None => (compiled.main().plan.clone(), compiled.main().prediction.seconds_per_step),
            given => Study::of(&checked, &compiled, request, given, |study| study.replan(request))
                .map(|ranking| (ranking.plan, ranking.prediction.seconds_per_step))?,
        };
        Ok((plan, mlups(&compiled, 1, seconds)))
    }

    fn mlups(&self, seconds_per_step: f64) -> f64 {
        mlups(self.compiled, 1, seconds_per_step)
    }

    fn public(&self, plan: &plan::Plan) -> Plan {
        Plan::new(plan, &self.compiled.program)
    }

    fn explanation(&mut self) -> Explanation {
        let (checked, compiled, machine) = (self.checked, self.compiled, self.model.machine);
        let prediction = &compiled.main().prediction;
        let share = |cycles: f64| machine.seconds(cycles) / prediction.seconds_per_step;
        Explanation {
            grid: checked.grid(),
            precision: checked.precision(),
            steps: checked.steps(),
            threads: self.request.threads,
            machine: machine.name.clone(),
            plan: self.public(&compiled.main().plan),
            predicted: Predicted::new(compiled, checked.steps()),
            roofline_mlups: self.mlups(prediction.roofline_seconds_per_step),
            in_core_given: self.model.supposed.in_core.is_some(),
            sweeps: (0..prediction.sweeps.len()).map(|index| self.nest(index)).collect(),
            overheads: losers::overheads(prediction).map(|(name, cycles)| (name.to_owned(), share(cycles))).to_vec(),
            alternatives: self.losers(),
            what_if: self.what_ifs(),
            cluster: None,
            levels: (0..=machine.caches.len()).map(|level| machine.level_name(level)).collect(),
        }
    }
}
