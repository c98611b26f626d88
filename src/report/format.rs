//! Numbers and tables, as all reports write them.

use comfy_table::{CellAlignment, Table, presets};

/// Names in the first column, and numbers in the others.
pub(crate) fn table<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    lay_out(&header, rows.map(Vec::from).collect())
}

fn lay_out(header: &[&str], rows: Vec<Vec<String>>) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(header)
        .add_rows(rows);
    for (at, column) in table.column_iter_mut().enumerate() {
        if at == 0 {
            column.set_padding((0, 0));
            column.set_cell_alignment(CellAlignment::Left);
        } else {
            column.set_padding((3, 0));
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

/// `1 thread`, or `2 threads`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// To `digits` significant digits, with an exponent only far from 1.
pub(crate) fn significant(value: f64, digits: usize) -> String {
    let rounded: f64 = format!("{value:.*e}", digits - 1)
        .parse()
        .expect("a float reads back");
    if rounded == 0.0 || (1e-4..1e7).contains(&rounded.abs()) {
        format!("{rounded}")
    } else {
        format!("{rounded:e}")
    }
}

/// A speed, without its unit.
pub(crate) fn rate(mlups: f64) -> String {
    if mlups >= 100.0 {
        format!("{mlups:.0}")
    } else {
        significant(mlups, 3)
    }
}

pub(crate) fn duration(seconds: f64) -> String {
    let (scale, unit) = match seconds {
        1.0.. => (1.0, "s"),
        1e-3.. => (1e-3, "ms"),
        _ => (1e-6, "µs"),
    };
    format!("{} {unit}", significant(seconds / scale, 3))
}
