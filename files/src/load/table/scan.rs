//! The first pass over a table: where its rows are, and what each column holds.

use std::fs::File;
use std::io;
use std::ops::ControlFlow;

use super::lines::{Splitter, comment, for_each_line, is_missing_value};
use super::number::{DecimalMark, MarkEvidence, is_number, parse};
use super::sample::{LineSample, numbers_in};
use crate::refusal::invalid;

/// A message quotes at most so many characters of a line or a cell.
pub const QUOTED_CHARACTERS: usize = 40;
/// Of the lines above the rows, only so many can be headers.
const MAX_LINES_ABOVE: usize = 8;
/// A transposed table of points has a row for each axis, and perhaps a few more.
const MAX_ROW_LABELS: usize = 16;
const TOTALS: [&str; 4] = ["total", "totals", "grand total", "sum"];

/// How the numbers of a column are written.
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
        let unsigned = number.trim_start_matches(['+', '-']);
        if unsigned.bytes().all(|byte| byte.is_ascii_digit()) {
            self.has_integers = true;
        } else {
            self.has_decimals = true;
            self.has_whole_decimals |= number.ends_with(".0") || number.ends_with(",0");
        }
    }
}

/// A cell that is not a number.
#[derive(Clone)]
pub struct FaultyCell {
    pub line: usize,
    /// Its start. Empty for a cell that is empty or missing.
    pub cell: String,
}

impl FaultyCell {
    pub fn empty(line: usize) -> FaultyCell {
        FaultyCell {
            line,
            cell: String::new(),
        }
    }
}

#[derive(Clone, Default)]
pub struct ColumnSummary {
    /// The first line on which it has a number.
    pub first_number: Option<usize>,
    pub first_fault: Option<FaultyCell>,
    /// Whether some cell is neither a number nor empty.
    pub has_words: bool,
    /// Those below the first row, which may be a header.
    pub spellings: Spellings,
}

/// What the first pass has found. Lines count from 1.
pub struct Scan {
    pub separator: u8,
    pub mark: DecimalMark,
    /// The line of the first row, or 0 if there is none.
    pub first_line: usize,
    /// That of the last row. Comments and blank lines may lie between the two.
    pub last_line: usize,
    pub rows: usize,
    /// As many as the longest row has cells.
    pub columns: Vec<ColumnSummary>,
    /// The last lines above the rows, comments included.
    pub lines_above: Vec<String>,
    /// Whether the first row is 0, 1, 2 and so on, as the header of a data frame without names is.
    pub first_row_counts: bool,
    /// Whether the first column rises in equal steps, as an index does.
    pub first_column_counts: bool,
    /// The first cell of each of the first rows.
    pub row_labels: Vec<String>,
}

impl Scan {
    pub fn of(file: &File, sample: &LineSample, separator: u8) -> io::Result<Scan> {
        let mut splitter = Splitter::new(separator);
        let mut scanner = Scanner::new(separator, sample.pattern(&mut splitter));
        for_each_line(file, &mut |number, line| {
            scanner.add_line(number, line, &splitter.cells_outside_comments(line));
            Ok(ControlFlow::Continue(()))
        })?;
        let mark = scanner.evidence.mark(separator == b';').map_err(invalid)?;
        Ok(Scan {
            mark,
            ..scanner.scan
        })
    }
}

/// A scan that is under way.
struct Scanner {
    /// Its `mark` is not known until the end.
    scan: Scan,
    /// For each cell of a usual row, whether it is a number.
    pattern: Vec<bool>,
    evidence: MarkEvidence,
    /// The first cell of up to two rows before this one, the earlier first.
    last_indices: Vec<f64>,
    /// The first line since the last row that is a footnote if no row follows it, and else a faulty row.
    footnote: Option<Footnote>,
}

struct Footnote {
    line: usize,
    cells: Vec<String>,
}

impl Scanner {
    fn new(separator: u8, pattern: Vec<bool>) -> Scanner {
        let scan = Scan {
            separator,
            mark: DecimalMark::Point,
            first_line: 0,
            last_line: 0,
            rows: 0,
            columns: Vec::new(),
            lines_above: Vec::new(),
            first_row_counts: false,
            first_column_counts: true,
            row_labels: Vec::new(),
        };
        Scanner {
            scan,
            pattern,
            evidence: MarkEvidence::default(),
            last_indices: Vec::new(),
            footnote: None,
        }
    }

    /// A comment and a blank line have no `cells`.
    fn add_line(&mut self, line: usize, text: &str, cells: &[&str]) {
        if self.scan.rows == 0 && !self.is_first_row(cells) {
            if !cells.is_empty() || comment(text).is_some() {
                self.add_line_above(text);
            }
        } else if cells.is_empty() {
            // A data frame writes a missing value of a single column so.
            if self.pattern.len() == 1 && text == "\"\"" {
                self.hold_footnote(line, &[""]);
            }
        } else if self.scan.rows > 0 && self.may_be_footnote(cells) {
            self.hold_footnote(line, cells);
        } else {
            if let Some(footnote) = self.footnote.take() {
                let cells: Vec<&str> = footnote.cells.iter().map(String::as_str).collect();
                self.add_row(footnote.line, &cells);
            }
            self.add_row(line, cells);
            self.note_index(cells[0]);
        }
    }

    /// Whether a line is a row, even one with faults, and no title or header.
    fn is_first_row(&self, cells: &[&str]) -> bool {
        let is_value = |cell: &str| is_number(cell) || is_missing_value(cell);
        match cells {
            [] => false,
            // The header of a data frame with an index and without names: `,0,1,2`.
            ["", numbers @ ..] if counts_up(numbers) && self.pattern.first() == Some(&true) => {
                false
            }
            [cell] if self.pattern.len() == 1 => is_value(cell) || is_mistyped_number(cell),
            _ if cells.iter().all(|cell| cell.is_empty() || is_value(cell)) => true,
            // With words in it, it needs half of the numbers that a row usually has.
            _ => {
                let mut values = 0;
                for (cell, &is_usually_a_number) in cells.iter().zip(&self.pattern) {
                    if is_usually_a_number && is_value(cell) {
                        values += 1;
                    }
                }
                cells.len() >= self.pattern.len()
                    && values > 0
                    && 2 * values >= numbers_in(&self.pattern)
            }
        }
    }

    /// Whether a line has the sums of the rows, or only a few words.
    fn may_be_footnote(&self, cells: &[&str]) -> bool {
        let label = cells[0].trim_end_matches(':');
        if TOTALS.iter().any(|word| label.eq_ignore_ascii_case(word)) {
            return true;
        }
        cells.len() < self.pattern.len()
            && !cells
                .iter()
                .any(|cell| is_number(cell) || is_missing_value(cell))
    }

    fn hold_footnote(&mut self, line: usize, cells: &[&str]) {
        if self.footnote.is_none() {
            let cells = cells.iter().map(|&cell| cell.to_owned()).collect();
            self.footnote = Some(Footnote { line, cells });
        }
    }

    fn add_line_above(&mut self, text: &str) {
        let lines = &mut self.scan.lines_above;
        if lines.len() == MAX_LINES_ABOVE {
            lines.remove(0);
        }
        lines.push(text.to_owned());
    }

    fn add_row(&mut self, line: usize, cells: &[&str]) {
        let scan = &mut self.scan;
        let is_first = scan.rows == 0;
        if is_first {
            scan.first_line = line;
            scan.first_row_counts = counts_up(cells);
        }
        if scan.rows < MAX_ROW_LABELS {
            scan.row_labels.push(cells[0].to_owned());
        }
        while scan.columns.len() < cells.len() {
            // A column that begins below the first row was missing there.
            let first_fault = (!is_first).then(|| FaultyCell::empty(scan.first_line));
            scan.columns.push(ColumnSummary {
                first_fault,
                ..ColumnSummary::default()
            });
        }
        for (at, column) in scan.columns.iter_mut().enumerate() {
            let cell = cells.get(at).copied().unwrap_or("");
            if self.evidence.note(line, cell) {
                column.first_number.get_or_insert(line);
                if !is_first {
                    column.spellings.note(cell);
                }
            } else {
                column.has_words |= !cell.is_empty();
                if column.first_fault.is_none() {
                    let cell = cell.chars().take(QUOTED_CHARACTERS).collect();
                    column.first_fault = Some(FaultyCell { line, cell });
                }
            }
        }
        scan.last_line = line;
        scan.rows += 1;
    }

    /// Keeps `first_column_counts` up to date.
    fn note_index(&mut self, cell: &str) {
        if !self.scan.first_column_counts {
            return;
        }
        let index = parse::<f64>(cell, DecimalMark::Point).unwrap_or(f64::NAN);
        self.scan.first_column_counts = match self.last_indices[..] {
            [] => true,
            [last] => index > last,
            [.., before, last] => index - last == last - before,
        };
        if self.last_indices.len() == 2 {
            self.last_indices.remove(0);
        }
        self.last_indices.push(index);
    }
}

/// Whether the cells are 0, 1, 2 and so on.
fn counts_up(cells: &[&str]) -> bool {
    cells
        .iter()
        .enumerate()
        .all(|(at, cell)| *cell == at.to_string())
}

/// Such as `1.5x`, and unlike a date, a time or a title.
fn is_mistyped_number(cell: &str) -> bool {
    cell.starts_with(char::is_numeric) && !cell.contains([' ', '-', '/', ':'])
}
