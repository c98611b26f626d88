//! Turns a kernel's reads and writes into addresses, with as few streams as possible.

use rustc_hash::{FxHashMap, FxHashSet};

use super::instruction::ValueId;
use super::stream::{Address, RingLayer, Stream};
use crate::layout::Layout;
use crate::program::{ElementType, Offset, Offsets, Scale};
use crate::region::{Axis, X};
use crate::schedule::{Body, Schedule, Slot};

/// Offsets of up to half this many elements fit an instruction.
const NEAR: i64 = 1 << 28;

/// The slots that a kernel touches, in the order of its arguments. That is the order of their first use, so kernels
/// that differ only in their slots get the same code.
pub fn buffers(body: &Body) -> Vec<Slot> {
    let mut seen = FxHashSet::default();
    body.loads()
        .map(|(slot, _)| slot)
        .chain(body.stores())
        .filter(|&slot| seen.insert(slot))
        .collect()
}

/// Where a vector lies in a buffer.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Place {
    pub slot: Slot,
    pub offsets: Offsets,
    /// See [`Stream::aim`].
    pub aim: Option<ValueId>,
}

impl Place {
    pub fn new(slot: Slot, offsets: Offsets) -> Place {
        Place {
            slot,
            offsets,
            aim: None,
        }
    }
}

/// What lowering needs to know of a slot.
#[derive(Clone, Copy)]
pub(super) struct BufferShape {
    /// The one that reads it at the point being computed.
    pub stream: Stream,
    pub layers: usize,
    /// In elements.
    pub layer_length: i64,
    /// See [`Layout::is_packed`].
    pub is_packed: bool,
}

impl BufferShape {
    pub fn element(&self) -> ElementType {
        self.stream.element_type
    }
}

pub(super) struct Addresses {
    buffers: FxHashMap<Slot, BufferShape>,
    /// The streams that have been used.
    streams: Vec<Stream>,
    /// Where each of those is in `streams`.
    stream_ids: FxHashMap<Stream, u32>,
}

impl Addresses {
    pub fn new(body: &Body, schedule: &Schedule, layouts: &[Layout]) -> Addresses {
        let mut shapes = FxHashMap::default();
        // For each producer, the first of its ring buffers that the kernel touches, and where that starts.
        let mut first_results = FxHashMap::default();
        for (argument, slot) in buffers(body).into_iter().enumerate() {
            let buffer = &schedule.buffers[slot];
            let layout = &layouts[buffer.ghosts];
            let (strides, layer_length) = match &buffer.ring_buffer {
                Some(ring_buffer) => (ring_buffer.strides, ring_buffer.length),
                None => layout.shape(buffer.axes),
            };
            let mut stream = Stream {
                buffer: argument,
                element_type: layout.element,
                aim: None,
                scales: Offsets::NONE,
                strides,
                base: 0,
                ring: None,
            };
            if let Some(ring_buffer) = &buffer.ring_buffer
                && let Some(axis) = ring_buffer.rolls
            {
                let layers = ring_buffer.extent[axis] as i32;
                stream.ring = Some(RingLayer {
                    axis,
                    plus: 0,
                    layers,
                });
            }
            // The results of one producer lie a fixed distance apart, so one pointer serves all that have one type.
            if let Some(ring_buffer) = &buffer.ring_buffer {
                let (first, start) = *first_results
                    .entry((ring_buffer.producer, layout.element))
                    .or_insert((argument, ring_buffer.start));
                stream.buffer = first;
                stream.base = ring_buffer.start - start;
            }
            let shape = BufferShape {
                stream,
                layers: layout.layers.data_count(),
                layer_length,
                is_packed: layout.is_packed() && buffer.ring_buffer.is_none(),
            };
            shapes.insert(slot, shape);
        }
        Addresses {
            buffers: shapes,
            streams: Vec::new(),
            stream_ids: FxHashMap::default(),
        }
    }

    pub fn buffer(&self, slot: Slot) -> &BufferShape {
        &self.buffers[&slot]
    }

    /// False if a whole row reads one element there.
    pub fn moves_along_the_row(&self, place: Place) -> bool {
        let is_fixed = matches!(place.offsets.0[X], Offset::At(_));
        self.buffer(place.slot).stream.moves_along_the_row() && !is_fixed
    }

    pub fn into_streams(self) -> Vec<Stream> {
        self.streams
    }

    /// `offset` elements past a place. All that is constant goes into the address, and the rest into its stream.
    pub fn past(&mut self, place: Place, mut offset: i64) -> Address {
        let Place { slot, offsets, aim } = place;
        let mut stream = Stream {
            aim,
            ..self.buffer(slot).stream
        };
        offset += stream.base;
        for axis in Axis::all() {
            let stride = stream.strides[axis];
            match offsets.0[axis] {
                Offset::By(by) => match &mut stream.ring {
                    // The index wraps round, so layers are no constant distance apart.
                    Some(ring) if ring.axis == axis => ring.plus = by,
                    _ => offset += i64::from(by) * stride,
                },
                Offset::At(fixed) => {
                    offset += fixed * stride;
                    stream.strides[axis] = 0;
                }
                // `floor((x + 5) / 2)` is `floor((x + 1) / 2) + 2`.
                Offset::Scaled(scale) => {
                    let plus = scale.plus.rem_euclid(scale.over);
                    stream.scales.0[axis] = Offset::Scaled(Scale { plus, ..scale });
                    offset += i64::from(scale.plus.div_euclid(scale.over)) * stride;
                }
            }
        }
        stream.base = (offset + NEAR / 2).div_euclid(NEAR) * NEAR;
        Address {
            stream: self.id_of(stream),
            offset: (offset - stream.base) as i32,
        }
    }

    fn id_of(&mut self, stream: Stream) -> u32 {
        let unused = self.streams.len() as u32;
        let id = *self.stream_ids.entry(stream).or_insert(unused);
        if id == unused {
            self.streams.push(stream);
        }
        id
    }
}
