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

use std::ops::Range;

use super::place::{Place, WholeIndex, moved};
use super::writer::{Writer, whole};
use crate::check::errors::CheckResult;
use crate::check::errors::limits::{MAX_F32_AXIS_SIZE, MAX_LOOKUP_ELEMENTS, MAX_OFFSET};
use crate::check::operations::complex::ComplexArithmetic;
use crate::check::operations::edges::indices_of;
use crate::check::values::{AxisSummary, IndexAxis, IndexInterval, NodeSummary, Parts, Value};
use crate::diagnostic::Diagnostic;
use crate::program::{
    Boundary, ElementType, Function, LOOKUP_AXES, Leaf, Lookup, Mode, Node, NodeId, Op, Version,
};
use crate::region::{AXES, Axis, Region, X};

/// How far beyond an edge a lookup from a fixed index uses ghost cells.
const MAX_FIXED_GHOSTS: i64 = 2;
/// A read through `periodic(f)` chooses among up to so many periods. For more it computes the power of `f`.
const MAX_LISTED_PERIODS: i64 = 5;
/// What a row of a buffer may have beside its points.
const ROW_PADDING: f64 = 64.0;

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

/// What is left to do to a value that has been read.
#[derive(Clone, Copy)]
enum Beyond {
    Nothing,
    /// The conditions that the index lies beyond the low end, and the high one.
    Ends([Value; 2]),
    /// The index and its reach, counted from the start of the span, and the same wrapped into that.
    Periods {
        index: Value,
        reach: IndexInterval,
        wrapped: Value,
    },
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

fn width(interval: IndexInterval) -> i64 {
    interval.hi - interval.lo
}

fn changes_values(boundary: Boundary) -> bool {
    let has_value = |mode| {
        matches!(
            mode,
            Mode::Constant(_) | Mode::OddReflect(_) | Mode::OddMirror(_)
        )
    };
    boundary.low.is_some_and(has_value) || boundary.high.is_some_and(has_value)
}

pub struct Reader<'w, 'd> {
    pub writer: &'w mut Writer<'d>,
    /// The points being computed.
    pub region: Region,
    pub ghosts: Ghosts,
}

impl Reader<'_, '_> {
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
                        *part = self.at_ends(version, axis, is_beyond, *part)?;
                    }
                }
                Beyond::Periods {
                    index,
                    reach,
                    wrapped,
                } => {
                    parts = self.with_factor(versions[0], axis, [index, wrapped], reach, parts)?;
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

    fn factor(&self, version: Version, axis: IndexAxis) -> Option<[f64; 2]> {
        self.writer.draft.factor_of(version, axis)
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
        let has_factor = self.factor(versions[0], IndexAxis::Grid(axis)).is_some();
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
        self.expect_exact(IndexAxis::Grid(axis), indices.end, has_steps)?;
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
            let steps = self.wrapped(from_the_start, moved(index.range, -own.lo), width(own))?;
            return Ok(AxisRead::new(own.lo + index.by, true, steps, width(own)));
        }
        let (steps, beyond) = self.mapped(versions[0], IndexAxis::Grid(axis), index)?;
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
        let (steps, beyond) = self.mapped(version, axis, index)?;
        Ok(AxisRead {
            first: 0,
            is_fixed: true,
            steps: Some((steps, count)),
            beyond,
        })
    }

    /// Checks that a lookup can have the indices up to `end`, and compute them exactly if it `has_steps`.
    fn expect_exact(&self, axis: IndexAxis, end: i64, has_steps: bool) -> CheckResult<()> {
        let draft = &self.writer.draft;
        let (limit, message, help) = if has_steps && draft.computes_in_f32() {
            let message =
                "in f32 a computed index or a long offset works only up to 2^24 (16,777,216)";
            (MAX_F32_AXIS_SIZE, message, Some("use `precision f64`"))
        } else {
            (
                i32::MAX.into(),
                "a computed index or a long offset works only below 2^31",
                None,
            )
        };
        if end <= limit {
            return Ok(());
        }
        let name = draft.axis_name(axis);
        Diagnostic::error(self.writer.span, message)
            .label(format!("along `{name}` this needs indices up to {end}"))
            .maybe_help(help)
            .into()
    }

    /// The steps from the start of the span to the point that a boundary takes for an index.
    fn mapped(
        &mut self,
        version: Version,
        axis: IndexAxis,
        index: WholeIndex,
    ) -> CheckResult<(Value, Beyond)> {
        let draft = &self.writer.draft;
        let Range { start, end } = indices_of(draft.field_of(version), axis);
        let size = end - start;
        let reach = moved(index.reach(), -start);
        let boundary = draft.boundary_of(version, axis);
        let passed = Boundary {
            low: boundary.low.filter(|_| reach.lo < 0),
            high: boundary.high.filter(|_| reach.hi > size),
        };
        let index = index.counted_from(self.writer, start)?;
        if passed == Boundary::NONE {
            return Ok((index, Beyond::Nothing));
        }
        if boundary.is_periodic() {
            let wrapped = self.wrapped(index, reach, size)?;
            let beyond = match self.factor(version, axis) {
                Some(_) => Beyond::Periods {
                    index,
                    reach,
                    wrapped,
                },
                None => Beyond::Nothing,
            };
            return Ok((wrapped, beyond));
        }

        let mut is_beyond = [Value::Truth(false); 2];
        let mut images = [None; 2];
        if let Some(mode) = passed.low {
            is_beyond[0] = self.writer.apply(Op::Less, &[index, whole(0)])?;
            images[0] = Some(self.image(mode, axis, index, reach, size)?);
        }
        if let Some(mode) = passed.high {
            is_beyond[1] = self.writer.apply(Op::LessEqual, &[whole(size), index])?;
            images[1] = Some(self.image(mode, axis, index, reach, size)?);
        }
        let steps = match images {
            [Some(low), Some(high)] => self.writer.choose(is_beyond[0], low, high)?,
            [low, high] => low.or(high).unwrap_or(index),
        };
        // The other part of a complex field has the same modes, if with other values.
        let beyond = if changes_values(passed) {
            Beyond::Ends(is_beyond)
        } else {
            Beyond::Nothing
        };
        Ok((steps, beyond))
    }

    /// `index % period`, for an index within `reach`.
    fn wrapped(&mut self, index: Value, reach: IndexInterval, period: i64) -> CheckResult<Value> {
        let first_period = IndexInterval::from(&(0..period));
        if !first_period.widened(period).contains(reach) {
            return self
                .writer
                .apply(Op::Call(Function::Modulo), &[index, whole(period)]);
        }
        let mut wrapped = index;
        if reach.lo < 0 {
            let is_before = self.writer.apply(Op::Less, &[index, whole(0)])?;
            let later = self.writer.plus(index, period)?;
            wrapped = self.writer.choose(is_before, later, wrapped)?;
        }
        if reach.hi > period {
            let is_within = self.writer.apply(Op::Less, &[index, whole(period)])?;
            let earlier = self.writer.plus(index, -period)?;
            wrapped = self.writer.choose(is_within, wrapped, earlier)?;
        }
        Ok(wrapped)
    }

    /// The steps to the point that `mode` takes, on the field or beyond either end.
    fn image(
        &mut self,
        mode: Mode,
        axis: IndexAxis,
        index: Value,
        reach: IndexInterval,
        size: i64,
    ) -> CheckResult<Value> {
        // In the second half of its period a pattern goes backwards, and the index plus its image is `sum`.
        let (period, sum) = match mode {
            Mode::Reflect | Mode::OddReflect(_) => (2 * size, 2 * size - 1),
            Mode::Mirror | Mode::OddMirror(_) if size > 1 => (2 * size - 2, 2 * size - 2),
            // A lookup clamps its steps.
            _ => return Ok(index),
        };
        if self.writer.draft.computes_in_f32() {
            self.expect_exact(axis, period, true)?;
        }
        let phase = self.wrapped(index, reach, period)?;
        let goes_forwards = self.writer.apply(Op::Less, &[phase, whole(size)])?;
        let backwards = self.writer.apply(Op::Sub, &[whole(sum), phase])?;
        self.writer.choose(goes_forwards, phase, backwards)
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
            self.expect_within_reach(self.version_of(leaf), &lookup)?;
            self.writer
                .draft
                .terms
                .add(Node::lookup(lookup, leaf, &steps))
        };
        Ok(self.writer.value(id))
    }

    /// Checks that the elements which a lookup can reach lie near enough to each other, in any order of storage.
    fn expect_within_reach(&self, version: Version, lookup: &Lookup) -> CheckResult<()> {
        let draft = &self.writer.draft;
        let field = draft.field_of(version);
        let mut extents = [1.0; AXES];
        for axis in Axis::all().filter(|&axis| field.axes()[axis]) {
            let padding = if axis == X { ROW_PADDING } else { 0.0 };
            extents[axis] = field.span.extent()[axis] as f64 + padding;
        }
        let layer: f64 = extents.iter().product();
        let mut elements: f64 = 0.0;
        for axis in Axis::all() {
            elements = elements.max(f64::from(lookup.counts[axis]) * layer / extents[axis]);
        }
        let mut stride = layer
            * field
                .point_set()
                .map_or(1, |set| draft.point_sets.positions(set).len()) as f64;
        for (position, range) in field.layers().ranges().iter().enumerate().rev() {
            elements = elements.max(f64::from(lookup.counts[AXES + position]) * stride);
            stride *= range.count() as f64;
        }
        if elements < MAX_LOOKUP_ELEMENTS {
            return Ok(());
        }
        Diagnostic::error(
            self.writer.span,
            "a computed index can choose among at most 2^31 elements",
        )
        .label(format!(
            "in `{}`, with the padding of its rows, this spans {elements:.1e}",
            field.name
        ))
        .help("bound the index with `clamp`, or split the field into a list")
        .into()
    }

    /// What the modes that have a value make of one that has been read.
    fn at_ends(
        &mut self,
        version: Version,
        axis: IndexAxis,
        is_beyond: [Value; 2],
        read: Value,
    ) -> CheckResult<Value> {
        let boundary = self.writer.draft.boundary_of(version, axis);
        let element = self.writer.draft.field_of(version).element;
        let mut value = read;
        for (mode, is_beyond) in [boundary.low, boundary.high].into_iter().zip(is_beyond) {
            let beyond = match mode {
                Some(Mode::Constant(constant)) => Value::Number(element.round(constant)),
                Some(Mode::OddReflect(wall) | Mode::OddMirror(wall)) => {
                    self.opposite(element, 2.0 * wall, read)?
                }
                _ => continue,
            };
            value = self.writer.choose(is_beyond, beyond, value)?;
        }
        Ok(value)
    }

    /// As [`ElementType::opposite`].
    fn opposite(&mut self, element: ElementType, twice: f64, value: Value) -> CheckResult<Value> {
        let twice = if element.is_whole_number() {
            twice
        } else {
            element.round(twice)
        };
        let difference = self.writer.apply(Op::Sub, &[Value::Number(twice), value])?;
        let is_rounded = element == ElementType::F64
            || (element == ElementType::F32 && self.writer.draft.computes_in_f32());
        if is_rounded {
            return Ok(difference);
        }
        self.writer.apply(Op::RoundTo(element), &[difference])
    }

    /// `stored` times the factor of `periodic(f)`, once for each period that the index is away.
    fn with_factor(
        &mut self,
        version: Version,
        axis: IndexAxis,
        [index, wrapped]: [Value; 2],
        reach: IndexInterval,
        stored: Parts,
    ) -> CheckResult<Parts> {
        let factor = self.factor(version, axis).expect("the axis has a factor");
        let size = width(IndexInterval::from(&indices_of(
            self.writer.draft.field_of(version),
            axis,
        )));
        let first = reach.lo.div_euclid(size);
        let last = (reach.hi - 1).div_euclid(size);
        if last - first >= MAX_LISTED_PERIODS {
            let moved = self.writer.apply(Op::Sub, &[index, wrapped])?;
            let quotient = self.writer.apply(Op::Div, &[moved, whole(size)])?;
            let periods = self.writer.apply(Op::Call(Function::Round), &[quotient])?;
            let power = self.power(factor, periods)?;
            return self.complex().multiply(power, stored);
        }

        let mut value = self.in_period(factor, first, stored)?;
        for period in first + 1..=last {
            let image = self.in_period(factor, period, stored)?;
            let is_earlier = self
                .writer
                .apply(Op::Less, &[index, whole(period * size)])?;
            for (part, image) in value.iter_mut().zip(image) {
                *part = self.writer.choose(is_earlier, *part, image)?;
            }
        }
        Ok(value)
    }

    fn complex(&mut self) -> ComplexArithmetic<'_> {
        ComplexArithmetic {
            draft: self.writer.draft,
            span: self.writer.span,
        }
    }

    fn in_period(&mut self, factor: [f64; 2], period: i64, stored: Parts) -> CheckResult<Parts> {
        if period == 0 {
            return Ok(stored);
        }
        let power = self.complex().power(factor.map(Value::Number), period)?;
        self.complex().multiply(power, stored)
    }

    /// A constant to a whole power, in polar form.
    fn power(&mut self, [real, imaginary]: [f64; 2], exponent: Value) -> CheckResult<Parts> {
        let writer = &mut *self.writer;
        let direction = if imaginary != 0.0 {
            let angle = writer.apply(
                Op::Mul,
                &[exponent, Value::Number(libm::atan2(imaginary, real))],
            )?;
            [
                writer.apply(Op::Call(Function::Cos), &[angle])?,
                writer.apply(Op::Call(Function::Sin), &[angle])?,
            ]
        } else {
            let rest = writer.apply(Op::Call(Function::Modulo), &[exponent, whole(2)])?;
            let is_even = writer.apply(Op::Equal, &[rest, whole(0)])?;
            [
                writer.choose(is_even, whole(1), Value::Number(real.signum()))?,
                whole(0),
            ]
        };
        let magnitude = libm::hypot(real, imaginary);
        // That of `exp(1j * phase)` misses 1 only by rounding.
        if (magnitude - 1.0).abs() <= f64::EPSILON {
            return Ok(direction);
        }
        let growth = writer.apply(
            Op::Call(Function::Power),
            &[Value::Number(magnitude), exponent],
        )?;
        self.complex().multiply(direction, [growth, whole(0)])
    }
}
