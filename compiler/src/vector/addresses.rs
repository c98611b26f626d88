//! Turns a kernel's reads and writes into addresses, with as few streams as possible.

use rustc_hash::{FxHashMap, FxHashSet};

use super::stream::{Address, RingLayer, Stream};
use crate::layout::Layout;
use crate::program::{Offset, Offsets, Scale};
use crate::region::Axis;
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

pub(super) struct Addresses {
    /// For each slot, the stream that reads it at the point being computed.
    unshifted: FxHashMap<Slot, Stream>,
    /// The streams that have been used.
    streams: Vec<Stream>,
    /// Where each of those is in `streams`.
    stream_ids: FxHashMap<Stream, u32>,
}

impl Addresses {
    pub fn new(body: &Body, schedule: &Schedule, layouts: &[Layout]) -> Addresses {
        let mut unshifted = FxHashMap::default();
        // For each producer, the first of its ring buffers that the kernel touches, and where that starts.
        let mut first_results = FxHashMap::default();
        for (argument, slot) in buffers(body).into_iter().enumerate() {
            let buffer = &schedule.buffers[slot];
            let strides = match &buffer.ring_buffer {
                Some(ring_buffer) => ring_buffer.strides,
                None => layouts[buffer.ghosts].shape(buffer.axes).0,
            };
            let mut stream = Stream {
                buffer: argument,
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
            // The results of one producer lie a fixed distance apart, so one pointer serves them all.
            if let Some(ring_buffer) = &buffer.ring_buffer {
                let (first, start) = *first_results
                    .entry(ring_buffer.producer)
                    .or_insert((argument, ring_buffer.start));
                stream.buffer = first;
                stream.base = ring_buffer.start - start;
            }
            unshifted.insert(slot, stream);
        }
        Addresses {
            unshifted,
            streams: Vec::new(),
            stream_ids: FxHashMap::default(),
        }
    }

    pub fn stream(&self, address: Address) -> &Stream {
        &self.streams[address.stream as usize]
    }

    pub fn into_streams(self) -> Vec<Stream> {
        self.streams
    }

    pub fn of(&mut self, slot: Slot, offsets: Offsets) -> Address {
        self.past(slot, offsets, 0)
    }

    /// `offset` elements past what `offsets` read. All that is constant goes into the address, and the rest into its
    /// stream.
    pub fn past(&mut self, slot: Slot, offsets: Offsets, mut offset: i64) -> Address {
        let mut stream = self.unshifted[&slot];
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
