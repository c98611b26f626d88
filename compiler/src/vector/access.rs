//! The loads, stores and prefetches of a body, for any type of element.

use super::addresses::Place;
use super::instruction::{ValueId, VectorOp};
use super::lower::Lowering;
use super::shape::displaced;
use super::stream::Address;
use super::{conversions, prefetch, strided};
use crate::layout::Layout;
use crate::program::{ElementType, Offset, Offsets, Op, Precision, Scale};
use crate::region::{Point, X};
use crate::schedule::{Body, Schedule, Slot};
use crate::target::RowEnds;

/// A line that a streaming store has only partly filled takes one of a core's few buffers, or goes to memory in pieces.
const MOST_NARROW_STREAMS: usize = 2;

/// Whether a slot's elements are narrower than the lanes, so that a vector fills only a part of a line.
pub fn is_narrow(schedule: &Schedule, slot: Slot) -> bool {
    schedule.ghosts_of(slot).element.bytes() < schedule.precision.bytes()
}

/// Whether streaming stores can pay.
pub fn suits_streaming(body: &Body, schedule: &Schedule) -> bool {
    body.stores()
        .filter(|&slot| is_narrow(schedule, slot))
        .count()
        <= MOST_NARROW_STREAMS
}

impl Lowering<'_> {
    pub(super) fn load(&mut self, place: Place) -> ValueId {
        let element = self.addresses.buffer(place.slot).element();
        if !self.addresses.moves_along_the_row(place) {
            let address = self.address(place, 0);
            let bits = self.writer.push(VectorOp::Splat(address), &[]);
            return conversions::decode_first(&mut self.writer, element, bits);
        }
        let loaded = match place.offsets.0[X] {
            Offset::Scaled(scale) => self.strided_load(place, scale),
            _ => self.plain_load(place, 0),
        };
        self.decoded(element, loaded)
    }

    /// The values of what a [`VectorOp::Load`] gives.
    pub(super) fn decoded(&mut self, element: ElementType, loaded: ValueId) -> ValueId {
        if self.writer.code.converts(element) {
            loaded
        } else {
            conversions::decode(&mut self.writer, element, loaded)
        }
    }

    /// `past` elements past a place. Its stream is aimed by then.
    pub(super) fn address(&mut self, place: Place, past: i64) -> Address {
        let address = self.addresses.past(place, past);
        if let Some(bytes) = place.aim {
            let aim = VectorOp::Aim(address.stream);
            self.writer.push_in(Precision::F64, aim, &[bytes]);
        }
        address
    }

    fn plain_load(&mut self, place: Place, past: i64) -> ValueId {
        let address = self.address(place, past);
        self.writer.push(VectorOp::Load(address), &[])
    }

    fn strided_load(&mut self, mut place: Place, scale: Scale) -> ValueId {
        let gather = strided::gather(scale, self.shape, self.writer.code.anchor);
        let mut blended = None;
        for load in gather.loads {
            place.offsets.0[X] = Offset::Scaled(load.scale);
            let loaded = self.plain_load(place, load.offset);
            blended = Some(self.writer.blend(blended, load.lanes, loaded));
        }
        self.writer
            .permute(gather.order, blended.expect("a vector has a lane"))
    }

    pub(super) fn store(&mut self, slot: Slot, point: Point, value: ValueId) -> ValueId {
        let place = Place::new(slot, displaced(Offsets::NONE, point));
        // The order of the streams is that of their first addresses.
        let address = self.address(place, 0);
        if self.read_in_place.contains(&slot) {
            // A later statement may still want the old value.
            self.plain_load(place, 0);
        }
        let element = self.addresses.buffer(slot).element();
        let precision = self.writer.code.precision;
        if element.bytes() > precision.bytes() {
            return self.store_widened(place, value);
        }
        let stored = match (self.writer.code.converts(element), precision) {
            (false, _) => conversions::encode(&mut self.writer, element, value),
            (true, Precision::F32) => value,
            // The store goes through f32, which must not round too.
            (true, Precision::F64) => conversions::round_to(&mut self.writer, element, value),
        };
        if !self.is_edge {
            return self.store_whole(slot, address, stored);
        }

        let inside = self.writer.push(VectorOp::Inside, &[]);
        // The other lanes of a packed row are other rows, and those of a narrow type would have to be converted.
        let may_blend = element == precision.into() && !self.addresses.buffer(slot).is_packed;
        if self.shape.row_ends == RowEnds::Masked || !may_blend {
            let store = VectorOp::StoreMasked(address);
            return self.writer.push(store, &[stored, inside]);
        }
        let old = self.plain_load(place, 0);
        let blended = self.writer.apply(Op::Select, &[inside, stored, old]);
        self.writer.push(VectorOp::Store(address), &[blended])
    }

    fn store_whole(&mut self, slot: Slot, address: Address, stored: ValueId) -> ValueId {
        let buffer = self.addresses.buffer(slot);
        let bytes = self.shape.lanes as usize * buffer.element().bytes();
        let can_stream = bytes >= VectorOp::LEAST_STREAMED_BYTES && !buffer.is_packed;
        // A line that has been read is in the cache already, so streaming would save nothing.
        let store = if self.shape.streaming && can_stream && !self.read_in_place.contains(&slot) {
            VectorOp::StoreStreaming(address)
        } else {
            VectorOp::Store(address)
        };
        let precision = self.writer.code.at(stored).precision;
        self.writer.push_in(precision, store, &[stored])
    }

    /// Stores lanes of f32 in a buffer of f64, a half at a time.
    fn store_widened(&mut self, place: Place, value: ValueId) -> ValueId {
        let low = self.store_half(place, value, false);
        if self.shape.lanes > 1 {
            self.store_half(place, value, true);
        }
        low
    }

    fn store_half(&mut self, place: Place, value: ValueId, high: bool) -> ValueId {
        let address = self.address(place, i64::from(high) * self.shape.lanes / 2);
        let wide = conversions::widen(&mut self.writer, value, high);
        if !self.is_edge {
            return self.store_whole(place.slot, address, wide);
        }
        // A true lane is a NaN, and stays one with its sign set. That is all that a masked store looks at.
        let inside = self.writer.push(VectorOp::Inside, &[]);
        let inside = self
            .writer
            .push_in(Precision::F64, VectorOp::Widen { high }, &[inside]);
        let store = VectorOp::StoreMasked(address);
        self.writer.push_in(Precision::F64, store, &[wide, inside])
    }

    /// Follows the inner loop. `layout` is that of the grid.
    pub(super) fn add_prefetches(&mut self, schedule: &Schedule, layout: &Layout) {
        let mut places = Vec::new();
        for (slot, offsets) in prefetch::lines(self.body, schedule, layout, self.shape) {
            places.push(Place::new(slot, offsets));
        }
        for (&(slot, aim, _), &row) in &self.rows_in_other_layers {
            if self.shape.prefetch.is_some() && schedule.buffers[slot].axes == layout.axes {
                let lines =
                    prefetch::ahead_of(row, self.addresses.buffer(slot).element(), self.shape);
                places.extend(lines.map(|offsets| Place { slot, offsets, aim }));
            }
        }
        for place in places {
            let address = self.address(place, 0);
            self.writer.code.prefetches.push(address);
        }
    }

    /// Notes a lookup of the vector at `point` of the register block.
    pub(super) fn prefetch_in_another_layer(&mut self, place: Place, point: Point) {
        if point[X] == 0 && matches!(place.offsets.0[X], Offset::By(_)) {
            let row = self
                .rows_in_other_layers
                .entry((place.slot, place.aim, point));
            let foremost = row.or_insert(place.offsets);
            *foremost = place.offsets.max(*foremost);
        }
    }
}
