//! The chunks of an array in a Zarr store, which have no compression.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use stencilc_compiler::program::{Precision, Real};

use crate::slabs::Slabs;
use crate::{atomic, npy};

const CHUNK_ELEMENTS: usize = 1 << 19;

/// Where the chunks of an array or a frame go. Each is a run of its elements in C order, so any process can write any.
pub struct Chunks {
    /// The path of a chunk, less its index.
    pub stem: PathBuf,
    shape: Vec<usize>,
    chunk: Vec<usize>,
    element_bytes: usize,
}

pub fn chunk_shape(shape: &[usize]) -> Vec<usize> {
    let (mut chunk, mut room) = (vec![1; shape.len()], CHUNK_ELEMENTS);
    for (own, &size) in chunk.iter_mut().zip(shape).rev() {
        *own = size.div_ceil(size.div_ceil(room).max(1)).max(1);
        room = if *own < size { 1 } else { room / *own };
    }
    chunk
}

impl Chunks {
    pub fn new(stem: PathBuf, shape: &[usize], precision: Precision) -> Chunks {
        Chunks {
            stem,
            shape: shape.to_vec(),
            chunk: chunk_shape(shape),
            element_bytes: precision.bytes(),
        }
    }

    fn stem_is_a_folder(&self) -> bool {
        self.stem
            .to_string_lossy()
            .ends_with(std::path::is_separator)
    }

    pub fn folder(&self) -> &Path {
        self.stem
            .parent()
            .filter(|_| !self.stem_is_a_folder())
            .unwrap_or(&self.stem)
    }

    fn counts(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.shape
            .iter()
            .zip(&self.chunk)
            .map(|(size, &own)| size.div_ceil(own))
    }

    pub fn count(&self) -> usize {
        self.counts().product()
    }

    fn index(&self, mut chunk: usize) -> Vec<usize> {
        let mut next = |count: usize| {
            let at = chunk % count;
            chunk /= count;
            at
        };
        let mut index: Vec<_> = self.counts().rev().map(&mut next).collect();
        index.reverse();
        index
    }

    /// Of the whole array's bytes, those in a chunk.
    pub fn bytes(&self, chunk: usize) -> Range<usize> {
        let start = |chunk: usize| match chunk < self.count() {
            true => (0..self.shape.len())
                .zip(self.index(chunk))
                .fold(0, |sum, (a, at)| sum * self.shape[a] + at * self.chunk[a]),
            false => self.shape.iter().product(),
        };
        start(chunk) * self.element_bytes..start(chunk + 1) * self.element_bytes
    }

    /// A chunk at the array's edge is filled up with zeros.
    pub fn write(&self, chunk: usize, bytes: &[u8]) -> io::Result<()> {
        let mut path = self.stem.clone().into_os_string();
        let index: Vec<_> = self.index(chunk).iter().map(usize::to_string).collect();
        // The only chunk of a single number is named as if that had one axis.
        path.push(if index.is_empty() && self.stem_is_a_folder() {
            "0".to_owned()
        } else {
            index.join(".")
        });
        let mut file = File::create(path)?;
        file.write_all(bytes)?;
        file.set_len((self.chunk.iter().product::<usize>() * self.element_bytes) as u64)?;
        atomic::close(file)
    }

    pub fn write_all<T: Real>(&self, values: &dyn Slabs<T>) -> io::Result<()> {
        let mut cutter = Cutter {
            chunks: self,
            next: 0,
            bytes: Vec::new(),
        };
        values.for_each_slab(&mut |slab| npy::write_data(&mut cutter, slab))
    }
}

/// Cuts a stream of elements into chunks.
struct Cutter<'a> {
    chunks: &'a Chunks,
    next: usize,
    bytes: Vec<u8>,
}

impl Write for Cutter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let room = self.chunks.bytes(self.next).len() - self.bytes.len();
        self.bytes
            .extend_from_slice(&bytes[..room.min(bytes.len())]);
        if (1..=bytes.len()).contains(&room) {
            self.chunks.write(self.next, &self.bytes)?;
            self.bytes.clear();
            self.next += 1;
        }
        Ok(room.min(bytes.len()))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_are_runs_that_cover_the_array() {
        for shape in [
            &[][..],
            &[0, 3],
            &[7],
            &[1_200_001],
            &[1001, 1000],
            &[3, 701, 1500],
            &[2, 3, 600_000],
        ] {
            let (chunks, mut end) = (Chunks::new(PathBuf::new(), shape, Precision::F32), 0);
            let whole = 4 * chunks.chunk.iter().product::<usize>();
            for bytes in (0..chunks.count()).map(|chunk| chunks.bytes(chunk)) {
                assert!(
                    bytes.start == end
                        && (1..=whole).contains(&bytes.len())
                        && whole <= 4 * CHUNK_ELEMENTS
                );
                end = bytes.end;
            }
            assert_eq!(end, 4 * shape.iter().product::<usize>(), "{shape:?}");
        }
    }
}
