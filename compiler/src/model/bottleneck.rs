//! What bounds the speed of a loop nest or a pass.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::machine::CACHE_NAMES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bottleneck {
    /// The throughput of instructions.
    Core,
    /// The recurrence of an ordered block.
    Latency,
    /// The link from this cache inwards, where 1 is L2.
    Cache(usize),
    Memory,
    Overhead(Overhead),
}

/// A cost outside the kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overhead {
    /// Visiting the tiles and calling the kernels.
    Tiles,
    Barriers,
    /// Ghost cells and copies.
    Edges,
    /// Sources and receivers.
    Points,
    /// Computed tables: the rows of fields over `t`.
    Tables,
    /// Exchanging halos among ranks.
    Network,
}

impl Bottleneck {
    /// As reports and their JSON spell it.
    pub fn name(self) -> &'static str {
        match self {
            Bottleneck::Core => "core",
            Bottleneck::Latency => "latency",
            Bottleneck::Cache(level) => CACHE_NAMES[level],
            Bottleneck::Memory => "memory",
            Bottleneck::Overhead(Overhead::Tiles) => "overhead",
            Bottleneck::Overhead(overhead) => overhead.name(),
        }
    }
}

impl fmt::Display for Bottleneck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Serialize for Bottleneck {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl Overhead {
    pub const ALL: [Overhead; 6] = [
        Overhead::Tiles,
        Overhead::Barriers,
        Overhead::Edges,
        Overhead::Points,
        Overhead::Tables,
        Overhead::Network,
    ];

    /// As `explain` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Overhead::Tiles => "tiles",
            Overhead::Barriers => "barriers",
            Overhead::Edges => "edges",
            Overhead::Points => "points",
            Overhead::Tables => "tables",
            Overhead::Network => "network",
        }
    }
}
