//! Which rows of a table are meant, and in what order.

use std::io;

use super::lines::comment;
use super::scan::Scan;
use crate::fit::Wanted;
use crate::load::headings::Headed;
use crate::refusal::invalid;

pub enum RowChoice {
    All,
    /// The first is the header of a data frame whose columns have no names.
    AllButTheFirst,
    /// For each axis of a point set, the row that is labelled with it.
    Labelled(Vec<usize>),
}

impl RowChoice {
    pub fn new(scan: &Scan, columns: &[usize], wanted: &Wanted) -> io::Result<RowChoice> {
        let has_labels = scan.columns[0].has_words && scan.row_labels.len() == scan.rows;
        if !wanted.coordinates.is_empty() && wanted.transposed && has_labels {
            // The labels are the headings of the transposed table.
            let transposed = Headed {
                headers: std::slice::from_ref(&scan.row_labels),
                columns: (0..scan.rows).collect(),
                rows: columns.len(),
            };
            return Ok(RowChoice::Labelled(transposed.coordinates(wanted)?));
        }
        if has_numbered_header(scan, columns, wanted)? {
            return Ok(RowChoice::AllButTheFirst);
        }
        Ok(RowChoice::All)
    }

    pub fn count(&self, scan: &Scan) -> usize {
        match self {
            RowChoice::All => scan.rows,
            RowChoice::AllButTheFirst => scan.rows - 1,
            RowChoice::Labelled(rows) => rows.len(),
        }
    }

    /// Where a row of the table goes, unless it is left out.
    pub fn place(&self, row: usize) -> Option<usize> {
        match self {
            RowChoice::All => Some(row),
            RowChoice::AllButTheFirst => row.checked_sub(1),
            RowChoice::Labelled(rows) => rows.iter().position(|&chosen| chosen == row),
        }
    }
}

/// Whether a first row of `0,1,2` is the header that pandas gives columns without names.
///
/// The wanted number of rows tells, if there is one. Otherwise the rows below do: pandas writes every floating-point
/// number with a fraction, so a row of integers above numbers that all have one is not data.
fn has_numbered_header(scan: &Scan, columns: &[usize], wanted: &Wanted) -> io::Result<bool> {
    if !scan.first_row_counts || scan.rows < 2 || has_header(scan, wanted)? {
        return Ok(false);
    }
    let spellings = || columns.iter().map(|&at| scan.columns[at].spellings);
    let is_all_decimal = spellings().all(|column| !column.has_integers);
    let has_decimals = spellings().any(|column| column.has_decimals);
    let has_whole_decimals = spellings().any(|column| column.has_whole_decimals);
    let is_points = !wanted.coordinates.is_empty() && !wanted.transposed;
    let is_one_column = columns.len() == 1;
    let is_ambiguous = match wanted_rows(wanted) {
        Some(rows) if rows == scan.rows - 1 => return Ok(is_all_decimal || !is_one_column),
        Some(_) => false,
        None if is_all_decimal && !is_one_column => return Ok(true),
        // Many a wavelet starts with a plain 0.
        None if is_one_column && !is_points => is_all_decimal && has_whole_decimals,
        None if is_one_column => is_all_decimal,
        None => has_decimals,
    };
    if is_ambiguous {
        return Err(invalid(format!(
            "line {} is ambiguous: it may be values, or the header of a data frame without names; write its 0 as 0.0, \
             or give the columns names",
            scan.first_line
        )));
    }
    Ok(false)
}

/// The first wanted size other than 1. `None` if any will do.
fn wanted_rows(wanted: &Wanted) -> Option<usize> {
    for size in wanted.sizes() {
        if size != Some(1) {
            return size;
        }
    }
    Some(1)
}

/// Whether a line above the rows names the columns. A comment counts only if it names an axis.
fn has_header(scan: &Scan, wanted: &Wanted) -> io::Result<bool> {
    let headers = scan.headers();
    let axis_columns = scan.headed(&headers).axis_columns(wanted)?;
    if axis_columns.iter().any(Option::is_some) {
        return Ok(true);
    }
    let has_plain_line = scan.lines_above.iter().any(|line| comment(line).is_none());
    Ok(has_plain_line && !headers.is_empty())
}
