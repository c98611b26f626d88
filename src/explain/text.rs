//! An explanation, for people.

use std::fmt::{self, Formatter};

use comfy_table::{CellAlignment, Table, presets};
use stencilc_runtime::with_standard_arithmetic;

use super::cluster::{Cluster, Scaled};
use super::explanation::Explanation;
use super::losers::Loser;
use super::nest::{Condition, Nest, Recurrence, Scaling};
use super::what_if::WhatIf;
use crate::options::spelling::crossed;
use crate::report::{counted, duration, rate, significant};

/// Only so many loop nests are detailed, and after the heaviest only those with this share of the time.
const DETAILED: (usize, f64) = (3, 0.1);
/// The table of loop nests ends once it has this share of their time, or so many rows.
const LISTED: (f64, usize) = (0.9, 60);

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        with_standard_arithmetic(|| {
            self.summary(f)?;
            if self.segments.len() > 1 {
                self.list_segments(f)?;
            }
            // A loop whose passes are unknown counts for one, although it may well take the most time.
            let mut nests: Vec<&Nest> = self.sweeps.iter().collect();
            nests.sort_by(|a, b| b.share.total_cmp(&a.share));
            if nests.len() > 1 {
                self.list_nests(f, &nests)?;
            }
            let main = nests
                .iter()
                .position(|nest| self.segments[nest.segment].is_main);
            main.into_iter()
                .for_each(|main| nests[..=main].rotate_right(1));
            let more = nests
                .iter()
                .take(DETAILED.0)
                .skip(1)
                .filter(|nest| nest.share >= DETAILED.1)
                .count();
            nests
                .iter()
                .take(1 + more)
                .try_for_each(|nest| self.nest(f, nest))?;

            if !self.alternatives.is_empty() || !self.schedules.is_empty() {
                let row = |loser: &Loser, place: &str| {
                    vec![
                        loser.change.clone() + place,
                        rate(loser.mlups),
                        signed(loser.mlups / self.predicted.mlups - 1.0),
                        loser.reason.clone(),
                    ]
                };
                let plans = self.alternatives.iter();
                let rows = plans
                    .map(|loser| row(loser, &self.place(loser.segment)))
                    .chain(self.schedules.iter().map(|loser| row(loser, "")));
                write!(
                    f,
                    "\n\nPlans that lost\n{}",
                    columns(&["<change", "MLUP/s", "gain", "<why"], rows)
                )?;
            }
            for (heading, in_use) in [
                ("What it would gain", false),
                ("What it gains already", true),
            ] {
                let row = |what_if: &WhatIf| {
                    let shown = |figure: Option<String>| figure.unwrap_or_else(|| "-".to_owned());
                    vec![
                        shown(what_if.gain.map(signed)),
                        shown(what_if.mlups.map(rate)),
                        what_if.text.clone(),
                    ]
                };
                let rows: Vec<_> = self
                    .what_if
                    .iter()
                    .filter(|what_if| what_if.in_use == in_use)
                    .map(row)
                    .collect();
                if !rows.is_empty() {
                    write!(
                        f,
                        "\n\n{heading}\n{}",
                        columns(&["gain", "MLUP/s", "<from"], rows.into_iter())
                    )?;
                }
            }
            self.cluster.iter().try_for_each(|cluster| cluster.fmt(f))
        })
    }
}

impl Explanation {
    fn summary(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (plan, predicted) = (&self.plan, &self.predicted);
        let axes: Vec<_> = self
            .grid
            .iter()
            .map(|(axis, size)| format!("{axis} = {size}"))
            .collect();
        writeln!(f, "grid       {}, in {}", axes.join(", "), self.precision)?;
        writeln!(f, "memory     {}", bytes(self.memory_bytes))?;
        writeln!(f, "machine    {}", self.machine)?;
        writeln!(
            f,
            "plan       {plan}, on {}",
            counted(plan.workers, "thread")
        )?;
        plan.notes
            .iter()
            .try_for_each(|note| writeln!(f, "           {note}"))?;
        let (time, steps) = (
            duration(predicted.seconds),
            counted(self.steps as usize, "step"),
        );
        write!(
            f,
            "predicted  {} MLUP/s, {time} for {steps}, bottleneck: {}",
            rate(predicted.mlups),
            predicted.bottleneck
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
        let felt = self.overheads.iter().filter(|(_, share)| *share >= 0.0005);
        let felt: Vec<_> = felt
            .map(|(name, share)| format!("{name} {}", percent(*share)))
            .collect();
        if felt.is_empty() {
            Ok(())
        } else {
            write!(f, "\noverheads  {} of the time", felt.join(", "))
        }
    }

    fn list_segments(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let rows = self.segments.iter().enumerate().map(|(index, own)| {
            let nests = self.sweeps.iter().filter(|nest| nest.segment == index);
            let heaviest = nests.max_by(|a, b| a.share.total_cmp(&b.share));
            vec![
                format!("{index}{}", if own.is_main { " (main)" } else { "" }),
                format!(
                    "{}{}",
                    significant(own.passes, 6),
                    if own.passes_known { "" } else { "?" }
                ),
                duration(own.seconds_per_pass),
                percent(own.share),
                own.bottleneck.to_owned(),
                heaviest.map_or("-".to_owned(), |nest| nest.label.clone()),
                format!("{}, on {}", own.plan, counted(own.plan.workers, "thread")),
            ]
        });
        let header = [
            "<segment",
            "passes",
            "a pass",
            "time",
            "<bottleneck",
            "<computes",
            "<plan",
        ];
        write!(f, "\n\nSegments of a step\n{}", columns(&header, rows))
    }

    /// `nests` has the heaviest first.
    fn list_nests(&self, f: &mut Formatter<'_>, nests: &[&Nest]) -> fmt::Result {
        let wanted = LISTED.0 * nests.iter().map(|nest| nest.share).sum::<f64>();
        let (mut so_far, mut rows) = (0.0, Vec::new());
        for nest in nests.iter().take(LISTED.1) {
            so_far += nest.share;
            let label = nest.label.clone() + &self.place(nest.segment);
            rows.push(vec![
                percent(nest.share),
                percent(so_far),
                nest.bottleneck.to_owned(),
                nest.ecm.clone(),
                label,
            ]);
            if so_far >= wanted {
                break;
            }
        }
        let left = nests.len() - rows.len();
        write!(
            f,
            "\n\nLoop nests\n{}",
            columns(
                &["time", "so far", "<bottleneck", "<ECM", "<computes"],
                rows.into_iter()
            )
        )?;
        if left > 0 {
            write!(f, "\n  and {left} more, which --json lists")
        } else {
            Ok(())
        }
    }

    /// Names a segment if there are several.
    fn place(&self, segment: usize) -> String {
        if self.segments.len() > 1 {
            format!(" in segment {segment}")
        } else {
            String::new()
        }
    }

    fn nest(&self, f: &mut Formatter<'_>, nest: &Nest) -> fmt::Result {
        let (label, share, unit) = (
            nest.label.clone() + &self.place(nest.segment),
            percent(nest.share),
            nest.unit,
        );
        write!(
            f,
            "\n\nLoop nest for {label}: {share} of the time. Figures are for {unit} updates, one cache line."
        )?;
        let mut line = |name: &str, text: String| write!(f, "\n  {name:<13} {text}");
        let links: Vec<_> = self.levels.windows(2).map(|pair| pair.join("-")).collect();
        let pairs = |figures: &[f64], word: &str, names: &[&str]| {
            let each = figures
                .iter()
                .zip(names)
                .map(|(&figure, name)| format!("{} {word} {name}", short(figure)));
            each.collect::<Vec<_>>().join(", ")
        };

        let used = nest.instructions.iter().filter(|(_, count)| *count > 0.0);
        let used: Vec<_> = used
            .map(|(name, count)| format!("{} {}", short(*count), name.replace('_', " ")))
            .collect();
        line("instructions", used.join(", "))?;
        if let Some(Recurrence {
            latency,
            points_in_flight,
        }) = nest.recurrence
        {
            let (points, bound) = (
                counted(points_in_flight as usize, "point"),
                latency * unit as f64 / points_in_flight,
            );
            line(
                "recurrence",
                format!(
                    "{} cycles a plane with {points} in flight, so T_OL is at least {}",
                    short(latency),
                    short(bound)
                ),
            )?;
        }
        line(
            "ECM",
            format!(
                "{} cycles, as {{T_OL || T_nOL | {}}}",
                nest.ecm,
                links.join(" | ")
            ),
        )?;
        if self.in_core_given {
            line("", "T_OL and T_nOL are given, not counted".to_owned())?;
        }
        line(
            "cycles",
            pairs(&nest.cycles, "with the data in", &self.levels[..1])
                + ", "
                + &pairs(&nest.cycles[1..], "in", &self.levels[1..]),
        )?;
        line(
            "cache lines",
            pairs(
                &nest.lines,
                "on",
                &links.iter().map(String::as_str).collect::<Vec<_>>(),
            ),
        )?;
        let stalls = nest.stalls.iter().filter(|(_, cycles)| *cycles >= 0.01);
        let stalls: Vec<_> = stalls
            .map(|(cause, cycles)| format!("{} for {cause}", short(*cycles)))
            .collect();
        if !stalls.is_empty() {
            line("stalls", format!("{}, in the transfers", stalls.join(", ")))?;
        }
        line(
            "code balance",
            format!(
                "{} bytes/LUP to and from memory, for {} flops",
                short(nest.bytes_per_lup),
                nest.flops_per_lup
            ),
        )?;
        if let Some((q, degradation)) = nest.q.zip(nest.degradation) {
            let peak = percent(1.0 / (1.0 + degradation));
            let (q, degradation) = (significant(q, 3), significant(degradation, 3));
            line(
                "two-level",
                format!("q = {q} words/flop, degradation factor {degradation}: {peak} of peak"),
            )?;
        }
        let saturation = match nest.saturation_cores.zip(nest.roofline_saturation_cores) {
            Some((cores, roofline)) => format!(
                "memory saturates at {} (Roofline: {roofline})",
                counted(cores, "core")
            ),
            None => "no memory traffic, so nothing saturates".to_owned(),
        };
        line(
            "scaling",
            format!(
                "{} MLUP/s on one core; {saturation}",
                rate(nest.single_core_mlups)
            ),
        )?;

        let cores: Vec<_> = nest
            .scaling
            .iter()
            .map(|point| point.cores.to_string())
            .collect();
        let header: Vec<_> = ["<cores"]
            .into_iter()
            .chain(cores.iter().map(String::as_str))
            .collect();
        let rates = |name: &str, pick: fn(&Scaling) -> f64| {
            [name.to_owned()]
                .into_iter()
                .chain(nest.scaling.iter().map(|point| rate(pick(point))))
                .collect()
        };
        let rows = [
            rates("ECM, MLUP/s", |point| point.mlups),
            rates("Roofline", |point| point.roofline_mlups),
        ];
        write!(f, "\n\n{}", columns(&header, rows.into_iter()))?;

        if nest.layer_conditions.is_empty() {
            return write!(f, "\n\n  No layer conditions: no row is used twice.");
        }
        let extents: Vec<_> = nest.extents.iter().map(i64::to_string).collect();
        let title = format!("<layers of {}", extents.join("x"));
        let header = [
            title.as_str(),
            "need",
            "budget",
            "<condition",
            "<holds up to",
        ];
        write!(
            f,
            "\n\n{}",
            columns(&header, nest.layer_conditions.iter().map(Condition::row))
        )
    }
}

impl Condition {
    fn row(&self) -> Vec<String> {
        let verdict = match self.holds {
            true if self.needed_bytes > self.budget_bytes => "all data fits",
            true => "holds",
            false => "broken",
        };
        let limits = [
            (self.largest_extent > 0).then(|| format!("{} = {}", self.axis, self.largest_extent)),
            self.largest_square
                .filter(|&side| side > 0)
                .map(|side| format!("planes of {side}x{side}")),
        ];
        let limits = limits
            .into_iter()
            .flatten()
            .reduce(|one, other| format!("{one}, or {other}"));
        vec![
            format!("{} in {}", self.layers, self.cache),
            bytes(self.needed_bytes),
            bytes(self.budget_bytes),
            verdict.to_owned(),
            limits.unwrap_or_else(|| "no size".to_owned()),
        ]
    }
}

impl Cluster {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (latency, bandwidth) = (self.latency_microseconds, self.bandwidth_gb);
        write!(
            f,
            "\n\nPredicted for a cluster with one rank a node, and a network of {latency} µs and {bandwidth} GB/s"
        )?;
        let row = |point: &Scaled| {
            let (grids, speed) = (
                [crossed(&point.rank_grid), crossed(&point.size)],
                [rate(point.mlups), percent(point.efficiency)],
            );
            [
                &[point.ranks.to_string()][..],
                &grids,
                &[point.time_block.to_string()],
                &speed,
            ]
            .concat()
        };
        let header = [
            "ranks",
            "rank grid",
            "grid",
            "time block",
            "MLUP/s",
            "efficiency",
        ];
        write!(
            f,
            "\n\nStrong scaling\n{}",
            columns(&header, self.strong.iter().map(row))
        )?;
        write!(
            f,
            "\n\nWeak scaling\n{}",
            columns(&header, self.weak.iter().map(row))
        )?;

        let rows = self.halos.iter().map(|halo| {
            vec![
                halo.time_block.to_string(),
                halo.depth.to_string(),
                rate(halo.mlups),
                percent(halo.network_share),
            ]
        });
        write!(
            f,
            "\n\nThe best halo depth on {} is {}, exchanged once in {}\n{}",
            counted(self.strong.last().map_or(1, |last| last.ranks), "rank"),
            counted(self.best_halo.depth as usize, "point"),
            counted(self.best_halo.time_block as usize, "step"),
            columns(
                &["time block", "halo depth", "MLUP/s", "network time"],
                rows
            )
        )
    }
}

/// An indented table. A column is flush left if its heading starts with `<`.
fn columns(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(header.iter().map(|heading| heading.trim_start_matches('<')));
    for (column, heading) in table.add_rows(rows).column_iter_mut().zip(header) {
        let alignment = if heading.starts_with('<') {
            CellAlignment::Left
        } else {
            CellAlignment::Right
        };
        column.set_padding((2, 1)).set_cell_alignment(alignment);
    }
    table.trim_fmt()
}

fn short(figure: f64) -> f64 {
    (figure * 100.0).round() / 100.0
}

fn percent(share: f64) -> String {
    format!("{:.*}%", usize::from(share < 0.0995), 100.0 * share)
}

fn signed(gain: f64) -> String {
    if gain.abs() < 0.0005 || !gain.is_finite() {
        "0%".to_owned()
    } else {
        format!("{:+.1}%", 100.0 * gain)
    }
}

fn bytes(count: f64) -> String {
    let power = (count.max(1.0).log2() as usize / 10).min(3);
    format!(
        "{} {}",
        significant(count / 1024f64.powi(power as i32), 3),
        ["B", "KiB", "MiB", "GiB"][power]
    )
}
