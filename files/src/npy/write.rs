//! Writes headers and elements.

use std::io::{self, Write};

use ndarray::{ArrayViewD, ArrayViewMutD};
use npyz::{DType, WriteOptions, WriterBuilder};
use stencilc_compiler::program::ElementType;

use crate::element::Stored;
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

/// The type in which [`write_data`] writes an element. NumPy has all but bf16.
pub fn saved_type(element: ElementType) -> ElementType {
    match element {
        ElementType::Bf16 => ElementType::F32,
        other => other,
    }
}

/// The NumPy type string of what [`write_data`] writes.
pub fn descr(element: ElementType) -> &'static str {
    match element {
        ElementType::U8 => "|u1",
        ElementType::I16 => "<i2",
        ElementType::F16 => "<f2",
        ElementType::Bf16 | ElementType::F32 => "<f4",
        ElementType::F64 => "<f8",
    }
}

/// Writes a whole file.
pub fn write<T: Stored>(writer: &mut dyn Write, values: impl Slabs<T>) -> io::Result<()> {
    write_header(writer, descr(T::TYPE), values.shape())?;
    values.for_each_slab(&mut |slab| write_data(writer, slab))
}

/// Writes the elements alone, little-endian and in C order.
pub fn write_data<T: Stored>(writer: &mut dyn Write, view: ArrayViewD<T>) -> io::Result<()> {
    write_as(writer, view, saved_type, ByteOrder::Little)
}

#[derive(Clone, Copy)]
pub enum ByteOrder {
    Little,
    Big,
}

/// Fills `raw` with the low `BYTES` of each value's bits.
fn encode<T: Copy, const BYTES: usize>(
    values: &[T],
    bits: impl Fn(T) -> u64,
    order: ByteOrder,
    raw: &mut [u8],
) {
    let (raw, _) = raw.as_chunks_mut::<BYTES>();
    let pairs = raw.iter_mut().zip(values);
    match order {
        ByteOrder::Little => {
            for (out, &value) in pairs {
                out.copy_from_slice(&bits(value).to_le_bytes()[..BYTES]);
            }
        }
        ByteOrder::Big => {
            for (out, &value) in pairs {
                out.copy_from_slice(&bits(value).to_be_bytes()[8 - BYTES..]);
            }
        }
    }
}

/// As [`write_data`], for a format that has its own byte order, and saves an element as it is or else as f32.
pub fn write_as<T: Stored>(
    writer: &mut dyn Write,
    view: ArrayViewD<T>,
    saved_type: fn(ElementType) -> ElementType,
    order: ByteOrder,
) -> io::Result<()> {
    let saved = saved_type(T::TYPE);
    let mut values = vec![T::default(); PIECE.min(view.len())];
    let mut raw = vec![0; values.len() * saved.bytes()];
    for_each_piece(view.shape(), 0, PIECE, &mut |piece| {
        let strided = piece.of(view.view());
        let values = &mut values[..strided.len()];
        let contiguous =
            ArrayViewMutD::from_shape(strided.raw_dim(), &mut *values).expect("the lengths agree");
        copy(contiguous, strided);
        match size_of::<T>() {
            1 => encode::<T, 1>(values, T::as_bits, order, &mut raw),
            2 if saved == T::TYPE => encode::<T, 2>(values, T::as_bits, order, &mut raw),
            2 => encode::<T, 4>(
                values,
                |value| (value.widened() as f32).as_bits(),
                order,
                &mut raw,
            ),
            4 => encode::<T, 4>(values, T::as_bits, order, &mut raw),
            _ => encode::<T, 8>(values, T::as_bits, order, &mut raw),
        }
        writer.write_all(&raw[..values.len() * saved.bytes()])
    })
}
