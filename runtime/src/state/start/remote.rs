//! The points of other ranks that a start value reads at an offset, at a fixed or computed index, or in another span.
//!
//! They may lie anywhere, so they are fetched as copies and take no room in the layout's halos. Each rank tells all
//! which boxes it wants. Both ends of a message can then work out what it holds, and it carries nothing but values.

use std::ops::Range;

use cranelift_entity::EntityRef;
use stencilc_compiler::layout::dot;
use stencilc_compiler::program::{Beyond, Boundary, FieldId, Formula, Offsets};
use stencilc_compiler::region::{AXES, Axis, Point, Region, by_axis};

use crate::cluster::{Cluster, Message};
use crate::executor::site::Site;
use crate::storage::{Buffer, HOME, LayerIndex};

#[derive(Default)]
pub struct RemotePoints {
    copies: Vec<BoxCopy>,
}

/// A box of a field, in all its layers of some steps.
struct LayersBox {
    field: FieldId,
    region: Region,
    /// `0..1` unless the field is over `t`.
    steps: Range<u64>,
}

struct BoxCopy {
    of: LayersBox,
    /// In C order, with the layers first.
    values: Vec<f64>,
}

/// A read of a field that may leave this rank's points.
struct FarRead {
    field: FieldId,
    /// It reaches from here to `greatest`. Those differ for a lookup.
    least: Offsets,
    greatest: Offsets,
}

/// A box of a field that a rank reads and does not own.
struct WantedBox {
    field: FieldId,
    region: Region,
}

/// Whether every rank holds the same points of the buffer as of anything that has this span.
pub fn is_at_hand(buffer: &Buffer, span: Region) -> bool {
    Axis::all()
        .all(|axis| !buffer.spec.axes[axis] || buffer.layout.grid.along(axis) == span.along(axis))
}

impl RemotePoints {
    /// Fetches what a formula of this span reads on `regions` in `steps`. All ranks call this together.
    ///
    /// # Safety
    /// `fields` has the buffer of each field, and nothing writes them meanwhile.
    pub unsafe fn fetch(
        site: &Site,
        formula: &Formula,
        span: Region,
        fields: &[&Buffer],
        regions: &[Region],
        steps: Range<u64>,
    ) -> RemotePoints {
        // A rank without a part of the grid still computes what is off it.
        let Some(cluster) = site.cluster.as_deref() else {
            return RemotePoints::default();
        };
        let far_reads = far_reads(formula, span, fields);
        if far_reads.is_empty() {
            return RemotePoints::default();
        }
        let wanted = gather_wanted(cluster, &wanted_boxes(site, &far_reads, fields, regions));

        let me = cluster.rank();
        let mut sends = Vec::new();
        let mut receives = Vec::new();
        let mut incoming = Vec::new();
        for rank in (0..cluster.size()).filter(|&rank| rank != me) {
            let given = owned_boxes(site, &wanted[rank], me, fields, &steps);
            if !given.is_empty() {
                // SAFETY: this rank owns those boxes, and the caller keeps writers away.
                let bytes = unsafe { pack(&given, fields) };
                sends.push(Message { rank, bytes });
            }
            let taken = owned_boxes(site, &wanted[me], rank, fields, &steps);
            if !taken.is_empty() {
                let points: usize = taken.iter().map(|of| of.value_count(fields)).sum();
                let bytes = vec![0; points * size_of::<f64>()];
                receives.push(Message { rank, bytes });
                incoming.push(taken);
            }
        }
        cluster.exchange(&sends, &mut receives, &mut || ());

        let mut copies = Vec::new();
        for (boxes, message) in incoming.into_iter().zip(&receives) {
            let (words, _) = message.bytes.as_chunks();
            let mut values = words.iter().map(|&word| f64::from_le_bytes(word));
            for of in boxes {
                let values = values.by_ref().take(of.value_count(fields)).collect();
                copies.push(BoxCopy { of, values });
            }
        }
        RemotePoints { copies }
    }

    /// The value at a point of the grid, whichever rank owns it. `at` is 0 on the axes that the field lacks.
    ///
    /// # Safety
    /// `buffer` is the field's, and nothing writes it meanwhile.
    pub unsafe fn read(
        &self,
        field: FieldId,
        buffer: &Buffer,
        layer: LayerIndex,
        at: Point,
    ) -> f64 {
        if buffer.owned().holds(at) {
            // SAFETY: the point was just checked, and the caller keeps writers away.
            return unsafe { buffer.untyped_layer(HOME, layer).read(at) };
        }
        let holds_it = |copy: &&BoxCopy| copy.of.field == field && copy.of.region.holds(at);
        let BoxCopy { of, values } = self.copies.iter().find(holds_it).expect("it was fetched");
        let earlier_steps = buffer.spec.steps.map_or(0, |_| layer.step - of.steps.start);
        let earlier_layers = earlier_steps as usize * buffer.layer_count + layer.number;
        let [_, rows, width] = of.region.extent();
        let in_the_box = by_axis(|axis| at[axis] - of.region.lo[axis]);
        let in_the_layer = dot(in_the_box, [rows * width, width, 1]) as usize;
        values[earlier_layers * of.region.volume() as usize + in_the_layer]
    }
}

impl LayersBox {
    fn value_count(&self, fields: &[&Buffer]) -> usize {
        let layers = (self.steps.end - self.steps.start) as usize * fields[self.field].layer_count;
        layers * self.region.volume() as usize
    }
}

/// Those of a formula of this span.
fn far_reads(formula: &Formula, span: Region, fields: &[&Buffer]) -> Vec<FarRead> {
    let mut reads = Vec::new();
    for (version, offsets) in formula.leaves().filter_map(|leaf| formula.read(leaf)) {
        let field = version.start_field();
        if offsets != Offsets::NONE || !is_at_hand(fields[field], span) {
            reads.push(FarRead {
                field,
                least: offsets,
                greatest: offsets,
            });
        }
    }
    for (version, lookup) in formula.lookups() {
        reads.push(FarRead {
            field: version.start_field(),
            least: lookup.least(),
            greatest: lookup.greatest(),
        });
    }
    reads.retain(|read| fields[read.field].spec.axes.contains(&true));
    reads
}

/// What this rank lacks for these reads of fields on `regions`.
fn wanted_boxes(
    site: &Site,
    reads: &[FarRead],
    fields: &[&Buffer],
    regions: &[Region],
) -> Vec<WantedBox> {
    let mut wanted = Vec::new();
    for &FarRead {
        field,
        least,
        greatest,
    } in reads
    {
        let buffer = fields[field];
        let boundary = &site.program().fields[field].boundary;
        for region in regions.iter().filter(|region| !region.is_empty()) {
            let reached = buffer.project(least.reach(region).hull(&greatest.reach(region)));
            for source in source_boxes(&reached, boundary, &buffer.layout.grid) {
                for region in source.without(&buffer.owned()) {
                    // The neighbours of an interpolation all reach the same box.
                    let holds_it =
                        |other: &WantedBox| other.field == field && other.region.contains(&region);
                    if !wanted.iter().any(holds_it) {
                        wanted.push(WantedBox { field, region });
                    }
                }
            }
        }
    }
    wanted
}

/// Boxes of the grid that hold the points from which reads of `region` get their values.
fn source_boxes(region: &Region, boundary: &[Boundary], grid: &Region) -> Vec<Region> {
    let [planes, rows, columns] = by_axis(|axis| {
        source_ranges(
            region.lo[axis]..region.hi[axis],
            &boundary[axis],
            grid.along(axis),
        )
    });
    let mut boxes = Vec::new();
    for z in &planes {
        for y in &rows {
            for x in &columns {
                boxes.push(Region {
                    lo: [z.start, y.start, x.start],
                    hi: [z.end, y.end, x.end],
                });
            }
        }
    }
    boxes
}

/// The same on one axis. On a periodic axis of 10 points, reads of `-2..3` come from `8..10` and `0..3`.
fn source_ranges(read: Range<i64>, boundary: &Boundary, span: Range<i64>) -> Vec<Range<i64>> {
    let mirrored_by = |outside: Range<i64>| {
        let points =
            outside.filter_map(|index| boundary.at(index, span.clone()).and_then(Beyond::point));
        match (points.clone().min(), points.max()) {
            (Some(first), Some(last)) => first..last + 1,
            _ => 0..0,
        }
    };
    let mut ranges = vec![
        mirrored_by(read.start..read.end.min(span.start)),
        read.start.max(span.start)..read.end.min(span.end),
        mirrored_by(read.start.max(span.end)..read.end),
    ];
    ranges.retain(|range| !range.is_empty());
    ranges
}

/// What each rank wants. The lists are padded with empty boxes to the length of the longest.
fn gather_wanted(cluster: &dyn Cluster, mine: &[WantedBox]) -> Vec<Vec<WantedBox>> {
    /// The field, and two corners.
    const WORDS: usize = 1 + 2 * AXES;
    let lengths = cluster.gather(&[mine.len() as u64]);
    let longest = lengths.into_iter().fold(1, u64::max) as usize;
    let mut words = Vec::new();
    for WantedBox { field, region } in mine {
        words.push(field.index() as u64);
        words.extend(region.lo.map(|index| index as u64));
        words.extend(region.hi.map(|index| index as u64));
    }
    words.resize(longest * WORDS, 0);

    let decode = |words: &[u64]| {
        let corner = |first: usize| std::array::from_fn(|axis| words[first + axis] as i64);
        WantedBox {
            field: FieldId::new(words[0] as usize),
            region: Region {
                lo: corner(1),
                hi: corner(1 + AXES),
            },
        }
    };
    let mut lists = Vec::new();
    for list in cluster.gather(&words).chunks(longest * WORDS) {
        lists.push(list.chunks(WORDS).map(decode).collect());
    }
    lists
}

/// What `owner` has of the boxes that another rank wants, in each layer that `steps` read.
fn owned_boxes(
    site: &Site,
    wanted: &[WantedBox],
    owner: usize,
    fields: &[&Buffer],
    steps: &Range<u64>,
) -> Vec<LayersBox> {
    let shares = &site.compiled().shares;
    let mut boxes = Vec::new();
    if owner >= shares.ranks() {
        return boxes;
    }
    for &WantedBox { field, region } in wanted {
        let buffer = fields[field];
        let owned = buffer.project(shares.owned(owner, buffer.layout.grid));
        let region = region.intersect(&owned);
        if region.is_empty() {
            continue;
        }
        boxes.push(LayersBox {
            field,
            region,
            steps: buffer.spec.steps.map_or(0..1, |_| steps.clone()),
        });
    }
    boxes
}

/// The values of the boxes, as f64.
///
/// # Safety
/// This rank owns the boxes, and nothing writes the fields meanwhile.
unsafe fn pack(boxes: &[LayersBox], fields: &[&Buffer]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for LayersBox {
        field,
        region,
        steps,
    } in boxes
    {
        let buffer = fields[*field];
        for step in steps.clone() {
            for number in 0..buffer.layer_count {
                let layer = buffer.untyped_layer(HOME, LayerIndex { step, number });
                for at in region.points() {
                    // SAFETY: the caller's promise.
                    let value = unsafe { layer.read(at) };
                    bytes.extend(value.to_le_bytes());
                }
            }
        }
    }
    bytes
}
