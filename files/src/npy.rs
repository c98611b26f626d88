//! NumPy's `.npy`, streamed between a file and a strided view with no second copy.
//!
//! A view may be a box of the file's array, placed by its origin, so that each rank of a cluster moves its own part.

use std::io::{self, ErrorKind, Read, Seek, Write};

use ndarray::{ArrayViewD, ArrayViewMutD, Axis, s};
use npyz::{DType, WriteOptions, WriterBuilder};
use py_literal::Value;
use stencilc_compiler::program::{Precision, Real};

use crate::dtype::Dtype;
use crate::refusal::{invalid, not_real};
use crate::slabs;

/// A good size for the buffer of a reader or a writer.
pub const BUFFER_BYTES: usize = 1 << 18;
/// Elements that are converted at a time.
const CHUNK: usize = 1 << 13;
const MAGIC: &[u8] = b"\x93NUMPY";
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
    /// Leaves `reader` at the start of the data.
    pub fn read(reader: &mut impl Read) -> io::Result<Header> {
        let (bytes, text) = read_header_text(reader)?;
        // Not with `npyz`, which takes only the spellings of a type that NumPy itself writes.
        let Ok(Value::Dict(entries)) = text.trim_matches([' ', '\r', '\n', '\0']).parse() else {
            return Err(damaged_header());
        };
        let entry = |name: &str| {
            entries.iter().find(|(key, _)| key.as_string().is_some_and(|key| key == name)).map(|(_, value)| value)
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
        let shape: Option<Vec<usize>> = sizes.iter().map(|size| size.as_integer()?.try_into().ok()).collect();
        let fits_an_offset = |shape: &Vec<usize>| {
            shape.iter().map(|&size| size.max(1) as f64).product::<f64>() * dtype.bytes as f64
                <= (isize::MAX / 2) as f64
        };
        let shape = shape.filter(fits_an_offset).ok_or_else(damaged_header)?;
        Ok(Header { shape, bytes: bytes as u64, dtype, fortran_order })
    }

    /// Fails if a file of this length cannot hold the array.
    pub fn check_length(&self, file_bytes: u64) -> io::Result<()> {
        let needed = self.bytes + (self.shape.iter().product::<usize>() * self.dtype.bytes) as u64;
        if file_bytes < needed {
            return Err(invalid(format!("it is cut short: it has {file_bytes} bytes of {needed}")));
        }
        Ok(())
    }

    /// Fills `view`, which has the file's shape, from a reader at the start of the data.
    pub fn read_all<T: Real>(&self, reader: &mut impl Read, view: ArrayViewMutD<T>) -> io::Result<()> {
        assert_eq!(view.shape(), self.shape);
        self.read_rows(reader, view, &vec![0; self.shape.len()], |_, _| unreachable!("a whole array has no gaps"))
    }

    /// Fills `view` with the box that starts at `origin`, from a reader at the start of the data.
    pub fn read_box<T: Real, R: Read + Seek>(
        &self,
        reader: &mut R,
        view: ArrayViewMutD<T>,
        origin: &[usize],
    ) -> io::Result<()> {
        self.read_rows(reader, view, origin, R::seek_relative)
    }

    /// Whether the array is free of NaN and infinity, from a reader at the start of the data.
    pub fn is_finite(&self, reader: &mut impl Read) -> io::Result<bool> {
        let (mut raw, mut values) = (vec![0; CHUNK * self.dtype.bytes], vec![0f64; CHUNK]);
        let count: usize = self.shape.iter().product();
        for length in (0..count).step_by(CHUNK).map(|start| CHUNK.min(count - start)) {
            let raw = &mut raw[..length * self.dtype.bytes];
            reader.read_exact(raw).map_err(name_early_end)?;
            self.dtype.decode(raw, &mut values);
            if !values.iter().all(|value| value.is_finite()) {
                return Ok(false);
            }
        }
        Ok(true)
    }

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
        let gaps = gaps(view.shape().to_vec(), &origin, &shape);
        let mut raw = vec![0; CHUNK * self.dtype.bytes];
        let mut scattered = vec![T::default(); CHUNK];
        for (gap, mut row) in gaps.zip(view.rows_mut()) {
            if gap > 0 {
                skip(reader, (gap * self.dtype.bytes) as i64)?;
            }
            for mut part in row.axis_chunks_iter_mut(Axis(0), CHUNK) {
                let raw = &mut raw[..part.len() * self.dtype.bytes];
                reader.read_exact(raw).map_err(name_early_end)?;
                if let Some(contiguous) = part.as_slice_mut() {
                    self.dtype.decode(raw, contiguous);
                } else {
                    self.dtype.decode(raw, &mut scattered);
                    part.iter_mut().zip(&scattered).for_each(|(out, value)| *out = *value);
                }
            }
        }
        Ok(())
    }
}

/// The length of a header, and its text, which is safe to give to a parser that recurses on brackets.
fn read_header_text(reader: &mut impl Read) -> io::Result<(usize, String)> {
    let mut raw = Vec::new();
    reader.take(8).read_to_end(&mut raw)?;
    let length_bytes = match raw.strip_prefix(MAGIC) {
        Some([1, 0]) => 2,
        Some([2 | 3, 0]) => 4,
        Some([major, minor]) => return Err(invalid(format!("version {major}.{minor} of the .npy format is unknown"))),
        _ if raw.is_empty() => return Err(invalid("it is empty")),
        _ if raw.starts_with(b"PK") => return Err(invalid("it is an .npz archive; save one array with numpy.save")),
        _ => return Err(invalid("it is not a .npy file; write one with numpy.save")),
    };
    let mut length = [0; 4];
    reader.read_exact(&mut length[..length_bytes]).map_err(name_early_end)?;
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

fn name_early_end(error: io::Error) -> io::Error {
    if error.kind() == ErrorKind::UnexpectedEof { invalid("it is cut short") } else { error }
}

/// For each row of a box in a C-ordered array of this `shape`, the elements between it and the row before.
fn gaps(extent: Vec<usize>, origin: &[usize], shape: &[usize]) -> impl Iterator<Item = usize> {
    assert!(origin.len() == shape.len() && extent.len() == shape.len());
    assert!((0..shape.len()).all(|axis| origin[axis] + extent[axis] <= shape[axis]), "the box is inside the array");
    let width = extent.last().copied().unwrap_or(1);
    let rows = extent.iter().product::<usize>().checked_div(width).unwrap_or(0);
    let mut end = 0;
    (0..rows).map(move |row| {
        let (mut rest, mut start, mut stride) = (row * width, 0, 1);
        for axis in (0..shape.len()).rev() {
            start += (origin[axis] + rest % extent[axis]) * stride;
            rest /= extent[axis];
            stride *= shape[axis];
        }
        start - std::mem::replace(&mut end, start + width)
    })
}

/// Writes the header of a C-ordered array. `descr` is a NumPy type string, such as `<f8`.
pub fn write_header(writer: &mut dyn Write, descr: &str, shape: &[usize]) -> io::Result<()> {
    let dtype = DType::Plain(descr.parse().map_err(io::Error::other)?);
    let shape: Vec<u64> = shape.iter().map(|&n| n as u64).collect();
    WriteOptions::new_header_only().dtype(dtype).shape(&shape).writer(writer).write_header_only().map(drop)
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
    let mut raw = vec![0; CHUNK.min(view.len()) * size_of::<T>()];
    for row in view.rows() {
        for start in (0..row.len()).step_by(CHUNK) {
            let part = row.slice(s![start..row.len().min(start + CHUNK)]);
            let part = part.as_standard_layout();
            let values = part.as_slice().expect("the standard layout is contiguous");
            for (out, value) in raw.chunks_exact_mut(size_of::<T>()).zip(values) {
                out.copy_from_slice(&value.bits().to_le_bytes()[..size_of::<T>()]);
            }
            writer.write_all(&raw[..size_of_val(values)])?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use ndarray::{Array, ArrayD};

    use super::*;

    fn counting(shape: &[usize]) -> ArrayD<f64> {
        Array::from_iter((0..shape.iter().product()).map(|i: usize| i as f64)).into_shape_with_order(shape).unwrap()
    }

    fn file(version: u8, text: &str, data: impl IntoIterator<Item = f64>) -> Vec<u8> {
        let length = &(text.len() as u32).to_le_bytes()[..if version == 1 { 2 } else { 4 }];
        let data: Vec<u8> = data.into_iter().flat_map(f64::to_le_bytes).collect();
        [MAGIC, &[version, 0], length, text.as_bytes(), &data].concat()
    }

    fn load(mut bytes: &[u8]) -> io::Result<ArrayD<f64>> {
        let header = Header::read(&mut bytes)?;
        let mut array = ArrayD::zeros(header.shape.clone());
        header.read_all(&mut bytes, array.view_mut()).map(|()| array)
    }

    #[test]
    fn strided_and_empty_views_round_trip() {
        for shape in [&[][..], &[0], &[0, 5], &[5, 0], &[2 * CHUNK + 3], &[3, 4, 5], &[2, 3, 1, 2]] {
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
            assert_eq!(load(&file(version, text, array.t().iter().copied())).unwrap(), array);
        }
    }

    #[test]
    fn boxes_are_read_from_either_order() {
        let array = counting(&[4, 5, 6]);
        for (order, stored) in [("False", array.view()), ("True", array.t())] {
            let text = format!("{{'descr': '<f8', 'fortran_order': {order}, 'shape': (4, 5, 6)}}");
            let mut reader = Cursor::new(file(1, &text, stored.iter().copied()));
            let mut part = ArrayD::<f64>::zeros(vec![2, 3, 2]);
            Header::read(&mut reader).unwrap().read_box(&mut reader, part.view_mut(), &[1, 2, 3]).unwrap();
            assert_eq!(part, array.slice(s![1..3, 2..5, 3..5]).into_dyn());
        }
    }

    #[test]
    fn offsets_go_past_32_bits() {
        let found: Vec<usize> = gaps(vec![2, 1, 4], &[1998, 0, 1], &[2000, 2000, 2000]).collect();
        assert_eq!(found, [7_992_000_001, 3_999_996]);
    }

    #[test]
    fn bad_files_name_their_fault() {
        let with = |descr: &str, shape: &str| {
            file(2, &format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}"), [1.0])
        };
        for (bytes, fault) in [
            (Vec::new(), "empty"),
            (b"1,2,3\n".to_vec(), "not a .npy"),
            (b"PK\x03\x04....".to_vec(), ".npz"),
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
