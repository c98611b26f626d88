//! Elements that follow each other in a stream: `.npy`, raw values, and the members of an `.npz`.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};

use stencilc_compiler::program::Part;

use super::members::MemberKey;
use crate::destination::Destination;
use crate::dtype::Dtype;
use crate::element::Stored;
use crate::fit::{Wanted, describe};
use crate::npy::{BUFFER_BYTES, Header};
use crate::npz;
use crate::refusal::invalid;

pub struct Dense {
    file: File,
    /// In bytes. A pipe has none.
    length: Option<u64>,
    layout: DenseLayout,
    /// Whether the file has moved on from the start of the data.
    is_consumed: bool,
}

enum DenseLayout {
    Npy(Header),
    Raw(Dtype),
}

impl Dense {
    fn new(file: File, layout: DenseLayout) -> io::Result<Dense> {
        let found = file.metadata()?;
        Ok(Dense {
            file,
            length: found.is_file().then_some(found.len()),
            layout,
            is_consumed: false,
        })
    }

    /// `start` has been read from the file already.
    pub fn npy(mut file: File, start: &[u8]) -> io::Result<Dense> {
        let header = Header::read(&mut start.chain(&mut file))?;
        let dense = Dense::new(file, DenseLayout::Npy(header.clone()))?;
        if let Some(length) = dense.length {
            header.check_length(length)?;
        }
        Ok(dense)
    }

    pub fn raw(file: File, dtype: Dtype) -> io::Result<Dense> {
        Dense::new(file, DenseLayout::Raw(dtype))
    }

    pub fn shape(&self, wanted: &Wanted) -> io::Result<Vec<usize>> {
        match &self.layout {
            DenseLayout::Npy(header) => Ok(header.shape.clone()),
            DenseLayout::Raw(dtype) => self.raw_shape(*dtype, wanted),
        }
    }

    /// Raw values have the wanted shape. The file's length gives one size that is left open.
    fn raw_shape(&self, dtype: Dtype, wanted: &Wanted) -> io::Result<Vec<usize>> {
        let sizes = wanted.sizes();
        let field = describe(wanted.name, &wanted.axes);
        // The bytes of the array, if each open size were 1.
        let mut fixed = dtype.bytes as u64;
        let mut open_axes = 0;
        for size in &sizes {
            match *size {
                Some(size) => fixed = fixed.saturating_mul(size as u64),
                None => open_axes += 1,
            }
        }
        let open_size = match (open_axes, self.length) {
            (0, Some(length)) if length != fixed => {
                return Err(invalid(format!(
                    "it has {length} bytes, but {field}, which takes {fixed} bytes of this type"
                )));
            }
            (0, _) => 0,
            (1, Some(length)) if length.is_multiple_of(fixed) => length / fixed,
            (1, Some(length)) => {
                return Err(invalid(format!(
                    "it has {length} bytes, but {field}, which takes a multiple of {fixed} bytes of this type"
                )));
            }
            _ => {
                return Err(invalid(format!(
                    "{field}, and these raw values cannot tell the size that is left open"
                )));
            }
        };
        Ok(sizes
            .iter()
            .map(|size| size.unwrap_or(open_size as usize))
            .collect())
    }

    pub fn is_complex(&self) -> bool {
        matches!(&self.layout, DenseLayout::Npy(header) if header.is_complex)
    }

    pub fn read<T: Stored>(
        &mut self,
        shape: &[usize],
        part: Option<Part>,
        destination: &mut dyn Destination<T>,
    ) -> io::Result<()> {
        let header = match &self.layout {
            DenseLayout::Npy(header) => header.clone().taking(part),
            DenseLayout::Raw(dtype) => Header::of_raw(shape.to_vec(), *dtype),
        };
        if self.is_consumed && self.file.seek(SeekFrom::Start(header.bytes)).is_err() {
            return Err(invalid("a pipe cannot be read twice"));
        }
        self.is_consumed = true;
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, &self.file);
        header.read_box(&mut reader, destination)?;
        if matches!(self.layout, DenseLayout::Raw(_)) && reader.read(&mut [0])? > 0 {
            let bytes = shape.iter().product::<usize>() * header.dtype.bytes;
            return Err(invalid(format!(
                "it has more than the {bytes} bytes that are wanted"
            )));
        }
        Ok(())
    }
}

/// An array of an `.npz`.
pub struct NpzMember {
    archive: npz::Reader<BufReader<File>>,
    name: String,
    pub shape: Vec<usize>,
    pub is_complex: bool,
}

impl NpzMember {
    pub fn open(file: File, key: &MemberKey) -> io::Result<NpzMember> {
        let mut archive = npz::Reader::new(BufReader::with_capacity(BUFFER_BYTES, file))?;
        let name = key.choose(&archive.names(), |_| true)?;
        Ok(NpzMember {
            shape: archive.shape(&name)?,
            is_complex: archive.is_complex(&name)?,
            archive,
            name,
        })
    }

    pub fn read<T: Stored>(
        &mut self,
        part: Option<Part>,
        destination: &mut dyn Destination<T>,
    ) -> io::Result<()> {
        let holds_all = self.shape.ends_with(destination.item(0).shape());
        if holds_all {
            self.archive.array(&self.name, part, destination)
        } else {
            self.archive.array_box(&self.name, part, destination)
        }
    }
}
