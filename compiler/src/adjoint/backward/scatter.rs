//! The adjoint of a read at a computed index, which is added to the element that was read.
//!
//! The steps of a lookup are whole numbers, and have no derivative. That of an index comes from the weights with which
//! the checker has joined its neighbours.
//!
//! A scatter runs outside the kernels. So its terms and steps are first computed by kernels, into locals.

use rustc_hash::FxHashMap;

use super::reverser::Reverser;
use super::term::{AdjointTerm, MovedPart};
use crate::adjoint::builder::draft::Lifetime;
use crate::adjoint::builder::index_box::IndexBox;
use crate::adjoint::builder::writer::{ProgramWriter, readable_anywhere};
use crate::program::{
    Boundary, Field, FieldId, Leaf, Lookup, Mode, Node, NodeId, Op, Operation, Statement, Version,
};
use crate::region::{AXES, Axis, Region};

/// The terms of so many scatters are computed together. Each needs a local until its turn comes.
const STAGED_AT_ONCE: usize = 8;
/// An expression with no more nodes than this is not worth a local.
const MOST_UNSTAGED_NODES: usize = 4;

/// Its nodes are those of the derived program.
pub struct PendingScatter {
    /// Of the forward program.
    pub version: Version,
    pub lookup: Lookup,
    pub steps: Vec<NodeId>,
    pub over: IndexBox,
    pub term: NodeId,
}

impl PendingScatter {
    /// Gives a read of the new version. `old` is a read of what `field` holds.
    fn emit(&self, out: &mut ProgramWriter, field: FieldId, old: NodeId) -> NodeId {
        let graph = out.graph();
        let element = graph.add(Node::lookup(self.lookup, old, &self.steps));
        let value = graph.apply(Op::Deposit, &[element, self.term]);
        out.emit_for_version(Statement::OnGrid(Operation::Scatter {
            field,
            region: self.over.region,
            layers: self.over.layers,
            value,
        }))
    }

    /// Whether it may come to a ghost cell that `field` folds in another way than its adjoint does.
    fn needs_boundary_of(&self, field: &Field) -> bool {
        let reach = self.lookup.reach(&self.over.region);
        Axis::all().any(|axis| {
            let boundary = field.boundary[axis];

            field.axes()[axis]
                && boundary.has_images()
                && !boundary.is_periodic()
                && !stays_on(field, &reach, axis)
        })
    }
}

impl Reverser<'_> {
    /// Pulls `term` back through the lookup `id`. Gives what is left for [`Reverser::scatter`] to do.
    pub(super) fn pull_back_lookup(
        &mut self,
        id: NodeId,
        term: &AdjointTerm,
    ) -> Vec<PendingScatter> {
        let node = self.graph[id];
        let Node::Lookup(lookup, [read, ..]) = node else {
            unreachable!("it is a lookup")
        };
        let version = self.graph.version_read(read);

        if self.recurrence.is_some() {
            self.gather_in_block(node, term);
            return Vec::new();
        }
        if self.gather_across_layers(node, term) {
            return Vec::new();
        }

        let field = self.primal.program.field(self.field_of(version));
        let mut steps = Vec::new();
        for &step in node.computed_operands() {
            steps.push(self.primal_value(step));
        }
        let mut scatters = Vec::new();
        for part in self.parts_of(term) {
            let graph = self.out.graph();
            let back = part.moved_by.map(|by| -by);
            scatters.push(PendingScatter {
                version,
                lookup: lookup_in_adjoint(lookup, field, &part),
                steps: steps
                    .iter()
                    .map(|&step| graph.shifted_by(step, back))
                    .collect(),
                over: part.indices,
                term: part.value,
            });
        }
        scatters
    }

    /// Adds the terms to the adjoints of what was read.
    pub(super) fn scatter(&mut self, mut scatters: Vec<PendingScatter>) {
        let program = self.primal.program;
        // For each version whose ghost cells are read: a local with its boundary, and a read of that.
        let mut folded: Vec<(Version, FieldId, NodeId)> = Vec::new();
        for group in scatters.chunks_mut(STAGED_AT_ONCE) {
            self.stage_operands(group);
            for scatter in group {
                let id = self.field_of(scatter.version);
                if !scatter.needs_boundary_of(program.field(id)) {
                    let key = self.key_of(scatter.version);
                    self.adjoints
                        .update_in_place(&mut self.out, key, |out, field, old| {
                            scatter.emit(out, field, old)
                        });
                    continue;
                }
                let known = folded.iter().position(|entry| entry.0 == scatter.version);
                let position = known.unwrap_or(folded.len());
                if known.is_none() {
                    let local = self.add_local_with_boundary_of(id);
                    folded.push((scatter.version, local, self.out.clear(local)));
                }
                let (_, local, sum) = &mut folded[position];
                *sum = scatter.emit(&mut self.out, *local, *sum);
            }
        }
        for (version, _, sum) in folded {
            let whole = program.box_of_adjoint(self.field_of(version));
            let contribution = self.out.contribution(whole, sum);
            let key = self.key_of(version);
            self.adjoints.add(&mut self.out, key, [contribution]);
        }
    }

    fn stage_operands(&mut self, scatters: &mut [PendingScatter]) {
        let mut locals = FxHashMap::default();
        for scatter in scatters {
            let over = scatter.over;
            if over.layers.is_off_grid {
                continue;
            }
            let span = self.primal.program.span_covering(&over.region);
            for operand in scatter.steps.iter_mut().chain([&mut scatter.term]) {
                // With points, a local has the whole grid for each of them.
                let most_nodes = if over.layers.points.is_some() {
                    usize::MAX
                } else {
                    MOST_UNSTAGED_NODES
                };
                if !self.is_formula(*operand, most_nodes) {
                    *operand = *locals
                        .entry((*operand, over))
                        .or_insert_with(|| self.out.stage(span, over, *operand));
                }
            }
        }
    }

    /// Whether it shifts only reads, and has no more nodes than this.
    fn is_formula(&mut self, root: NodeId, most_nodes: usize) -> bool {
        let graph = self.out.graph();
        let nodes = graph.below(root);
        let is_plain = |&id: &NodeId| match graph[id] {
            Node::Shift(operand, _) => matches!(graph[operand], Node::Leaf(Leaf::Read(_))),

            _ => true,
        };
        nodes.len() <= most_nodes && nodes.iter().all(is_plain)
    }

    fn add_local_with_boundary_of(&mut self, id: FieldId) -> FieldId {
        let program = self.primal.program;
        let field = readable_anywhere(program.field(id));
        let mut local = self
            .out
            .blank_local(program.box_of_adjoint(id), [false; AXES]);
        // Influences must not cancel.
        let is_unsigned = self.primal.spec.traces_influence;
        let linear_part = |mode| match mode {
            Mode::Constant(_) => Mode::Constant(0.0),
            Mode::OddReflect(_) if is_unsigned => Mode::Reflect,
            Mode::OddMirror(_) if is_unsigned => Mode::Mirror,
            Mode::OddReflect(_) => Mode::OddReflect(0.0),
            Mode::OddMirror(_) => Mode::OddMirror(0.0),
            even => even,
        };
        for axis in Axis::all().filter(|&axis| field.axes()[axis]) {
            local.boundary[axis] = Boundary {
                low: field.boundary[axis].low.map(linear_part),
                high: field.boundary[axis].high.map(linear_part),
            };
        }
        self.out.draft.add_field(local, Lifetime::Local)
    }
}

fn stays_on(field: &Field, reach: &Region, axis: Axis) -> bool {
    field.span.lo[axis] <= reach.lo[axis] && reach.hi[axis] <= field.span.hi[axis]
}

/// The lookup by which the points of a part find their elements in the adjoint of `field`.
fn lookup_in_adjoint(mut lookup: Lookup, field: &Field, part: &MovedPart) -> Lookup {
    let is_off_grid = part.indices.layers.is_off_grid;
    for axis in Axis::all() {
        if !field.axes()[axis] {
            // The adjoint of a table will be summed along this axis, so each point keeps its own term.
            lookup.is_fixed[axis] = is_off_grid;
        } else if !lookup.is_fixed[axis] {
            lookup.first[axis] -= part.moved_by[axis] as i32;
        }
    }
    lookup
}

impl Lookup {
    /// Whether work off the grid can do it in this field: it follows no point, and reads no ghost cell.
    pub(super) fn is_fixed_within(&self, field: &Field) -> bool {
        let reach = self.reach(&field.span);
        Axis::all()
            .filter(|&axis| field.axes()[axis])
            .all(|axis| self.is_fixed[axis] && stays_on(field, &reach, axis))
    }

    /// The least box round all that it can read while `region` is computed.
    pub(super) fn reach(&self, region: &Region) -> Region {
        self.least()
            .reach(region)
            .hull(&self.greatest().reach(region))
    }
}
