//! Expressions that are evaluated outside the kernels, on a batch of points at a time: start values, values of `t`,
//! sources, receivers and records. They shift nothing but single reads.
//!
//! A formula is a short program for a register machine, in which a register holds a value for each point of the batch.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

use super::denormals::Denormals;
use super::graph::{Graph, Leaf, Node, NodeId, Version};
use super::layers::{DataIndex, Layers};
use super::lookup::{LOOKUP_AXES, Lookup};
use super::offsets::Offsets;
use super::op::MAX_OPERANDS;
use super::real::Real;

use crate::region::{AXES, Point, by_axis};

#[derive(Clone, Debug, Default)]
pub struct Formula {
    /// Each node with the register that it writes. Operands name registers.
    steps: Vec<(Node, usize)>,
    /// How many the steps use.
    registers: usize,
    /// The register that holds each result in the end.
    results: Vec<usize>,
    /// What each `Leaf::Neighbour` reads.
    neighbours: Vec<(Version, Offsets)>,
    /// What each `Node::Lookup` reads, in the order of the steps. Its first operand means nothing here.
    looked_up: Vec<Version>,
}

/// One lookup of a batch, which the caller of [`Formula::evaluate_with_lookups`] does.
pub struct LookupBatch<'a, T> {
    pub version: Version,
    pub lookup: Lookup,
    /// By the position in `Lookup::counts`, a value for each point. Empty for an axis that has no steps.
    steps: [&'a [T]; LOOKUP_AXES],
}

impl<'a, T: Real> LookupBatch<'a, T> {
    /// `steps` has a value for each point, for each of [`Lookup::stepped_axes`].
    pub fn new(version: Version, lookup: Lookup, steps: impl IntoIterator<Item = &'a [T]>) -> Self {
        let mut by_position: [&[T]; LOOKUP_AXES] = [&[]; LOOKUP_AXES];
        for (axis, values) in lookup.stepped_axes().zip(steps) {
            by_position[axis] = values;
        }
        LookupBatch {
            version,
            lookup,
            steps: by_position,
        }
    }

    /// The clamped steps of one point of the batch, or `None` if the axis has none.
    #[inline]
    fn steps(&self, axis: usize, number: usize) -> Option<u32> {
        let value = *self.steps.get(axis)?.get(number)?;
        Some(self.lookup.steps(axis, value))
    }

    /// The clamped steps of each point, on an axis that has steps.
    #[inline]
    pub fn all_steps(&self, axis: usize) -> impl Iterator<Item = u32> {
        self.steps[axis]
            .iter()
            .map(move |&value| self.lookup.steps(axis, value))
    }

    /// The point of the grid that is read for the one with this number, which lies `at` a point.
    #[inline]
    pub fn point(&self, number: usize, at: Point) -> Point {
        let steps = by_axis(|axis| self.steps(axis.index(), number).unwrap_or(0));
        self.lookup.after_steps(steps).from(at)
    }

    /// The number of the layer that is read along the data axes of a field with these `layers`.
    #[inline]
    pub fn data_layer(&self, number: usize, layers: &Layers, present: &DataIndex) -> usize {
        let mut layer = 0;
        for (position, axis) in layers.axes().enumerate() {
            let index = self
                .steps(AXES + position, number)
                .or_else(|| present.along(axis));
            let index = index.expect("a data axis is computed or present");
            layer = layer * axis.size as usize + index as usize;
        }
        layer
    }
}

/// The registers of [`Formula::evaluate`], kept between calls to save allocations, and its arithmetic.
#[derive(Debug, Default)]
pub struct Scratch<T> {
    registers: Vec<Vec<T>>,
    pub denormals: Denormals,
}

impl Formula {
    /// Copies the expression at `root`.
    pub fn extract(graph: &Graph, root: NodeId) -> Formula {
        Formula::extract_all(graph, &[root])
    }

    /// Copies several expressions, and what they share only once.
    pub fn extract_all(graph: &Graph, roots: &[NodeId]) -> Formula {
        let mut neighbours = Vec::new();
        // The same expressions with a leaf for each shifted read, and where each node has gone in them.
        let mut flat = Graph::default();
        let mut moved = FxHashMap::default();
        for id in graph.below_all(roots) {
            let node = match graph[id] {
                Node::Lookup(lookup, [read, ..]) => {
                    let Node::Leaf(Leaf::Read(version)) = graph[read] else {
                        panic!("a lookup names a read")
                    };
                    // A constant in place of the read, which must not be made at the point itself.
                    let name = flat.leaf(Leaf::Bits(version.index() as u64));
                    let steps = graph[id].computed_operands().iter();
                    let steps: Vec<_> = steps.map(|operand| moved[operand]).collect();
                    Node::lookup(lookup, name, &steps)
                }
                Node::Shift(read, offsets) => {
                    let Node::Leaf(Leaf::Read(version)) = graph[read] else {
                        panic!("a formula shifts only reads")
                    };
                    neighbours.push((version, offsets));
                    Node::Leaf(Leaf::Neighbour(neighbours.len() as u32 - 1))
                }
                node => node.map_operands(|operand| moved[&operand]),
            };
            moved.insert(id, flat.add(node));
        }
        let roots: Vec<_> = roots.iter().map(|root| moved[root]).collect();
        Formula {
            neighbours,
            ..Formula::with_registers(&flat, &roots)
        }
    }

    /// Gives each node a register, which is free again after its last use. A result is never freed.
    fn with_registers(graph: &Graph, roots: &[NodeId]) -> Formula {
        let ids = graph.below_all(roots);
        let position = |id: &NodeId| ids.binary_search(id).expect("operands are below the root");
        let mut uses = vec![0usize; ids.len()];
        for used in ids.iter().flat_map(|&id| graph[id].operands()).chain(roots) {
            uses[position(used)] += 1;
        }

        let mut formula = Formula {
            steps: Vec::with_capacity(ids.len()),
            ..Formula::default()
        };
        let mut free = Vec::new();
        for &id in &ids {
            if let Node::Lookup(_, [name, ..]) = graph[id]
                && let Node::Leaf(Leaf::Bits(version)) = graph[name]
            {
                formula.looked_up.push(Version::new(version as usize));
            }
            // Chosen before the operands are freed, so that a step never writes what it reads.
            let register = free.pop().unwrap_or(formula.registers);
            formula.registers = formula.registers.max(register + 1);
            let node = graph[id].map_operands(|operand| {
                let at = position(&operand);
                let (_, held_in) = formula.steps[at];
                uses[at] -= 1;
                if uses[at] == 0 {
                    free.push(held_in);
                }
                NodeId(held_in as u32)
            });
            formula.steps.push((node, register));
        }
        formula.results = roots
            .iter()
            .map(|root| formula.steps[position(root)].1)
            .collect();
        formula
    }

    /// Adds the first expression to a graph.
    pub fn expand(&self, graph: &mut Graph) -> NodeId {
        self.expand_all(graph)[0]
    }

    /// Adds each expression to a graph.
    pub fn expand_all(&self, graph: &mut Graph) -> Vec<NodeId> {
        let mut registers = vec![NodeId::default(); self.registers];
        let mut looked_up = self.looked_up.iter();
        for &(node, register) in &self.steps {
            let node = match node {
                Node::Lookup(lookup, _) => {
                    let version = looked_up.next().expect("each lookup has a version");
                    let steps = node.computed_operands().iter();
                    let steps: Vec<_> = steps.map(|step| registers[step.index()]).collect();
                    Node::lookup(lookup, graph.leaf(Leaf::Read(*version)), &steps)
                }
                Node::Leaf(Leaf::Neighbour(index)) => {
                    let (version, offsets) = self.neighbours[index as usize];
                    Node::Shift(graph.leaf(Leaf::Read(version)), offsets)
                }
                node => node.map_operands(|operand| registers[operand.index()]),
            };
            registers[register] = graph.add(node);
        }
        let results = self.results.iter();
        results.map(|&register| registers[register]).collect()
    }

    pub(super) fn steps(&self) -> &[(Node, usize)] {
        &self.steps
    }

    /// The register that holds each result in the end.
    pub(super) fn results(&self) -> &[usize] {
        &self.results
    }

    pub fn result_count(&self) -> usize {
        self.results.len()
    }

    /// Makes each read take another field.
    pub fn redirect_reads(&mut self, mut other: impl FnMut(Version) -> Version) {
        for (node, _) in &mut self.steps {
            if let Node::Leaf(Leaf::Read(version)) = node {
                *version = other(*version);
            }
        }
        for (version, _) in &mut self.neighbours {
            *version = other(*version);
        }
        for version in &mut self.looked_up {
            *version = other(*version);
        }
    }

    pub fn map_offsets(&mut self, other: impl Fn(Version, Offsets) -> Offsets) {
        for (version, offsets) in &mut self.neighbours {
            *offsets = other(*version, *offsets);
        }
    }

    /// Replaces leaves with others. Reads go by [`Formula::redirect_reads`].
    pub fn map_leaves(&mut self, mut other: impl FnMut(Leaf) -> Leaf) {
        for (node, _) in &mut self.steps {
            if let Node::Leaf(leaf) = node {
                *leaf = other(*leaf);
            }
        }
    }

    /// What a leaf reads and where, if it is a read.
    pub fn read(&self, leaf: Leaf) -> Option<(Version, Offsets)> {
        match leaf {
            Leaf::Read(version) => Some((version, Offsets::NONE)),
            Leaf::Neighbour(index) => Some(self.neighbours[index as usize]),
            _ => None,
        }
    }

    /// A lookup counts as two reads, at the corners of what it can reach.
    pub fn reads(&self) -> impl Iterator<Item = (Version, Offsets)> {
        let corners = self.lookups().flat_map(|(version, lookup)| {
            [(version, lookup.least()), (version, lookup.greatest())]
        });
        self.leaves()
            .filter_map(|leaf| self.read(leaf))
            .chain(corners)
    }

    pub fn lookups(&self) -> impl Iterator<Item = (Version, Lookup)> {
        let lookups = self.nodes().filter_map(|node| match *node {
            Node::Lookup(lookup, _) => Some(lookup),
            _ => None,
        });
        self.looked_up.iter().copied().zip(lookups)
    }

    /// Replaces each lookup with another, whose operands are among its own.
    pub fn map_lookups(&mut self, other: impl Fn(Node) -> Node) {
        for (node, _) in &mut self.steps {
            if let Node::Lookup(..) = node {
                *node = other(*node);
            }
        }
    }

    /// The statements whose results it uses.
    pub fn results_used(&self) -> impl Iterator<Item = usize> {
        self.leaves().filter_map(|leaf| match leaf {
            Leaf::Result(statement) => Some(statement as usize),
            _ => None,
        })
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.steps.iter().map(|(node, _)| node)
    }

    pub fn leaves(&self) -> impl Iterator<Item = Leaf> {
        self.nodes().filter_map(Node::as_leaf)
    }

    /// The largest batch whose registers stay small.
    pub fn batch(&self) -> usize {
        const MOST_VALUES: usize = 1 << 20;
        const MOST_POINTS: usize = 512;
        (MOST_VALUES / self.registers.max(1)).clamp(1, MOST_POINTS)
    }

    /// Computes `count` values of the first expression. `fill` gives those of every leaf but the constants.
    pub fn evaluate<'s, T: Real>(
        &self,
        scratch: &'s mut Scratch<T>,
        count: usize,
        fill: impl FnMut(Leaf, &mut [T]),
    ) -> &'s [T] {
        self.evaluate_all(scratch, count, fill)
            .next()
            .expect("the formula has an expression")
    }

    /// Computes `count` values of each expression.
    pub fn evaluate_all<'s, T: Real>(
        &self,
        scratch: &'s mut Scratch<T>,
        count: usize,
        fill: impl FnMut(Leaf, &mut [T]),
    ) -> impl Iterator<Item = &'s [T]> {
        self.evaluate_with_lookups(scratch, count, fill, |_, _| {
            unreachable!("the formula has no lookup")
        })
    }

    /// The same for a formula that may have lookups, whose values `look_up` gives.
    pub fn evaluate_with_lookups<'s, T: Real>(
        &self,
        scratch: &'s mut Scratch<T>,
        count: usize,
        mut fill: impl FnMut(Leaf, &mut [T]),
        mut look_up: impl FnMut(&LookupBatch<T>, &mut [T]),
    ) -> impl Iterator<Item = &'s [T]> {
        let mut looked_up = self.looked_up.iter();
        let Scratch {
            registers,
            denormals,
        } = scratch;
        registers.resize(registers.len().max(self.registers), Vec::new());
        for &(node, register) in &self.steps {
            let mut out = std::mem::take(&mut registers[register]);
            out.resize(count, T::default());
            match node {
                Node::Leaf(Leaf::Number(bits)) => out.fill(T::round_from(f64::from_bits(bits))),
                Node::Leaf(Leaf::Bits(bits)) => out.fill(T::with_bits(bits)),
                Node::Leaf(leaf) => fill(leaf, &mut out),
                Node::Lookup(lookup, _) => {
                    let version = *looked_up.next().expect("each lookup has a version");
                    let steps = node.computed_operands().iter();
                    let steps = steps.map(|step| registers[step.index()].as_slice());
                    look_up(&LookupBatch::new(version, lookup, steps), &mut out);
                }
                Node::Apply(op, operands) => {
                    let operands: [&[T]; MAX_OPERANDS] =
                        operands.map(|id| registers[id.index()].as_slice());
                    denormals.apply_to(op, &mut out, operands);
                }
                Node::Hold(operand) | Node::Shift(operand, _) => {
                    out.copy_from_slice(&registers[operand.index()])
                }
            }
            registers[register] = out;
        }
        let registers = &*registers;
        self.results
            .iter()
            .map(|&register| registers[register].as_slice())
    }

    /// Computes one value of each expression, and tells whether a comparison met a NaN.
    pub fn values(
        &self,
        registers: &mut Vec<f64>,
        mut leaf: impl FnMut(Leaf) -> f64,
    ) -> (impl Iterator<Item = f64>, bool) {
        registers.resize(registers.len().max(self.registers), 0.0);
        let mut compared_nan = false;
        for &(node, register) in &self.steps {
            registers[register] = match node {
                Node::Leaf(Leaf::Number(bits) | Leaf::Bits(bits)) => f64::from_bits(bits),
                Node::Leaf(other) => leaf(other),
                Node::Lookup(..) => unreachable!("a formula of single numbers has no lookup"),
                Node::Apply(op, operands) => {
                    let operands = operands.map(|id| registers[id.index()]);
                    compared_nan |=
                        op.is_comparison() && (operands[0].is_nan() || operands[1].is_nan());
                    op.apply(&operands)
                }
                Node::Hold(operand) | Node::Shift(operand, _) => registers[operand.index()],
            };
        }
        let registers = &*registers;
        let results = self
            .results
            .iter()
            .map(move |&register| registers[register]);
        (results, compared_nan)
    }

    /// Computes one value of the first expression.
    pub fn value(&self, registers: &mut Vec<f64>, leaf: impl FnMut(Leaf) -> f64) -> f64 {
        let (mut results, _) = self.values(registers, leaf);
        results.next().expect("the formula has an expression")
    }
}
