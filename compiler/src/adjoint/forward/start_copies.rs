//! Makes each streamed table over a point set read copies of the start values of what the step assigns, as tables over `t` do.
//!
//! The backward step hands the adjoint of such a table on through its start value. If that reads `u`, and the step
//! assigns `u`, the adjoint would go to the `u` of that step. With a constant `u.first = u` in between, it reaches the
//! start value of `u`.

use rustc_hash::FxHashMap;

use crate::adjoint::analysis::dependence::is_assigned;
use crate::adjoint::analysis::streams::streams_from_points;
use crate::adjoint::builder::draft::{Draft, Lifetime, formula_of, start_leaf};
use crate::program::{Declared, Field, FieldId, Formula, Graph, Program, Version};

pub fn copy_start_values(program: &Program) -> Program {
    let mut copier = StartCopier {
        program,
        draft: Draft::copy_of(program),
        copies: FxHashMap::default(),
    };
    for (id, field) in FieldId::enumerate(&program.fields) {
        if field.point_set().is_none() || !streams_from_points(program, id) {
            continue;
        }
        let mut start = field.start.clone();
        start.redirect_reads(
            |read| match copier.copy_of(Declared::Field(read.start_field())) {
                Some(Declared::Field(copy)) => Version::at_start(copy),
                _ => read,
            },
        );
        start.map_leaves(|leaf| {
            let scalar = leaf.scalar().map(Declared::Scalar);
            match scalar.and_then(|scalar| copier.copy_of(scalar)) {
                Some(copy) => start_leaf(copy),
                None => leaf,
            }
        });
        copier.draft.program.fields[id].start = start;
    }
    let (program, _) = copier.draft.finish_in_order();
    program
}

struct StartCopier<'a> {
    program: &'a Program,
    draft: Draft,
    /// For each field or scalar, its copy.
    copies: FxHashMap<Declared, Declared>,
}

impl StartCopier<'_> {
    /// `None` for a constant, which needs no copy.
    fn copy_of(&mut self, input: Declared) -> Option<Declared> {
        if !is_assigned(self.program, input) {
            return None;
        }
        if let Some(&copy) = self.copies.get(&input) {
            return Some(copy);
        }
        let start = formula_of(start_leaf(input));
        let copy = match input {
            Declared::Field(field) => {
                let field = &self.program.fields[field];
                let mut graph = Graph::default();
                let read = start.expand(&mut graph);
                let read = graph.shifted(read, field.flat_offsets());
                let copy = Field {
                    start_region: None,
                    ..field.constant_like("first", Formula::extract(&graph, read))
                };
                Declared::Field(self.draft.add_field(copy, Lifetime::State))
            }
            Declared::Scalar(scalar) => {
                let name = format!("{}.first", self.program.scalars[scalar].name);
                Declared::Scalar(self.draft.add_state_scalar(name, start))
            }
        };
        // The copy was added last, and must start right after its input.
        let order = &mut self.draft.program.start_order;
        let position = order.iter().position(|&declared| declared == input);
        order[position.expect("it has a start value") + 1..].rotate_right(1);
        self.copies.insert(input, copy);
        Some(copy)
    }
}
