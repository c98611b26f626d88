//! Which columns of a table are meant, and in what order.

use std::io;

use super::lines::{Splitter, comment};
use super::scan::Scan;
use crate::fit::Wanted;
use crate::refusal::invalid;

/// A heading without its unit, as in `x (m)` or `x [m]`.
fn bare(heading: &str) -> &str {
    heading.split(['(', '[']).next().unwrap_or_default().trim()
}

/// The column with this heading in any letter case, or else with this first word, as in `x_m`.
fn find(header: &[String], name: &str) -> io::Result<Option<usize>> {
    let first_word = |heading: &str| {
        heading
            .split([' ', '_', '/'])
            .next()
            .unwrap_or_default()
            .eq_ignore_ascii_case(name)
    };
    let tests: [&dyn Fn(&str) -> bool; 3] = [
        &|own| own == name,
        &|own| own.eq_ignore_ascii_case(name),
        &first_word,
    ];
    let mut passing = tests.iter().map(|test| {
        (0..header.len())
            .filter(|&at| test(&header[at]))
            .collect::<Vec<_>>()
    });
    match passing.find(|found| !found.is_empty()).as_deref() {
        Some([a, b, ..]) => Err(invalid(format!(
            "it is ambiguous: columns {} and {} are both named `{name}`",
            a + 1,
            b + 1
        ))),
        found => Ok(found.map(|found| found[0])),
    }
}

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
                .map(|cell| bare(cell).to_owned())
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

    /// `key` names the one column that is meant. Each that is chosen has a number in every row.
    pub fn choose(&self, key: Option<&str>, wanted: &Wanted) -> io::Result<Vec<usize>> {
        let headers = self.named_columns();
        let called = |name: &str| {
            headers
                .iter()
                .find_map(|header| find(header, name).transpose())
                .transpose()
        };
        let chosen = match key {
            Some(key) => vec![
                called(key)?
                    .ok_or_else(|| invalid(format!("`{key}` is neither a column nor a type")))?,
            ],
            None if !wanted.coordinates.is_empty() && !wanted.transposed => {
                self.coordinates(&headers, wanted.coordinates)?
            }
            None => {
                let all = self.without_time(&headers, wanted.name)?;
                let picks = wanted.is_a_line() && all.len() > 1 && self.rows > 1;
                let own = picks.then(|| called(wanted.name).ok().flatten()).flatten();
                own.map_or(all, |column| vec![column])
            }
        };
        self.check(&chosen).map(|()| chosen)
    }

    /// All but the margins, which are empty or hold labels, and the index of a data frame.
    fn unnamed(&self, headers: &[Vec<String>]) -> Vec<usize> {
        let has_index =
            self.first_column_counts && headers.first().is_some_and(|header| header[0].is_empty());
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

    /// Leaves out a column of times, unless that is what `name` asks for.
    fn without_time(&self, headers: &[Vec<String>], name: &str) -> io::Result<Vec<usize>> {
        let mut all = self.unnamed(headers);
        let headed = |test: &dyn Fn(&str) -> bool| {
            let is_meant = |heading: &str| test(heading) && heading != name;
            all.iter()
                .position(|&at| headers.iter().any(|header| is_meant(&header[at])))
        };
        // `T` is a temperature, unless it leads other columns.
        let time = headed(&|heading| heading == "t" || heading.eq_ignore_ascii_case("time"))
            .or_else(|| {
                headed(&|heading| heading == "T").filter(|&place| place == 0 && all.len() > 1)
            });
        match time.map(|place| all.remove(place)) {
            Some(at) if all.is_empty() => Err(invalid(format!(
                "it has no values beside the times in column {}",
                at + 1
            ))),
            _ => Ok(all),
        }
    }

    /// A column for each of the grid's `axes`. Those that no heading names take the other columns in order.
    fn coordinates(&self, headers: &[Vec<String>], axes: &[String]) -> io::Result<Vec<usize>> {
        let all = self.unnamed(headers);
        let named = |header: &Vec<String>| {
            axes.iter()
                .map(|axis| find(header, axis))
                .collect::<io::Result<Vec<_>>>()
        };
        let named = headers
            .iter()
            .rev()
            .map(named)
            .collect::<io::Result<Vec<_>>>()?;
        let named = named
            .into_iter()
            .max_by_key(|named| named.iter().flatten().count())
            .unwrap_or_default();
        let is_left = |at: &usize| !named.contains(&Some(*at));
        let (mut left, open) = (
            all.iter().copied().filter(is_left),
            named.iter().filter(|at| at.is_none()).count(),
        );
        match named.iter().position(Option::is_none) {
            _ if open == named.len() => Ok(all),
            Some(axis) if left.clone().count() != open => Err(invalid(format!(
                "its header names some axes, but no column is named `{}`",
                axes[axis]
            ))),
            _ => Ok(named
                .iter()
                .filter_map(|at| at.or_else(|| left.next()))
                .collect()),
        }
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
