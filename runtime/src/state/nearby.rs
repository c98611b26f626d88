//! The points of other ranks that a start value reads at an offset, at a fixed coordinate or in another size.
//!
//! They may lie anywhere, so they are fetched as copies and take no room in the layout's halos.

use std::ops::Range;

use cranelift_entity::EntityRef;
use stencilc_compiler::layout::dot;
use stencilc_compiler::program::{Beyond, Boundary, FieldId, Formula, Offsets, Real};
use stencilc_compiler::region::{Axis, Point, Region, X, by_axis};

use crate::cluster::{Cluster, Message};
use crate::executor::site::Site;
use crate::storage::{Buffer, HOME};

#[derive(Default)]
pub struct Nearby(Vec<Copied>);

/// A box of one layer of a field, in C order.
struct Copied {
    field: FieldId,
    layer: (u64, usize),
    region: Region,
    values: Vec<f64>,
}

/// A field and a box of it.
type Wish = (FieldId, Region);
const WISH_WORDS: usize = 7;

/// Whether every rank holds the same points of the buffer as of anything that has this size.
pub fn is_at_hand(buffer: &Buffer, size: Point) -> bool {
    Axis::all().all(|axis| !buffer.spec.axes[axis] || buffer.layout.grid.hi[axis] == size[axis])
}

impl Nearby {
    /// All ranks call this together.
    ///
    /// # Safety
    /// Nothing writes the fields meanwhile.
    pub unsafe fn fetch<T: Real>(
        site: &Site,
        (formula, size): (&Formula, Point),
        fields: &[&Buffer],
        regions: &[Region],
        steps: Range<u64>,
    ) -> Nearby {
        let mut shifted = formula
            .reads()
            .filter(|&(version, offsets)| {
                offsets != Offsets::NONE || !is_at_hand(fields[version.index()], size)
            })
            .peekable();
        let Some(cluster) = site.sharers().filter(|_| shifted.peek().is_some()) else {
            return Nearby::default();
        };
        let compiled = site.compiled();
        let mut own: Vec<Wish> = Vec::new();
        for (version, offsets) in shifted {
            let (field, buffer) = (version.index(), fields[version.index()]);
            let reached = regions
                .iter()
                .filter(|region| !region.is_empty())
                .map(|region| buffer.project(offsets.reach(region)));
            let boxes = reached.flat_map(|region| {
                sources(
                    &region,
                    &compiled.program.fields[field].boundary,
                    &buffer.layout.grid,
                )
            });
            own.extend(
                boxes
                    .flat_map(|region| region.without(&buffer.owned()))
                    .map(|region| (field, region)),
            );
        }
        let wishes = gather_wishes(cluster, &own);

        let between = |reader: usize, owner: usize| {
            let mut parts = Vec::new();
            for &(field, region) in wishes[reader]
                .iter()
                .filter(|_| reader != owner && owner < compiled.shares.ranks())
            {
                let owned = compiled.shares.owned(owner, fields[field].layout.grid.hi);
                let (buffer, region) = (
                    fields[field],
                    region.intersect(&fields[field].project(owned)),
                );
                let layers = buffer
                    .layers()
                    .filter(|(step, _)| buffer.spec.steps.is_none() || steps.contains(step));
                let part = |layer| Copied {
                    field,
                    layer,
                    region,
                    values: Vec::new(),
                };
                parts.extend(layers.filter(|_| !region.is_empty()).map(part));
            }
            (!parts.is_empty()).then_some(parts)
        };
        let pack = |part: &Copied| {
            let (layer, end) = (
                fields[part.field].layer::<T>(HOME, part.layer.0, part.layer.1),
                part.region.hi[X],
            );
            let points = part
                .region
                .rows()
                .flat_map(move |[z, y, first]| (first..end).map(move |x| [z, y, x]));
            // SAFETY: the part lies in this rank's own box, and the caller keeps writers away.
            points.flat_map(move |at| unsafe { layer.at(at).read() }.widen().to_le_bytes())
        };
        let (ranks, me) = (0..cluster.size(), cluster.rank());
        let send = |rank| {
            Some(Message {
                rank,
                bytes: between(rank, me)?.iter().flat_map(pack).collect(),
            })
        };
        let sends: Vec<_> = ranks.clone().filter_map(send).collect();
        let incoming: Vec<_> = ranks
            .filter_map(|rank| Some((rank, between(me, rank)?)))
            .collect();
        let room = |parts: &[Copied]| {
            vec![
                0;
                parts
                    .iter()
                    .map(|part| 8 * part.region.volume() as usize)
                    .sum()
            ]
        };
        let mut receives: Vec<_> = incoming
            .iter()
            .map(|(rank, parts)| Message {
                rank: *rank,
                bytes: room(parts),
            })
            .collect();
        cluster.exchange(&sends, &mut receives, &mut || ());

        let mut values = receives
            .iter()
            .flat_map(|message| message.bytes.as_chunks().0)
            .map(|&bytes| f64::from_le_bytes(bytes));
        let fill = |part: Copied| Copied {
            values: values
                .by_ref()
                .take(part.region.volume() as usize)
                .collect(),
            ..part
        };
        Nearby(
            incoming
                .into_iter()
                .flat_map(|(_, parts)| parts)
                .map(fill)
                .collect(),
        )
    }

    /// The value at a point of the grid, which is 0 on the axes that the field lacks.
    ///
    /// # Safety
    /// `buffer` is the field's, and nothing writes it meanwhile.
    pub unsafe fn read<T: Real>(
        &self,
        site: &Site,
        field: FieldId,
        buffer: &Buffer,
        (step, point): (u64, usize),
        at: Point,
    ) -> f64 {
        if !site.compiled().layout().owned.is_empty() && buffer.owned().holds(at) {
            // SAFETY: the point was just checked, and the caller keeps writers away.
            return unsafe { buffer.layer::<T>(HOME, step, point).at(at).read() }.widen();
        }
        let layer = (
            buffer.spec.steps.map_or(0, |_| step),
            buffer.spec.points.map_or(0, |_| point),
        );
        let has_it =
            |copy: &&Copied| (copy.field, copy.layer) == (field, layer) && copy.region.holds(at);
        // A rank without a part of the grid has fetched nothing, and no one uses what it computes.
        self.0
            .iter()
            .find(has_it)
            .map_or(f64::NAN, |Copied { region, values, .. }| {
                let [_, rows, width] = region.extent();
                values[dot(
                    by_axis(|axis| at[axis] - region.lo[axis]),
                    [rows * width, width, 1],
                ) as usize]
            })
    }
}

/// Boxes of the grid that hold the points from which reads of `region` get their values.
fn sources(region: &Region, boundary: &[Boundary], grid: &Region) -> Vec<Region> {
    let [planes, rows, columns] = by_axis(|axis| {
        let (lo, hi, size) = (region.lo[axis], region.hi[axis], grid.hi[axis]);
        let images = |outside: Range<i64>| {
            let points =
                outside.filter_map(|index| boundary[axis].at(index, size).and_then(Beyond::point));
            points
                .clone()
                .min()
                .zip(points.max())
                .map(|(first, last)| first..last + 1)
        };
        let inside = Some(lo.max(0)..hi.min(size)).filter(|inside| !inside.is_empty());
        [images(lo..hi.min(0)), inside, images(lo.max(size)..hi)]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
    });
    let mut boxes = Vec::new();
    for z in &planes {
        for y in &rows {
            boxes.extend(columns.iter().map(|x| Region {
                lo: [z.start, y.start, x.start],
                hi: [z.end, y.end, x.end],
            }));
        }
    }
    boxes
}

/// Every rank's wishes, each list padded with empty boxes to the length of the longest.
fn gather_wishes(cluster: &dyn Cluster, own: &[Wish]) -> Vec<Vec<Wish>> {
    let longest = cluster
        .gather(&[own.len() as u64])
        .into_iter()
        .fold(1, u64::max) as usize;
    let encode = |&(field, region): &Wish| {
        [field as i64]
            .into_iter()
            .chain(region.lo)
            .chain(region.hi)
            .map(|n| n as u64)
    };
    let mut words: Vec<u64> = own.iter().flat_map(encode).collect();
    words.resize(longest * WISH_WORDS, 0);
    let decode = |words: &[u64; WISH_WORDS]| {
        let point = |first: usize| std::array::from_fn(|axis| words[first + axis] as i64);
        (
            words[0] as usize,
            Region {
                lo: point(1),
                hi: point(4),
            },
        )
    };
    cluster
        .gather(&words)
        .as_chunks()
        .0
        .chunks(longest)
        .map(|wishes| wishes.iter().map(decode).collect())
        .collect()
}
