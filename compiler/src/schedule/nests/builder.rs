//! Makes the body of a kernel from the expression graph, by pushing shifts down to the loads.

use rustc_hash::FxHashMap;

use super::contents::{Content, Contents};
use crate::flow::Segment;
use crate::program::{
    Beyond, Leaf, MAX_OPERANDS, Node, NodeId, Offset, Offsets, Op, Reduction, Scale, Version,
};
use crate::region::Axis;
use crate::schedule::ir::body::{Body, Scalar};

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
            let operands = node.operands().iter();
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
    body: Body<Content>,
    /// Each step so far, so that an equal one is not added again.
    shared: FxHashMap<Scalar<Content>, u32>,
    /// Each node that has been computed, at each offset.
    done: FxHashMap<(NodeId, Offsets), u32>,
    /// What this body stores, for the statements that follow in it.
    forwarded: FxHashMap<Content, u32>,
}

impl<'a> BodyBuilder<'a> {
    pub fn new(sources: &'a BodySources<'a>) -> BodyBuilder<'a> {
        BodyBuilder {
            sources,
            body: Body { steps: Vec::new() },
            shared: FxHashMap::default(),
            done: FxHashMap::default(),
            forwarded: FxHashMap::default(),
        }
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
        let backwards = node.operands().iter().rev().copied();
        backwards
            .filter(|&operand| !self.done.contains_key(&(operand, at)))
            .max_by_key(|operand| self.sources.heights[operand.index()])
    }

    /// Of a node whose operands have been computed at these offsets.
    fn compute(&mut self, node: Node, at: Offsets) -> u32 {
        match node {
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
            Leaf::Read(version) => {
                let buffer = self.sources.contents.of(version);
                let offsets = field_offsets(self.sources.segment, version, at);
                if offsets == Offsets::NONE
                    && let Some(&value) = self.forwarded.get(&buffer)
                {
                    return value;
                }
                Scalar::Load { buffer, offsets }
            }
            _ => unreachable!("{leaf:?} stands in no kernel"),
        };
        self.push(step)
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
        let boundary = field.boundary[axis];
        let size = field.size[axis];
        let is_all_one_point =
            size == 1 && [-1, 1].map(|index| boundary.at(index, 1)) == [Some(Beyond::Point(0)); 2];
        if !field.axes()[axis] || is_all_one_point && segment.ratios.largest(axis) == 1 {
            at.0[axis] = Offset::By(0);
        } else if let Offset::At(fixed) = at.0[axis]
            && let Some(Beyond::Point(source)) = boundary.at(fixed, size)
        {
            at.0[axis] = Offset::At(source);
        }
    }
    at
}
