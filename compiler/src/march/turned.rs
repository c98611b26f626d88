//! Turns the kernels of a leg so that they run on a slab, and finds the arrays that the slab needs.

use cranelift_entity::EntityRef;

use super::legs::Leg;
use super::slant::Slant;
use crate::program::{Direction, Offset, Offsets, Op};
use crate::region::{AXES, Axis, Point, Region, X, Y, by_axis};
use crate::schedule::{Block, Body, Kernel, Scalar, Schedule, Slot, SweepId, Work};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// What a point sees of a slot through these offsets, which shift it along neither the lanes nor the rows.
    Field(Slot, Offsets),
    /// A point's coordinate plus the offset, as a number or as an integer.
    Coordinate {
        axis: Axis,
        offset: i32,
        is_integer: bool,
    },
    /// Positive at the points of this region, and 0 in all other cells.
    Inside(Region),
}

#[derive(Clone, Debug)]
pub struct Array {
    pub source: Source,
    /// The cells of the slab that are read while its cell (0, 0, 0) is computed.
    pub read: Region,
    /// The points whose values are brought in before a tile, and those that are taken out after it.
    pub inward: Vec<Region>,
    pub outward: Vec<Region>,
}

/// A kernel for each sweep of the leg, which runs on `cells`. Their slots number the arrays.
pub fn turn(
    schedule: &Schedule,
    leg: &Leg,
    slant: Slant,
    cells: Region,
    holds_whole_rows: bool,
) -> (Vec<Kernel>, Vec<Array>) {
    let (mut turner, mut kernels) = (
        Turner {
            slant,
            arrays: Vec::new(),
        },
        Vec::new(),
    );
    for block in &schedule.blocks[leg.blocks.clone()] {
        let order = vec![Direction {
            axis: Y,
            descends: block.axes.contains(&Direction {
                axis: X,
                descends: true,
            }),
        }];
        for sweep in block.ids().map(|id| &schedule.sweeps[id]) {
            let (label, body) = body_of(schedule, &sweep.work);
            let mut body = Body {
                steps: body
                    .steps
                    .iter()
                    .map(|&step| turner.step(step, &sweep.region))
                    .collect(),
            };
            if leg.is_guarded() {
                turner.guard(&mut body, sweep.region);
            }
            kernels.push(Kernel {
                feed: None,
                label: label + " in a slab",
                body,
                region: cells,
                ratio: [1; AXES],
                order: order.clone(),
            });
        }
    }
    if holds_whole_rows && leg.has_rows_apart() {
        turner
            .arrays
            .iter_mut()
            .for_each(|array| array.spare_needless_moves(schedule, leg));
    }
    (kernels, turner.arrays)
}

fn body_of(schedule: &Schedule, work: &Work) -> (String, Body) {
    match *work {
        Work::Compute(kernel) => (
            schedule.kernels[kernel].label.clone(),
            schedule.kernels[kernel].body.clone(),
        ),
        Work::Copy { from, to } => {
            let steps = vec![
                Scalar::Load {
                    buffer: from,
                    offsets: Offsets::NONE,
                },
                Scalar::Store {
                    buffer: to,
                    value: 0,
                },
            ];
            ("a copy".into(), Body { steps })
        }
        _ => unreachable!("an `along` block only computes and copies"),
    }
}

/// Turns the steps of bodies, and notes the arrays that they need.
struct Turner {
    slant: Slant,
    arrays: Vec<Array>,
}

impl Turner {
    fn step(&mut self, step: Scalar, region: &Region) -> Scalar {
        let coordinate = |axis, offset, is_integer| Source::Coordinate {
            axis,
            offset,
            is_integer,
        };
        match step {
            Scalar::Coordinate { axis, offset } => {
                self.load(coordinate(axis, offset, false), [0; AXES], region)
            }
            Scalar::Index { axis, offset } => {
                self.load(coordinate(axis, offset, true), [0; AXES], region)
            }
            Scalar::Load {
                buffer,
                mut offsets,
            } => {
                let shift = by_axis(|axis| match &mut offsets.0[axis] {
                    Offset::By(by) if axis != self.slant.outer.axis => std::mem::take(by).into(),
                    _ => 0,
                });
                self.load(Source::Field(buffer, offsets), shift, region)
            }
            Scalar::Store { buffer, value } => {
                let index = self.array(Source::Field(buffer, Offsets::NONE));
                let outward = &mut self.arrays[index].outward;
                if !outward.iter().any(|earlier| earlier.contains(region)) {
                    outward.retain(|earlier| !region.contains(earlier));
                    outward.push(*region);
                }
                Scalar::Store {
                    buffer: Slot::new(index),
                    value,
                }
            }
            Scalar::Constant(_)
            | Scalar::Uniform(_)
            | Scalar::Apply(..)
            | Scalar::Reduce { .. } => step,
        }
    }

    /// Moves the stores to the end, where each keeps the old value of the cells outside `region`.
    fn guard(&mut self, Body { steps }: &mut Body, region: Region) {
        let stores: Vec<_> = steps
            .iter()
            .copied()
            .filter(|step| matches!(step, Scalar::Store { .. }))
            .collect();
        steps
            .iter_mut()
            .filter(|step| matches!(step, Scalar::Store { .. }))
            .for_each(|step| *step = Scalar::Constant(0));
        let mut push = |step| {
            steps.push(step);
            steps.len() as u32 - 1
        };
        let mask = Scalar::Load {
            buffer: Slot::new(self.array(Source::Inside(region))),
            offsets: Offsets::NONE,
        };
        let [zero, mask] = [Scalar::Constant(0), mask].map(&mut push);
        let is_inside = push(Scalar::Apply(Op::Less, [zero, mask, 0, 0]));
        for store in stores {
            if let Scalar::Store { buffer, value } = store {
                let old = push(Scalar::Load {
                    buffer,
                    offsets: Offsets::NONE,
                });
                let value = push(Scalar::Apply(Op::Select, [is_inside, value, old, 0]));
                push(Scalar::Store { buffer, value });
            }
        }
    }

    fn load(&mut self, source: Source, shift: Point, region: &Region) -> Scalar {
        let (index, lanes) = (self.array(source), shift[self.slant.lanes.axis]);
        let (array, cell) = (
            &mut self.arrays[index],
            [0, shift[X] + self.slant.skew() * lanes, lanes],
        );
        array.read = array.read.hull(&Region::at(cell));
        array.inward = vec![
            array
                .inward
                .iter()
                .fold(region.shifted(shift), |hull, own| hull.hull(own)),
        ];
        Scalar::Load {
            buffer: Slot::new(index),
            offsets: Offsets(cell.map(|by| Offset::By(by as i32))),
        }
    }

    fn array(&mut self, source: Source) -> usize {
        self.arrays
            .iter()
            .position(|array| array.source == source)
            .unwrap_or_else(|| {
                self.arrays.push(Array {
                    source,
                    read: Region::EMPTY,
                    inward: Vec::new(),
                    outward: Vec::new(),
                });
                self.arrays.len() - 1
            })
    }
}

impl Array {
    pub fn slot(&self) -> Option<Slot> {
        if let Source::Field(slot, _) = self.source {
            Some(slot)
        } else {
            None
        }
    }

    /// Where a tile holds all that its rows depend on, a local need never leave the slab.
    fn spare_needless_moves(&mut self, schedule: &Schedule, leg: &Leg) {
        let Source::Field(slot, Offsets::NONE) = self.source else {
            return;
        };
        let touches = |id: SweepId| {
            schedule.sweeps[id]
                .accesses
                .iter()
                .any(|access| access.slot == slot)
        };
        let first = schedule.blocks[leg.blocks.clone()]
            .iter()
            .find(|block| block.ids().any(touches));
        let overwritten = first.map_or(Region::EMPTY, |block| schedule.overwritten(block, slot));
        self.inward = self
            .inward
            .iter()
            .flat_map(|region| region.without(&overwritten))
            .collect();
        let next = schedule.blocks[leg.blocks.end..]
            .iter()
            .find(|block| block.ids().any(touches));
        let is_overwritten = |next: &Block| {
            schedule
                .overwritten(next, slot)
                .contains(&Region::of_size(schedule.size_of(slot)))
        };
        if schedule.is_private(slot) && next.is_none_or(is_overwritten) {
            self.outward.clear();
        }
    }
}
