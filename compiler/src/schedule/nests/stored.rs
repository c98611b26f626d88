//! Decides which expressions are stored in a buffer, instead of being computed again at each offset that reads them.
//!
//! The pass goes from the statements down to the leaves, and carries to each node the list of its *uses*: who needs it,
//! and at which offset. Take
//!
//! ```text
//! let g = exp(u + v)
//! w = g[x-1] + g[x+1]
//! ```
//!
//! The sum for `w` has one use. The shifts pass that on to `g` as two, at `x-1` and `x+1`. If `g` is inlined, `u + v`
//! inherits both. If `g` is stored, `u + v` has a single use, in the loop nest that stores `g`. So a node that is inlined
//! makes its operands dearer to inline, and nested stencils cannot grow exponentially.
//!
//! Expressions that are wanted on the same box at the same time share a loop nest, so that what they have in common
//! stays in registers.

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::FxHashSet;

use super::groups::{Group, RoughSet, SegmentReads};
use super::rows::Expansion;
use crate::flow::Segment;
use crate::program::{Layers, Leaf, Node, NodeId, Offsets, Op};
use crate::region::AXES;
use crate::region::{Region, by_axis};
use crate::schedule::policy::{OperationCosts, Policy};

/// An expression with more uses than this is stored whatever it costs, to bound the code.
const MAX_INLINED_USES: usize = 256;
/// So is one whose copies would add more operations than this.
const MAX_COPIED_OPERATIONS: f64 = 16384.0;
/// The most expressions in one nest. More would make more streams than a core keeps track of.
const MAX_TOGETHER: usize = 16;
/// The most expressions that are cut from one group.
const MAX_CUTS: usize = 4;
/// An expression tries to join only so many of the latest nests, which keeps the pass linear.
const MAX_NESTS_TRIED: usize = 64;

/// The cost of inlining is capped at that of so many buffers, far beyond the point at which storing pays.
const MAX_COST_IN_BUFFERS: f64 = 100.0;

/// A vector that is gathered lane by lane takes about as long as so many that are loaded whole.
const LOADS_OF_A_LOOKUP: f64 = 8.0;

/// The expressions that one loop nest stores.
#[derive(PartialEq)]
pub struct StoredNest {
    /// Operands first, once the pass is done.
    pub nodes: Vec<NodeId>,
    pub stored_box: StoredBox,
    /// How far from its group it runs: 1 is just before the group, 2 is before those of depth 1, and so on.
    depth: usize,
    /// The values that its expressions read, as a set that may hold too much. It is empty for a nest that no expression may join.
    inputs: RoughSet,
}

/// Where and when an expression is stored.
#[derive(Clone, Copy, PartialEq)]
pub struct StoredBox {
    /// That of its buffer. The region may reach a little beyond, into ghost cells.
    pub span: Region,
    pub region: Region,
    /// All those along which it varies.
    pub layers: Layers,
    /// It is computed once in so many steps.
    pub every: u64,
    /// It is computed ahead of this group, and the groups from there on load it.
    pub before_group: usize,
}

/// One need for a node's value: by a loop nest, at an offset from each of its points.
#[derive(Clone, Copy)]
struct Use {
    group: usize,
    /// The user, if that is a stored nest ahead of the group. `None` for the group itself.
    nest: Option<usize>,
    offsets: Offsets,
    /// The user's points.
    region: Region,
    /// The span whose indices `region` is in.
    span: Region,
    /// The user runs once in so many steps.
    every: u64,
    /// The user's.
    layer_count: usize,
}

impl Use {
    /// The span that it reads from. A user of 9 points reads 18 through `[2*x]`, and 5 through `[floor(x/2)]`.
    fn span_read(&self) -> Region {
        Region::of_ranges(by_axis(|axis| {
            let Range { start, end } = self.span.along(axis);
            let offset = self.offsets.0[axis];
            match offset.terms() {
                // The index is `(times * x + shift) / over`. A shift reaches into ghost cells, and widens no span.
                Some([times, _shift, over]) => start * times / over..(end * times - 1) / over + 1,
                // A fixed index, as in `[x = 12]`, must be in the span.
                None => start.min(offset.of(0).max(0))..end.max(offset.of(0) + 1),
            }
        }))
    }
}

/// The nests of expressions to store, in the order in which they run.
pub fn choose(
    segment: &Segment,
    reads: &SegmentReads,
    groups: &[Group],
    policy: &Policy,
    costs: &OperationCosts,
) -> Vec<StoredNest> {
    let mut chooser = Chooser {
        segment,
        reads,
        groups,
        policy,
        costs,
        first_ready_group: reads.first_ready_groups(segment, groups),
        code_sizes: code_sizes(segment),
        layers: layers_of_nodes(segment),
        inline_cycles: inline_cycles(segment, &FxHashSet::default(), costs),
        cuts: FxHashSet::default(),
    };
    let mut nests = chooser.choose_nests();
    if !nests.is_empty() {
        // If `g` is stored, `2 * g` has become cheap to inline. So all is decided again with those costs.
        chooser.inline_cycles = inline_cycles(segment, &nodes_of(&nests), costs);
        nests = chooser.choose_nests();
    }
    // Only now is it known which rows each group loads.
    chooser.cuts = chooser.find_cuts(nodes_of(&nests));
    if !chooser.cuts.is_empty() {
        nests = chooser.choose_nests();
    }
    // The nodes were added users first.
    for nest in &mut nests {
        nest.nodes.reverse();
    }
    nests.sort_by_key(|nest| (nest.stored_box.before_group, Reverse(nest.depth)));
    nests
}

fn nodes_of(nests: &[StoredNest]) -> FxHashSet<NodeId> {
    nests.iter().flat_map(|nest| &nest.nodes).copied().collect()
}

struct Chooser<'a> {
    segment: &'a Segment,
    reads: &'a SegmentReads,
    groups: &'a [Group],
    policy: &'a Policy,
    costs: &'a OperationCosts,
    /// For each node, the first group ahead of which it can be stored. Until then an input is not in memory.
    first_ready_group: Vec<usize>,
    /// For each node, the operations that a copy of it adds to a kernel.
    code_sizes: Vec<f64>,
    /// For each node. Empty if no operation has a data axis.
    layers: Vec<Layers>,
    /// For each node, what it costs to compute once more.
    inline_cycles: Vec<f64>,
    /// The nodes that are stored only to relieve a [crowded](super::rows) group.
    cuts: FxHashSet<NodeId>,
}

impl Chooser<'_> {
    /// Decides every node, users before their operands.
    fn choose_nests(&self) -> Vec<StoredNest> {
        let graph = &self.segment.graph;
        let mut uses_of = self.uses_by_statements();
        let mut nests = Vec::new();
        for (index, node) in graph.nodes().iter().enumerate().rev() {
            let id = NodeId(index as u32);
            let mut uses = merge_uses(std::mem::take(&mut uses_of[index]));
            // If an input of the node is made by a group and is still in its registers, that group must compute the node
            // itself. Only the uses of later groups could load it.
            let first_loading_use =
                uses.partition_point(|used| used.group < self.first_ready_group[index]);
            let could_load = &uses[first_loading_use..];

            // A cut relieves one use in one group. A node with several uses is stored only if that pays.
            let is_cut = uses.len() == 1 && first_loading_use == 0 && self.cuts.contains(&id);
            // No group reads its own results through a shift, so all uses of a shift could load it.
            if is_cut || shift_needs_a_buffer(node, &uses) || self.storing_pays(id, could_load) {
                let stored_box = self.box_for(id, could_load);
                // A cut gets a nest to itself, since sharing one would crowd that in turn. With no inputs it shares no
                // loads, so it joins no nest, and nothing joins its own.
                let inputs = if is_cut {
                    RoughSet::EMPTY
                } else {
                    self.reads.contents_of(id)
                };
                let nest = join_or_open_nest(&mut nests, id, stored_box, inputs, could_load);
                // Those users load the node now, so its operands serve the storing nest in their place.
                uses.truncate(first_loading_use);
                uses.push(Use {
                    group: stored_box.before_group,
                    nest: Some(nest),
                    offsets: Offsets::NONE,
                    region: stored_box.region,
                    span: stored_box.span,
                    every: stored_box.every,
                    layer_count: assumed_count(stored_box.layers),
                });
            }

            // Operands inherit the uses, through the shift if the node is one. A leaf is never stored.
            if let Node::Shift(_, by) = node {
                for used in &mut uses {
                    used.offsets = used.offsets.then(*by);
                }
            }
            for &operand in node.operands() {
                if !matches!(graph[operand], Node::Leaf(_)) {
                    uses_of[operand.index()].extend_from_slice(&uses);
                }
            }
        }
        nests
    }

    /// For each node, the statements whose whole value it is. Only kernels load stored expressions.
    fn uses_by_statements(&self) -> Vec<Vec<Use>> {
        let mut uses_of = vec![Vec::new(); self.segment.graph.nodes().len()];
        for (group, Group { statements, .. }) in self.groups.iter().enumerate() {
            for &statement in statements {
                let operation = &self.segment.operations[statement];
                if operation.has_kernel() {
                    uses_of[operation.value().index()].push(Use {
                        group,
                        nest: None,
                        offsets: Offsets::NONE,
                        region: operation.covered(),
                        layer_count: assumed_count(operation.layers()),
                        span: self.segment.spans[statement],
                        every: operation.every(),
                    });
                }
            }
        }
        uses_of
    }

    /// Whether it is cheaper to compute a node once and load it for these uses, or its copies would be too much code.
    fn storing_pays(&self, id: NodeId, uses: &[Use]) -> bool {
        // One use repeats it too, in the layers along which it does not vary.
        let own_layers = assumed_count(self.layers_of(id));
        let is_repeated = uses.len() > 1 || uses.iter().any(|used| used.layer_count > own_layers);
        if !is_repeated || !matches!(self.segment.graph[id], Node::Apply(..) | Node::Lookup(..)) {
            return false;
        }
        let copied_operations = (uses.len() - 1) as f64 * self.code_sizes[id.index()];
        if uses.len() > MAX_INLINED_USES || copied_operations > MAX_COPIED_OPERATIONS {
            return true;
        }
        let stored_box = self.box_for(id, uses);
        if stored_box.layers.points.is_some() {
            // It could take any amount of memory.
            return false;
        }
        // Points are averaged over the steps, since a record may be taken only in some.
        let points_stored =
            stored_box.region.volume() * own_layers as f64 / stored_box.every as f64;
        let points_used: f64 = uses
            .iter()
            .map(|used| used.region.volume() * used.layer_count as f64 / used.every as f64)
            .sum();
        // A stored point is computed once, goes out to its buffer and back, and is loaded by each use.
        let cycles = self.inline_cycles[id.index()];
        let storing = points_stored * (cycles + self.costs.buffer) + points_used * self.costs.load;
        let inlining = points_used * cycles;
        // The policy may ask that storing be faster by some factor.
        storing * self.policy.least_storing_gain < inlining
    }

    fn layers_of(&self, id: NodeId) -> Layers {
        self.layers.get(id.index()).copied().unwrap_or_default()
    }

    /// The least box that serves all these uses of a node, which are sorted by group.
    fn box_for(&self, id: NodeId, uses: &[Use]) -> StoredBox {
        let mut region = Region::EMPTY;
        let mut span = Region::EMPTY;
        let mut every = 0;
        for used in uses {
            region = region.hull(&used.offsets.reach(&used.region));
            span = span.hull(&used.span_read());
            every = greatest_common_divisor(every, used.every);
        }
        StoredBox {
            // Rounded to the span of a field where one is near, so that the two can share buffers.
            span: self.segment.ratios.snapped(&span),
            region,
            layers: self.layers_of(id),
            every,
            before_group: uses[0].group,
        }
    }

    /// The nodes to cut from crowded groups, given those that are `loaded` anyway.
    fn find_cuts(&self, mut loaded: FxHashSet<NodeId>) -> FxHashSet<NodeId> {
        let mut cuts = FxHashSet::default();
        for (index, group) in self.groups.iter().enumerate() {
            // A cut is stored on one box, so all statements of the group must have the same.
            if group.has_rims {
                continue;
            }
            let mut roots = Vec::new();
            for &statement in &group.statements {
                let operation = &self.segment.operations[statement];
                if operation.has_kernel() {
                    roots.push(operation.value());
                }
            }
            let may_store = |id: NodeId| {
                matches!(self.segment.graph[id], Node::Apply(..))
                    && self.layers_of(id).points.is_none()
                    && self.first_ready_group[id.index()] <= index
            };
            for _ in 0..MAX_CUTS {
                let expansion = Expansion::of(self.segment, &roots, &loaded);
                let Some(cut) = expansion.best_cut(&self.policy.rows, may_store) else {
                    break;
                };
                loaded.insert(cut);
                cuts.insert(cut);
            }
        }
        cuts
    }
}

/// Whether a shift and one of its uses add up to an index that no single load can have, as in `u[2*x][floor(x/2)]`.
fn shift_needs_a_buffer(node: &Node, uses: &[Use]) -> bool {
    let Node::Shift(_, by) = node else {
        return false;
    };
    uses.iter().any(|used| used.offsets.try_then(*by).is_none())
}

/// Adds a node to a recent nest that suits it, or else to a new one. Gives the index of that nest.
fn join_or_open_nest(
    nests: &mut Vec<StoredNest>,
    node: NodeId,
    stored_box: StoredBox,
    inputs: RoughSet,
    uses: &[Use],
) -> usize {
    // Users in later groups run after any nest ahead of this group, so only the users in this group limit the order.
    let in_first_group = uses.partition_point(|used| used.group == stored_box.before_group);
    let uses = &uses[..in_first_group];
    // The group itself runs last, at depth 0. The user that runs first is the deepest.
    let depth_of = |used: &Use| used.nest.map_or(0, |nest| nests[nest].depth);
    let deepest_user = uses.iter().map(depth_of).max().unwrap_or(0);

    for index in (0..nests.len()).rev().take(MAX_NESTS_TRIED) {
        let nest = &nests[index];
        // A user in the nest itself can take the value from a register, but only at the point being computed.
        let comes_in_time = |used: &Use| {
            depth_of(used) < nest.depth || used.nest == Some(index) && used.offsets == Offsets::NONE
        };
        let is_legal = nest.stored_box == stored_box && uses.iter().all(comes_in_time);
        // In a nest that runs sooner, the value would hold its buffer for longer than it must.
        let is_just_ahead = nest.depth <= deepest_user + 1;
        let shares_loads = nest.inputs.meets(inputs);
        if is_legal && is_just_ahead && shares_loads && nest.nodes.len() < MAX_TOGETHER {
            nests[index].nodes.push(node);
            nests[index].inputs |= inputs;
            return index;
        }
    }
    nests.push(StoredNest {
        nodes: vec![node],
        stored_box,
        depth: deepest_user + 1,
        inputs,
    });
    nests.len() - 1
}

/// Sorts uses by group, and joins those that one kernel would compute once.
fn merge_uses(mut uses: Vec<Use>) -> Vec<Use> {
    let key = |used: &Use| (used.group, used.nest, used.offsets);
    uses.sort_unstable_by_key(key);
    uses.dedup_by(|later, kept| {
        let is_same = key(later) == key(kept);
        if is_same {
            kept.region = kept.region.hull(&later.region);
            kept.span = kept.span.hull(&later.span);
            kept.every = greatest_common_divisor(kept.every, later.every);
        }
        is_same
    });
    uses
}

/// What each node costs to compute, if those in `stored` are loaded. A shared operand counts for each of its users,
/// which errs towards storing.
fn inline_cycles(
    segment: &Segment,
    stored: &FxHashSet<NodeId>,
    costs: &OperationCosts,
) -> Vec<f64> {
    let mut cycles: Vec<f64> = Vec::with_capacity(segment.graph.nodes().len());
    for node in segment.graph.nodes() {
        let mut of_operands = 0.0;
        for operand in node.operands() {
            of_operands += if stored.contains(operand) {
                costs.load
            } else {
                cycles[operand.index()]
            };
        }
        let total = match node {
            Node::Lookup(..) => of_operands + LOADS_OF_A_LOOKUP * costs.load,
            Node::Leaf(Leaf::Read(_)) => costs.load,
            Node::Leaf(_) => 0.0,
            Node::Apply(Op::Div | Op::Sqrt, _) => of_operands + costs.divide,
            Node::Apply(..) => of_operands + costs.operation,
            // A dear operand of a shift will be stored itself. A `Hold` marks a `let`, and computes nothing.
            Node::Shift(..) | Node::Hold(_) => of_operands.min(costs.buffer),
        };
        // Shared operands would otherwise make the sums grow exponentially.
        cycles.push(total.min(MAX_COST_IN_BUFFERS * costs.buffer));
    }
    cycles
}

/// A run may load any number of points.
fn assumed_count(layers: Layers) -> usize {
    const POINTS_OF_A_SET: usize = 100;
    layers.data_count() * layers.points.map_or(1, |_| POINTS_OF_A_SET)
}

/// See `Chooser::layers`.
fn layers_of_nodes(segment: &Segment) -> Vec<Layers> {
    let mut of_nodes: Vec<Layers> = Vec::new();
    if segment
        .operations
        .iter()
        .all(|operation| operation.layers().is_single())
    {
        return of_nodes;
    }
    // Operations that have a point set share a segment only if it is the same.
    let any_set = segment
        .operations
        .iter()
        .find_map(|operation| operation.layers().points);
    for node in segment.graph.nodes() {
        let mut axes = Vec::new();
        let mut points = node
            .operands()
            .iter()
            .find_map(|operand| of_nodes[operand.index()].points);
        for operand in node.computed_operands() {
            axes.extend(of_nodes[operand.index()].axes());
        }
        match *node {
            Node::Leaf(Leaf::DataCoordinate(axis)) => axes.push(axis),
            Node::Leaf(Leaf::PointIndex) => points = any_set,
            Node::Leaf(Leaf::Read(version)) => {
                let layers = segment.fields[segment.field_of(version)].layers();
                axes.extend(layers.axes());
                points = layers.points;
            }
            Node::Lookup(lookup, [field, ..]) => {
                let pairs = of_nodes[field.index()].axes().zip(&lookup.counts[AXES..]);
                axes.extend(
                    pairs
                        .filter(|&(_, &count)| count == 0)
                        .map(|(axis, _)| axis),
                );
            }
            _ => {}
        }
        axes.sort_unstable();
        axes.dedup();
        let mut layers = Layers::whole(axes);
        layers.points = points;
        of_nodes.push(layers);
    }
    of_nodes
}

/// The operations of each node, with those of a shared operand divided among its users.
fn code_sizes(segment: &Segment) -> Vec<f64> {
    let nodes = segment.graph.nodes();
    let mut users = vec![0u32; nodes.len()];
    for operand in nodes.iter().flat_map(Node::operands) {
        users[operand.index()] += 1;
    }
    let mut sizes: Vec<f64> = Vec::with_capacity(nodes.len());
    for node in nodes {
        let mut of_operands = 0.0;
        for operand in node.operands() {
            of_operands += sizes[operand.index()] / f64::from(users[operand.index()]);
        }
        sizes.push(1.0 + of_operands);
    }
    sizes
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 {
        a
    } else {
        greatest_common_divisor(b, a % b)
    }
}
