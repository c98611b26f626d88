//! Counts the NaNs and infinities of a state, and tells the NaNs that came from outside from those that steps made.

use stencilc_compiler::program::{
    ElementType, Field, FieldId, Formula, Leaf, Node, Op, Operation, Program, Real,
};
use stencilc_compiler::region::Region;

use super::rows::Piece;
use super::simulation::State;
use crate::cluster::Cluster;
use crate::storage::Buffer;
use crate::storage::nan_mark::{is_marked, marked};

/// How many values of a field or a scalar are not finite.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Census {
    pub nans: u64,
    /// Those among `nans` that do not carry the mark.
    pub unmarked_nans: u64,
    pub infinities: u64,
}

impl Census {
    pub fn of(value: f64) -> Census {
        Census {
            nans: value.is_nan().into(),
            unmarked_nans: (value.is_nan() && !is_marked(value)).into(),
            infinities: value.is_infinite().into(),
        }
    }

    fn of_all<T: Real>(values: &[T]) -> Census {
        let mut census = Census::default();
        if !all_finite(values) {
            for value in values {
                census += Census::of(value.widen());
            }
        }
        census
    }

    pub fn is_finite(self) -> bool {
        self == Census::default()
    }
}

impl std::ops::AddAssign for Census {
    fn add_assign(&mut self, other: Census) {
        self.nans += other.nans;
        self.unmarked_nans += other.unmarked_nans;
        self.infinities += other.infinities;
    }
}

/// Whether every NaN that spreads through a step is sure to keep its mark. A reduction drops payloads, and so may the
/// maths functions, which work on the bits of a number. Numbers of 16 bits have no room for the mark.
pub fn keeps_marks(program: &Program) -> bool {
    for (statement, operation) in program.operations() {
        let drops_marks = match operation {
            Operation::Reduce { .. } => feeds_the_step(program, statement),
            Operation::Project { .. } | Operation::Scatter { .. } => true,
            _ => false,
        };
        if drops_marks {
            return false;
        }
    }
    let is_half = |field: &Field| matches!(field.element, ElementType::F16 | ElementType::Bf16);
    if program.fields.iter().chain(&program.locals).any(is_half) {
        return false;
    }
    program.graph.nodes().iter().all(passes_payloads_on)
        && program.timeline.nodes().iter().all(passes_payloads_on)
        && formulas(program).all(|formula| formula.nodes().all(passes_payloads_on))
}

/// Those of the step's statements.
fn formulas(program: &Program) -> impl Iterator<Item = &Formula> {
    let statements = program.statements.iter();
    statements.filter_map(|statement| statement.formula())
}

/// Whether anything but a record uses a statement's result.
fn feeds_the_step(program: &Program, statement: usize) -> bool {
    let as_a_uniform = Node::Leaf(Leaf::Result(statement as u32));
    let as_an_array = Node::Leaf(Leaf::Collected(statement as u32));
    program.timeline.nodes().contains(&as_a_uniform)
        || program.graph.nodes().contains(&as_an_array)
        || formulas(program).any(|formula| formula.results_used().any(|used| used == statement))
}

fn passes_payloads_on(node: &Node) -> bool {
    use Op::*;
    let Node::Apply(op, _) = node else {
        return true;
    };
    matches!(op, Neg | Abs | Sqrt | Floor | Add | Sub | Mul | Div)
        || matches!(op, MulAdd | MulSub | NegMulAdd)
        || matches!(op, Lesser | Greater | Select)
        || matches!(op, Less | LessEqual | Equal | NotEqual)
}

/// Whether no value is NaN or infinite.
#[allow(clippy::eq_op)]
fn all_finite<T: Real>(values: &[T]) -> bool {
    // `x - x` is NaN unless `x` is finite. Separate sums let the loop go in vectors.
    const SUMS: usize = 16;
    let mut sums = [T::default(); SUMS];
    let (chunks, rest) = values.as_chunks::<SUMS>();
    for chunk in chunks {
        for lane in 0..SUMS {
            sums[lane] = sums[lane] + (chunk[lane] - chunk[lane]);
        }
    }
    sums.iter()
        .chain(rest)
        .all(|value| value.widen().is_finite())
}

/// Adds up each field's census over all ranks.
fn sum_over_ranks(cluster: &dyn Cluster, censuses: &[Census]) -> Vec<Census> {
    let mut words = Vec::new();
    for census in censuses {
        words.extend([census.nans, census.unmarked_nans, census.infinities]);
    }
    let gathered = cluster.gather(&words);
    let (triples, _) = gathered.as_chunks();
    let mut sums = vec![Census::default(); censuses.len()];
    for (index, &[nans, unmarked_nans, infinities]) in triples.iter().enumerate() {
        sums[index % censuses.len()] += Census {
            nans,
            unmarked_nans,
            infinities,
        };
    }
    sums
}

impl State {
    /// The census of each of these fields, over all ranks, each of which must ask. It costs a pass over them.
    pub fn census(&self, fields: &[FieldId]) -> Vec<Census> {
        let mut all = Vec::with_capacity(fields.len());
        for &field in fields {
            let buffer = self.buffer(field);
            let mut census = Census::default();
            for part in self.in_parts(buffer.counted(), |part| self.census_of_part(buffer, part)) {
                census += part;
            }
            all.push(census);
        }
        match self.site.cluster.as_deref() {
            Some(cluster) if !fields.is_empty() => sum_over_ranks(cluster, &all),
            _ => all,
        }
    }

    fn census_of_part(&self, buffer: &Buffer, part: Region) -> Census {
        let mut census = Census::default();
        if !buffer.layout.element.is_whole_number() {
            self.for_each_piece(buffer, part, &mut |piece| {
                census += match piece {
                    Piece::Single(values) => Census::of_all(values),
                    Piece::Double(values) => Census::of_all(values),
                }
            });
        }
        census
    }

    /// Gives the mark to each NaN of a field, if its type has room for that.
    pub fn mark_nans(&mut self, field: FieldId) {
        match self.compiled().program.fields[field].element {
            ElementType::F32 => self.peek_mut::<f32>(field).mapv_inplace(marked),
            ElementType::F64 => self.peek_mut::<f64>(field).mapv_inplace(marked),
            _ => {}
        }
    }

    /// Gives the mark to each scalar that is NaN.
    pub fn mark_scalars(&mut self) {
        for scalar in self.scalars_mut() {
            *scalar = marked(*scalar);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mark_is_the_same_in_both_precisions_and_spreads() {
        let single = std::hint::black_box(marked(f32::NAN));
        assert!(is_marked(single.widen()) && is_marked(marked(f64::NAN)));
        assert!(is_marked((1.0 - single * 2.0).widen()));
        assert_eq!(
            Census::of(f64::NAN),
            Census {
                nans: 1,
                unmarked_nans: 1,
                infinities: 0
            }
        );
    }

    #[test]
    fn one_bad_value_is_found_at_any_place() {
        for place in 0..37 {
            let mut values = [f32::MAX; 37];
            assert!(all_finite(&values));
            values[place] = if place % 2 == 0 {
                f32::NAN
            } else {
                f32::NEG_INFINITY
            };
            assert!(!all_finite(&values));
        }
    }
}
