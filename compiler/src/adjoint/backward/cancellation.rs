//! Makes a stored sum of squares steep where it cancels, if its root is taken in another statement.
//!
//! After `field e = u^2 + w`, the root of `e = 0` is a kink at `u = w = 0`, and steep at `u = 1` and `w = -1`. Only the
//! statement of the sum can tell which, so that is where the influence becomes NaN. Adjoints pass unchanged.

use super::accumulators::AdjointKey;

use super::points::Corners;
use super::reverser::Reverser;
use crate::adjoint::analysis::dependence::FlowVariable;
use crate::adjoint::builder::index_box::IndexBox;
use crate::adjoint::builder::reductions::Kept;
use crate::adjoint::calculus::influence::through_steep;
use crate::adjoint::calculus::singular::{cancelled, cancels_in};
use crate::program::{FieldId, Leaf, NodeId, Op, Reduction};
use crate::region::AXES;

impl Reverser<'_> {
    fn traces_cancellations(&self, variable: FlowVariable) -> bool {
        self.primal.spec.traces_influence && self.primal.forms.may_cancel_under_root(variable)
    }

    /// The seed for `value`, which goes to `variable`, and whose terms may cancel at one point.
    pub(super) fn seed_of_expression(
        &mut self,
        variable: FlowVariable,
        value: NodeId,
        seed: NodeId,
    ) -> NodeId {
        if !self.traces_cancellations(variable) {
            return seed;
        }
        let hazards = self.hazards(value);
        let Some(cancels) = cancelled(&mut self.graph, value, &hazards) else {
            return seed;
        };
        let cancels = self.primal_value(cancels);
        through_steep(self.out.graph(), seed, cancels)
    }

    /// The seed for the terms of a sum that goes to `variable`.
    pub(super) fn seed_of_sum(
        &mut self,
        variable: FlowVariable,
        over: IndexBox,
        kept: Kept,
        value: NodeId,
        seed: NodeId,
    ) -> NodeId {
        if !self.traces_cancellations(variable) {
            return seed;
        }
        let term = self.primal_value(value);
        let total = self.out.reduce_onto(Reduction::Sum, over, kept, term);
        let cancels = cancels_in(self.out.graph(), total, term);
        through_steep(self.out.graph(), seed, cancels)
    }

    /// The seed for the corners of the present statement's receivers. Their sums come from the tape, since the weights
    /// of this program have no signs.
    pub(super) fn seed_of_sample(&mut self, value: NodeId, seed: NodeId) -> NodeId {
        if !self.traces_cancellations(FlowVariable::Result(self.statement)) {
            return seed;
        }
        let term = self.primal_value(value);
        let sums = self.graph.leaf(Leaf::Collected(self.statement as u32));
        let sums = self.primal_value(sums);
        let cancels = cancels_in(self.out.graph(), sums, term);
        through_steep(self.out.graph(), seed, cancels)
    }

    /// Marks where the present statement's sources have made a field 0. The old values are terms of that sum too, so
    /// the mark goes into the influence of the field.
    pub(super) fn mark_cancelling_sources(
        &mut self,
        field: FieldId,
        corners: Corners,
        value: NodeId,
    ) {
        if !self.traces_cancellations(FlowVariable::field(field)) {
            return;
        }
        let key = AdjointKey::Field(field);
        let Some(influence) = self.adjoints.value(&mut self.out, key) else {
            return;
        };
        let program = self.primal.program;
        let amplitude = self.primal_value(value);
        let magnitude = self.out.graph().apply(Op::Abs, &[amplitude]);
        let whole = IndexBox::of_field(program.field(field));
        let local = self.out.add_local(whole, [false; AXES]);
        self.out.clear(local);
        let added = corners.inject(&mut self.out, local, magnitude);

        let sum = self.graph.read(program.version_of(self.statement));
        let sum = self.primal_value(sum);
        let cancels = cancels_in(self.out.graph(), sum, added);
        let marked = through_steep(self.out.graph(), influence, cancels);
        let marked = self.out.contribution(whole, marked);
        self.adjoints.take(&mut self.out, key);
        self.adjoints.add(&mut self.out, key, [marked]);
    }
}
