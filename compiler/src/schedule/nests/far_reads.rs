//! Cuts the boxes of a loop nest where it leaves a field with a `constant` boundary far behind.
//!
//! Take `u += left + right` on `0..300`, where the two are strips with the boundary `constant(0)`. Ghost cells would
//! make each strip as large as `u`. So the nest is cut, and each piece has the constant in place of what is out of reach:
//!
//! ```text
//! 0..20      u += left + 0
//! 20..280    u += 0 + 0
//! 280..300   u += 0 + right
//! ```
//!
//! The operations stay, so the bits do too. Cuts only save memory and time: where none is made, ghost cells serve.

use std::collections::BTreeMap;

use crate::flow::Segment;
use crate::places::divided_up;
use crate::program::{Field, FieldId, Mode, Offsets};
use crate::region::{AXES, Axis, Region};

/// So few points beyond a field, as on a staggered grid, are not worth a piece.
const LEAST_THICKNESS: i64 = 3;
/// Fields whose reaches end this near to each other share their cuts.
const SHARED_CUT_DISTANCE: i64 = 8;
/// No field is cut out once a nest has so many boxes. Strips on all six sides of a volume make 27.
const MOST_BOXES: usize = 128;
/// The end of a reach that has none.
const OPEN: i64 = i64::MAX / 4;

/// A field of which every read gives the same constant.
#[derive(Clone, Copy, PartialEq)]
pub struct OutOfReach {
    pub field: FieldId,
    /// The bits of an f64.
    pub constant: u64,
}

/// Boxes on which the same fields are out of reach, so that one kernel serves them all.
pub struct BoxesAlike {
    pub out_of_reach: Vec<OutOfReach>,
    pub regions: Vec<Region>,
}

/// The points of a nest whose reads of one field may give anything but a constant.
struct Reach {
    field: FieldId,
    points: Region,
    /// For each axis, the constant below those points and the one above them. `None` where that end is open.
    constants: [[Option<f64>; 2]; AXES],
}

pub fn has_a_constant_end(field: &Field) -> bool {
    let mut ends = field.boundary.iter().flat_map(|rule| [rule.low, rule.high]);
    ends.any(|mode| matches!(mode, Some(Mode::Constant(_))))
}

/// Of a nest that runs on `regions` and has these `reads`. The piece with the most points comes first.
pub fn pieces(
    segment: &Segment,
    reads: &[(FieldId, Offsets)],
    regions: &[Region],
) -> Vec<BoxesAlike> {
    let hull = regions
        .iter()
        .fold(Region::EMPTY, |hull, region| hull.hull(region));
    let mut offsets_by_field = BTreeMap::<FieldId, Vec<Offsets>>::new();
    for &(field, offsets) in reads {
        offsets_by_field.entry(field).or_default().push(offsets);
    }
    let mut reaches = Vec::new();
    for (field, offsets) in offsets_by_field {
        let reach = Reach::of(segment, field, &offsets, &hull);
        if !reach.points.contains(&hull) {
            reaches.push(reach);
        }
    }
    share_cuts(&mut reaches);

    let mut boxes = regions.to_vec();
    for reach in &reaches {
        if boxes.len() >= MOST_BOXES {
            break;
        }
        for region in std::mem::take(&mut boxes) {
            boxes.extend(region.parts_beside(&reach.points));
            boxes.push(region.intersect(&reach.points));
        }
        boxes.retain(|region| !region.is_empty());
    }

    let mut pieces: Vec<BoxesAlike> = Vec::new();
    for region in boxes {
        let out_of_reach: Vec<_> = reaches
            .iter()
            .filter_map(|reach| reach.missing(&region))
            .collect();
        match pieces
            .iter_mut()
            .find(|piece| piece.out_of_reach == out_of_reach)
        {
            Some(piece) => piece.regions.push(region),
            None => pieces.push(BoxesAlike {
                out_of_reach,
                regions: vec![region],
            }),
        }
    }
    let points = |piece: &BoxesAlike| piece.regions.iter().map(Region::volume).sum::<f64>();
    pieces.sort_by(|a, b| points(b).total_cmp(&points(a)));
    pieces
}

/// Widens each reach to the ends of others that lie just beyond its own.
fn share_cuts(reaches: &mut [Reach]) {
    let exact: Vec<Region> = reaches.iter().map(|reach| reach.points).collect();
    for (reach, own) in reaches.iter_mut().zip(&exact) {
        for other in &exact {
            for axis in Axis::all() {
                if own.lo[axis] - other.lo[axis] <= SHARED_CUT_DISTANCE {
                    reach.points.lo[axis] = reach.points.lo[axis].min(other.lo[axis]);
                }
                if other.hi[axis] - own.hi[axis] <= SHARED_CUT_DISTANCE {
                    reach.points.hi[axis] = reach.points.hi[axis].max(other.hi[axis]);
                }
            }
        }
    }
}

impl Reach {
    /// Of a field that a nest within `hull` reads at these offsets.
    fn of(segment: &Segment, id: FieldId, offsets: &[Offsets], hull: &Region) -> Reach {
        let field = &segment.fields[id];
        let mut reach = Reach {
            field: id,
            points: Region {
                lo: [-OPEN; AXES],
                hi: [OPEN; AXES],
            },
            constants: [[None; 2]; AXES],
        };
        let read = offsets
            .iter()
            .fold(Region::EMPTY, |read, at| read.hull(&at.reach(hull)));
        // The modes of the ends that some read passes, on the axes so far. Beyond a corner, those have the last word.
        let mut earlier_modes = Vec::new();
        for &axis in segment.grid.axes.iter().filter(|&&axis| field.axes()[axis]) {
            let low = field.boundary[axis]
                .low
                .filter(|_| read.lo[axis] < field.span.lo[axis]);
            let high = field.boundary[axis]
                .high
                .filter(|_| read.hi[axis] > field.span.hi[axis]);
            if let Some((first, end)) = readers_of_span(field, axis, offsets) {
                if first - hull.lo[axis] >= LEAST_THICKNESS
                    && let Some(constant) = lasting_constant(low, &earlier_modes)
                {
                    reach.points.lo[axis] = first;
                    reach.constants[axis][0] = Some(constant);
                }
                if hull.hi[axis] - end >= LEAST_THICKNESS
                    && let Some(constant) = lasting_constant(high, &earlier_modes)
                {
                    reach.points.hi[axis] = end;
                    reach.constants[axis][1] = Some(constant);
                }
            }
            earlier_modes.extend(low.into_iter().chain(high));
        }
        reach
    }

    /// `None` if some point of the region may read the field itself.
    fn missing(&self, region: &Region) -> Option<OutOfReach> {
        for axis in Axis::all() {
            let [below, above] = self.constants[axis];
            let constant = if region.hi[axis] <= self.points.lo[axis] {
                below
            } else if region.lo[axis] >= self.points.hi[axis] {
                above
            } else {
                None
            };
            if let Some(constant) = constant {
                return Some(OutOfReach {
                    field: self.field,
                    constant: constant.to_bits(),
                });
            }
        }
        None
    }
}

/// The two ends of the indices from which one of the offsets reads the field's span. `None` if one is fixed.
///
/// Each offset counts without its shift too, so that `u[x-8]` does not cut a nest that runs on the span of `u`.
fn readers_of_span(field: &Field, axis: Axis, offsets: &[Offsets]) -> Option<(i64, i64)> {
    let mut first = OPEN;
    let mut end = -OPEN;
    for at in offsets {
        let [times, shift, over] = at.0[axis].terms()?;
        for plus in [shift, 0] {
            first = first.min(divided_up(field.span.lo[axis] * over - plus, times));
            end = end.max(divided_up(field.span.hi[axis] * over - plus, times));
        }
    }
    Some((first, end))
}

/// The constant of a mode, unless the mode of an earlier axis makes something else of it beyond a corner.
fn lasting_constant(mode: Option<Mode>, earlier_modes: &[Mode]) -> Option<f64> {
    let Some(Mode::Constant(constant)) = mode else {
        return None;
    };
    let keeps_it = |earlier: &Mode| match *earlier {
        Mode::Constant(other) => other.to_bits() == constant.to_bits(),
        Mode::OddReflect(_) | Mode::OddMirror(_) => false,
        Mode::Periodic | Mode::Nearest | Mode::Reflect | Mode::Mirror => true,
    };
    earlier_modes.iter().all(keeps_it).then_some(constant)
}
