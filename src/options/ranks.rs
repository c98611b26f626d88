//! One run that the processes of a cluster share. Only the command line makes one, so the library never starts MPI.
//!
//! Every method that is not a plain question is collective: all ranks call it, in the same order.

#![cfg_attr(not(feature = "mpi"), allow(dead_code))]

use std::ops::RangeInclusive;
use std::sync::Arc;

use stencilc_compiler::Compiled;
use stencilc_compiler::machine::Isa;
use stencilc_compiler::plan::Request;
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
    /// The most ranks that any node has.
    most_per_node: usize,
    /// Those that the ranks of this node may use between them.
    node_cpus: Cpus,
}

impl Ranks {
    /// `node` is the same number for ranks that share memory.
    pub fn new(cluster: Arc<dyn Cluster>, node: usize) -> Result<Ranks> {
        let nodes = cluster.gather(&[node as u64]);
        let neighbours: Vec<usize> = (0..nodes.len())
            .filter(|&rank| nodes[rank] == node as u64)
            .collect();
        let allowed = affinity::allowed();
        let usable = affinity::usable();
        let allowed_by_rank = cluster.gather(&allowed);
        let neighbours_cpus: Vec<Cpus> = neighbours
            .iter()
            .map(|&rank| allowed_by_rank.as_chunks().0[rank])
            .collect();
        let node_cpus = affinity::union(&neighbours_cpus);
        let isa = common_isa(&*cluster)?;
        let threads = match host::asked_threads() {
            Ok(Some(asked)) => asked,
            _ => affinity::fair_share(&allowed, &neighbours_cpus, usable),
        };
        Ok(Ranks {
            isa,
            threads: *range_over_ranks(&*cluster, threads).start(),
            bound_cores: *range_over_ranks(&*cluster, usable).start(),
            most_per_node: *range_over_ranks(&*cluster, neighbours.len()).end(),
            is_bound: allowed != node_cpus,
            node_cpus,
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
    pub fn agree<T>(&self, result: Result<T>) -> Result<T> {
        let failure = result.as_ref().err().map(Error::to_string);
        match first_failure(&*self.cluster, failure) {
            // Rank 0 keeps an error of its own, which has a kind and colours.
            Some(message) if result.is_ok() || !self.is_first() => Err(Error::run(message)),
            _ => result,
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
        let text = if self.is_first() {
            make()
        } else {
            Ok(String::new())
        };
        let bytes = broadcast(&*self.cluster, 0, self.agree(text)?.into_bytes());
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// The machine that rank 0 finds. It looks with all the cores of its node's ranks, which the model shares out.
    pub fn machine_of_first(&self, find: impl FnOnce() -> Result<Machine>) -> Result<Machine> {
        let toml = self.text_of_first(|| Ok(affinity::on(&self.node_cpus, find)?.to_toml()))?;
        Machine::from_toml(&toml)
    }

    /// Each rank's buffers could fit where those of a whole node do not.
    pub fn check_memory(&self, compiled: &Compiled) -> Result<()> {
        let bytes_by_rank = self.cluster.gather(&[buffer_bytes(compiled).to_bits()]);
        let needed = self
            .neighbours
            .iter()
            .map(|&rank| f64::from_bits(bytes_by_rank[rank]))
            .sum();
        self.agree(stencilc_runtime::check_shared(needed).map_err(Error::run))
    }
}

/// From the least `value` that a rank has to the greatest.
fn range_over_ranks(cluster: &dyn Cluster, value: usize) -> RangeInclusive<usize> {
    let mut least = value;
    let mut greatest = value;
    for other in cluster.gather(&[value as u64]) {
        least = least.min(other as usize);
        greatest = greatest.max(other as usize);
    }
    least..=greatest
}

/// The widest instruction set that every rank has.
fn common_isa(cluster: &dyn Cluster) -> Result<Isa> {
    let here = ISAS
        .iter()
        .position(|&isa| isa == host::isa())
        .expect("all are listed");
    let (narrowest, widest) = range_over_ranks(cluster, here).into_inner();
    if narrowest != widest && ISAS[widest] == Isa::Neon {
        return Err(Error::run(
            "the ranks are on both x86 and Arm CPUs, whose results may differ",
        ));
    }
    Ok(ISAS[narrowest])
}

/// What the buffers of the most demanding segment take on this rank.
fn buffer_bytes(compiled: &Compiled) -> f64 {
    let mut most_bytes = 0f64;
    for segment in &compiled.segments {
        let mut bytes = 0.0;
        for buffer in segment.schedule.buffers.values() {
            if buffer.is_used {
                let layout = &compiled.layouts[buffer.ghosts];
                let (_, elements) = layout.shape(buffer.axes);
                bytes +=
                    elements as f64 * (layout.layers.data_count() * layout.element.bytes()) as f64;
            }
        }
        most_bytes = most_bytes.max(bytes);
    }
    most_bytes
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
        let asked = self.at_work();
        let size = self.size();
        if asked > size {
            return Err(Error::argument(format!(
                "`--ranks` asks for {asked} ranks, but there are {size}"
            )));
        }
        Ok(())
    }

    /// The ranks that get a part of the grid.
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
