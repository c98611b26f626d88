//! What the planner asks of a traversal, once for each segment.

use crate::model::Model;
use crate::plan::{Plan, Request};
use crate::planner::choice::Choice;
use crate::planner::scope::SegmentScope;
use crate::region::Point;

/// Each list has at least one value. Where that is not what the user asked for, a note says why.
pub trait TraversalChoices {
    /// Whether stores stream.
    fn stores(&self, scope: SegmentScope, notes: &mut Vec<String>) -> Vec<Choice>;

    fn strips(&self, scope: SegmentScope, notes: &mut Vec<String>) -> Vec<Choice>;

    fn preloads(&self, scope: SegmentScope, notes: &mut Vec<String>) -> Vec<Choice>;

    /// A list for each extent of the tile and of the block that the planner may choose.
    fn cuts(&self, scope: SegmentScope) -> Vec<Vec<Choice>>;

    /// A tile with room for every register block, in which the search tries those too.
    fn thick_tile(&self, scope: SegmentScope) -> Option<Point>;

    /// Notes what kept the chosen plan from going further.
    fn add_limits(&self, plan: &Plan, request: &Request, model: &Model, notes: &mut Vec<String>);
}
