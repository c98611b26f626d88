//! Makes the body of a kernel from the expression graph.

use rustc_hash::FxHashMap;

use super::body::{Body, Scalar};
use super::handles::Content;
use super::renames::Contents;
use crate::flow::Segment;
use crate::program::{Beyond, Leaf, Node, NodeId, Offset, Offsets, Op, Reduction, Scale, Version};
use crate::region::Axis;

/// What all the bodies of a program are built from.
pub struct Sources<'a> {
    segment: &'a Segment,
    contents: &'a Contents,
    /// The expressions that are in a buffer by now.
    pub stored: FxHashMap<NodeId, Content>,
    heights: Vec<u32>,
}

impl<'a> Sources<'a> {
    pub fn new(segment: &'a Segment, contents: &'a Contents) -> Sources<'a> {
        let mut heights: Vec<u32> = Vec::with_capacity(segment.graph.nodes().len());
        for node in segment.graph.nodes() {
            let below = node
                .operands()
                .iter()
                .map(|id| heights[id.index()])
                .max()
                .unwrap_or(0);
            heights.push(below + u32::from(matches!(node, Node::Apply(..))));
        }
        Sources {
            segment,
            contents,
            stored: FxHashMap::default(),
            heights,
        }
    }
}

pub struct BodyBuilder<'a> {
    sources: &'a Sources<'a>,
    body: Body<Content>,
    shared: FxHashMap<Scalar<Content>, u32>,
    done: FxHashMap<(NodeId, Offsets), u32>,
    /// What this body stores, for the statements that follow in it.
    forwarded: FxHashMap<Content, u32>,
}

impl<'a> BodyBuilder<'a> {
    pub fn new(sources: &'a Sources<'a>) -> BodyBuilder<'a> {
        let (shared, done, forwarded) = Default::default();
        BodyBuilder {
            sources,
            body: Body { steps: Vec::new() },
            shared,
            done,
            forwarded,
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
            let node = self.sources.segment.graph[id];
            let is_stored = || self.sources.stored.contains_key(&id);
            let inner = match node {
                Node::Shift(_, by) if !is_stored() => at.then(by),
                _ => at,
            };
            let value = if let Some(&value) = self.done.get(&(id, at)) {
                value
            } else if let Some(&buffer) = self.sources.stored.get(&id) {
                self.push(Scalar::Load {
                    buffer,
                    offsets: at,
                })
            } else if let Some(&next) = (node.operands().iter().rev())
                .filter(|&&operand| !self.done.contains_key(&(operand, inner)))
                .max_by_key(|operand| self.sources.heights[operand.index()])
            {
                pending.push((next, inner));
                continue;
            } else {
                match node {
                    Node::Leaf(leaf) => self.leaf(leaf, at),
                    Node::Shift(operand, _) | Node::Hold(operand) => self.done[&(operand, inner)],
                    Node::Apply(op, operands) => {
                        let operand = |i| {
                            if i < op.arity() {
                                self.done[&(operands[i], inner)]
                            } else {
                                0
                            }
                        };
                        self.push(Scalar::Apply(op, std::array::from_fn(operand)))
                    }
                }
            };
            self.done.insert((id, at), value);
            pending.pop();
        }
        self.done[&(root, Offsets::NONE)]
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
                if let Some(&value) = self
                    .forwarded
                    .get(&buffer)
                    .filter(|_| offsets == Offsets::NONE)
                {
                    return value;
                }
                Scalar::Load { buffer, offsets }
            }
            _ => unreachable!("{leaf:?} stands in no kernel"),
        };
        self.push(step)
    }

    /// Each operation is exact, or rounds too little to change the floor.
    fn scaled_coordinate(&mut self, axis: Axis, Scale { times, plus, over }: Scale) -> u32 {
        let precision = self.sources.segment.precision;
        let apply = |builder: &mut Self, op: Op, value: u32, number: i32| {
            let number = builder.push(Scalar::Constant(precision.encode(number.into())));
            builder.push(Scalar::Apply(op, [value, number, 0, 0]))
        };
        if over == 1 {
            let own = self.push(Scalar::Coordinate { axis, offset: 0 });
            let product = apply(self, Op::Mul, own, times);
            return apply(self, Op::Add, product, plus);
        }
        let dividend = self.push(Scalar::Coordinate { axis, offset: plus });
        let quotient = apply(self, Op::Div, dividend, over);
        self.push(Scalar::Apply(Op::Floor, [quotient, 0, 0, 0]))
    }
}

/// Drops the axes along which the field cannot vary, and takes a fixed ghost cell straight from the point that it copies.
pub fn field_offsets(segment: &Segment, version: Version, mut at: Offsets) -> Offsets {
    let field = &segment.fields[segment.field_of(version)];
    for axis in Axis::all() {
        let (boundary, size) = (field.boundary[axis], field.size[axis]);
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
