//! What a read beyond the edge of a field gives.

use std::ops::Range;

/// The pictures show the two points before an axis that holds `a b c d`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// `c d | a b c d`
    Periodic,
    /// `a a | a b c d`
    Nearest,
    /// `b a | a b c d`
    Reflect,
    /// `c b | a b c d`
    Mirror,
    /// `k k | a b c d`
    Constant(f64),
    /// `-reflect(k)`: `2k-b 2k-a | a b c d`
    OddReflect(f64),
    /// `-mirror(k)`: `2k-c 2k-b | a b c d`
    OddMirror(f64),
}

/// The modes of the two ends of one axis. No read is possible beyond an end that has none.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Boundary {
    pub low: Option<Mode>,
    pub high: Option<Mode>,
}

/// Where the value at some index of an axis comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Beyond {
    Point(i64),
    /// `twice` minus the value at the point.
    Opposite {
        point: i64,
        twice: f64,
    },
    Constant(f64),
}

impl Beyond {
    fn moved(self, by: i64) -> Beyond {
        match self {
            Beyond::Point(point) => Beyond::Point(point + by),
            Beyond::Opposite { point, twice } => Beyond::Opposite {
                point: point + by,
                twice,
            },
            Beyond::Constant(_) => self,
        }
    }

    pub fn point(self) -> Option<i64> {
        match self {
            Beyond::Point(point) | Beyond::Opposite { point, .. } => Some(point),
            Beyond::Constant(_) => None,
        }
    }
}

/// Reflection about the ends of the axis repeats after `2 * size` points, of which the second half go backwards.
fn reflected(index: i64, size: i64) -> i64 {
    let phase = index.rem_euclid(2 * size);
    phase.min(2 * size - 1 - phase)
}

/// The same about the first and the last point, which are not repeated.
fn mirrored(index: i64, size: i64) -> i64 {
    if size == 1 {
        return 0;
    }
    let period = 2 * size - 2;
    let phase = index.rem_euclid(period);
    phase.min(period - phase)
}

impl Mode {
    fn at(self, index: i64, size: i64) -> Beyond {
        match self {
            Mode::Periodic => Beyond::Point(index.rem_euclid(size)),
            Mode::Nearest => Beyond::Point(index.clamp(0, size - 1)),
            Mode::Reflect => Beyond::Point(reflected(index, size)),
            Mode::Mirror => Beyond::Point(mirrored(index, size)),
            Mode::Constant(value) => Beyond::Constant(value),
            Mode::OddReflect(wall) => Beyond::Opposite {
                point: reflected(index, size),
                twice: 2.0 * wall,
            },
            Mode::OddMirror(wall) => Beyond::Opposite {
                point: mirrored(index, size),
                twice: 2.0 * wall,
            },
        }
    }

    /// Unlike `==`, this tells the two zeros apart, and holds for a NaN.
    fn is_same_as(self, other: Mode) -> bool {
        use Mode::*;
        match (self, other) {
            (Constant(a), Constant(b))
            | (OddReflect(a), OddReflect(b))
            | (OddMirror(a), OddMirror(b)) => a.to_bits() == b.to_bits(),
            _ => self == other,
        }
    }
}

impl Boundary {
    pub const NONE: Boundary = Boundary {
        low: None,
        high: None,
    };

    pub fn both(mode: Mode) -> Boundary {
        Boundary {
            low: Some(mode),
            high: Some(mode),
        }
    }

    pub fn is_periodic(self) -> bool {
        self.low == Some(Mode::Periodic)
    }

    /// Whether some read beyond an end depends on the field's values.
    pub fn has_images(self) -> bool {
        [self.low, self.high]
            .iter()
            .flatten()
            .any(|mode| !matches!(mode, Mode::Constant(_)))
    }

    /// What a read at `index` gives on an axis with the indices of `span`, or `None` if it is not possible.
    pub fn at(self, index: i64, span: Range<i64>) -> Option<Beyond> {
        if span.contains(&index) {
            return Some(Beyond::Point(index));
        }
        let mode = if index < span.start {
            self.low?
        } else {
            self.high?
        };
        let from_the_start = mode.at(index - span.start, span.end - span.start);
        Some(from_the_start.moved(span.start))
    }

    pub fn is_same_as(self, other: Boundary) -> bool {
        let same = |a: Option<Mode>, b: Option<Mode>| match (a, b) {
            (Some(a), Some(b)) => a.is_same_as(b),
            _ => a.is_none() && b.is_none(),
        };
        same(self.low, other.low) && same(self.high, other.high)
    }

    /// The boundary that serves the reads of both, unless they conflict.
    pub fn joined(self, other: Boundary) -> Option<Boundary> {
        let prefer = |a: Boundary, b: Boundary| Boundary {
            low: a.low.or(b.low),
            high: a.high.or(b.high),
        };
        let joined = prefer(self, other);
        joined.is_same_as(prefer(other, self)).then_some(joined)
    }
}
