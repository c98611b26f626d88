//! VTK's XML image data, which ParaView opens: one array of point values, appended raw.

use std::io::{self, Write};

use super::labels::Labels;
use crate::element::{ElementType, Stored, without_halves};
use crate::npy::{ByteOrder, write_as};
use crate::slabs::Slabs;

/// `values` has at most three axes, and its last becomes VTK's x.
pub fn write<T: Stored>(
    writer: &mut dyn Write,
    labels: &Labels,
    values: &dyn Slabs<T>,
) -> io::Result<()> {
    write_header(writer, labels, values.shape(), without_halves(T::TYPE))?;
    values.for_each_slab(&mut |slab| write_as(writer, slab, without_halves, ByteOrder::Little))?;
    writer.write_all(b"\n  </AppendedData>\n</VTKFile>\n")
}

/// All that comes before the values.
fn write_header(
    writer: &mut dyn Write,
    labels: &Labels,
    shape: &[usize],
    element: ElementType,
) -> io::Result<()> {
    // In VTK's order, x first. An axis that the array lacks has one point.
    let mut origin = [0; 3];
    let mut spacing = [1; 3];
    let mut last = [0; 3];
    for (axis, (dimension, &size)) in labels.dimensions.iter().zip(shape).rev().enumerate() {
        origin[axis] = dimension.first;
        spacing[axis] = dimension.step;
        last[axis] = size as i64 - 1;
    }
    let origin = origin.map(|first| first.to_string()).join(" ");
    let spacing = spacing.map(|step| step.to_string()).join(" ");
    let extent = last.map(|last| format!("0 {last}")).join(" ");
    let name = &labels.name;
    let kind = match element {
        ElementType::U8 => "UInt",
        ElementType::I16 => "Int",
        _ => "Float",
    };
    let bits = 8 * element.bytes();
    write!(
        writer,
        r#"<?xml version="1.0" encoding="UTF-8"?>
<VTKFile type="ImageData" version="1.0" byte_order="LittleEndian" header_type="UInt64">
  <ImageData WholeExtent="{extent}" Origin="{origin}" Spacing="{spacing}">
    <Piece Extent="{extent}">
      <PointData Scalars="{name}">
        <DataArray type="{kind}{bits}" Name="{name}" format="appended" offset="0"/>
      </PointData>
    </Piece>
  </ImageData>
  <AppendedData encoding="raw">
    _"#
    )?;
    let bytes = shape.iter().product::<usize>() * element.bytes();
    writer.write_all(&(bytes as u64).to_le_bytes())
}
