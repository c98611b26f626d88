//! Numbers in text, as spreadsheets, scripts and editors save them. One pass finds the shape, and a second the values.

mod columns;
mod lines;
mod number;
mod rows;
mod scan;

use std::fs::File;
use std::io;

use stencilc_compiler::program::Real;

use self::lines::{Splitter, comment, for_each_line, without_comment};
use self::rows::Rows;
use self::scan::{Sample, Scan};
use crate::fit::Wanted;
use crate::refusal::invalid;
use crate::target::{Target, put_row};

pub struct Table {
    file: File,
    /// The heading of the one column that is meant.
    key: Option<String>,
    scan: Scan,
    /// The other reading of lines such as `1,5`: one column with decimal commas.
    one_column: Option<Scan>,
}

/// The cells that are meant.
struct Cells<'a> {
    scan: &'a Scan,
    rows: Rows,
    columns: Vec<usize>,
}

impl Table {
    /// `raw_form` is the advice for a file that is no text.
    pub fn open(file: File, key: Option<&str>, raw_form: &str) -> io::Result<Table> {
        let sample = Sample::of(&file).map_err(|cause| invalid(format!("{cause}; {raw_form}")))?;
        let scan = Scan::of(&file, &sample, sample.separator())?;
        if scan.columns.iter().all(|column| column.number.is_none()) {
            let last = scan.headers.last().map(|line| {
                line.chars()
                    .take(40)
                    .flat_map(char::escape_debug)
                    .collect::<String>()
            });
            return Err(invalid(match last {
                Some(last) if !last.contains(char::REPLACEMENT_CHARACTER) => {
                    format!("it has no row of numbers, but ends with `{last}`")
                }
                _ => format!("it has no row of numbers; {raw_form}"),
            }));
        }
        let has_two_readings =
            scan.separator == b',' && scan.columns.len() == 2 && sample.may_be_one_column();
        let one_column = has_two_readings
            .then(|| Scan::of(&file, &sample, b';').ok())
            .flatten();
        let one_column =
            one_column.filter(|one| matches!(&one.columns[..], [column] if column.fault.is_none()));
        Ok(Table {
            file,
            key: key.map(str::to_owned),
            scan,
            one_column,
        })
    }

    pub fn has_column(&self, name: &str) -> bool {
        !matches!(
            self.scan.headed(&self.scan.named_columns()).called(name),
            Ok(None)
        )
    }

    /// Two columns cannot be a line of values, so there the commas are decimal, unless the first looks like an index.
    fn reading(&self, wanted: &Wanted) -> io::Result<&Scan> {
        let two = &self.scan;
        let is_a_pair = two.rows == 1 && wanted.axes.iter().any(|(_, size)| *size != Some(1));
        match &self.one_column {
            Some(one) if wanted.is_a_line() && !is_a_pair && two.named_columns().is_empty() => {
                match two.rows > 1 && two.first_column_counts && two.columns[1].fault.is_none() {
                    true => Err(invalid(format!(
                        "it is ambiguous from line {} on: it may be one column with decimal commas, or an index and a \
                         value; write decimal points, or a header such as `t,{}`",
                        two.lines.start(),
                        wanted.name
                    ))),
                    false => Ok(one),
                }
            }
            _ => Ok(two),
        }
    }

    fn cells(&self, wanted: &Wanted) -> io::Result<Cells<'_>> {
        let scan = self.reading(wanted)?;
        let columns = scan.choose(self.key.as_deref(), wanted)?;
        let rows = Rows::choose(scan, &columns, wanted)?;
        Ok(Cells {
            scan,
            rows,
            columns,
        })
    }

    pub fn shape(&self, wanted: &Wanted) -> io::Result<Vec<usize>> {
        self.cells(wanted)
            .map(|cells| vec![cells.rows.count(cells.scan), cells.columns.len()])
    }

    pub fn read<T: Real>(&self, wanted: &Wanted, target: &mut dyn Target<T>) -> io::Result<()> {
        let Cells {
            scan,
            rows: meant,
            columns,
        } = self.cells(wanted)?;
        let changed = || invalid("it changed while it was being read");
        let (mut splitter, mut rows) = (Splitter::new(scan.separator), 0);
        for_each_line(&self.file, |number, line| {
            let is_passed = !scan.lines.contains(&number) || comment(line).is_some();
            let cells = if is_passed {
                Vec::new()
            } else {
                splitter.cells(without_comment(line))
            };
            if !cells.is_empty() {
                let values: Option<Vec<T>> = columns
                    .iter()
                    .map(|&at| number::parse(cells.get(at)?, scan.mark))
                    .collect();
                let values = values.ok_or_else(changed)?;
                if let Some(place) = meant.place(rows) {
                    put_row(target, place, &values);
                }
                rows += 1;
            }
            Ok(rows < scan.rows)
        })?;
        if rows == scan.rows {
            Ok(())
        } else {
            Err(changed())
        }
    }
}
