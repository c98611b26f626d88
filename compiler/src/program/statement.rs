//! The statements of a step: operations on the grid, arithmetic on scalars, and the markers of blocks.
//!
//! Values have names that never change their meaning. A field's are its [`Version`](super::graph::Version)s, and a
//! number's is the `Leaf::Result` of the statement that gave it. Both mean what that statement gave when it last ran,
//! and are used only after it in its own block, or in blocks inside that.

use super::declaration::Field;
use super::direction::Direction;
use super::formula::Formula;
use super::graph::NodeId;
use super::handles::{FieldId, PointSetId, ScalarId};
use super::layers::Layers;
use super::reduction::Reduction;
use crate::region::Region;

/// Formulas are in f64, and their leaves are constants, `Time` and `Result`.
#[derive(Clone, Debug)]
pub enum Statement {
    OnGrid(Operation),
    /// Makes a version of what the field holds now, where that depends on which branches ran.
    Observe {
        field: FieldId,
    },
    /// Its result is what the scalar holds now.
    Get {
        scalar: ScalarId,
    },
    /// Its result is the new value.
    Set {
        scalar: ScalarId,
        value: Formula,
    },
    /// Opens a block, which may have an `Else`.
    If {
        condition: Formula,
    },
    Else,
    /// Opens a block that runs at least once. Its result counts up from `first`.
    Loop {
        first: i64,
        passes: u64,
    },
    /// Opens a block that runs once for each plane of these axes, the first outermost. It holds only `Assign` without
    /// `fresh`, `Observe` and `Get`. Each assignment is confined to the plane, and makes a version of the whole field.
    Along {
        axes: Vec<Direction>,
    },
    /// Leaves the innermost loop if the condition holds. Comparing a NaN is an error, which names the line.
    Leave {
        condition: Formula,
        line: usize,
    },
    /// Closes the innermost block.
    End,
    Tape(Tape),
}

/// How a program and its adjoint hand values to each other. Whoever runs them keeps the tape.
#[derive(Clone, Copy, Debug)]
pub enum Tape {
    /// Makes a table over the grid stand for another layer of the tape, which one statement of the same block may then
    /// assign. The rest of that layer holds anything.
    Turn { table: FieldId },
    /// Puts the results of a statement on a reel of numbers.
    Keep { reel: usize, statement: usize },
    /// Its result is the next number of a reel.
    Recall { reel: usize },
}

/// Each read is on its field or covered by that field's boundary, and no region is empty. A region is in the indices
/// of the target, or without one in those of `value`, and may be larger than the grid.
///
/// An operation runs on each of its `layers`, and a read takes the same layer of its field. One whose layers are off
/// the grid has the grid as its region, which means nothing. It shifts nothing, and reads fields that have axes of the
/// grid only through lookups whose first indices are all fixed.
#[derive(Clone, Copy, Debug)]
pub enum Operation {
    /// Stores `value` on `region`, in some layers of the field. The other points keep their values, or with `fresh`
    /// become 0.
    Assign {
        field: FieldId,
        region: Region,
        layers: Layers,
        value: NodeId,
        fresh: bool,
    },
    /// Adds `weight * value` at each corner of each point, in list order. `value` shifts nothing but single reads.
    /// It can be read `within` a region, and a position with a corner outside that is an error.
    /// `layers` are all those of the field.
    Inject {
        field: FieldId,
        set: PointSetId,
        within: Region,
        layers: Layers,
        value: NodeId,
    },
    /// Its results are `value` interpolated at each point, or as one number their sum. The rules of `Inject` hold.
    /// They form an array over `layers`, which are on the grid, and then the points. If it `is_check`, a point's result
    /// is instead the first value at its corners that is not 0.
    Sample {
        set: PointSetId,
        within: Region,
        layers: Layers,
        value: NodeId,
        every: u64,
        is_check: bool,
    },
    /// Has a result. On an axis that `value` does not depend on, `region` is one point thick and lies at a fixed
    /// coordinate that `value` reads, if there is one.
    /// The result is an array over `kept`, which has some of the axes of `layers` with the same ranges, and is off
    /// the grid. It is one number if `kept` is the default. A check keeps all its data axes, and no point set.
    Reduce {
        reduction: Reduction,
        region: Region,
        layers: Layers,
        kept: Layers,
        value: NodeId,
        every: u64,
    },
    /// Reduces along the axes that a local on the grid lacks, divides, and rounds once. Where no term goes, the local
    /// becomes 0.
    Project {
        field: FieldId,
        reduction: Reduction,
        region: Region,
        layers: Layers,
        divisor: u64,
        value: NodeId,
        every: u64,
    },
    /// The transpose of a lookup. `value` is an `Op::Deposit`, whose lookup reads what `field` holds just before.
    /// Each term is added to the element that the lookup names, or that its ghost cell mirrors. Nothing else in `value`
    /// reads that version, and it shifts nothing but single reads.
    ///
    /// Terms go in the C order of the layers and the declared axes. But terms on the grid for a field off it are summed
    /// exactly, and each sum is then added.
    Scatter {
        field: FieldId,
        region: Region,
        layers: Layers,
        value: NodeId,
    },
}

impl Statement {
    pub fn operation(&self) -> Option<&Operation> {
        match self {
            Statement::OnGrid(operation) => Some(operation),
            _ => None,
        }
    }

    pub fn operation_mut(&mut self) -> Option<&mut Operation> {
        match self {
            Statement::OnGrid(operation) => Some(operation),
            _ => None,
        }
    }

    pub fn opens_a_block(&self) -> bool {
        matches!(
            self,
            Statement::If { .. }
                | Statement::Else
                | Statement::Loop { .. }
                | Statement::Along { .. }
        )
    }

    /// The field of which it makes a version.
    pub fn versioned(&self) -> Option<FieldId> {
        if let Statement::Observe { field } = self {
            Some(*field)
        } else {
            self.operation()?.target()
        }
    }

    pub fn formula(&self) -> Option<&Formula> {
        match self {
            Statement::Set { value, .. } => Some(value),
            Statement::If { condition } | Statement::Leave { condition, .. } => Some(condition),
            _ => None,
        }
    }
}

impl Operation {
    pub fn value(mut self) -> NodeId {
        *self.value_mut()
    }

    pub fn value_mut(&mut self) -> &mut NodeId {
        let (Operation::Assign { value, .. }
        | Operation::Inject { value, .. }
        | Operation::Sample { value, .. }
        | Operation::Reduce { value, .. }
        | Operation::Project { value, .. }
        | Operation::Scatter { value, .. }) = self;
        value
    }

    pub fn target(&self) -> Option<FieldId> {
        match self {
            Operation::Assign { field, .. }
            | Operation::Inject { field, .. }
            | Operation::Project { field, .. }
            | Operation::Scatter { field, .. } => Some(*field),
            Operation::Sample { .. } | Operation::Reduce { .. } => None,
        }
    }

    /// The point set at which it takes values.
    pub fn sampled(&self) -> Option<PointSetId> {
        if let Operation::Sample { set, .. } = self {
            Some(*set)
        } else {
            None
        }
    }

    pub fn layers(&self) -> Layers {
        let (Operation::Assign { layers, .. }
        | Operation::Inject { layers, .. }
        | Operation::Sample { layers, .. }
        | Operation::Reduce { layers, .. }
        | Operation::Project { layers, .. }
        | Operation::Scatter { layers, .. }) = self;
        *layers
    }

    pub fn is_off_grid(&self) -> bool {
        self.layers().is_off_grid
    }

    /// Whether a kernel computes its value. Any other is evaluated as a formula.
    pub fn has_kernel(&self) -> bool {
        let is_on_a_box = matches!(
            self,
            Operation::Assign { .. } | Operation::Reduce { .. } | Operation::Project { .. }
        );
        is_on_a_box && !self.is_off_grid()
    }

    /// Whether it assigns every point of `target`.
    pub fn assigns_all_of(&self, target: &Field) -> bool {
        matches!(self, Operation::Assign { region, layers, .. } if *region == target.span && layers.is_whole())
    }

    /// Whether its target keeps nothing of what it held before.
    pub fn is_fresh(&self) -> bool {
        matches!(
            self,
            Operation::Assign { fresh: true, .. } | Operation::Project { .. }
        )
    }

    /// The points at which it computes `value`. `None` for one at points.
    pub fn region(&self) -> Option<Region> {
        match self {
            Operation::Assign { region, .. }
            | Operation::Reduce { region, .. }
            | Operation::Project { region, .. }
            | Operation::Scatter { region, .. } => Some(*region),
            Operation::Inject { .. } | Operation::Sample { .. } => None,
        }
    }

    /// Its region, or the box that its points may lie in.
    pub fn covered(mut self) -> Region {
        *self.covered_mut()
    }

    pub fn covered_mut(&mut self) -> &mut Region {
        let (Operation::Assign { region, .. }
        | Operation::Reduce { region, .. }
        | Operation::Project { region, .. }
        | Operation::Scatter { region, .. }
        | Operation::Inject { within: region, .. }
        | Operation::Sample { within: region, .. }) = self;
        region
    }

    /// It runs in the steps where `t + 1` is a multiple of this. Only records use what skips a step.
    pub fn every(&self) -> u64 {
        match self {
            Operation::Sample { every, .. }
            | Operation::Reduce { every, .. }
            | Operation::Project { every, .. } => *every,
            Operation::Assign { .. } | Operation::Inject { .. } | Operation::Scatter { .. } => 1,
        }
    }
}

/// Whether what has `every n` is done in this step, which is the last of each `n`.
#[inline]
pub fn is_due(step: u64, every: u64) -> bool {
    every == 1 || (step + 1).is_multiple_of(every)
}
