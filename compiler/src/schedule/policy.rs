//! What the scheduler is told: how eagerly to fuse, store and fold, and what operations cost.

use crate::region::Point;

/// The name of a [`Policy`], as `--schedule` takes it. No strategy changes a result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Strategy {
    /// The one that the model's constants were fitted to.
    #[default]
    Balanced,
    /// Loop nests may read any number of rows.
    Fused,
    /// Statements are fused up to half as many rows.
    Split,
    /// An expression is stored only if that halves its cost.
    Recomputed,
    /// Stored values have whole buffers, and never ring buffers.
    Buffered,
}

impl Strategy {
    /// The default first.
    pub const ALL: [Strategy; 5] = [
        Strategy::Balanced,
        Strategy::Fused,
        Strategy::Split,
        Strategy::Recomputed,
        Strategy::Buffered,
    ];

    pub fn policy(self) -> Policy {
        let mut policy = Policy {
            strategy: self,
            rows: RowLimits::USUAL,
            least_storing_gain: 1.0,
            ring_buffers: RingBufferUse::ToSaveMemory,
            largest_chunk: None,
        };
        match self {
            Strategy::Balanced => {}
            Strategy::Fused => policy.rows = RowLimits::NONE,
            Strategy::Split => policy.rows = RowLimits::LESS_FUSION,
            Strategy::Recomputed => policy.least_storing_gain = 2.0,
            Strategy::Buffered => policy.ring_buffers = RingBufferUse::Never,
        }
        policy
    }
}

/// Every limit by which two schedules of a segment can differ.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// The name under which plans report it.
    pub(super) strategy: Strategy,
    pub(super) rows: RowLimits,
    /// An expression is stored if computing it at each use would cost more than this many times as much.
    pub(super) least_storing_gain: f64,
    pub(super) ring_buffers: RingBufferUse,
    /// Bounds the box that a consumer computes at once. `None` leaves that to the shape of the grid.
    pub(super) largest_chunk: Option<Point>,
}

impl Policy {
    /// For tests: gives small programs on small grids the cuts, ring buffers and chunks that only large ones have.
    pub fn in_miniature(largest_chunk: Point) -> Policy {
        Policy {
            rows: RowLimits::TINY,
            ring_buffers: RingBufferUse::Always,
            largest_chunk: Some(largest_chunk),
            ..Strategy::Balanced.policy()
        }
    }
}

/// Where a value that only one sweep reads is kept in a ring buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RingBufferUse {
    Never,
    /// In segments where that saves more than [`OperationCosts::cached_points`]. Ring buffers cost some work twice, and
    /// may keep a field from being updated in place, so a saving that a core's cache holds anyway does not pay.
    ToSaveMemory,
    Always,
}

/// How many rows a loop nest may read before it is cut in two.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RowLimits {
    /// Statements are fused up to this many rows.
    pub fused: usize,
    /// An expression is cut only beyond this many, since its first part has to be stored and loaded again.
    pub uncut: usize,
    /// Each part of a cut must have this many rows fewer than the whole.
    pub relief: usize,
    /// Together the parts may have this many times the rows of the whole.
    pub row_growth: f64,
    /// And this many times its operations.
    pub operation_growth: f64,
}

impl RowLimits {
    const USUAL: RowLimits = RowLimits {
        fused: 24,
        uncut: 40,
        relief: 8,
        row_growth: 1.25,
        operation_growth: 1.1,
    };
    const NONE: RowLimits = RowLimits {
        fused: usize::MAX,
        uncut: usize::MAX,
        ..RowLimits::USUAL
    };
    const LESS_FUSION: RowLimits = RowLimits {
        fused: 12,
        ..RowLimits::USUAL
    };
    const TINY: RowLimits = RowLimits {
        fused: 6,
        uncut: 4,
        relief: 1,
        row_growth: 2.0,
        operation_growth: 1.5,
    };
}

/// All that the scheduler knows of the machine, from `model::operation_costs`. Costs are cycles for one vector.
#[derive(Clone, Copy, Debug)]
pub struct OperationCosts {
    pub load: f64,
    /// Any but a divide or a square root.
    pub operation: f64,
    /// In the program's precision. A square root counts as one too.
    pub divide: f64,
    /// One more buffer: its store, and its lines' way out of the core and back.
    pub buffer: f64,
    /// The values that a core's private caches hold.
    pub cached_points: f64,
}
