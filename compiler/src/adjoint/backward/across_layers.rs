//! The adjoint of a read of another layer, where the compiler can tell which layer that is. It needs no scatter.
//!
//! | Statement | Adjoint |
//! |---|---|
//! | `v = u[k = 2]` | `u.adjoint[k = 2] += v.adjoint` |
//! | `w = u[k = 2]`, with `w` over `k` | `u.adjoint[k = 2] += sum(w.adjoint along k)` |
//! | `w = u[k + 1]`, periodic | `u.adjoint[k = 1..nk] += w.adjoint[k - 1]`, and `u.adjoint[k = 0] += w.adjoint[k = nk - 1]` |

use super::reverser::Reverser;
use super::term::AdjointTerm;
use crate::adjoint::builder::index_box::IndexBox;
use crate::adjoint::builder::reductions::Kept;
use crate::program::{
    DataAxis, DataRange, Field, Formula, Function, Graph, Layers, Leaf, Lookup,
    MAX_FIELD_DATA_AXES, Node, NodeId, Offset, Op, Reduction,
};
use crate::region::{AXES, Axis};

/// Each run costs a statement, so with more along one axis a scatter takes over.
const MAX_RUNS: usize = 4;
/// The terms of one expression that sums along data axes.
const MAX_ADDED_LAYERS: usize = 1024;

/// Consecutive layers of a statement, which read consecutive layers of a field.
#[derive(Clone, Copy)]
struct Run {
    first_reader: u32,
    first_read: u32,
    count: u32,
    descends: bool,
}

impl Run {
    /// Gives whether the next reader, which reads this layer, belongs to the run.
    fn try_extend(&mut self, read: u32) -> bool {
        let goes_up = !self.descends && read == self.first_read + self.count;
        let goes_down = (self.descends || self.count == 1) && read + self.count == self.first_read;
        if goes_up || goes_down {
            self.descends = goes_down;
            self.count += 1;
        }
        goes_up || goes_down
    }

    fn range_read(self, axis: DataAxis) -> DataRange {
        let start = if self.descends {
            self.first_read + 1 - self.count
        } else {
            self.first_read
        };
        let end = start + self.count;
        DataRange { axis, start, end }
    }

    /// In each layer that is read along `axis`, the layer that reads it.
    fn reader(self, graph: &mut Graph, axis: DataAxis) -> NodeId {
        let read = graph.leaf(Leaf::DataCoordinate(axis));
        let slope = if self.descends { -1.0 } else { 1.0 };
        let offset = f64::from(self.first_reader) - slope * f64::from(self.first_read);
        let scaled = graph.scaled(slope, read);
        graph.with_number(Op::Add, scaled, offset)
    }
}

/// Which layers a lookup reads along one data axis of its field.
struct LayerMap {
    axis: DataAxis,
    /// The statement's axis that decides. `None` if the index is constant.
    source: Option<DataAxis>,
    runs: Vec<Run>,
}

impl LayerMap {
    /// `None` unless `steps` depend on at most one data coordinate, and make few runs in `layers`.
    fn of(graph: &Graph, steps: NodeId, axis: DataAxis, layers: &Layers) -> Option<LayerMap> {
        let mut source = None;
        for id in graph.below(steps) {
            match graph[id] {
                Node::Leaf(Leaf::DataCoordinate(used)) if source.is_none() => source = Some(used),
                node if is_exact(node) => {}
                _ => return None,
            }
        }
        let readers = match source {
            Some(source) => layers.range(source)?.indices(),
            None => 0..1,
        };
        let formula = Formula::extract(graph, steps);
        let mut registers = Vec::new();
        let mut runs: Vec<Run> = Vec::new();
        for reader in readers {
            let index = formula.value(&mut registers, |_| f64::from(reader));
            let read = (index as u32).min(axis.size - 1);
            if runs.last_mut().is_some_and(|run| run.try_extend(read)) {
                continue;
            }
            if runs.len() == MAX_RUNS {
                return None;
            }
            runs.push(Run {
                first_reader: reader,
                first_read: read,
                count: 1,
                descends: false,
            });
        }
        Some(LayerMap { axis, source, runs })
    }
}

/// Whether it makes small whole numbers of such, so that the compiler gets what a kernel of any precision does.
fn is_exact(node: Node) -> bool {
    const LARGEST: f64 = (1 << 22) as f64;
    match node {
        Node::Leaf(Leaf::Number(bits)) => {
            let number = f64::from_bits(bits);
            number.fract() == 0.0 && number.abs() <= LARGEST
        }
        Node::Leaf(Leaf::Bits(_)) | Node::Hold(_) => true,
        Node::Apply(Op::Call(function), _) => {
            matches!(function, Function::Modulo | Function::Min | Function::Max)
        }
        Node::Apply(op, _) => !matches!(op, Op::Div | Op::Sqrt),
        _ => false,
    }
}

/// Each way to take one run from each map.
fn combinations(maps: &[LayerMap]) -> Vec<Vec<Run>> {
    let mut combinations = vec![Vec::new()];
    for map in maps {
        for chosen in std::mem::take(&mut combinations) {
            for &run in &map.runs {
                combinations.push([&chosen[..], &[run]].concat());
            }
        }
    }
    combinations
}

/// The read of a lookup, where it is if all steps are 0.
fn first_read(graph: &mut Graph, lookup: Lookup, read: NodeId, field: &Field) -> NodeId {
    let mut offsets = lookup.least();
    for axis in Axis::all().filter(|&axis| !field.axes()[axis]) {
        offsets.0[axis] = Offset::By(0);
    }
    graph.shifted(read, offsets)
}

impl Reverser<'_> {
    /// In a recurrence, pulls `term` back through a lookup whose steps are constants on data axes. A block can hold no
    /// reduction, so the layers that read the same one are added one by one.
    pub(super) fn gather_in_block(&mut self, node: Node, term: &AdjointTerm) {
        let Node::Lookup(lookup, [read, ..]) = node else {
            unreachable!("it is a lookup")
        };
        let field = self
            .primal
            .program
            .field(self.field_of(self.graph.version_read(read)));
        let axes: Vec<DataAxis> = field.layers().axes().collect();
        let mut picked = Vec::new();
        for (position, &steps) in lookup.stepped_axes().zip(node.computed_operands()) {
            let index = self
                .graph
                .constant(steps)
                .expect("a block computes no index in what it assigns");
            let start = lookup.steps(position, index);
            picked.push(DataRange {
                axis: axes[position - AXES],
                start,
                end: start + 1,
            });
        }
        let summed = term.layers.shared_with(&Layers::of(picked.iter().copied()));
        let can_look_up = term.layers.ranges().len() <= MAX_FIELD_DATA_AXES
            && summed.data_count() <= MAX_ADDED_LAYERS;
        if !summed.is_single() && !can_look_up {
            self.refusal = Some(format!(
                "cannot differentiate an `along` block in which more than {MAX_ADDED_LAYERS} layers, or more than \
             {MAX_FIELD_DATA_AXES} data axes, read one layer of `{}`",
                field.name
            ));
            return;
        }

        let mut indices = IndexBox::new(term.hull(), term.layers);
        let mut value = term.within_support(self.out.graph());
        if !summed.is_single() {
            let span = self.primal.program.span_covering(&indices.region);
            let local = self.add_zeroed_local(indices.on(span));
            let stored = self.write_local(local, indices, value);
            value = sum_of_layers(self.out.graph(), stored, &term.layers, summed);
        }
        for range in picked {
            indices.layers = indices.layers.with_range(range);
        }
        let shifted_read = first_read(&mut self.graph, lookup, read, field);
        self.pull_back(shifted_read, AdjointTerm::on(indices, value));
    }

    /// Pulls `term` back through a lookup by gathering, if it can. Gives whether it has.
    pub(super) fn gather_across_layers(&mut self, node: Node, term: &AdjointTerm) -> bool {
        let Node::Lookup(lookup, [read, ..]) = node else {
            return false;
        };
        let id = self.field_of(self.graph.version_read(read));
        let field = self.primal.program.field(id);
        if term.layers.is_off_grid || field.is_off_grid() || lookup.counts[..AXES] != [0; AXES] {
            return false;
        }
        let axes: Vec<DataAxis> = field.layers().axes().collect();
        let mut maps = Vec::new();
        for (position, &steps) in lookup.stepped_axes().zip(node.computed_operands()) {
            match LayerMap::of(&self.graph, steps, axes[position - AXES], &term.layers) {
                Some(map) => maps.push(map),
                None => return false,
            }
        }
        let is_stepped = |axis| maps.iter().any(|map| map.axis == axis);
        let present = term
            .layers
            .shared_with(&field.layers())
            .filtered(|axis| !is_stepped(axis));
        // The terms that differ only along the other axes go to one element.
        let mut distinct = present;
        for source in maps.iter().filter_map(|map| map.source) {
            // A diagonal, as in `u[j = i]` with `u` over both, is no box.
            if distinct.position(source).is_some() {
                return false;
            }
            distinct = distinct.with_range(term.layers.range(source).expect("the map has runs"));
        }

        let shifted_read = first_read(&mut self.graph, lookup, read, field);
        for part in self.parts_of(term) {
            let span = self.primal.program.span_covering(&part.indices.region);
            let sums = if distinct != term.layers {
                let kept = Kept {
                    axes: [true; AXES],
                    span,
                    layers: distinct,
                };
                self.out
                    .reduce_onto(Reduction::Sum, part.indices, kept, part.value)
            } else if distinct != present {
                self.out.stage(span, part.indices, part.value)
            } else {
                part.value
            };
            for runs in combinations(&maps) {
                let mut layers = present;
                for (map, run) in maps.iter().zip(&runs) {
                    layers = layers.with_range(run.range_read(map.axis));
                }
                let graph = self.out.graph();
                let value = of_readers(graph, sums, &distinct, &maps, &runs);
                let value = graph.shifted_by(value, part.moved_by);
                let indices = IndexBox::new(part.original_region(), layers);
                self.pull_back(shifted_read, AdjointTerm::on(indices, value));
            }
        }
        true
    }
}

/// Adds up some layers of `stored`, which is a read of a local with the axes of `layers`.
fn sum_of_layers(graph: &mut Graph, stored: NodeId, layers: &Layers, summed: Layers) -> NodeId {
    let mut terms = Vec::new();
    for index in summed.data_indices() {
        let mut lookup = Lookup::default();
        let mut steps = Vec::new();
        for (axis, along) in index.entries() {
            lookup.counts[AXES + layers.position(axis).expect("the local has the axis")] =
                axis.size;
            steps.push(graph.number(along.into()));
        }
        terms.push(graph.add(Node::lookup(lookup, stored, &steps)));
    }
    graph.sum(&terms)
}

/// In each layer that these runs read, what `sums` is in the layer that reads it. If that is another, `sums` is a read of
/// a local with the axes of `layers`.
fn of_readers(
    graph: &mut Graph,
    sums: NodeId,
    layers: &Layers,
    maps: &[LayerMap],
    runs: &[Run],
) -> NodeId {
    let mut lookup = Lookup::default();
    let mut steps = Vec::new();
    for (position, axis) in layers.axes().enumerate() {
        if let Some(index) = maps.iter().position(|map| map.source == Some(axis)) {
            lookup.counts[AXES + position] = axis.size;
            steps.push(runs[index].reader(graph, maps[index].axis));
        }
    }
    if steps.is_empty() {
        sums
    } else {
        graph.add(Node::lookup(lookup, sums, &steps))
    }
}
