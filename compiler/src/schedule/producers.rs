//! Folds the stages whose results only one later stage reads into that stage, as its producers.
//!
//! A producer runs just ahead of its reader and writes into [ring buffers](super::ring buffers), so its results need no buffers. To
//! everything round it, the stage then reads what its producers read, at the offsets added up.

use rustc_hash::{FxHashMap, FxHashSet};

use super::handles::Content;
use super::ring_buffers::{around, loads_within};
use super::stages::{Nest, Stage, Staged};
use crate::program::{Offset, Offsets};
use crate::region::{AXES, Axis, Point, Region};

const MAX_PRODUCERS: usize = 32;
/// Neighbouring tiles each compute what a producer spans beyond them, except on the axis along which ring buffers roll.
const MAX_SPANS: Point = [32, 8, 32];

/// Where a nest reads a producer's results, as offsets from the point that it computes.
#[derive(Clone, Copy, Default)]
pub struct Reach {
    /// Directly or through other producers. Empty if it reads none.
    pub all: Region,
    /// The least offset at which they are read, if each producer computes only its foremost points.
    pub hindmost: Point,
}

fn distance(offsets: Offsets) -> Option<Point> {
    let [Offset::By(z), Offset::By(y), Offset::By(x)] = offsets.0 else {
        return None;
    };
    Some([z, y, x].map(i64::from))
}

impl Stage {
    fn producer_of(&self) -> FxHashMap<Content, usize> {
        let producers = self.producers.iter().enumerate();
        producers
            .flat_map(|(index, producer)| {
                producer.body.stores().map(move |content| (content, index))
            })
            .collect()
    }

    /// One for each producer, unless a result is read at a fixed or a scaled index.
    pub fn reaches(&self, nest: &Nest) -> Option<Vec<Reach>> {
        let producer_of = self.producer_of();
        let mut reaches = vec![
            Reach {
                all: Region::EMPTY,
                hindmost: [i64::MAX; AXES]
            };
            self.producers.len()
        ];
        for (index, reader) in self
            .producers
            .iter()
            .enumerate()
            .chain([(self.producers.len(), nest)])
            .rev()
        {
            let own = reaches
                .get(index)
                .map_or(Region::at([0; AXES]), |reach| reach.all);
            for (content, offsets) in reader.body.loads().filter(|_| !own.is_empty()) {
                if let Some(&producer) = producer_of.get(&content) {
                    let (read, Reach { all, hindmost }) =
                        (own.shifted(distance(offsets)?), &mut reaches[producer]);
                    *all = all.hull(&read);
                    Axis::all()
                        .for_each(|axis| hindmost[axis] = hindmost[axis].min(read.hi[axis] - 1));
                }
            }
        }
        Some(reaches)
    }

    /// The producers that a nest reads, each with its reach.
    fn producers_for(&self, nest: &Nest) -> impl Iterator<Item = (&Nest, Region)> {
        let reaches = match self.producers.is_empty() {
            true => Vec::new(),
            false => self.reaches(nest).expect("producers are read at distances"),
        };
        self.producers
            .iter()
            .zip(reaches)
            .map(|(producer, reach)| (producer, reach.all))
            .filter(|(_, all)| !all.is_empty())
    }

    /// Whether a producer reads `content` for several points on behalf of one point of the nest.
    pub fn spreads(&self, nest: &Nest, content: Content) -> bool {
        let mut wide = self
            .producers_for(nest)
            .filter(|(_, reach)| reach.volume() > 1.0);
        wide.any(|(producer, _)| producer.body.loads().any(|(loaded, _)| loaded == content))
    }

    /// What a point of one of its nests needs from buffers. Of what it [spreads](Stage::spreads), these are only bounds.
    pub fn loads(&self, nest: &Nest) -> Vec<(Content, Offsets)> {
        let fed = self
            .producers_for(nest)
            .flat_map(|(producer, reach)| loads_within(&producer.body, reach));
        let producer_of = self.producer_of();
        nest.body
            .loads()
            .chain(fed)
            .filter(|(content, _)| !producer_of.contains_key(content))
            .collect()
    }

    /// Whether the first producer covers all that is read of it, and is not computed over and over.
    fn suits_first_producer(&self, outermost: Axis) -> bool {
        let suits = |nest: &Nest| {
            let Some(Reach { all, .. }) = self.reaches(nest).map(|reaches| reaches[0]) else {
                return false;
            };
            let is_short = |axis: Axis| {
                all.extent()[axis] <= 1 + MAX_SPANS[if axis == outermost { Axis::Z } else { axis }]
            };
            let is_covered =
                |region: &Region| self.producers[0].regions[0].contains(&around(region, &all));
            all.is_empty() || Axis::all().all(is_short) && nest.regions.iter().all(is_covered)
        };
        self.producers.len() <= MAX_PRODUCERS && self.nests.iter().all(suits)
    }
}

/// The stages with producers, if any stage can be one.
pub fn fold(
    Staged {
        segment,
        contents,
        stages,
        ..
    }: &Staged,
) -> Option<Vec<Stage>> {
    let outliving = contents
        .last
        .iter()
        .zip(&segment.outlives)
        .filter(|&(_, &outlives)| outlives);
    let kept = stages
        .iter()
        .flat_map(|stage| &stage.outputs)
        .filter_map(|output| output.base());
    let needs_a_buffer: FxHashSet<Content> =
        outliving.map(|(&content, _)| content).chain(kept).collect();
    let may_feed = |stage: &Stage| {
        stage
            .nests
            .first()
            .is_some_and(|nest| nest.body.reductions().next().is_none())
            && stage
                .outputs
                .iter()
                .all(|output| !needs_a_buffer.contains(&output.content))
    };
    if !segment.along.is_empty() || !stages.iter().any(may_feed) {
        return None;
    }
    let mut readers = FxHashMap::<Content, Vec<usize>>::default();
    for (index, stage) in stages.iter().enumerate() {
        stage
            .inputs()
            .into_iter()
            .for_each(|content| readers.entry(content).or_default().push(index));
    }

    let (mut folded, mut part_of) = (stages.clone(), Vec::from_iter(0..stages.len()));
    for (index, stage) in stages
        .iter()
        .enumerate()
        .rev()
        .filter(|(_, stage)| may_feed(stage))
    {
        let own_readers = stage
            .outputs
            .iter()
            .filter_map(|output| readers.get(&output.content))
            .flatten();
        let mut hosts = own_readers.map(|&reader| part_of[reader]);
        let Some(host) = hosts
            .next()
            .filter(|&host| hosts.all(|other| other == host))
        else {
            continue;
        };
        if folded[host].points.is_none() {
            folded[host].producers.insert(0, stage.nests[0].clone());
            match folded[host].suits_first_producer(segment.grid.first_axis()) {
                true => part_of[index] = host,
                false => drop(folded[host].producers.remove(0)),
            }
        }
    }
    let left: Vec<_> = folded
        .into_iter()
        .zip(0..)
        .filter(|&(_, index)| part_of[index] == index)
        .collect();
    (left.len() < stages.len()).then(|| left.into_iter().map(|(stage, _)| stage).collect())
}
