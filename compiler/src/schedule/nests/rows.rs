//! The rows that expressions read, which decide where a crowded loop nest is cut in two.
//!
//! Each row is a stream. With too many, the rows that the next turn shares no longer stay in L1, the prefetchers lose
//! track, and a register block spills.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::flow::Segment;
use crate::program::{Leaf, Node, NodeId, Offset, Offsets};
use crate::region::{Y, Z};
use crate::schedule::policy::RowLimits;

/// Keeps the pass linear. A larger expression is bound by its arithmetic.
const MOST_TERMS: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct LoadedRow {
    /// A read of a field, or a stored expression.
    source: NodeId,
    z: Offset,
    y: Offset,
}

/// A node at one offset.
struct ShiftedNode {
    node: NodeId,
    offsets: Offsets,
    /// Indices into `Expansion::terms`. A load has none.
    operands: Vec<usize>,
    /// For a load, the number of its row.
    row: Option<usize>,
}

/// Expressions with their shifts pushed down to the loads. It is empty if they are too large.
#[derive(Default)]
pub struct Expansion {
    terms: Vec<ShiftedNode>,
    /// The index into `terms` of each node at each offset.
    term_indices: FxHashMap<(NodeId, Offsets), usize>,
    /// The term of each expression.
    roots: Vec<usize>,
    /// The number of each row that is loaded.
    rows: FxHashMap<LoadedRow, usize>,
}

/// Of one part of a cut.
struct PartSize {
    rows: usize,
    terms: usize,
}

impl Expansion {
    /// The nodes in `stored` are loaded, as fields are.
    pub fn of(segment: &Segment, roots: &[NodeId], stored: &FxHashSet<NodeId>) -> Expansion {
        let mut expansion = Expansion::default();
        for &root in roots {
            let term = expansion.term_for(root, Offsets::NONE);
            expansion.roots.push(term);
        }
        // The list is its own queue: expanding a term appends its operands.
        for index in 0..MOST_TERMS {
            if index == expansion.terms.len() {
                return expansion;
            }
            expansion.expand(index, segment, stored);
        }
        Expansion::default()
    }

    fn term_for(&mut self, node: NodeId, offsets: Offsets) -> usize {
        *self.term_indices.entry((node, offsets)).or_insert_with(|| {
            self.terms.push(ShiftedNode {
                node,
                offsets,
                operands: Vec::new(),
                row: None,
            });
            self.terms.len() - 1
        })
    }

    /// Gives a term its row if it is a load, and its operands if not.
    fn expand(&mut self, index: usize, segment: &Segment, stored: &FxHashSet<NodeId>) {
        let ShiftedNode { node, offsets, .. } = self.terms[index];
        if stored.contains(&node) || matches!(segment.graph[node], Node::Leaf(Leaf::Read(_))) {
            let row = LoadedRow {
                source: node,
                z: offsets.0[Z],
                y: offsets.0[Y],
            };
            let next = self.rows.len();
            self.terms[index].row = Some(*self.rows.entry(row).or_insert(next));
            return;
        }
        let inner = match segment.graph[node] {
            Node::Shift(_, by) => offsets.try_then(by).unwrap_or(by),
            _ => offsets,
        };
        for &operand in segment.graph[node].operands() {
            let term = self.term_for(operand, inner);
            self.terms[index].operands.push(term);
        }
    }

    /// Of the terms below `roots`, if the term `cut` is loaded and not computed.
    fn size(&self, roots: &[usize], cut: Option<usize>) -> PartSize {
        let mut size = PartSize {
            rows: usize::from(cut.is_some()),
            terms: 0,
        };
        let mut is_seen = vec![false; self.terms.len()];
        let mut is_read = vec![false; self.rows.len()];
        let mut pending = roots.to_vec();
        while let Some(index) = pending.pop() {
            if is_seen[index] {
                continue;
            }
            is_seen[index] = true;
            size.terms += 1;
            if Some(index) == cut {
                continue;
            }
            if let Some(row) = self.terms[index].row {
                size.rows += usize::from(!is_read[row]);
                is_read[row] = true;
            }
            pending.extend(&self.terms[index].operands);
        }
        size
    }

    /// Of the nodes that `may_store` allows, the one that best halves a crowded nest. `None` if no cut pays.
    pub fn best_cut(
        &self,
        limits: &RowLimits,
        may_store: impl Fn(NodeId) -> bool,
    ) -> Option<NodeId> {
        if self.rows.len() <= limits.uncut {
            return None;
        }
        let mut shifted = FxHashSet::default();
        for term in &self.terms {
            if term.offsets != Offsets::NONE {
                shifted.insert(term.node);
            }
        }
        let mut cuts = Vec::new();
        for (index, term) in self.terms.iter().enumerate() {
            if term.row.is_some() || shifted.contains(&term.node) || !may_store(term.node) {
                continue;
            }
            let first = self.size(&[index], None);
            if first.rows <= limits.relief {
                continue;
            }
            let rest = self.size(&self.roots, Some(index));
            if self.cut_pays(&first, &rest, limits) {
                // The best has the smallest larger part, and then the fewest rows in all.
                cuts.push((first.rows.max(rest.rows), first.rows + rest.rows, index));
            }
        }
        let (_, _, best) = cuts.into_iter().min()?;
        Some(self.terms[best].node)
    }

    fn cut_pays(&self, first: &PartSize, rest: &PartSize, limits: &RowLimits) -> bool {
        let rows = self.rows.len();
        let terms = self.terms.len();
        first.rows.max(rest.rows) + limits.relief <= rows
            && (first.rows + rest.rows) as f64 <= limits.row_growth * rows as f64
            && (first.terms + rest.terms) as f64 <= limits.operation_growth * terms as f64
    }
}

/// The rows of a statement, or of those that are fused so far.
#[derive(Default)]
pub struct RowSet(FxHashSet<LoadedRow>);

impl RowSet {
    pub fn read_by(segment: &Segment, value: NodeId) -> RowSet {
        let expansion = Expansion::of(segment, &[value], &FxHashSet::default());
        RowSet(expansion.rows.into_keys().collect())
    }

    /// Whether `other` would make too many, and shares less than half of its rows.
    pub fn is_crowded_by(&self, other: &RowSet, limits: &RowLimits) -> bool {
        let added = other.0.difference(&self.0).count();
        self.0.len() + added > limits.fused && 2 * added > other.0.len()
    }

    pub fn add(&mut self, other: &RowSet) {
        self.0.extend(&other.0);
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}
