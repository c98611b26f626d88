//! Folds each stage whose results only one later stage reads into that stage, as a producer.
//!
//! A producer runs just ahead of its consumer and writes into [ring buffers](crate::schedule::RingBuffer), so its results
//! need no buffers. To everything round it, the consumer then reads what its producers read, at the offsets added up.

use rustc_hash::{FxHashMap, FxHashSet};

use super::contents::Content;
use super::stages::{LoopNest, NestStage, StageOutput, StagedSegment};
use crate::program::{Offset, Offsets};
use crate::region::{AXES, Axis, Point, Region};
use crate::schedule::ir::ring_buffers::{around, loads_within};

/// Of one consumer.
const MAX_PRODUCERS: usize = 32;
/// The furthest that two reads of a producer may lie apart. Neighbouring tiles each compute that margin, except on the
/// axis along which ring buffers roll, which has the first limit.
const MAX_SPANS: Point = [32, 8, 32];

/// Where a nest needs a producer's results, as offsets from the point that it computes.
///
/// Say that the nest reads `b` at -1 and 1, and `b` reads `a` at -1 and 1. Then all of `a` from -2 to 2 is needed. But as
/// the nest moves on, `b` is computed only at 1, so nothing behind 0 is still read of `a`.
#[derive(Clone, Copy)]
pub struct ProducerReach {
    /// Directly or through other producers. Empty if it needs none.
    pub all: Region,
    /// The least offset at which they are read, if each producer computes only its foremost points.
    pub hindmost: Point,
}

/// `None` for a fixed or a scaled index.
fn distance(offsets: Offsets) -> Option<Point> {
    let [Offset::By(z), Offset::By(y), Offset::By(x)] = offsets.0 else {
        return None;
    };
    Some([z, y, x].map(i64::from))
}

impl NestStage {
    /// Everything whose values the stage needs, sorted.
    pub fn inputs(&self) -> Vec<Content> {
        let mut inputs: Vec<_> = self.outputs.iter().filter_map(StageOutput::base).collect();
        for nest in &self.nests {
            inputs.extend(self.loads(nest).iter().map(|&(content, _)| content));
        }
        if let Some(work) = &self.formula {
            inputs.extend(work.loads.iter().map(|&(content, _)| content));
        }
        inputs.sort_unstable();
        inputs.dedup();
        inputs
    }

    /// What a point of one of its nests needs from buffers. Of what it [spreads](NestStage::spreads), these are only
    /// bounds.
    pub fn loads(&self, nest: &LoopNest) -> Vec<(Content, Offsets)> {
        let mut loads: Vec<_> = nest.body.loads().collect();
        if self.producers.is_empty() {
            return loads;
        }
        for (producer, reach) in self.producers.iter().zip(self.reaches(nest)) {
            if !reach.all.is_empty() {
                loads.extend(loads_within(&producer.body, reach.all));
            }
        }
        let producer_of = self.producer_indices();
        loads.retain(|(content, _)| !producer_of.contains_key(content));
        loads
    }

    /// Whether a producer reads `content` for several points on behalf of one point of the nest.
    pub fn spreads(&self, nest: &LoopNest, content: Content) -> bool {
        let mut producers = self.producers.iter().zip(self.reaches(nest));
        producers.any(|(producer, reach)| {
            reach.all.volume() > 1.0 && producer.body.loads().any(|(loaded, _)| loaded == content)
        })
    }

    /// Whether a kernel of the stage reads `content` at a computed index.
    pub fn looks_up(&self, content: Content) -> bool {
        let nests = self.nests.iter().chain(&self.producers);
        nests
            .flat_map(|nest| nest.body.looked_up())
            .any(|looked_up| looked_up == content)
    }

    /// One for each producer.
    pub fn reaches(&self, nest: &LoopNest) -> Vec<ProducerReach> {
        self.try_reaches(nest)
            .expect("producers are read at distances")
    }

    /// `None` if a producer's result is read at a fixed or a scaled index.
    fn try_reaches(&self, nest: &LoopNest) -> Option<Vec<ProducerReach>> {
        let count = self.producers.len();
        if count == 0 {
            return Some(Vec::new());
        }
        let producer_of = self.producer_indices();
        let unread = ProducerReach {
            all: Region::EMPTY,
            hindmost: [i64::MAX; AXES],
        };
        let mut reaches = vec![unread; count];
        // The nest first, and then the producers backwards, so that each follows all that read it.
        for index in (0..=count).rev() {
            let (reader, computed) = if index == count {
                (nest, Region::at([0; AXES]))
            } else {
                (&self.producers[index], reaches[index].all)
            };
            if computed.is_empty() {
                continue;
            }
            for (content, offsets) in reader.body.loads() {
                let Some(&producer) = producer_of.get(&content) else {
                    continue;
                };
                let read = computed.shifted(distance(offsets)?);
                let reach = &mut reaches[producer];
                reach.all = reach.all.hull(&read);
                for axis in Axis::all() {
                    reach.hindmost[axis] = reach.hindmost[axis].min(read.hi[axis] - 1);
                }
            }
        }
        Some(reaches)
    }

    /// The index of the producer that computes each content.
    fn producer_indices(&self) -> FxHashMap<Content, usize> {
        let mut indices = FxHashMap::default();
        for (index, producer) in self.producers.iter().enumerate() {
            for content in producer.body.stores() {
                indices.insert(content, index);
            }
        }
        indices
    }

    /// Makes a nest the stage's first producer if it suits, and tells whether it does.
    fn try_add_producer(&mut self, producer: &LoopNest, rolling_axis: Axis) -> bool {
        let has_room = self.formula.is_none()
            && self.projection.is_none()
            && self.producers.len() < MAX_PRODUCERS;
        // A ring buffer has a few planes of one layer.
        if !has_room
            || producer.layers != self.nests[0].layers
            || producer.body.stores().any(|stored| self.looks_up(stored))
        {
            return false;
        }
        self.producers.insert(0, producer.clone());
        let mut nests = self.nests.iter();
        let suits = nests.all(|nest| self.first_producer_suits(nest, rolling_axis));
        if !suits {
            self.producers.remove(0);
        }
        suits
    }

    /// Whether the first producer covers all that a nest reads of it, and would not be computed over and over.
    fn first_producer_suits(&self, nest: &LoopNest, rolling_axis: Axis) -> bool {
        let Some(reaches) = self.try_reaches(nest) else {
            return false;
        };
        let reach = reaches[0].all;
        let is_short = |axis: Axis| {
            let limit = MAX_SPANS[if axis == rolling_axis { Axis::Z } else { axis }];
            reach.extent()[axis] <= 1 + limit
        };
        let is_covered =
            |region: &Region| self.producers[0].regions[0].contains(&around(region, &reach));
        reach.is_empty() || Axis::all().all(is_short) && nest.regions.iter().all(is_covered)
    }
}

/// The segment with as many producers as it can have, or `None` if it can have none.
pub fn fold<'a>(staged: &StagedSegment<'a>) -> Option<StagedSegment<'a>> {
    let stages = &staged.stages;
    let possible = possible_producers(staged);
    if possible.is_empty() {
        return None;
    }
    let mut readers = FxHashMap::<Content, Vec<usize>>::default();
    for (index, stage) in stages.iter().enumerate() {
        for content in stage.inputs() {
            readers.entry(content).or_default().push(index);
        }
    }

    let mut folded = stages.clone();
    // For each stage, the one that it has been folded into, or else itself.
    let mut host_of: Vec<usize> = (0..stages.len()).collect();
    // Backwards, so that several readers count as one once they have been folded into one consumer.
    for &index in possible.iter().rev() {
        let mut consumers = Vec::new();
        for output in &stages[index].outputs {
            for &reader in readers.get(&output.content).into_iter().flatten() {
                consumers.push(host_of[reader]);
            }
        }
        consumers.dedup();
        let rolling_axis = staged.segment.grid.first_axis();
        if let [consumer] = consumers[..]
            && folded[consumer].try_add_producer(&stages[index].nests[0], rolling_axis)
        {
            host_of[index] = consumer;
        }
    }

    let mut remaining = Vec::new();
    for (index, stage) in folded.into_iter().enumerate() {
        if host_of[index] == index {
            remaining.push(stage);
        }
    }
    (remaining.len() < stages.len()).then(|| StagedSegment {
        segment: staged.segment,
        contents: staged.contents,
        stages: remaining,
        stored_boxes: staged.stored_boxes.clone(),
    })
}

/// The stages that may compute a point twice, and whose outputs need no whole buffer.
fn possible_producers(staged: &StagedSegment) -> Vec<usize> {
    if staged.segment.is_ordered() {
        return Vec::new();
    }
    let mut needs_a_buffer: FxHashSet<Content> = staged.outliving().collect();
    for stage in &staged.stages {
        needs_a_buffer.extend(stage.outputs.iter().filter_map(StageOutput::base));
    }
    let mut possible = Vec::new();
    for (index, stage) in staged.stages.iter().enumerate() {
        let Some(nest) = stage.nests.first() else {
            continue;
        };
        let reduces = stage.projection.is_some() || nest.body.reductions().next().is_some();
        let fits_a_ring_buffer = |output: &StageOutput| {
            let has_its_type = staged.element_of(output.content) == staged.segment.precision.into();
            has_its_type && !needs_a_buffer.contains(&output.content)
        };
        if !reduces && stage.outputs.iter().all(fits_a_ring_buffer) {
            possible.push(index);
        }
    }
    possible
}
