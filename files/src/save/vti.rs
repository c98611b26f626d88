//! VTK's XML image data, which ParaView opens: one array of point values, appended raw.

use std::io::{self, Write};

use stencilc_compiler::program::Real;

use super::labels::Labels;
use crate::npy;
use crate::slabs::Slabs;

/// `values` has at most three axes, and its last becomes VTK's x.
pub fn write<T: Real>(
    writer: &mut dyn Write,
    labels: &Labels,
    values: &dyn Slabs<T>,
) -> io::Result<()> {
    let axes: Vec<_> = labels
        .dimensions
        .iter()
        .rev()
        .map(|axis| [axis.first, axis.step])
        .chain([[0, 1]; 3])
        .collect();
    let [origin, spacing] =
        [0, 1].map(|at| format!("{} {} {}", axes[0][at], axes[1][at], axes[2][at]));
    let name = &labels.name;
    let sizes = values.shape().iter().rev().chain(&[1; 3]).take(3);
    let extent = sizes
        .map(|&n| format!("0 {}", n as i64 - 1))
        .collect::<Vec<_>>()
        .join(" ");
    let bits = 8 * size_of::<T>();
    write!(
        writer,
        r#"<?xml version="1.0" encoding="UTF-8"?>
<VTKFile type="ImageData" version="1.0" byte_order="LittleEndian" header_type="UInt64">
  <ImageData WholeExtent="{extent}" Origin="{origin}" Spacing="{spacing}">
    <Piece Extent="{extent}">
      <PointData Scalars="{name}">
        <DataArray type="Float{bits}" Name="{name}" format="appended" offset="0"/>
      </PointData>
    </Piece>
  </ImageData>
  <AppendedData encoding="raw">
    _"#
    )?;
    writer.write_all(
        &((values.shape().iter().product::<usize>() * size_of::<T>()) as u64).to_le_bytes(),
    )?;
    values.for_each_slab(&mut |slab| npy::write_data(writer, slab))?;
    writer.write_all(b"\n  </AppendedData>\n</VTKFile>\n")
}
