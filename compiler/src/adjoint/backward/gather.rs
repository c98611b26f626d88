//! Turns the adjoint of a read into assignments on the points of the field.
//!
//! A read beyond an edge was a read of the point that the ghost cell mirrors, so its adjoint is *folded* back onto that
//! point. With the boundary `nearest`, `v = u[x-1]` on `0..n` reads `-1..n-1`, and gives two contributions:
//!
//! ```text
//! u.adjoint += v.adjoint[x+1]    on 0..n-1
//! u.adjoint += v.adjoint[0]      on 0..1, for the ghost cell at -1
//! ```

use std::collections::BTreeMap;
use std::ops::Range;

use super::term::{AdjointTerm, grouped};
use crate::adjoint::builder::index_box::IndexBox;
use crate::adjoint::builder::writer::ProgramWriter;
use crate::program::{Beyond, Boundary, NodeId, Offset, Offsets, Precision};
use crate::region::{AXES, Axis, Region, by_axis};

/// A contribution shares a statement with others if it is then masked out on at most so many points at each side.
const MAX_MASKED_POINTS: i64 = 8;

/// Something to add to an adjoint, on a box of its field.
#[derive(Clone, Copy)]
pub struct Contribution {
    /// Empty for the adjoint of a number.
    pub indices: IndexBox,
    /// It may be anything outside the box.
    pub value: NodeId,
    /// That in which it must be computed.
    pub precision: Precision,
}

impl ProgramWriter {
    /// In the present precision.
    pub(super) fn contribution(&self, indices: IndexBox, value: NodeId) -> Contribution {
        Contribution {
            indices,
            value,
            precision: self.precision,
        }
    }
}

/// Along one axis, points of a field that some reads come to.
struct ReadPoints {
    /// The ghost cell through which they are read, or `None` if they are read directly.
    ghost: Option<i64>,
    points: Range<i64>,
    /// -1 if the ghost cell is the opposite of its point.
    sign: f64,
}

/// A ghost cell that holds a constant has no target.
fn targets(read: Range<i64>, span: Range<i64>, boundary: Boundary) -> Vec<ReadPoints> {
    let mut targets = Vec::new();
    let inside = read.start.max(span.start)..read.end.min(span.end);
    if !inside.is_empty() {
        targets.push(ReadPoints {
            ghost: None,
            points: inside,
            sign: 1.0,
        });
    }
    let below = read.start..read.end.min(span.start);
    let above = read.start.max(span.end)..read.end;
    for ghost in below.chain(above) {
        if let Some(source) = boundary.at(ghost, span.clone())
            && let Some(point) = source.point()
        {
            let is_opposite = matches!(source, Beyond::Opposite { .. });
            targets.push(ReadPoints {
                ghost: Some(ghost),
                points: point..point + 1,
                sign: if is_opposite { -1.0 } else { 1.0 },
            });
        }
    }
    targets
}

/// The contributions of `term`, the adjoint of reads of a field with this span and boundary.
pub fn fold_ghosts(
    out: &mut ProgramWriter,
    term: &AdjointTerm,
    span: Region,
    boundary: [Boundary; AXES],
) -> Vec<Contribution> {
    // For each combination of ghost cells, one on each axis or none, the points that it goes to and its sign.
    let mut folds: BTreeMap<[Option<i64>; AXES], (Region, f64)> = BTreeMap::new();
    for read in &term.support {
        let [planes, rows, columns] =
            by_axis(|axis| targets(read.along(axis), span.along(axis), boundary[axis]));
        for plane in &planes {
            for row in &rows {
                for column in &columns {
                    let targets = [plane, row, column];
                    let region = Region {
                        lo: targets.map(|target| target.points.start),
                        hi: targets.map(|target| target.points.end),
                    };
                    let sign = plane.sign * row.sign * column.sign;
                    let ghosts = targets.map(|target| target.ghost);
                    let (hull, _) = folds.entry(ghosts).or_insert((region, sign));
                    *hull = hull.hull(&region);
                }
            }
        }
    }

    let adjoint = term.within_support(out.graph());
    let mut contributions = Vec::new();
    for (ghosts, (region, sign)) in folds {
        let offsets = Offsets(ghosts.map(|ghost| ghost.map_or(Offset::By(0), Offset::At)));
        let at_ghosts = out.graph().shifted(adjoint, offsets);
        let value = out.graph().scaled(sign, at_ghosts);
        contributions.push(out.contribution(IndexBox::new(region, term.layers), value));
    }
    contributions
}

/// Contributions that one statement adds. They have the same layers and precision.
pub struct GatherBatch {
    /// The hull of their boxes.
    pub indices: IndexBox,
    /// The intersection of their regions. Its ends cross if that is empty.
    core: Region,
    contributions: Vec<Contribution>,
}

impl GatherBatch {
    fn on(indices: IndexBox, contributions: Vec<Contribution>) -> GatherBatch {
        GatherBatch {
            indices,
            core: indices.region,
            contributions,
        }
    }

    /// `None` if it has no contribution.
    pub fn precision(&self) -> Option<Precision> {
        Some(self.contributions.first()?.precision)
    }

    /// Gives whether it has taken the contribution.
    fn try_add(&mut self, new: Contribution) -> bool {
        let added = new.indices.region;
        let region = self.indices.region.hull(&added);
        let core = Region {
            lo: by_axis(|axis| self.core.lo[axis].max(added.lo[axis])),
            hi: by_axis(|axis| self.core.hi[axis].min(added.hi[axis])),
        };
        let is_near = |axis: Axis| {
            core.lo[axis] - region.lo[axis] <= MAX_MASKED_POINTS
                && region.hi[axis] - core.hi[axis] <= MAX_MASKED_POINTS
        };
        let is_alike = new.indices.layers == self.indices.layers
            && self
                .precision()
                .is_none_or(|precision| precision == new.precision);
        if !is_alike || !Axis::all().all(is_near) {
            return false;
        }
        self.indices.region = region;
        self.core = core;
        self.contributions.push(new);
        true
    }

    /// The new value of the region, where the field holds `old`. `None` stands for 0.
    pub fn added_to(&self, out: &mut ProgramWriter, old: Option<NodeId>) -> NodeId {
        let mut masked = Vec::new();
        for contribution in &self.contributions {
            masked.push((
                out.mask(&contribution.indices.region, &self.indices.region),
                contribution.value,
            ));
        }
        let graph = out.graph();
        let mut terms = Vec::from_iter(old);
        for same_mask in grouped(masked, |&(mask, _)| mask) {
            let (mask, _) = same_mask[0];
            let values: Vec<_> = same_mask.iter().map(|&(_, value)| value).collect();
            let sum = graph.sum(&values);
            terms.push(graph.only_where(mask, sum));
        }
        graph.sum(&terms)
    }
}

/// The first batch covers `first`, if that is given, even if it gets no contribution. The others follow from large to
/// small.
pub fn batches(first: Option<IndexBox>, mut contributions: Vec<Contribution>) -> Vec<GatherBatch> {
    contributions.sort_by(|a, b| b.indices.volume().total_cmp(&a.indices.volume()));
    let mut batches = Vec::new();
    if let Some(indices) = first {
        batches.push(GatherBatch::on(indices, Vec::new()));
    }
    for contribution in contributions {
        if !batches.iter_mut().any(|batch| batch.try_add(contribution)) {
            batches.push(GatherBatch::on(contribution.indices, vec![contribution]));
        }
    }
    batches
}
