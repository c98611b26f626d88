//! Finds the expressions that are equal but for a shift, or for the order of operands that commute.
//!
//! `u[x-1] * v` and `v[x+1] * u` are one *family*: the second is the first, taken at `x+1`.

use crate::program::{Graph, Leaf, MAX_OPERANDS, Node, NodeId, Offset, Offsets, Op};
use crate::region::{AXES, by_axis};

/// A shift by whole points.
pub type Distance = [i32; AXES];

/// What a node computes. A shift of two nodes never changes their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Member {
    /// It is larger than the families of the node's operands, except for a shift or a `let`.
    pub family: NodeId,
    /// Where the family's expression is taken. `None` if it is the same at every point.
    pub at: Option<Distance>,
}

#[derive(Default)]
pub struct Families {
    /// The expression of each family. In each operation, the first operand that varies is not shifted.
    expressions: Graph,
    /// For each node so far.
    members: Vec<Member>,
}

pub fn difference(a: Distance, b: Distance) -> Distance {
    by_axis(|axis| a[axis] - b[axis])
}

pub fn offsets_of(distance: Distance) -> Offsets {
    Offsets(distance.map(Offset::By))
}

impl Families {
    pub fn of(graph: &Graph) -> Families {
        let mut families = Families::default();
        families.catch_up(graph);
        families
    }

    /// Takes in the nodes that the graph has gained.
    pub fn catch_up(&mut self, graph: &Graph) {
        for &node in &graph.nodes()[self.members.len()..] {
            let member = self.member_for(node);
            self.members.push(member);
        }
    }

    /// More than the index of any family.
    pub fn bound(&self) -> usize {
        self.expressions.nodes().len()
    }

    fn member_for(&mut self, node: Node) -> Member {
        match node {
            // Like a fixed index, it starts a family.
            Node::Lookup(..) => {
                let node = node.map_operands(|operand| self.seen_from(self[operand], [0; AXES]));
                Member {
                    family: self.expressions.add(node),
                    at: Some([0; AXES]),
                }
            }
            Node::Leaf(leaf) => {
                let is_uniform = matches!(
                    leaf,
                    Leaf::Number(_)
                        | Leaf::Bits(_)
                        | Leaf::Time
                        | Leaf::Result(_)
                        | Leaf::Uniform(_)
                        | Leaf::DataCoordinate(_)
                );
                Member {
                    family: self.expressions.add(node),
                    at: (!is_uniform).then_some([0; AXES]),
                }
            }
            Node::Hold(operand) => self[operand],
            Node::Shift(operand, offsets) => self.shifted(self[operand], offsets),
            Node::Apply(op, _) => self.applied(op, node.operands()),
        }
    }

    fn shifted(&mut self, operand: Member, offsets: Offsets) -> Member {
        let Some(at) = operand.at else {
            return operand;
        };
        if let [Offset::By(z), Offset::By(y), Offset::By(x)] = offsets.0 {
            return Member {
                family: operand.family,
                at: Some([at[0] + z, at[1] + y, at[2] + x]),
            };
        }
        // A fixed or a scaled index does not commute with shifts, so it starts a family.
        let inner = self.seen_from(operand, [0; AXES]);
        Member {
            family: self.expressions.add(Node::Shift(inner, offsets)),
            at: Some([0; AXES]),
        }
    }

    fn applied(&mut self, op: Op, operands: &[NodeId]) -> Member {
        let mut members = [self[operands[0]]; MAX_OPERANDS];
        for (member, &operand) in members.iter_mut().zip(operands) {
            *member = self[operand];
        }
        let members = &mut members[..operands.len()];
        if op.commutes() {
            members[..2].sort_unstable();
        }
        let at = members.iter().find_map(|member| member.at);
        let mut ids = [NodeId(0); MAX_OPERANDS];
        for (id, &member) in ids.iter_mut().zip(&*members) {
            *id = self.seen_from(member, at.unwrap_or_default());
        }
        Member {
            family: self.expressions.add(Node::Apply(op, ids)),
            at,
        }
    }

    /// The expression of a member, in the indices of one at `origin`.
    fn seen_from(&mut self, member: Member, origin: Distance) -> NodeId {
        match member.at {
            Some(at) if at != origin => {
                let offsets = offsets_of(difference(at, origin));
                self.expressions.add(Node::Shift(member.family, offsets))
            }
            _ => member.family,
        }
    }
}

impl std::ops::Index<NodeId> for Families {
    type Output = Member;

    fn index(&self, id: NodeId) -> &Member {
        &self.members[id.index()]
    }
}
