//! The expression graph. Equal expressions are one node, and operands come before their users, so a pass is a loop
//! over the nodes and never a recursion.

use std::hash::BuildHasher;

use cranelift_entity::{EntityRef, entity_impl};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::handles::{FieldId, ScalarId};
use super::layers::{DataAxis, MAX_FIELD_DATA_AXES};
use super::lookup::{LOOKUP_AXES, Lookup};
use super::offsets::{Offset, Offsets};
use super::op::{MAX_OPERANDS, Op};
use super::random::Distribution;
use crate::region::Axis;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(pub u32);

impl NodeId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The values of a field between two assignments.
///
/// Version `f` is field `f` at the start of the step, or in a start value. Version `fields.len() + s` is what statement
/// `s` leaves in its field, so a later version has a larger number.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Version(u32);
entity_impl!(Version, "v");

impl Version {
    /// What a field holds at the start of the step, or in a start value.
    pub fn at_start(field: FieldId) -> Version {
        Version::new(field.index())
    }

    /// The inverse of [`Version::at_start`], for a version that no statement makes.
    pub fn start_field(self) -> FieldId {
        FieldId::new(self.index())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Leaf {
    /// The bits of an f64, rounded once to the precision in use.
    Number(u64),
    /// A bit pattern, cut to the width of the precision in use. All ones is true, and zero is false.
    Bits(u64),
    Time,
    Coordinate(Axis),
    /// The low bits of a coordinate as an integer. Only fixing the arithmetic makes these.
    Index(Axis),
    /// The index of the present layer along a data axis.
    DataCoordinate(DataAxis),
    /// The position of the present point in its point set.
    PointIndex,
    /// `random` and `normal` in a start value, with the bits of the f64 seed. They differ along all axes of the field.
    Random(u64),
    Normal(u64),
    /// The same in a step, where they depend on `t` too. Fixing the arithmetic leaves none.
    Noise(Distribution, u64, Members),
    Read(Version),
    /// Only in a formula: which of its shifted reads.
    Neighbour(u32),
    /// A node of `Program::timeline`. In a segment, which result of its `uniforms`.
    Uniform(u32),
    /// What the statement with this index gave when it last ran.
    Result(u32),
    /// The array that the statement with this index gave. It is all of the value of an assignment off the grid, whose
    /// layers are the array's.
    Collected(u32),
    /// The latest value of a scalar record.
    Record(u32),
    /// What a scalar holds, outside the step.
    Scalar(ScalarId),
}

/// The axes besides the grid's along which noise differs. Noise that has a point set, or is `off_grid`, has none of
/// the grid's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Members {
    pub data: [Option<DataAxis>; MAX_FIELD_DATA_AXES],
    pub has_points: bool,
    pub is_off_grid: bool,
}

impl Leaf {
    pub fn scalar(self) -> Option<ScalarId> {
        if let Leaf::Scalar(scalar) = self {
            Some(scalar)
        } else {
            None
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    Leaf(Leaf),
    /// Operands past the operation's arity are `NodeId(0)`.
    Apply(Op, [NodeId; MAX_OPERANDS]),
    /// The operand, taken at other points.
    Shift(NodeId, Offsets),
    /// A `let`, which nothing is fused across. Fixing the arithmetic removes these.
    Hold(NodeId),
    /// The first operand is a `Leaf::Read`, which only names the version: it is not read at the point itself. Then come
    /// the steps of each axis that has any, and `NodeId(0)` after those.
    Lookup(Lookup, [NodeId; 1 + LOOKUP_AXES]),
}

impl Node {
    pub fn apply(op: Op, operands: &[NodeId]) -> Node {
        let mut padded = [NodeId(0); MAX_OPERANDS];
        padded[..op.arity()].copy_from_slice(operands);
        Node::Apply(op, padded)
    }

    /// `steps` has one for each of [`Lookup::stepped_axes`].
    pub fn lookup(lookup: Lookup, read: NodeId, steps: &[NodeId]) -> Node {
        debug_assert_eq!(steps.len(), lookup.stepped_axes().count());
        let mut operands = [NodeId(0); 1 + LOOKUP_AXES];
        operands[0] = read;
        operands[1..=steps.len()].copy_from_slice(steps);
        Node::Lookup(lookup, operands)
    }

    /// The operands whose values it needs, which are all but the read of a lookup.
    pub fn computed_operands(&self) -> &[NodeId] {
        match self {
            Node::Lookup(..) => &self.operands()[1..],
            _ => self.operands(),
        }
    }

    pub fn as_leaf(&self) -> Option<Leaf> {
        match *self {
            Node::Leaf(leaf) => Some(leaf),
            _ => None,
        }
    }

    pub fn operands(&self) -> &[NodeId] {
        match self {
            Node::Leaf(_) => &[],
            Node::Apply(op, operands) => &operands[..op.arity()],
            Node::Shift(operand, _) | Node::Hold(operand) => std::slice::from_ref(operand),
            Node::Lookup(lookup, operands) => &operands[..=lookup.stepped_axes().count()],
        }
    }

    pub fn map_operands(mut self, mut replace: impl FnMut(NodeId) -> NodeId) -> Node {
        match &mut self {
            Node::Leaf(_) => {}
            Node::Apply(op, operands) => {
                for id in &mut operands[..op.arity()] {
                    *id = replace(*id);
                }
            }
            Node::Shift(operand, _) | Node::Hold(operand) => *operand = replace(*operand),
            Node::Lookup(lookup, operands) => {
                for id in &mut operands[..=lookup.stepped_axes().count()] {
                    *id = replace(*id);
                }
            }
        }
        self
    }
}

/// What a `Scatter` adds, and where.
pub struct Deposit {
    /// What its target holds before.
    pub version: Version,
    pub lookup: Lookup,
    /// The term, and then the steps of the lookup.
    pub values: Vec<NodeId>,
}

#[derive(Clone, Debug, Default)]
pub struct Graph {
    nodes: Vec<Node>,
    /// Finds a node by its hash, or after a collision by the next free key. With whole nodes as keys it would be eight
    /// times as large.
    ids: FxHashMap<u32, NodeId>,
}

impl Graph {
    /// Gives the equal node, if there is one.
    pub fn add(&mut self, node: Node) -> NodeId {
        let mut key = FxBuildHasher.hash_one(node) as u32;
        loop {
            let id = *self.ids.entry(key).or_insert_with(|| {
                self.nodes.push(node);
                NodeId(self.nodes.len() as u32 - 1)
            });
            if self[id] == node {
                return id;
            }
            key = key.wrapping_add(1);
        }
    }

    pub fn leaf(&mut self, leaf: Leaf) -> NodeId {
        self.add(Node::Leaf(leaf))
    }

    pub fn number(&mut self, value: f64) -> NodeId {
        self.leaf(Leaf::Number(value.to_bits()))
    }

    pub fn apply(&mut self, op: Op, operands: &[NodeId]) -> NodeId {
        self.add(Node::apply(op, operands))
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The parts of a `Scatter`'s value. `None` if the node is no such value.
    pub fn deposit(&self, root: NodeId) -> Option<Deposit> {
        let Node::Apply(Op::Deposit, [place, term, ..]) = self[root] else {
            return None;
        };
        let Node::Lookup(lookup, [read, ..]) = self[place] else {
            return None;
        };
        let Node::Leaf(Leaf::Read(version)) = self[read] else {
            return None;
        };
        let mut values = vec![term];
        values.extend(self[place].computed_operands());
        Some(Deposit {
            version,
            lookup,
            values,
        })
    }

    /// `root` and all that it is computed from, operands first.
    pub fn below(&self, root: NodeId) -> Vec<NodeId> {
        self.below_all(&[root])
    }

    pub fn below_all(&self, roots: &[NodeId]) -> Vec<NodeId> {
        let mut seen = FxHashSet::default();
        let mut found = roots.to_vec();
        found.retain(|&root| seen.insert(root));
        let mut next = 0;
        while let Some(&id) = found.get(next) {
            for &operand in self[id].operands() {
                if seen.insert(operand) {
                    found.push(operand);
                }
            }
            next += 1;
        }
        found.sort_unstable();
        found
    }

    /// Whether the nested shifts on each path down from `root` come to one offset, so that nothing has to be stored on
    /// the way. It looks no further where `may_shift` is false.
    pub fn scales_compose(&self, root: NodeId, mut may_shift: impl FnMut(NodeId) -> bool) -> bool {
        let mut pending = vec![(root, Offsets::NONE)];
        let mut seen = FxHashSet::default();
        while let Some((id, at)) = pending.pop() {
            if !seen.insert((id, at)) || !may_shift(id) {
                continue;
            }
            let by = if let Node::Shift(_, by) = self[id] {
                by
            } else {
                Offsets::NONE
            };
            let Some(inner) = at.try_then(by) else {
                return false;
            };
            let inner = Offsets(inner.0.map(Offset::only_scale));
            for &operand in self[id].operands() {
                pending.push((operand, inner));
            }
        }
        true
    }
}

impl std::ops::Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }
}
