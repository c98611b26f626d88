//! The scheduler's passes, in order.

use super::ir::sweeps::Schedule;
use super::nests::contents::{Contents, Families};
use super::nests::groups::{self, Group, SegmentReads};
use super::nests::stages::{self, StagedSegment};
use super::nests::stored::{self, StoredNest};
use super::nests::{ordered, producers};
use super::policy::{OperationCosts, Policy, RingBufferUse, Strategy};
use super::slots;
use crate::flow::Segment;

/// One way to schedule a whole step.
pub struct Candidate {
    /// One for each segment.
    pub schedules: Vec<Schedule>,
    /// What each of those was made from, by which candidates are told apart.
    outlines: Vec<NestOutline>,
    ring_buffers: RingBufferUse,
}

/// What the loop nests of a segment compute. It is empty for an ordered segment, which leaves nothing to choose.
#[derive(Default, PartialEq)]
struct NestOutline {
    groups: Vec<Group>,
    stored: Vec<StoredNest>,
}

/// Schedules the segments of a step, of which there is at least one.
pub fn schedule(segments: &[Segment], policy: &Policy, costs: &OperationCosts) -> Candidate {
    let scheduler = Scheduler::new(segments, costs);
    let outlines = scheduler.outline(policy);
    scheduler.complete(outlines, policy)
}

/// As [`schedule`], for each strategy in turn. One that would come out the same as an earlier one is skipped.
pub fn candidates(
    segments: &[Segment],
    strategies: &[Strategy],
    costs: &OperationCosts,
) -> Vec<Candidate> {
    let scheduler = Scheduler::new(segments, costs);
    let mut candidates: Vec<Candidate> = Vec::new();
    for strategy in strategies {
        let policy = strategy.policy();
        let outlines = scheduler.outline(&policy);
        let is_repeat = candidates
            .iter()
            .any(|earlier| earlier.would_come_of(&outlines, policy.ring_buffers));
        if !is_repeat {
            candidates.push(scheduler.complete(outlines, &policy));
        }
    }
    candidates
}

impl Candidate {
    pub fn strategy(&self) -> Strategy {
        self.schedules[0].strategy
    }

    /// The segments that the two candidates compute by different kernels.
    pub fn segments_unlike(&self, other: &Candidate) -> Vec<usize> {
        let differs = |&segment: &usize| {
            self.outlines[segment] != other.outlines[segment]
                || self.schedules[segment].has_ring_buffers()
                    != other.schedules[segment].has_ring_buffers()
        };
        (0..self.schedules.len()).filter(differs).collect()
    }

    /// Whether the buffers of any segment are larger than they are in `other`.
    pub fn needs_more_memory_than(&self, other: &Candidate) -> bool {
        let mut pairs = self.schedules.iter().zip(&other.schedules);
        pairs.any(|(this, other)| this.stored_points() > other.stored_points())
    }

    /// Whether completing these outlines would give this candidate again.
    fn would_come_of(&self, outlines: &[NestOutline], ring_buffers: RingBufferUse) -> bool {
        let has_ring_buffers = self.schedules.iter().any(Schedule::has_ring_buffers);
        let folds_alike = ring_buffers == self.ring_buffers
            || ring_buffers == RingBufferUse::Never && !has_ring_buffers;
        folds_alike && outlines == self.outlines
    }
}

/// What is known of a step whatever the policy.
struct Scheduler<'a> {
    costs: &'a OperationCosts,
    segments: Vec<AnalyzedSegment<'a>>,
    /// The fields that trade buffers.
    families: Families,
}

struct AnalyzedSegment<'a> {
    segment: &'a Segment,
    contents: Contents,
    /// `None` if the segment is ordered.
    reads: Option<SegmentReads>,
}

impl<'a> Scheduler<'a> {
    fn new(segments: &'a [Segment], costs: &'a OperationCosts) -> Scheduler<'a> {
        let mut families = Families::of(&segments[0].fields);
        let mut analyzed = Vec::new();
        for segment in segments {
            let contents = Contents::of_segment(segment, &mut families);
            let reads = (!segment.is_ordered()).then(|| SegmentReads::of(segment, &contents));
            analyzed.push(AnalyzedSegment {
                segment,
                contents,
                reads,
            });
        }
        Scheduler {
            costs,
            segments: analyzed,
            families,
        }
    }

    /// The quick half of the work: decides, for each segment, which statements to fuse and which expressions to store.
    fn outline(&self, policy: &Policy) -> Vec<NestOutline> {
        let mut outlines = Vec::new();
        for analyzed in &self.segments {
            let Some(reads) = &analyzed.reads else {
                outlines.push(NestOutline::default());
                continue;
            };
            let groups = groups::fuse(analyzed.segment, &analyzed.contents, reads, &policy.rows);
            let stored = stored::choose(analyzed.segment, reads, &groups, policy, self.costs);
            outlines.push(NestOutline { groups, stored });
        }
        outlines
    }

    /// The slow half: builds the kernels, and gives their values buffers.
    fn complete(&self, outlines: Vec<NestOutline>, policy: &Policy) -> Candidate {
        let mut staged = Vec::new();
        for (analyzed, outline) in self.segments.iter().zip(&outlines) {
            staged.push(analyzed.stage(outline));
        }
        Candidate {
            schedules: self.assign_with_ring_buffers(&staged, policy),
            outlines,
            ring_buffers: policy.ring_buffers,
        }
    }

    /// Gives values buffers, and ring buffers in the segments where those save enough memory.
    ///
    /// A saving shows only once slots are assigned, since values share them. So that is done without ring buffers and
    /// with them, and the two are compared.
    fn assign_with_ring_buffers(&self, staged: &[StagedSegment], policy: &Policy) -> Vec<Schedule> {
        let least_saving = match policy.ring_buffers {
            RingBufferUse::Never => f64::INFINITY,
            RingBufferUse::ToSaveMemory => self.costs.cached_points,
            RingBufferUse::Always => f64::NEG_INFINITY,
        };
        // For each segment, its stages with the producers folded into their consumers. `None` leaves it as it is.
        let mut folded = vec![None; staged.len()];
        let without_rings = self.assign(staged, &folded, policy);
        for segment in 0..staged.len() {
            if without_rings[segment].stored_points() > least_saving {
                folded[segment] = producers::fold(&staged[segment]);
            }
        }
        let tried = folded.iter().flatten().count();
        if tried == 0 {
            return without_rings;
        }

        let with_rings = self.assign(staged, &folded, policy);
        for segment in 0..staged.len() {
            let saving =
                without_rings[segment].stored_points() - with_rings[segment].stored_points();
            if saving <= least_saving {
                folded[segment] = None;
            }
        }
        let kept = folded.iter().flatten().count();
        if kept == tried {
            with_rings
        } else if kept == 0 {
            without_rings
        } else {
            // All segments of one assignment share their classes of buffers, so two assignments cannot be mixed.
            self.assign(staged, &folded, policy)
        }
    }

    /// Assigns slots to the folded form of each segment that has one, and to the plain form of the others.
    fn assign(
        &self,
        staged: &[StagedSegment],
        folded: &[Option<StagedSegment>],
        policy: &Policy,
    ) -> Vec<Schedule> {
        let pairs = staged.iter().zip(folded);
        let segments: Vec<_> = pairs
            .map(|(plain, folded)| folded.as_ref().unwrap_or(plain))
            .collect();
        slots::assign(&segments, &self.families, policy)
    }
}

impl AnalyzedSegment<'_> {
    fn stage(&self, outline: &NestOutline) -> StagedSegment<'_> {
        if self.segment.is_ordered() {
            ordered::stage(self.segment, &self.contents)
        } else {
            stages::build(
                self.segment,
                &self.contents,
                &outline.groups,
                &outline.stored,
            )
        }
    }
}
