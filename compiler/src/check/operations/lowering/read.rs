//! Reads a field at whole indices: one lookup, and the boundaries round it.
//!
//! On each axis it takes the first of these that is possible:
//!
//! | Way | When | Steps |
//! |---|---|---|
//! | From the point | The distance is small, and ghost cells give what lies beyond an edge | `base - x`, less the least distance |
//! | From a fixed index | The index stays on the field, or nearly | `base`, less its least value |
//! | Wrapped once | The axis is periodic, and a ghost cell gives the neighbour | `base % n` |
//! | Mapped | Always | The index of the point that the boundary takes. Its effect on the value is written out |
//!
//! In the first three, neighbours differ only in the lookup's first index, and so share their steps.

use super::beyond::{Beyond, Boundaries, changes_values};
use super::limits::{expect_exact, expect_within_reach};
use super::place::width;
use super::place::{Place, WholeIndex, moved};
use super::writer::Writer;
use crate::check::errors::CheckResult;
use crate::check::errors::limits::MAX_OFFSET;
use crate::check::operations::edges::indices_of;
use crate::check::values::{AxisSummary, IndexAxis, IndexInterval, NodeSummary, Parts, Value};
use crate::program::{LOOKUP_AXES, Leaf, Lookup, Mode, Node, NodeId, Op, Version};
use crate::region::{AXES, Axis, Region};

/// How far beyond an edge a lookup from a fixed index uses ghost cells.
const MAX_FIXED_GHOSTS: i64 = 2;

/// What may serve a read beyond an edge.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ghosts {
    /// Off the grid.
    None,
    /// In a start value: only those near the point.
    Near,
    All,
}

/// What a lookup does on one axis.
struct AxisRead {
    first: i64,
    is_fixed: bool,
    /// With how many indices they reach.
    steps: Option<(Value, i64)>,
    beyond: Beyond,
}

impl AxisRead {
    fn new(first: i64, is_fixed: bool, steps: Value, count: i64) -> AxisRead {
        let (first, steps) = match steps {
            _ if count == 1 => (first, None),
            Value::Number(steps) => (first + (steps as i64).clamp(0, count - 1), None),
            _ => (first, Some((steps, count))),
        };
        AxisRead {
            first,
            is_fixed,
            steps,
            beyond: Beyond::Nothing,
        }
    }
}

pub struct Reader<'w, 'd> {
    pub writer: &'w mut Writer<'d>,
    /// The points being computed.
    pub region: Region,
    pub ghosts: Ghosts,
}

impl<'d> Reader<'_, 'd> {
    fn boundaries(&mut self) -> Boundaries<'_, 'd> {
        Boundaries {
            writer: self.writer,
        }
    }

    /// `leaves` are plain reads: of one field, or of both parts of one that has a periodic factor.
    pub fn read(&mut self, leaves: &[NodeId], place: &Place) -> CheckResult<Parts> {
        let versions: Vec<Version> = leaves.iter().map(|&leaf| self.version_of(leaf)).collect();
        let field = self.writer.draft.field_of(versions[0]);
        let mut axes: Vec<IndexAxis> = field
            .dimensions
            .iter()
            .copied()
            .filter_map(IndexAxis::of)
            .collect();
        axes.sort_unstable();

        // Beyond a corner the earlier axis has the last word. So once a value is changed here, ghost cells can give no
        // other value on an earlier axis.
        let mut written_out: Vec<IndexAxis> = Vec::new();
        let mut reads = Vec::new();
        for &axis in axes.iter().rev() {
            let is_overruled = written_out
                .iter()
                .any(|&later| !self.commute(&versions, axis, later));
            let read = match axis {
                IndexAxis::Grid(grid_axis) => {
                    let index =
                        place.grid[grid_axis].as_index(self.writer, grid_axis, &self.region)?;
                    self.along_grid(&versions, grid_axis, index, is_overruled)?
                }
                IndexAxis::Data(data_axis) => match place.data.get(&data_axis) {
                    Some(&index) => self.along_data(versions[0], axis, index)?,
                    None => continue,
                },
            };
            if !matches!(read.beyond, Beyond::Nothing) {
                written_out.push(axis);
            }
            reads.push((axis, read));
        }

        let mut parts = [Value::Number(0.0); 2];
        for (part, &leaf) in parts.iter_mut().zip(leaves) {
            *part = self.look_up(leaf, &axes, &reads)?;
        }
        for &(axis, ref read) in &reads {
            match read.beyond {
                Beyond::Nothing => {}
                Beyond::Ends(is_beyond) => {
                    for (part, &version) in parts.iter_mut().zip(&versions) {
                        *part = self.boundaries().at_ends(version, axis, is_beyond, *part)?;
                    }
                }
                Beyond::Periods {
                    index,
                    reach,
                    wrapped,
                } => {
                    parts = self.boundaries().with_factor(
                        versions[0],
                        axis,
                        [index, wrapped],
                        reach,
                        parts,
                    )?;
                }
            }
        }
        Ok(parts)
    }

    fn version_of(&self, leaf: NodeId) -> Version {
        let Node::Leaf(Leaf::Read(version)) = self.writer.draft.terms.node(leaf) else {
            unreachable!("a lookup names a read")
        };
        version
    }

    /// Whether the boundary of an earlier axis may act before that of a later one.
    fn commute(&self, versions: &[Version], earlier: IndexAxis, later: IndexAxis) -> bool {
        versions.iter().all(|&version| {
            let first = self.writer.draft.boundary_of(version, earlier);
            let second = self.writer.draft.boundary_of(version, later);
            let is_one_constant =
                matches!(first.low, Some(Mode::Constant(_))) && first.low == first.high;
            !changes_values(first) || (is_one_constant && first == second)
        })
    }

    fn along_grid(
        &mut self,
        versions: &[Version],
        axis: Axis,
        index: WholeIndex,
        is_overruled: bool,
    ) -> CheckResult<AxisRead> {
        let draft = &self.writer.draft;
        let indices = draft.field_of(versions[0]).span.along(axis);
        let own = IndexInterval::from(&indices);
        let boundary = draft.boundary_of(versions[0], IndexAxis::Grid(axis));
        let images = AxisSummary::of_read(boundary, indices.clone()).within_image;
        let has_factor = self
            .writer
            .draft
            .factor_of(versions[0], IndexAxis::Grid(axis))
            .is_some();
        let may_use_ghosts = self.ghosts != Ghosts::None && !is_overruled && !has_factor;
        let with_ghosts = |depth| {
            own.widened(if may_use_ghosts { depth } else { 0 })
                .intersect(images)
        };

        let distance = moved(index.distance, index.by);
        let is_near = IndexInterval::from(&(0..1))
            .widened(MAX_OFFSET)
            .contains(distance)
            && (width(distance) == 1 || width(distance) < width(index.range));
        let from_the_region = IndexInterval {
            lo: self.region.lo[axis] + distance.lo,
            hi: self.region.hi[axis] - 1 + distance.hi,
        };
        if self.ghosts != Ghosts::None
            && is_near
            && with_ghosts(MAX_OFFSET).contains(from_the_region)
        {
            if !AxisSummary::of_read(boundary, indices)
                .readable
                .contains(from_the_region)
            {
                self.note_overrun(versions, axis);
            }
            let summary = NodeSummary::of_coordinate(axis);
            let coordinate = self
                .writer
                .draft
                .terms
                .leaf(Leaf::Coordinate(axis), summary, None);
            let base = self.writer.value(index.base);
            let from_the_point = self.writer.apply(Op::Sub, &[base, coordinate])?;
            let steps = self.writer.plus(from_the_point, -index.distance.lo)?;
            return Ok(AxisRead::new(distance.lo, false, steps, width(distance)));
        }

        let has_steps = width(index.range) > 1;
        expect_exact(self.writer, IndexAxis::Grid(axis), indices.end, has_steps)?;
        let depth = if self.ghosts == Ghosts::All {
            MAX_FIXED_GHOSTS
        } else {
            0
        };
        let base = WholeIndex { by: 0, ..index };
        if with_ghosts(depth).contains(index.reach()) {
            let steps = base.counted_from(self.writer, index.range.lo)?;
            return Ok(AxisRead::new(
                index.reach().lo,
                true,
                steps,
                width(index.range),
            ));
        }
        if boundary.is_periodic()
            && with_ghosts(depth).contains(moved(own, index.by))
            && !has_factor
        {
            let from_the_start = base.counted_from(self.writer, own.lo)?;
            let steps = self.boundaries().wrapped(
                from_the_start,
                moved(index.range, -own.lo),
                width(own),
            )?;
            return Ok(AxisRead::new(own.lo + index.by, true, steps, width(own)));
        }
        let (steps, beyond) =
            self.boundaries()
                .mapped(versions[0], IndexAxis::Grid(axis), index)?;
        Ok(AxisRead {
            beyond,
            ..AxisRead::new(own.lo, true, steps, width(own))
        })
    }

    fn note_overrun(&mut self, versions: &[Version], axis: Axis) {
        for &version in versions {
            if let Some(field) = self.writer.draft.field_id_of(version) {
                self.writer.draft.fields.note_overrun(field, axis);
            }
        }
    }

    /// A data axis has no first index and no ghost cells.
    fn along_data(
        &mut self,
        version: Version,
        axis: IndexAxis,
        index: WholeIndex,
    ) -> CheckResult<AxisRead> {
        let count = indices_of(self.writer.draft.field_of(version), axis).end;
        let (steps, beyond) = self.boundaries().mapped(version, axis, index)?;
        Ok(AxisRead {
            first: 0,
            is_fixed: true,
            steps: Some((steps, count)),
            beyond,
        })
    }

    /// `axes` are those of the field, and `reads` has those that are not taken at the present layer.
    fn look_up(
        &mut self,
        leaf: NodeId,
        axes: &[IndexAxis],
        reads: &[(IndexAxis, AxisRead)],
    ) -> CheckResult<Value> {
        let mut lookup = Lookup::default();
        let mut steps = [None; LOOKUP_AXES];
        for (axis, read) in reads {
            let position = match *axis {
                IndexAxis::Grid(axis) => {
                    lookup.first[axis] = read.first as i32;
                    lookup.is_fixed[axis] = read.is_fixed;
                    axis.index()
                }
                // The data axes come first.
                IndexAxis::Data(_) => AXES + axes.partition_point(|other| other < axis),
            };
            if let Some((value, count)) = read.steps {
                lookup.counts[position] = count as u32;
                steps[position] = Some(self.writer.node(value));
            }
        }
        let steps: Vec<NodeId> = steps.into_iter().flatten().collect();
        let id = if steps.is_empty() && self.ghosts != Ghosts::None {
            self.writer.draft.terms.shifted(leaf, lookup.least())
        } else {
            expect_within_reach(self.writer, self.version_of(leaf), &lookup)?;
            self.writer
                .draft
                .terms
                .add(Node::lookup(lookup, leaf, &steps))
        };
        Ok(self.writer.value(id))
    }
}
