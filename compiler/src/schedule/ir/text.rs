//! The text form of a schedule.

use std::fmt;

use super::sweeps::{BetweenRecords, Schedule, Sweep, Work};

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let used = self.buffers.values().filter(|buffer| buffer.is_used);
        writeln!(f, "{} buffers", used.count())?;
        for (index, sweep) in self.sweeps.values().enumerate() {
            f.write_str(self.block_prefix(index))?;
            self.write_work(f, &sweep.work)?;
            write!(f, " on {}", sweep.region)?;
            for range in sweep.layers.ranges() {
                write!(f, " by {:?}", range.indices())?;
            }
            if sweep.every > 1 {
                write!(f, " every {}", sweep.every)?;
            }
            write_slots(f, sweep, false)?;
            write_slots(f, sweep, true)?;
            writeln!(f)?;
        }
        for (slot, &from) in self.renamed.iter() {
            if from != slot {
                writeln!(f, "{from} becomes {slot}")?;
            }
        }
        Ok(())
    }
}

impl Schedule {
    /// Marks the sweeps of an ordered block.
    fn block_prefix(&self, sweep: usize) -> &'static str {
        let mut ordered = self.blocks.iter().filter(|block| !block.axes.is_empty());
        match ordered.find(|block| block.sweeps.contains(&sweep)) {
            Some(block) if block.sweeps.start == sweep => "each plane: ",
            Some(_) => "       and: ",
            None => "",
        }
    }

    fn write_work(&self, f: &mut fmt::Formatter<'_>, work: &Work) -> fmt::Result {
        match work {
            Work::Compute(kernel) => {
                let kernel = &self.kernels[*kernel];
                write!(f, "compute {}", kernel.label)?;
                if let Some(BetweenRecords { kernel, every }) = kernel.between_records {
                    write!(f, " every {every}, else {}", self.kernels[kernel].label)?;
                }
                for producer in kernel.feed.iter().flat_map(|feed| &feed.producers) {
                    let label = &self.kernels[producer.kernel].label;
                    write!(f, ", with {label} in ring buffers at {}", producer.reach)?;
                }
                Ok(())
            }
            Work::Copy { .. } => f.write_str("copy"),
            Work::Keep { .. } => f.write_str("keep"),
            Work::Clear { .. } => f.write_str("clear"),
            Work::Inject { .. } => f.write_str("inject"),
            Work::Sample(_) => f.write_str("sample"),
            Work::Project(projection) => {
                let label = &self.kernels[projection.kernel].label;
                write!(f, "project {label} from {}", projection.region)
            }
            Work::Evaluate(evaluation) => write!(f, "evaluate s{}", evaluation.value.statement),
        }
    }
}

/// Lists the slots that a sweep writes, or those that it reads.
fn write_slots(f: &mut fmt::Formatter<'_>, sweep: &Sweep, writes: bool) -> fmt::Result {
    let mut lead = if writes { ", writes" } else { ", reads" };
    for access in &sweep.accesses {
        if access.writes == writes {
            write!(f, "{lead} {}", access.slot)?;
            lead = "";
        }
    }
    Ok(())
}
