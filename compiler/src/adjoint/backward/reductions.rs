//! The adjoints of reductions along any axes. Each term of a sum gets all of its result's adjoint, and the terms that tie
//! for an extreme share it equally.

use super::accumulators::AdjointKey;
use super::reverser::Reverser;
use super::term::AdjointTerm;
use crate::adjoint::analysis::dependence::FlowVariable;
use crate::adjoint::builder::index_box::IndexBox;
use crate::adjoint::builder::reductions::Kept;
use crate::program::{NodeId, Op, Operation, Reduction};

impl Reverser<'_> {
    /// For the present statement, which is a `Reduce` or a `Project`.
    pub(super) fn reverse_reduction(&mut self, operation: Operation) {
        let over = IndexBox::of_operation(&operation);
        let (reduction, kept, seed) = match operation {
            Operation::Reduce {
                reduction, kept, ..
            } => {
                let seed = if kept.is_single() {
                    self.take_adjoint_of_result(self.statement)
                } else {
                    self.take_adjoint_of_array(self.statement)
                };
                (reduction, Kept::only_layers(kept), seed)
            }
            Operation::Project {
                field,
                reduction,
                divisor,
                ..
            } => {
                let local = self.primal.program.field(field);
                let mut seed = self.seed_of_field(field, IndexBox::of_field(local));
                if let Some(seed) = &mut seed {
                    self.adjoints.take(&mut self.out, AdjointKey::Field(field));
                    let graph = self.out.graph();
                    let spread = graph.shifted(*seed, local.flat_offsets());
                    *seed = graph.scaled(1.0 / divisor as f64, spread);
                }
                let seed = seed.filter(|_| !local.element.is_whole_number());
                (reduction, Kept::by_field(local, &over.layers), seed)
            }
            _ => unreachable!("it reduces"),
        };
        let Some(seed) = seed else {
            return;
        };

        let value = operation.value();
        let variable = FlowVariable::written_by(&operation, self.statement);
        let marks = self.steep_marks(value);
        self.count_steep(marks, Some(over));
        let mut term = AdjointTerm::on(over, seed);
        if reduction == Reduction::Sum {
            term.value = self.seed_of_sum(variable, over, kept, value, seed);
        } else if !kept.has_single_terms(&over) {
            term = self.shared_among_ties(reduction, over, kept, value, seed);
        }
        term.value = self.seed_of_expression(variable, value, term.value);
        self.pull_back(value, term);
    }

    /// The adjoint of `value`, given that of its extreme. That is found again, by the very operations that look for its
    /// ties.
    fn shared_among_ties(
        &mut self,
        reduction: Reduction,
        over: IndexBox,
        kept: Kept,
        value: NodeId,
        seed: NodeId,
    ) -> AdjointTerm {
        let value = self.primal_value(value);
        let extreme = self.out.reduce_onto(reduction, over, kept, value);
        let graph = self.out.graph();
        let is_tie = graph.apply(Op::Equal, &[value, extreme]);
        let one = graph.number(1.0);
        let tie = graph.only_where(Some(is_tie), one);
        let ties = self.out.reduce_onto(Reduction::Sum, over, kept, tie);
        let share = self.out.graph().apply(Op::Div, &[seed, ties]);
        AdjointTerm {
            condition: Some(is_tie),
            ..AdjointTerm::on(over, share)
        }
    }
}
