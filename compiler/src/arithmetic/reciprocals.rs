//! Lets several divisions by one value share its reciprocal, as those by the density in gas dynamics do.

use rustc_hash::{FxHashMap, FxHashSet};

use super::builder::Value;
use super::facts::Facts;
use super::families::{Families, Member};
use super::format::{significant_bits, two_to};
use crate::program::{Graph, Leaf, Node, NodeId, Op};

/// Fewer would save too little for the operations that keep the reciprocal in range.
const LEAST_DIVISIONS: usize = 3;

/// Sets `by_reciprocal`. Divisions that differ only by a shift are treated alike, so that they still give the same bits.
pub fn choose(graph: &Graph, families: &Families, facts: &mut [Facts]) {
    let mut divisions = Vec::new();
    // For each divisor, the distinct quotients.
    let mut quotients = FxHashMap::<Member, FxHashSet<Member>>::default();
    for (index, node) in graph.nodes().iter().enumerate() {
        if let Node::Apply(Op::Div, [numerator, divisor, ..]) = *node
            && facts[index].may_be_rewritten()
            && facts[divisor.index()].varies()
            && suits_as_numerator(graph[numerator])
        {
            let id = NodeId(index as u32);
            divisions.push(id);
            quotients
                .entry(families[divisor])
                .or_default()
                .insert(families[id]);
        }
    }
    let mut chosen = FxHashSet::default();
    for quotients in quotients.values() {
        if quotients.len() >= LEAST_DIVISIONS {
            chosen.extend(quotients.iter().map(|quotient| quotient.family));
        }
    }
    for id in divisions {
        facts[id.index()].by_reciprocal = chosen.contains(&families[id].family);
    }
}

/// Lowering can move the division of a constant off the divider without changing its bits. With a power of two, neither
/// does the reciprocal change them.
fn suits_as_numerator(node: Node) -> bool {
    match node {
        Node::Leaf(Leaf::Number(bits)) => significant_bits(f64::from_bits(bits)) == 1,
        _ => true,
    }
}

/// `a / b`, where all but the last two multiplications depend on `b` alone.
///
/// The reciprocal of one of the largest numbers is denormal, and would be flushed. So such a divisor is first scaled
/// down by a power of two, and then so is the quotient. For any other, `scale` is 1.
pub fn quotient<'a>(a: Value<'a>, b: Value<'a>) -> Value<'a> {
    let builder = b.builder;
    let format = builder.format;
    let largest_unscaled = two_to(format.bias - 2);
    // Infinity has the bits of the exponent set, and no others.
    let size = (b & f64::INFINITY).at_least(largest_unscaled);
    // Subtracting exponents gives `largest_unscaled / size`.
    let bits = format.precision.encode(1.0) + format.precision.encode(largest_unscaled);
    let scale = builder.bits(bits).with(Op::IntSub, size);
    let reciprocal = builder.number(1.0) / (b * scale);
    a * reciprocal * scale
}
