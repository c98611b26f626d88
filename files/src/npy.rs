//! NumPy's `.npy`, streamed between a file and a strided view with no second copy.

use std::io::{self, ErrorKind, IoSliceMut, Read, Seek, Write};

use ndarray::{ArrayViewD, ArrayViewMutD};
use npyz::{DType, WriteOptions, WriterBuilder};
use py_literal::Value;
use stencilc_compiler::program::{Precision, Real};
use zerocopy::IntoBytes;

use crate::dtype::Dtype;
use crate::pieces::{PIECE, SHORT_ROW, copy, for_each_piece};
use crate::refusal::{invalid, not_real};
use crate::slabs;
use crate::target::{Target, through_copy};

/// A good size for the buffer of a reader or a writer.
pub const BUFFER_BYTES: usize = 1 << 18;
/// So many elements pass by such a buffer.
const DIRECT_PIECE: usize = BUFFER_BYTES;
pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_HEADER_BYTES: usize = 1 << 16;

#[derive(Clone, Debug)]
pub struct Header {
    pub shape: Vec<usize>,
    /// Where the data starts.
    pub bytes: u64,
    pub(crate) dtype: Dtype,
    fortran_order: bool,
}

impl Header {
    /// Stands for the header that raw values in C order do not have.
    pub(crate) fn of_raw(shape: Vec<usize>, dtype: Dtype) -> Header {
        Header {
            shape,
            bytes: 0,
            dtype,
            fortran_order: false,
        }
    }

    /// Leaves `reader` at the start of the data.
    pub fn read(reader: &mut impl Read) -> io::Result<Header> {
        let (bytes, text) = read_header_text(reader)?;
        // Not with `npyz`, which takes only the spellings of a type that NumPy itself writes.
        let Ok(Value::Dict(entries)) = text.trim_matches([' ', '\r', '\n', '\0']).parse() else {
            return Err(damaged_header());
        };
        let entry = |name: &str| {
            entries
                .iter()
                .find(|(key, _)| key.as_string().is_some_and(|key| key == name))
                .map(|(_, value)| value)
        };
        let (
            Some(Value::String(descr)),
            Some(&Value::Boolean(fortran_order)),
            Some(Value::Tuple(sizes) | Value::List(sizes)),
        ) = (entry("descr"), entry("fortran_order"), entry("shape"))
        else {
            return Err(damaged_header());
        };
        let dtype = Dtype::new(descr)?;
        let shape: Option<Vec<usize>> = sizes
            .iter()
            .map(|size| size.as_integer()?.try_into().ok())
            .collect();
        let fits_an_offset = |shape: &Vec<usize>| {
            shape
                .iter()
                .map(|&size| size.max(1) as f64)
                .product::<f64>()
                * dtype.bytes as f64
                <= (isize::MAX / 2) as f64
        };
        let shape = shape.filter(fits_an_offset).ok_or_else(damaged_header)?;
        Ok(Header {
            shape,
            bytes: bytes as u64,
            dtype,
            fortran_order,
        })
    }

    /// Fails if a file of this length cannot hold the array.
    pub fn check_length(&self, file_bytes: u64) -> io::Result<()> {
        let needed = self.bytes + (self.shape.iter().product::<usize>() * self.dtype.bytes) as u64;
        if file_bytes < needed {
            return Err(invalid(format!(
                "it is cut short: it has {file_bytes} bytes of {needed}"
            )));
        }
        Ok(())
    }

    /// Fills `target` with its box, from a reader at the start of the data that goes through every byte of it.
    pub fn read_all<T: Real, R: Read>(
        &self,
        reader: &mut R,
        target: impl Target<T>,
    ) -> io::Result<()> {
        self.read_items(reader, target, |reader, gap| {
            io::copy(&mut reader.take(gap as u64), &mut io::sink()).map(drop)
        })
    }

    /// As [`Header::read_all`], and skips what lies outside the box.
    pub fn read_box<T: Real, R: Read + Seek>(
        &self,
        reader: &mut R,
        target: impl Target<T>,
    ) -> io::Result<()> {
        self.read_items(reader, target, R::seek_relative)
    }

    /// Whether the array is free of NaN and infinity, from a reader at the start of the data.
    pub fn is_finite(&self, reader: &mut impl Read) -> io::Result<bool> {
        let (mut raw, mut values) = (vec![0; PIECE * self.dtype.bytes], vec![0f64; PIECE]);
        let count: usize = self.shape.iter().product();
        for length in (0..count)
            .step_by(PIECE)
            .map(|start| PIECE.min(count - start))
        {
            let raw = &mut raw[..length * self.dtype.bytes];
            reader.read_exact(raw).map_err(name_early_end)?;
            self.dtype.decode(raw, &mut values);
            if !values.iter().all(|value| value.is_finite()) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn read_items<T: Real, R: Read>(
        &self,
        reader: &mut R,
        mut target: impl Target<T>,
        skip: impl Fn(&mut R, i64) -> io::Result<()> + Copy,
    ) -> io::Result<()> {
        let origin = target.origin();
        if origin.len() == self.shape.len() {
            return self.read_rows(reader, target.item(0), &origin, skip);
        }
        if !self.fortran_order {
            let item = Header {
                shape: self.shape[1..].to_vec(),
                ..*self
            };
            return (0..self.shape[0])
                .try_for_each(|at| item.read_rows(reader, target.item(at), &origin, skip));
        }
        through_copy(&mut target, self.shape[0], |origin, all| {
            self.read_rows(reader, all, origin, skip)
        })
    }

    /// Leaves `reader` at the end of the array.
    fn read_rows<T: Real, R: Read>(
        &self,
        reader: &mut R,
        mut view: ArrayViewMutD<T>,
        origin: &[usize],
        skip: impl Fn(&mut R, i64) -> io::Result<()>,
    ) -> io::Result<()> {
        let (mut shape, mut origin) = (self.shape.clone(), origin.to_vec());
        if self.fortran_order {
            view = view.reversed_axes();
            shape.reverse();
            origin.reverse();
        }
        let extent = view.shape().to_vec();
        let (mut raw, mut values) = (vec![0; PIECE * self.dtype.bytes], vec![T::default(); PIECE]);
        let last_cut = (0..shape.len()).rfind(|&axis| extent[axis] < shape[axis]);
        let mut position = 0;
        let has_long_rows =
            view.strides().last() == Some(&1) && extent.last().is_some_and(|&row| row >= SHORT_ROW);
        let is_direct = has_long_rows && self.dtype.is_native::<T>();
        for_each_piece(
            &extent,
            last_cut.unwrap_or(0),
            if is_direct { DIRECT_PIECE } else { PIECE },
            |piece| {
                let (offset, mut out) = (piece.offset(&origin, &shape), piece.of(view.view_mut()));
                if offset > position {
                    skip(reader, ((offset - position) * self.dtype.bytes) as i64)?;
                }
                position = offset + out.len();
                if is_direct {
                    return read_into_rows(reader, out);
                }
                let raw = &mut raw[..out.len() * self.dtype.bytes];
                reader.read_exact(raw).map_err(name_early_end)?;
                self.dtype.decode(raw, &mut values);
                let values = ArrayViewD::from_shape(out.raw_dim(), &values[..out.len()])
                    .expect("the lengths agree");
                copy(out.view_mut(), values);
                Ok(())
            },
        )?;
        let left = shape.iter().product::<usize>() - position;
        if left > 0 {
            skip(reader, (left * self.dtype.bytes) as i64)
        } else {
            Ok(())
        }
    }
}

/// The system copies each row to its place. The elements of a row are adjacent.
fn read_into_rows<T: Real>(reader: &mut impl Read, mut out: ArrayViewMutD<T>) -> io::Result<()> {
    let rows = out
        .rows_mut()
        .into_iter()
        .map(|row| row.into_slice().expect("the stride is 1").as_mut_bytes());
    let mut rows: Vec<_> = rows.map(IoSliceMut::new).collect();
    let mut left = &mut rows[..];
    while !left.is_empty() {
        match reader.read_vectored(left) {
            Ok(0) => return Err(name_early_end(ErrorKind::UnexpectedEof.into())),
            Ok(bytes) => IoSliceMut::advance_slices(&mut left, bytes),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// The length of a header, and its text, which is safe to give to a parser that recurses on brackets.
fn read_header_text(reader: &mut impl Read) -> io::Result<(usize, String)> {
    let mut raw = Vec::new();
    reader.take(8).read_to_end(&mut raw)?;
    let length_bytes = match raw.strip_prefix(MAGIC) {
        Some([1, 0]) => 2,
        Some([2 | 3, 0]) => 4,
        Some([major, minor]) => {
            return Err(invalid(format!(
                "version {major}.{minor} of the .npy format is unknown"
            )));
        }
        _ if raw.is_empty() => return Err(invalid("it is empty")),
        _ => return Err(invalid("it is not a .npy file")),
    };
    let mut length = [0; 4];
    reader
        .read_exact(&mut length[..length_bytes])
        .map_err(name_early_end)?;
    let length = u32::from_le_bytes(length) as usize;
    if length > MAX_HEADER_BYTES {
        return Err(damaged_header());
    }
    let mut text = vec![0; length];
    reader.read_exact(&mut text).map_err(name_early_end)?;
    if text.windows(2).any(|pair| pair == b"[(") {
        return Err(not_real("structured records"));
    }
    // Python 2 wrote sizes as `3L`.
    for at in 1..text.len() {
        if text[at] == b'L' && text[at - 1].is_ascii_digit() {
            text[at] = b' ';
        }
    }
    let text = String::from_utf8_lossy(&text).into_owned();
    if text.matches(['(', '[', '{']).count() > 4 {
        return Err(damaged_header());
    }
    Ok((raw.len() + length_bytes + length, text))
}

fn damaged_header() -> io::Error {
    invalid("its .npy header is damaged")
}

pub(crate) fn name_early_end(error: io::Error) -> io::Error {
    if error.kind() == ErrorKind::UnexpectedEof {
        invalid("it is cut short")
    } else {
        error
    }
}

/// Writes the header of a C-ordered array. `descr` is a NumPy type string, such as `<f8`.
pub fn write_header(writer: &mut dyn Write, descr: &str, shape: &[usize]) -> io::Result<()> {
    let dtype = DType::Plain(descr.parse().map_err(io::Error::other)?);
    let shape: Vec<u64> = shape.iter().map(|&n| n as u64).collect();
    WriteOptions::new_header_only()
        .dtype(dtype)
        .shape(&shape)
        .writer(writer)
        .write_header_only()
        .map(drop)
}

/// The NumPy type string of what [`write_data`] writes.
pub fn descr(precision: Precision) -> &'static str {
    match precision {
        Precision::F32 => "<f4",
        Precision::F64 => "<f8",
    }
}

/// Writes a whole file.
pub fn write<T: Real>(writer: &mut dyn Write, values: impl slabs::Slabs<T>) -> io::Result<()> {
    write_header(writer, descr(T::PRECISION), values.shape())?;
    values.for_each_slab(&mut |slab| write_data(writer, slab))
}

/// Writes the elements alone, little-endian and in C order.
pub fn write_data<T: Real>(writer: &mut dyn Write, view: ArrayViewD<T>) -> io::Result<()> {
    write_encoded(writer, view, |value, out| {
        out.copy_from_slice(&value.bits().to_le_bytes()[..size_of::<T>()])
    })
}

/// As [`write_data`], big-endian.
pub(crate) fn write_big_endian<T: Real>(
    writer: &mut dyn Write,
    view: ArrayViewD<T>,
) -> io::Result<()> {
    write_encoded(writer, view, |value, out| {
        out.copy_from_slice(&value.bits().to_be_bytes()[8 - size_of::<T>()..])
    })
}

fn write_encoded<T: Real>(
    writer: &mut dyn Write,
    view: ArrayViewD<T>,
    encode: impl Fn(T, &mut [u8]),
) -> io::Result<()> {
    let mut values = vec![T::default(); PIECE.min(view.len())];
    let mut raw = vec![0; size_of_val(&values[..])];
    for_each_piece(view.shape(), 0, PIECE, |piece| {
        let piece = piece.of(view.view());
        let values = &mut values[..piece.len()];
        copy(
            ArrayViewMutD::from_shape(piece.raw_dim(), &mut *values).expect("the lengths agree"),
            piece,
        );
        raw.chunks_exact_mut(size_of::<T>())
            .zip(&*values)
            .for_each(|(out, &value)| encode(value, out));
        writer.write_all(&raw[..size_of_val(values)])
    })
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use ndarray::{Array, ArrayD, s};

    use super::*;

    fn counting(shape: &[usize]) -> ArrayD<f64> {
        Array::from_iter((0..shape.iter().product()).map(|i: usize| i as f64))
            .into_shape_with_order(shape)
            .unwrap()
    }

    fn file(version: u8, text: &str, data: impl IntoIterator<Item = f64>) -> Vec<u8> {
        let length = &(text.len() as u32).to_le_bytes()[..if version == 1 { 2 } else { 4 }];
        let data: Vec<u8> = data.into_iter().flat_map(f64::to_le_bytes).collect();
        [MAGIC, &[version, 0], length, text.as_bytes(), &data].concat()
    }

    fn load(mut bytes: &[u8]) -> io::Result<ArrayD<f64>> {
        let header = Header::read(&mut bytes)?;
        let mut array = ArrayD::zeros(header.shape.clone());
        header
            .read_all(&mut bytes, array.view_mut())
            .map(|()| array)
    }

    #[test]
    fn strided_and_empty_views_round_trip() {
        for shape in [
            &[][..],
            &[0],
            &[0, 5],
            &[5, 0],
            &[2 * PIECE + 3],
            &[3, 4, 5],
            &[2, 3, 1, 2],
            &[PIECE, 2, 3],
        ] {
            let array = counting(shape);
            for view in [array.view(), array.t()] {
                let mut bytes = Vec::new();
                write(&mut bytes, view.view()).unwrap();
                assert_eq!(load(&bytes).unwrap(), view);
            }
        }
    }

    #[test]
    fn every_header_version_and_order() {
        let array = counting(&[2, 3]);
        for version in 1..=3 {
            let text = "{'descr': '=d', 'fortran_order': True, 'shape': (2L, 3L), }  \n";
            assert_eq!(
                load(&file(version, text, array.t().iter().copied())).unwrap(),
                array
            );
        }
    }

    #[test]
    fn boxes_and_lists_are_read_from_either_order() {
        struct Boxes<'a>(&'a mut [ArrayD<f64>], &'a [usize]);

        impl Target<f64> for Boxes<'_> {
            fn origin(&self) -> Vec<usize> {
                self.1.to_vec()
            }

            fn item(&mut self, at: usize) -> ArrayViewMutD<'_, f64> {
                self.0[at].view_mut()
            }
        }

        let array = counting(&[4, 5, 6]);
        for (order, stored) in [("False", array.view()), ("True", array.t())] {
            let text = format!("{{'descr': '<f8', 'fortran_order': {order}, 'shape': (4, 5, 6)}}");
            let read = |target: Boxes| {
                let mut reader = Cursor::new(file(1, &text, stored.iter().copied()));
                Header::read(&mut reader)
                    .unwrap()
                    .read_box(&mut reader, target)
                    .unwrap();
            };
            let (mut part, mut items) = (
                [ArrayD::zeros(vec![2, 3, 2])],
                vec![ArrayD::zeros(vec![2, 2]); 4],
            );
            read(Boxes(&mut part, &[1, 2, 3]));
            assert_eq!(part[0], array.slice(s![1..3, 2..5, 3..5]).into_dyn());
            read(Boxes(&mut items, &[1, 3]));
            assert!((0..4).all(|at| items[at] == array.slice(s![at, 1..3, 3..5]).into_dyn()));
        }
    }

    #[test]
    fn bad_files_name_their_fault() {
        let with = |descr: &str, shape: &str| {
            file(
                2,
                &format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}"),
                [1.0],
            )
        };
        for (bytes, fault) in [
            (Vec::new(), "empty"),
            (b"1,2,3\n".to_vec(), "not a .npy"),
            ([MAGIC, &[2, 0, 255, 255, 255, 255]].concat(), "damaged"),
            (with("'<f8'", "(2,)"), "cut short"),
            (with("'<c16'", "(1,)"), "complex"),
            (with("'<f3'", "(1,)"), "unknown type \"<f3\""),
            (with("'<f8'", "(-1,)"), "damaged"),
            (with("'|O'", "(1,)"), "objects"),
            (with("[('a', '<f8')]", "(1,)"), "structured"),
            (with("'<f8'", "(4294967296, 4294967296)"), "damaged"),
            (with("'<f8'", &"(".repeat(5000)), "damaged"),
        ] {
            let message = load(&bytes).unwrap_err().to_string();
            assert!(message.contains(fault), "{message}");
        }
    }
}
