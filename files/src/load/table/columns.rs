//! Which columns of a table are meant, and in what order.

use std::io;

use super::lines::{Splitter, comment};
use super::scan::Scan;
use crate::fit::Wanted;
use crate::load::headings::{Headed, bare};
use crate::refusal::invalid;

impl Scan {
    /// The lines above the rows that have a heading for each column, the nearest first.
    pub fn named_columns(&self) -> Vec<Vec<String>> {
        let width = self.columns.len();
        let split = |text: &str, separator: u8| {
            let mut splitter = Splitter::new(separator);
            let is_a_unit = |cell: &&str| separator == b' ' && bare(cell).is_empty();
            splitter
                .cells(text)
                .into_iter()
                .filter(|cell| !is_a_unit(cell))
                .map(str::to_owned)
                .collect()
        };
        let headings = |line: &String| {
            // As in `# columns: x z`, whose separator need not be that of the rows.
            let text = comment(line).map(|text| text.rsplit(':').next().unwrap_or_default());
            let separators = [self.separator, b',', b' '];
            let of_comment = text
                .into_iter()
                .flat_map(|text| separators.map(|separator| split(text, separator)));
            let own: Vec<String> = split(text.unwrap_or(line), self.separator);
            match of_comment
                .chain([own.clone()])
                .find(|cells| cells.len() == width)
            {
                Some(cells) => Some(cells),
                None if own.len() > width && self.separator != b' ' => Some(own),
                // R quotes its headings, and gives the names of rows none.
                None if own.len() + 1 == width
                    && width > 2
                    && self.first_column_counts
                    && line.starts_with('"') =>
                {
                    Some([vec![String::new()], own].concat())
                }
                None => None,
            }
        };
        self.headers.iter().rev().filter_map(headings).collect()
    }

    pub fn headed<'a>(&self, headers: &'a [Vec<String>]) -> Headed<'a> {
        Headed {
            headers,
            columns: self.unnamed(headers),
            rows: self.rows,
        }
    }

    /// `key` names the one column that is meant. Each that is chosen has a number in every row.
    pub fn choose(&self, key: Option<&str>, wanted: &Wanted) -> io::Result<Vec<usize>> {
        let headers = self.named_columns();
        let table = self.headed(&headers);
        let chosen = match key {
            None => table.choose(wanted)?,
            Some(key) => match table.called(key)? {
                Some(column) => vec![column],
                None => return Err(invalid(format!("it is a table, and has no column `{key}`"))),
            },
        };
        self.check(&chosen)?;
        Ok(chosen)
    }

    /// All but the margins, which are empty or hold labels, and the index of a data frame.
    fn unnamed(&self, headers: &[Vec<String>]) -> Vec<usize> {
        let has_index = self.first_column_counts
            && headers
                .first()
                .is_some_and(|header| bare(&header[0]).is_empty());
        // In a single row, a word is more likely a slip than a label.
        let is_data = |&at: &usize| {
            self.columns[at].number.is_some()
                || self.columns[at].has_words && self.rows == 1 && headers.is_empty()
        };
        let mut data =
            (usize::from(has_index && self.columns.len() > 1)..self.columns.len()).filter(is_data);
        data.next().map_or(Vec::new(), |first| {
            (first..=data.next_back().unwrap_or(first)).collect()
        })
    }

    fn check(&self, chosen: &[usize]) -> io::Result<()> {
        let empty = (*self.lines.start(), String::new());
        let fault = |&at: &usize| {
            Some((
                self.columns
                    .get(at)
                    .map_or(Some(&empty), |column| column.fault.as_ref())?,
                at,
            ))
        };
        let Some(((line, cell), at)) = chosen
            .iter()
            .filter_map(fault)
            .min_by_key(|((line, _), at)| (*line, *at))
        else {
            return Ok(());
        };
        let place = format!("line {line}, column {}", at + 1);
        Err(invalid(
            match (
                cell.is_empty(),
                self.columns.get(at).and_then(|column| column.number),
            ) {
                (true, Some(other)) => {
                    format!("{place} is empty or missing, where line {other} has a number")
                }
                (true, None) => format!("{place} is empty"),
                (false, _) if line == self.lines.start() => {
                    format!(
                        "{place}: `{}` is not a number; if the line is a title, start it with #",
                        cell.escape_debug()
                    )
                }
                (false, _) => format!("{place}: `{}` is not a number", cell.escape_debug()),
            },
        ))
    }
}
