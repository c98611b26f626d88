//! Turns the stages of an ordered segment into sweeps that update each field in its one buffer, its *home*.
//!
//! A statement that reads its own plane sideways computes into a spare buffer, and is copied back. A `let` that outlasts
//! an assignment in its plane reads a *shadow*, into which the plane is copied just before.

use cranelift_entity::PrimaryMap;
use rustc_hash::FxHashMap;

use super::assigner::Assigner;
use crate::flow::Segment;
use crate::program::{Direction, FieldId};
use crate::region::Region;
use crate::schedule::ir::body::Scalar;
use crate::schedule::ir::handles::{Slot, SweepId};
use crate::schedule::ir::sweeps::{Block, Schedule, Sweep, Work};
use crate::schedule::nests::contents::Content;
use crate::schedule::nests::ordered::{blocks_of, distances_of, field_of};
use crate::schedule::nests::stages::{LoopNest, NestStage, Outside};

struct InPlace<'a> {
    segment: &'a Segment,
    assigner: Assigner<'a>,
    /// A local has one only while it lives.
    homes: FxHashMap<FieldId, Slot>,
    blocks: Vec<Block>,
}

/// A copy of a content that is read in its own plane after it has been overwritten. Stages count from the block's first.
struct Shadow {
    content: Content,
    field: FieldId,
    /// The stage that overwrites the content.
    overwriter: usize,
    /// The later stages that read it.
    readers: Vec<usize>,
    /// Whether they read other planes too, which must then be up to date.
    is_whole: bool,
    /// `None` until the first copy is made.
    slot: Option<Slot>,
}

pub fn assign(assigner: Assigner) -> Schedule {
    let staged = assigner.staged;
    let segment = staged.segment;
    let last_stages = last_stages(&assigner);
    let mut homes = FxHashMap::default();
    for (&content, &slot) in &assigner.slot_of {
        homes.insert(field_of(segment, content), slot);
    }
    let mut in_place = InPlace {
        segment,
        assigner,
        homes,
        blocks: Vec::new(),
    };

    let mut first = 0;
    for block in blocks_of(segment) {
        let made_later = Content::made_by(segment, block.operations.end);
        let stages = &staged.stages;
        let end = stages.partition_point(|stage| stage.outputs[0].content < made_later);
        in_place.add_block(&block.axes, &stages[first..end]);
        for (field, last_stage) in FieldId::enumerate(&last_stages) {
            let dies_here = last_stage.is_some_and(|last| (first..end).contains(&last));
            if dies_here && !segment.outlives[field] {
                in_place.retire(field);
            }
        }
        first = end;
    }

    let mut assigner = in_place.assigner;
    assigner.slot_of.clear();
    for (field, slot) in in_place.homes {
        assigner.slot_of.insert(staged.contents.at_end[field], slot);
    }
    let mut schedule = assigner.finish(in_place.blocks);
    trim_clears(&mut schedule);
    schedule
}

/// For each field, the last stage that reads or writes it, if any does.
fn last_stages(assigner: &Assigner) -> Vec<Option<usize>> {
    let staged = assigner.staged;
    let mut last_stages = vec![None; staged.segment.fields.len()];
    for (index, stage) in staged.stages.iter().enumerate() {
        let outputs = stage.outputs.iter().map(|output| &output.content);
        for &content in assigner.inputs[index].iter().chain(outputs) {
            last_stages[field_of(staged.segment, content)] = Some(index);
        }
    }
    last_stages
}

impl InPlace<'_> {
    fn spare_for(&mut self, field: FieldId) -> Slot {
        let class = self.assigner.classes.of_field[field];
        self.assigner.take_free(class)
    }

    /// Frees a field's home, unless that came with values. To write a buffer that was only read so far would make columns
    /// depend on each other.
    fn retire(&mut self, field: FieldId) {
        if let Some(home) = self.homes.remove(&field)
            && !self.assigner.buffers[home].live
        {
            self.assigner.release(home);
        }
    }

    /// Makes a block of the sweeps that are in none yet.
    fn close_block(&mut self, axes: &[Direction]) {
        let first = self.blocks.last().map_or(0, |last| last.sweeps.end);
        let sweeps = first..self.assigner.sweep_count();
        if !sweeps.is_empty() {
            let axes = axes.to_vec();
            self.blocks.push(Block { axes, sweeps });
        }
    }

    /// Copies the field into its shadow. Within a block that is one plane at a time.
    fn update_shadow(&mut self, shadow: &mut Shadow) -> Slot {
        let field = shadow.field;
        let slot = *shadow.slot.get_or_insert_with(|| self.spare_for(field));
        self.assigner.copy_all(self.homes[&field], slot);
        slot
    }

    fn add_block(&mut self, axes: &[Direction], stages: &[NestStage]) {
        let mut shadows = find_shadows(self.segment, axes, stages);
        // A whole shadow starts as a copy of all planes, which takes a block of its own.
        for shadow in shadows.iter_mut().filter(|shadow| shadow.is_whole) {
            self.update_shadow(shadow);
            self.close_block(&[]);
        }
        for (index, stage) in stages.iter().enumerate() {
            let mut shadowed = FxHashMap::default();
            for shadow in &mut shadows {
                if shadow.overwriter == index {
                    self.update_shadow(shadow);
                }
                if shadow.readers.contains(&index) {
                    let slot = shadow.slot.expect("readers follow the overwriter");
                    shadowed.insert(shadow.content, slot);
                }
            }
            self.add_stage(axes, stage, &shadowed);
            for shadow in &shadows {
                if !shadow.is_whole && shadow.readers.last() == Some(&index) {
                    self.assigner.release(shadowed[&shadow.content]);
                }
            }
        }
        // The later planes must find this one's new values in a whole shadow.
        for shadow in shadows.iter_mut().filter(|shadow| shadow.is_whole) {
            let slot = self.update_shadow(shadow);
            self.assigner.release(slot);
        }
        self.close_block(axes);
    }

    /// `shadowed` has the contents that it reads from shadows.
    fn add_stage(
        &mut self,
        axes: &[Direction],
        stage: &NestStage,
        shadowed: &FxHashMap<Content, Slot>,
    ) {
        let segment = self.segment;
        let nest = &stage.nests[0];
        // Only a statement that is alone in its stage makes a local or reads sideways.
        let output = &stage.outputs[0];
        let field = field_of(segment, output.content);
        if !self.homes.contains_key(&field) {
            let home = self.spare_for(field);
            self.homes.insert(field, home);
        }
        let home = self.homes[&field];
        if output.outside == Outside::Zero {
            // As a clear, a statement that stores only 0 can be trimmed.
            if let [Scalar::Constant(0), Scalar::Store { .. }] = nest.body.steps[..] {
                self.assigner.clear_beside(home, &Region::EMPTY);
                return;
            }
            self.assigner.clear_beside(home, &output.hole());
        }

        self.assigner.slot_of.clear();
        let loaded = nest.body.loads().map(|(content, _)| content);
        for content in loaded.chain(nest.body.stores()) {
            let slot = match shadowed.get(&content) {
                Some(&shadow) => shadow,
                None => self.homes[&field_of(segment, content)],
            };
            self.assigner.slot_of.insert(content, slot);
        }
        let reads_sideways = nest.body.loads().any(|load @ (content, _)| {
            field_of(segment, content) == field
                && !shadowed.contains_key(&content)
                && distances_of(segment, load, &nest.regions[0]).is_sideways(axes)
        });
        let reads_other_layers = nest
            .body
            .looked_up()
            .any(|content| self.assigner.slot_of[&content] == home);
        if reads_sideways || reads_other_layers {
            let spare = self.spare_for(field);
            self.add_nest_into(spare, nest, axes);
            self.assigner
                .add_copy(spare, home, output.region, output.layers);
            self.assigner.release(spare);
        } else {
            self.add_nest(nest, axes);
        }
    }

    fn add_nest(&mut self, nest: &LoopNest, axes: &[Direction]) {
        let work = Work::Compute(self.assigner.add_kernel(nest, None, axes));
        self.assigner
            .add_sweeps(work, &nest.regions, nest.span, nest.layers, 1);
    }

    /// Sends the nest's store to a spare slot.
    fn add_nest_into(&mut self, spare: Slot, nest: &LoopNest, axes: &[Direction]) {
        // The kernel may read the very version that it stores, from an earlier plane, so the store needs another name.
        let stand_in = Content::Stored(0);
        self.assigner.slot_of.insert(stand_in, spare);
        let mut nest = nest.clone();
        for step in &mut nest.body.steps {
            if let Scalar::Store { buffer, .. } = step {
                *buffer = stand_in;
            }
        }
        self.add_nest(&nest, axes);
    }
}

/// The contents that a stage may read in its own plane after an earlier stage has overwritten them.
fn find_shadows(segment: &Segment, axes: &[Direction], stages: &[NestStage]) -> Vec<Shadow> {
    let mut overwriters = FxHashMap::default();
    let mut shadows: Vec<Shadow> = Vec::new();
    for (index, stage) in stages.iter().enumerate() {
        let nest = &stage.nests[0];
        for content in stage.inputs() {
            let Some(&overwriter) = overwriters.get(&content) else {
                continue;
            };
            let mut reads_this_plane = false;
            let mut reads_other_planes = false;
            for load in nest.body.loads().filter(|&(loaded, _)| loaded == content) {
                let distances = distances_of(segment, load, &nest.regions[0]);
                reads_this_plane |= distances.may_be_in_plane(axes);
                reads_other_planes |= distances.may_leave_plane(axes);
            }
            if !reads_this_plane {
                continue;
            }
            match shadows.iter_mut().find(|shadow| shadow.content == content) {
                Some(shadow) => {
                    shadow.readers.push(index);
                    shadow.is_whole |= reads_other_planes;
                }
                None => shadows.push(Shadow {
                    content,
                    field: field_of(segment, content),
                    overwriter,
                    readers: vec![index],
                    is_whole: reads_other_planes,
                    slot: None,
                }),
            }
        }
        for replaced in stage.outputs.iter().filter_map(|output| output.replaces) {
            overwriters.insert(replaced, index);
        }
    }
    shadows
}

/// Clears only the points of a local that are not overwritten before it is first read.
fn trim_clears(schedule: &mut Schedule) {
    let mut sweeps = PrimaryMap::<SweepId, Sweep>::new();
    let mut blocks = Vec::new();
    for (index, block) in schedule.blocks.iter().enumerate() {
        let first = sweeps.len();
        for id in block.ids() {
            let sweep = &schedule.sweeps[id];
            let Work::Clear { to } = sweep.work else {
                sweeps.push(sweep.clone());
                continue;
            };
            let later_blocks = &schedule.blocks[index + 1..];
            for region in left_to_clear(schedule, later_blocks, to, sweep.region) {
                let mut part = sweep.clone();
                part.region = region;
                for access in &mut part.accesses {
                    access.touched = sweep.lattice.places(&region);
                }
                sweeps.push(part);
            }
        }
        if first < sweeps.len() {
            blocks.push(Block {
                axes: block.axes.clone(),
                sweeps: first..sweeps.len(),
            });
        }
    }
    schedule.sweeps = sweeps;
    schedule.blocks = blocks;
}

/// The parts of a slot's `region` that these blocks do not overwrite before one of them reads the slot.
fn left_to_clear(schedule: &Schedule, blocks: &[Block], slot: Slot, region: Region) -> Vec<Region> {
    let mut left = vec![region];
    for block in blocks {
        let overwritten = schedule.overwritten(block, slot);
        left = left
            .iter()
            .flat_map(|part| part.parts_beside(&overwritten))
            .collect();
        let mut accesses = block.ids().flat_map(|id| &schedule.sweeps[id].accesses);
        if accesses.any(|access| access.slot == slot && !access.writes) {
            break;
        }
    }
    left
}
