//! Streams arrays through rank 0, for the formats that one process must write in order.
//!
//! Rank 0 asks for one slab at a time, so it never holds a whole array. The others answer until it asks for none.

use std::cmp::Ordering;
use std::io;

use ndarray::{ArrayD, ArrayViewD, Axis, Slice};
use stencilc_files::element::Stored;

use stencilc_files::slabs::Slabs;

use super::part::{ArrayPart, Bounds, NO_BOX, decode, encode, extent};
use crate::cluster::{Cluster, Message};

/// What rank 0 holds of another rank's values at a time, unless one row has more.
const SLAB_ELEMENTS: usize = 1 << 19;

fn overlap(a: &Bounds, b: &Bounds) -> Option<Bounds> {
    let mut common = Vec::new();
    for (a, b) in a.iter().zip(b) {
        let range = a.start.max(b.start)..a.end.min(b.end);
        if range.is_empty() {
            return None;
        }
        common.push(range);
    }
    Some(common)
}

/// Where `bounds` lies along one axis of a box that starts at `origin`.
fn within(bounds: &Bounds, axis: Axis, origin: impl Fn(usize) -> usize) -> Slice {
    let range = &bounds[axis.0];
    let origin = origin(axis.0);
    Slice::from(range.start - origin..range.end - origin)
}

/// Boxes that make up an array in C order. Each has at most `most` elements, or else is one row.
///
/// They are cut across the first axis whose layers fit, and are one layer thick on the axes before that. With `most`
/// 10, a shape of 3 x 4 x 5 gives slabs of 1 x 2 x 5.
fn slabs(shape: &[usize], most: usize) -> impl Iterator<Item = Bounds> {
    let layer_size = |axis: usize| shape.iter().skip(axis + 1).product::<usize>();
    let across_rows = shape.len().saturating_sub(2);
    let cut = (0..across_rows)
        .find(|&axis| layer_size(axis) <= most)
        .unwrap_or(across_rows);
    let mut thicknesses = Vec::new();
    let mut counts = Vec::new();
    for (axis, &size) in shape.iter().enumerate() {
        let thickness = match axis.cmp(&cut) {
            Ordering::Less => 1,
            Ordering::Equal => (most / layer_size(axis).max(1)).max(1),
            Ordering::Greater => size.max(1),
        };
        thicknesses.push(thickness);
        counts.push(size.div_ceil(thickness));
    }
    ndarray::indices(counts).into_iter().map(move |index| {
        let range = |axis: usize| {
            let first = index[axis] * thicknesses[axis];
            first..shape[axis].min(first + thicknesses[axis])
        };
        (0..shape.len()).map(range).collect()
    })
}

/// An array that the ranks hold between them. Rank 0 can read all of it, in [`through_first`].
struct SpreadArray<'a, 'b, T> {
    cluster: &'a dyn Cluster,
    /// Among the arrays that rank 0 may ask for.
    index: usize,
    part: &'a ArrayPart<'b, T>,
    /// For each rank.
    givers: Vec<Option<Bounds>>,
}

impl<T: Stored> SpreadArray<'_, '_, T> {
    /// What a rank gives of a slab.
    fn share(&self, rank: usize, slab: &Bounds) -> Option<Bounds> {
        overlap(self.givers[rank].as_ref()?, slab)
    }

    /// `share` is this rank's.
    fn values_of(&self, share: &Bounds) -> ArrayViewD<'_, T> {
        let values = self.part.values.as_ref();
        let values = values.expect("a rank with a share has values");
        values.slice_each_axis(|it| within(share, it.axis, |axis| self.part.origin[axis]))
    }

    /// On any rank but 0, answers its question for a slab.
    fn give(&self, slab: &Bounds) {
        if let Some(share) = self.share(self.cluster.rank(), slab) {
            let mut bytes = Vec::new();
            self.values_of(&share).iter().for_each(|value| {
                bytes.extend_from_slice(&value.as_bits().to_le_bytes()[..size_of::<T>()])
            });
            self.cluster
                .exchange(&[Message { rank: 0, bytes }], &mut [], &mut || ());
        }
    }

    /// On rank 0.
    fn fetch(&self, slab: &Bounds) -> ArrayD<T> {
        self.cluster.merge_bits(&mut encode(self.index, slab));
        let mut shares = Vec::new();
        let mut messages = Vec::new();
        for rank in 1..self.givers.len() {
            if let Some(share) = self.share(rank, slab) {
                let elements: usize = extent(&share).iter().product();
                let bytes = vec![0; elements * size_of::<T>()];
                messages.push(Message { rank, bytes });
                shares.push(share);
            }
        }
        self.cluster.exchange(&[], &mut messages, &mut || ());

        let mut values = ArrayD::default(extent(slab));
        let mut place = |share: &Bounds, from: ArrayViewD<T>| {
            values
                .slice_each_axis_mut(|it| within(share, it.axis, |axis| slab[axis].start))
                .assign(&from)
        };
        if let Some(share) = self.share(0, slab) {
            place(&share, self.values_of(&share));
        }
        for (share, message) in shares.iter().zip(messages) {
            let elements = message.bytes.chunks_exact(size_of::<T>()).map(element);
            let received = ArrayD::from_shape_vec(extent(share), elements.collect());
            place(
                share,
                received.expect("the message had the share's size").view(),
            );
        }
        values
    }
}

/// From its bytes, the lowest first.
fn element<T: Stored>(bytes: &[u8]) -> T {
    let mut word = [0; 8];
    word[..size_of::<T>()].copy_from_slice(bytes);
    T::of_bits(u64::from_le_bytes(word))
}

impl<T: Stored> Slabs<T> for SpreadArray<'_, '_, T> {
    fn shape(&self) -> &[usize] {
        &self.part.shape
    }

    fn for_each_slab(
        &self,
        visit: &mut dyn FnMut(ArrayViewD<T>) -> io::Result<()>,
    ) -> io::Result<()> {
        for slab in slabs(&self.part.shape, SLAB_ELEMENTS) {
            visit(self.fetch(&slab).view())?;
        }
        Ok(())
    }
}

/// Rank 0 calls `read` with each whole array, and the others send it what it asks for. Only rank 0 has a result.
pub fn through_first<T: Stored, R>(
    cluster: &dyn Cluster,
    parts: &[ArrayPart<T>],
    read: impl FnOnce(&[&dyn Slabs<T>]) -> R,
) -> Option<R> {
    let mut arrays = Vec::new();
    for (index, part) in parts.iter().enumerate() {
        arrays.push(SpreadArray {
            cluster,
            index,
            part,
            givers: part.givers(cluster),
        });
    }
    if cluster.rank() == 0 {
        let readable: Vec<_> = arrays.iter().map(|array| array as &dyn Slabs<T>).collect();
        let result = read(&readable);
        let mut no_more = NO_BOX;
        cluster.merge_bits(&mut no_more);
        return Some(result);
    }
    loop {
        let mut asked = NO_BOX;
        cluster.merge_bits(&mut asked);
        let (index, slab) = decode(&asked, |index| parts[index].shape.len())?;
        arrays[index].give(&slab);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slabs_cover_an_array_in_order_and_keep_rows_whole() {
        for shape in [
            &[][..],
            &[0, 4],
            &[3, 0],
            &[23],
            &[7, 3],
            &[2, 30],
            &[3, 4, 5],
            &[2, 3, 2, 2],
        ] {
            let count: usize = shape.iter().product();
            let array = ArrayD::from_shape_vec(shape, (0..count).collect()).unwrap();
            let mut seen: Vec<usize> = Vec::new();
            for slab in slabs(shape, 10) {
                let values = array.slice_each_axis(|a| within(&slab, a.axis, |_| 0));
                assert!(shape.len() < 2 || extent(&slab).last() == shape.last());
                assert!(values.len() <= 10 || shape == [2, 30] && values.len() == 30);
                seen.extend(values);
            }
            assert_eq!(seen, (0..count).collect::<Vec<_>>());
        }
    }
}
