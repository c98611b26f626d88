//! The graph under construction, with a summary of each node so that no check has to walk it.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::limits::{MAX_F32_AXIS_SIZE, MAX_OFFSET};
use super::reach::{Interval, Reach, Size, Window};
use crate::program::{
    Boundary, Dimension, Field, Graph, Leaf, Mode, Node, NodeId, Offset, Offsets, Op,
};
use crate::region::{AXES, Axis, Point, by_axis};

/// A summary takes the memory of about so many nodes.
const NODES_PER_SUMMARY: usize = 4;

/// What a node depends on along one axis. Each interval holds the indices at which the node may be computed, as far as
/// one rule goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Along {
    /// Of its reads and coordinates. `None` if its value is the same all along the axis.
    pub reach: Option<Reach>,
    pub size: Size,
    /// The reads that no boundary covers stay on their fields.
    pub readable: Interval,
    /// Those through a boundary that does not repeat stay within the first image of their field.
    pub imaged: Interval,
    /// No read lies more than `MAX_OFFSET` beyond an edge.
    pub near: Interval,
    /// An f32 holds its coordinates.
    pub in_f32: Interval,
    /// What is left of `readable` and `size`, and whether `reach` keeps anything, whichever branches a loop's counter
    /// drops.
    pub always_readable: Interval,
    pub always_size: Size,
    pub always_varies: bool,
    pub coordinate: bool,
}

impl Along {
    fn varying() -> Along {
        Along {
            reach: Some(Reach::HERE),
            always_varies: true,
            ..Along::default()
        }
    }

    pub fn varies(&self) -> bool {
        self.reach.is_some()
    }

    fn of_size(size: i64) -> Along {
        Along {
            size: Size(Some(size)),
            always_size: Size(Some(size)),
            ..Along::varying()
        }
    }

    fn of_read(boundary: Boundary, size: i64) -> Along {
        let Boundary { low, high } = boundary;
        let readable = Interval::new(low.is_none().then_some(0), high.is_none().then_some(size));
        let is_odd = matches!(low, Some(Mode::OddReflect(_) | Mode::OddMirror(_)));
        let repeats = !is_odd && low.is_some_and(|mode| boundary.is_same_as(Boundary::both(mode)));
        // The image in a mirror is one point short.
        let image =
            |mode: Mode| size - i64::from(matches!(mode, Mode::Mirror | Mode::OddMirror(_)));
        let imaged = Interval::new(
            low.map(|mode| -image(mode)),
            high.map(|mode| size + image(mode)),
        );
        Along {
            readable,
            always_readable: readable,
            imaged: if repeats { Interval::ALL } else { imaged },
            near: Interval {
                lo: -MAX_OFFSET,
                hi: size + MAX_OFFSET,
            },
            ..Along::of_size(size)
        }
    }

    fn join(self, other: Along) -> Along {
        Along {
            reach: self
                .reach
                .into_iter()
                .chain(other.reach)
                .reduce(Reach::join),
            size: self.size.least(other.size),
            readable: self.readable.intersect(other.readable),
            imaged: self.imaged.intersect(other.imaged),
            near: self.near.intersect(other.near),
            in_f32: self.in_f32.intersect(other.in_f32),
            always_readable: self.always_readable.intersect(other.always_readable),
            always_size: self.always_size.least(other.always_size),
            always_varies: self.always_varies || other.always_varies,
            coordinate: self.coordinate || other.coordinate,
        }
    }

    fn shifted(self, offset: Offset) -> Along {
        Along {
            reach: self.reach.and_then(|reach| reach.shifted(offset)),
            size: self.size.shifted(offset),
            readable: self.readable.shifted(offset),
            imaged: self.imaged.shifted(offset),
            near: self.near.shifted(offset),
            in_f32: self.in_f32.shifted(offset),
            always_readable: self.always_readable.shifted(offset),
            always_size: self.always_size.shifted(offset),
            always_varies: self.always_varies && !matches!(offset, Offset::At(_)),
            coordinate: self.coordinate,
        }
    }
}

/// What a node depends on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Summary {
    pub along: [Along; AXES],
    /// A fixed coordinate that it reads on each axis, or 0.
    pub anchor: Point,
    pub is_condition: bool,
    pub shifts: bool,
    /// It has a factor or a divisor.
    pub scales: bool,
    pub fields: bool,
    pub time: bool,
    pub random: bool,
    /// It differs from one point of a point set to the next.
    pub per_point: bool,
    /// It holds a scalar, a reduction or a sample, which are kept in f64.
    pub gathered: bool,
    pub sampled: bool,
    /// It holds the counter of a loop that is not written out.
    pub counter: bool,
}

impl Summary {
    pub fn of_read(field: &Field) -> Summary {
        Summary::of_field(field, |axis| {
            Along::of_read(field.boundary[axis], field.size[axis])
        })
    }

    /// Of a field that only gives its size, and so needs no boundary.
    pub fn of_shape(field: &Field) -> Summary {
        Summary::of_field(field, |axis| Along::of_size(field.size[axis]))
    }

    fn of_field(field: &Field, along: impl Fn(Axis) -> Along) -> Summary {
        let has = field.axes();
        Summary {
            along: by_axis(|axis| {
                if has[axis] {
                    along(axis)
                } else {
                    Along::default()
                }
            }),
            fields: true,
            time: field.has(Dimension::Time),
            per_point: field.point_set().is_some(),
            ..Summary::default()
        }
    }

    pub fn of_coordinate(axis: Axis) -> Summary {
        let mut summary = Summary::default();
        let in_f32 = Interval::new(None, Some(MAX_F32_AXIS_SIZE + MAX_OFFSET));
        summary.along[axis] = Along {
            coordinate: true,
            in_f32,
            ..Along::varying()
        };
        summary
    }

    /// Of random numbers that differ along these axes.
    pub fn of_noise(axes: [bool; AXES]) -> Summary {
        let along = axes.map(|varies| {
            if varies {
                Along::varying()
            } else {
                Along::default()
            }
        });
        Summary {
            along,
            random: true,
            ..Summary::default()
        }
    }

    pub fn of_number_in_f64() -> Summary {
        Summary {
            gathered: true,
            ..Summary::default()
        }
    }

    pub fn varies(&self) -> bool {
        self.random || self.along.iter().any(Along::varies)
    }

    pub fn has_coordinates(&self) -> bool {
        self.along.iter().any(|along| along.coordinate)
    }

    /// Whether it would be a constant if the loops round it were written out.
    pub fn is_constant_in_each_pass(&self) -> bool {
        let others = self.fields || self.time || self.random || self.per_point || self.gathered;
        self.counter && !others && !self.has_coordinates()
    }

    fn absorb(&mut self, other: &Summary) {
        self.along = by_axis(|axis| self.along[axis].join(other.along[axis]));
        self.anchor = by_axis(|axis| self.anchor[axis].max(other.anchor[axis]));
        self.shifts |= other.shifts;
        self.scales |= other.scales;
        self.fields |= other.fields;
        self.time |= other.time;
        self.random |= other.random;
        self.per_point |= other.per_point;
        self.gathered |= other.gathered;
        self.sampled |= other.sampled;
        self.counter |= other.counter;
    }

    fn shift(&mut self, offsets: Offsets) {
        for axis in Axis::all() {
            self.along[axis] = self.along[axis].shifted(offsets.0[axis]);
            if let Offset::At(fixed) = offsets.0[axis] {
                self.anchor[axis] = fixed;
            }
        }
        self.shifts = true;
        self.scales |= offsets.is_scaled();
    }

    /// Makes this the summary of a choice of which each pass of a loop would keep one branch.
    fn keep_either(&mut self, yes: &Summary, no: &Summary) {
        for axis in Axis::all() {
            let (yes, no) = (yes.along[axis], no.along[axis]);
            self.along[axis].always_readable = yes.always_readable.hull(no.always_readable);
            self.along[axis].always_size = yes.always_size.greatest(no.always_size);
            self.along[axis].always_varies = yes.always_varies && no.always_varies;
        }
    }
}

/// A [`Window`] of the [`Terms`]. The default is the open one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WindowId(u32);

#[derive(Default)]
pub struct Terms {
    pub graph: Graph,
    /// For each node, its place in `distinct`.
    summaries: Vec<u32>,
    distinct: IndexSet<Summary, FxBuildHasher>,
    windows: Vec<Window>,
}

impl Terms {
    pub fn summary(&self, id: NodeId) -> &Summary {
        &self.distinct[self.summaries[id.index()] as usize]
    }

    fn summarise_next(&mut self, summary: Summary) {
        self.summaries
            .push(self.distinct.insert_full(summary).0 as u32);
    }

    pub fn window(&self, id: WindowId) -> &Window {
        id.0.checked_sub(1)
            .map_or(&Window::OPEN, |index| &self.windows[index as usize])
    }

    pub fn add_window(&mut self, window: Window) -> WindowId {
        if window == Window::OPEN {
            return WindowId::default();
        }
        self.windows.push(window);
        WindowId(self.windows.len() as u32)
    }

    pub fn intersect(&mut self, a: WindowId, b: WindowId) -> WindowId {
        match (a, b) {
            (WindowId(0), other) | (other, WindowId(0)) => other,
            _ if self.window(a) == self.window(b) => a,
            _ => self.add_window(self.window(a).intersect(self.window(b))),
        }
    }

    /// How much is kept, in nodes.
    pub fn size(&self) -> usize {
        self.summaries.len() + self.windows.len() + NODES_PER_SUMMARY * self.distinct.len()
    }

    pub fn leaf(&mut self, leaf: Leaf, summary: Summary) -> NodeId {
        let id = self.graph.leaf(leaf);
        if id.index() == self.summaries.len() {
            self.summarise_next(summary);
        }
        id
    }

    /// Adds a node that has operands.
    pub fn add(&mut self, node: Node) -> NodeId {
        let id = self.graph.add(node);
        if id.index() == self.summaries.len() {
            // The last operand of a choice, a shift or a hold has the type of the whole.
            let (last, others) = node
                .operands()
                .split_last()
                .expect("a leaf is added with its summary");
            let mut summary = *self.summary(*last);
            others
                .iter()
                .for_each(|&operand| summary.absorb(self.summary(operand)));
            match node {
                Node::Apply(Op::Select, [condition, yes, no, _])
                    if self.summary(condition).is_constant_in_each_pass() =>
                {
                    summary.keep_either(self.summary(yes), self.summary(no));
                }
                Node::Apply(op, _) => summary.is_condition |= is_comparison(op),
                Node::Shift(_, offsets) => summary.shift(offsets),
                Node::Leaf(_) | Node::Hold(_) => {}
            }
            self.summarise_next(summary);
        }
        id
    }
}

pub fn is_comparison(op: Op) -> bool {
    matches!(op, Op::Less | Op::LessEqual | Op::Equal | Op::NotEqual)
}
