//! Writes a boundary out: the point that it takes for an index, and what it does to the value there.

use super::limits::expect_exact;
use super::place::width;
use super::place::{WholeIndex, moved};
use super::writer::{Writer, whole};
use crate::check::errors::CheckResult;
use crate::check::operations::complex::ComplexArithmetic;
use crate::check::operations::edges::indices_of;
use crate::check::values::{IndexAxis, IndexInterval, Parts, Value};
use crate::program::{Boundary, ElementType, Function, Mode, Op, Version};
use std::ops::Range;

/// A read through `periodic(f)` chooses among up to so many periods. For more it computes the power of `f`.
const MAX_LISTED_PERIODS: i64 = 5;

/// What is left to do to a value that has been read.
#[derive(Clone, Copy)]
pub enum Beyond {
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

pub fn changes_values(boundary: Boundary) -> bool {
    let has_value = |mode| {
        matches!(
            mode,
            Mode::Constant(_) | Mode::OddReflect(_) | Mode::OddMirror(_)
        )
    };
    boundary.low.is_some_and(has_value) || boundary.high.is_some_and(has_value)
}

pub struct Boundaries<'w, 'd> {
    pub writer: &'w mut Writer<'d>,
}

impl Boundaries<'_, '_> {
    /// The steps from the start of the span to the point that a boundary takes for an index.
    pub fn mapped(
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
            let beyond = match self.writer.draft.factor_of(version, axis) {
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
    pub fn wrapped(
        &mut self,
        index: Value,
        reach: IndexInterval,
        period: i64,
    ) -> CheckResult<Value> {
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
            expect_exact(self.writer, axis, period, true)?;
        }
        let phase = self.wrapped(index, reach, period)?;
        let goes_forwards = self.writer.apply(Op::Less, &[phase, whole(size)])?;
        let backwards = self.writer.apply(Op::Sub, &[whole(sum), phase])?;
        self.writer.choose(goes_forwards, phase, backwards)
    }

    /// What the modes that have a value make of one that has been read.
    pub fn at_ends(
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
    pub fn with_factor(
        &mut self,
        version: Version,
        axis: IndexAxis,
        [index, wrapped]: [Value; 2],
        reach: IndexInterval,
        stored: Parts,
    ) -> CheckResult<Parts> {
        let factor = self
            .writer
            .draft
            .factor_of(version, axis)
            .expect("the axis has a factor");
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
