//! The text form of a schedule.

use std::fmt;

use super::sweeps::{Schedule, Work};

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{} buffers",
            self.buffers
                .values()
                .filter(|buffer| buffer.is_used)
                .count()
        )?;
        for (index, sweep) in self.sweeps.values().enumerate() {
            if let Some(block) = self
                .blocks
                .iter()
                .find(|block| block.sweeps.contains(&index) && !block.axes.is_empty())
            {
                write!(
                    f,
                    "{}",
                    if block.sweeps.start == index {
                        "each plane: "
                    } else {
                        "       and: "
                    }
                )?;
            }
            match &sweep.work {
                Work::Compute(kernel) => {
                    write!(f, "compute {}", self.kernels[*kernel].label)?;
                    for producer in self.kernels[*kernel]
                        .feed
                        .iter()
                        .flat_map(|feed| &feed.producers)
                    {
                        write!(
                            f,
                            ", with {} in ring buffers at {}",
                            self.kernels[producer.kernel].label, producer.reach
                        )?;
                    }
                }
                Work::Copy { .. } => write!(f, "copy")?,
                Work::Keep { .. } => write!(f, "keep")?,
                Work::Clear { .. } => write!(f, "clear")?,
                Work::Inject { .. } => write!(f, "inject")?,
                Work::Sample(_) => write!(f, "sample")?,
            }
            write!(f, " on {}", sweep.region)?;
            if sweep.every > 1 {
                write!(f, " every {}", sweep.every)?;
            }
            for (verb, writes) in [("reads", false), ("writes", true)] {
                let slots = sweep
                    .accesses
                    .iter()
                    .filter(|access| access.writes == writes);
                let names: Vec<_> = slots.map(|access| access.slot.to_string()).collect();
                if !names.is_empty() {
                    write!(f, ", {verb} {}", names.join(" "))?;
                }
            }
            writeln!(f)?;
        }
        for (slot, from) in self.renamed.iter().filter(|&(slot, &from)| slot != from) {
            writeln!(f, "{from} becomes {slot}")?;
        }
        Ok(())
    }
}
