//! What a node of the graph depends on. It follows from the summaries of the operands, so no check walks the graph.

use std::ops::Range;

use super::axes::{DataAxes, IndexAxis};
use super::reach::{GivenSpan, IndexInterval, ReadReach};
use crate::check::errors::limits::{MAX_F32_AXIS_SIZE, MAX_OFFSET};
use crate::program::{
    Boundary, DataAxis, Dimension, ElementType, Field, Lookup, Mode, Offset, Offsets,
};
use crate::region::{AXES, Axis, Point, by_axis};

/// What a node depends on along one axis. Each interval holds the indices at which the node may be computed, as far as
/// one rule goes.
///
/// The `always_` fields are for loops that are not written out. In `if i == 0 then u else u[x+1]` the counter `i` is
/// known only at run time, so both reads limit `readable`. Written out, each iteration would keep one branch, and
/// `always_readable` is the limit that holds whichever that is. If the two differ, the loop must be written out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct AxisSummary {
    /// Of its reads and coordinates. `None` if its value is the same all along the axis.
    pub reach: Option<ReadReach>,
    pub span: GivenSpan,
    /// The reads that no boundary covers stay on their fields.
    pub readable: IndexInterval,
    /// Those through a boundary that does not repeat stay within the first image of their field.
    pub within_image: IndexInterval,
    /// No read lies more than `MAX_OFFSET` beyond an edge, unless it gives a constant there.
    pub near_edge: IndexInterval,
    /// An f32 holds the coordinates that it uses.
    pub exact_in_f32: IndexInterval,
    pub always_readable: IndexInterval,
    pub always_span: GivenSpan,
    pub always_varies: bool,
    pub has_coordinate: bool,
}

impl AxisSummary {
    pub fn varies(&self) -> bool {
        self.reach.is_some()
    }

    /// The indices at which its boundaries give a value, however far from the edge.
    pub fn possible(&self) -> IndexInterval {
        self.readable.intersect(self.within_image)
    }

    pub fn varying() -> AxisSummary {
        AxisSummary {
            reach: Some(ReadReach::HERE),
            always_varies: true,
            ..AxisSummary::default()
        }
    }

    fn of_span(span: Range<i64>) -> AxisSummary {
        AxisSummary {
            span: GivenSpan::of(span.clone()),
            always_span: GivenSpan::of(span),
            ..AxisSummary::varying()
        }
    }

    pub fn of_read(boundary: Boundary, span: Range<i64>) -> AxisSummary {
        let Boundary { low, high } = boundary;
        let Range { start, end } = span;
        let readable = IndexInterval::new(
            low.is_none().then_some(start),
            high.is_none().then_some(end),
        );
        // A constant holds at any distance.
        let is_limited = |mode: &Mode| !matches!(mode, Mode::Constant(_));
        let low_image = low.filter(is_limited);
        let high_image = high.filter(is_limited);

        let is_odd = matches!(low, Some(Mode::OddReflect(_) | Mode::OddMirror(_)));
        let repeats = !is_odd && low.is_some_and(|mode| boundary.is_same_as(Boundary::both(mode)));
        // A mirror does not repeat the edge point, so its image is one point short.
        let image_size =
            |mode| end - start - i64::from(matches!(mode, Mode::Mirror | Mode::OddMirror(_)));
        let first_images = IndexInterval::new(
            low_image.map(|mode| start - image_size(mode)),
            high_image.map(|mode| end + image_size(mode)),
        );
        AxisSummary {
            readable,
            always_readable: readable,
            within_image: if repeats {
                IndexInterval::ALL
            } else {
                first_images
            },
            near_edge: IndexInterval::new(
                low_image.map(|_| start - MAX_OFFSET),
                high_image.map(|_| end + MAX_OFFSET),
            ),
            ..AxisSummary::of_span(span)
        }
    }

    fn join(self, other: AxisSummary) -> AxisSummary {
        AxisSummary {
            reach: match (self.reach, other.reach) {
                (Some(a), Some(b)) => Some(a.join(b)),
                (a, b) => a.or(b),
            },
            span: self.span.common(other.span),
            readable: self.readable.intersect(other.readable),
            within_image: self.within_image.intersect(other.within_image),
            near_edge: self.near_edge.intersect(other.near_edge),
            exact_in_f32: self.exact_in_f32.intersect(other.exact_in_f32),
            always_readable: self.always_readable.intersect(other.always_readable),
            always_span: self.always_span.common(other.always_span),
            always_varies: self.always_varies || other.always_varies,
            has_coordinate: self.has_coordinate || other.has_coordinate,
        }
    }

    fn shifted(self, offset: Offset) -> AxisSummary {
        AxisSummary {
            reach: self.reach.and_then(|reach| reach.shifted(offset)),
            span: self.span.shifted(offset),
            readable: self.readable.shifted(offset),
            within_image: self.within_image.shifted(offset),
            near_edge: self.near_edge.shifted(offset),
            exact_in_f32: self.exact_in_f32.shifted(offset),
            always_readable: self.always_readable.shifted(offset),
            always_span: self.always_span.shifted(offset),
            always_varies: self.always_varies && !matches!(offset, Offset::At(_)),
            has_coordinate: self.has_coordinate,
        }
    }
}

/// Each flag but `is_condition` and `is_wide` holds if it holds for any part of the node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeSummary {
    pub along: [AxisSummary; AXES],
    /// A fixed coordinate that it reads on each axis, or 0. A value that does not vary is computed there.
    pub anchor: Point,
    /// The data axes along which it varies.
    pub data: DataAxes,
    pub is_condition: bool,
    /// A number that has the type f64 because of a field, whatever the program's precision.
    pub is_wide: bool,
    /// A read of an f64 field.
    pub has_wide_read: bool,
    /// A [`Deferred`](super::deferred::Deferred) value.
    pub has_deferred: bool,
    pub has_shift: bool,
    /// A shift with a factor or a divisor.
    pub has_scale: bool,
    pub has_field: bool,
    /// `t`, or a field over it.
    pub has_time: bool,
    pub has_random: bool,
    /// It differs from one point of a point set to the next.
    pub is_per_point: bool,
    /// A scalar, a reduction or a sample, which records and scalars take in f64 whatever the precision.
    pub has_f64: bool,
    /// The counter of a loop that is not written out.
    pub has_counter: bool,
}

impl NodeSummary {
    pub fn of_read(field: &Field) -> NodeSummary {
        NodeSummary::of_field(field, |axis| {
            AxisSummary::of_read(field.boundary[axis], field.span.along(axis))
        })
    }

    /// Of a field that only gives its span, and so needs no boundary.
    pub fn of_shape(field: &Field) -> NodeSummary {
        NodeSummary::of_field(field, |axis| AxisSummary::of_span(field.span.along(axis)))
    }

    fn of_field(field: &Field, along: impl Fn(Axis) -> AxisSummary) -> NodeSummary {
        let mut summary = NodeSummary {
            has_field: true,
            has_time: field.has(Dimension::Time),
            is_per_point: field.point_set().is_some(),
            data: field.layers().axes().collect(),
            is_wide: field.element == ElementType::F64,
            has_wide_read: field.element == ElementType::F64,
            ..NodeSummary::default()
        };
        let has_axis = field.axes();
        for axis in Axis::all().filter(|&axis| has_axis[axis]) {
            summary.along[axis] = along(axis);
        }
        summary
    }

    pub fn of_coordinate(axis: Axis) -> NodeSummary {
        let mut summary = NodeSummary::default();
        summary.along[axis] = AxisSummary {
            has_coordinate: true,
            exact_in_f32: IndexInterval::new(None, Some(MAX_F32_AXIS_SIZE + MAX_OFFSET)),
            ..AxisSummary::varying()
        };
        summary
    }

    pub fn of_data_coordinate(axis: DataAxis) -> NodeSummary {
        NodeSummary {
            data: DataAxes::of(axis),
            ..NodeSummary::default()
        }
    }

    /// Random numbers differ along whichever axes their target has, so they demand none.
    pub fn of_noise() -> NodeSummary {
        let mut summary = NodeSummary {
            has_random: true,
            ..NodeSummary::default()
        };
        for along in &mut summary.along {
            along.always_varies = true;
        }
        summary
    }

    pub fn of_number_in_f64() -> NodeSummary {
        NodeSummary {
            has_f64: true,
            ..NodeSummary::default()
        }
    }

    /// Whether it differs from one point of the grid to another.
    pub fn varies(&self) -> bool {
        self.has_random || self.along.iter().any(AxisSummary::varies)
    }

    /// Whether it has one value for all points, layers and members of a point set.
    pub fn is_uniform(&self) -> bool {
        !self.varies() && !self.is_per_point && self.data.is_empty()
    }

    pub fn depends_on(&self, axis: IndexAxis) -> bool {
        match axis {
            IndexAxis::Grid(axis) => self.along[axis].varies(),
            IndexAxis::Data(axis) => self.data.contains(axis),
        }
    }

    /// Of the same expression where nothing outside it moves its reads along this axis any more.
    pub fn forget(&mut self, axis: IndexAxis) {
        match axis {
            IndexAxis::Grid(axis) => self.along[axis] = AxisSummary::default(),
            IndexAxis::Data(axis) => self.data = self.data.without(DataAxes::of(axis)),
        }
    }

    pub fn has_coordinates(&self) -> bool {
        self.along.iter().any(|along| along.has_coordinate)
    }

    /// Whether it would be a constant if the loops round it were written out.
    pub fn is_constant_in_each_iteration(&self) -> bool {
        self.has_only_counters_and_coordinates() && !self.has_coordinates() && self.data.is_empty()
    }

    /// Whether it has the counter of a loop, and nothing else but constants and coordinates.
    pub fn has_only_counters_and_coordinates(&self) -> bool {
        let has_other_input =
            self.has_field || self.has_time || self.has_random || self.is_per_point || self.has_f64;
        self.has_counter && !has_other_input
    }

    /// Adds what another operand depends on.
    pub fn absorb(&mut self, other: &NodeSummary) {
        self.along = by_axis(|axis| self.along[axis].join(other.along[axis]));
        self.anchor = by_axis(|axis| self.anchor[axis].max(other.anchor[axis]));
        self.has_shift |= other.has_shift;
        self.has_scale |= other.has_scale;
        self.has_field |= other.has_field;
        self.has_time |= other.has_time;
        self.has_random |= other.has_random;
        self.is_per_point |= other.is_per_point;
        self.has_f64 |= other.has_f64;
        self.data = self.data.union(other.data);
        self.has_wide_read |= other.has_wide_read;
        self.has_deferred |= other.has_deferred;
        self.has_counter |= other.has_counter;
    }

    /// Makes the summary of a read that of a lookup in it, without the steps. Its limits have been dealt with.
    pub(super) fn look_up(&mut self, lookup: &Lookup) {
        for axis in Axis::all() {
            let follows_the_point = self.along[axis].varies() && !lookup.is_fixed[axis];
            self.along[axis] = if follows_the_point {
                AxisSummary::varying()
            } else {
                AxisSummary::default()
            };
        }
        let mut stepped = DataAxes::NONE;
        for (position, axis) in self.data.each().enumerate() {
            if lookup.counts[AXES + position] > 0 {
                stepped = stepped.union(axis);
            }
        }
        self.data = self.data.without(stepped);
    }

    pub fn shift(&mut self, offsets: Offsets) {
        for axis in Axis::all() {
            self.along[axis] = self.along[axis].shifted(offsets.0[axis]);
            if let Offset::At(fixed) = offsets.0[axis] {
                self.anchor[axis] = fixed;
            }
        }
        self.has_shift = true;
        self.has_scale |= offsets.is_scaled();
    }

    /// Makes this the summary of a choice of which each iteration of a loop would keep one branch.
    pub(super) fn keep_either(&mut self, yes: &NodeSummary, no: &NodeSummary) {
        for axis in Axis::all() {
            let yes = &yes.along[axis];
            let no = &no.along[axis];
            self.along[axis].always_readable = yes.always_readable.hull(no.always_readable);
            self.along[axis].always_span = yes.always_span.hull(no.always_span);
            self.along[axis].always_varies = yes.always_varies && no.always_varies;
        }
    }
}
