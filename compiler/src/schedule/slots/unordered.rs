//! Gives each content of a segment without ordered blocks a slot, by liveness, and turns the stages into sweeps.

use rustc_hash::FxHashMap;

use super::assigner::Assigner;
use super::placement::{self, Placement};
use super::ring_buffers::add_producers;
use super::{formulas, projection};
use crate::region::Region;
use crate::schedule::ir::ring_buffers::Feed;
use crate::schedule::ir::sweeps::{BetweenRecords, Schedule, Work};
use crate::schedule::nests::contents::Content;
use crate::schedule::nests::stages::{NestBetweenRecords, NestStage, StageOutput, StagedSegment};

pub fn assign(mut assigner: Assigner) -> Schedule {
    let staged = assigner.staged;
    let largest_regions = largest_regions(staged);
    for (index, stage) in staged.stages.iter().enumerate() {
        let inputs = std::mem::take(&mut assigner.inputs[index]);
        match (&stage.formula, stage.projection) {
            (Some(work), _) => formulas::add_stage(&mut assigner, index, stage, work),
            (None, Some(operation)) => projection::add_stage(&mut assigner, stage, operation),
            (None, None) => {
                let dying = dying_inputs(&assigner, index, stage, &inputs);
                add_nest_stage(&mut assigner, stage, dying, &largest_regions);
            }
        }
        let outputs = stage.outputs.iter().map(|output| output.content);
        for content in inputs.into_iter().chain(outputs) {
            let last_use = assigner.last_use.get(&content);
            if last_use.is_none_or(|&last| last <= index)
                && let Some(slot) = assigner.slot_of.remove(&content)
            {
                assigner.release(slot);
            }
        }
    }
    assigner.finish(Vec::new())
}

/// For each span, the points of the largest region that a loop nest assigns.
fn largest_regions(staged: &StagedSegment) -> FxHashMap<Region, f64> {
    let mut largest = FxHashMap::<Region, f64>::default();
    for stage in staged.stages.iter().filter(|stage| stage.formula.is_none()) {
        for output in &stage.outputs {
            let points = largest.entry(staged.span_of(output.content)).or_default();
            *points = points.max(output.region.volume());
        }
    }
    largest
}

/// The inputs from earlier stages that no later stage needs.
fn dying_inputs(
    assigner: &Assigner,
    index: usize,
    stage: &NestStage,
    inputs: &[Content],
) -> Vec<Content> {
    let mut dying = Vec::new();
    for &content in inputs {
        // A rim may read what the stage itself computes. That needs a buffer to itself until the last rim is done.
        let is_computed_here = stage.outputs.iter().any(|output| output.content == content);
        if assigner.last_use[&content] == index && !is_computed_here {
            dying.push(content);
        }
    }
    dying
}

fn add_nest_stage(
    assigner: &mut Assigner,
    stage: &NestStage,
    mut dying: Vec<Content>,
    largest_regions: &FxHashMap<Region, f64>,
) {
    let mut placements = Vec::new();
    for output in &stage.outputs {
        let largest = largest_regions[&assigner.staged.span_of(output.content)];
        let placement = placement::choose(assigner, stage, output, &dying, largest);
        if let Placement::Over(taken) | Placement::Aside { base: taken } = placement {
            dying.retain(|&content| content != taken);
        }
        placement::prepare(assigner, output, placement);
        placements.push(placement);
    }
    let feeds = add_producers(assigner, stage);
    for (index, (nest, feed)) in stage.nests.iter().zip(feeds).enumerate() {
        let between_records = stage
            .between_records
            .get(index)
            .map(|between| add_kernel_between_records(assigner, stage, between, feed.as_ref()));
        let kernel = assigner.add_kernel(nest, feed, &[]);
        assigner.kernels[kernel].between_records = between_records;
        assigner.add_sweeps(
            Work::Compute(kernel),
            &nest.regions,
            nest.span,
            nest.layers,
            nest.every,
        );
    }
    for (output, placement) in stage.outputs.iter().zip(placements) {
        settle(assigner, output, placement);
    }
}

/// `feed` is that of the nest that it stands in for. The kernel shares its ring buffers, but runs only the producers that it reads.
fn add_kernel_between_records(
    assigner: &mut Assigner,
    stage: &NestStage,
    NestBetweenRecords { nest, every }: &NestBetweenRecords,
    feed: Option<&Feed>,
) -> BetweenRecords {
    let mut read = Vec::new();
    for (producer, reach) in stage.producers.iter().zip(stage.reaches(nest)) {
        if !reach.all.is_empty() {
            read.extend(
                producer
                    .body
                    .stores()
                    .map(|stored| assigner.slot_of[&stored]),
            );
        }
    }
    let mut feed = feed.filter(|_| !read.is_empty()).cloned();
    if let Some(Feed { producers, .. }) = &mut feed {
        producers.retain(|producer| read.contains(&producer.first_result));
    }
    BetweenRecords {
        kernel: assigner.add_kernel(nest, feed, &[]),
        every: *every,
    }
}

/// Once the kernels have run, hands the output the slot of the content that it replaces.
fn settle(assigner: &mut Assigner, output: &StageOutput, placement: Placement) {
    match placement {
        Placement::Over(content) => {
            assigner.slot_of.remove(&content);
        }
        Placement::Aside { base } => {
            let spare = assigner.slot_of[&output.content];
            let home = assigner.slot_of.remove(&base).expect("a base has a slot");
            assigner.slot_of.insert(output.content, home);
            assigner.add_copy(spare, home, output.region, output.layers);
            assigner.release(spare);
        }
        Placement::Apart => {}
    }
}
