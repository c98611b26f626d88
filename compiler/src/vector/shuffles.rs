//! Chooses the values that a turn cuts from two neighbouring vectors, and those that it leaves in registers for the next.
//!
//! With 8 lanes, the five reads `u[x-2]` to `u[x+2]` are five loads, of which four straddle two cache lines. They can
//! instead be cut from three *whole* vectors, at -8, 0 and 8, with one [`Align`](super::VectorOp::Align) each. The same
//! goes for any [pattern](super::patterns), such as a product that is read at those offsets.
//!
//! The next turn's vectors at -8 and 0 are this turn's at 0 and 8. If they *rotate* through registers, a turn loads or
//! computes only the one at 8.

use rustc_hash::FxHashSet;

use super::code::RowCode;
use super::costs::LoweringCosts;
use super::patterns::{Pattern, Patterns, Placed};
use crate::machine::LINE_BYTES;
use crate::region::{Point, X, Y, Z};

/// A cut reads up to a vector beyond what is needed, and each cut below it may add another. The slack of buffers covers
/// this many.
const MAX_NESTED_CUTS: usize = 4;
/// In plain loads or operations. Cutting a load moves work to other pipes, which is why the planner tries both ways.
const ALIGN_OF_LOADS: f64 = 0.5;
const ALIGN_OF_RESULTS: f64 = 1.0;
/// A copy between registers takes no pipe.
const ROTATION: f64 = 0.5;

/// The decisions for one sequence.
pub(super) struct Shuffles {
    /// For each pattern, the offsets at which something uses it, sorted.
    used_at: Vec<Vec<Point>>,
    /// The rows of patterns that are cut from whole vectors, each with an x of 0.
    cut_rows: FxHashSet<Placed>,
    /// The whole vectors that the turn before has left, the hindmost of each row first.
    pub rotating: Vec<Placed>,
}

/// What the decisions depend on.
pub(super) struct ShuffleChooser<'a> {
    pub patterns: &'a Patterns,
    pub code: &'a RowCode,
    pub costs: &'a LoweringCosts,
    /// Whole vectors start at multiples of so many lanes.
    pub group: i64,
    /// Whether the sequence is the inner loop, whose turns follow each other.
    pub may_rotate: bool,
}

/// The whole vectors that one row of a pattern would be cut from, by their x.
struct Cut {
    computed: Vec<i64>,
    rotating: Vec<i64>,
}

impl Shuffles {
    pub fn is_used(&self, placed: Placed) -> bool {
        let offsets = &self.used_at[placed.pattern];
        offsets.binary_search(&placed.at).is_ok()
    }

    pub fn is_cut(&self, placed: Placed) -> bool {
        self.cut_rows.contains(&placed.with_x(0))
    }
}

impl ShuffleChooser<'_> {
    /// For a sequence that has to make `results`. Users go first, since cutting one leaves its operands fewer offsets.
    pub fn choose(&self, results: &[Placed]) -> Shuffles {
        let mut shuffles = Shuffles {
            used_at: vec![Vec::new(); self.patterns.all.len()],
            cut_rows: FxHashSet::default(),
            rotating: Vec::new(),
        };
        for result in results {
            shuffles.used_at[result.pattern].push(result.at);
        }
        // For each pattern, the most patterns that are cut on any path down to it.
        let mut cuts_above = vec![0; self.patterns.all.len()];
        let mut computed = Vec::new();
        for (index, pattern) in self.patterns.all.iter().enumerate().rev() {
            let mut offsets = std::mem::take(&mut shuffles.used_at[index]);
            offsets.sort_unstable();
            offsets.dedup();
            computed.clear();
            let may_cut = cuts_above[index] < MAX_NESTED_CUTS;
            let mut cuts = cuts_above[index];
            for row in offsets.chunk_by(|a, b| a[Z] == b[Z] && a[Y] == b[Y]) {
                let cut = self.best_cut(pattern, row, shuffles.rotating.len());
                let Some(cut) = cut.filter(|_| may_cut) else {
                    computed.extend_from_slice(row);
                    continue;
                };
                cuts = cuts_above[index] + 1;
                let placed = Placed {
                    pattern: index,
                    at: row[0],
                };
                shuffles.cut_rows.insert(placed.with_x(0));
                computed.extend(cut.computed.iter().map(|&x| placed.with_x(x).at));
                let rotating = cut.rotating.iter().map(|&x| placed.with_x(x));
                shuffles.rotating.extend(rotating);
            }
            for &operand in &pattern.operands {
                cuts_above[operand.pattern] = cuts.max(cuts_above[operand.pattern]);
                for &at in &computed {
                    shuffles.used_at[operand.pattern].push(self.patterns.moved(operand, at).at);
                }
            }
            shuffles.used_at[index] = offsets;
        }
        shuffles
    }

    /// `None` if it is cheaper to compute the pattern at each of these offsets, which lie in one row.
    fn best_cut(&self, pattern: &Pattern, row: &[Point], rotating_so_far: usize) -> Option<Cut> {
        let is_only_copy = !pattern.is_load() && row.len() as i64 <= self.code.shape.unroll[X];
        let between_vectors = row.iter().filter(|at| at[X] % self.group != 0).count();
        if !pattern.is_movable || is_only_copy || between_vectors == 0 {
            return None;
        }
        let cut = self.cut_of(pattern, row, rotating_so_far);
        let align = if pattern.is_load() {
            ALIGN_OF_LOADS
        } else {
            ALIGN_OF_RESULTS
        };
        let with_cut = self.cost_of(pattern, cut.computed.iter().copied())
            + ROTATION * cut.rotating.len() as f64
            + align * between_vectors as f64;
        let without = self.cost_of(pattern, row.iter().map(|at| at[X]));
        (with_cut < without).then_some(cut)
    }

    fn cut_of(&self, pattern: &Pattern, row: &[Point], rotating_so_far: usize) -> Cut {
        let mut whole = Vec::new();
        for at in row {
            whole.push(at[X].div_euclid(self.group) * self.group);
            whole.push((at[X] + self.group - 1).div_euclid(self.group) * self.group);
        }
        whole.sort_unstable();
        whole.dedup();

        let turn = self.code.shape.turn_length();
        let was_ahead = |x: &i64| whole.binary_search(&(x + turn)).is_ok();
        let (rotating, computed): (Vec<i64>, Vec<i64>) = whole.iter().copied().partition(was_ahead);
        // A result is worth keeping even in memory. A load is there already.
        let has_registers =
            rotating_so_far + rotating.len() <= self.code.features().rotating_registers;
        if self.may_rotate && (has_registers || !pattern.is_load()) {
            Cut { computed, rotating }
        } else {
            Cut {
                computed: whole,
                rotating: Vec::new(),
            }
        }
    }

    /// Of computing a pattern at each of these x, in plain loads or operations.
    fn cost_of(&self, pattern: &Pattern, offsets: impl Iterator<Item = i64>) -> f64 {
        // Of a row's misaligned vectors, one in each line straddles the line's end.
        let straddling = self.code.vector_bytes() as f64 / LINE_BYTES as f64;
        let of_splits = pattern.loads * straddling * (self.costs.split_load - 1.0);
        let mut cost = 0.0;
        for x in offsets {
            cost += pattern.instructions;
            if x % self.code.shape.lanes != 0 {
                cost += of_splits;
            }
        }
        cost
    }
}
