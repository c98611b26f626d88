//! A Zarr store of version 2: one array and its coordinates, in chunks without compression.
//!
//! Invariant: the metadata of a growing store counts a frame only once all its chunks are there.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use stencilc_compiler::program::{Precision, Real};

use super::labels::{Labels, TIME};
use crate::atomic::{self, StagedFolder, Survives};
use crate::npy;
use crate::refusal::{invalid, other_frames};
use crate::slabs::Slabs;

const CHUNK_ELEMENTS: usize = 1 << 19;
const TIMES_IN_A_CHUNK: usize = 1 << 9;
const ALL_METADATA: &str = ".zmetadata";

/// Where the chunks of an array or a frame go. Each is a run of its elements in C order, so any process can write any.
pub struct Chunks {
    /// The path of a chunk, less its index.
    pub stem: PathBuf,
    shape: Vec<usize>,
    chunk: Vec<usize>,
    element_bytes: usize,
}

fn chunk_shape(shape: &[usize]) -> Vec<usize> {
    let (mut chunk, mut room) = (vec![1; shape.len()], CHUNK_ELEMENTS);
    for (own, &size) in chunk.iter_mut().zip(shape).rev() {
        *own = size.div_ceil(size.div_ceil(room).max(1)).max(1);
        room = if *own < size { 1 } else { room / *own };
    }
    chunk
}

impl Chunks {
    pub fn new(stem: PathBuf, shape: &[usize], precision: Precision) -> Chunks {
        Chunks { stem, shape: shape.to_vec(), chunk: chunk_shape(shape), element_bytes: precision.bytes() }
    }

    fn stem_is_a_folder(&self) -> bool {
        self.stem.to_string_lossy().ends_with(std::path::is_separator)
    }

    pub fn folder(&self) -> &Path {
        self.stem.parent().filter(|_| !self.stem_is_a_folder()).unwrap_or(&self.stem)
    }

    fn counts(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.shape.iter().zip(&self.chunk).map(|(size, &own)| size.div_ceil(own))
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
        path.push(if index.is_empty() && self.stem_is_a_folder() { "0".to_owned() } else { index.join(".") });
        let mut file = File::create(path)?;
        file.write_all(bytes)?;
        file.set_len((self.chunk.iter().product::<usize>() * self.element_bytes) as u64)?;
        atomic::close(file)
    }

    pub fn write_all<T: Real>(&self, values: &dyn Slabs<T>) -> io::Result<()> {
        let mut cutter = Cutter { chunks: self, next: 0, bytes: Vec::new() };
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
        self.bytes.extend_from_slice(&bytes[..room.min(bytes.len())]);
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

/// The contents of each small file of a store, by its path.
struct Metadata(Map<String, Value>);

impl Metadata {
    /// With `frames`, the array has one more axis first, `t`.
    fn new(labels: &Labels, shape: &[usize], precision: Precision, frames: Option<usize>) -> Metadata {
        let mut all = Map::from_iter([(".zgroup".to_owned(), json!({ "zarr_format": 2 }))]);
        let mut add = |name: &str, dtype: &str, axes: &[&str], shape: &[usize], chunks: &[usize]| {
            let array = json!({
                "zarr_format": 2, "shape": shape, "chunks": chunks, "dtype": dtype, "order": "C",
                "compressor": null, "filters": null, "fill_value": null,
            });
            all.insert(format!("{name}/.zarray"), array);
            all.insert(format!("{name}/.zattrs"), json!({ "_ARRAY_DIMENSIONS": axes }));
        };
        let own = labels.dimensions.iter().map(|dimension| dimension.name.as_str());
        own.clone().zip(shape).for_each(|(axis, &size)| add(axis, "<i8", &[axis], &[size], &[size.max(1)]));
        frames.inspect(|&frames| add(TIME, "<i8", &[TIME], &[frames], &[TIMES_IN_A_CHUNK]));
        let axes: Vec<_> = frames.map(|_| TIME).into_iter().chain(own).collect();
        let chunks = [frames.map(|_| 1).as_slice(), &chunk_shape(shape)].concat();
        add(&labels.variable(), npy::descr(precision), &axes, &[frames.as_slice(), shape].concat(), &chunks);
        Metadata(all)
    }

    fn consolidated(&self) -> Value {
        json!({ "zarr_consolidated_format": 1, "metadata": self.0 })
    }

    /// Writes the files that `is_due`, and last the one with a copy of all, which is what xarray reads.
    fn write(&self, store: &Path, is_due: impl Fn(&str) -> bool) -> io::Result<()> {
        let all = self.consolidated();
        let due = self.0.iter().map(|(name, value)| (name.as_str(), value)).filter(|(name, _)| is_due(name));
        due.chain([(ALL_METADATA, &all)])
            .try_for_each(|(name, value)| put(&store.join(name), format!("{value:#}\n").as_bytes()))
    }
}

fn put(path: &Path, bytes: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    atomic::replace(path, Survives::Kill, |file| file.write_all(bytes))
}

/// An empty folder that is to become `path`. Only a store or an empty folder is ever replaced.
pub(crate) fn stage(path: &Path) -> io::Result<StagedFolder> {
    let is_a_store = [".zgroup", ".zarray", "zarr.json"].iter().any(|name| path.join(name).is_file());
    if path.exists() && !is_a_store && !fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(invalid("it exists and is not a Zarr store, so it is left as it is"));
    }
    StagedFolder::new(path)
}

fn stage_with(path: &Path, labels: &Labels, shape: &[usize], metadata: &Metadata) -> io::Result<StagedFolder> {
    let folder = stage(path)?;
    metadata.write(folder.path(), |_| true)?;
    for (dimension, &size) in labels.dimensions.iter().zip(shape).filter(|(_, size)| **size > 0) {
        let bytes: Vec<u8> = dimension.coordinates(size).flat_map(u64::to_le_bytes).collect();
        put(&folder.path().join(&dimension.name).join("0"), &bytes)?;
    }
    Ok(folder)
}

/// A store that lacks only the array's chunks, and where those go.
pub fn begin(
    path: &Path,
    labels: &Labels,
    shape: &[usize],
    precision: Precision,
) -> io::Result<(StagedFolder, Chunks)> {
    let folder = stage_with(path, labels, shape, &Metadata::new(labels, shape, precision, None))?;
    let chunks = Chunks::new(folder.path().join(labels.variable()).join(""), shape, precision);
    Ok((folder, chunks))
}

/// A store whose array has one more axis first, `t`.
pub struct Growing {
    path: PathBuf,
    labels: Labels,
    shape: Vec<usize>,
    precision: Precision,
    times: Vec<u64>,
}

impl Growing {
    pub fn open(
        path: &Path,
        labels: &Labels,
        shape: &[usize],
        precision: Precision,
        kept_until: Option<u64>,
    ) -> io::Result<Growing> {
        let (path, labels) = (std::path::absolute(path)?, labels.clone());
        let mut store = Growing { path, labels, shape: shape.to_vec(), precision, times: Vec::new() };
        match kept_until {
            None => stage_with(&store.path, &store.labels, shape, &store.metadata(0))?.commit()?,
            Some(last) => {
                store.times = store.read_times().ok_or_else(other_frames)?;
                store.times.retain(|&t| t <= last);
                store.count_frames()?;
            }
        }
        Ok(store)
    }

    fn metadata(&self, frames: usize) -> Metadata {
        Metadata::new(&self.labels, &self.shape, self.precision, Some(frames))
    }

    fn read_times(&self) -> Option<Vec<u64>> {
        let found: Value = serde_json::from_slice(&fs::read(self.path.join(ALL_METADATA)).ok()?).ok()?;
        let frames = found["metadata"][format!("{TIME}/.zarray")]["shape"][0].as_u64()? as usize;
        let chunk = |axis: &str, at: usize| {
            let bytes = fs::read(self.path.join(axis).join(at.to_string())).ok()?;
            Some(bytes.as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes)).collect::<Vec<_>>())
        };
        let mut axes = self.labels.dimensions.iter().zip(&self.shape);
        let is_alike = axes.all(|(own, &size)| own.coordinates(size).eq(chunk(&own.name, 0).unwrap_or_default()));
        let chunks = (0..frames.div_ceil(TIMES_IN_A_CHUNK)).map(|at| chunk(TIME, at));
        let times = chunks.collect::<Option<Vec<_>>>()?.concat().get(..frames)?.to_vec();
        (is_alike && found == self.metadata(frames).consolidated()).then_some(times)
    }

    fn count_frames(&self) -> io::Result<()> {
        let grown = [TIME, &self.labels.variable()].map(|array| format!("{array}/.zarray"));
        self.metadata(self.times.len()).write(&self.path, |name| grown.iter().any(|own| own == name))
    }

    /// Where the frame of step `t` goes.
    pub fn chunks(&self, t: u64) -> Chunks {
        let frame = self.times.partition_point(|&earlier| earlier < t);
        let stem = format!("{frame}{}", if self.shape.is_empty() { "" } else { "." });
        Chunks::new(self.path.join(self.labels.variable()).join(stem), &self.shape, self.precision)
    }

    /// Counts the frame of step `t`, whose chunks are written.
    pub fn commit(&mut self, t: u64) -> io::Result<()> {
        self.times.truncate(self.times.partition_point(|&earlier| earlier < t));
        let chunk = self.times.len() / TIMES_IN_A_CHUNK;
        self.times.push(t);
        let times = self.times[chunk * TIMES_IN_A_CHUNK..].iter().chain(std::iter::repeat(&0)).take(TIMES_IN_A_CHUNK);
        put(&self.path.join(TIME).join(chunk.to_string()), &times.flat_map(|t| t.to_le_bytes()).collect::<Vec<_>>())?;
        self.count_frames()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_are_runs_that_cover_the_array() {
        for shape in [&[][..], &[0, 3], &[7], &[1_200_001], &[1001, 1000], &[3, 701, 1500], &[2, 3, 600_000]] {
            let (chunks, mut end) = (Chunks::new(PathBuf::new(), shape, Precision::F32), 0);
            let whole = 4 * chunks.chunk.iter().product::<usize>();
            for bytes in (0..chunks.count()).map(|chunk| chunks.bytes(chunk)) {
                assert!(bytes.start == end && (1..=whole).contains(&bytes.len()) && whole <= 4 * CHUNK_ELEMENTS);
                end = bytes.end;
            }
            assert_eq!(end, 4 * shape.iter().product::<usize>(), "{shape:?}");
        }
    }
}
