//! Takes the adjoint of a start value to those that it is computed from, through its linearisation.

use super::accumulators::AdjointKey;
use super::points::Corners;
use super::reverser::Reverser;
use super::term::AdjointTerm;
use crate::adjoint::analysis::precision::start_precision;
use crate::adjoint::analysis::streams::streams_from_points;
use crate::adjoint::builder::index_box::IndexBox;
use crate::adjoint::builder::reductions::Kept;
use crate::adjoint::links::FaultLocation;
use crate::program::{
    Declared, Dimension, FieldId, Layers, NodeId, Reduction, ScalarId, StartKind,
};
use crate::region::Axis;

impl Reverser<'_> {
    /// Writes the start program, which begins with the adjoints that the backward `step` leaves.
    pub fn reverse_start(&mut self, step: &Reverser) {
        self.is_of_start = true;
        let program = self.primal.program;
        for (id, field) in FieldId::enumerate(&program.fields) {
            let key = AdjointKey::Field(id);
            if streams_from_points(program, id)
                && !field.has(Dimension::Time)
                && step.adjoints.has(key)
            {
                self.adjoints.declare(&mut self.out, key);
            }
        }
        for &declared in self.primal.program.start_order.iter().rev() {
            match declared {
                // The backward step has done that.
                Declared::Field(field)
                    if self.primal.program.fields[field].has(Dimension::Time) => {}
                Declared::Field(field) => self.reverse_start_of_field(field),
                Declared::Scalar(scalar) => self.reverse_start_of_scalar(scalar),
            }
        }
    }

    fn reverse_start_of_scalar(&mut self, scalar: ScalarId) {
        let declared = Declared::Scalar(scalar);
        let Some(value) = self.linearised_start(declared) else {
            return;
        };
        let key = AdjointKey::Scalar(scalar);
        let Some(seed) = self.adjoints.value(&mut self.out, key) else {
            return;
        };
        self.out.precision = start_precision(self.primal.program, declared);
        let marks = self.steep_marks_of_start(declared);
        match self.primal.program.scalars[scalar].reduced {
            Some((_, region, layers)) => {
                let over = self.out.box_of(region, layers);
                self.count_steep(marks, Some(over));
                self.pull_back(value, AdjointTerm::on(over, seed));
            }
            None => {
                self.count_steep(marks, None);
                self.pull_back_uniform(value, seed);
            }
        }
        self.probe(FaultLocation::Start(declared));
    }

    pub(super) fn reverse_start_of_field(&mut self, id: FieldId) {
        // Usually all its reads have handed their adjoints on already.
        if streams_from_points(self.primal.program, id) && !self.adjoints.has(AdjointKey::Field(id))
        {
            return;
        }
        let declared = Declared::Field(id);
        let Some(value) = self.linearised_start(declared) else {
            return;
        };
        let Some(seed) = self.adjoints.value(&mut self.out, AdjointKey::Field(id)) else {
            return;
        };
        self.out.precision = start_precision(self.primal.program, declared);
        let program = self.primal.program;
        let field = &program.fields[id];
        let marks = self.steep_marks_of_start(declared);
        match field.start_kind {
            StartKind::Plain | StartKind::Listed(_) => {
                let mut over = program.box_of_adjoint(id);
                if let Some(computed) = field.start_region {
                    for axis in Axis::all().filter(|&axis| field.axes()[axis]) {
                        over.region.lo[axis] = computed.lo[axis];
                        over.region.hi[axis] = computed.hi[axis];
                    }
                }
                self.count_steep(marks, Some(over));
                self.pull_back(value, AdjointTerm::on(over, seed));
            }
            StartKind::Reduced {
                region,
                layers,
                divisor,
                ..
            } => {
                let over = self.out.box_of(region, layers);
                let spread = self.spread_adjoint(id, seed);
                let share = self.out.graph().scaled(1.0 / divisor as f64, spread);
                self.count_steep(marks, Some(over));
                self.pull_back(value, AdjointTerm::on(over, share));
            }
            StartKind::Sampled { set, within } => {
                let layers = Layers::whole(field.layers().axes());
                let corners = Corners {
                    set,
                    within: IndexBox::new(within, layers),
                };
                self.count_steep_at_points(marks, corners);
                self.pull_back_at_points(value, seed, corners);
            }
        }
        self.probe(FaultLocation::Start(declared));
    }

    /// The whole adjoint of each entry of a field, all along the axes that the field lacks. `stored` is a read of the field
    /// for that adjoint.
    fn spread_adjoint(&mut self, id: FieldId, stored: NodeId) -> NodeId {
        let program = self.primal.program;
        let field = &program.fields[id];
        if field.is_off_grid() || field.axes() == program.grid.has_axes() {
            return self.out.graph().shifted(stored, field.flat_offsets());
        }
        let whole = program.box_of_adjoint(id);
        let kept = Kept::by_field(field, &whole.layers);
        self.out.reduce_onto(Reduction::Sum, whole, kept, stored)
    }
}
