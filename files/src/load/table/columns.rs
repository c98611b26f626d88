//! Which columns of a table are meant, and in what order.

use std::io;

use super::lines::{Splitter, comment};
use super::scan::{FaultyCell, Scan};
use crate::fit::Wanted;
use crate::load::headings::{Headed, bare};
use crate::refusal::invalid;

impl Scan {
    /// The headings of each line above the rows that has one for every column, the nearest line first.
    pub fn headers(&self) -> Vec<Vec<String>> {
        self.lines_above
            .iter()
            .rev()
            .filter_map(|line| self.headings_in(line))
            .collect()
    }

    fn headings_in(&self, line: &str) -> Option<Vec<String>> {
        let width = self.columns.len();
        let mut text = line;
        if let Some(comment) = comment(line) {
            // As in `# columns: x z`, whose separator need not be that of the rows.
            text = comment.rsplit(':').next().unwrap_or_default();
            for separator in [self.separator, b',', b' '] {
                let headings = split_headings(text, separator);
                if headings.len() == width {
                    return Some(headings);
                }
            }
        }
        let mut headings = split_headings(text, self.separator);
        // The columns under further headings are empty. With spaces, a longer line is a title.
        if headings.len() == width || (headings.len() > width && self.separator != b' ') {
            return Some(headings);
        }
        // R quotes its headings, and writes none over the names of the rows.
        if headings.len() + 1 == width
            && width > 2
            && self.first_column_counts
            && line.starts_with('"')
        {
            headings.insert(0, String::new());
            return Some(headings);
        }
        None
    }

    pub fn headed<'a>(&self, headers: &'a [Vec<String>]) -> Headed<'a> {
        Headed {
            headers,
            columns: self.data_columns(headers),
            rows: self.rows,
        }
    }

    /// `key` names the one column that is meant. Each that is chosen has a number in every row.
    pub fn choose_columns(&self, key: Option<&str>, wanted: &Wanted) -> io::Result<Vec<usize>> {
        let headers = self.headers();
        let table = self.headed(&headers);
        let chosen = match key {
            None => table.choose(wanted)?,
            Some(key) => match table.called(key)? {
                Some(column) => vec![column],
                None => return Err(invalid(format!("it is a table, and has no column `{key}`"))),
            },
        };
        self.check_numbers(&chosen)?;
        Ok(chosen)
    }

    /// All but the index of a data frame, and the columns at either side that are empty or hold labels.
    fn data_columns(&self, headers: &[Vec<String>]) -> Vec<usize> {
        let has_index = self.first_column_counts
            && self.columns.len() > 1
            && headers
                .first()
                .is_some_and(|header| bare(&header[0]).is_empty());
        // In a single row, a word is more likely a slip than a label.
        let words_are_data = self.rows == 1 && headers.is_empty();
        let mut data = Vec::new();
        for (at, column) in self.columns.iter().enumerate().skip(usize::from(has_index)) {
            if column.first_number.is_some() || (column.has_words && words_are_data) {
                data.push(at);
            }
        }
        match (data.first(), data.last()) {
            (Some(&first), Some(&last)) => (first..=last).collect(),
            _ => Vec::new(),
        }
    }

    /// Fails with the first cell of the `chosen` columns that is not a number.
    fn check_numbers(&self, chosen: &[usize]) -> io::Result<()> {
        let empty = FaultyCell::empty(self.first_line);
        let mut faults = Vec::new();
        for &at in chosen {
            match self.columns.get(at) {
                // No row reaches as far as its heading.
                None => faults.push((at, &empty)),
                Some(column) => {
                    if let Some(fault) = &column.first_fault {
                        faults.push((at, fault));
                    }
                }
            }
        }
        match faults
            .into_iter()
            .min_by_key(|&(at, fault)| (fault.line, at))
        {
            Some((at, fault)) => Err(invalid(self.describe_fault(at, fault))),
            None => Ok(()),
        }
    }

    fn describe_fault(&self, column: usize, fault: &FaultyCell) -> String {
        let place = format!("line {}, column {}", fault.line, column + 1);
        if fault.cell.is_empty() {
            return match self
                .columns
                .get(column)
                .and_then(|column| column.first_number)
            {
                Some(other) => {
                    format!("{place} is empty or missing, where line {other} has a number")
                }
                None => format!("{place} is empty"),
            };
        }
        let cell = fault.cell.escape_debug();
        if fault.line == self.first_line {
            format!("{place}: `{cell}` is not a number; if the line is a title, start it with #")
        } else {
            format!("{place}: `{cell}` is not a number")
        }
    }
}

fn split_headings(text: &str, separator: u8) -> Vec<String> {
    let mut headings = Vec::new();
    for cell in Splitter::new(separator).cells(text) {
        // Spaces cut `x (m)` in two.
        let is_a_unit = separator == b' ' && bare(cell).is_empty();
        if !is_a_unit {
            headings.push(cell.to_owned());
        }
    }
    headings
}
