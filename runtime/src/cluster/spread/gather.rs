//! Streams arrays through rank 0, for the formats that one process must write in order.

use std::io;

use ndarray::{ArrayD, ArrayViewD, Axis, Slice};
use stencilc_compiler::program::Real;
use stencilc_files::npy;
use stencilc_files::slabs::Slabs;

use super::part::{Bounds, Part, decode, encode, extent};
use crate::cluster::{Cluster, Message};

/// What rank 0 holds of another rank's values at a time, unless one row has more.
const SLAB_ELEMENTS: usize = 1 << 19;

fn overlap(a: &Bounds, b: &Bounds) -> Option<Bounds> {
    a.iter()
        .zip(b)
        .map(|(a, b)| Some(a.start.max(b.start)..a.end.min(b.end)).filter(|r| !r.is_empty()))
        .collect()
}

/// Where `bounds` lies along one axis of a box that starts at `origin`.
fn within(bounds: &Bounds, axis: Axis, origin: impl Fn(usize) -> usize) -> Slice {
    Slice::from(bounds[axis.0].start - origin(axis.0)..bounds[axis.0].end - origin(axis.0))
}

/// Boxes that make up an array in C order.
fn slabs(shape: &[usize], most: usize) -> impl Iterator<Item = Bounds> {
    let inner = |axis: usize| shape.iter().skip(axis + 1).product::<usize>();
    let last = shape.len().saturating_sub(2);
    let cut = (0..last).find(|&axis| inner(axis) <= most).unwrap_or(last);
    let mut thickness: Vec<usize> = shape.iter().map(|&n| n.max(1)).collect();
    for axis in 0..shape.len().min(cut + 1) {
        thickness[axis] = if axis < cut {
            1
        } else {
            (most / inner(axis).max(1)).max(1)
        };
    }
    let counts: Vec<usize> = shape
        .iter()
        .zip(&thickness)
        .map(|(n, &thick)| n.div_ceil(thick))
        .collect();
    ndarray::indices(counts).into_iter().map(move |index| {
        let range = |axis: usize| {
            index[axis] * thickness[axis]..shape[axis].min((index[axis] + 1) * thickness[axis])
        };
        (0..shape.len()).map(range).collect()
    })
}

/// An array as rank 0 sees it in [`through_first`].
pub struct Whole<'a, T> {
    cluster: &'a dyn Cluster,
    index: usize,
    part: &'a Part<'a, T>,
    givers: Vec<Option<Bounds>>,
}

impl<T: Real> Whole<'_, T> {
    fn share(&self, rank: usize, slab: &Bounds) -> Option<Bounds> {
        overlap(self.givers[rank].as_ref()?, slab)
    }

    fn own(&self, share: &Bounds) -> ArrayViewD<'_, T> {
        let values = self
            .part
            .values
            .as_ref()
            .expect("a rank with a share has values");
        values.slice_each_axis(|a| within(share, a.axis, |axis| self.part.origin[axis]))
    }

    fn give(&self, slab: &Bounds) {
        if let Some(share) = self.share(self.cluster.rank(), slab) {
            let mut bytes = Vec::new();
            npy::write_data(&mut bytes, self.own(&share)).expect("a vector takes any bytes");
            self.cluster
                .exchange(&[Message { rank: 0, bytes }], &mut [], &mut || ());
        }
    }

    fn fetch(&self, slab: &Bounds) -> ArrayD<T> {
        self.cluster
            .merge_bits(&mut encode(Some((self.index, slab))));
        let shares: Vec<_> = (1..self.givers.len())
            .filter_map(|rank| Some((rank, self.share(rank, slab)?)))
            .collect();
        let room = |share| vec![0; extent(share).iter().product::<usize>() * size_of::<T>()];
        let mut messages: Vec<_> = shares
            .iter()
            .map(|(rank, share)| Message {
                rank: *rank,
                bytes: room(share),
            })
            .collect();
        self.cluster.exchange(&[], &mut messages, &mut || ());

        let mut values = ArrayD::default(extent(slab));
        let mut place = |share: &Bounds, from: ArrayViewD<T>| {
            values
                .slice_each_axis_mut(|a| within(share, a.axis, |axis| slab[axis].start))
                .assign(&from)
        };
        self.share(0, slab)
            .inspect(|share| place(share, self.own(share)));
        for ((_, share), message) in shares.iter().zip(messages) {
            let elements = message.bytes.chunks_exact(size_of::<T>()).map(|bytes| {
                let mut word = [0; 8];
                word[..size_of::<T>()].copy_from_slice(bytes);
                T::with_bits(u64::from_le_bytes(word))
            });
            place(
                share,
                ArrayD::from_shape_vec(extent(share), elements.collect())
                    .expect("the room was its")
                    .view(),
            );
        }
        values
    }
}

impl<T: Real> Slabs<T> for Whole<'_, T> {
    fn shape(&self) -> &[usize] {
        &self.part.shape
    }

    fn for_each_slab(
        &self,
        visit: &mut dyn FnMut(ArrayViewD<T>) -> io::Result<()>,
    ) -> io::Result<()> {
        slabs(&self.part.shape, SLAB_ELEMENTS).try_for_each(|slab| visit(self.fetch(&slab).view()))
    }
}

/// Rank 0 calls `read` with each whole array, and the others send it what it asks for. Only rank 0 has a result.
pub fn through_first<T: Real, R>(
    cluster: &dyn Cluster,
    parts: &[Part<T>],
    read: impl FnOnce(&[&dyn Slabs<T>]) -> R,
) -> Option<R> {
    let parts: Vec<_> = parts
        .iter()
        .map(|part| Part {
            shape: part.shape.clone(),
            origin: part.origin.clone(),
            values: part.values.as_ref().map(|values| values.view()),
        })
        .collect();
    let whole = |(index, part)| Whole {
        cluster,
        index,
        part,
        givers: part.givers(cluster),
    };
    let wholes: Vec<Whole<T>> = parts.iter().enumerate().map(whole).collect();
    if cluster.rank() == 0 {
        let result = read(
            &wholes
                .iter()
                .map(|whole| whole as &dyn Slabs<T>)
                .collect::<Vec<_>>(),
        );
        cluster.merge_bits(&mut encode(None));
        return Some(result);
    }
    loop {
        let mut asked = encode(None);
        cluster.merge_bits(&mut asked);
        let (index, slab) = decode(&asked, |index| parts[index].shape.len())?;
        wholes[index].give(&slab);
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
