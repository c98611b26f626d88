//! Decides which expressions are stored in a buffer instead of being recomputed at each offset that reads them.
//!
//! Users are decided before their operands, so a cheap stage that is inlined makes the stage below it dearer to
//! inline, and nested stages cannot blow up. Expressions that are wanted on the same box at the same time share a loop
//! nest, so that what they have in common stays in registers.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;

use super::groups::Groups;
use super::renames::Contents;
use super::rows::{Expansion, Limits};
use crate::flow::Segment;
use crate::machine::{LINE_BYTES, Machine};
use crate::program::{Leaf, Node, NodeId, Offsets, Op, Precision};
use crate::region::{Point, Region, by_axis};

/// An expression with more uses than this is stored whatever their size, to bound the code.
const MAX_INLINED_USES: usize = 256;
/// So is one whose copies would add more operations than this.
const MAX_COPIED_OPERATIONS: f64 = 16384.0;
/// More outputs would make more streams than a core keeps track of.
const MAX_TOGETHER: usize = 16;
/// Of one group.
const MAX_CUTS: usize = 4;
/// The latest nests that an expression tries to join, which keeps the pass linear.
const MAX_CANDIDATES: usize = 64;

/// The expressions that one loop nest stores.
pub struct Stored {
    /// Operands first.
    pub nodes: Vec<NodeId>,
    /// Of their buffers. The region may pass that a little.
    pub size: Point,
    pub region: Region,
    pub every: u64,
    /// They are computed just before this group, and the groups from there on load them.
    pub before: usize,
    /// The nests before one group run from the deepest to that of depth 1.
    depth: usize,
    /// As [`Groups::read`], or none for a nest that no expression may join.
    read: u64,
}

#[derive(Clone, Copy)]
struct Use {
    group: usize,
    /// The nest of stored expressions that it is part of, if it is not part of the group itself.
    within: Option<usize>,
    offsets: Offsets,
    region: Region,
    /// The size whose indices `region` is in.
    size: Point,
    every: u64,
}

impl Use {
    /// A size that has the points which it reads.
    fn size_read(&self) -> Point {
        by_axis(|axis| match self.offsets.0[axis].terms() {
            Some([times, _, over]) => (self.size[axis] * times - 1) / over + 1,
            None => self.size[axis].max(self.offsets.0[axis].of(0) + 1),
        })
    }
}

/// Cycles for one vector.
struct Costs {
    load: f64,
    operation: f64,
    divide: f64,
    /// One more buffer: its store, and its lines' way out of the core and back.
    buffer: f64,
}

impl Costs {
    fn new(machine: &Machine, precision: Precision) -> Costs {
        let bits = machine.isa.widest_bits();
        let cost = machine.throughput(bits);
        let inner_links = &machine.caches[..machine.caches.len() - 1];
        let line: f64 = inner_links
            .iter()
            .map(|cache| 2.0 * cache.link.load + cache.link.evict)
            .sum();
        Costs {
            load: cost.load,
            operation: cost.mixed,
            divide: if precision == Precision::F32 {
                cost.divide_f32
            } else {
                cost.divide_f64
            },
            buffer: cost.store + line * f64::from(bits / 8) / LINE_BYTES as f64,
        }
    }

    /// What each node costs to recompute, given `stored`. Shared operands count twice, which errs towards storing.
    fn weigh(&self, segment: &Segment, stored: &[Stored]) -> Vec<f64> {
        let stored: FxHashSet<NodeId> = stored
            .iter()
            .flat_map(|nest| &nest.nodes)
            .copied()
            .collect();
        let mut weights: Vec<f64> = Vec::with_capacity(segment.graph.nodes().len());
        for node in segment.graph.nodes() {
            let of_operand = |id: &NodeId| {
                if stored.contains(id) {
                    self.load
                } else {
                    weights[id.index()]
                }
            };
            let below: f64 = node.operands().iter().map(of_operand).sum();
            let weight = match node {
                Node::Leaf(Leaf::Read(_)) => self.load,
                Node::Leaf(_) => 0.0,
                Node::Apply(Op::Div | Op::Sqrt, _) => below + self.divide,
                Node::Apply(..) => below + self.operation,
                // A dear operand of a shift will be stored itself.
                Node::Shift(..) | Node::Hold(_) => below.min(self.buffer),
            };
            weights.push(weight.min(100.0 * self.buffer));
        }
        weights
    }
}

/// The operations of each node, with those of a shared operand divided among its users.
fn sizes(segment: &Segment) -> Vec<f64> {
    let nodes = segment.graph.nodes();
    let mut users = vec![0u32; nodes.len()];
    nodes
        .iter()
        .flat_map(Node::operands)
        .for_each(|id| users[id.index()] += 1);
    let mut sizes: Vec<f64> = Vec::with_capacity(nodes.len());
    for node in nodes {
        sizes.push(
            1.0 + node
                .operands()
                .iter()
                .map(|id| sizes[id.index()] / f64::from(users[id.index()]))
                .sum::<f64>(),
        );
    }
    sizes
}

/// The nests of expressions to store, in the order in which they run.
pub fn choose(
    segment: &Segment,
    contents: &Contents,
    groups: &Groups,
    machine: &Machine,
    limits: Limits,
) -> Vec<Stored> {
    let costs = Costs::new(machine, segment.precision);
    let choose = |weights: &[f64], cuts: &FxHashSet<NodeId>| {
        choose_by(weights, cuts, segment, contents, groups, &costs)
    };
    let mut weights = costs.weigh(segment, &[]);
    let mut stored = choose(&weights, &FxHashSet::default());
    // What adds little to an operand that is stored anyway needs no buffer of its own.
    if !stored.is_empty() {
        weights = costs.weigh(segment, &stored);
        stored = choose(&weights, &FxHashSet::default());
    }
    let cuts = cuts(segment, groups, &stored, limits);
    if !cuts.is_empty() {
        stored = choose(&weights, &cuts);
    }
    stored.iter_mut().for_each(|nest| nest.nodes.reverse());
    stored.sort_by_key(|nest| (nest.before, Reverse(nest.depth)));
    stored
}

/// The expressions that are stored only to relieve a [crowded](super::rows) group. Each then becomes its producer.
fn cuts(
    segment: &Segment,
    groups: &Groups,
    stored: &[Stored],
    limits: Limits,
) -> FxHashSet<NodeId> {
    let (mut loaded, mut cuts) = (
        FxHashSet::from_iter(stored.iter().flat_map(|nest| nest.nodes.clone())),
        Vec::new(),
    );
    for (index, group) in groups
        .groups
        .iter()
        .enumerate()
        .filter(|(_, group)| group.uniform)
    {
        let statements = || group.statements.iter().map(|&own| &segment.operations[own]);
        let roots: Vec<_> = statements()
            .filter(|own| own.region().is_some())
            .map(|own| own.value())
            .collect();
        let may_store = |id: NodeId| {
            matches!(segment.graph[id], Node::Apply(..)) && groups.ready[id.index()] <= index
        };
        for _ in 0..MAX_CUTS {
            let Some(cut) = Expansion::of(segment, &roots, &loaded).best_cut(limits, may_store)
            else {
                break;
            };
            loaded.insert(cut);
            cuts.push(cut);
        }
    }
    cuts.into_iter().collect()
}

fn choose_by(
    weights: &[f64],
    cuts: &FxHashSet<NodeId>,
    segment: &Segment,
    contents: &Contents,
    groups: &Groups,
    costs: &Costs,
) -> Vec<Stored> {
    let sizes = sizes(segment);
    let mut uses: Vec<Vec<Use>> = vec![Vec::new(); weights.len()];
    for (group, members) in groups.groups.iter().enumerate() {
        for &index in &members.statements {
            debug_assert!(!contents.is_rename(segment.version_of(index)));
            let statement = &segment.operations[index];
            if let Some(region) = statement.region() {
                let (size, every) = (segment.sizes[index], statement.every());
                let root = Use {
                    group,
                    within: None,
                    offsets: Offsets::NONE,
                    region,
                    size,
                    every,
                };
                uses[statement.value().index()].push(root);
            }
        }
    }

    let mut stored = Vec::new();
    for (index, node) in segment.graph.nodes().iter().enumerate().rev() {
        let id = NodeId(index as u32);
        let mut own = merged(std::mem::take(&mut uses[index]));
        // The group that writes one of the node's fields must compute the node itself.
        let inlined = own.partition_point(|used| used.group < groups.ready[index]);
        let buffer = || buffer_for(id, &own[inlined..], segment, groups);
        let buffer = match node {
            // No one load could say where a factor reads inside a divisor.
            Node::Shift(_, by) if own.iter().any(|used| used.offsets.try_then(*by).is_none()) => {
                Some(buffer())
            }
            _ if own.len() == 1 && inlined == 0 && cuts.contains(&id) => Some(Stored {
                read: 0,
                ..buffer()
            }),
            Node::Apply(..) if own.len() > inlined + 1 => Some(buffer()).filter(|buffer| {
                is_worth_it(buffer, &own[inlined..], weights[index], sizes[index], costs)
            }),
            _ => None,
        };
        if let Some(
            buffer @ Stored {
                region,
                size,
                every,
                before,
                ..
            },
        ) = buffer
        {
            let within = Some(place(&mut stored, buffer, &own[inlined..]));
            own.truncate(inlined);
            own.push(Use {
                group: before,
                within,
                offsets: Offsets::NONE,
                region,
                size,
                every,
            });
        }
        if let Node::Shift(_, by) = node {
            own.iter_mut()
                .for_each(|used| used.offsets = used.offsets.then(*by));
        }
        for operand in node.operands() {
            if !matches!(segment.graph[*operand], Node::Leaf(_)) {
                uses[operand.index()].extend_from_slice(&own);
            }
        }
    }
    stored
}

/// Adds an expression to a nest that suits it, or else as one of its own, and gives that nest.
fn place(nests: &mut Vec<Stored>, new: Stored, uses: &[Use]) -> usize {
    let next = || uses.iter().filter(|used| used.group == new.before);
    let depth_of = |used: &Use| used.within.map_or(0, |nest| nests[nest].depth);
    let deepest_user = next().map(depth_of).max().unwrap_or(0);
    let suits = |&index: &usize| {
        let nest = &nests[index];
        let is_handed_on = |used: &Use| used.within == Some(index) && used.offsets == Offsets::NONE;
        (nest.before, nest.region, nest.size, nest.every)
            == (new.before, new.region, new.size, new.every)
            && (deepest_user..=deepest_user + 1).contains(&nest.depth)
            && next().all(|used| depth_of(used) < nest.depth || is_handed_on(used))
            && nest.read & new.read != 0
            && nest.nodes.len() < MAX_TOGETHER
    };
    let Some(index) = (0..nests.len()).rev().take(MAX_CANDIDATES).find(suits) else {
        nests.push(Stored {
            depth: deepest_user + 1,
            ..new
        });
        return nests.len() - 1;
    };
    nests[index].nodes.extend(new.nodes);
    nests[index].read |= new.read;
    index
}

/// Sorts by group, and joins the uses that one kernel would compute once.
fn merged(mut uses: Vec<Use>) -> Vec<Use> {
    let key = |used: &Use| (used.group, used.within, used.offsets);
    uses.sort_unstable_by_key(key);
    uses.dedup_by(|later, kept| {
        let same = key(later) == key(kept);
        if same {
            kept.region = kept.region.hull(&later.region);
            kept.size = by_axis(|axis| kept.size[axis].max(later.size[axis]));
        }
        same
    });
    uses
}

fn buffer_for(node: NodeId, uses: &[Use], segment: &Segment, groups: &Groups) -> Stored {
    let region = uses.iter().fold(Region::EMPTY, |hull, used| {
        hull.hull(&used.offsets.reach(&used.region))
    });
    let size = uses
        .iter()
        .fold(Region::EMPTY, |hull, used| {
            hull.hull(&Region::of_size(used.size_read()))
        })
        .hi;
    let every = uses
        .iter()
        .fold(0, |every, used| greatest_common_divisor(every, used.every));
    let (size, read) = (segment.ratios.snapped(size), groups.read[node.index()]);
    Stored {
        nodes: vec![node],
        size,
        region,
        every,
        before: uses[0].group,
        depth: 0,
        read,
    }
}

fn is_worth_it(buffer: &Stored, uses: &[Use], weight: f64, operations: f64, costs: &Costs) -> bool {
    let reads: f64 = uses
        .iter()
        .map(|used| used.region.volume() / used.every as f64)
        .sum();
    let storing =
        buffer.region.volume() / buffer.every as f64 * (weight + costs.buffer) + reads * costs.load;
    let too_much_code = uses.len() > MAX_INLINED_USES
        || (uses.len() - 1) as f64 * operations > MAX_COPIED_OPERATIONS;
    storing < reads * weight || too_much_code
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 {
        a
    } else {
        greatest_common_divisor(b, a % b)
    }
}
