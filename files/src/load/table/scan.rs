//! The first pass over a table: how it is written, where its rows are, and what each column holds.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::RangeInclusive;

use super::lines::{Splitter, comment, for_each_line, is_failed, without_comment};
use super::number::{Evidence, Mark, is_number, parse};
use crate::refusal::invalid;

/// In the order of preference.
const SEPARATORS: [u8; 5] = *b";\t,| ";
const SAMPLE_LINES: usize = 200;
const SAMPLE_BYTES: usize = 1 << 16;
/// Of the lines above the rows, only so many can be headers.
const HEADERS: usize = 8;
/// A transposed table of points has a row for each axis, and perhaps a few more.
const ROW_LABELS: usize = 16;
const TOTALS: [&str; 4] = ["total", "totals", "grand total", "sum"];

/// The first lines that may be rows.
pub struct Sample(Vec<String>);

impl Sample {
    pub fn of(file: &File) -> io::Result<Sample> {
        let (mut lines, mut bytes) = (Vec::new(), 0);
        for_each_line(file, |_, line| {
            if comment(line).is_none() && line.contains(|c: char| c.is_alphanumeric()) {
                bytes += line.len();
                lines.push(without_comment(line).to_owned());
            }
            Ok(lines.len() < SAMPLE_LINES && (bytes < SAMPLE_BYTES || lines.len() < HEADERS))
        })?;
        Ok(Sample(lines))
    }

    /// The one that sets the most numbers apart.
    pub fn separator(&self) -> u8 {
        let numbers = |separator: u8| {
            let mut splitter = Splitter::new(separator);
            let in_line = |line: &String| match splitter.cells(line) {
                cells
                    if cells.len() > 1
                        || separator != b' '
                            && line.trim_end_matches(' ').ends_with(char::from(separator)) =>
                {
                    cells.iter().filter(|cell| is_number(cell)).count()
                }
                _ => 0,
            };
            self.0.iter().map(in_line).sum::<usize>()
        };
        let counted = SEPARATORS
            .iter()
            .rev()
            .map(|&separator| (numbers(separator), separator));
        match counted.max_by_key(|&(count, _)| count) {
            None | Some((0, _)) => b',',
            Some((_, b' ')) if numbers(b'\t') > 0 && self.tabs_suffice() => b'\t',
            Some((_, separator)) => separator,
        }
    }

    /// Whether the spaces of the rows are all within cells, as in `Well 2` or `1 500`.
    fn tabs_suffice(&self) -> bool {
        let has_several = |cell: &str| {
            !is_number(cell.trim())
                && cell
                    .split_whitespace()
                    .rev()
                    .take_while(|word| is_number(word))
                    .count()
                    > 1
        };
        let mut rows = self.0.iter().skip_while(|line| !line.contains('\t'));
        rows.all(|line| {
            (line.contains('\t') || !line.split_whitespace().any(is_number))
                && !line.split('\t').any(has_several)
        })
    }

    /// Whether some line has a comma, and none has more than could be the decimal comma of a single column.
    pub fn may_be_one_column(&self) -> bool {
        let mut rows = self
            .0
            .iter()
            .map(|line| line.trim())
            .skip_while(|line| !is_number(line));
        rows.clone().any(|line| line.contains(','))
            && rows.all(|line| !line.contains('.') && line.matches(',').count() <= 1)
    }

    /// Which cells are numbers in most rows.
    fn pattern(&self, splitter: &mut Splitter) -> Vec<bool> {
        let mut counts = BTreeMap::new();
        for line in &self.0 {
            let pattern: Vec<bool> = splitter
                .cells(line)
                .iter()
                .map(|cell| is_number(cell))
                .collect();
            let numbers = pattern.iter().filter(|&&is_number| is_number).count();
            *counts.entry((numbers, pattern)).or_insert(0) += usize::from(numbers > 0);
        }
        counts
            .into_iter()
            .max_by_key(|&(_, count)| count)
            .map(|((_, pattern), _)| pattern)
            .unwrap_or_default()
    }
}

/// Whether the cells are 0, 1, 2 and so on.
fn counts_up(cells: &[&str]) -> bool {
    cells
        .iter()
        .enumerate()
        .all(|(at, cell)| *cell == at.to_string())
}

/// Whether a line is the first row, sound or not, and no title or header. Most rows have numbers as in `pattern`.
fn is_row(cells: &[&str], pattern: &[bool]) -> bool {
    let is_value = |cell: &str| is_number(cell) || is_failed(cell);
    let is_numbered_header =
        matches!(cells, ["", numbers @ ..] if counts_up(numbers)) && pattern.first() == Some(&true);
    let kept = cells
        .iter()
        .zip(pattern)
        .filter(|&(cell, &is_number)| is_number && is_value(cell))
        .count();
    let is_mistyped =
        |cell: &str| cell.starts_with(char::is_numeric) && !cell.contains([' ', '-', '/', ':']);
    match cells {
        _ if is_numbered_header => false,
        [cell] if pattern.len() == 1 => is_value(cell) || is_mistyped(cell),
        _ if cells.iter().all(|cell| cell.is_empty() || is_value(cell)) => true,
        _ => {
            cells.len() >= pattern.len()
                && kept > 0
                && 2 * kept >= pattern.iter().filter(|&&is_number| is_number).count()
        }
    }
}

/// Whether a line below the rows is none of them: it has only a few words, or else their sums.
fn is_note(cells: &[&str], pattern: &[bool]) -> bool {
    let label = cells[0].trim_end_matches(':');
    TOTALS.iter().any(|word| label.eq_ignore_ascii_case(word))
        || cells.len() < pattern.len()
            && !cells.iter().any(|cell| is_number(cell) || is_failed(cell))
}

#[derive(Clone, Copy, Default)]
pub struct Spellings {
    /// Such as `2`.
    pub has_integers: bool,
    /// Such as `2.5`, `2.0` or `2e-5`.
    pub has_decimals: bool,
    /// Such as `2.0`, from a writer that gives every number a fraction.
    pub has_whole_decimals: bool,
}

impl Spellings {
    fn note(&mut self, number: &str) {
        if number
            .trim_start_matches(['+', '-'])
            .bytes()
            .all(|byte| byte.is_ascii_digit())
        {
            self.has_integers = true;
        } else {
            self.has_decimals = true;
            self.has_whole_decimals |= number.ends_with(".0") || number.ends_with(",0");
        }
    }
}

#[derive(Clone, Default)]
pub struct Column {
    /// The first line on which it has a number.
    pub number: Option<usize>,
    /// The first line on which it has none, and what it has there.
    pub fault: Option<(usize, String)>,
    pub has_words: bool,
    /// How its numbers below the first row are written.
    pub spellings: Spellings,
}

pub struct Scan {
    pub separator: u8,
    pub mark: Mark,
    /// From the first row to the last.
    pub lines: RangeInclusive<usize>,
    pub rows: usize,
    pub columns: Vec<Column>,
    /// The last lines above the rows, comments included.
    pub headers: Vec<String>,
    /// Whether the first row is 0, 1, 2 and so on, as the header of a data frame without names is.
    pub first_row_counts: bool,
    /// Whether the first column rises in equal steps, as an index does.
    pub first_column_counts: bool,
    /// The first cell of each of the first rows.
    pub row_labels: Vec<String>,
}

impl Scan {
    pub fn of(file: &File, sample: &Sample, separator: u8) -> io::Result<Scan> {
        let mut splitter = Splitter::new(separator);
        let pattern = sample.pattern(&mut splitter);
        let mut scan = Scan {
            separator,
            mark: Mark::Point,
            lines: 0..=0,
            rows: 0,
            columns: Vec::new(),
            headers: Vec::new(),
            first_row_counts: false,
            first_column_counts: true,
            row_labels: Vec::new(),
        };
        let (mut evidence, mut index) = (Evidence::default(), Vec::new());
        // A line that is a note if no row follows it, and else a faulty row.
        let mut note: Option<(usize, Vec<String>)> = None;
        for_each_line(file, |number, line| {
            let is_comment = comment(line).is_some();
            let cells = if is_comment {
                Vec::new()
            } else {
                splitter.cells(without_comment(line))
            };
            if scan.rows == 0 && (cells.is_empty() || !is_row(&cells, &pattern)) {
                scan.headers
                    .extend((is_comment || !cells.is_empty()).then(|| line.to_owned()));
                scan.headers
                    .drain(..scan.headers.len().saturating_sub(HEADERS));
            } else if cells.is_empty() {
                // A data frame writes a missing value of a single column so.
                note =
                    note.take().or((pattern.len() == 1 && line == "\"\"")
                        .then(|| (number, vec![String::new()])));
            } else if scan.rows > 0 && is_note(&cells, &pattern) {
                note.get_or_insert_with(|| {
                    (number, cells.iter().map(|&cell| cell.to_owned()).collect())
                });
            } else {
                if let Some((number, cells)) = note.take() {
                    scan.add_row(
                        number,
                        &cells.iter().map(String::as_str).collect::<Vec<_>>(),
                        &mut evidence,
                    );
                }
                scan.add_row(number, &cells, &mut evidence);
                if scan.first_column_counts {
                    index.push(parse::<f64>(cells[0], Mark::Point).unwrap_or(f64::NAN));
                    index.drain(..index.len().saturating_sub(3));
                    scan.first_column_counts = match index[..] {
                        [a, b, c] => c - b == b - a,
                        [a, b] => b > a,
                        _ => true,
                    };
                }
            }
            Ok(true)
        })?;
        scan.mark = evidence.mark(separator == b';').map_err(invalid)?;
        Ok(scan)
    }

    fn add_row(&mut self, line: usize, cells: &[&str], evidence: &mut Evidence) {
        if self.rows == 0 {
            (self.lines, self.first_row_counts) = (line..=line, counts_up(cells));
        }
        if self.rows < ROW_LABELS {
            self.row_labels.push(cells[0].to_owned());
        }
        let lacking = (self.rows > 0).then(|| (*self.lines.start(), String::new()));
        self.columns.resize(
            self.columns.len().max(cells.len()),
            Column {
                fault: lacking,
                ..Column::default()
            },
        );
        for (column, cell) in self
            .columns
            .iter_mut()
            .zip(cells.iter().chain(std::iter::repeat(&"")))
        {
            if evidence.note(line, cell) {
                column.number.get_or_insert(line);
                if self.rows > 0 {
                    column.spellings.note(cell);
                }
            } else {
                column
                    .fault
                    .get_or_insert_with(|| (line, cell.chars().take(40).collect()));
                column.has_words |= !cell.is_empty();
            }
        }
        (self.lines, self.rows) = (*self.lines.start()..=line, self.rows + 1);
    }
}
