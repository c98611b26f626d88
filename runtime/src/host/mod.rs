//! What the CPU and the operating system say of themselves, and what they grant this process. Nothing here measures.

pub mod affinity;
mod caches;
mod cgroup;
mod cpu;
mod memory;
#[cfg(unix)]
mod signals;
mod topology;
mod usage;

pub use caches::{caches, sharing_if_confined};
pub use cpu::{asked_threads, cores, cpu_name, isa};
pub use memory::{Room, address_space_is_limited, process_room, shared_room};
#[cfg(unix)]
pub use signals::is_ignored;
pub use topology::{nodes, sort_by_nearness};
pub use usage::Usage;
