//! Arrays of which each rank holds a box, and how they get into one file. Every function here is collective.

use std::fs::OpenOptions;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

use ndarray::{ArrayD, ArrayViewD, Axis, Slice};
use stencilc_compiler::program::Real;
use stencilc_compiler::region::AXES;

use crate::cluster::{Cluster, Message, broadcast, first_failure};
use crate::files::npy;
use crate::files::slabs::Slabs;

/// The grid's axes, `t` and a point set.
const MAX_DIMENSIONS: usize = AXES + 2;
/// What rank 0 holds of another rank's values at a time, unless one row has more.
const SLAB_ELEMENTS: usize = 1 << 19;
const BUFFER_BYTES: usize = 1 << 18;

type Bounds = Vec<Range<usize>>;

/// One rank's box of an array. Two ranks' boxes are either apart or the same.
pub struct Part<'a, T> {
    /// Of the whole array.
    pub shape: Vec<usize>,
    pub origin: Vec<usize>,
    pub values: Option<ArrayViewD<'a, T>>,
}

impl<T> Part<'_, T> {
    /// Keeps the plane at this coordinate of an axis.
    pub fn cut(&mut self, axis: usize, coordinate: usize) {
        self.shape.remove(axis);
        let at = coordinate.wrapping_sub(self.origin.remove(axis));
        let crossed = self.values.take().filter(|values| at < values.len_of(Axis(axis)));
        self.values = crossed.map(|values| values.index_axis_move(Axis(axis), at));
    }

    fn bounds(&self) -> Option<Bounds> {
        let values = self.values.as_ref().filter(|values| !values.is_empty())?;
        Some(self.origin.iter().zip(ndarray::LayoutRef::shape(values)).map(|(&lo, &n)| lo..lo + n).collect())
    }

    /// The box that each rank is to give. Of ranks that hold the same one, the first gives it.
    fn givers(&self, cluster: &dyn Cluster) -> Vec<Option<Bounds>> {
        let all = cluster.gather(&encode(self.bounds().as_ref().map(|bounds| (0, bounds))));
        let mut seen = std::collections::HashSet::new();
        let bounds = all.chunks(WORDS).map(|words| Some(decode(words, |_| self.shape.len())?.1));
        bounds.map(|bounds| bounds.filter(|bounds| seen.insert(bounds.clone()))).collect()
    }
}

const WORDS: usize = 1 + 2 * MAX_DIMENSIONS;

/// A box of the array with some index, or none, which is all zeros.
fn encode(named: Option<(usize, &Bounds)>) -> [u64; WORDS] {
    let mut words = [0; WORDS];
    if let Some((index, bounds)) = named {
        let numbers = bounds.iter().flat_map(|range| [range.start, range.end]);
        [index + 1].into_iter().chain(numbers).enumerate().for_each(|(at, number)| words[at] = number as u64);
    }
    words
}

fn decode(words: &[u64], dimensions: impl Fn(usize) -> usize) -> Option<(usize, Bounds)> {
    let index = (words[0] as usize).checked_sub(1)?;
    let ranges = words[1..].chunks(2).take(dimensions(index)).map(|ends| ends[0] as usize..ends[1] as usize);
    Some((index, ranges.collect()))
}

fn overlap(a: &Bounds, b: &Bounds) -> Option<Bounds> {
    a.iter().zip(b).map(|(a, b)| Some(a.start.max(b.start)..a.end.min(b.end)).filter(|r| !r.is_empty())).collect()
}

fn extent(bounds: &Bounds) -> Vec<usize> {
    bounds.iter().map(Range::len).collect()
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
        thickness[axis] = if axis < cut { 1 } else { (most / inner(axis).max(1)).max(1) };
    }
    let counts: Vec<usize> = shape.iter().zip(&thickness).map(|(n, &thick)| n.div_ceil(thick)).collect();
    ndarray::indices(counts).into_iter().map(move |index| {
        let range = |axis: usize| index[axis] * thickness[axis]..shape[axis].min((index[axis] + 1) * thickness[axis]);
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
        let values = self.part.values.as_ref().expect("a rank with a share has values");
        values.slice_each_axis(|a| within(share, a.axis, |axis| self.part.origin[axis]))
    }

    fn give(&self, slab: &Bounds) {
        if let Some(share) = self.share(self.cluster.rank(), slab) {
            let mut bytes = Vec::new();
            npy::write_data(&mut bytes, self.own(&share)).expect("a vector takes any bytes");
            self.cluster.exchange(&[Message { rank: 0, bytes }], &mut [], &mut || ());
        }
    }

    fn fetch(&self, slab: &Bounds) -> ArrayD<T> {
        self.cluster.merge_bits(&mut encode(Some((self.index, slab))));
        let shares: Vec<_> = (1..self.givers.len()).filter_map(|rank| Some((rank, self.share(rank, slab)?))).collect();
        let room = |share| vec![0; extent(share).iter().product::<usize>() * size_of::<T>()];
        let mut messages: Vec<_> =
            shares.iter().map(|(rank, share)| Message { rank: *rank, bytes: room(share) }).collect();
        self.cluster.exchange(&[], &mut messages, &mut || ());

        let mut values = ArrayD::default(extent(slab));
        let mut place = |share: &Bounds, from: ArrayViewD<T>| {
            values.slice_each_axis_mut(|a| within(share, a.axis, |axis| slab[axis].start)).assign(&from)
        };
        self.share(0, slab).inspect(|share| place(share, self.own(share)));
        for ((_, share), message) in shares.iter().zip(messages) {
            let elements = message.bytes.chunks_exact(size_of::<T>()).map(|bytes| {
                let mut word = [0; 8];
                word[..size_of::<T>()].copy_from_slice(bytes);
                T::with_bits(u64::from_le_bytes(word))
            });
            place(share, ArrayD::from_shape_vec(extent(share), elements.collect()).expect("the room was its").view());
        }
        values
    }
}

impl<T: Real> Slabs<T> for Whole<'_, T> {
    fn shape(&self) -> &[usize] {
        &self.part.shape
    }

    fn for_each_slab(&self, visit: &mut dyn FnMut(ArrayViewD<T>) -> io::Result<()>) -> io::Result<()> {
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
    let whole = |(index, part)| Whole { cluster, index, part, givers: part.givers(cluster) };
    let wholes: Vec<Whole<T>> = parts.iter().enumerate().map(whole).collect();
    if cluster.rank() == 0 {
        let result = read(&wholes.iter().map(|whole| whole as &dyn Slabs<T>).collect::<Vec<_>>());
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

/// Each rank writes its own box into the empty file that rank 0 names, which becomes a `.npy`.
///
/// Gives false, with nothing written, if there is no such file or some rank cannot open it.
pub fn write_npy<T: Real>(cluster: &dyn Cluster, part: &Part<T>, file: Option<&Path>, sync: bool) -> io::Result<bool> {
    let path = broadcast(cluster, 0, file.and_then(Path::to_str).unwrap_or_default().into());
    let opened = OpenOptions::new().write(true).open(&*String::from_utf8_lossy(&path));
    let mut lacking = [u64::from(opened.is_err())];
    cluster.merge_bits(&mut lacking);
    let (Ok(file), [0]) = (opened, lacking) else { return Ok(false) };

    let gives = part.givers(cluster)[cluster.rank()].is_some();
    let write = || {
        let (mut header, mut writer) = (Vec::new(), BufWriter::with_capacity(BUFFER_BYTES, &file));
        npy::write_header(&mut header, npy::descr(T::PRECISION), &part.shape)?;
        if cluster.rank() == 0 {
            writer.write_all(&header)?;
        }
        if let Some(values) = part.values.as_ref().filter(|_| gives) {
            writer.seek(SeekFrom::Start(header.len() as u64))?;
            npy::write_box(&mut writer, values.view(), &part.origin, &part.shape)?;
        }
        writer.flush()?;
        if sync { file.sync_data() } else { Ok(()) }
    };
    let failure = write().err().map(|cause| cause.to_string());
    drop(file);
    first_failure(cluster, failure).map_or(Ok(true), |message| Err(io::Error::other(message)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slabs_cover_an_array_in_order_and_keep_rows_whole() {
        for shape in [&[][..], &[0, 4], &[3, 0], &[23], &[7, 3], &[2, 30], &[3, 4, 5], &[2, 3, 2, 2]] {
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
