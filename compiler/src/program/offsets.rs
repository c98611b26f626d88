//! Where an expression is taken, seen from the point being computed.

use crate::region::{AXES, Axis, Point, Region, by_axis};

/// On one axis. No offset lowers the index when the point's index rises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Offset {
    /// `x + by`
    By(i32),
    /// The same index for every `x`.
    At(i64),
    Scaled(Scale),
}

/// The index `floor((times * x + plus) / over)`. One of `times` and `over` is 1, and the other from 2 to `Scale::MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Scale {
    pub times: i32,
    pub plus: i32,
    pub over: i32,
}

impl Scale {
    pub const MAX: i32 = 8;
}

impl Offset {
    /// `floor((times * x + plus) / over)`, if one offset can say that.
    pub fn scaled(times: i64, plus: i64, over: i64) -> Option<Offset> {
        let common = num_integer::gcd(times, over);
        let reduced = |number: i64| i32::try_from(number.div_euclid(common)).ok();
        let scale = Scale {
            times: reduced(times)?,
            plus: reduced(plus)?,
            over: reduced(over)?,
        };
        match (scale.times, scale.over) {
            (1, 1) => Some(Offset::By(scale.plus)),
            (1, 2..=Scale::MAX) | (2..=Scale::MAX, 1) => Some(Offset::Scaled(scale)),
            _ => None,
        }
    }

    /// The index that is read while `index` is computed.
    #[inline]
    pub fn of(self, index: i64) -> i64 {
        match self {
            Offset::By(by) => index + i64::from(by),
            Offset::At(fixed) => fixed,
            Offset::Scaled(Scale { times, plus, over }) => {
                (i64::from(times) * index + i64::from(plus)).div_euclid(over.into())
            }
        }
    }

    /// Without what it adds, which has no bearing on what it composes with.
    pub fn only_scale(self) -> Offset {
        match self {
            Offset::Scaled(scale) => Offset::Scaled(Scale { plus: 0, ..scale }),
            Offset::By(_) => Offset::By(0),
            Offset::At(_) => Offset::At(0),
        }
    }

    /// `times`, `plus` and `over`, unless it is fixed.
    pub fn terms(self) -> Option<[i64; 3]> {
        match self {
            Offset::By(by) => Some([1, by.into(), 1]),
            Offset::At(_) => None,
            Offset::Scaled(Scale { times, plus, over }) => Some([times, plus, over].map(i64::from)),
        }
    }

    /// As [`Offsets::try_then`]. `2x + 1` and then `floor(x / 2)` is `x`. In the other order they are
    /// `2 floor(x / 2) + 1`, which no offset can say.
    pub fn try_then(self, inner: Offset) -> Option<Offset> {
        match (self, inner) {
            (Offset::By(outer), Offset::By(by)) => Some(Offset::By(outer + by)),
            (Offset::At(_), _) | (_, Offset::At(_)) => Some(Offset::At(inner.of(self.of(0)))),
            _ => match (self.terms()?, inner.terms()?) {
                // With no rounding in between, one is simply put into the other.
                ([times, plus, 1], [factor, more, over]) => {
                    Offset::scaled(factor * times, factor * plus + more, over)
                }
                // `floor((floor(n / over) + more) / divisor)` is `floor((n + more * over) / (over * divisor))`.
                ([times, plus, over], [1, more, divisor]) => {
                    Offset::scaled(times, plus + more * over, over * divisor)
                }
                _ => None,
            },
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Offsets(pub [Offset; AXES]);

impl Offsets {
    pub const NONE: Offsets = Offsets([Offset::By(0); AXES]);

    /// Where the operand of a shift by `inner` is taken when the shift itself is taken at `self`, if one offset on each
    /// axis can say that.
    pub fn try_then(self, inner: Offsets) -> Option<Offsets> {
        let [z, y, x] = by_axis(|axis| self.0[axis].try_then(inner.0[axis]));
        Some(Offsets([z?, y?, x?]))
    }

    /// The same where that is known, as when either has no scale.
    pub fn then(self, inner: Offsets) -> Offsets {
        self.try_then(inner).expect("the offsets compose")
    }

    pub fn is_scaled(self) -> bool {
        Axis::all().any(|axis| matches!(self.0[axis], Offset::Scaled(_)))
    }

    /// The point that is read while `point` is computed.
    #[inline]
    pub fn from(self, point: Point) -> Point {
        by_axis(|axis| self.0[axis].of(point[axis]))
    }

    /// The least box round the points that are read while `region` is computed.
    #[inline]
    pub fn reach(self, region: &Region) -> Region {
        Region {
            lo: self.from(region.lo),
            hi: self.from(region.hi.map(|end| end - 1)).map(|last| last + 1),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn composed_offsets_read_what_one_after_the_other_would() {
        let mut all = Vec::new();
        for (times, over) in [(1, 1), (2, 1), (3, 1), (4, 1), (1, 2), (1, 3), (1, 8)] {
            all.extend((-3..=3).filter_map(|plus| Offset::scaled(times, plus, over)));
        }
        let mut composed = 0;
        for &outer in all.iter().chain(&[Offset::At(5)]) {
            for &inner in &all {
                if let Some(both) = outer.try_then(inner) {
                    assert!(
                        (-20..20).all(|x| both.of(x) == inner.of(outer.of(x))),
                        "{outer:?} {inner:?}"
                    );
                    composed += 1;
                }
            }
        }
        assert!(composed > 1000);
    }
}
