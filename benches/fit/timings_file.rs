//! The timings of one CPU as text: its description, a line of dashes, and a table with a row for each case.
//!
//! The first row names the columns. A knob that an older file lacks is left to the planner.

use std::collections::HashMap;

use stencilc_compiler::machine::Machine;
use stencilc_compiler::plan::{Backend, Request};
use stencilc_compiler::schedule::Strategy;

use crate::Result;
use crate::cases::Case;

const SEPARATOR: &str = "\n---\n";

#[derive(Debug, PartialEq)]
pub struct Timing {
    pub case: Case,
    /// Of a step.
    pub seconds: f64,
}

#[derive(Debug, PartialEq)]
pub struct Timings {
    pub machine: Machine,
    pub rows: Vec<Timing>,
}

/// A value in the table, which has no spaces.
trait Cell: Sized {
    fn text(&self) -> String;
    fn read(text: &str) -> Option<Self>;
}

macro_rules! plain_cells {
    ($($type:ty),*) => {$(
        impl Cell for $type {
            fn text(&self) -> String {
                self.to_string()
            }

            fn read(text: &str) -> Option<$type> {
                text.parse().ok()
            }
        }
    )*};
}

plain_cells!(bool, u32, u64, usize, f64, String);

/// For an enum, with a list of all its values.
macro_rules! named_cells {
    ($($type:ty: $all:expr;)*) => {$(
        impl Cell for $type {
            fn text(&self) -> String {
                format!("{self:?}").to_lowercase()
            }

            fn read(text: &str) -> Option<$type> {
                $all.into_iter().find(|value| value.text() == text)
            }
        }
    )*};
}

named_cells! {
    Backend: [Backend::Native, Backend::Cranelift];
    Strategy: Strategy::ALL;
}

impl Cell for Vec<u64> {
    fn text(&self) -> String {
        self.iter().map(Cell::text).collect::<Vec<_>>().join("x")
    }

    fn read(text: &str) -> Option<Vec<u64>> {
        text.split('x').map(Cell::read).collect()
    }
}

/// The cells of a row that have not been read yet, by column.
struct Row<'a>(HashMap<&'a str, &'a str>);

impl Row<'_> {
    fn optional<T: Cell>(&mut self, column: &str) -> Result<Option<T>> {
        let Some(text) = self.0.remove(column) else {
            return Ok(None);
        };
        let value = T::read(text).ok_or_else(|| format!("`{text}` is no {column}"))?;
        Ok(Some(value))
    }

    fn required<T: Cell>(&mut self, column: &str) -> Result<T> {
        let value = self.optional(column)?;
        Ok(value.ok_or_else(|| format!("there is no column `{column}`"))?)
    }
}

macro_rules! columns {
    ($($(#[$doc:meta])* ($knob:ident: $type:ty) $option:tt $key:tt $kind:ident;)*) => {
        const COLUMNS: &[&str] = &["program", "size", "threads", $(stringify!($knob),)* "seconds"];

        impl Timing {
            fn cells(&self) -> Vec<String> {
                let Case { program, size, request } = &self.case;
                vec![
                    program.text(),
                    size.text(),
                    request.threads.text(),
                    $(request.$knob.as_ref().expect("a timed case fixes every knob").text(),)*
                    format!("{:.3e}", self.seconds),
                ]
            }

            fn from_row(row: &mut Row) -> Result<Timing> {
                let request = Request {
                    $($knob: row.optional(stringify!($knob))?,)*
                    threads: row.required("threads")?,
                    ..Request::default()
                };
                let case = Case {
                    program: row.required("program")?,
                    size: row.required("size")?,
                    request,
                };
                let seconds = row.required("seconds")?;
                Ok(Timing { case, seconds })
            }
        }
    };
}

stencilc_compiler::with_knobs!(columns);

impl Timings {
    pub fn to_text(&self) -> String {
        let description = self.machine.to_toml();
        let mut lines: Vec<&str> = description.lines().collect();
        lines.retain(|line| !line.is_empty() && !line.starts_with('#'));
        let mut text = lines.join("\n") + SEPARATOR + &COLUMNS.join(" ") + "\n";
        for timing in &self.rows {
            text += &(timing.cells().join(" ") + "\n");
        }
        text
    }

    pub fn from_text(text: &str) -> Result<Timings> {
        let text = text.replace('\r', "");
        let (description, table) = text.split_once(SEPARATOR).ok_or("it has no line `---`")?;
        let mut lines = table.lines();
        let columns: Vec<&str> = lines.next().unwrap_or("").split_whitespace().collect();
        let mut rows = Vec::new();
        for line in lines {
            rows.push(read_row(&columns, line).map_err(|cause| format!("{cause}, in `{line}`"))?);
        }
        Ok(Timings {
            machine: Machine::from_toml(description)?,
            rows,
        })
    }
}

fn read_row(columns: &[&str], line: &str) -> Result<Timing> {
    let cells: Vec<&str> = line.split_whitespace().collect();
    if cells.len() != columns.len() {
        return Err(format!("a row must have {} cells", columns.len()).into());
    }
    let mut row = Row(columns.iter().copied().zip(cells).collect());
    let timing = Timing::from_row(&mut row)?;
    if let Some(column) = row.0.keys().next() {
        return Err(format!("plans have no knob `{column}`").into());
    }
    if !(timing.seconds > 0.0 && timing.seconds.is_finite()) {
        return Err("a time must be positive".into());
    }
    Ok(timing)
}

#[cfg(test)]
mod tests {
    use stencilc_compiler::machine::Isa;

    use super::*;

    #[test]
    fn a_stored_case_gives_the_plan_that_was_timed() {
        let machine = Machine::generic(Isa::Avx2, 2, &[]);
        let open = Case {
            program: "benches/yardstick/heat3d.stencil".into(),
            size: vec![100, 110, 120],
            request: Request {
                threads: 2,
                ..Request::default()
            },
        };
        let plan = open.compile(&machine).unwrap().main().plan.request();
        let rows = vec![Timing {
            case: open.with(plan.clone()),
            seconds: 1.25e-3,
        }];
        let text = Timings { machine, rows }.to_text();
        let read = Timings::from_text(&text).unwrap();
        assert_eq!(read.to_text(), text);
        let again = read.rows[0].case.compile(&read.machine).unwrap();
        assert_eq!(again.main().plan.request(), plan);

        for (from, to, cause) in [
            (" unroll ", " unrol ", "no knob `unrol`"),
            ("1.250e-3", "0", "must be positive"),
            (" 1.250e-3", "", "cells"),
            ("100x110", "100y110", "is no size"),
        ] {
            let refusal = Timings::from_text(&text.replace(from, to)).unwrap_err();
            assert!(refusal.to_string().contains(cause), "{refusal}");
        }
    }

    #[test]
    fn the_stored_timings_open() {
        for path in crate::files_in("benches/timings", "txt").unwrap() {
            let timings = Timings::from_text(&std::fs::read_to_string(path).unwrap()).unwrap();
            assert!(!timings.rows.is_empty());
        }
    }
}
