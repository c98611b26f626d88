//! Guesses from the start of a table what separates its cells, and what its rows look like.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::ControlFlow;

use super::lines::{Splitter, comment, for_each_line, without_comment};
use super::number::is_number;

/// In the order of preference.
const SEPARATORS: [u8; 5] = *b";\t,| ";
const MAX_LINES: usize = 200;
const MAX_BYTES: usize = 1 << 16;
/// So many lines are taken however long they are, to get past the headers.
const MIN_LINES: usize = 8;

/// The first lines that may be rows, without comments.
pub struct LineSample(Vec<String>);

impl LineSample {
    pub fn of(file: &File) -> io::Result<LineSample> {
        let mut lines = Vec::new();
        let mut bytes = 0;
        for_each_line(file, &mut |_, line| {
            if comment(line).is_none() && line.contains(char::is_alphanumeric) {
                bytes += line.len();
                lines.push(without_comment(line).to_owned());
            }
            let is_full =
                lines.len() >= MAX_LINES || (bytes >= MAX_BYTES && lines.len() >= MIN_LINES);
            Ok(if is_full {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            })
        })?;
        Ok(LineSample(lines))
    }

    /// The one that sets the most numbers apart, or a comma if none sets any apart.
    pub fn separator(&self) -> u8 {
        let mut best = b',';
        let mut most = 0;
        for separator in SEPARATORS {
            let count = self.numbers_set_apart(separator);
            if count > most {
                best = separator;
                most = count;
            }
        }
        if best == b' ' && self.numbers_set_apart(b'\t') > 0 && self.tabs_suffice() {
            return b'\t';
        }
        best
    }

    /// Counts the numbers in the lines that have this separator.
    fn numbers_set_apart(&self, separator: u8) -> usize {
        let mut splitter = Splitter::new(separator);
        let mut count = 0;
        for line in &self.0 {
            let cells = splitter.cells(line);
            let ends_with_it =
                separator != b' ' && line.trim_end_matches(' ').ends_with(char::from(separator));
            if cells.len() > 1 || ends_with_it {
                count += cells.iter().filter(|cell| is_number(cell)).count();
            }
        }
        count
    }

    /// Whether the spaces of the rows are all within cells, as in `Well 2` or `1 500`.
    fn tabs_suffice(&self) -> bool {
        for line in self.0.iter().skip_while(|line| !line.contains('\t')) {
            let is_a_row_without_tabs =
                !line.contains('\t') && line.split_whitespace().any(is_number);
            if is_a_row_without_tabs || line.split('\t').any(ends_in_several_numbers) {
                return false;
            }
        }
        true
    }

    /// Whether some row has a comma, and none has more than could be the decimal comma of a single column.
    pub fn may_be_one_column(&self) -> bool {
        let mut has_comma = false;
        for line in self.0.iter().skip_while(|line| !is_number(line.trim())) {
            let commas = line.matches(',').count();
            if commas > 1 || line.contains('.') {
                return false;
            }
            has_comma |= commas == 1;
        }
        has_comma
    }

    /// For each cell of the commonest kind of row, whether it is a number. In a tie, more numbers win.
    pub fn pattern(&self, splitter: &mut Splitter) -> Vec<bool> {
        let mut rows_by_pattern = BTreeMap::new();
        for line in &self.0 {
            let pattern: Vec<bool> = splitter.cells(line).into_iter().map(is_number).collect();
            let rows = rows_by_pattern.entry(pattern.clone()).or_insert(0);
            if pattern.contains(&true) {
                *rows += 1;
            }
        }
        let commonest = rows_by_pattern
            .into_iter()
            .max_by_key(|(pattern, rows)| (*rows, numbers_in(pattern)));
        commonest.map(|(pattern, _)| pattern).unwrap_or_default()
    }
}

pub fn numbers_in(pattern: &[bool]) -> usize {
    pattern.iter().filter(|&&is_number| is_number).count()
}

/// As `1.5 2.5` does, and `1 500`, which is one number, does not.
fn ends_in_several_numbers(cell: &str) -> bool {
    let last_numbers = cell
        .split_whitespace()
        .rev()
        .take_while(|word| is_number(word));
    !is_number(cell.trim()) && last_numbers.count() > 1
}
