//! Numbers in text, as spreadsheets, scripts and editors save them. One pass finds the shape, and a second the values.

mod columns;
mod lines;
mod number;
mod rows;
mod sample;
mod scan;

use std::fs::File;
use std::io;
use std::ops::ControlFlow;

use self::lines::{Splitter, for_each_line};
use self::rows::RowChoice;
use self::sample::LineSample;
use self::scan::{QUOTED_CHARACTERS, Scan};
use crate::destination::{Destination, put_row};
use crate::element::Stored;
use crate::fit::Wanted;
use crate::refusal::invalid;

pub struct Table {
    file: File,
    /// The heading of the one column that is meant, if the path gave one after a colon.
    key: Option<String>,
    scan: Scan,
    /// The other reading of lines such as `1,5`, if there is one: a single column with decimal commas.
    one_column: Option<Scan>,
}

/// The cells that are meant.
struct Cells<'a> {
    scan: &'a Scan,
    rows: RowChoice,
    /// For each column of the array, that of the table.
    columns: Vec<usize>,
}

impl Table {
    /// `raw_form` is the advice for a file that is no text.
    pub fn open(file: File, key: Option<&str>, raw_form: &str) -> io::Result<Table> {
        let sample =
            LineSample::of(&file).map_err(|cause| invalid(format!("{cause}; {raw_form}")))?;
        let scan = Scan::of(&file, &sample, sample.separator())?;
        if scan
            .columns
            .iter()
            .all(|column| column.first_number.is_none())
        {
            return Err(no_numbers(&scan, raw_form));
        }
        let mut one_column = None;
        if scan.separator == b','
            && scan.columns.len() == 2
            && sample.may_be_one_column()
            && let Ok(other) = Scan::of(&file, &sample, b';')
            && matches!(&other.columns[..], [column] if column.first_fault.is_none())
        {
            one_column = Some(other);
        }
        Ok(Table {
            file,
            key: key.map(str::to_owned),
            scan,
            one_column,
        })
    }

    /// Whether some column has this heading. Several may.
    pub fn has_column(&self, name: &str) -> bool {
        let headers = self.scan.headers();
        !matches!(self.scan.headed(&headers).called(name), Ok(None))
    }

    /// Decides whether `1,5` is two cells or one. Two columns cannot be a line of values, so where one is wanted, the
    /// commas are decimal.
    fn reading(&self, wanted: &Wanted) -> io::Result<&Scan> {
        let two_columns = &self.scan;
        let Some(one_column) = &self.one_column else {
            return Ok(two_columns);
        };
        let is_a_pair =
            two_columns.rows == 1 && wanted.axes.iter().any(|(_, size)| *size != Some(1));
        if !wanted.is_a_line() || is_a_pair || !two_columns.headers().is_empty() {
            return Ok(two_columns);
        }
        let may_have_an_index = two_columns.rows > 1
            && two_columns.first_column_counts
            && two_columns.columns[1].first_fault.is_none();
        if may_have_an_index {
            return Err(invalid(format!(
                "it is ambiguous from line {} on: it may be one column with decimal commas, or an index and a \
                 value; write decimal points, or a header such as `t,{}`",
                two_columns.first_line, wanted.name
            )));
        }
        Ok(one_column)
    }

    fn cells(&self, wanted: &Wanted) -> io::Result<Cells<'_>> {
        let scan = self.reading(wanted)?;
        let columns = scan.choose_columns(self.key.as_deref(), wanted)?;
        let rows = RowChoice::new(scan, &columns, wanted)?;
        Ok(Cells {
            scan,
            rows,
            columns,
        })
    }

    pub fn shape(&self, wanted: &Wanted) -> io::Result<Vec<usize>> {
        let cells = self.cells(wanted)?;
        Ok(vec![cells.rows.count(cells.scan), cells.columns.len()])
    }

    pub fn read<T: Stored>(
        &self,
        wanted: &Wanted,
        destination: &mut dyn Destination<T>,
    ) -> io::Result<()> {
        let Cells {
            scan,
            rows,
            columns,
        } = self.cells(wanted)?;
        let mut values = vec![T::default(); columns.len()];
        self.for_each_row(scan, &mut |row, cells| {
            for (value, &column) in values.iter_mut().zip(&columns) {
                let cell = cells.get(column).ok_or_else(changed)?;
                *value = number::parse(cell, scan.mark).ok_or_else(changed)?;
            }
            if let Some(place) = rows.place(row) {
                put_row(destination, place, &values);
            }
            Ok(())
        })
    }

    /// The second pass, over the rows that `scan` has found.
    fn for_each_row(&self, scan: &Scan, visit: &mut VisitRow) -> io::Result<()> {
        let mut splitter = Splitter::new(scan.separator);
        let mut rows = 0;
        for_each_line(&self.file, &mut |number, line| {
            if (scan.first_line..=scan.last_line).contains(&number) {
                let cells = splitter.cells_outside_comments(line);
                if !cells.is_empty() {
                    visit(rows, &cells)?;
                    rows += 1;
                }
            }
            Ok(if rows < scan.rows {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            })
        })?;
        if rows != scan.rows {
            return Err(changed());
        }
        Ok(())
    }
}

/// Gets the index of a row, and its cells.
type VisitRow<'a> = dyn FnMut(usize, &[&str]) -> io::Result<()> + 'a;

fn changed() -> io::Error {
    invalid("it changed while it was being read")
}

/// Quotes the last line, if that is text.
fn no_numbers(scan: &Scan, raw_form: &str) -> io::Error {
    if let Some(line) = scan.lines_above.last() {
        let last: String = line
            .chars()
            .take(QUOTED_CHARACTERS)
            .flat_map(char::escape_debug)
            .collect();
        if !last.contains(char::REPLACEMENT_CHARACTER) {
            return invalid(format!("it has no row of numbers, but ends with `{last}`"));
        }
    }
    invalid(format!("it has no row of numbers; {raw_form}"))
}
