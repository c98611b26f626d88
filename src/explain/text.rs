//! An explanation, for people.

use std::fmt::{self, Formatter};

use stencilc_compiler::machine::Bytes;
use stencilc_runtime::with_standard_arithmetic;

use super::cluster::{ClusterScaling, SpeedOnRanks};
use super::explanation::Explanation;
use super::format::{percent, signed_percent, size, table};
use super::losers::Loser;
use super::nest::Nest;
use super::nest_text::NestText;
use crate::options::spelling::crossed;
use crate::report::{counted, duration, rate, significant};

const MOST_DETAILED_NESTS: usize = 3;
/// After the first, only loop nests with this share of the time are detailed.
const LEAST_DETAILED_SHARE: f64 = 0.1;
const MOST_LISTED_NESTS: usize = 60;
/// The table of loop nests ends once it has this share of their time.
const LISTED_SHARE: f64 = 0.9;
/// An overhead with a smaller share of the time is not named.
const LEAST_OVERHEAD: f64 = 0.0005;

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        with_standard_arithmetic(|| {
            self.summary(f)?;
            if self.segments.len() > 1 {
                self.list_segments(f)?;
            }
            let mut nests: Vec<&Nest> = self.sweeps.iter().collect();
            nests.sort_by(|a, b| b.share.total_cmp(&a.share));
            if nests.len() > 1 {
                self.list_nests(f, &nests)?;
            }
            self.detail_nests(f, nests)?;
            self.list_alternatives(f)?;
            self.list_what_ifs(f, "What it would gain", false)?;
            self.list_what_ifs(f, "What it gains already", true)?;
            if let Some(cluster) = &self.cluster {
                write!(f, "\n\n{cluster}")?;
            }
            Ok(())
        })
    }
}

impl Explanation {
    fn summary(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let axes = self.grid.iter();
        let axes: Vec<_> = axes
            .map(|(axis, size)| format!("{axis} = {size}"))
            .collect();
        writeln!(f, "grid       {}, in {}", axes.join(", "), self.precision)?;
        writeln!(f, "memory     {}", size(Bytes(self.memory_bytes)))?;
        writeln!(f, "machine    {}", self.machine)?;
        let threads = counted(self.plan.workers, "thread");
        writeln!(f, "plan       {}, on {threads}", self.plan)?;
        for note in &self.plan.notes {
            writeln!(f, "           {note}")?;
        }
        write!(
            f,
            "predicted  {} MLUP/s, {} for {}, bottleneck: {}",
            rate(self.predicted.mlups),
            duration(self.predicted.seconds),
            counted(self.steps as usize, "step"),
            self.predicted.bottleneck
        )?;
        if self.in_core_given {
            f.write_str(", with the in-core times as given")?;
        }
        if !self.passes_known {
            f.write_str("\n           that counts every branch, and one pass of each loop that `until` may end")?;
        }
        if self.roofline_mlups.is_finite() {
            write!(f, "\nRoofline   {} MLUP/s", rate(self.roofline_mlups))?;
        }
        let mut overheads = Vec::new();
        for (name, share) in &self.overheads {
            if *share >= LEAST_OVERHEAD {
                overheads.push(format!("{name} {}", percent(*share)));
            }
        }
        if !overheads.is_empty() {
            write!(f, "\noverheads  {} of the time", overheads.join(", "))?;
        }
        Ok(())
    }

    fn list_segments(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut rows = Vec::new();
        for (index, segment) in self.segments.iter().enumerate() {
            let nests = self.sweeps.iter().filter(|nest| nest.segment == index);
            let heaviest = nests.max_by(|a, b| a.share.total_cmp(&b.share));
            let main = if segment.is_main { " (main)" } else { "" };
            let doubt = if segment.passes_known { "" } else { "?" };
            let threads = counted(segment.plan.workers, "thread");
            rows.push(vec![
                format!("{index}{main}"),
                format!("{}{doubt}", significant(segment.passes, 6)),
                duration(segment.seconds_per_pass.0),
                percent(segment.share),
                segment.bottleneck.to_string(),
                heaviest.map_or("-".to_owned(), |nest| nest.label.clone()),
                format!("{}, on {threads}", segment.plan),
            ]);
        }
        let header = [
            "<segment",
            "passes",
            "a pass",
            "time",
            "<bottleneck",
            "<computes",
            "<plan",
        ];
        write!(f, "\n\nSegments of a step\n{}", table(&header, rows))
    }

    /// `nests` has the heaviest first.
    fn list_nests(&self, f: &mut Formatter<'_>, nests: &[&Nest]) -> fmt::Result {
        let wanted = LISTED_SHARE * nests.iter().map(|nest| nest.share).sum::<f64>();
        let mut so_far = 0.0;
        let mut rows = Vec::new();
        for nest in nests.iter().take(MOST_LISTED_NESTS) {
            so_far += nest.share;
            rows.push(vec![
                percent(nest.share),
                percent(so_far),
                nest.bottleneck.to_string(),
                nest.ecm.clone(),
                self.in_segment(&nest.label, nest.segment),
            ]);
            if so_far >= wanted {
                break;
            }
        }
        let left = nests.len() - rows.len();
        let header = ["time", "so far", "<bottleneck", "<ECM", "<computes"];
        write!(f, "\n\nLoop nests\n{}", table(&header, rows))?;
        if left > 0 {
            write!(f, "\n  and {left} more, which --json lists")?;
        }
        Ok(())
    }

    /// `nests` has the heaviest first.
    fn detail_nests(&self, f: &mut Formatter<'_>, mut nests: Vec<&Nest>) -> fmt::Result {
        // The main segment goes first whatever its share, since a loop whose passes are unknown counts for only one.
        let is_main = |nest: &&Nest| self.segments[nest.segment].is_main;
        if let Some(main) = nests.iter().position(is_main) {
            nests[..=main].rotate_right(1);
        }
        for (rank, &nest) in nests.iter().take(MOST_DETAILED_NESTS).enumerate() {
            if rank > 0 && nest.share < LEAST_DETAILED_SHARE {
                break;
            }
            let text = NestText {
                nest,
                title: self.in_segment(&nest.label, nest.segment),
                levels: &self.levels,
                in_core_given: self.in_core_given,
            };
            write!(f, "\n\n{text}")?;
        }
        Ok(())
    }

    fn list_alternatives(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let row = |loser: &Loser, change: String| {
            let gain = signed_percent(loser.mlups / self.predicted.mlups - 1.0);
            vec![change, rate(loser.mlups), gain, loser.reason.clone()]
        };
        let mut rows = Vec::new();
        for loser in &self.alternatives {
            rows.push(row(loser, self.in_segment(&loser.change, loser.segment)));
        }
        // A schedule applies to all segments.
        for loser in &self.schedules {
            rows.push(row(loser, loser.change.clone()));
        }
        if rows.is_empty() {
            return Ok(());
        }
        let header = ["<change", "MLUP/s", "gain", "<why"];
        write!(f, "\n\nPlans that lost\n{}", table(&header, rows))
    }

    fn list_what_ifs(&self, f: &mut Formatter<'_>, heading: &str, in_use: bool) -> fmt::Result {
        let mut rows = Vec::new();
        for what_if in self
            .what_if
            .iter()
            .filter(|what_if| what_if.in_use == in_use)
        {
            rows.push(vec![
                what_if.gain.map_or("-".to_owned(), signed_percent),
                what_if.mlups.map_or("-".to_owned(), rate),
                what_if.text.clone(),
            ]);
        }
        if rows.is_empty() {
            return Ok(());
        }
        let header = ["gain", "MLUP/s", "<from"];
        write!(f, "\n\n{heading}\n{}", table(&header, rows))
    }

    /// Adds the segment to a text, if there are several.
    fn in_segment(&self, text: &str, segment: usize) -> String {
        if self.segments.len() > 1 {
            format!("{text} in segment {segment}")
        } else {
            text.to_owned()
        }
    }
}

impl fmt::Display for ClusterScaling {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Predicted for a cluster with one rank a node, and a network of {} µs and {} GB/s",
            self.latency_microseconds, self.bandwidth_gb
        )?;
        write!(f, "\n\nStrong scaling\n{}", scaling_table(&self.strong))?;
        write!(f, "\n\nWeak scaling\n{}", scaling_table(&self.weak))?;

        let mut rows = Vec::new();
        for halo in &self.halos {
            rows.push(vec![
                halo.time_block.to_string(),
                halo.depth.to_string(),
                rate(halo.mlups),
                percent(halo.network_share),
            ]);
        }
        write!(
            f,
            "\n\nThe best halo depth on {} is {}, exchanged once in {}\n{}",
            counted(self.strong.last().map_or(1, |last| last.ranks), "rank"),
            counted(self.best_halo.depth as usize, "point"),
            counted(self.best_halo.time_block as usize, "step"),
            table(
                &["time block", "halo depth", "MLUP/s", "network time"],
                rows
            )
        )
    }
}

fn scaling_table(speeds: &[SpeedOnRanks]) -> String {
    let mut rows = Vec::new();
    for speed in speeds {
        rows.push(vec![
            speed.ranks.to_string(),
            crossed(&speed.rank_grid),
            crossed(&speed.size),
            speed.time_block.to_string(),
            rate(speed.mlups),
            percent(speed.efficiency),
        ]);
    }
    table(
        &[
            "ranks",
            "rank grid",
            "grid",
            "time block",
            "MLUP/s",
            "efficiency",
        ],
        rows,
    )
}
