//! Elements that follow each other in a stream: `.npy`, raw values, and the members of an `.npz`.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};

use stencilc_compiler::program::Real;

use super::members::Key;
use crate::dtype::Dtype;
use crate::fit::{Wanted, describe};
use crate::npy::{BUFFER_BYTES, Header};
use crate::npz;
use crate::refusal::invalid;
use crate::target::Target;

pub struct Dense {
    file: File,
    /// A pipe has none.
    length: Option<u64>,
    layout: Layout,
    is_consumed: bool,
}

enum Layout {
    Npy(Header),
    Raw(Dtype),
}

impl Dense {
    fn new(file: File, layout: Layout) -> io::Result<Dense> {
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
        let dense = Dense::new(file, Layout::Npy(header.clone()))?;
        dense
            .length
            .map_or(Ok(()), |length| header.check_length(length))
            .map(|()| dense)
    }

    pub fn raw(file: File, dtype: Dtype) -> io::Result<Dense> {
        Dense::new(file, Layout::Raw(dtype))
    }

    pub fn shape(&self, wanted: &Wanted) -> io::Result<Vec<usize>> {
        let element = match &self.layout {
            Layout::Npy(header) => return Ok(header.shape.clone()),
            Layout::Raw(dtype) => dtype.bytes,
        };
        let (sizes, field) = (wanted.sizes(), describe(wanted.name, &wanted.axes));
        let fixed = sizes.iter().flatten().fold(element as u64, |bytes, &size| {
            bytes.saturating_mul(size as u64)
        });
        let open = match (
            sizes.iter().filter(|size| size.is_none()).count(),
            self.length,
        ) {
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
            .map(|size| size.unwrap_or(open as usize))
            .collect())
    }

    pub fn read<T: Real>(&mut self, shape: &[usize], target: &mut dyn Target<T>) -> io::Result<()> {
        let header = match &self.layout {
            Layout::Npy(header) => header.clone(),
            Layout::Raw(dtype) => Header::of_raw(shape.to_vec(), *dtype),
        };
        if std::mem::replace(&mut self.is_consumed, true) {
            self.file
                .seek(SeekFrom::Start(header.bytes))
                .map_err(|_| invalid("a pipe cannot be read twice"))?;
        }
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, &self.file);
        header.read_box(&mut reader, target)?;
        if matches!(self.layout, Layout::Raw(_)) && reader.read(&mut [0])? > 0 {
            let bytes = shape.iter().product::<usize>() * header.dtype.bytes;
            return Err(invalid(format!(
                "it has more than the {bytes} bytes that are wanted"
            )));
        }
        Ok(())
    }
}

pub struct Member {
    archive: npz::Reader<BufReader<File>>,
    name: String,
    pub shape: Vec<usize>,
}

impl Member {
    pub fn open(file: File, key: &Key) -> io::Result<Member> {
        let mut archive = npz::Reader::new(BufReader::with_capacity(BUFFER_BYTES, file))?;
        let name = key.choose(&archive.names(), |_| true)?;
        Ok(Member {
            shape: archive.shape(&name)?,
            archive,
            name,
        })
    }

    pub fn read<T: Real>(&mut self, target: &mut dyn Target<T>) -> io::Result<()> {
        let extent = target.item(0).shape().to_vec();
        match self.shape.ends_with(&extent) {
            true => self.archive.array(&self.name, target),
            false => self.archive.array_box(&self.name, target),
        }
    }
}
