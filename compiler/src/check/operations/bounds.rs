//! Bounds the values of an expression on a region, by interval arithmetic.
//!
//! Where `x` runs from 1 to 8, `x - 1` lies in `[0, 7]`, so `x - 1 < 8` is always true. A condition is a number here,
//! 1 for true and 0 for false. Beside the value it follows the *distance* from one coordinate: whatever `v` is,
//! `x - clamp(v, -2, 2)` is at most 2 from `x`.
//!
//! The bounds hold for what is computed as written, with every rounding.

use rustc_hash::FxHashMap;

use crate::check::draft::ProgramDraft;
use crate::check::errors::limits::with_stack;
use crate::program::{
    Distribution, ElementType, Field, Function, Layers, Leaf, Node, NodeId, Offset, Op, StartKind,
};
use crate::region::{Axis, Region};

/// No more nodes than this are examined for one answer.
const MAX_VISITS: usize = 1000;
/// No count of steps, passes or points is larger.
const MAX_COUNT: f64 = (1u64 << 53) as f64;
/// Far more than the functions are ever off, relative to 1.
const FUNCTION_ERROR: f64 = 1e-5;

/// Both ends are included, and may be infinite.
#[derive(Clone, Copy, Debug)]
pub struct Interval {
    pub least: f64,
    pub most: f64,
}

impl Interval {
    const ALL: Interval = Interval {
        least: f64::NEG_INFINITY,
        most: f64::INFINITY,
    };

    /// An end that is NaN stays open.
    fn between(least: f64, most: f64) -> Interval {
        Interval {
            least: least.max(f64::NEG_INFINITY),
            most: most.min(f64::INFINITY),
        }
    }

    fn round(values: impl IntoIterator<Item = f64>) -> Interval {
        let mut hull = Interval::between(f64::INFINITY, f64::NEG_INFINITY);
        for value in values {
            hull = hull.hull(Interval::between(value, value));
        }
        hull
    }

    pub fn is_finite(self) -> bool {
        self.least.is_finite() && self.most.is_finite()
    }

    fn plus(self, other: Interval) -> Interval {
        Interval::between(self.least + other.least, self.most + other.most)
    }

    fn negated(self) -> Interval {
        Interval::between(-self.most, -self.least)
    }

    fn hull(self, other: Interval) -> Interval {
        Interval::between(self.least.min(other.least), self.most.max(other.most))
    }

    fn intersect(self, other: Interval) -> Interval {
        Interval::between(self.least.max(other.least), self.most.min(other.most))
    }

    /// `rising` never falls as one of its arguments grows.
    fn with(self, other: Interval, rising: impl Fn(f64, f64) -> f64) -> Interval {
        Interval::between(
            rising(self.least, other.least),
            rising(self.most, other.most),
        )
    }

    /// For a product or a quotient, whose extremes are at the corners.
    fn at_corners(self, other: Interval, op: Op) -> Interval {
        let pairs = [
            [self.least, other.least],
            [self.least, other.most],
            [self.most, other.least],
            [self.most, other.most],
        ];
        Interval::round(pairs.map(|pair| op.apply(&pair)))
    }

    fn with_whole_ends(self) -> Interval {
        Interval::between(self.least.floor(), self.most.ceil())
    }

    fn with_f32_ends(self) -> Interval {
        let mut least = self.least as f32;
        if f64::from(least) > self.least {
            least = least.next_down();
        }
        let mut most = self.most as f32;
        if f64::from(most) < self.most {
            most = most.next_up();
        }
        Interval::between(least.into(), most.into())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// Unless it is NaN.
    pub value: Interval,
    /// The value minus the coordinate. Its ends are whole, so rounding the value cannot pass them.
    pub distance: Interval,
    /// It is never a fraction.
    pub is_whole: bool,
    pub may_be_nan: bool,
}

impl Bounds {
    const UNKNOWN: Bounds = Bounds {
        value: Interval::ALL,
        distance: Interval::ALL,
        is_whole: false,
        may_be_nan: true,
    };

    fn of_numbers(values: &[f64]) -> Bounds {
        Bounds {
            value: Interval::round(values.iter().copied()),
            distance: Interval::ALL,
            is_whole: values.iter().all(|value| value.fract() == 0.0),
            may_be_nan: values.iter().any(|value| value.is_nan()),
        }
    }

    fn of_condition(is_always_true: bool, is_ever_true: bool) -> Bounds {
        Bounds::of_numbers(&[is_always_true.into(), is_ever_true.into()])
    }

    fn of_field(field: &Field) -> Bounds {
        match (&field.start_kind, field.element) {
            (StartKind::Listed(values), _) => Bounds::of_numbers(values),
            (_, ElementType::U8) => Bounds::of_numbers(&[0.0, u8::MAX.into()]),
            (_, ElementType::I16) => Bounds::of_numbers(&[i16::MIN.into(), i16::MAX.into()]),
            _ => Bounds::UNKNOWN,
        }
    }

    fn is_always_true(self) -> bool {
        self.value.least > 0.0
    }

    fn is_ever_true(self) -> bool {
        self.value.most != 0.0
    }

    /// What a condition always is, if that is known.
    pub fn truth(self) -> Option<bool> {
        (self.is_always_true() == self.is_ever_true()).then_some(self.is_always_true())
    }
}

/// The distance is from the coordinate along `axis`.
pub fn bounds_of(
    draft: &ProgramDraft,
    id: NodeId,
    region: Region,
    layers: Layers,
    axis: Option<Axis>,
) -> Bounds {
    let mut search = BoundsSearch {
        draft,
        layers,
        axis,
        found: FxHashMap::default(),
        visits: 0,
    };
    search.bounds(id, region)
}

struct BoundsSearch<'d> {
    draft: &'d ProgramDraft,
    layers: Layers,
    axis: Option<Axis>,
    found: FxHashMap<(NodeId, Region), Bounds>,
    visits: usize,
}

impl BoundsSearch<'_> {
    fn bounds(&mut self, id: NodeId, region: Region) -> Bounds {
        if let Some(&known) = self.found.get(&(id, region)) {
            return known;
        }
        self.visits += 1;
        let mut bounds = if self.visits > MAX_VISITS {
            Bounds::UNKNOWN
        } else {
            with_stack(|| self.of_node(id, region))
        };
        if self.draft.computes_in_f32() {
            bounds.value = bounds.value.with_f32_ends();
        }
        if let Some(axis) = self.axis {
            let coordinates = coordinates_of(&region, axis).value;
            let from_value = bounds.value.plus(coordinates.negated());
            bounds.distance = bounds.distance.intersect(from_value).with_whole_ends();
        }
        self.found.insert((id, region), bounds);
        bounds
    }

    fn of_node(&mut self, id: NodeId, region: Region) -> Bounds {
        match self.draft.terms.node(id) {
            Node::Leaf(leaf) => self.of_leaf(id, leaf, &region),
            Node::Hold(operand) | Node::Lookup(_, [operand, ..]) => self.bounds(operand, region),
            Node::Shift(operand, offsets) => {
                let mut bounds = self.bounds(operand, offsets.reach(&region));
                bounds.distance = match self.axis.map(|axis| offsets.0[axis]) {
                    Some(Offset::By(by)) => bounds.distance.plus(Interval::round([by.into()])),
                    _ => Interval::ALL,
                };
                bounds
            }
            Node::Apply(Op::Select, [condition, yes, no, _]) => {
                let truth = self.bounds(condition, region).truth();
                let yes = self.bounds(yes, region);
                let no = self.bounds(no, region);
                match truth {
                    Some(true) => yes,
                    Some(false) => no,
                    None => joined(yes, no, Interval::hull),
                }
            }
            Node::Apply(op, [a, b, ..]) => {
                let a = self.bounds(a, region);
                let b = if op.arity() > 1 {
                    self.bounds(b, region)
                } else {
                    a
                };
                if op.is_comparison() || matches!(op, Op::And | Op::Or | Op::Xor) {
                    condition_bounds(op, a, b)
                } else {
                    arithmetic_bounds(op, a, b)
                }
            }
        }
    }

    fn of_leaf(&self, id: NodeId, leaf: Leaf, region: &Region) -> Bounds {
        match leaf {
            Leaf::Number(bits) => Bounds::of_numbers(&[f64::from_bits(bits)]),
            Leaf::Bits(bits) => Bounds::of_condition(bits != 0, bits != 0),
            Leaf::Coordinate(axis) => {
                let mut bounds = coordinates_of(region, axis);
                if self.axis == Some(axis) {
                    bounds.distance = Interval::round([0.0]);
                }
                bounds
            }
            Leaf::DataCoordinate(axis) => {
                let indices = self
                    .layers
                    .range(axis)
                    .map_or(0..axis.size, |range| range.indices());
                Bounds::of_numbers(&[indices.start.into(), (indices.end - 1).into()])
            }
            Leaf::Time | Leaf::PointIndex => Bounds::of_numbers(&[0.0, MAX_COUNT]),
            Leaf::Result(_) if self.draft.terms.summary(id).has_counter => {
                Bounds::of_numbers(&[-MAX_COUNT, MAX_COUNT])
            }
            Leaf::Random(_) | Leaf::Noise(Distribution::Uniform, ..) => Bounds {
                is_whole: false,
                ..Bounds::of_numbers(&[0.0, 1.0])
            },
            Leaf::Read(version) => Bounds::of_field(self.draft.field_of(version)),
            _ => Bounds::UNKNOWN,
        }
    }
}

fn coordinates_of(region: &Region, axis: Axis) -> Bounds {
    Bounds::of_numbers(&[region.lo[axis] as f64, (region.hi[axis] - 1) as f64])
}

/// Of a value that is one of two.
fn joined(a: Bounds, b: Bounds, join: impl Fn(Interval, Interval) -> Interval) -> Bounds {
    Bounds {
        value: join(a.value, b.value),
        distance: join(a.distance, b.distance),
        is_whole: a.is_whole && b.is_whole,
        may_be_nan: a.may_be_nan || b.may_be_nan,
    }
}

fn condition_bounds(op: Op, a: Bounds, b: Bounds) -> Bounds {
    let are_numbers = !a.may_be_nan && !b.may_be_nan;
    let left = a.value;
    let right = b.value;
    let are_always_equal = are_numbers && left.least == right.most && left.most == right.least;
    let overlap = left.least <= right.most && right.least <= left.most;
    let (is_always_true, is_ever_true) = match op {
        Op::Less => (
            are_numbers && left.most < right.least,
            left.least < right.most,
        ),
        Op::LessEqual => (
            are_numbers && left.most <= right.least,
            left.least <= right.most,
        ),
        Op::Equal => (are_always_equal, overlap),
        Op::NotEqual => (!overlap, !are_always_equal),
        Op::And => (
            a.is_always_true() && b.is_always_true(),
            a.is_ever_true() && b.is_ever_true(),
        ),
        Op::Or => (
            a.is_always_true() || b.is_always_true(),
            a.is_ever_true() || b.is_ever_true(),
        ),
        _ => match (a.truth(), b.truth()) {
            (Some(a), Some(b)) => (a != b, a != b),
            _ => (false, true),
        },
    };
    Bounds::of_condition(is_always_true, is_ever_true)
}

/// With one operand, both are that.
fn arithmetic_bounds(op: Op, a: Bounds, b: Bounds) -> Bounds {
    let is_finite = |bounds: Bounds| !bounds.may_be_nan && bounds.value.is_finite();
    let mut result = Bounds {
        value: Interval::ALL,
        distance: Interval::ALL,
        is_whole: a.is_whole && b.is_whole,
        may_be_nan: !is_finite(a) || !is_finite(b),
    };
    let Interval { least, most } = a.value;
    match op {
        Op::Call(Function::Min) => return joined(a, b, |a, b| a.with(b, f64::min)),
        Op::Call(Function::Max) => return joined(a, b, |a, b| a.with(b, f64::max)),
        Op::Neg => result.value = a.value.negated(),
        Op::Abs => result.value = Interval::between(least.max(-most).max(0.0), most.max(-least)),
        Op::Add => {
            result.value = a.value.plus(b.value);
            result.distance = a.distance.plus(b.value).intersect(b.distance.plus(a.value));
        }
        Op::Sub => {
            result.value = a.value.plus(b.value.negated());
            result.distance = a.distance.plus(b.value.negated());
        }
        Op::Mul => result.value = a.value.at_corners(b.value, op),
        Op::Div if b.value.least > 0.0 || b.value.most < 0.0 => {
            result.value = a.value.at_corners(b.value, op);
            result.is_whole = false;
        }
        Op::Floor | Op::Call(Function::Ceil | Function::Round | Function::Sign) => {
            result.value = Interval::between(op.apply(&[least]), op.apply(&[most]));
            result.is_whole = true;
            if op != Op::Call(Function::Sign) {
                result.distance = a.distance;
            }
        }
        Op::Call(Function::Modulo) if b.value.least > 0.0 => {
            // Just below 0, a fraction may be rounded up to the divisor.
            let gap = if result.is_whole { 1.0 } else { 0.0 };
            result.value = Interval::between(0.0, b.value.most - gap);
        }
        Op::Call(Function::Sin | Function::Cos | Function::Tanh | Function::Erf) => {
            result.value = Interval::between(-1.0 - FUNCTION_ERROR, 1.0 + FUNCTION_ERROR);
            result.is_whole = false;
        }
        _ => return Bounds::UNKNOWN,
    }
    result
}
