//! The chunks of an array in a Zarr store, which have no compression.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::element::Stored;
use crate::slabs::Slabs;
use crate::{atomic, npy};

const CHUNK_ELEMENTS: usize = 1 << 19;

/// Where the chunks of an array or a frame go. Each is a run of its elements in C order, so any process can write any.
pub struct Chunks {
    /// The path of a chunk, less its index: a folder with a separator at its end, or the start of a file's name.
    pub stem: PathBuf,
    shape: Vec<usize>,
    chunk_shape: Vec<usize>,
    element_bytes: usize,
}

/// Takes whole axes from the last while they fit, and cuts the next into equal parts: (3, 701, 1500) has chunks of
/// (1, 234, 1500).
pub fn chunk_shape(shape: &[usize]) -> Vec<usize> {
    let mut chunk = vec![1; shape.len()];
    let mut room = CHUNK_ELEMENTS;
    for axis in (0..shape.len()).rev() {
        let size = shape[axis].max(1);
        let parts = size.div_ceil(room);
        chunk[axis] = size.div_ceil(parts);
        if parts > 1 {
            break;
        }
        room /= size;
    }
    chunk
}

impl Chunks {
    pub fn new(stem: PathBuf, shape: &[usize], element_bytes: usize) -> Chunks {
        Chunks {
            stem,
            shape: shape.to_vec(),
            chunk_shape: chunk_shape(shape),
            element_bytes,
        }
    }

    fn stem_is_a_folder(&self) -> bool {
        self.stem
            .to_string_lossy()
            .ends_with(std::path::is_separator)
    }

    pub fn folder(&self) -> &Path {
        if self.stem_is_a_folder() {
            return &self.stem;
        }
        self.stem.parent().unwrap_or(&self.stem)
    }

    fn count_along(&self, axis: usize) -> usize {
        self.shape[axis].div_ceil(self.chunk_shape[axis])
    }

    pub fn count(&self) -> usize {
        (0..self.shape.len())
            .map(|axis| self.count_along(axis))
            .product()
    }

    /// The place of a chunk in the grid of chunks, which are numbered in C order.
    fn index(&self, mut chunk: usize) -> Vec<usize> {
        let mut index = vec![0; self.shape.len()];
        for axis in (0..self.shape.len()).rev() {
            index[axis] = chunk % self.count_along(axis);
            chunk /= self.count_along(axis);
        }
        index
    }

    /// Of the whole array's bytes, those in a chunk.
    pub fn bytes(&self, chunk: usize) -> Range<usize> {
        let start = self.first_element(chunk);
        let end = self.first_element(chunk + 1);
        start * self.element_bytes..end * self.element_bytes
    }

    /// A chunk after the last starts at the array's end.
    fn first_element(&self, chunk: usize) -> usize {
        if chunk >= self.count() {
            return self.shape.iter().product();
        }
        let mut offset = 0;
        for (axis, at) in self.index(chunk).into_iter().enumerate() {
            offset = offset * self.shape[axis] + at * self.chunk_shape[axis];
        }
        offset
    }

    /// A chunk at the array's edge is filled up with zeros.
    pub fn write(&self, chunk: usize, bytes: &[u8]) -> io::Result<()> {
        let mut index: Vec<_> = self.index(chunk).iter().map(usize::to_string).collect();
        // The only chunk of a single number is named as if that had one axis.
        if index.is_empty() && self.stem_is_a_folder() {
            index.push("0".to_owned());
        }
        let mut path = self.stem.clone().into_os_string();
        path.push(index.join("."));
        let mut file = File::create(path)?;
        file.write_all(bytes)?;
        let elements: usize = self.chunk_shape.iter().product();
        file.set_len((elements * self.element_bytes) as u64)?;
        atomic::close(file)
    }

    pub fn write_all<T: Stored>(&self, values: &dyn Slabs<T>) -> io::Result<()> {
        let mut cutter = ChunkCutter {
            chunks: self,
            next: 0,
            bytes: Vec::new(),
        };
        values.for_each_slab(&mut |slab| npy::write_data(&mut cutter, slab))
    }
}

/// Cuts a stream of elements into chunks.
struct ChunkCutter<'a> {
    chunks: &'a Chunks,
    /// The chunk that is being filled.
    next: usize,
    /// What that has so far.
    bytes: Vec<u8>,
}

impl Write for ChunkCutter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let room = self.chunks.bytes(self.next).len() - self.bytes.len();
        let taken = room.min(bytes.len());
        self.bytes.extend_from_slice(&bytes[..taken]);
        if taken > 0 && taken == room {
            self.chunks.write(self.next, &self.bytes)?;
            self.bytes.clear();
            self.next += 1;
        }
        Ok(taken)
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
            let chunks = Chunks::new(PathBuf::new(), shape, 4);
            let mut end = 0;
            let whole = 4 * chunks.chunk_shape.iter().product::<usize>();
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
