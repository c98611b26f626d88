//! Folds the stages whose results only one later stage reads into that stage, as its feeders.
//!
//! A feeder runs just ahead of its reader and writes into [windows](super::windows), so its results need no buffers. To
//! everything round it, the stage then reads what its feeders read, at the offsets added up.

use rustc_hash::{FxHashMap, FxHashSet};

use super::handles::Content;
use super::stages::{Nest, Stage, Staged};
use super::windows::{around, loads_within};
use crate::program::{Offset, Offsets};
use crate::region::{AXES, Axis, Point, Region};

const MAX_FEEDERS: usize = 32;
/// Neighbouring tiles each compute what a feeder spans beyond them, except on the axis along which windows roll.
const MAX_SPANS: Point = [32, 8, 32];

/// Where a nest reads a feeder's results, as offsets from the point that it computes.
#[derive(Clone, Copy, Default)]
pub struct Reach {
    /// Directly or through other feeders. Empty if it reads none.
    pub all: Region,
    /// The least offset at which they are read, if each feeder computes only its foremost points.
    pub hindmost: Point,
}

fn distance(offsets: Offsets) -> Option<Point> {
    let [Offset::By(z), Offset::By(y), Offset::By(x)] = offsets.0 else { return None };
    Some([z, y, x].map(i64::from))
}

impl Stage {
    fn feeder_of(&self) -> FxHashMap<Content, usize> {
        let feeders = self.feeders.iter().enumerate();
        feeders.flat_map(|(index, feeder)| feeder.body.stores().map(move |content| (content, index))).collect()
    }

    /// One for each feeder, unless a result is read at a fixed or a scaled index.
    pub fn reaches(&self, nest: &Nest) -> Option<Vec<Reach>> {
        let feeder_of = self.feeder_of();
        let mut reaches = vec![Reach { all: Region::EMPTY, hindmost: [i64::MAX; AXES] }; self.feeders.len()];
        for (index, reader) in self.feeders.iter().enumerate().chain([(self.feeders.len(), nest)]).rev() {
            let own = reaches.get(index).map_or(Region::at([0; AXES]), |reach| reach.all);
            for (content, offsets) in reader.body.loads().filter(|_| !own.is_empty()) {
                if let Some(&feeder) = feeder_of.get(&content) {
                    let (read, Reach { all, hindmost }) = (own.shifted(distance(offsets)?), &mut reaches[feeder]);
                    *all = all.hull(&read);
                    Axis::all().for_each(|axis| hindmost[axis] = hindmost[axis].min(read.hi[axis] - 1));
                }
            }
        }
        Some(reaches)
    }

    /// The feeders that a nest reads, each with its reach.
    fn feeders_for(&self, nest: &Nest) -> impl Iterator<Item = (&Nest, Region)> {
        let reaches = match self.feeders.is_empty() {
            true => Vec::new(),
            false => self.reaches(nest).expect("feeders are read at distances"),
        };
        self.feeders.iter().zip(reaches).map(|(feeder, reach)| (feeder, reach.all)).filter(|(_, all)| !all.is_empty())
    }

    /// Whether a feeder reads `content` for several points on behalf of one point of the nest.
    pub fn spreads(&self, nest: &Nest, content: Content) -> bool {
        let mut wide = self.feeders_for(nest).filter(|(_, reach)| reach.volume() > 1.0);
        wide.any(|(feeder, _)| feeder.body.loads().any(|(loaded, _)| loaded == content))
    }

    /// What a point of one of its nests needs from buffers. Of what it [spreads](Stage::spreads), these are only bounds.
    pub fn loads(&self, nest: &Nest) -> Vec<(Content, Offsets)> {
        let fed = self.feeders_for(nest).flat_map(|(feeder, reach)| loads_within(&feeder.body, reach));
        let feeder_of = self.feeder_of();
        nest.body.loads().chain(fed).filter(|(content, _)| !feeder_of.contains_key(content)).collect()
    }

    /// Whether the first feeder covers all that is read of it, and is not computed over and over.
    fn suits_first_feeder(&self, outermost: Axis) -> bool {
        let suits = |nest: &Nest| {
            let Some(Reach { all, .. }) = self.reaches(nest).map(|reaches| reaches[0]) else { return false };
            let is_short =
                |axis: Axis| all.extent()[axis] <= 1 + MAX_SPANS[if axis == outermost { Axis::Z } else { axis }];
            let is_covered = |region: &Region| self.feeders[0].regions[0].contains(&around(region, &all));
            all.is_empty() || Axis::all().all(is_short) && nest.regions.iter().all(is_covered)
        };
        self.feeders.len() <= MAX_FEEDERS && self.nests.iter().all(suits)
    }
}

/// The stages with feeders, if any stage can be one.
pub fn fold(Staged { segment, contents, stages, .. }: &Staged) -> Option<Vec<Stage>> {
    let outliving = contents.last.iter().zip(&segment.outlives).filter(|&(_, &outlives)| outlives);
    let kept = stages.iter().flat_map(|stage| &stage.outputs).filter_map(|output| output.base());
    let needs_a_buffer: FxHashSet<Content> = outliving.map(|(&content, _)| content).chain(kept).collect();
    let may_feed = |stage: &Stage| {
        stage.nests.first().is_some_and(|nest| nest.body.reductions().next().is_none())
            && stage.outputs.iter().all(|output| !needs_a_buffer.contains(&output.content))
    };
    if !segment.along.is_empty() || !stages.iter().any(may_feed) {
        return None;
    }
    let mut readers = FxHashMap::<Content, Vec<usize>>::default();
    for (index, stage) in stages.iter().enumerate() {
        stage.inputs().into_iter().for_each(|content| readers.entry(content).or_default().push(index));
    }

    let (mut folded, mut part_of) = (stages.clone(), Vec::from_iter(0..stages.len()));
    for (index, stage) in stages.iter().enumerate().rev().filter(|(_, stage)| may_feed(stage)) {
        let own_readers = stage.outputs.iter().filter_map(|output| readers.get(&output.content)).flatten();
        let mut hosts = own_readers.map(|&reader| part_of[reader]);
        let Some(host) = hosts.next().filter(|&host| hosts.all(|other| other == host)) else { continue };
        if folded[host].points.is_none() {
            folded[host].feeders.insert(0, stage.nests[0].clone());
            match folded[host].suits_first_feeder(segment.grid.first_axis()) {
                true => part_of[index] = host,
                false => drop(folded[host].feeders.remove(0)),
            }
        }
    }
    let left: Vec<_> = folded.into_iter().zip(0..).filter(|&(_, index)| part_of[index] == index).collect();
    (left.len() < stages.len()).then(|| left.into_iter().map(|(stage, _)| stage).collect())
}
