//! A machine as editable TOML. Only a [valid](Machine::validate) one is ever read.

use serde::Deserialize;

use super::assumptions::Assumptions;
use super::figures::{FORMAT, Machine};

/// Heads every description that is written.
const GUIDE: &str = "\
# A machine description for stencilc, which you may edit. Times are core cycles unless a name says otherwise.
#
# ideal            As in the ECM paper: half of each cache is perfect, nothing stalls, and no unit hinders another.
# effective_cores  How many cores' worth of work they do when all run at once.
# team_slowdown    How much longer the slowest of several threads takes than one thread alone.
# window           Waiting instructions that a core can look past, to start on the next turn of a loop.
# loads_overlap    Load instructions run beside transfers instead of adding to them.
# instructions     Cycles for each in a stream of independent ones, by SIMD width (0 bits is scalar).
#                  A latency is the cycles until a result can be used. A gather is of f64; if it is slow, kernels
#                  load each lane by itself.
# caches           From L1 outwards. Plans count on usable_bytes, and on less of them the fewer ways there are.
#                  latency, here and under memory, is the whole time of one load that nothing has prefetched.
# caches.link      To the next level: load and evict are cycles for a 64-byte line, and duplex runs both at once.
#                  One that overlaps runs beside the other terms, but for the part (0 to 1) that is exposed.
# memory           bandwidth_gb is in 1e9 bytes a second for 1, 2, ... threads. streaming_store is cycles for a line.
#                  nodes are NUMA nodes, and a line from another one takes remote times as long.
# prefetch         in_rows and in_strips are the part of the stalls at a stream's start that prefetch instructions
#                  leave, and preload is the part of memory's time that preloads leave. With many more than so many
#                  streams, each line from beyond L2 takes 1 + crowding times as long. Among very many, each line
#                  from L2 takes crowding_in_l1 times as long.
# tlb              The memory that its pages cover, and the cycles for a page that it lacks.
# network          Between the ranks of a cluster. It is never measured.
# fitted           Optional: other values for the model's constants, whose names may change between releases.

";

#[derive(Debug, thiserror::Error)]
pub enum DescriptionError {
    #[error("{}", .0.to_string().trim_end())]
    Syntax(#[from] toml::de::Error),
    #[error("it has format {0}, which needs a newer stencilc: this one reads format {FORMAT}")]
    Newer(u32),
    #[error("{0}")]
    Invalid(String),
}

impl Machine {
    pub fn from_toml(text: &str) -> Result<Machine, DescriptionError> {
        // The version comes first, or a newer file would be blamed for its new keys.
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let Versioned { format } = toml::from_str(text)?;
        if format > FORMAT {
            return Err(DescriptionError::Newer(format));
        }
        let mut machine = toml::from_str::<Machine>(text)?.with_typical_figures();
        machine.validate().map_err(DescriptionError::Invalid)?;
        // Format 1 had no key `ideal`, so a copy of a built-in machine is known by its name.
        if format == 1 && Machine::BUILTIN_NAMES.contains(&machine.name.as_str()) {
            machine.assumptions = Assumptions::PAPER;
        }
        machine.format = FORMAT;
        Ok(machine)
    }

    pub fn to_toml(&self) -> String {
        GUIDE.to_owned() + &toml::to_string(self).expect("TOML can hold every field of a machine")
    }
}
