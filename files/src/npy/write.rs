//! Writes headers and elements.

use std::io::{self, Write};

use ndarray::{ArrayViewD, ArrayViewMutD};
use npyz::{DType, WriteOptions, WriterBuilder};
use stencilc_compiler::program::{Precision, Real};

use crate::pieces::{PIECE, copy, for_each_piece};
use crate::slabs::Slabs;

/// Writes the header of a C-ordered array. `descr` is a NumPy type string, such as `<f8`.
pub fn write_header(writer: &mut dyn Write, descr: &str, shape: &[usize]) -> io::Result<()> {
    let dtype = DType::Plain(descr.parse().map_err(io::Error::other)?);
    let shape: Vec<u64> = shape.iter().map(|&size| size as u64).collect();
    WriteOptions::new_header_only()
        .dtype(dtype)
        .shape(&shape)
        .writer(writer)
        .write_header_only()?;
    Ok(())
}

/// The NumPy type string of what [`write_data`] writes.
pub fn descr(precision: Precision) -> &'static str {
    match precision {
        Precision::F32 => "<f4",
        Precision::F64 => "<f8",
    }
}

/// Writes a whole file.
pub fn write<T: Real>(writer: &mut dyn Write, values: impl Slabs<T>) -> io::Result<()> {
    write_header(writer, descr(T::PRECISION), values.shape())?;
    values.for_each_slab(&mut |slab| write_data(writer, slab))
}

/// Writes the elements alone, little-endian and in C order.
pub fn write_data<T: Real>(writer: &mut dyn Write, view: ArrayViewD<T>) -> io::Result<()> {
    write_encoded(writer, view, encode_little_endian)
}

/// As [`write_data`], big-endian.
pub fn write_big_endian<T: Real>(writer: &mut dyn Write, view: ArrayViewD<T>) -> io::Result<()> {
    write_encoded(writer, view, encode_big_endian)
}

fn encode_little_endian<T: Real>(values: &[T], raw: &mut [u8]) {
    for (out, value) in raw.chunks_exact_mut(size_of::<T>()).zip(values) {
        out.copy_from_slice(&value.bits().to_le_bytes()[..size_of::<T>()]);
    }
}

fn encode_big_endian<T: Real>(values: &[T], raw: &mut [u8]) {
    for (out, value) in raw.chunks_exact_mut(size_of::<T>()).zip(values) {
        out.copy_from_slice(&value.bits().to_be_bytes()[8 - size_of::<T>()..]);
    }
}

fn write_encoded<T: Real>(
    writer: &mut dyn Write,
    view: ArrayViewD<T>,
    encode: fn(&[T], &mut [u8]),
) -> io::Result<()> {
    let mut values = vec![T::default(); PIECE.min(view.len())];
    let mut raw = vec![0; size_of_val(&values[..])];
    for_each_piece(view.shape(), 0, PIECE, &mut |piece| {
        let strided = piece.of(view.view());
        let values = &mut values[..strided.len()];
        let contiguous =
            ArrayViewMutD::from_shape(strided.raw_dim(), &mut *values).expect("the lengths agree");
        copy(contiguous, strided);
        encode(values, &mut raw);
        writer.write_all(&raw[..size_of_val(values)])
    })
}
