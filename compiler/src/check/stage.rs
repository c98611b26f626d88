//! Start values, sources and receivers shift a read only once. Where its scales do not come to one offset, as in
//! `u[2*x][floor(x/2)]`, the inner read is kept in a hidden field.

use cranelift_entity::EntityRef;

use super::checker::{Checker, Context};
use super::failure::Outcome;
use super::reach::Window;
use super::terms::Summary;
use super::value::Term;
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{
    Boundary, Declared, Field, Formula, Leaf, Node, NodeId, Offset, Offsets, Operation, Version,
};
use crate::region::{AXES, Axis, by_axis};

impl Checker<'_> {
    /// `shifted` is a read with offsets. Gives a plain read, and the offsets at which that is `shifted` at `outer`.
    pub(super) fn stage(
        &mut self,
        shifted: NodeId,
        outer: Offsets,
        span: Span,
    ) -> Outcome<(NodeId, Offsets)> {
        let Node::Shift(read, inner) = self.terms.graph[shifted] else {
            unreachable!("a stage is a shift")
        };
        let Node::Leaf(Leaf::Read(version)) = self.terms.graph[read] else {
            unreachable!("it shifts a read")
        };
        let (along, source) = (
            self.terms.summary(shifted).along,
            self.field_of(version).clone(),
        );

        // The stage starts at the first index that can be read, so it needs no boundary.
        let possible =
            along.map(|along| along.readable.intersect(along.imaged).intersect(along.near));
        let first = by_axis(|axis| {
            if along[axis].varies() {
                possible[axis].lo as i32
            } else {
                0
            }
        });
        let size = by_axis(|axis| match () {
            () if along[axis].varies() => (possible[axis].hi - possible[axis].lo).max(1),
            () if self.context == Context::Start && !source.axes()[axis] => self.grid.size[axis],
            () => 1,
        });
        let value = self.terms.add(Node::Shift(
            read,
            Offsets(first.map(Offset::By)).then(inner),
        ));
        let region = self.covered(Term::of(value), &Window::OPEN, size, span)?;

        let (id, name) = (self.fields.len(), format!("stage.{}", self.fields.len()));
        let mut stage = Field {
            name,
            size,
            boundary: [Boundary::NONE; AXES],
            start_region: None,
            ..source
        };
        let version = if self.context == Context::Start {
            (stage.is_table, stage.start) = (true, Formula::extract(&self.terms.graph, value));
            self.start_order.push(Declared::Field(id));
            Version::new(id)
        } else if stage.point_set().is_none() {
            (stage.is_table, stage.start, stage.dimensions) =
                (false, Formula::default(), self.whole_grid());
            let assign = Operation::Assign {
                field: id,
                region,
                value,
                fresh: true,
            };
            Version::new(self.state_fields + self.emit_operation(assign, span)?)
        } else {
            return Diagnostic::error(
                span,
                "a table over a point set takes one factor or one divisor, up to 8",
            )
            .label("its scales come to more")
            .help("declare a second table that holds the inner read")
            .into();
        };

        // Its size and its limits are those of the read that it stands for.
        let (mut summary, mut offsets) = (Summary::of_read(&stage), Offsets::NONE);
        for axis in Axis::all().filter(|&axis| stage.axes()[axis]) {
            offsets.0[axis] = Offset::At(0);
            if along[axis].varies() {
                summary.along[axis] = self.terms.summary(value).along[axis];
                offsets.0[axis] = outer.0[axis]
                    .try_then(Offset::By(-first[axis]))
                    .expect("a shift composes");
            }
        }
        self.fields.push(stage);
        Ok((self.terms.leaf(Leaf::Read(version), summary), offsets))
    }
}
