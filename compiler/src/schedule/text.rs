//! The text form of a schedule.

use std::fmt;

use super::{Schedule, Work};

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} buffers", self.buffers.len())?;
        for sweep in &self.sweeps {
            match &sweep.work {
                Work::Compute(kernel) => write!(f, "compute {}", self.kernels[*kernel].label)?,
                Work::Copy { .. } => write!(f, "copy")?,
                Work::Keep { .. } => write!(f, "keep")?,
                Work::Inject { .. } => write!(f, "inject")?,
                Work::Sample(_) => write!(f, "sample")?,
            }
            write!(f, " on {}", sweep.region)?;
            if sweep.every > 1 {
                write!(f, " every {}", sweep.every)?;
            }
            for (verb, writes) in [("reads", false), ("writes", true)] {
                let slots = sweep.accesses.iter().filter(|access| access.writes == writes);
                let names: Vec<_> = slots.map(|access| format!("b{}", access.slot)).collect();
                if !names.is_empty() {
                    write!(f, ", {verb} {}", names.join(" "))?;
                }
            }
            writeln!(f)?;
        }
        for (slot, from) in self.renamed.iter().enumerate().filter(|(slot, from)| slot != *from) {
            writeln!(f, "b{from} becomes b{slot}")?;
        }
        Ok(())
    }
}
