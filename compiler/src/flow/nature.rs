//! Which operations can share a segment, whatever they read.

use crate::program::{Operation, PointSetId, Precision, Program};
use crate::region::AXES;

/// How the operations of a segment are run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SegmentKind {
    #[default]
    OnGrid,
    /// They reduce along these axes of the grid, which no thread or rank may cut.
    Projection([bool; AXES]),
    /// Every rank computes all of each.
    OffGrid,
    /// There is only one.
    Scatter,
}

impl SegmentKind {
    /// Whether it has no kernels and no tiles: each sweep is done whole, by evaluating a formula.
    pub fn is_direct(self) -> bool {
        matches!(self, SegmentKind::OffGrid | SegmentKind::Scatter)
    }
}

/// All operations of a segment have the same.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Nature {
    pub kind: SegmentKind,
    pub precision: Precision,
    /// The set for each of whose points they run over the grid.
    points: Option<PointSetId>,
}

impl Nature {
    /// `None` if the statement is no operation.
    pub fn of(program: &Program, statement: usize) -> Option<Nature> {
        let kind = match *program.statements[statement].operation()? {
            Operation::Scatter { .. } => SegmentKind::Scatter,
            Operation::Project { field, .. } => {
                SegmentKind::Projection(program.field(field).flat_axes)
            }
            operation if operation.is_off_grid() => SegmentKind::OffGrid,
            _ => SegmentKind::OnGrid,
        };
        let precision = program.precision_of(statement);
        let layers = program.statements[statement].operation()?.layers();
        let points = layers.points.filter(|_| !layers.is_off_grid);
        Some(Nature {
            kind,
            precision,
            points,
        })
    }
}
