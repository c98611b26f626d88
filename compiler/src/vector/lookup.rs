//! Reads at computed indices.
//!
//! | Steps | Become |
//! |---|---|
//! | The same all along the row | A pointer that is [aimed](VectorOp::Aim) once for the row |
//! | Others, within a small table | Permutes of the table's vectors, which stay in registers if they can |
//! | Any others | A [gather](VectorOp::Gather) |
//!
//! Steps are whole numbers in floating point. Adding a [rounder](whole_rounder) leaves them in the low bits.

use super::addresses::Place;
use super::conversions::{self, whole_rounder};
use super::instruction::{ValueId, VectorOp};
use super::lower::Lowering;
use super::pairs::InPair;
use super::ranges::ValueRange;
use super::shape::displaced;
use super::strided;
use crate::program::Precision::{F32, F64};
use crate::program::{Offset, Op, Scale};
use crate::region::{AXES, Axis, Point, X};
use crate::schedule::Scalar;

/// The rounder of f32 serves smaller magnitudes than this.
const MOST_STEPS_IN_F32: f64 = (1 << 22) as f64;
/// An index of 32 bits holds a smaller one than this, with the numbers of the lanes added.
const MOST_ELEMENTS_IN_F32: f64 = (i32::MAX - 1024) as f64;

/// The steps along one axis.
#[derive(Clone, Copy)]
struct Term {
    steps: ValueId,
    range: ValueRange,
    /// Whether all of the range is in the buffer. If the body's clamps do not show that, it is only a bound.
    is_in_the_buffer: bool,
    /// In elements.
    stride: i64,
}

/// A lookup for one vector.
struct Picks {
    /// Where it reads if all `terms` are 0.
    place: Place,
    /// Those that vary along the row, the outermost first.
    terms: Vec<Term>,
    in_pair: Option<InPair>,
}

impl Picks {
    /// Of the sum of its terms, in elements.
    fn range(&self) -> ValueRange {
        let mut range = ValueRange::new(0.0, 0.0);
        for term in &self.terms {
            range = range.plus(term.range.times(term.stride as f64));
        }
        range
    }

    /// Whether lanes of 32 bits can hold its indices.
    fn is_near(&self) -> bool {
        let mut steps = self.terms.iter().map(|term| term.range.largest_magnitude());
        steps.all(|steps| steps < MOST_STEPS_IN_F32)
            && self.range().largest_magnitude() < MOST_ELEMENTS_IN_F32
    }
}

impl Lowering<'_> {
    /// The step of the body with this `number`, for the vector at `point`.
    pub(super) fn lookup(
        &mut self,
        number: usize,
        point: Point,
        value_of: &impl Fn(u32) -> ValueId,
    ) -> ValueId {
        let picks = self.picks(number, point, value_of);
        if picks.terms.is_empty() {
            return self.load(picks.place);
        }
        if let Some(vectors) = self.table_vectors(&picks) {
            return self.permuted(&picks, vectors);
        }
        if let Some(&ahead) = self.gathers_ahead.get(&number) {
            self.prefetch_for_gather(&picks, ahead);
        }
        let element = self.addresses.buffer(picks.place.slot).element();
        let partner_step = self.pairs[number].and_then(|pairing| pairing.partner_step);
        let bits = match partner_step.map(value_of) {
            Some(step) if self.writer.varies(step) => self.beside_partner(picks, step),
            _ => self.gathered(&picks),
        };
        conversions::decode_first(&mut self.writer, element, bits)
    }

    fn prefetch_for_gather(&mut self, picks: &Picks, ahead: i64) {
        let offsets = self.lane_numbers(picks.place);
        if let Some(indices) = self.indices(picks, offsets) {
            let address = self.address(picks.place, ahead);
            self.writer.push(VectorOp::PrefetchAt(address), &[indices]);
        }
    }

    /// The bits of a lookup whose step along the layers is its partner's, or one from that.
    fn beside_partner(&mut self, mut picks: Picks, partner_step: ValueId) -> ValueId {
        let own_step = std::mem::replace(&mut picks.terms[0].steps, partner_step);
        let (partner, distance) = match picks.in_pair {
            Some(InPair::First) => (InPair::Second, -1),
            _ => (InPair::First, 1),
        };
        let neighbour = self.gather(&picks, picks.place, distance, None);
        picks.in_pair = Some(partner);
        let same = self.gather(&picks, picks.place, 0, None);
        let is_same = self.writer.apply(Op::Equal, &[own_step, partner_step]);
        self.writer.apply(Op::Select, &[is_same, same, neighbour])
    }

    fn picks(&mut self, number: usize, point: Point, value_of: &impl Fn(u32) -> ValueId) -> Picks {
        let Scalar::Lookup {
            buffer: slot,
            offsets,
            counts,
            steps,
        } = self.body.steps[number]
        else {
            unreachable!("the step is a lookup")
        };
        let buffer = *self.addresses.buffer(slot);
        let mut terms = Vec::new();
        if let Some(step) = steps[AXES] {
            let clamped = ValueRange::of(self.body, self.writer.code.precision, step);
            let most = buffer.layers as f64 - 1.0;
            terms.push(Term {
                steps: value_of(step),
                range: ValueRange::new(clamped.least.max(-most), clamped.greatest.min(most)),
                is_in_the_buffer: clamped.largest_magnitude() <= most,
                stride: buffer.layer_length,
            });
        }
        for axis in Axis::all() {
            if let Some(step) = steps[axis.index()] {
                terms.push(Term {
                    steps: value_of(step),
                    range: ValueRange::new(0.0, f64::from(counts[axis]) - 1.0),
                    is_in_the_buffer: true,
                    stride: buffer.stream.strides[axis],
                });
            }
        }
        let (terms, uniform): (Vec<Term>, Vec<Term>) = terms
            .into_iter()
            .partition(|term| self.writer.varies(term.steps));

        let mut place = Place::new(slot, displaced(offsets, point));
        if !uniform.is_empty() {
            let bytes = buffer.element().bytes() as i64;
            place.aim = Some(self.long_integers(&uniform, bytes, None, false));
            if !self.is_edge && steps[AXES].is_some() {
                self.prefetch_in_another_layer(place, point);
            }
        }
        Picks {
            place,
            terms,
            in_pair: self.pairs[number].map(|pairing| pairing.in_pair),
        }
    }

    /// The sum of the terms times `factor`, and of `start`, as integers of 64 bits. In a kernel of f32 that is for the
    /// low or the `high` half of the lanes.
    fn long_integers(
        &mut self,
        terms: &[Term],
        factor: i64,
        start: Option<ValueId>,
        high: bool,
    ) -> ValueId {
        let writer = &mut self.writer;
        let rounder = VectorOp::Constant(whole_rounder(F64).to_bits());
        let rounder = writer.push_in(F64, rounder, &[]);
        let mut sum = rounder;
        let start = start.map(|start| (start, 1));
        let terms = terms.iter().map(|term| (term.steps, term.stride * factor));
        for (mut steps, stride) in start.into_iter().chain(terms) {
            if writer.code.precision == F32 {
                steps = writer.push_in(F64, VectorOp::Widen { high }, &[steps]);
            }
            sum = writer.plus_multiple(sum, steps, stride as f64);
        }
        writer.apply(Op::IntSub, &[sum, rounder])
    }

    /// The same in lanes of 32 bits, whose sums wrap round.
    fn short_integers(&mut self, terms: &[Term], start: Option<ValueId>) -> ValueId {
        let writer = &mut self.writer;
        let rounder = whole_rounder(F32);
        // Each term brings the bits of the rounder with it. They are all taken off in advance.
        let rounders =
            terms.iter().map(|term| term.stride).sum::<i64>() + i64::from(start.is_some());
        let excess = F32.encode(rounder).wrapping_mul(rounders as u64);
        let mut sum = writer.push(VectorOp::Constant(excess.wrapping_neg() & F32.ones()), &[]);
        let start = start.map(|start| (start, 1));
        let terms = terms.iter().map(|term| (term.steps, term.stride));
        for (steps, stride) in start.into_iter().chain(terms) {
            let mut elements = writer.with_number(Op::Add, steps, rounder);
            if stride != 1 {
                elements = writer.with_bits(Op::IntMul, elements, stride as u64 & F32.ones());
            }
            sum = writer.apply(Op::IntAdd, &[sum, elements]);
        }
        sum
    }

    /// How many vectors hold all that a lookup can reach, if permuting those is quicker than a gather.
    fn table_vectors(&self, picks: &Picks) -> Option<i64> {
        let at_once = self.writer.code.features().permuted_vectors as f64;
        let may_load_all = picks.terms.iter().all(|term| term.is_in_the_buffer);
        if at_once == 0.0 || !may_load_all || self.addresses.moves_along_the_row(picks.place) {
            return None;
        }
        let range = picks.range();
        let lanes = self.shape.lanes as f64;
        let vectors = ((range.greatest - range.least + 1.0) / lanes).ceil();
        let costs = &self.costs.lookup;
        let sharers = if picks.in_pair.is_some() { 2.0 } else { 1.0 };
        let is_quicker =
            (vectors / at_once).ceil() * costs.permute < lanes * costs.lane() / sharers;
        is_quicker.then_some(vectors as i64)
    }

    fn permuted(&mut self, picks: &Picks, vectors: i64) -> ValueId {
        let precision = self.writer.code.precision;
        let element = self.addresses.buffer(picks.place.slot).element();
        let first = picks.range().least;
        // The rounder plus the index in the table. A permute looks only at its lowest bits.
        let rounder = whole_rounder(precision);
        let mut sum = self.writer.number(rounder - first);
        for term in &picks.terms {
            sum = self
                .writer
                .plus_multiple(sum, term.steps, term.stride as f64);
        }

        let lanes = self.shape.lanes;
        let at_once = self.writer.code.features().permuted_vectors;
        let mut result = None;
        for start in (0..vectors).step_by(at_once) {
            let mut parts = Vec::new();
            for vector in start..vectors.min(start + at_once as i64) {
                let address = self.address(picks.place, first as i64 + vector * lanes);
                let loaded = self.writer.push(VectorOp::Table(address), &[]);
                parts.push(self.decoded(element, loaded));
            }
            let picked = self.pick(sum, &parts);
            result = Some(match result {
                None => picked,
                Some(earlier) => {
                    let bound = rounder + (start * lanes) as f64;
                    let is_earlier = self.writer.with_number(Op::Less, sum, bound);
                    self.writer
                        .apply(Op::Select, &[is_earlier, earlier, picked])
                }
            });
        }
        result.expect("a table has a vector")
    }

    /// The lanes of one or two vectors that the lowest bits of `indices` name.
    fn pick(&mut self, mut indices: ValueId, parts: &[ValueId]) -> ValueId {
        let writer = &mut self.writer;
        if let &[first, second] = parts {
            return writer.push(VectorOp::PermuteTwo, &[indices, first, second]);
        }
        if writer.code.precision == F64 {
            // A permute moves words of 32 bits. Lane `i` has the words `2 i` and `2 i + 1`.
            let low = writer.apply(Op::ShiftLeft(1), &[indices]);
            let high = writer.apply(Op::ShiftLeft(33), &[indices]);
            let both = writer.apply(Op::Or, &[low, high]);
            indices = writer.with_bits(Op::Or, both, 1 << 32);
        }
        writer.push(VectorOp::Permute, &[indices, parts[0]])
    }

    /// The bits from each lane's element on.
    fn gathered(&mut self, picks: &Picks) -> ValueId {
        let mut place = picks.place;
        let scale = match place.offsets.0[X] {
            Offset::Scaled(scale) if self.addresses.moves_along_the_row(place) => scale,
            _ => {
                let numbers = self.lane_numbers(place);
                return self.gather(picks, place, 0, numbers);
            }
        };
        // Under a divisor, the lanes may belong to several streams.
        let mut blended = None;
        for (stream, lanes) in strided::streams(scale, self.shape, self.writer.code.anchor) {
            place.offsets.0[X] = Offset::Scaled(stream);
            let ahead = i64::from(scale.plus - stream.plus);
            let over = i64::from(scale.over);
            let numbers = self.lane_numbers(place);
            let offsets =
                numbers.map(|numbers| self.scaled(numbers, scale, ahead.rem_euclid(over)));
            let bits = self.gather(picks, place, ahead.div_euclid(over), offsets);
            blended = Some(self.writer.blend(blended, lanes, bits));
        }
        blended.expect("a vector has a lane")
    }

    /// `None` if all lanes start from the same element.
    fn lane_numbers(&mut self, place: Place) -> Option<ValueId> {
        let numbers = VectorOp::LaneNumbers { as_integers: false };
        (self.shape.lanes > 1 && self.addresses.moves_along_the_row(place))
            .then(|| self.writer.push(numbers, &[]))
    }

    /// `floor((times * number + plus) / over)`
    fn scaled(&mut self, numbers: ValueId, scale: Scale, plus: i64) -> ValueId {
        let plus = self.writer.number(plus as f64);
        let numerator = self.writer.plus_multiple(plus, numbers, scale.times.into());
        let quotient = self
            .writer
            .with_number(Op::Div, numerator, scale.over.into());
        self.writer.apply(Op::Floor, &[quotient])
    }

    /// Each lane starts from `past` elements past `place`, and then its own `offsets`.
    fn gather(
        &mut self,
        picks: &Picks,
        place: Place,
        past: i64,
        offsets: Option<ValueId>,
    ) -> ValueId {
        let element = self.addresses.buffer(place.slot).element();
        let indices = self.indices(picks, offsets);
        let is_narrow = element.bytes() < self.writer.code.precision.bytes();
        match (picks.in_pair, indices) {
            // The lane of the first has the second too.
            (Some(InPair::Second), _) if is_narrow => {
                let both = self.gather_one(picks, place, past - 1, offsets);
                self.writer
                    .apply(Op::ShiftRight(8 * element.bytes() as u8), &[both])
            }
            (Some(in_pair), Some(indices)) if !is_narrow && self.gathers_pairs() => {
                let second = in_pair == InPair::Second;
                let address = self.address(place, past - i64::from(second));
                let lane_by_lane = self.writer.code.precision == F64 || self.gathers_lane_by_lane();
                let halves = [false, true].map(|high| {
                    let pairs = VectorOp::GatherPairs {
                        address,
                        high,
                        lane_by_lane,
                    };
                    self.writer.push(pairs, &[indices])
                });
                self.writer.push(VectorOp::Unzip { second }, &halves)
            }
            _ => self.gather_one(picks, place, past, offsets),
        }
    }

    fn gather_one(
        &mut self,
        picks: &Picks,
        place: Place,
        past: i64,
        offsets: Option<ValueId>,
    ) -> ValueId {
        let address = self.address(place, past);
        let Some(indices) = self.indices(picks, offsets) else {
            let low = self.long_integers(&picks.terms, 1, offsets, false);
            let high = self.long_integers(&picks.terms, 1, offsets, self.shape.lanes > 1);
            return self.writer.push(VectorOp::GatherFar(address), &[low, high]);
        };
        let gather = VectorOp::Gather {
            address,
            lane_by_lane: self.gathers_lane_by_lane(),
        };
        self.writer.push(gather, &[indices])
    }

    /// No gather instruction takes a pair of f64, so those are loaded one by one.
    fn gathers_pairs(&self) -> bool {
        let costs = &self.costs.lookup;
        let is_quicker =
            self.writer.code.precision == F32 || costs.loaded_lane < 2.0 * costs.gathered_lane;
        self.writer.code.features().has_gathers && is_quicker
    }

    /// As integers in the kernel's lanes, if those can hold them.
    fn indices(&mut self, picks: &Picks, offsets: Option<ValueId>) -> Option<ValueId> {
        match self.writer.code.precision {
            F64 => Some(self.long_integers(&picks.terms, 1, offsets, false)),
            F32 => picks
                .is_near()
                .then(|| self.short_integers(&picks.terms, offsets)),
        }
    }

    fn gathers_lane_by_lane(&self) -> bool {
        let costs = &self.costs.lookup;
        !self.writer.code.features().has_gathers || costs.loaded_lane < costs.gathered_lane
    }
}
