//! Reads the elements that follow a header.

use std::io::{self, ErrorKind, IoSliceMut, Read, Seek};

use ndarray::{ArrayViewD, ArrayViewMutD};
use zerocopy::IntoBytes;

use super::header::Header;
use crate::destination::{Destination, through_copy};
use crate::element::Stored;
use crate::pieces::{PIECE, SHORT_ROW, copy, for_each_piece};
use crate::refusal::{name_early_end, not_real};

/// A good size for the buffer of a reader or a writer.
pub const BUFFER_BYTES: usize = 1 << 18;
/// The elements of a piece that needs no conversion. A read of so many bypasses the reader's buffer.
const DIRECT_PIECE: usize = BUFFER_BYTES;

trait ReadAndSeek: Read + Seek {}

impl<R: Read + Seek> ReadAndSeek for R {}

/// A reader without its type, so that the code below is not made again for each.
enum ByteStream<'a> {
    /// What is skipped is read too, as a checksum needs.
    Sequential(&'a mut dyn Read),
    Seekable(&'a mut dyn ReadAndSeek),
}

impl ByteStream<'_> {
    fn reader(&mut self) -> &mut dyn Read {
        match self {
            ByteStream::Sequential(reader) => *reader,
            ByteStream::Seekable(reader) => *reader,
        }
    }

    fn skip(&mut self, bytes: usize) -> io::Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        match self {
            ByteStream::Sequential(reader) => {
                io::copy(&mut reader.take(bytes as u64), &mut io::sink())?;
                Ok(())
            }
            ByteStream::Seekable(reader) => reader.seek_relative(bytes as i64),
        }
    }

    fn fill(&mut self, bytes: &mut [u8]) -> io::Result<()> {
        self.reader().read_exact(bytes).map_err(name_early_end)
    }

    /// Lets the system copy each row to its place.
    fn fill_rows(&mut self, mut rows: &mut [IoSliceMut]) -> io::Result<()> {
        while !rows.is_empty() {
            match self.reader().read_vectored(rows) {
                Ok(0) => return Err(name_early_end(ErrorKind::UnexpectedEof.into())),
                Ok(bytes) => IoSliceMut::advance_slices(&mut rows, bytes),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

/// Each method takes a reader at the start of the data.
impl Header {
    /// Fills `destination` with its box, and reads every byte of the array.
    pub fn read_all<T: Stored>(
        &self,
        reader: &mut dyn Read,
        mut destination: impl Destination<T>,
    ) -> io::Result<()> {
        self.read_items(&mut ByteStream::Sequential(reader), &mut destination)
    }

    /// Fills `destination` with its box, and seeks past the rest.
    pub fn read_box<T: Stored>(
        &self,
        reader: &mut (impl Read + Seek),
        mut destination: impl Destination<T>,
    ) -> io::Result<()> {
        self.read_items(&mut ByteStream::Seekable(reader), &mut destination)
    }

    /// Whether the array is free of NaN and infinity.
    pub fn is_finite(&self, reader: &mut dyn Read) -> io::Result<bool> {
        let mut raw = vec![0; PIECE * self.element_bytes()];
        let mut values = vec![0f64; PIECE];
        let count = self.elements();
        for start in (0..count).step_by(PIECE) {
            let raw = &mut raw[..PIECE.min(count - start) * self.element_bytes()];
            reader.read_exact(raw).map_err(name_early_end)?;
            self.decode(raw, &mut values)?;
            if !values.iter().all(|value| value.is_finite()) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Converts each element of `raw`, or the part of it that is taken. It spoils `raw`.
    fn decode<T: Stored>(&self, raw: &mut [u8], out: &mut [T]) -> io::Result<()> {
        match self.part {
            _ if !self.is_complex => self.dtype.decode(raw, out),
            Some(part) => self.dtype.decode(self.dtype.keep_part(part, raw), out),
            None => return Err(not_real("complex numbers")),
        }
        Ok(())
    }

    fn read_items<T: Stored>(
        &self,
        stream: &mut ByteStream,
        destination: &mut dyn Destination<T>,
    ) -> io::Result<()> {
        let origin = destination.origin();
        let is_list = origin.len() != self.shape.len();
        if !is_list {
            return self.read_view(stream, destination.item(0), &origin);
        }
        let items = self.shape[0];
        if self.fortran_order {
            return through_copy(destination, items, &mut |origin, all| {
                self.read_view(stream, all, origin)
            });
        }
        let item = Header {
            shape: self.shape[1..].to_vec(),
            ..*self
        };
        for at in 0..items {
            item.read_view(stream, destination.item(at), &origin)?;
        }
        Ok(())
    }

    /// Fills `view` with the box at `origin`, and leaves `stream` at the end of the array.
    fn read_view<T: Stored>(
        &self,
        stream: &mut ByteStream,
        mut view: ArrayViewMutD<T>,
        origin: &[usize],
    ) -> io::Result<()> {
        let mut shape = self.shape.clone();
        let mut origin = origin.to_vec();
        if self.fortran_order {
            view = view.reversed_axes();
            shape.reverse();
            origin.reverse();
        }
        let extent = view.shape().to_vec();
        // The box is contiguous in the file only from the last axis on which it is smaller than the array.
        let last_cut = (0..shape.len())
            .rfind(|&axis| extent[axis] < shape[axis])
            .unwrap_or(0);
        let has_long_rows =
            view.strides().last() == Some(&1) && extent.last().is_some_and(|&row| row >= SHORT_ROW);
        let is_direct = has_long_rows && !self.is_complex && self.dtype.is_native::<T>();
        let piece_length = if is_direct { DIRECT_PIECE } else { PIECE };

        let mut raw = vec![0; PIECE * self.element_bytes()];
        let mut values = vec![T::default(); PIECE];
        // The elements that the stream has passed.
        let mut position = 0;
        for_each_piece(&extent, last_cut, piece_length, &mut |piece| {
            let offset = piece.offset(&origin, &shape);
            let mut out = piece.of(view.view_mut());
            stream.skip((offset - position) * self.element_bytes())?;
            position = offset + out.len();
            if is_direct {
                return stream.fill_rows(&mut bytes_of_rows(&mut out));
            }
            let raw = &mut raw[..out.len() * self.element_bytes()];
            stream.fill(raw)?;
            self.decode(raw, &mut values)?;
            let decoded = ArrayViewD::from_shape(out.raw_dim(), &values[..out.len()])
                .expect("the lengths agree");
            copy(out, decoded);
            Ok(())
        })?;
        stream.skip((self.elements() - position) * self.element_bytes())
    }
}

/// The elements of each row of `view` must be adjacent.
fn bytes_of_rows<'a, T: Stored>(view: &'a mut ArrayViewMutD<T>) -> Vec<IoSliceMut<'a>> {
    let rows = view.rows_mut().into_iter();
    rows.map(|row| IoSliceMut::new(row.into_slice().expect("the stride is 1").as_mut_bytes()))
        .collect()
}
