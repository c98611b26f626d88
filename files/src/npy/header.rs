//! The header of a `.npy`: a version, a length, and a Python dictionary such as
//! `{'descr': '<f8', 'fortran_order': False, 'shape': (2, 3)}`.

use std::io::{self, Read};

use py_literal::Value;
use stencilc_compiler::program::Part;

use crate::dtype::Dtype;
use crate::element::number_bytes;
use crate::refusal::{invalid, name_early_end, not_real};

pub const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_HEADER_BYTES: usize = 1 << 16;
/// The parser recurses on brackets, so a header with many could overflow the stack.
const MAX_BRACKETS: usize = 4;

#[derive(Clone, Debug)]
pub struct Header {
    pub shape: Vec<usize>,
    /// Its own length, which is where the data starts.
    pub bytes: u64,
    /// That of each part, if the elements are complex.
    pub(crate) dtype: Dtype,
    pub(crate) is_complex: bool,
    /// The one that is to be read of complex elements.
    pub(super) part: Option<Part>,
    /// Whether the first axis is the contiguous one.
    pub(super) fortran_order: bool,
}

impl Header {
    /// Stands for the header that raw values in C order do not have.
    pub(crate) fn of_raw(shape: Vec<usize>, dtype: Dtype) -> Header {
        Header {
            shape,
            bytes: 0,
            dtype,
            is_complex: false,
            part: None,
            fortran_order: false,
        }
    }

    /// Leaves `reader` at the start of the data.
    pub fn read(reader: &mut dyn Read) -> io::Result<Header> {
        let (bytes, text) = read_text(reader)?;
        // Not with `npyz`, which takes only the spellings of a type that NumPy itself writes.
        let Ok(Value::Dict(entries)) = text.trim_matches([' ', '\r', '\n', '\0']).parse() else {
            return Err(damaged());
        };
        let Some(Value::String(descr)) = entry(&entries, "descr") else {
            return Err(damaged());
        };
        let Some(&Value::Boolean(fortran_order)) = entry(&entries, "fortran_order") else {
            return Err(damaged());
        };
        let Some(Value::Tuple(sizes) | Value::List(sizes)) = entry(&entries, "shape") else {
            return Err(damaged());
        };
        let (dtype, is_complex) = match Dtype::of_complex_parts(descr) {
            Some(of_parts) => (of_parts, true),
            None => (Dtype::new(descr)?, false),
        };
        let shape = shape_of(sizes, dtype).ok_or_else(damaged)?;
        Ok(Header {
            shape,
            bytes: bytes as u64,
            dtype,
            is_complex,
            part: None,
            fortran_order,
        })
    }

    /// Without a part, complex elements cannot be read.
    pub(crate) fn taking(self, part: Option<Part>) -> Header {
        Header { part, ..self }
    }

    pub(super) fn element_bytes(&self) -> usize {
        number_bytes(self.dtype.bytes, self.is_complex)
    }

    /// Fails if a file of this length cannot hold the array.
    pub fn check_length(&self, file_bytes: u64) -> io::Result<()> {
        let needed = self.bytes + (self.elements() * self.element_bytes()) as u64;
        if file_bytes < needed {
            return Err(invalid(format!(
                "it is cut short: it has {file_bytes} bytes of {needed}"
            )));
        }
        Ok(())
    }

    pub(super) fn elements(&self) -> usize {
        self.shape.iter().product()
    }
}

fn entry<'a>(dictionary: &'a [(Value, Value)], name: &str) -> Option<&'a Value> {
    for (key, value) in dictionary {
        if matches!(key, Value::String(key) if key == name) {
            return Some(value);
        }
    }
    None
}

/// `None` if a size is no count, or an offset into the array could overflow.
fn shape_of(sizes: &[Value], dtype: Dtype) -> Option<Vec<usize>> {
    let mut shape = Vec::new();
    let mut bytes = dtype.bytes as f64;
    for size in sizes {
        let size: usize = size.as_integer()?.try_into().ok()?;
        bytes *= size.max(1) as f64;
        shape.push(size);
    }
    (bytes <= (isize::MAX / 4) as f64).then_some(shape)
}

/// The length of the whole header, and the text of its dictionary, made safe to parse.
fn read_text(reader: &mut dyn Read) -> io::Result<(usize, String)> {
    let mut start = Vec::new();
    reader.take(8).read_to_end(&mut start)?;
    let length_bytes = match start.strip_prefix(MAGIC) {
        Some([1, 0]) => 2,
        Some([2 | 3, 0]) => 4,
        Some([major, minor]) => {
            return Err(invalid(format!(
                "version {major}.{minor} of the .npy format is unknown"
            )));
        }
        _ if start.is_empty() => return Err(invalid("it is empty")),
        _ => return Err(invalid("it is not a .npy file")),
    };
    let mut length = [0; 4];
    reader
        .read_exact(&mut length[..length_bytes])
        .map_err(name_early_end)?;
    let length = u32::from_le_bytes(length) as usize;
    if length > MAX_HEADER_BYTES {
        return Err(damaged());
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
    if text.matches(['(', '[', '{']).count() > MAX_BRACKETS {
        return Err(damaged());
    }
    Ok((start.len() + length_bytes + length, text))
}

fn damaged() -> io::Error {
    invalid("its .npy header is damaged")
}
