//! Writes reductions along any axes.

use super::draft::Lifetime;
use super::index_box::IndexBox;
use super::writer::ProgramWriter;
use crate::program::{Dimension, Field, Layers, Leaf, NodeId, Operation, Reduction, Statement};
use crate::region::{AXES, Axis, Region};

/// The axes that a reduction leaves.
#[derive(Clone, Copy)]
pub struct Kept {
    /// Those of the grid.
    pub axes: [bool; AXES],
    /// Along those, the span of a local that can hold the result.
    pub span: Region,
    /// Some of those of the terms, with the same ranges.
    pub layers: Layers,
}

impl Kept {
    pub fn only_layers(layers: Layers) -> Kept {
        Kept {
            axes: [false; AXES],
            span: Region::EMPTY,
            layers,
        }
    }

    /// The axes that a field has, in a reduction over `layers`.
    pub fn by_field(field: &Field, layers: &Layers) -> Kept {
        Kept {
            axes: Axis::ALL.map(|axis| field.has(Dimension::Axis(axis))),
            span: field.span,
            layers: layers.shared_with(&field.layers()),
        }
    }

    /// Whether each result of a reduction `over` a box has just one term.
    pub fn has_single_terms(&self, over: &IndexBox) -> bool {
        let is_thin = |axis: Axis| self.axes[axis] || over.region.extent()[axis] == 1;
        (over.layers.is_off_grid || Axis::all().all(is_thin))
            && over.layers.data_count() == self.layers.data_count()
            && over.layers.points == self.layers.points
    }
}

impl ProgramWriter {
    /// To one number.
    pub fn reduce(&mut self, reduction: Reduction, over: IndexBox, value: NodeId) -> NodeId {
        self.reduce_onto(reduction, over, Kept::only_layers(Layers::default()), value)
    }

    /// Gives an expression that is, at each point of `over`, the result to which that point's term goes.
    pub fn reduce_onto(
        &mut self,
        reduction: Reduction,
        over: IndexBox,
        kept: Kept,
        value: NodeId,
    ) -> NodeId {
        if self
            .draft
            .program
            .grid
            .axes
            .iter()
            .any(|&axis| kept.axes[axis])
        {
            return self.project(reduction, over, kept, value);
        }
        let array = (!kept.layers.is_single()).then(|| kept.layers.off_grid(kept.layers.points));
        let statement = self.emit(Statement::OnGrid(Operation::Reduce {
            reduction,
            region: over.region,
            layers: over.layers,
            kept: array.unwrap_or_default(),
            value,
            every: 1,
        }));
        match array {
            Some(layers) => self.collect(statement, layers),
            None => self.graph().result(statement),
        }
    }

    /// Gives a read of a local that holds the array of a statement.
    pub fn collect(&mut self, statement: usize, layers: Layers) -> NodeId {
        let array = self.off_grid(layers);
        let value = self.graph().leaf(Leaf::Collected(statement as u32));
        self.stage(array.region, array, value)
    }

    fn project(
        &mut self,
        reduction: Reduction,
        over: IndexBox,
        kept: Kept,
        value: NodeId,
    ) -> NodeId {
        let mut local = self.blank_local(IndexBox::new(kept.span, kept.layers), [false; AXES]);
        for &axis in &self.draft.program.grid.axes {
            if !kept.axes[axis] {
                local.make_flat(axis);
            }
        }
        let at_first = local.flat_offsets();
        let field = self.draft.add_field(local, Lifetime::Local);
        let read = self.emit_for_version(Statement::OnGrid(Operation::Project {
            field,
            reduction,
            region: over.region,
            layers: over.layers,
            divisor: 1,
            value,
            every: 1,
        }));
        self.graph().shifted(read, at_first)
    }
}
