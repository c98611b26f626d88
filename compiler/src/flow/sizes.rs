//! The size over which each operation runs, and how fine a grid it touches.

use crate::places::Ratios;
use crate::program::{Leaf, Node, Offset, Operation, Program};
use crate::region::{AXES, Point, by_axis};

/// A number for each axis that has one.
type Partial = [Option<i64>; AXES];

fn least(a: Partial, b: Partial) -> Partial {
    by_axis(|axis| a[axis].into_iter().chain(b[axis]).min())
}

/// The least ratio, on each axis, of some fields. One that is a single point there suits any.
#[derive(Clone, Copy, Default)]
pub struct Fineness(Partial);

impl Fineness {
    /// `None` if the two are at different levels.
    pub fn joined(self, other: Fineness) -> Option<Fineness> {
        let agree = self
            .0
            .iter()
            .zip(other.0)
            .all(|(&own, other)| own.zip(other).is_none_or(|(a, b)| a == b));
        agree.then(|| Fineness(least(self.0, other.0)))
    }
}

#[derive(Clone, Copy, Default)]
struct Reads {
    size: Partial,
    ratio: Partial,
}

pub struct Sizes<'a> {
    program: &'a Program,
    ratios: &'a Ratios,
    /// For each node. Empty if all fields have one size.
    reads: Vec<Reads>,
}

impl<'a> Sizes<'a> {
    pub fn of(program: &'a Program, ratios: &'a Ratios) -> Sizes<'a> {
        let mut sizes = Sizes {
            program,
            ratios,
            reads: Vec::new(),
        };
        for node in program
            .graph
            .nodes()
            .iter()
            .take_while(|_| !ratios.has_one_size())
        {
            let join = |a: Reads, b: Reads| Reads {
                size: least(a.size, b.size),
                ratio: least(a.ratio, b.ratio),
            };
            let below = node
                .operands()
                .iter()
                .map(|id| sizes.reads[id.index()])
                .fold(Reads::default(), join);
            sizes.reads.push(match *node {
                Node::Leaf(Leaf::Read(version)) => sizes.of_field(program.field_of(version)),
                Node::Shift(_, offsets) => Reads {
                    size: by_axis(|axis| seen_through(offsets.0[axis], below.size[axis]?)),
                    ..below
                },
                _ => below,
            });
        }
        sizes
    }

    fn of_field(&self, field: usize) -> Reads {
        let field = self.program.field(field);
        let size = by_axis(|axis| field.axes()[axis].then_some(field.size[axis]));
        Reads {
            size,
            ratio: by_axis(|axis| {
                size[axis]
                    .filter(|&n| n > 1)
                    .map(|n| self.ratios.along(axis, n))
            }),
        }
    }

    fn reads(&self, operation: &Operation) -> Reads {
        self.reads
            .get(operation.value().index())
            .copied()
            .unwrap_or_default()
    }

    /// Its target's, or else one that suits its reads and holds its points.
    pub fn size(&self, operation: &Operation) -> Point {
        if let Some(field) = operation.target() {
            return self.program.field(field).size;
        }
        let read = by_axis(|axis| {
            self.reads(operation).size[axis].unwrap_or(self.program.grid.size[axis])
        });
        let snapped = self.ratios.snapped(read);
        by_axis(|axis| snapped[axis].max(operation.covered().hi[axis]))
    }

    pub fn fineness(&self, operation: &Operation) -> Fineness {
        let written = operation
            .target()
            .map_or([None; AXES], |field| self.of_field(field).ratio);
        Fineness(least(written, self.reads(operation).ratio))
    }

    /// Whether it is on a coarse level that has at most so many points on an axis.
    pub fn is_within(&self, operation: &Operation, points: i64) -> bool {
        let (Fineness(ratio), size) = (self.fineness(operation), self.size(operation));
        ratio
            .into_iter()
            .zip(size)
            .any(|(ratio, size)| ratio > Some(1) && size <= points)
    }
}

fn seen_through(offset: Offset, size: i64) -> Option<i64> {
    let [times, _, over] = offset.terms()?;
    Some((size.saturating_mul(over) - 1) / times + 1)
}
