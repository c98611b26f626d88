//! The graph under construction, with a summary of each node so that no check has to walk it.

use super::reach::{Reach, Window};
use crate::program::{Boundary, Dimension, Field, Graph, Leaf, Mode, Node, NodeId, Offset, Offsets, Op};
use crate::region::{AXES, Axis, Point, by_axis};

/// What a node depends on along one axis.
#[derive(Clone, Copy, Debug, Default)]
pub struct Along {
    /// Of its reads and coordinates. Empty if its value is the same all along the axis.
    pub reach: Reach,
    /// Of the reads that no boundary covers, and that must therefore stay inside the grid.
    pub uncovered: Reach,
    /// Of the reads that must stay within the first image of their field. One further for a mirror, whose image is
    /// one point short.
    pub imaged: Reach,
    /// What is left of `uncovered`, and whether `reach` keeps anything, whichever branches a loop's counter drops.
    pub always_uncovered: Reach,
    pub always_varies: bool,
    pub coordinate: bool,
}

impl Along {
    const VARYING: Along = {
        let none = Reach { least: None, most: None };
        Along {
            reach: Reach::HERE,
            uncovered: none,
            imaged: none,
            always_uncovered: none,
            always_varies: true,
            coordinate: false,
        }
    };

    pub fn varies(&self) -> bool {
        !self.reach.is_empty()
    }

    fn of_read(boundary: Boundary) -> Along {
        let Boundary { low, high } = boundary;
        let uncovered = Reach { least: low.is_none().then_some(0), most: high.is_none().then_some(0) };
        let is_odd = matches!(low, Some(Mode::OddReflect(_) | Mode::OddMirror(_)));
        let repeats = !is_odd && low.is_some_and(|mode| boundary.is_same_as(Boundary::both(mode)));
        let short = |mode: Mode| i16::from(matches!(mode, Mode::Mirror | Mode::OddMirror(_)));
        let imaged = Reach { least: low.map(|mode| -short(mode)), most: high.map(short) };
        let imaged = if repeats { Reach::default() } else { imaged };
        Along { uncovered, always_uncovered: uncovered, imaged, ..Along::VARYING }
    }

    fn join(self, other: Along) -> Along {
        Along {
            reach: self.reach.join(other.reach),
            uncovered: self.uncovered.join(other.uncovered),
            imaged: self.imaged.join(other.imaged),
            always_uncovered: self.always_uncovered.join(other.always_uncovered),
            always_varies: self.always_varies || other.always_varies,
            coordinate: self.coordinate || other.coordinate,
        }
    }

    fn shifted(self, offset: Offset) -> Along {
        Along {
            reach: self.reach.shifted(offset),
            uncovered: self.uncovered.shifted(offset),
            imaged: self.imaged.shifted(offset),
            always_uncovered: self.always_uncovered.shifted(offset),
            always_varies: self.always_varies && matches!(offset, Offset::By(_)),
            coordinate: self.coordinate,
        }
    }
}

/// What a node depends on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Summary {
    pub along: [Along; AXES],
    /// A fixed coordinate that it reads on each axis, or 0.
    pub anchor: Point,
    pub is_condition: bool,
    pub shifts: bool,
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
        let has = field.axes();
        Summary {
            along: by_axis(|axis| if has[axis] { Along::of_read(field.boundary[axis]) } else { Along::default() }),
            fields: true,
            time: field.has(Dimension::Time),
            per_point: field.point_set().is_some(),
            ..Summary::default()
        }
    }

    pub fn of_coordinate(axis: Axis) -> Summary {
        let mut summary = Summary::default();
        summary.along[axis] = Along { coordinate: true, ..Along::VARYING };
        summary
    }

    /// Of random numbers that differ along these axes.
    pub fn of_noise(axes: [bool; AXES]) -> Summary {
        let along = axes.map(|varies| if varies { Along::VARYING } else { Along::default() });
        Summary { along, random: true, ..Summary::default() }
    }

    pub fn of_number_in_f64() -> Summary {
        Summary { gathered: true, ..Summary::default() }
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
    }

    /// Makes this the summary of a choice of which each pass of a loop would keep one branch.
    fn keep_either(&mut self, yes: &Summary, no: &Summary) {
        for axis in Axis::all() {
            let (yes, no) = (yes.along[axis], no.along[axis]);
            self.along[axis].always_uncovered = yes.always_uncovered.meet(no.always_uncovered);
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
    summaries: Vec<Summary>,
    windows: Vec<Window>,
}

impl Terms {
    pub fn summary(&self, id: NodeId) -> &Summary {
        &self.summaries[id.index()]
    }

    pub fn window(&self, id: WindowId) -> &Window {
        id.0.checked_sub(1).map_or(&Window::OPEN, |index| &self.windows[index as usize])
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

    /// How many nodes and windows are kept.
    pub fn size(&self) -> usize {
        self.summaries.len() + self.windows.len()
    }

    pub fn leaf(&mut self, leaf: Leaf, summary: Summary) -> NodeId {
        let id = self.graph.leaf(leaf);
        if id.index() == self.summaries.len() {
            self.summaries.push(summary);
        }
        id
    }

    /// Adds a node that has operands.
    pub fn add(&mut self, node: Node) -> NodeId {
        let id = self.graph.add(node);
        if id.index() == self.summaries.len() {
            // The last operand of a choice, a shift or a hold has the type of the whole.
            let (last, others) = node.operands().split_last().expect("a leaf is added with its summary");
            let mut summary = *self.summary(*last);
            others.iter().for_each(|&operand| summary.absorb(self.summary(operand)));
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
            self.summaries.push(summary);
        }
        id
    }
}

pub fn is_comparison(op: Op) -> bool {
    matches!(op, Op::Less | Op::LessEqual | Op::Equal | Op::NotEqual)
}
