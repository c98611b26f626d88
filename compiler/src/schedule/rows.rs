//! The rows that expressions read, which decide where a crowded loop nest is cut in two.
//!
//! Each row is a stream. With too many, the rows that the next turn shares no longer stay in L1, the prefetchers lose
//! track, and a register block spills.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::flow::Segment;
use crate::program::{Leaf, Node, NodeId, Offset, Offsets};

#[derive(Clone, Copy)]
pub struct Limits {
    /// Statements are fused up to this many rows.
    fused: usize,
    /// An expression is cut only beyond this many, since its first part has to be stored and loaded again.
    in_one: usize,
    /// Each part of a cut must have this many rows fewer than the whole.
    relief: usize,
    /// Together they may have this many times its rows, and its operations.
    growth: (f64, f64),
}

impl Limits {
    pub const USUAL: Limits = Limits {
        fused: 24,
        in_one: 40,
        relief: 8,
        growth: (1.25, 1.1),
    };
    /// Small programs reach these.
    pub const FOR_TESTS: Limits = Limits {
        fused: 6,
        in_one: 4,
        relief: 1,
        growth: (2.0, 1.5),
    };
}

/// Keeps the pass linear. A larger expression is bound by its arithmetic.
const MOST_TERMS: usize = 512;

/// A field or a stored expression, and the offsets on the outer axes.
type Row = (NodeId, Offset, Offset);

/// A node at one offset.
struct Term {
    node: NodeId,
    offsets: Offsets,
    operands: Vec<usize>,
    /// An index into `Expansion::rows`.
    row: Option<usize>,
}

/// Expressions with their shifts pushed down to the loads. It is empty if they are too large.
#[derive(Default)]
pub struct Expansion {
    terms: Vec<Term>,
    roots: Vec<usize>,
    rows: FxHashMap<Row, usize>,
}

impl Expansion {
    pub fn of(segment: &Segment, roots: &[NodeId], stored: &FxHashSet<NodeId>) -> Expansion {
        let (mut all, mut known) = (Expansion::default(), FxHashMap::default());
        let mut term_of = |terms: &mut Vec<Term>, node: NodeId, offsets: Offsets| {
            *known.entry((node, offsets)).or_insert_with(|| {
                terms.push(Term {
                    node,
                    offsets,
                    operands: Vec::new(),
                    row: None,
                });
                terms.len() - 1
            })
        };
        all.roots = roots
            .iter()
            .map(|&root| term_of(&mut all.terms, root, Offsets::NONE))
            .collect();
        for index in 0..MOST_TERMS {
            let Some(&Term { node, offsets, .. }) = all.terms.get(index) else {
                return all;
            };
            let inner = match segment.graph[node] {
                own if stored.contains(&node) || matches!(own, Node::Leaf(Leaf::Read(_))) => {
                    let next = all.rows.len();
                    all.terms[index].row = Some(
                        *all.rows
                            .entry((node, offsets.0[0], offsets.0[1]))
                            .or_insert(next),
                    );
                    continue;
                }
                Node::Shift(_, by) => offsets.try_then(by).unwrap_or(by),
                _ => offsets,
            };
            let operands = segment.graph[node]
                .operands()
                .iter()
                .map(|&own| term_of(&mut all.terms, own, inner));
            all.terms[index].operands = operands.collect();
        }
        Expansion::default()
    }

    /// The rows and the terms of these expressions, if the term `cut` is loaded.
    fn size(&self, roots: &[usize], cut: Option<usize>) -> (usize, usize) {
        let (mut is_seen, mut is_read) =
            (vec![false; self.terms.len()], vec![false; self.rows.len()]);
        let mut open = roots.to_vec();
        while let Some(index) = open.pop() {
            if !std::mem::replace(&mut is_seen[index], true) && Some(index) != cut {
                self.terms[index].row.inspect(|&row| is_read[row] = true);
                open.extend(&self.terms[index].operands);
            }
        }
        let [rows, terms] =
            [is_read, is_seen].map(|marks| marks.into_iter().filter(|&mark| mark).count());
        (rows + usize::from(cut.is_some()), terms)
    }

    /// Of the nodes that `may_store` allows, the one that best halves a crowded nest.
    pub fn best_cut(&self, limits: Limits, may_store: impl Fn(NodeId) -> bool) -> Option<NodeId> {
        let rows = Some(self.rows.len()).filter(|&rows| rows > limits.in_one)?;
        let shifted: FxHashSet<_> = self
            .terms
            .iter()
            .filter(|term| term.offsets != Offsets::NONE)
            .map(|term| term.node)
            .collect();
        let rank = |(index, term): (usize, &Term)| {
            if term.row.is_some() || shifted.contains(&term.node) || !may_store(term.node) {
                return None;
            }
            let first =
                Some(self.size(&[index], None)).filter(|&(rows, _)| rows > limits.relief)?;
            let rest = self.size(&self.roots, Some(index));
            let pays = rest.0 + limits.relief <= rows
                && first.0 + limits.relief <= rows
                && (first.0 + rest.0) as f64 <= limits.growth.0 * rows as f64
                && (first.1 + rest.1) as f64 <= limits.growth.1 * self.terms.len() as f64;
            pays.then_some((first.0.max(rest.0), first.0 + rest.0, index))
        };
        self.terms
            .iter()
            .enumerate()
            .filter_map(rank)
            .min()
            .map(|(.., index)| self.terms[index].node)
    }
}

/// Those of the statements that are fused so far.
#[derive(Default)]
pub struct Rows(FxHashSet<Row>);

impl Rows {
    pub fn read_by(segment: &Segment, value: NodeId) -> Rows {
        Rows(
            Expansion::of(segment, &[value], &FxHashSet::default())
                .rows
                .into_keys()
                .collect(),
        )
    }

    /// Whether `other` would make too many, of which it shares less than half.
    pub fn is_crowded_by(&self, other: &Rows, limits: Limits) -> bool {
        let added = other.0.difference(&self.0).count();
        self.0.len() + added > limits.fused && 2 * added > other.0.len()
    }

    pub fn absorb(&mut self, other: Rows) {
        self.0.extend(other.0);
    }
}
