//! Figures and tables as an explanation prints them.

use comfy_table::{CellAlignment, Table, presets};
use stencilc_compiler::machine::Bytes;

use crate::report::significant;

/// An indented table. A column is flush left if its heading starts with `<`.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(header.iter().map(|heading| heading.trim_start_matches('<')));
    for (column, heading) in table.add_rows(rows).column_iter_mut().zip(header) {
        let alignment = if heading.starts_with('<') {
            CellAlignment::Left
        } else {
            CellAlignment::Right
        };
        column.set_padding((2, 1)).set_cell_alignment(alignment);
    }
    table.trim_fmt()
}

/// To two decimals.
pub fn short(figure: f64) -> f64 {
    (figure * 100.0).round() / 100.0
}

/// With a decimal only below 10%.
pub fn percent(share: f64) -> String {
    let decimals = usize::from(share < 0.0995);
    format!("{:.decimals$}%", 100.0 * share)
}

pub fn signed_percent(gain: f64) -> String {
    if gain.abs() < 0.0005 || !gain.is_finite() {
        "0%".to_owned()
    } else {
        format!("{:+.1}%", 100.0 * gain)
    }
}

pub fn size(Bytes(count): Bytes) -> String {
    let power = (count.max(1.0).log2() as usize / 10).min(3);
    let figure = significant(count / 1024f64.powi(power as i32), 3);
    format!("{figure} {}", ["B", "KiB", "MiB", "GiB"][power])
}
