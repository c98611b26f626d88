//! The adjoint of an expression, as an expression over the points at which that was taken.

use super::rules::Partial;
use crate::program::{Graph, NodeId, Op, Precision};
use crate::region::{Axis, Region};

/// Past this many boxes, their hull stands for them.
const MAX_BOXES: usize = 48;
/// A constant between this and its reciprocal may wait until after a product. It costs little of the range of an f32.
const MODERATE: f64 = 65536.0;

/// `factor * value / divisor` where `gate` holds and within `support`, and else 0. Masks are applied as late as can be, since a
/// statement on just the right region needs none.
#[derive(Clone)]
pub struct Term {
    /// The program's precision can hold it.
    pub factor: f64,
    pub value: NodeId,
    /// Only on the way from one operation to the next. Whatever else takes a term needs [`Term::apply_divisor`] first.
    pub divisor: Option<NodeId>,
    pub gate: Option<NodeId>,
    /// Whether the gate already shuts where the adjoint is 0, which a slope that is not finite there needs.
    pub is_guarded: bool,
    /// Boxes, which may overlap, and reach beyond the grid.
    pub support: Vec<Region>,
    /// Whether `value` may be anything outside the support, which is then one box.
    pub is_bare: bool,
}

impl Term {
    pub fn on(region: Region, value: NodeId) -> Term {
        Term {
            factor: 1.0,
            value,
            divisor: None,
            gate: None,
            is_guarded: false,
            support: vec![region],
            is_bare: true,
        }
    }

    pub fn hull(&self) -> Region {
        self.support
            .iter()
            .fold(Region::EMPTY, |hull, own| hull.hull(own))
    }

    /// Makes it the adjoint of an operand.
    ///
    /// Constants wait in `factor`, so that the weights of a stencil cost one product each. That must not take a value
    /// out of range, so they wait for no slope that can be extreme.
    pub fn chain(&mut self, graph: &mut Graph, partial: Partial, precision: Precision) {
        self.gate = graph.both(self.gate, partial.gate);
        self.scale(graph, partial.factor, precision);
        if partial.times.is_none() && partial.over.is_none() {
            return;
        }
        if !self.is_guarded || !partial.is_plain {
            let matters = graph.with(Op::NotEqual, self.value, 0.0);
            self.gate = graph.both(self.gate, Some(matters));
        }
        // A slope that is not plain may be 0 because of an overflow, and the next one is then infinite.
        self.is_guarded = partial.is_plain;
        if !partial.is_plain || !is_moderate(self.factor) {
            self.apply_factor(graph);
        }
        let Some(mut slope) = partial.times else {
            self.apply_divisor(graph);
            self.divisor = partial.over;
            return self.apply_divisor(graph);
        };
        // The slope of a denominator grows with it, so their quotient is tame: that of `1 + exp(u)` is about 1.
        if let Some(divisor) = std::mem::replace(&mut self.divisor, partial.over) {
            slope = graph.apply(Op::Div, &[slope, divisor]);
        }
        self.value = graph.apply(Op::Mul, &[self.value, slope]);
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
            let root = factor.abs().sqrt();
            self.value = graph.scaled(root, self.value);
            self.factor *= root.copysign(factor);
        }
    }

    /// Leaves only its sign, which costs nothing.
    fn apply_factor(&mut self, graph: &mut Graph) {
        self.value = graph.scaled(self.factor.abs(), self.value);
        self.factor = self.factor.signum();
    }

    pub fn apply_divisor(&mut self, graph: &mut Graph) {
        if let Some(divisor) = self.divisor.take() {
            self.value = graph.apply(Op::Div, &[self.value, divisor]);
        }
    }

    /// The adjoint within the support.
    pub fn gated(&self, graph: &mut Graph) -> NodeId {
        let value = graph.only_where(self.gate, self.value);
        graph.scaled(self.factor, value)
    }
}

pub fn is_moderate(number: f64) -> bool {
    number == 0.0 || (1.0 / MODERATE..=MODERATE).contains(&number.abs())
}

/// Sorts into groups with equal keys, in the order in which those turn up.
fn grouped<T, K: PartialEq>(items: Vec<T>, key: impl Fn(&T) -> K) -> Vec<Vec<T>> {
    let mut groups: Vec<Vec<T>> = Vec::new();
    for item in items {
        match groups.iter_mut().find(|group| key(&group[0]) == key(&item)) {
            Some(group) => group.push(item),
            None => groups.push(vec![item]),
        }
    }
    groups
}

/// Values with equal weights are added first, as the two sides of a central difference are.
fn weighted_sum(graph: &mut Graph, terms: Vec<(f64, NodeId)>) -> (f64, NodeId) {
    let merged = grouped(terms, |&(_, value)| value)
        .into_iter()
        .map(|same| (same.iter().map(|own| own.0).sum(), same[0].1));
    let add = |alike: Vec<(f64, NodeId)>| {
        let (factor, first) = alike[0];
        let op = |own: f64| if own == factor { Op::Add } else { Op::Sub };
        (
            factor,
            alike[1..].iter().fold(first, |sum, &(own, value)| {
                graph.apply(op(own), &[sum, value])
            }),
        )
    };
    match &grouped(merged.collect(), |(factor, _): &(f64, _)| factor.abs())
        .into_iter()
        .map(add)
        .collect::<Vec<_>>()[..]
    {
        &[only] => only,
        sums => {
            let terms: Vec<_> = sums
                .iter()
                .map(|&(factor, value)| graph.scaled(factor, value))
                .collect();
            (1.0, graph.sum(terms))
        }
    }
}

fn add_box(boxes: &mut Vec<Region>, mut new: Region) {
    let joins = |a: &Region, b: &Region| {
        let mut differing =
            Axis::all().filter(|&axis| (a.lo[axis], a.hi[axis]) != (b.lo[axis], b.hi[axis]));
        let meet = |axis: Axis| a.lo[axis].max(b.lo[axis]) <= a.hi[axis].min(b.hi[axis]);
        a.contains(b)
            || b.contains(a)
            || differing.next().is_some_and(meet) && differing.next().is_none()
    };
    while let Some(at) = boxes
        .iter()
        .position(|own| boxes.len() >= MAX_BOXES || joins(own, &new))
    {
        new = new.hull(&boxes.remove(at));
    }
    boxes.push(new);
}

/// One sum for each mask among the terms.
pub fn by_mask(graph: &mut Graph, terms: Vec<Term>) -> Vec<Term> {
    let add = |same_mask| {
        let gates = grouped(same_mask, |term: &Term| term.gate).into_iter();
        let mut gates: Vec<_> = gates.map(|same_gate| joined(graph, same_gate)).collect();
        if gates.len() > 1 {
            for term in &mut gates {
                (term.value, term.gate, term.is_guarded) =
                    (graph.only_where(term.gate, term.value), None, false);
            }
        }
        joined(graph, gates)
    };
    grouped(terms, |term| term.is_bare.then(|| term.support[0]))
        .into_iter()
        .map(add)
        .collect()
}

/// The sum of one or more terms with the same gate and mask.
pub fn joined(graph: &mut Graph, terms: Vec<Term>) -> Term {
    let (factor, value) = weighted_sum(
        graph,
        terms.iter().map(|term| (term.factor, term.value)).collect(),
    );
    let mut support = Vec::new();
    terms
        .iter()
        .flat_map(|term| &term.support)
        .for_each(|&own| add_box(&mut support, own));
    Term {
        factor,
        value,
        support,
        is_guarded: terms.iter().all(|term| term.is_guarded),
        ..terms[0]
    }
}
