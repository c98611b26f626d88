//! Settles which fields are tables, once it is known which the step assigns.
//!
//! One that is assigned, and has some of the grid's axes but not all, is stored one point thick along the others. Each
//! read of it then gets the fixed index 0 there.

use rustc_hash::FxHashMap;

use crate::program::Grid;
use crate::program::{Field, Formula, Graph, Leaf, Node, NodeId, Offset, Offsets, Version};
use crate::region::{AXES, Axis, by_axis};

/// Makes a field one that can be assigned.
pub fn make_assignable(field: &mut Field, grid: &Grid) {
    field.is_table = false;
    if field.is_off_grid() {
        return;
    }
    let own_axes = field.axes();
    for &axis in grid.axes.iter().filter(|&&axis| !own_axes[axis]) {
        field.flat_axes[axis] = true;
        field.span.hi[axis] = 1;
        if let Some(region) = &mut field.start_region {
            region.hi[axis] = 1;
        }
    }
}

/// Copies nodes into a graph, and fixes the flat axes of their reads.
pub struct FlatReads<'g> {
    pub graph: &'g mut Graph,
    /// For the copy of each read that has flat axes: the read without its shift, and those axes.
    plain_reads: FxHashMap<NodeId, (NodeId, [bool; AXES])>,
}

impl<'g> FlatReads<'g> {
    pub fn new(graph: &'g mut Graph) -> Self {
        FlatReads {
            graph,
            plain_reads: FxHashMap::default(),
        }
    }

    pub fn add_read(&mut self, version: Version, flat_axes: [bool; AXES]) -> NodeId {
        let plain = self.graph.leaf(Leaf::Read(version));
        if flat_axes == [false; AXES] {
            return plain;
        }
        let fixed = self
            .graph
            .add(Node::Shift(plain, with_fixed(Offsets::NONE, flat_axes)));
        self.plain_reads.insert(fixed, (plain, flat_axes));
        fixed
    }

    /// `node` is no read, and its operands are copies.
    pub fn add(&mut self, mut node: Node) -> NodeId {
        match &mut node {
            Node::Shift(read, offsets) => {
                if let Some(&(plain, flat_axes)) = self.plain_reads.get(read) {
                    *read = plain;
                    *offsets = with_fixed(*offsets, flat_axes);
                }
            }
            Node::Lookup(lookup, [read, ..]) => {
                if let Some(&(plain, flat_axes)) = self.plain_reads.get(read) {
                    *read = plain;
                    lookup.is_fixed = by_axis(|axis| lookup.is_fixed[axis] || flat_axes[axis]);
                }
            }
            Node::Leaf(_) | Node::Apply(..) | Node::Hold(_) => {}
        }
        self.graph.add(node)
    }
}

fn with_fixed(mut offsets: Offsets, flat_axes: [bool; AXES]) -> Offsets {
    for axis in Axis::all().filter(|&axis| flat_axes[axis]) {
        offsets.0[axis] = Offset::At(0);
    }
    offsets
}

/// Fixes the flat axes of the reads in a start value. `flat_axes` has those of each field of the state.
pub fn fix_flat_axes(formula: &mut Formula, flat_axes: &[[bool; AXES]]) {
    let of_read = |version: Version| flat_axes[version.start_field()];
    if formula
        .reads()
        .all(|(version, _)| of_read(version) == [false; AXES])
    {
        return;
    }
    let mut written = Graph::default();
    let roots = formula.expand_all(&mut written);
    let mut fixed = Graph::default();
    let mut copier = FlatReads::new(&mut fixed);
    let mut copies: Vec<NodeId> = Vec::new();
    for &node in written.nodes() {
        copies.push(match node {
            Node::Leaf(Leaf::Read(version)) => copier.add_read(version, of_read(version)),
            node => copier.add(node.map_operands(|operand| copies[operand.index()])),
        });
    }
    let roots: Vec<NodeId> = roots.iter().map(|root| copies[root.index()]).collect();
    *formula = Formula::extract_all(&fixed, &roots);
}
