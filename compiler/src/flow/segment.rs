//! A run of operations with no branch and no wait for a reduction.

use std::ops::Range;
use std::sync::Arc;

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

use super::nature::SegmentKind;
use crate::places::Ratios;
use crate::program::{
    Direction, Field, FieldId, Formula, Graph, Grid, IdRange, NodeId, Operation, Origin, Precision,
    Version,
};
use crate::region::Region;

/// Its versions are its own: version `f` is field `f` when the segment starts, be it a local or not, and version
/// `fields.len() + i` is what operation `i` leaves.
#[derive(Clone, Debug)]
pub struct Segment {
    pub kind: SegmentKind,
    /// That of all its operations.
    pub precision: Precision,
    pub grid: Grid,
    pub ratios: Arc<Ratios>,
    /// Those of the state, and then the locals.
    pub fields: Arc<[Field]>,
    pub graph: Graph,
    /// The values of `Leaf::Uniform`.
    pub uniforms: Formula,
    pub operations: Vec<Operation>,
    /// Its ordered blocks, in order.
    pub along: Vec<AlongBlock>,
    /// The span whose indices each operation runs over.
    pub spans: Vec<Region>,
    /// The statement of the program that each operation stands for.
    pub statements: Vec<usize>,
    /// What each operation serves, in the program's words.
    pub names: Vec<Origin>,
    /// The nodes that have a name of their own.
    pub named: FxHashMap<NodeId, Origin>,
    /// For each field, whether anything may read what it holds when the segment ends.
    pub outlives: Vec<bool>,
    pub passes: Passes,
}

/// The operations of one ordered block.
#[derive(Clone, Debug)]
pub struct AlongBlock {
    /// Outermost first.
    pub axes: Vec<Direction>,
    /// Indices into `Segment::operations`.
    pub operations: Range<usize>,
}

/// How often a segment runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Passes {
    /// Whether passes can follow each other with nothing else in between, so that time blocks can join them.
    pub repeats: bool,
    /// How many do: 1 unless it repeats, and `None` if only the run knows. For a shortcut it is the average.
    pub in_a_row: Option<u64>,
    /// A time block ends at each multiple of this, where the program's `until` is tested.
    pub tested_every: Option<u64>,
    /// In the average step, if no `until` ends a loop, and every branch is taken that `t` alone does not decide.
    pub most_in_a_step: f64,
    /// The same if a loop that an `until` may end makes one pass. Predictions count these before a run.
    pub assumed_in_a_step: f64,
    /// Whether it is known to run that often.
    pub is_certain: bool,
}

impl Segment {
    /// Whether it has an ordered block. Then it only assigns.
    pub fn is_ordered(&self) -> bool {
        !self.along.is_empty()
    }

    pub fn field_ids(&self) -> IdRange<FieldId> {
        FieldId::first(self.fields.len())
    }

    pub fn field_of(&self, version: Version) -> FieldId {
        match version.index().checked_sub(self.fields.len()) {
            None => version.start_field(),
            Some(operation) => self.operations[operation]
                .target()
                .expect("only assignments make versions"),
        }
    }

    /// What each of these nodes is called: by its own name, or as a part of the nearest user that has one.
    pub fn names_of(&self, nodes: impl IntoIterator<Item = NodeId>) -> Vec<Origin> {
        // For each node, the name of its nearest named user.
        let mut users: Vec<Option<&Origin>> = vec![None; self.graph.nodes().len()];
        for (operation, name) in self.operations.iter().zip(&self.names).rev() {
            users[operation.value().index()] = Some(name);
        }
        for (index, node) in self.graph.nodes().iter().enumerate().rev() {
            let name = self.named.get(&NodeId(index as u32)).or(users[index]);
            for operand in node.operands() {
                users[operand.index()] = name;
            }
        }
        let mut names = Vec::new();
        for id in nodes {
            if let Some(name) = self.named.get(&id) {
                names.push(name.clone());
                continue;
            }
            let user = users[id.index()].expect("every node serves an operation");
            names.push(Origin {
                name: format!("part of {}", user.name).into(),
                line: user.line,
            });
        }
        names
    }

    /// The version that an operation makes.
    pub fn version_of(&self, operation: usize) -> Version {
        Version::new(self.fields.len() + operation)
    }
}
