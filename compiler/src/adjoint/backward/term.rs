//! The adjoint of a node, as an expression over the points at which the node was evaluated.
//!
//! Its constant factor, its condition and its mask are kept apart and applied as late as can be. For
//! `v = 0.25 * (u[x-1] + u[x+1])`, both reads of `u` get a term with the factor 0.25. Those are added first and then
//! multiplied once, as in the forward stencil.

use crate::adjoint::builder::index_box::IndexBox;
use crate::adjoint::calculus::rules::{Partial, is_moderate};
use crate::program::{Graph, Layers, NodeId, Op, Precision};
use crate::region::{Axis, Point, Region, by_axis};

/// Past this many boxes, their hull stands for them.
const MAX_BOXES: usize = 48;

/// `factor * value / divisor` where `condition` holds and within `support`, and else 0.
#[derive(Clone)]
pub struct AdjointTerm {
    /// The program's precision can hold it.
    pub factor: f64,
    pub value: NodeId,
    /// Set only between one operation and the next. Any other use needs [`AdjointTerm::apply_divisor`] first.
    pub divisor: Option<NodeId>,
    /// `None` holds everywhere.
    pub condition: Option<NodeId>,
    /// Whether the condition already fails where the adjoint is 0, so that an infinite partial there makes no NaN.
    pub is_guarded: bool,
    /// Boxes, which may overlap, and reach beyond the grid.
    pub support: Vec<Region>,
    /// Whether `value` may be anything outside the support, which is then one box. A statement on just that box needs
    /// no mask.
    pub is_unmasked: bool,
    /// The same for all terms of one expression. `value` may be anything in other layers.
    pub layers: Layers,
}

/// A part of an adjoint, moved to where a field can hold it.
pub struct MovedPart {
    /// After the move.
    pub indices: IndexBox,
    pub moved_by: Point,
    pub value: NodeId,
}

impl MovedPart {
    pub fn original_region(&self) -> Region {
        self.indices.region.shifted(self.moved_by.map(|by| -by))
    }
}

impl AdjointTerm {
    /// `value` on a box, and 0 elsewhere.
    pub fn on(IndexBox { region, layers }: IndexBox, value: NodeId) -> AdjointTerm {
        AdjointTerm {
            factor: 1.0,
            value,
            divisor: None,
            condition: None,
            is_guarded: false,
            support: vec![region],
            is_unmasked: true,
            layers,
        }
    }

    pub fn hull(&self) -> Region {
        self.support
            .iter()
            .fold(Region::EMPTY, |hull, region| hull.hull(region))
    }

    /// Cuts the support, which may reach beyond a field of this span, into parts that do not overlap. Each is moved
    /// just far enough to lie on the field: with 10 points, `-1..10` gives `-1..0` moved by 1, and `0..10`.
    pub fn parts_within(&self, graph: &mut Graph, span: Region) -> Vec<MovedPart> {
        let size = span.extent();
        let hull = self.hull();
        let value = self.within_support(graph);
        // Space is tiled with copies of the field. These are the numbers of those that the hull meets.
        let [planes, rows, columns] = by_axis(|axis| {
            let copy_of = |index: i64| (index - span.lo[axis]).div_euclid(size[axis]);
            copy_of(hull.lo[axis])..=copy_of(hull.hi[axis] - 1)
        });
        let mut parts = Vec::new();
        for plane in planes {
            for row in rows.clone() {
                for column in columns.clone() {
                    let origin = by_axis(|axis| [plane, row, column][axis] * size[axis]);
                    let region = span.shifted(origin).intersect(&hull);
                    if self
                        .support
                        .iter()
                        .all(|other| other.intersect(&region).is_empty())
                    {
                        continue;
                    }
                    let moved_by = by_axis(|axis| {
                        (span.lo[axis] - region.lo[axis]).max(0)
                            - (region.hi[axis] - span.hi[axis]).max(0)
                    });
                    parts.push(MovedPart {
                        indices: IndexBox::new(region.shifted(moved_by), self.layers),
                        moved_by,
                        value: graph.shifted_by(value, moved_by.map(|by| -by)),
                    });
                }
            }
        }
        parts
    }

    /// Multiplies by a partial, which makes it the adjoint of an operand.
    ///
    /// Putting off `factor` must not take `value` out of range, so it is applied before any partial that can be
    /// extreme.
    pub fn chain(&mut self, graph: &mut Graph, partial: Partial, precision: Precision) {
        self.condition = graph.both(self.condition, partial.condition);
        self.scale(graph, partial.factor, precision);
        if partial.is_constant() {
            return;
        }
        if !self.is_guarded || !partial.is_tame {
            let guard = graph.is_nonzero(self.value);
            self.condition = graph.both(self.condition, Some(guard));
        }
        // A partial that is not tame may be 0 because of an overflow, and the next one is then infinite.
        self.is_guarded = partial.is_tame;
        if !partial.is_tame || !is_moderate(self.factor) {
            self.apply_factor(graph);
        }
        match partial.numerator {
            Some(mut numerator) => {
                // The derivative of a denominator grows with it, so their quotient is moderate. In `1 / (1 + exp(u))`
                // the divisor is `1 + exp(u)`, this numerator is `exp(u)`, and the quotient is about 1.
                if let Some(divisor) = self.divisor {
                    numerator = graph.apply(Op::Div, &[numerator, divisor]);
                }
                self.value = graph.apply(Op::Mul, &[self.value, numerator]);
                self.divisor = partial.denominator;
            }
            None => {
                self.apply_divisor(graph);
                self.divisor = partial.denominator;
                self.apply_divisor(graph);
            }
        }
    }

    fn scale(&mut self, graph: &mut Graph, factor: f64, precision: Precision) {
        let fits = |number: f64| match precision {
            Precision::F32 => (number as f32).is_normal(),
            Precision::F64 => number.is_normal(),
        };
        if factor == 0.0 || self.factor == 0.0 || fits(self.factor * factor) {
            self.factor *= factor;
            return;
        }
        self.apply_factor(graph);
        if fits(factor) {
            self.factor *= factor;
        } else {
            // Two products with its root stay in range.
            let root = factor.abs().sqrt();
            self.value = graph.scaled(root, self.value);
            self.factor *= root.copysign(factor);
        }
    }

    /// Leaves only the factor's sign, which costs nothing.
    fn apply_factor(&mut self, graph: &mut Graph) {
        self.value = graph.scaled(self.factor.abs(), self.value);
        self.factor = self.factor.signum();
    }

    pub fn apply_divisor(&mut self, graph: &mut Graph) {
        if let Some(divisor) = self.divisor.take() {
            self.value = graph.apply(Op::Div, &[self.value, divisor]);
        }
    }

    fn apply_condition(&mut self, graph: &mut Graph) {
        self.value = graph.only_where(self.condition.take(), self.value);
        self.is_guarded = false;
    }

    /// The adjoint as one node, which is right within the support.
    pub fn within_support(&self, graph: &mut Graph) -> NodeId {
        let value = graph.only_where(self.condition, self.value);
        graph.scaled(self.factor, value)
    }
}

/// Adds the terms that need the same mask. Gives one sum for each mask, and one for those that need none.
pub fn sums_by_mask(graph: &mut Graph, terms: Vec<AdjointTerm>) -> Vec<AdjointTerm> {
    let mut sums = Vec::new();
    for same_mask in grouped(terms, |term| term.is_unmasked.then(|| term.support[0])) {
        let mut by_condition = Vec::new();
        for same_condition in grouped(same_mask, |term| term.condition) {
            by_condition.push(sum_of(graph, &same_condition));
        }
        if by_condition.len() > 1 {
            for term in &mut by_condition {
                term.apply_condition(graph);
            }
        }
        sums.push(sum_of(graph, &by_condition));
    }
    sums
}

/// The sum of one or more terms with the same condition and mask.
pub fn sum_of(graph: &mut Graph, terms: &[AdjointTerm]) -> AdjointTerm {
    let mut weighted = Vec::new();
    let mut support = Vec::new();
    for term in terms {
        weighted.push(Weighted {
            factor: term.factor,
            value: term.value,
        });
        for &region in &term.support {
            add_box(&mut support, region);
        }
    }
    let Weighted { factor, value } = weighted_sum(graph, weighted);
    AdjointTerm {
        factor,
        value,
        support,
        is_guarded: terms.iter().all(|term| term.is_guarded),
        ..terms[0]
    }
}

#[derive(Clone, Copy)]
struct Weighted {
    factor: f64,
    value: NodeId,
}

/// Takes one product for each magnitude among the factors: `2a - 3b + a + c` becomes `3(a - b) + c`.
fn weighted_sum(graph: &mut Graph, terms: Vec<Weighted>) -> Weighted {
    let mut distinct = Vec::new();
    for same_value in grouped(terms, |term| term.value) {
        distinct.push(Weighted {
            factor: same_value.iter().map(|term| term.factor).sum(),
            value: same_value[0].value,
        });
    }
    let mut sums = Vec::new();
    for same_magnitude in grouped(distinct, |term| term.factor.abs()) {
        let mut sum = same_magnitude[0];
        for term in &same_magnitude[1..] {
            let op = if term.factor == sum.factor {
                Op::Add
            } else {
                Op::Sub
            };
            sum.value = graph.apply(op, &[sum.value, term.value]);
        }
        sums.push(sum);
    }
    if let [only] = sums[..] {
        return only;
    }
    let products: Vec<_> = sums
        .iter()
        .map(|sum| graph.scaled(sum.factor, sum.value))
        .collect();
    Weighted {
        factor: 1.0,
        value: graph.sum(&products),
    }
}

/// Sorts into groups with equal keys, in the order in which those turn up.
pub fn grouped<T, K: PartialEq>(items: Vec<T>, key: impl Fn(&T) -> K) -> Vec<Vec<T>> {
    let mut groups: Vec<Vec<T>> = Vec::new();
    for item in items {
        match groups.iter_mut().find(|group| key(&group[0]) == key(&item)) {
            Some(group) => group.push(item),
            None => groups.push(vec![item]),
        }
    }
    groups
}

fn add_box(boxes: &mut Vec<Region>, mut new: Region) {
    while let Some(position) = boxes
        .iter()
        .position(|old| boxes.len() >= MAX_BOXES || is_union_a_box(old, &new))
    {
        new = new.hull(&boxes.remove(position));
    }
    boxes.push(new);
}

fn is_union_a_box(a: &Region, b: &Region) -> bool {
    if a.contains(b) || b.contains(a) {
        return true;
    }
    let mut differing =
        Axis::all().filter(|&axis| a.lo[axis] != b.lo[axis] || a.hi[axis] != b.hi[axis]);
    match (differing.next(), differing.next()) {
        (Some(axis), None) => a.lo[axis].max(b.lo[axis]) <= a.hi[axis].min(b.hi[axis]),
        _ => false,
    }
}
