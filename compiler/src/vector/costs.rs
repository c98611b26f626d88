//! The costs by which lowering chooses between instructions that give the same bits.
//!
//! Lowering has no figures of its own. The model fills this table (`model/lowering_costs.rs`), and a plan carries it to
//! the back end, so that the code that runs is the code that was counted.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LoweringCosts {
    /// A load that straddles two cache lines, in plain loads.
    pub split_load: f64,
    pub division: DivisionCosts,
    pub pipeline: PipelineCosts,
    pub lookup: LookupCosts,
}

/// Of reads at computed indices, in cycles.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LookupCosts {
    /// Each lane of a gather instruction.
    pub gathered_lane: f64,
    /// A lane that is loaded by itself and put into its place.
    pub loaded_lane: f64,
    /// One permute of a part of a table, with the comparison and the selection that take its result.
    pub permute: f64,
}

impl LookupCosts {
    /// Of a gather, done the quicker way.
    pub fn lane(&self) -> f64 {
        self.gathered_lane.min(self.loaded_lane)
    }
}

/// Of a vector of f64, in plain arithmetic operations.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DivisionCosts {
    /// How long a divide keeps the divider busy. 0 where the divider's throughput does not matter.
    pub divider: f64,
    /// What a divide takes of the arithmetic pipes besides.
    pub divide_in_pipes: f64,
    /// What a division by Newton's method takes of them.
    pub iteration_in_pipes: f64,
    /// The share of the time for which a long kernel can keep those pipes busy.
    pub pipe_utilization: f64,
}

/// How a core overlaps instructions. Times are in cycles.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PipelineCosts {
    /// The instructions that it starts in a cycle.
    pub issue_width: u16,
    /// The instructions that it looks past for other work.
    pub reorder_buffer: u16,
    /// From the start of a divide or a square root to that of the next.
    pub divide_interval: u16,
    pub divide_latency: u16,
    /// Of an FMA too.
    pub multiply_latency: u16,
    pub align_latency: u16,
    pub estimate_latency: u16,
    pub other_latency: u16,
}
