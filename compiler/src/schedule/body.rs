//! What a kernel does at one point: the expression graph with its shifts pushed down to the loads.

use rustc_hash::FxHashMap;

use super::renames::{Content, Contents};
use crate::program::{Leaf, MAX_OPERANDS, Node, NodeId, Offset, Offsets, Op, Program, Reduction, Version};
use crate::region::AXES;

/// Operands are indices into [`Body::steps`]. Buffers are contents at first, and slots in a finished schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scalar {
    /// Bits in the program's precision.
    Constant(u64),
    Uniform(u32),
    Coordinate {
        axis: usize,
        offset: i32,
    },
    Load {
        buffer: usize,
        offsets: Offsets,
    },
    Apply(Op, [u32; MAX_OPERANDS]),
    Store {
        buffer: usize,
        value: u32,
    },
    Reduce {
        reduction: Reduction,
        statement: usize,
        value: u32,
    },
}

/// Every load gives the value from before the kernel's stores, wherever it stands.
#[derive(Clone, Debug, Default)]
pub struct Body {
    pub steps: Vec<Scalar>,
}

impl Body {
    pub fn loads(&self) -> impl Iterator<Item = (usize, Offsets)> {
        self.steps.iter().filter_map(|step| match *step {
            Scalar::Load { buffer, offsets } => Some((buffer, offsets)),
            _ => None,
        })
    }

    pub fn stores(&self) -> impl Iterator<Item = usize> {
        self.steps.iter().filter_map(|step| if let Scalar::Store { buffer, .. } = *step { Some(buffer) } else { None })
    }

    /// Each with its statement. Their order is that of the kernel's accumulators.
    pub fn reductions(&self) -> impl Iterator<Item = (Reduction, usize)> {
        self.steps.iter().filter_map(|step| match *step {
            Scalar::Reduce { reduction, statement, .. } => Some((reduction, statement)),
            _ => None,
        })
    }

    /// Floating-point operations for one point, an FMA being two.
    pub fn flops(&self) -> usize {
        let flops = |step: &Scalar| match step {
            Scalar::Apply(Op::MulAdd | Op::MulSub | Op::NegMulAdd, _) => 2,
            Scalar::Apply(Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Sqrt, _) | Scalar::Reduce { .. } => 1,
            _ => 0,
        };
        self.steps.iter().map(flops).sum()
    }
}

/// What all the bodies of a program are built from.
pub struct Sources<'a> {
    program: &'a Program,
    contents: &'a Contents,
    /// The expressions that are in a buffer by now.
    pub stored: FxHashMap<NodeId, Content>,
    heights: Vec<u32>,
}

impl<'a> Sources<'a> {
    pub fn new(program: &'a Program, contents: &'a Contents) -> Sources<'a> {
        let mut heights: Vec<u32> = Vec::with_capacity(program.graph.nodes().len());
        for node in program.graph.nodes() {
            let below = node.operands().iter().map(|id| heights[id.index()]).max().unwrap_or(0);
            heights.push(below + u32::from(matches!(node, Node::Apply(..))));
        }
        Sources { program, contents, stored: FxHashMap::default(), heights }
    }
}

pub struct BodyBuilder<'a> {
    sources: &'a Sources<'a>,
    body: Body,
    shared: FxHashMap<Scalar, u32>,
    done: FxHashMap<(NodeId, Offsets), u32>,
    /// What this body stores, for the statements that follow in it.
    forwarded: FxHashMap<Content, u32>,
}

impl<'a> BodyBuilder<'a> {
    pub fn new(sources: &'a Sources<'a>) -> BodyBuilder<'a> {
        let (shared, done, forwarded) = Default::default();
        BodyBuilder { sources, body: Body::default(), shared, done, forwarded }
    }

    pub fn store(&mut self, content: Content, root: NodeId) {
        let value = self.value(root);
        self.forwarded.insert(content, value);
        self.body.steps.push(Scalar::Store { buffer: content, value });
    }

    pub fn reduce(&mut self, reduction: Reduction, statement: usize, root: NodeId) {
        let value = self.value(root);
        self.body.steps.push(Scalar::Reduce { reduction, statement, value });
    }

    pub fn finish(self) -> Body {
        self.body
    }

    fn push(&mut self, step: Scalar) -> u32 {
        *self.shared.entry(step).or_insert_with(|| {
            self.body.steps.push(step);
            self.body.steps.len() as u32 - 1
        })
    }

    /// Goes depth first and takes the tallest operand first, which keeps few values live.
    fn value(&mut self, root: NodeId) -> u32 {
        let mut pending = vec![(root, Offsets::NONE)];
        while let Some(&(id, at)) = pending.last() {
            let node = self.sources.program.graph[id];
            let inner = if let Node::Shift(_, by) = node { at.then(by) } else { at };
            let value = if let Some(&value) = self.done.get(&(id, at)) {
                value
            } else if let Some(&buffer) = self.sources.stored.get(&id) {
                self.push(Scalar::Load { buffer, offsets: at })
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
                        let operand = |i| if i < op.arity() { self.done[&(operands[i], inner)] } else { 0 };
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
        let precision = self.sources.program.precision;
        let step = match leaf {
            Leaf::Number(bits) => Scalar::Constant(precision.encode(f64::from_bits(bits))),
            Leaf::Bits(bits) => Scalar::Constant(bits & (u64::MAX >> (64 - 8 * precision.bytes()))),
            Leaf::Uniform(index) => Scalar::Uniform(index),
            Leaf::Coordinate(axis) => match at.0[axis] {
                Offset::By(offset) => Scalar::Coordinate { axis, offset },
                Offset::At(fixed) => Scalar::Constant(precision.encode(fixed as f64)),
            },
            Leaf::Read(version) => {
                let buffer = self.sources.contents.of(version);
                if let Some(&value) = self.forwarded.get(&buffer) {
                    return value;
                }
                Scalar::Load { buffer, offsets: self.field_offsets(version, at) }
            }
            Leaf::Time | Leaf::PointIndex | Leaf::Random(_) | Leaf::Result(_) | Leaf::Record(_) => {
                unreachable!("{leaf:?} stands in no kernel")
            }
        };
        self.push(step)
    }

    /// Drops the axes that the field lacks, and takes a fixed ghost cell straight from its source.
    fn field_offsets(&self, version: Version, mut at: Offsets) -> Offsets {
        let program = self.sources.program;
        let field = &program.fields[program.field_of(version)];
        for axis in 0..AXES {
            if !field.axes()[axis] {
                at.0[axis] = Offset::By(0);
            } else if let (Offset::At(fixed), Some(rule)) = (at.0[axis], field.boundary[axis]) {
                at.0[axis] = Offset::At(rule.source(fixed, program.grid.size[axis]).unwrap_or(fixed));
            }
        }
        at
    }
}
