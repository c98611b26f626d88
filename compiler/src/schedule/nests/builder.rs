//! Makes the body of a kernel from the expression graph, by pushing shifts down to the loads.

use rustc_hash::FxHashMap;

use super::contents::{Content, Contents};
use crate::flow::Segment;
use crate::program::{
    Beyond, DataAxis, FieldId, LOOKUP_AXES, Layers, Leaf, Lookup, MAX_OPERANDS, Node, NodeId,
    Offset, Offsets, Op, Precision, Reduction, Scale, Version,
};
use crate::region::{AXES, by_axis};
use crate::region::{Axis, Region};
use crate::schedule::ir::body::{Body, Scalar};

use super::far_reads::{self, BoxesAlike, OutOfReach};

/// What all the bodies of a segment are built from.
pub struct BodySources<'a> {
    segment: &'a Segment,
    contents: &'a Contents,
    /// The expressions that are in a buffer by now.
    pub stored: FxHashMap<NodeId, Content>,
    /// For each node, the operations on its longest path to a leaf.
    heights: Vec<u32>,
}

impl<'a> BodySources<'a> {
    pub fn new(segment: &'a Segment, contents: &'a Contents) -> BodySources<'a> {
        let mut heights: Vec<u32> = Vec::with_capacity(segment.graph.nodes().len());
        for node in segment.graph.nodes() {
            let operands = node.computed_operands().iter();
            let below = operands.map(|id| heights[id.index()]).max().unwrap_or(0);
            heights.push(below + u32::from(matches!(node, Node::Apply(..))));
        }
        BodySources {
            segment,
            contents,
            stored: FxHashMap::default(),
            heights,
        }
    }
}

/// The values of its maps are indices into the body's steps.
pub struct BodyBuilder<'a> {
    sources: &'a BodySources<'a>,
    /// Those that the body is to run on.
    layers: Layers,
    body: Body<Content>,
    /// Each step so far, so that an equal one is not added again.
    shared: FxHashMap<Scalar<Content>, u32>,
    /// Each node that has been computed, at each offset.
    done: FxHashMap<(NodeId, Offsets), u32>,
    /// What this body stores, for the statements that follow in it.
    forwarded: FxHashMap<Content, u32>,
    /// The fields that the body reads only beyond their spans.
    out_of_reach: &'a [OutOfReach],
    /// Each read so far of a field that has a constant boundary.
    bounded_reads: Vec<(FieldId, Offsets)>,
}

impl<'a> BodyBuilder<'a> {
    pub fn new(
        sources: &'a BodySources<'a>,
        layers: Layers,
        out_of_reach: &'a [OutOfReach],
    ) -> BodyBuilder<'a> {
        BodyBuilder {
            sources,
            layers,
            body: Body { steps: Vec::new() },
            shared: FxHashMap::default(),
            done: FxHashMap::default(),
            forwarded: FxHashMap::default(),
            out_of_reach,
            bounded_reads: Vec::new(),
        }
    }

    /// Cuts the boxes on which the body is to run, so that none reads far beyond a field.
    pub fn pieces_of(&self, regions: &[Region]) -> Vec<BoxesAlike> {
        far_reads::pieces(self.sources.segment, &self.bounded_reads, regions)
    }

    pub fn store(&mut self, content: Content, root: NodeId) {
        let value = self.value(root);
        self.forwarded.insert(content, value);
        self.body.steps.push(Scalar::Store {
            buffer: content,
            value,
        });
    }

    pub fn reduce(&mut self, reduction: Reduction, statement: usize, root: NodeId) {
        let value = self.value(root);
        self.body.steps.push(Scalar::Reduce {
            reduction,
            statement,
            value,
        });
    }

    pub fn finish(self) -> Body<Content> {
        self.body
    }

    fn push(&mut self, step: Scalar<Content>) -> u32 {
        *self.shared.entry(step).or_insert_with(|| {
            self.body.steps.push(step);
            self.body.steps.len() as u32 - 1
        })
    }

    /// Goes depth first and takes the tallest operand first, which keeps few values live.
    fn value(&mut self, root: NodeId) -> u32 {
        let mut pending = vec![(root, Offsets::NONE)];
        while let Some(&(id, at)) = pending.last() {
            if self.done.contains_key(&(id, at)) {
                pending.pop();
                continue;
            }
            let value = if let Some(&buffer) = self.sources.stored.get(&id) {
                self.push(Scalar::Load {
                    buffer,
                    offsets: at,
                })
            } else {
                let node = self.sources.segment.graph[id];
                let inner = match node {
                    Node::Shift(_, by) => at.then(by),
                    _ => at,
                };
                if let Some(operand) = self.tallest_missing_operand(&node, inner) {
                    pending.push((operand, inner));
                    continue;
                }
                self.compute(node, inner)
            };
            self.done.insert((id, at), value);
            pending.pop();
        }
        self.done[&(root, Offsets::NONE)]
    }

    /// The first of them, if several are as tall.
    fn tallest_missing_operand(&self, node: &Node, at: Offsets) -> Option<NodeId> {
        let backwards = node.computed_operands().iter().rev().copied();
        backwards
            .filter(|&operand| !self.done.contains_key(&(operand, at)))
            .max_by_key(|operand| self.sources.heights[operand.index()])
    }

    /// Of a node whose operands have been computed at these offsets.
    fn compute(&mut self, node: Node, at: Offsets) -> u32 {
        match node {
            Node::Lookup(lookup, [read, ..]) => {
                let mut steps = [None; LOOKUP_AXES];
                for (axis, &operand) in lookup.stepped_axes().zip(node.computed_operands()) {
                    steps[axis] =
                        Some(self.clamped(self.done[&(operand, at)], lookup.counts[axis]));
                }
                let Node::Leaf(Leaf::Read(version)) = self.sources.segment.graph[read] else {
                    unreachable!("a lookup names a read")
                };
                self.look_up(version, lookup, steps, at)
            }
            Node::Leaf(leaf) => self.leaf(leaf, at),
            Node::Shift(operand, _) | Node::Hold(operand) => self.done[&(operand, at)],
            Node::Apply(op, _) => {
                let mut values = [0; MAX_OPERANDS];
                for (value, &operand) in values.iter_mut().zip(node.operands()) {
                    *value = self.done[&(operand, at)];
                }
                self.push(Scalar::Apply(op, values))
            }
        }
    }

    fn leaf(&mut self, leaf: Leaf, at: Offsets) -> u32 {
        let precision = self.sources.segment.precision;
        let step = match leaf {
            Leaf::Number(bits) => Scalar::Constant(precision.encode(f64::from_bits(bits))),
            Leaf::Bits(bits) => Scalar::Constant(bits & precision.ones()),
            Leaf::Uniform(index) => Scalar::Uniform(index),
            Leaf::PointIndex => self.of_the_layer(self.layers.ranges().len()),
            Leaf::DataCoordinate(axis) => self
                .data_coordinate(axis)
                .expect("the body runs along the axis"),
            Leaf::Coordinate(axis) => match at.0[axis] {
                Offset::By(offset) => Scalar::Coordinate { axis, offset },
                Offset::At(fixed) => Scalar::Constant(precision.encode(fixed as f64)),
                Offset::Scaled(scale) => return self.scaled_coordinate(axis, scale),
            },
            Leaf::Index(axis) => match at.0[axis] {
                Offset::By(offset) => Scalar::Index { axis, offset },
                Offset::At(fixed) => Scalar::Constant(fixed as u64 & precision.ones()),
                Offset::Scaled(_) => unreachable!("noise is not shifted"),
            },
            Leaf::Read(version) => return self.read(version, at),
            _ => unreachable!("{leaf:?} stands in no kernel"),
        };
        self.push(step)
    }

    /// `None` if the body does not run along the axis.
    fn data_coordinate(&self, axis: DataAxis) -> Option<Scalar<Content>> {
        Some(self.of_the_layer(self.layers.position(axis)?))
    }

    /// See [`Layers::uniform_count`].
    fn of_the_layer(&self, position: usize) -> Scalar<Content> {
        let uniforms = self.sources.segment.uniforms.result_count();
        Scalar::Uniform((uniforms + position) as u32)
    }

    /// What every read of a field gives, if it is out of reach.
    fn far_constant(&mut self, field: FieldId) -> Option<u32> {
        let segment = self.sources.segment;
        let far = self.out_of_reach.iter().find(|far| far.field == field)?;
        let constant = segment.fields[field]
            .element
            .round(f64::from_bits(far.constant));
        Some(self.push(Scalar::Constant(segment.precision.encode(constant))))
    }

    /// From 0 to below `count`. Each operation gives its second operand for a NaN.
    fn clamped(&mut self, steps: u32, count: u32) -> u32 {
        let is_exact =
            self.sources.segment.precision == Precision::F64 || count <= 1 << f32::MANTISSA_DIGITS;
        assert!(is_exact, "the checker limits the indices of a lookup");
        let not_negative = self.apply_with_number(Op::Greater, steps, 0);
        self.apply_with_number(Op::Lesser, not_negative, count as i32 - 1)
    }

    /// `steps` are clamped, and by their positions in the lookup's counts.
    fn look_up(
        &mut self,
        version: Version,
        lookup: Lookup,
        steps: [Option<u32>; LOOKUP_AXES],
        at: Offsets,
    ) -> u32 {
        let segment = self.sources.segment;
        let id = segment.field_of(version);
        if let Some(constant) = self.far_constant(id) {
            return constant;
        }
        let field = &segment.fields[id];
        let first = at.then(lookup.least());
        let mut offsets = field_offsets(segment, version, first);
        for axis in Axis::all().filter(|&axis| steps[axis].is_some()) {
            offsets.0[axis] = first.0[axis];
        }
        if far_reads::has_a_constant_end(field) {
            self.bounded_reads.push((id, offsets));
            self.bounded_reads.push((id, at.then(lookup.greatest())));
        }
        let layers = self.layers_on(field.layers(), &steps[AXES..]);
        self.push(Scalar::Lookup {
            buffer: self.sources.contents.of(version),
            offsets,
            counts: by_axis(|axis| lookup.counts[axis].max(1)),
            steps: [steps[0], steps[1], steps[2], layers],
        })
    }

    /// The layers from the one that the kernel is given to the one with these indices. Along an axis that the body
    /// does not run on, it is given the first.
    fn layers_on(&mut self, of_field: Layers, indices: &[Option<u32>]) -> Option<u32> {
        let mut distance = None;
        for (axis, &index) in of_field.axes().zip(indices) {
            distance =
                distance.map(|outer| self.apply_with_number(Op::Mul, outer, axis.size as i32));
            let Some(mut along) = index else { continue };
            if let Some(present) = self.data_coordinate(axis) {
                let present = self.push(present);
                along = self.push(Scalar::Apply(Op::Sub, [along, present, 0, 0]));
            }
            distance = Some(match distance {
                Some(outer) => self.push(Scalar::Apply(Op::Add, [outer, along, 0, 0])),
                None => along,
            });
        }
        if let (Some(along_data), Some(_)) = (distance, of_field.points) {
            let points = self.push(self.of_the_layer(self.layers.ranges().len() + 1));
            return Some(self.push(Scalar::Apply(Op::Mul, [along_data, points, 0, 0])));
        }
        distance
    }

    fn read(&mut self, version: Version, at: Offsets) -> u32 {
        let segment = self.sources.segment;
        let field = segment.field_of(version);
        if let Some(constant) = self.far_constant(field) {
            return constant;
        }
        let buffer = self.sources.contents.of(version);
        let offsets = field_offsets(segment, version, at);
        if far_reads::has_a_constant_end(&segment.fields[field]) {
            self.bounded_reads.push((field, offsets));
        }
        if offsets == Offsets::NONE
            && let Some(&value) = self.forwarded.get(&buffer)
        {
            let element = segment.fields[field].element;
            if element.rounds(segment.precision) {
                return self.push(Scalar::Apply(Op::RoundTo(element), [value, 0, 0, 0]));
            }
            return value;
        }
        self.push(Scalar::Load { buffer, offsets })
    }

    /// `x * times + plus`, or `floor((x + plus) / over)`. Each operation is exact, or rounds too little to change the floor.
    fn scaled_coordinate(&mut self, axis: Axis, Scale { times, plus, over }: Scale) -> u32 {
        if over == 1 {
            let coordinate = self.push(Scalar::Coordinate { axis, offset: 0 });
            let product = self.apply_with_number(Op::Mul, coordinate, times);
            return self.apply_with_number(Op::Add, product, plus);
        }
        let dividend = self.push(Scalar::Coordinate { axis, offset: plus });
        let quotient = self.apply_with_number(Op::Div, dividend, over);
        self.push(Scalar::Apply(Op::Floor, [quotient, 0, 0, 0]))
    }

    fn apply_with_number(&mut self, op: Op, value: u32, number: i32) -> u32 {
        let bits = self.sources.segment.precision.encode(number.into());
        let number = self.push(Scalar::Constant(bits));
        self.push(Scalar::Apply(op, [value, number, 0, 0]))
    }
}

/// Drops the axes along which the field cannot vary, and takes a fixed ghost cell straight from the point that it copies.
pub fn field_offsets(segment: &Segment, version: Version, mut at: Offsets) -> Offsets {
    let field = &segment.fields[segment.field_of(version)];
    for axis in Axis::all() {
        let is_all_one_point = segment.ratios.is_flat(axis)
            && [-1, 1].map(|index| field.source_of(axis, index)) == [Some(Beyond::Point(0)); 2];
        if !field.axes()[axis] || is_all_one_point {
            at.0[axis] = Offset::By(0);
        } else if let Offset::At(fixed) = at.0[axis]
            && let Some(Beyond::Point(source)) = field.source_of(axis, fixed)
        {
            at.0[axis] = Offset::At(source);
        }
    }
    at
}
