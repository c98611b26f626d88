//! The model's analysis of a program: what bounds it, why its plan won, and what would help.

mod cluster;
mod effects;
mod explanation;
mod format;
mod losers;
mod nest;
mod nest_text;
mod study;
mod text;
mod what_if;

use stencilc_compiler::machine::Cycles;
use stencilc_compiler::model::InCore;
use stencilc_compiler::plan::Request;
use stencilc_runtime::{host, with_standard_arithmetic};

use self::cluster::ClusterSize;
pub use self::explanation::Explanation;
use self::study::Study;
use crate::{Checked, Error, Program, Result};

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
        with_standard_arithmetic(|| {
            let given = asked.in_core.map(given_in_core).transpose()?;
            let cluster = match &asked.ranks {
                Some(ranks) => Some(ClusterSize::new(ranks, self.grid().len())?),
                None => None,
            };

            let mut request = self.options.request();
            match &self.options.machine {
                Some(machine) => request.threads = self.options.threads.unwrap_or(machine.0.cores),
                None => request.host = Some(host::isa()),
            }
            let checked = self.clone().on(self.machine());
            let compiled = study::plan(&checked, &request, given)?;
            Study::of(&checked, &compiled, &request, given, |study| {
                Ok(Explanation {
                    cluster: cluster.map(|size| study.cluster(&size)).transpose()?,
                    ..study.explanation()
                })
            })
        })
    }
}

fn given_in_core((t_ol, t_nol): (f64, f64)) -> Result<InCore> {
    let allowed = 0.0..=MAX_GIVEN_CYCLES;
    if !allowed.contains(&t_ol) || !allowed.contains(&t_nol) || t_ol.max(t_nol) == 0.0 {
        return Err(Error::argument(
            "in-core times are cycles from 0 to 1e9, and cannot both be 0",
        ));
    }
    Ok(InCore {
        t_ol: Cycles(t_ol),
        t_nol: Cycles(t_nol),
    })
}

impl Program {
    /// Explains the plan that this program runs under.
    pub fn explain(&self) -> Explanation {
        with_standard_arithmetic(|| {
            let request = Request {
                host: Some(host::isa()),
                ..self.checked().options.request()
            };
            Study::of(self.checked(), self.compiled(), &request, None, |study| {
                study.explanation()
            })
        })
    }
}
