//! Comma-separated numbers, each with the fewest digits that read back to the same bits.

use std::io::{self, Write};

use ndarray::{ArrayView1, ArrayView2};

use super::labels::Labels;
use crate::element::Stored;
use crate::slabs::{Slabs, columns};

/// One line a row, with no header. An array of one axis is a column.
pub fn write_matrix<T: Stored>(writer: &mut dyn Write, values: impl Slabs<T>) -> io::Result<()> {
    values.for_each_slab(&mut |slab| {
        for row in columns(slab).rows() {
            write_row(writer, row, "")?;
        }
        Ok(())
    })
}

/// A header, then each row after its step.
pub fn write_record<T: Stored>(
    writer: &mut dyn Write,
    labels: &Labels,
    values: ArrayView2<T>,
) -> io::Result<()> {
    write_header(writer, labels, values.ncols())?;
    let times = labels.dimensions[0].coordinates(values.nrows());
    for (row, t) in values.rows().into_iter().zip(times) {
        write!(writer, "{t}")?;
        write_row(writer, row, ",")?;
    }
    Ok(())
}

/// `t,energy`, or `t,shot_0,shot_1` for a record at points.
fn write_header(writer: &mut dyn Write, labels: &Labels, columns: usize) -> io::Result<()> {
    let name = &labels.name;
    let Some(points) = labels.dimensions.get(1) else {
        return writeln!(writer, "t,{name}");
    };
    write!(writer, "t")?;
    for point in points.coordinates(columns) {
        write!(writer, ",{name}_{point}")?;
    }
    writeln!(writer)
}

/// `separator` goes before the first value.
fn write_row<T: Stored>(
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
