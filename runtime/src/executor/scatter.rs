//! Where a term of a scatter goes, and what it does there.

use stencilc_compiler::program::{Beyond, Denormals, Field, Op, Real};
use stencilc_compiler::region::{Axis, Point};

/// The point of the field that a read at `point` comes to, and the term with the sign that it has there. `None` if
/// the read gives a constant.
#[inline]
pub fn folded<T: Real>(field: &Field, mut point: Point, mut term: T) -> Option<(Point, T)> {
    for axis in Axis::all() {
        if !field.axes()[axis] {
            point[axis] = 0;
            continue;
        }
        let source = field.source_of(axis, point[axis])?;
        point[axis] = source.point()?;
        if let Beyond::Opposite { .. } = source {
            term = -term;
        }
    }
    Some((point, term))
}

/// What an element holds once a term has been added, before it is rounded to the field's type.
#[inline]
pub fn deposited<T: Real>(old: f64, term: T, denormals: Denormals) -> f64 {
    let old = T::round_from(old);
    let sum = old + term;
    let is_plain = [old, term, sum]
        .iter()
        .all(|value| value.abs() > T::LEAST || *value == T::default());
    if is_plain {
        sum
    } else {
        denormals.apply(Op::Add, &[old, term])
    }
    .widen()
}
