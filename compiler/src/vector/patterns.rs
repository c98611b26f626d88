//! Finds the steps of a body that are one expression at different offsets.
//!
//! A body has its shifts pushed down to the loads, so `diff(a * g, x)` has the steps `a[x+1] * g[x+1]` and
//! `a[x-1] * g[x-1]`. Both are the *pattern* `a * g`, placed at 1 and at -1. A pattern's origin is that of its first
//! operand that moves with the point.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::conversions::decoding_operations;
use super::shape::RowShape;
use crate::program::{ElementType, Offset, Offsets, Op};
use crate::region::{AXES, Axis, Point, X, by_axis};
use crate::schedule::{Body, Scalar, Schedule, Slot};

/// A deeper expression is not computed at other offsets than its own. This bounds the depth of lowering's recursion.
const MAX_MOVABLE_DEPTH: usize = 32;

/// A pattern at an offset from the point that is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Placed {
    /// An index into [`Patterns::all`].
    pub pattern: usize,
    /// 0 on the axes along which the pattern does not vary.
    pub at: Point,
}

impl Placed {
    pub fn with_x(self, x: i64) -> Placed {
        let [z, y, _] = self.at;
        Placed {
            pattern: self.pattern,
            at: [z, y, x],
        }
    }
}

pub(super) struct Pattern {
    /// The first step of the body that has it.
    pub step: usize,
    /// From its own origin.
    pub operands: SmallVec<[Placed; 4]>,
    pub varies: [bool; AXES],
    /// Whether it may be computed at points of the row where nothing needs it.
    pub is_movable: bool,
    /// The instructions that one more copy of it takes. An operand's are shared among its users.
    pub instructions: f64,
    /// Those of them that are loads.
    pub loads: f64,
    /// The steps on its longest path to a leaf.
    depth: usize,
}

pub(super) struct Patterns {
    /// Operands first.
    pub all: Vec<Pattern>,
    /// One for each step of the body.
    pub of_step: Vec<Placed>,
}

/// What makes two steps the same pattern.
#[derive(PartialEq, Eq, Hash)]
enum Identity {
    /// With only its fixed and scaled indices.
    Load(Slot, Offsets),
    Apply(Op, SmallVec<[Placed; 4]>),
    /// A step that is like no other.
    Alone(usize),
}

impl Patterns {
    pub fn of(body: &Body, schedule: &Schedule, shape: RowShape) -> Patterns {
        let stored: FxHashSet<Slot> = body.stores().collect();
        let mut patterns = Patterns {
            all: Vec::new(),
            of_step: Vec::with_capacity(body.steps.len()),
        };
        let mut known = FxHashMap::default();
        for (number, &step) in body.steps.iter().enumerate() {
            let mut pattern = Pattern::leaf(number);
            let mut origin = [0; AXES];
            let mut identity = Identity::Alone(number);
            match step {
                Scalar::Lookup {
                    buffer,
                    offsets,
                    steps,
                    ..
                } => {
                    pattern.load(offsets, schedule.buffers[buffer].axes, &mut [0; AXES]);
                    let steps: Vec<u32> = steps.into_iter().flatten().collect();
                    origin = patterns.add_operands(&mut pattern, &steps);
                    pattern.is_movable = false;
                }
                Scalar::Constant(_) | Scalar::Uniform(_) => {}
                Scalar::Coordinate { axis, .. } | Scalar::Index { axis, .. } => {
                    pattern.varies[axis] = true;
                }
                Scalar::Load { buffer, offsets } => {
                    let axes = schedule.buffers[buffer].axes;
                    let rest = pattern.load(offsets, axes, &mut origin);
                    pattern.instructions += match schedule.ghosts_of(buffer).element {
                        ElementType::F16 if shape.target.features().converts_f16 => 1.0,
                        element => decoding_operations(element, schedule.precision),
                    };
                    if stored.contains(&buffer) && !is_in_another_row(offsets) {
                        // The turn before may have changed a row that the kernel writes.
                        pattern.is_movable = false;
                    } else {
                        identity = Identity::Load(buffer, rest);
                    }
                }
                Scalar::Apply(op, operands) => {
                    origin = patterns.add_operands(&mut pattern, &operands[..op.arity()]);
                    // Lanes outside the box hold anything, and would often take a patch's slow path.
                    pattern.is_movable &= !matches!(op, Op::Patch(_));
                    identity = Identity::Apply(op, pattern.operands.clone());
                }
                Scalar::Store { value, .. } | Scalar::Reduce { value, .. } => {
                    origin = patterns.add_operands(&mut pattern, &[value]);
                    pattern.is_movable = false;
                }
            }
            let index = *known.entry(identity).or_insert(patterns.all.len());
            if index == patterns.all.len() {
                patterns.all.push(pattern);
            }
            patterns.of_step.push(Placed {
                pattern: index,
                at: origin,
            });
        }
        patterns.count_instructions();
        patterns
    }

    /// The same pattern, further on by `by`.
    pub fn moved(&self, placed: Placed, by: Point) -> Placed {
        let varies = self.all[placed.pattern].varies;
        Placed {
            pattern: placed.pattern,
            at: by_axis(|axis| (placed.at[axis] + by[axis]) * i64::from(varies[axis])),
        }
    }

    /// Gives the pattern these steps as its operands, and returns its origin.
    fn add_operands(&self, pattern: &mut Pattern, steps: &[u32]) -> Point {
        let mut origin = [0; AXES];
        for &step in steps {
            let placed = self.of_step[step as usize];
            for axis in Axis::all() {
                if self.all[placed.pattern].varies[axis] && !pattern.varies[axis] {
                    pattern.varies[axis] = true;
                    origin[axis] = placed.at[axis];
                }
            }
        }
        for &step in steps {
            let placed = self.moved(self.of_step[step as usize], origin.map(|at| -at));
            let operand = &self.all[placed.pattern];
            pattern.operands.push(placed);
            pattern.depth = pattern.depth.max(operand.depth + 1);
            pattern.is_movable &= operand.is_movable && pattern.depth <= MAX_MOVABLE_DEPTH;
        }
        origin
    }

    fn count_instructions(&mut self) {
        let mut users = vec![0.0; self.all.len()];
        for pattern in &self.all {
            for operand in &pattern.operands {
                users[operand.pattern] += 1.0;
            }
        }
        for index in 0..self.all.len() {
            // What does not vary along the row is computed once for it.
            if !self.all[index].varies[X] {
                self.all[index].instructions = 0.0;
                continue;
            }
            // So far a load has counted those that convert it.
            let mut instructions = 1.0 + self.all[index].instructions;
            let mut loads = f64::from(self.all[index].operands.is_empty());
            for operand in &self.all[index].operands {
                instructions += self.all[operand.pattern].instructions / users[operand.pattern];
                loads += self.all[operand.pattern].loads / users[operand.pattern];
            }
            self.all[index].instructions = instructions;
            self.all[index].loads = loads;
        }
    }
}

/// Only an ordered block reads other rows of a buffer that it writes, and those are in other planes than its own.
fn is_in_another_row(offsets: Offsets) -> bool {
    matches!(offsets.0, [Offset::By(z), Offset::By(y), _] if z != 0 || y != 0)
}

impl Pattern {
    fn leaf(step: usize) -> Pattern {
        Pattern {
            step,
            operands: SmallVec::new(),
            varies: [false; AXES],
            is_movable: true,
            instructions: 0.0,
            loads: 0.0,
            depth: 1,
        }
    }

    /// Makes it a load from a buffer over `axes`. The shifts go to `origin`, and the rest of the offsets is returned.
    fn load(&mut self, mut offsets: Offsets, axes: [bool; AXES], origin: &mut Point) -> Offsets {
        for axis in Axis::all().filter(|&axis| axes[axis]) {
            match offsets.0[axis] {
                Offset::By(by) => {
                    self.varies[axis] = true;
                    origin[axis] = by.into();
                    offsets.0[axis] = Offset::By(0);
                }
                Offset::Scaled(_) => {
                    self.varies[axis] = true;
                    // A gather relies on where its vector starts.
                    self.is_movable &= axis != X;
                }
                Offset::At(_) => {}
            }
        }
        offsets
    }

    pub fn is_load(&self) -> bool {
        self.operands.is_empty()
    }
}
