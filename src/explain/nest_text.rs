//! The details of one loop nest, for people.

use std::fmt::{self, Formatter};

use stencilc_compiler::machine::Cycles;

use super::format::{percent, short, size, table};
use super::nest::{ListedCondition, Nest};
use crate::report::{counted, rate, significant};

/// A stall that is shorter is not shown.
const LEAST_STALL: Cycles = Cycles(0.01);

pub struct NestText<'a> {
    pub nest: &'a Nest,
    /// Its label, and its segment if there are several.
    pub title: String,
    /// L1 to memory.
    pub levels: &'a [&'static str],
    pub in_core_given: bool,
}

impl fmt::Display for NestText<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Loop nest for {}: {} of the time. Figures are for {} updates, one cache line.",
            self.title,
            percent(self.nest.share),
            self.nest.unit
        )?;
        self.instructions(f)?;
        self.ecm(f)?;
        self.balance(f)?;
        self.scaling(f)?;
        self.layer_conditions(f)
    }
}

fn line(f: &mut Formatter<'_>, name: &str, text: &str) -> fmt::Result {
    write!(f, "\n  {name:<13} {text}")
}

impl NestText<'_> {
    fn instructions(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut used = Vec::new();
        for (name, count) in &self.nest.instructions {
            if *count > 0.0 {
                used.push(format!("{} {}", short(*count), name.replace('_', " ")));
            }
        }
        line(f, "instructions", &used.join(", "))?;

        if let Some(recurrence) = &self.nest.recurrence {
            let bound = recurrence.latency * self.nest.unit as f64 / recurrence.points_in_flight;
            let text = format!(
                "{} cycles a plane with {} in flight, so T_OL is at least {}",
                short(recurrence.latency.0),
                counted(recurrence.points_in_flight as usize, "point"),
                short(bound.0)
            );
            line(f, "recurrence", &text)?;
        }
        Ok(())
    }

    fn ecm(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let nest = self.nest;
        let links: Vec<_> = self.levels.windows(2).map(|pair| pair.join("-")).collect();
        let legend = format!("{{T_OL || T_nOL | {}}}", links.join(" | "));
        line(f, "ECM", &format!("{} cycles, as {legend}", nest.ecm))?;
        if self.in_core_given {
            line(f, "", "T_OL and T_nOL are given, not counted")?;
        }

        let mut in_levels = Vec::new();
        for (time, level) in nest.cycles.iter().zip(self.levels) {
            let words = if in_levels.is_empty() {
                "with the data in"
            } else {
                "in"
            };
            in_levels.push(format!("{} {words} {level}", short(time.0)));
        }
        line(f, "cycles", &in_levels.join(", "))?;

        let mut on_links = Vec::new();
        for (lines, link) in nest.lines.iter().zip(&links) {
            on_links.push(format!("{} on {link}", short(lines.0)));
        }
        line(f, "cache lines", &on_links.join(", "))?;

        let mut stalls = Vec::new();
        for (cause, time) in &nest.stalls {
            if *time >= LEAST_STALL {
                stalls.push(format!("{} for {cause}", short(time.0)));
            }
        }
        if !stalls.is_empty() {
            line(
                f,
                "stalls",
                &format!("{}, in the transfers", stalls.join(", ")),
            )?;
        }
        Ok(())
    }

    fn balance(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let nest = self.nest;
        let text = format!(
            "{} bytes/LUP to and from memory, for {} flops",
            short(nest.bytes_per_lup),
            nest.flops_per_lup
        );
        line(f, "code balance", &text)?;

        if let Some((q, degradation)) = nest.q.zip(nest.degradation) {
            let text = format!(
                "q = {} words/flop, degradation factor {}: {} of peak",
                significant(q, 3),
                significant(degradation, 3),
                percent(1.0 / (1.0 + degradation))
            );
            line(f, "two-level", &text)?;
        }
        Ok(())
    }

    fn scaling(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let nest = self.nest;
        let saturation = match nest.saturation_cores.zip(nest.roofline_saturation_cores) {
            Some((cores, roofline)) => {
                let cores = counted(cores, "core");
                format!("memory saturates at {cores} (Roofline: {roofline})")
            }
            None => "no memory traffic, so nothing saturates".to_owned(),
        };
        let one_core = rate(nest.single_core_mlups);
        line(
            f,
            "scaling",
            &format!("{one_core} MLUP/s on one core; {saturation}"),
        )?;

        let mut header = vec!["<cores".to_owned()];
        let mut ecm = vec!["ECM, MLUP/s".to_owned()];
        let mut roofline = vec!["Roofline".to_owned()];
        for speed in &nest.scaling {
            header.push(speed.cores.to_string());
            ecm.push(rate(speed.mlups));
            roofline.push(rate(speed.roofline_mlups));
        }
        let header: Vec<&str> = header.iter().map(String::as_str).collect();
        write!(f, "\n\n{}", table(&header, [ecm, roofline]))
    }

    fn layer_conditions(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let nest = self.nest;
        if nest.layer_conditions.is_empty() {
            return write!(f, "\n\n  No layer conditions: no row is used twice.");
        }
        let extents: Vec<_> = nest.extents.iter().map(i64::to_string).collect();
        let title = format!("<layers of {}", extents.join("x"));
        let header = [&title, "need", "budget", "<condition", "<holds up to"];
        let rows = nest.layer_conditions.iter().map(condition_row);
        write!(f, "\n\n{}", table(&header, rows))
    }
}

fn condition_row(condition: &ListedCondition) -> Vec<String> {
    let verdict = if !condition.holds {
        "broken"
    } else if condition.needed_bytes > condition.budget_bytes {
        "all data fits"
    } else {
        "holds"
    };
    let mut limits = Vec::new();
    if condition.largest_extent > 0 {
        limits.push(format!("{} = {}", condition.axis, condition.largest_extent));
    }
    if let Some(side @ 1..) = condition.largest_square {
        limits.push(format!("planes of {side}x{side}"));
    }
    if limits.is_empty() {
        limits.push("no size".to_owned());
    }
    vec![
        format!("{} in {}", condition.layers, condition.cache),
        size(condition.needed_bytes),
        size(condition.budget_bytes),
        verdict.to_owned(),
        limits.join(", or "),
    ]
}
