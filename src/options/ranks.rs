//! One run that the processes of a cluster share. Only the command line makes one, so the library never starts MPI.
//!
//! Every method that is not a plain question is collective: all ranks call it, in the same order.

#![cfg_attr(not(feature = "mpi"), allow(dead_code))]

use std::sync::Arc;

use stencilc_compiler::machine::Isa;
use stencilc_compiler::plan::Request;
use stencilc_compiler::{Compiled, Planned};
use stencilc_runtime::affinity::{self, Cpus};
use stencilc_runtime::cluster::{Cluster, broadcast, first_failure};
use stencilc_runtime::host;

use crate::options::choices::MAX_THREADS;
use crate::{Error, Machine, Options, Result};

/// Each x86 set includes those before it.
const ISAS: [Isa; 5] = [Isa::Sse, Isa::Avx, Isa::Avx2, Isa::Avx512, Isa::Neon];

/// What the ranks have agreed on, so that all make the same plan.
pub(crate) struct Ranks {
    pub cluster: Arc<dyn Cluster>,
    /// The widest that every rank has.
    pub isa: Isa,
    /// The default for each rank.
    pub threads: usize,
    /// The fewest cores that a rank is bound to.
    pub bound_cores: usize,
    /// Whether the launcher has kept this rank off some of its node's cores.
    pub is_bound: bool,
    /// Those that share this one's memory, itself included.
    neighbours: Vec<usize>,
    most_per_node: usize,
    node_cpus: Cpus,
}

impl Ranks {
    /// `node` is the same number for ranks that share memory.
    pub fn new(cluster: Arc<dyn Cluster>, node: usize) -> Result<Ranks> {
        let nodes = cluster.gather(&[node as u64]);
        let neighbours: Vec<usize> = (0..nodes.len())
            .filter(|&rank| nodes[rank] == node as u64)
            .collect();
        let (own, usable) = (affinity::allowed(), affinity::usable());
        let all = cluster.gather(&own);
        let cpus: Vec<Cpus> = neighbours
            .iter()
            .map(|&rank| all.as_chunks().0[rank])
            .collect();
        let range = |own: usize| {
            cluster
                .gather(&[own as u64])
                .iter()
                .fold((own, own), |(a, b), &n| {
                    (a.min(n as usize), b.max(n as usize))
                })
        };
        let (narrowest, widest) = range(
            ISAS.iter()
                .position(|&isa| isa == host::isa())
                .expect("all are listed"),
        );
        if narrowest != widest && ISAS[widest] == Isa::Neon {
            return Err(Error::run(
                "the ranks are on both x86 and Arm CPUs, whose results may differ",
            ));
        }
        let asked = host::asked_threads().ok().flatten();
        Ok(Ranks {
            isa: ISAS[narrowest],
            threads: range(asked.unwrap_or_else(|| affinity::fair_share(&own, &cpus, usable))).0,
            bound_cores: range(usable).0,
            most_per_node: range(neighbours.len()).1,
            is_bound: own != affinity::union(&cpus),
            node_cpus: affinity::union(&cpus),
            neighbours,
            cluster,
        })
    }

    pub fn is_first(&self) -> bool {
        self.cluster.rank() == 0
    }

    /// The part of an evenly shared grid that is on this rank's node.
    pub fn node_share(&self) -> f64 {
        self.neighbours.len() as f64 / self.cluster.size() as f64
    }

    /// Fails on all ranks if it failed on any.
    pub fn agree<T>(&self, own: Result<T>) -> Result<T> {
        match first_failure(&*self.cluster, own.as_ref().err().map(Error::to_string)) {
            Some(message) if own.is_ok() || !self.is_first() => Err(Error::run(message)),
            _ => own,
        }
    }

    /// Whether each flag is set on any rank.
    pub fn any<const N: usize>(&self, flags: [bool; N]) -> [bool; N] {
        let mut words = flags.map(u64::from);
        self.cluster.merge_bits(&mut words);
        words.map(|word| word != 0)
    }

    /// The text that rank 0 alone makes.
    pub fn text_of_first(&self, make: impl FnOnce() -> Result<String>) -> Result<String> {
        let own = self.agree(if self.is_first() {
            make()
        } else {
            Ok(String::new())
        })?;
        Ok(String::from_utf8_lossy(&broadcast(&*self.cluster, 0, own.into_bytes())).into_owned())
    }

    /// The machine that rank 0 finds. It looks with all the cores of its node's ranks, which the model shares out.
    pub fn machine_of_first(&self, find: impl FnOnce() -> Result<Machine>) -> Result<Machine> {
        Machine::from_toml(
            &self.text_of_first(|| Ok(affinity::on(&self.node_cpus, find)?.to_toml()))?,
        )
    }

    /// Each rank's buffers could fit where those of a whole node do not.
    pub fn check_memory(
        &self,
        compiled @ Compiled {
            program, layouts, ..
        }: &Compiled,
    ) -> Result<()> {
        let used = |own: &Planned| {
            own.schedule
                .buffers
                .values()
                .filter(|buffer| buffer.is_used)
                .map(|buffer| layouts[buffer.ghosts].shape(buffer.axes).1 as f64)
                .sum()
        };
        let elements = compiled.segments.iter().map(used).fold(0.0, f64::max);
        let all = self
            .cluster
            .gather(&[(elements * program.precision.bytes() as f64).to_bits()]);
        let needed = self
            .neighbours
            .iter()
            .map(|&rank| f64::from_bits(all[rank]))
            .sum();
        self.agree(stencilc_runtime::check_shared(needed).map_err(Error::run))
    }
}

/// Among whom a run is shared, and how.
#[derive(Clone, Default)]
pub(crate) struct Sharing {
    /// None for a process on its own.
    pub ranks: Option<Arc<Ranks>>,
    /// The parts into which ranks cut each axis; one number is how many ranks get a part.
    pub grid: Option<Vec<u64>>,
}

impl Sharing {
    pub fn size(&self) -> usize {
        self.ranks.as_ref().map_or(1, |ranks| ranks.cluster.size())
    }

    pub fn validate(&self) -> Result<()> {
        match (self.at_work(), self.size()) {
            (asked, size) if asked > size => Err(Error::argument(format!(
                "`--ranks` asks for {asked} ranks, but there are {size}"
            ))),
            _ => Ok(()),
        }
    }

    fn at_work(&self) -> usize {
        if let Some(&[count]) = self.grid.as_deref() {
            count as usize
        } else {
            self.size()
        }
    }

    /// Of each process.
    pub fn threads(&self, options: &Options) -> usize {
        match (&self.ranks, options.threads) {
            (Some(ranks), None) => ranks.threads.min(MAX_THREADS),
            _ => options.thread_count(),
        }
    }

    pub fn request(&self, options: &Options) -> Request {
        let rank_grid = self.grid.clone().filter(|parts| parts.len() > 1);
        let request = Request {
            threads: self.threads(options),
            rank_grid,
            ..options.request()
        };
        let Some(ranks) = &self.ranks else {
            return request;
        };
        Request {
            ranks: self.at_work(),
            rank: ranks.cluster.rank(),
            ranks_per_node: ranks.most_per_node,
            ..request
        }
    }
}
