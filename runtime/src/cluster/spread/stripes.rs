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
use stencilc_compiler::program::ElementType;
use stencilc_files::element::Stored;
use stencilc_files::save::ArrayDescription;
use stencilc_files::save::zarr::Chunks;
use stencilc_files::{atomic, npy};

use super::part::{ArrayPart, Bounds};
use crate::cluster::{Cluster, Message, broadcast, first_failure, on_any_rank};

/// A multiple of every system's page. In debug builds it is small, so that tests have several.
const STRIPE_BYTES: usize = if cfg!(debug_assertions) {
    1 << 16
} else {
    1 << 22
};

/// Writes a `header` into the empty file that rank 0 names, and then `parts`, which are of one size, end to end.
///
/// Gives false, with nothing written, if there is no such file or some rank cannot open it.
pub fn write_npy<T: Stored>(
    cluster: &dyn Cluster,
    header: &[u8],
    parts: &[ArrayPart<T>],
    file: Option<&Path>,
) -> io::Result<bool> {
    let pack = |piece: &RowPiece, bytes: &mut Vec<u8>| pack(&parts[piece.part], piece, bytes);
    write_stripes(StripedArray::new(cluster, parts, &pack), header, file)
}

/// As [`write_npy`], into the `chunks` that rank 0 has.
pub fn write_chunks<T: Stored>(
    cluster: &dyn Cluster,
    described: &ArrayDescription,
    parts: &[ArrayPart<T>],
    chunks: Option<&Chunks>,
) -> io::Result<bool> {
    let pack = |piece: &RowPiece, bytes: &mut Vec<u8>| pack(&parts[piece.part], piece, bytes);
    write_each_chunk(StripedArray::new(cluster, parts, &pack), described, chunks)
}

fn write_stripes(mut array: StripedArray, header: &[u8], file: Option<&Path>) -> io::Result<bool> {
    let cluster = array.cluster;
    let path = path_of_first(cluster, file);
    let opened = OpenOptions::new().write(true).open(path);
    let [is_lacking] = on_any_rank(Some(cluster), [opened.is_err()]);
    if is_lacking {
        return Ok(false);
    }
    let mut file = opened?;

    array.header = header.to_vec();
    let part_size: usize = array.part_shape.iter().product();
    let data_bytes = array.givers.len() * part_size * array.element.bytes();
    let stripes = Stripes::new(array.header.len() + data_bytes, cluster.size());
    let mut written = Ok(());
    for round in 0..stripes.rounds {
        // A rank that has failed still sends its values, or the others would wait for ever.
        let bytes = array.assemble(&|rank| stripes.of(rank, round));
        if written.is_ok() {
            written = write_at(&mut file, stripes.of(cluster.rank(), round).start, &bytes);
        }
    }
    agree(cluster, written.and_then(|()| atomic::close(file)))
}

fn write_each_chunk(
    array: StripedArray,
    described: &ArrayDescription,
    chunks: Option<&Chunks>,
) -> io::Result<bool> {
    let cluster = array.cluster;
    // Another node may have a different folder by the same name, so each rank looks for a file that rank 0 puts there.
    let token = chunks.and_then(|chunks| atomic::token_in(chunks.folder()).ok());
    let token_path = path_of_first(cluster, token.as_deref());
    let stem = path_of_first(cluster, chunks.map(|chunks| chunks.stem.as_path()));
    let [is_lacking] = on_any_rank(Some(cluster), [!token_path.is_file()]);
    if is_lacking {
        return Ok(false);
    }

    let chunks = Chunks::new(stem, &described.shape, described.element_bytes());
    let rounds = chunks.count().div_ceil(cluster.size());
    let mut written = Ok(());
    for round in 0..rounds {
        let chunk_of = |rank: usize| rank * rounds + round;
        let bytes = array.assemble(&|rank| chunks.bytes(chunk_of(rank)));
        if written.is_ok() && !bytes.is_empty() {
            written = chunks.write(chunk_of(cluster.rank()), &bytes);
        }
    }
    agree(cluster, written)
}

/// The path that rank 0 has. It is empty if that has none, or one that is not UTF-8.
fn path_of_first(cluster: &dyn Cluster, path: Option<&Path>) -> PathBuf {
    let text = path.and_then(Path::to_str).unwrap_or_default();
    let bytes = broadcast(cluster, 0, text.into());
    String::from_utf8_lossy(&bytes).into_owned().into()
}

/// Fails on all ranks if one has failed.
fn agree(cluster: &dyn Cluster, written: io::Result<()>) -> io::Result<bool> {
    match first_failure(cluster, written.err().map(|cause| cause.to_string())) {
        Some(message) => Err(io::Error::other(message)),
        None => Ok(true),
    }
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

    /// The bytes of the file that a rank writes in a round.
    fn of(&self, rank: usize, round: usize) -> Range<usize> {
        let start = |stripe: usize| (stripe * STRIPE_BYTES).min(self.file_bytes);
        let stripe = rank * self.rounds + round;
        start(stripe)..start(stripe + 1)
    }
}

/// The bytes of a file, as the ranks hold them: a header, and then parts of one shape, end to end.
struct StripedArray<'a> {
    cluster: &'a dyn Cluster,
    /// As the file has it.
    element: ElementType,
    /// A whole number of elements long.
    header: Vec<u8>,
    /// The whole shape of each part.
    part_shape: &'a [usize],
    /// For each part, the box that each rank gives.
    givers: Vec<Vec<Option<Bounds>>>,
    /// Appends the bytes of a piece in one of this rank's boxes.
    pack: &'a dyn Fn(&RowPiece, &mut Vec<u8>),
}

/// Elements that follow each other both in a rank's box and in the file. They lie in one row.
struct RowPiece {
    part: usize,
    /// The index of the first, among the elements of the box in C order.
    in_box: usize,
    /// The offset of the first in the file, in bytes.
    in_file: usize,
    /// In elements.
    length: usize,
}

fn pack<T: Stored>(part: &ArrayPart<T>, piece: &RowPiece, bytes: &mut Vec<u8>) {
    let mut row = part.values.as_ref().expect("a giver has values").view();
    let mut at = piece.in_box;
    while row.ndim() > 1 {
        let layer_size = row.len() / row.len_of(Axis(0));
        row.index_axis_inplace(Axis(0), at / layer_size);
        at %= layer_size;
    }
    let row = row.rows().into_iter().next().expect("the box is not empty");
    let saved = npy::saved_type(T::TYPE);
    for value in row.slice(s![at..at + piece.length]) {
        let bits = if saved == T::TYPE {
            value.as_bits()
        } else {
            saved.encode(value.widened())
        };
        bytes.extend_from_slice(&bits.to_le_bytes()[..saved.bytes()]);
    }
}

impl<'a> StripedArray<'a> {
    /// It has no header yet.
    fn new<T: Stored>(
        cluster: &'a dyn Cluster,
        parts: &'a [ArrayPart<T>],
        pack: &'a dyn Fn(&RowPiece, &mut Vec<u8>),
    ) -> StripedArray<'a> {
        StripedArray {
            cluster,
            element: npy::saved_type(T::TYPE),
            header: Vec::new(),
            part_shape: parts.first().map_or(&[], |part| &part.shape),
            givers: parts.iter().map(|part| part.givers(cluster)).collect(),
            pack,
        }
    }

    /// The bytes of this rank's stripe. `stripe_of` gives each rank's, as a range of the file.
    fn assemble(&self, stripe_of: &dyn Fn(usize) -> Range<usize>) -> Vec<u8> {
        let element_bytes = self.element.bytes();
        let me = self.cluster.rank();
        let stripe = stripe_of(me);
        let mut sends = Vec::new();
        let mut receives = Vec::new();
        for rank in (0..self.cluster.size()).filter(|&rank| rank != me) {
            let bytes = self.packed(stripe_of(rank));
            if !bytes.is_empty() {
                sends.push(Message { rank, bytes });
            }
            let mut elements = 0;
            self.for_each_piece(rank, stripe.clone(), |piece| elements += piece.length);
            if elements > 0 {
                let bytes = vec![0; elements * element_bytes];
                receives.push(Message { rank, bytes });
            }
        }
        self.cluster.exchange(&sends, &mut receives, &mut || ());
        receives.push(Message {
            rank: me,
            bytes: self.packed(stripe.clone()),
        });

        let mut assembled = self.header.get(stripe.start..).unwrap_or_default().to_vec();
        assembled.resize(stripe.len(), 0);
        for Message { rank, bytes } in &receives {
            let mut rest = bytes.as_slice();
            self.for_each_piece(*rank, stripe.clone(), |piece| {
                let values = rest
                    .split_off(..piece.length * element_bytes)
                    .expect("the pieces were counted");
                assembled[piece.in_file - stripe.start..][..values.len()].copy_from_slice(values);
            });
        }
        assembled
    }

    /// What this rank gives of a stripe.
    fn packed(&self, stripe: Range<usize>) -> Vec<u8> {
        let mut bytes = Vec::new();
        let me = self.cluster.rank();
        self.for_each_piece(me, stripe, |piece| (self.pack)(&piece, &mut bytes));
        bytes
    }

    /// Visits what `rank` gives of a stripe, in order.
    ///
    /// A box and the array are both in C order. So the box's elements in a range of the array follow each other in the
    /// box, and counting those before each end of the range finds them.
    fn for_each_piece(&self, rank: usize, stripe: Range<usize>, mut visit: impl FnMut(RowPiece)) {
        let element_bytes = self.element.bytes();
        let element_at = |byte: usize| byte.saturating_sub(self.header.len()) / element_bytes;
        let elements = element_at(stripe.start)..element_at(stripe.end);
        let shape = self.part_shape;
        let part_size = shape.iter().product::<usize>().max(1);
        for part in elements.start / part_size..elements.end.div_ceil(part_size) {
            let Some(bounds) = &self.givers[part][rank] else {
                continue;
            };
            let part_start = part * part_size;
            let count_up_to = |element: usize| {
                let in_part = element.clamp(part_start, part_start + part_size) - part_start;
                count_before(bounds, shape, in_part)
            };
            let width = bounds.last().map_or(1, Range::len);
            let end = count_up_to(elements.end);
            let mut in_box = count_up_to(elements.start);
            while in_box < end {
                let length = (width - in_box % width).min(end - in_box);
                let element = part_start + offset_of(bounds, shape, in_box);
                visit(RowPiece {
                    part,
                    in_box,
                    in_file: self.header.len() + element * element_bytes,
                    length,
                });
                in_box += length;
            }
        }
    }
}

/// How many elements of a box lie before this offset in the array.
///
/// For the box `[1..3, 2..5]` of a 4 x 6 array, the offset 15 is row 2 and column 3. Before it lie the box's 3 elements
/// in row 1, and one in row 2.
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
