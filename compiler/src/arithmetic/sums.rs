//! Orders the terms of a *stencil sum*: one of constant multiples of a single value, taken at several points.
//!
//! No other sum is regrouped. Its terms may differ widely in size, and then its author knows the best order.

use rustc_hash::FxHashMap;

use super::algebra::{Algebra, Multiple};
use super::families::{Distance, difference};
use crate::program::{Node, NodeId, Op};
use crate::region::{X, Y, Z};

/// A longer sum keeps its order.
pub const MAX_TERMS: usize = 128;

#[derive(Clone, Copy)]
struct Term {
    coefficient: f64,
    value: NodeId,
    at: Distance,
}

/// The points and the bits of the coefficients of sorted terms, seen from the first and with its sign.
type Outline = Vec<(Distance, u64)>;

#[derive(Default)]
pub struct StencilSums {
    /// For each family of values and each outline, the order of the first such sum, as indices into its sorted terms.
    /// Later sums take that order. So `a - 2*b + c` and its mirror image `c - 2*b + a` are computed once.
    orders: FxHashMap<(NodeId, Outline), Vec<usize>>,
}

impl StencilSums {
    /// `None` if it is no stencil sum. Unless it `is_signed`, the result may be its negation.
    pub fn write(
        &mut self,
        algebra: &mut Algebra,
        written: &[Multiple],
        is_signed: bool,
    ) -> Option<NodeId> {
        let family = algebra.families[written[0].value].family;
        let mut terms = Vec::with_capacity(written.len());
        for &Multiple { coefficient, value } in written {
            let member = algebra.families[value];
            // What is computed in place may be fused with the sum, or be a part of it that has other users.
            if member.family != family || matches!(algebra.graph[value], Node::Apply(..)) {
                return None;
            }
            terms.push(Term {
                coefficient,
                value,
                at: member.at?,
            });
        }
        let mut sorted = terms.clone();
        sorted.sort_by_key(|term| term.at);
        // A point that occurs twice may be meant to cancel.
        if sorted.windows(2).any(|pair| pair[0].at == pair[1].at) {
            return None;
        }

        if repeated_slices(&sorted).is_some() {
            turn_positive(&mut sorted, is_signed);
            return Some(by_slices(algebra, &sorted));
        }
        let order = self
            .orders
            .entry((family, outline(&sorted)))
            .or_insert_with(|| first_order(terms, &sorted));
        let mut ordered: Vec<Term> = order.iter().map(|&index| sorted[index]).collect();
        turn_positive(&mut ordered, is_signed);
        Some(in_a_row(algebra, &ordered))
    }
}

fn turn_positive(terms: &mut [Term], is_signed: bool) {
    if !is_signed && terms[0].coefficient < 0.0 {
        negate(terms);
    }
}

fn negate(terms: &mut [Term]) {
    for term in terms {
        term.coefficient = -term.coefficient;
    }
}

fn outline(sorted: &[Term]) -> Outline {
    let first = sorted[0];
    let mut outline = Vec::with_capacity(sorted.len());
    for term in sorted {
        let coefficient = term.coefficient * first.coefficient.signum();
        outline.push((difference(term.at, first.at), coefficient.to_bits()));
    }
    outline
}

fn is_unit(term: &Term) -> bool {
    term.coefficient.abs() == 1.0
}

/// The written order, except that `3*a - 4*b + c` starts with `c`, so that both products can be fused. That is done only
/// where no coefficient is smaller, since small terms are best added first.
fn first_order(mut terms: Vec<Term>, sorted: &[Term]) -> Vec<usize> {
    if let Some(unit) = terms.iter().position(is_unit)
        && unit >= 2
        && terms.iter().all(|term| term.coefficient.abs() >= 1.0)
    {
        terms[..=unit].rotate_right(1);
    }
    let index_of = |term: &Term| sorted.partition_point(|other| other.at < term.at);
    terms.iter().map(index_of).collect()
}

/// The planes of a box, or the rows of a plane, if two of them are the same sum. A register block then computes such
/// a slice once for all its points. With weights, each slice would cost a multiplication that cannot be fused.
fn repeated_slices(sorted: &[Term]) -> Option<Vec<&[Term]>> {
    if !sorted.iter().all(is_unit) {
        return None;
    }
    let first = sorted[0].at;
    let differs = |axis| sorted.iter().any(|term| term.at[axis] != first[axis]);
    let axis = [Z, Y].into_iter().find(|&axis| differs(axis))?;
    let slices: Vec<&[Term]> = sorted.chunk_by(|a, b| a.at[axis] == b.at[axis]).collect();

    let mut seen = Vec::new();
    for slice in slices.iter().filter(|slice| slice.len() > 1) {
        // A slice that is also moved along the rows would be in other lanes.
        let shape = (slice[0].at[X], outline(slice));
        if seen.contains(&shape) {
            return Some(slices);
        }
        seen.push(shape);
    }
    None
}

fn by_slices(algebra: &mut Algebra, sorted: &[Term]) -> NodeId {
    let Some(slices) = repeated_slices(sorted) else {
        return in_a_row(algebra, sorted);
    };
    let mut sums = Vec::new();
    for slice in slices {
        // All slices start with the sign of the first, so that opposite ones are the same sum too.
        let sign = slice[0].coefficient * sorted[0].coefficient;
        let mut slice = slice.to_vec();
        if sign < 0.0 {
            negate(&mut slice);
        }
        sums.push(Term {
            coefficient: sign,
            value: by_slices(algebra, &slice),
            at: slice[0].at,
        });
    }
    in_a_row(algebra, &sums)
}

/// From left to right.
fn in_a_row(algebra: &mut Algebra, terms: &[Term]) -> NodeId {
    let mut sum = algebra.times(terms[0].coefficient, terms[0].value);
    // Of two products only one can be fused. That must be the same one in every copy of the sum.
    if terms.len() > 1 && !is_unit(&terms[0]) && !is_unit(&terms[1]) {
        sum = algebra.add(Node::Hold(sum));
    }
    for term in &terms[1..] {
        let op = if term.coefficient < 0.0 {
            Op::Sub
        } else {
            Op::Add
        };
        let product = algebra.times(term.coefficient.abs(), term.value);
        sum = algebra.apply(op, &[sum, product]);
    }
    sum
}
