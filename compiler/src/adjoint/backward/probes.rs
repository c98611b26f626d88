//! Makes a derived program note where its adjoints stop being finite.
//!
//! After the adjoint of each statement, all that it added to is tested. What is not finite is replaced by 1, so that
//! the statements before it are not blamed for it, and still show faults of their own. The gradient is then of no use.

use super::reverser::Reverser;
use crate::adjoint::builder::draft::zero;
use crate::adjoint::links::FaultLocation;
use crate::program::{Leaf, NodeId, Op, Reduction, Statement};

impl Reverser<'_> {
    pub(super) fn probe_statement(&mut self, statement: usize) {
        self.probe(FaultLocation::Line(
            self.primal.program.origins.lines[statement],
        ));
    }

    /// Tests what went to an adjoint or to the gradient of a table since the last probe, if faults are to be located.
    pub(super) fn probe(&mut self, location: FaultLocation) {
        let changed = self.adjoints.take_changed();
        let numbers = std::mem::take(&mut self.unprobed);
        if !self.primal.spec.locates_faults {
            return;
        }
        let mut faults = Vec::new();
        for number in numbers {
            faults.push(self.one_unless_finite(number, None));
        }
        for key in changed {
            let Some(adjoint) = self.adjoints.take(&mut self.out, key) else {
                continue;
            };
            let is_fault = self.one_unless_finite(adjoint, None);
            let mended = self.one_unless_finite(adjoint, Some(adjoint));
            match self.adjoints.whole_box(&self.out, key) {
                Some(whole) => {
                    faults.push(self.out.reduce(Reduction::Max, whole, is_fault));
                    let mended = self.out.contribution(whole, mended);
                    self.adjoints.add(&mut self.out, key, [mended]);
                }
                None => {
                    faults.push(is_fault);
                    self.adjoints.add_number(&mut self.out, key, mended);
                }
            }
        }
        // The next probe need not test what this one has put back.
        self.adjoints.take_changed();
        if !faults.is_empty() {
            let count = self.out.graph().sum(&faults);
            self.note_faults(location, count);
        }
    }

    /// 1 where `value` is not finite, and elsewhere `otherwise` or 0.
    fn one_unless_finite(&mut self, value: NodeId, otherwise: Option<NodeId>) -> NodeId {
        let graph = self.out.graph();
        let magnitude = graph.apply(Op::Abs, &[value]);
        let is_finite = graph.with_number(Op::Less, magnitude, f64::INFINITY);
        let otherwise = otherwise.unwrap_or_else(|| graph.number(0.0));
        let one = graph.number(1.0);
        graph.select(is_finite, otherwise, one)
    }

    /// Adds a scalar that becomes `t + 1` the first time that `count` is not 0.
    fn note_faults(&mut self, location: FaultLocation, count: NodeId) {
        let name = format!("probe.{}", self.probes.len());
        let scalar = self.out.draft.add_state_scalar(name, zero());
        self.probes.push((location, scalar));
        let old = self.out.emit_for_result(Statement::Get { scalar });
        let graph = self.out.graph();
        let conditions = [graph.is_zero(old), graph.is_nonzero(count)];
        let is_first = graph.apply(Op::And, &conditions);
        let time = graph.leaf(Leaf::Time);
        let mark = graph.with_number(Op::Add, time, 1.0);
        let new = graph.select(is_first, mark, old);
        self.out.set(scalar, new);
    }
}
