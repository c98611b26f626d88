//! All ranks write one `.npy` at once, or the chunks of one Zarr array.
//!
//! Invariant: no two ranks write to the same page of the file. An NFS client writes whole pages back, and would put
//! zeros where another node's values belong. So the file is cut into aligned stripes, and each has one writer, to
//! which the other ranks send what they hold of it. A chunk is a stripe in a file of its own.

use std::fs::{File, OpenOptions};
use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use ndarray::{Axis, s};
use stencilc_compiler::program::Real;
use stencilc_files::save::zarr::Chunks;
use stencilc_files::{atomic, npy};

use super::part::{Bounds, Part};
use crate::cluster::{Cluster, Message, broadcast, first_failure};

/// A multiple of every system's page. In debug builds it is small, so that tests have several.
const STRIPE_BYTES: usize = if cfg!(debug_assertions) {
    1 << 16
} else {
    1 << 22
};

/// Writes an array of this `shape` into the empty file that rank 0 names. It is `parts`, which are of one size, end to
/// end.
///
/// Gives false, with nothing written, if there is no such file or some rank cannot open it.
pub fn write_npy<T: Real>(
    cluster: &dyn Cluster,
    shape: &[usize],
    parts: &[Part<T>],
    file: Option<&Path>,
) -> io::Result<bool> {
    let opened = OpenOptions::new()
        .write(true)
        .open(path_of_first(cluster, file));
    let mut lacking = [u64::from(opened.is_err())];
    cluster.merge_bits(&mut lacking);
    let (Ok(mut file), [0]) = (opened, lacking) else {
        return Ok(false);
    };

    let mut header = Vec::new();
    npy::write_header(&mut header, npy::descr(T::PRECISION), shape)?;
    let givers = parts.iter().map(|part| part.givers(cluster)).collect();
    let stripes = Stripes::new(
        header.len() + shape.iter().product::<usize>() * size_of::<T>(),
        cluster.size(),
    );
    let array = Array {
        header,
        parts,
        givers,
    };
    let mut written = Ok(());
    for round in 0..stripes.rounds {
        // A rank that has failed still sends its values, or the others would wait for ever.
        let bytes = array.collect(cluster, |rank| stripes.of(rank, round));
        written = written
            .and_then(|()| write_at(&mut file, stripes.of(cluster.rank(), round).start, &bytes));
    }
    agree(cluster, written.and_then(|()| atomic::close(file)))
}

/// As [`write_npy`], into the `chunks` that rank 0 has.
pub fn write_chunks<T: Real>(
    cluster: &dyn Cluster,
    shape: &[usize],
    parts: &[Part<T>],
    chunks: Option<&Chunks>,
) -> io::Result<bool> {
    // Another node may have a folder of its own by the same name.
    let token = chunks.and_then(|chunks| atomic::token_in(chunks.folder()).ok());
    let [token_path, stem] = [token.as_deref(), chunks.map(|chunks| chunks.stem.as_path())]
        .map(|path| path_of_first(cluster, path));
    let mut lacking = [u64::from(!token_path.is_file())];
    cluster.merge_bits(&mut lacking);
    if lacking != [0] {
        return Ok(false);
    }
    let chunks = Chunks::new(stem, shape, T::PRECISION);
    let array = Array {
        header: Vec::new(),
        parts,
        givers: parts.iter().map(|part| part.givers(cluster)).collect(),
    };
    let (rounds, mut written) = (chunks.count().div_ceil(cluster.size()), Ok(()));
    for round in 0..rounds {
        let bytes = array.collect(cluster, |rank| chunks.bytes(rank * rounds + round));
        if !bytes.is_empty() {
            written = written.and_then(|()| chunks.write(cluster.rank() * rounds + round, &bytes));
        }
    }
    agree(cluster, written)
}

fn path_of_first(cluster: &dyn Cluster, path: Option<&Path>) -> PathBuf {
    String::from_utf8_lossy(&broadcast(
        cluster,
        0,
        path.and_then(Path::to_str).unwrap_or_default().into(),
    ))
    .as_ref()
    .into()
}

fn agree(cluster: &dyn Cluster, written: io::Result<()>) -> io::Result<bool> {
    first_failure(cluster, written.err().map(|cause| cause.to_string()))
        .map_or(Ok(true), |message| Err(io::Error::other(message)))
}

fn write_at(file: &mut File, offset: usize, bytes: &[u8]) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset as u64))?;
    file.write_all(bytes)
}

/// Each rank writes consecutive stripes, one a round. Where ranks cut the first axis, it holds most of them itself.
struct Stripes {
    file_bytes: usize,
    rounds: usize,
}

impl Stripes {
    fn new(file_bytes: usize, ranks: usize) -> Stripes {
        Stripes {
            file_bytes,
            rounds: file_bytes.div_ceil(STRIPE_BYTES).div_ceil(ranks),
        }
    }

    fn of(&self, rank: usize, round: usize) -> Range<usize> {
        let start = |stripe: usize| (stripe * STRIPE_BYTES).min(self.file_bytes);
        start(rank * self.rounds + round)..start(rank * self.rounds + round + 1)
    }
}

struct Array<'a, 'b, T> {
    /// A whole number of elements long.
    header: Vec<u8>,
    parts: &'a [Part<'b, T>],
    /// For each part, the box that each rank gives.
    givers: Vec<Vec<Option<Bounds>>>,
}

/// Elements that follow each other both in a rank's box and in the file.
struct Run {
    part: usize,
    /// Of the first, among the elements of the box in C order.
    in_box: usize,
    /// Its offset, in bytes.
    in_file: usize,
    length: usize,
}

impl<T: Real> Array<'_, '_, T> {
    /// The bytes of this rank's stripe, given each rank's.
    fn collect(&self, cluster: &dyn Cluster, stripe_of: impl Fn(usize) -> Range<usize>) -> Vec<u8> {
        let (me, own) = (cluster.rank(), stripe_of(cluster.rank()));
        let others = || (0..cluster.size()).filter(move |&rank| rank != me);
        let message = |rank, bytes: Vec<u8>| (!bytes.is_empty()).then_some(Message { rank, bytes });
        let room = |rank| {
            vec![
                0;
                self.runs(rank, own.clone())
                    .map(|run| run.length * size_of::<T>())
                    .sum()
            ]
        };
        let sends: Vec<_> = others()
            .filter_map(|rank| message(rank, self.pack(me, stripe_of(rank))))
            .collect();
        let mut receives: Vec<_> = others()
            .filter_map(|rank| message(rank, room(rank)))
            .collect();
        cluster.exchange(&sends, &mut receives, &mut || ());
        receives.extend(message(me, self.pack(me, own.clone())));

        let mut stripe = self.header.get(own.start..).unwrap_or_default().to_vec();
        stripe.resize(own.len(), 0);
        for Message { rank, bytes } in &receives {
            let mut rest = bytes.as_slice();
            for run in self.runs(*rank, own.clone()) {
                let values = rest
                    .split_off(..run.length * size_of::<T>())
                    .expect("the runs were counted");
                stripe[run.in_file - own.start..][..values.len()].copy_from_slice(values);
            }
        }
        stripe
    }

    /// What this rank gives of a stripe.
    fn pack(&self, me: usize, stripe: Range<usize>) -> Vec<u8> {
        let mut bytes = Vec::new();
        for run in self.runs(me, stripe) {
            let mut row = self.parts[run.part]
                .values
                .as_ref()
                .expect("a giver has values")
                .view();
            let mut at = run.in_box;
            while row.ndim() > 1 {
                let inner = row.len() / row.len_of(Axis(0));
                row.index_axis_inplace(Axis(0), at / inner);
                at %= inner;
            }
            let row = row.rows().into_iter().next().expect("the box is not empty");
            for value in row.slice(s![at..at + run.length]) {
                bytes.extend_from_slice(&value.bits().to_le_bytes()[..size_of::<T>()]);
            }
        }
        bytes
    }

    /// What `rank` gives of a stripe, in order.
    fn runs(&self, rank: usize, stripe: Range<usize>) -> impl Iterator<Item = Run> {
        let [first, end] = [stripe.start, stripe.end]
            .map(|at| at.saturating_sub(self.header.len()) / size_of::<T>());
        let each = self
            .parts
            .first()
            .map_or(1, |part| part.shape.iter().product::<usize>().max(1));
        let given = (first / each..end.div_ceil(each))
            .filter_map(move |at| Some((at, self.givers[at][rank].as_ref()?)));
        given.flat_map(move |(part, bounds)| {
            let (shape, base) = (&self.parts[part].shape, part * each);
            let [from, to] = [first, end]
                .map(|at| count_before(bounds, shape, at.clamp(base, base + each) - base));
            let width = bounds.last().map_or(1, Range::len);
            (from / width..to.div_ceil(width))
                .filter(move |_| from < to)
                .map(move |row| {
                    let in_box = from.max(row * width);
                    let in_file = self.header.len()
                        + (base + offset_of(bounds, shape, in_box)) * size_of::<T>();
                    Run {
                        part,
                        in_box,
                        in_file,
                        length: to.min((row + 1) * width) - in_box,
                    }
                })
        })
    }
}

/// How many elements of a box lie before this offset in the array.
fn count_before(bounds: &[Range<usize>], shape: &[usize], offset: usize) -> usize {
    let Some((range, inner)) = bounds.split_first() else {
        return offset;
    };
    let stride: usize = shape[1..].iter().product();
    let whole_layers = (offset / stride).clamp(range.start, range.end) - range.start;
    let in_layer = if range.contains(&(offset / stride)) {
        count_before(inner, &shape[1..], offset % stride)
    } else {
        0
    };
    whole_layers * inner.iter().map(Range::len).product::<usize>() + in_layer
}

/// The offset in the array of this element of a box.
fn offset_of(bounds: &[Range<usize>], shape: &[usize], mut element: usize) -> usize {
    let (mut offset, mut stride) = (0, 1);
    for (range, size) in bounds.iter().zip(shape).rev() {
        offset += (range.start + element % range.len()) * stride;
        element /= range.len();
        stride *= size;
    }
    offset
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_page_has_one_writer() {
        for (file_bytes, ranks) in [(128, 4), (STRIPE_BYTES, 1), (10 * STRIPE_BYTES + 8, 3)] {
            let (stripes, mut end) = (Stripes::new(file_bytes, ranks), 0);
            for stripe in (0..ranks * stripes.rounds)
                .map(|at| stripes.of(at / stripes.rounds, at % stripes.rounds))
            {
                assert!(
                    stripe.start == end
                        && (stripe.is_empty() || stripe.start.is_multiple_of(64 << 10))
                );
                end = stripe.end;
            }
            assert_eq!(end, file_bytes);
        }
    }

    #[test]
    fn the_elements_of_a_box_are_counted_and_placed() {
        let (bounds, shape) = ([1..3, 0..2, 2..5], [3, 4, 6]);
        let is_inside = |at: &usize| {
            [at / 24, at / 6 % 4, at % 6]
                .iter()
                .zip(&bounds)
                .all(|(i, range)| range.contains(i))
        };
        let offsets: Vec<usize> = (0..72).filter(is_inside).collect();
        assert!(
            (0..offsets.len())
                .all(|element| offset_of(&bounds, &shape, element) == offsets[element])
        );
        assert!((0..=72).all(|at| count_before(&bounds, &shape, at)
            == offsets.partition_point(|&offset| offset < at)));
    }
}
