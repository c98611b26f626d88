//! Fuses consecutive statements into groups that one loop nest computes.

use std::ops::{BitOr, BitOrAssign};

use cranelift_entity::{EntityRef, SecondaryMap};

use super::contents::{Content, Contents};
use super::rows::RowSet;
use crate::flow::Segment;
use crate::program::{Leaf, Node, NodeId, Operation, Reduction, Version};
use crate::region::Region;
use crate::schedule::policy::RowLimits;

/// Of one group, here and in ordered segments.
pub const MAX_STATEMENTS: usize = 64;
/// Statements are fused on their common box only if it is this much of each one's region.
const LEAST_SHARE: f64 = 0.6;
/// The rest of each region, its rim, gets code of its own. A program whose copies could pass this size is bound by its
/// arithmetic, and would gain nothing for them.
const MAX_RIM_NODES: usize = 32768;

#[derive(PartialEq)]
pub struct Group {
    /// Indices into the segment's operations.
    pub statements: Vec<usize>,
    /// The box that all its statements cover.
    pub common: Region,
    /// Whether any of them covers more than that.
    pub has_rims: bool,
}

/// A set of versions, hashed to 64 bits. It may seem to hold more than it does, so it serves heuristics only.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct RoughSet(u64);

impl RoughSet {
    pub const EMPTY: RoughSet = RoughSet(0);

    fn of(content: Content) -> RoughSet {
        match content {
            Content::Version(version) => RoughSet(1 << (version.index() % 64)),
            Content::Stored(_) => RoughSet::EMPTY,
        }
    }

    pub fn meets(self, other: RoughSet) -> bool {
        self.0 & other.0 != 0
    }

    fn holds(self, content: Content) -> bool {
        self.meets(RoughSet::of(content))
    }
}

impl BitOr for RoughSet {
    type Output = RoughSet;

    fn bitor(self, other: RoughSet) -> RoughSet {
        RoughSet(self.0 | other.0)
    }
}

impl BitOrAssign for RoughSet {
    fn bitor_assign(&mut self, other: RoughSet) {
        self.0 |= other.0;
    }
}

/// The contents that an expression reads.
#[derive(Clone, Copy, Default)]
struct NodeInputs {
    /// The one that is made last. `None` if it reads nothing.
    latest: Option<Content>,
    /// The same among those that it reads at an offset.
    latest_shifted: Option<Content>,
    all: RoughSet,
    shifted: RoughSet,
}

impl NodeInputs {
    fn union(self, other: NodeInputs) -> NodeInputs {
        NodeInputs {
            latest: self.latest.max(other.latest),
            latest_shifted: self.latest_shifted.max(other.latest_shifted),
            all: self.all | other.all,
            shifted: self.shifted | other.shifted,
        }
    }
}

/// What the expressions of a segment read, however they are fused.
pub struct SegmentReads {
    /// For each node.
    inputs: Vec<NodeInputs>,
    /// For each operation.
    rows: Vec<RowSet>,
}

impl SegmentReads {
    pub fn of(segment: &Segment, contents: &Contents) -> SegmentReads {
        let mut inputs: Vec<NodeInputs> = Vec::with_capacity(segment.graph.nodes().len());
        for node in segment.graph.nodes() {
            let mut read = NodeInputs::default();
            for operand in node.operands() {
                read = read.union(inputs[operand.index()]);
            }
            match *node {
                Node::Leaf(Leaf::Read(version)) => {
                    read.latest = Some(contents.of(version));
                    read.all = RoughSet::of(contents.of(version));
                }
                Node::Lookup(_, [field, ..]) => {
                    let field = inputs[field.index()];
                    read.latest_shifted = read.latest_shifted.max(field.latest);
                    read.shifted |= field.all;
                }
                Node::Shift(..) => {
                    read.latest_shifted = read.latest;
                    read.shifted = read.all;
                }
                _ => {}
            }
            inputs.push(read);
        }
        let rows_of = |operation: &Operation| RowSet::read_by(segment, operation.value());
        let rows = segment.operations.iter().map(rows_of).collect();
        SegmentReads { inputs, rows }
    }

    pub fn contents_of(&self, node: NodeId) -> RoughSet {
        self.inputs[node.index()].all
    }

    /// For each node, the first group that can read all its inputs from memory: the one after the last that writes any.
    pub fn first_ready_groups(&self, segment: &Segment, groups: &[Group]) -> Vec<usize> {
        // Versions from before the segment keep the 0.
        let mut group_after = SecondaryMap::<Version, usize>::new();
        for (index, group) in groups.iter().enumerate() {
            for &statement in &group.statements {
                group_after[segment.version_of(statement)] = index + 1;
            }
        }
        let first_ready = |inputs: &NodeInputs| match inputs.latest {
            Some(Content::Version(version)) => group_after[version],
            _ => 0,
        };
        self.inputs.iter().map(first_ready).collect()
    }
}

/// Adds each statement to the group before it if it can, and starts a new group if not. Renames are in none.
pub fn fuse(
    segment: &Segment,
    contents: &Contents,
    reads: &SegmentReads,
    limits: &RowLimits,
) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    // Of the last group. What it writes counts as read, since a statement that reads that shares data with it.
    let mut group_inputs = NodeInputs::default();
    let mut group_rows = RowSet::default();
    for (index, operation) in segment.operations.iter().enumerate() {
        if contents.is_rename(segment.version_of(index)) {
            continue;
        }
        let statement = Newcomer {
            segment,
            contents,
            index,
            inputs: reads.inputs[operation.value().index()],
        };
        let rows = &reads.rows[index];
        let joins = groups.last().is_some_and(|group| {
            statement.may_join(group)
                && statement.gains_by_joining(group, group_inputs)
                && (!group_rows.is_crowded_by(rows, limits) || statement.reads_replaced(group))
        });
        let region = operation.covered();
        match groups.last_mut() {
            Some(group) if joins => {
                group.has_rims |= group.common != region;
                group.common = group.common.intersect(&region);
                group.statements.push(index);
            }
            _ => {
                groups.push(Group {
                    statements: vec![index],
                    common: region,
                    has_rims: false,
                });
                group_inputs = NodeInputs::default();
                group_rows.clear();
            }
        }
        group_inputs = group_inputs.union(statement.inputs);
        group_inputs.all |= RoughSet::of(Content::made_by(segment, index));
        group_rows.add(rows);
    }
    groups
}

/// The statement after a group.
struct Newcomer<'a> {
    segment: &'a Segment,
    contents: &'a Contents,
    /// Into the segment's operations.
    index: usize,
    inputs: NodeInputs,
}

impl Newcomer<'_> {
    /// Whether one loop nest can compute both, point by point.
    fn may_join(&self, group: &Group) -> bool {
        let segment = self.segment;
        let first = group.statements[0];
        let operation = &segment.operations[self.index];
        let leader = &segment.operations[first];
        let can_be_fused = |operation: &Operation| {
            operation.has_kernel() && !matches!(operation, Operation::Project { .. })
        };
        let ratio_of = |statement: usize| segment.ratios.ratio(&segment.spans[statement]);
        // It may read what the group writes only at the point itself, and may not write it again.
        let first_written = Some(Content::made_by(segment, first));
        can_be_fused(operation)
            && can_be_fused(leader)
            && operation.layers() == leader.layers()
            && self.inputs.latest_shifted < first_written
            && self.contents.replaced[self.index] < first_written
            && self.runs_in_step_with(group)
            && ratio_of(self.index) == ratio_of(first)
    }

    /// Whether it runs in the same steps as the group, or the two differ by reductions for records of one period.
    ///
    /// Those get a second kernel, which takes the group's place in their steps. They must not make its box smaller for the
    /// other steps. Nor may they have rims before an assignment, which could then no longer be in place.
    fn runs_in_step_with(&self, group: &Group) -> bool {
        let operation = &self.segment.operations[self.index];
        let members = group.statements.iter();
        let periods = members.map(|&member| self.segment.operations[member].every());
        let longest = periods.clone().max().unwrap_or(1);
        let shortest = periods.min().unwrap_or(1);
        let region = operation.covered();
        match operation.every() {
            every if every == shortest && every == longest => true,
            1 => !group.has_rims && region == group.common,
            every => (longest == 1 || longest == every) && region.contains(&group.common),
        }
    }

    fn gains_by_joining(&self, group: &Group, group_inputs: NodeInputs) -> bool {
        let shares_data = self.inputs.all.meets(group_inputs.all);
        // Alone it could update its field in place, but not while the group reads the neighbours there.
        let costs_a_buffer = self.contents.replaced[self.index].is_some_and(|replaced| {
            group_inputs.shifted.holds(replaced) && !self.inputs.shifted.holds(replaced)
        });
        (shares_data || self.follows_another_check(group))
            && !costs_a_buffer
            && group.statements.len() < MAX_STATEMENTS
            && self.has_similar_region(group)
    }

    /// The tests of a statement's indices come just before it, and each shares data with it.
    fn follows_another_check(&self, group: &Group) -> bool {
        let is_a_check = |statement: usize| {
            matches!(
                self.segment.operations[statement],
                Operation::Reduce {
                    reduction: Reduction::FirstNonzero,
                    ..
                }
            )
        };
        is_a_check(self.index) && group.statements.last().copied().is_some_and(is_a_check)
    }

    fn has_similar_region(&self, group: &Group) -> bool {
        let region_of = |statement: usize| self.segment.operations[statement].covered();
        let region = region_of(self.index);
        if !group.has_rims && group.common == region {
            return true;
        }
        let rim_nodes = self.segment.graph.nodes().len() * (group.statements.len() + 1);
        let common = group.common.intersect(&region).volume();
        let mut statements = group.statements.iter().chain([&self.index]);
        rim_nodes <= MAX_RIM_NODES
            && statements.all(|&statement| common >= LEAST_SHARE * region_of(statement).volume())
    }

    /// Whether it reads a value that the group replaces. In a later loop nest, that would need a buffer of its own.
    fn reads_replaced(&self, group: &Group) -> bool {
        let members = group.statements.iter();
        members
            .filter_map(|&member| self.contents.replaced[member])
            .any(|replaced| self.inputs.all.holds(replaced))
    }
}
