//! Comma-separated numbers, each with the fewest digits that read back to the same bits.

use std::io::{self, Write};

use ndarray::{ArrayView1, ArrayView2};
use stencilc_compiler::program::Real;

use super::labels::Labels;
use crate::slabs::{Slabs, columns};

/// One line a row, with no header. An array of one axis is a column.
pub fn write_matrix<T: Real>(writer: &mut dyn Write, values: impl Slabs<T>) -> io::Result<()> {
    values.for_each_slab(&mut |slab| {
        columns(slab)
            .rows()
            .into_iter()
            .try_for_each(|row| write_row(writer, row, ""))
    })
}

/// A header, then each row after its step.
pub fn write_record<T: Real>(
    writer: &mut dyn Write,
    labels: &Labels,
    values: ArrayView2<T>,
) -> io::Result<()> {
    let (name, times) = (
        &labels.name,
        labels.dimensions[0].coordinates(values.nrows()),
    );
    let columns: String = match labels.dimensions.get(1) {
        Some(points) => points
            .coordinates(values.ncols())
            .map(|at| format!(",{name}_{at}"))
            .collect(),
        None => format!(",{name}"),
    };
    writeln!(writer, "t{columns}")?;
    values
        .rows()
        .into_iter()
        .zip(times)
        .try_for_each(|(row, t)| {
            write!(writer, "{t}")?;
            write_row(writer, row, ",")
        })
}

fn write_row<T: Real>(
    writer: &mut dyn Write,
    row: ArrayView1<T>,
    mut separator: &str,
) -> io::Result<()> {
    for value in row {
        write!(writer, "{separator}{value:?}")?;
        separator = ",";
    }
    writeln!(writer)
}
