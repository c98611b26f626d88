//! Makes a derived program note where its adjoints stop being finite.
//!
//! After the adjoint of each statement, all that it added to is tested. What is not finite is replaced by 1, so that
//! the statements before it are not blamed for it, and still show faults of their own. The gradient is then of no use.

use super::draft::{Life, zero};
use super::gather::Piece;
use super::links::Place;
use super::reverser::Reverser;
use crate::program::{Declared, Leaf, NodeId, Op, Reduction, Scalar, Statement};
use crate::region::Region;

impl Reverser<'_> {
    pub fn probe_statement(&mut self, statement: usize) {
        self.probe(Place::Line(self.from.forward.origins.lines[statement]));
    }

    pub fn probe_start(&mut self, declared: Declared) {
        self.probe(Place::Start(declared));
    }

    /// Tests what was added to an adjoint or yielded since the last probe, if the spec asks for that.
    fn probe(&mut self, place: Place) {
        let keys = self.accounts.take_changed();
        let yielded = std::mem::take(&mut self.yielded);
        if !self.from.spec.locates_faults {
            return;
        }
        let mut faults = Vec::new();
        for number in yielded {
            faults.push(self.replace_not_finite(number, None));
        }
        for key in keys {
            let Some(adjoint) = self.accounts.take(&mut self.out, key) else {
                continue;
            };
            let is_fault = self.replace_not_finite(adjoint, None);
            let region = self.accounts.region(&self.out, key);
            faults.push(match region {
                Some(region) => self.out.reduce(Reduction::Max, region, is_fault),
                None => is_fault,
            });
            let value = self.replace_not_finite(adjoint, Some(adjoint));
            self.accounts.add(
                &mut self.out,
                key,
                [Piece {
                    region: region.unwrap_or(Region::EMPTY),
                    value,
                }],
            );
        }
        self.accounts.take_changed();
        if !faults.is_empty() {
            let count = self.out.graph().sum(faults);
            self.note_faults(place, count);
        }
    }

    /// 1 where `value` is not finite, and elsewhere `otherwise` or 0.
    fn replace_not_finite(&mut self, value: NodeId, otherwise: Option<NodeId>) -> NodeId {
        let graph = self.out.graph();
        let magnitude = graph.apply(Op::Abs, &[value]);
        let is_finite = graph.with(Op::Less, magnitude, f64::INFINITY);
        let otherwise = otherwise.unwrap_or_else(|| graph.number(0.0));
        let one = graph.number(1.0);
        graph.apply(Op::Select, &[is_finite, otherwise, one])
    }

    /// Adds a scalar that becomes `t + 1` the first time that `count` is not 0.
    fn note_faults(&mut self, place: Place, count: NodeId) {
        let name = format!("probe.{}", self.probes.len());
        let scalar = self.out.draft.scalar(
            Scalar {
                name,
                start: zero(),
                reduced: None,
            },
            Life::State,
        );
        self.probes.push((place, scalar));
        let old = self.out.compute(Statement::Get { scalar });
        let graph = self.out.graph();
        let conditions = [graph.is_zero(old), graph.with(Op::NotEqual, count, 0.0)];
        let is_first = graph.apply(Op::And, &conditions);
        let time = graph.leaf(Leaf::Time);
        let mark = graph.with(Op::Add, time, 1.0);
        let new = graph.apply(Op::Select, &[is_first, mark, old]);
        self.out.emit(Statement::Set {
            scalar,
            value: self.out.formula(new),
        });
    }
}
