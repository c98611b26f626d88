//! Turns the stages of an ordered segment into sweeps that update each field in its one buffer.
//!
//! A statement that reads its own plane sideways computes into a spare buffer, and is copied back. A `let` that outlasts
//! an assignment in its plane reads a *shadow*, into which the plane is copied just before.

use cranelift_entity::PrimaryMap;
use rustc_hash::FxHashMap;

use super::body::Scalar;
use super::buffers::{Assigner, at_start};
use super::classes::Classes;
use super::fusion_along::{blocks_of, field_of, reach};
use super::handles::{Content, Slot, SweepId};
use super::stages::{Nest, Output, Rest, Stage, Staged};
use super::sweeps::{Block, Schedule, Sweep, Work};
use crate::flow::Segment;
use crate::program::{Direction, FieldId};
use crate::region::Region;

struct InPlace<'a> {
    segment: &'a Segment,
    classes: &'a Classes,
    assigner: Assigner<'a>,
    homes: FxHashMap<FieldId, Slot>,
}

struct Shadow {
    field: FieldId,
    /// The stage that overwrites the content, and those that read it afterwards.
    overwriter: usize,
    readers: Vec<usize>,
    /// Whether they read other planes too, which must then be up to date.
    is_whole: bool,
    slot: Option<Slot>,
}

pub fn assign(
    staged @ Staged {
        segment,
        contents,
        stages,
        ..
    }: &Staged,
    classes: &Classes,
) -> Schedule {
    let inputs: Vec<_> = stages.iter().map(Stage::inputs).collect();
    let assigner = Assigner::new(staged, classes, &inputs);
    let homes = (0..segment.fields.len())
        .filter_map(|field| Some((field, *assigner.slot_of.get(&at_start(field))?)));
    let mut in_place = InPlace {
        segment,
        classes,
        homes: homes.collect(),
        assigner,
    };
    let mut last_use = FxHashMap::default();
    for (index, (stage, inputs)) in stages.iter().zip(&inputs).enumerate() {
        let touched = inputs
            .iter()
            .copied()
            .chain(stage.outputs.iter().map(|output| output.content));
        last_use.extend(touched.map(|content| (field_of(segment, content), index)));
    }

    let mut done = 0;
    for (axes, operations) in blocks_of(segment) {
        let next = Content::Version(segment.version_of(operations.end));
        let count = stages[done..]
            .iter()
            .take_while(|stage| stage.outputs[0].content < next)
            .count();
        in_place.block(axes, &stages[done..done + count]);
        done += count;
        let mut dead: Vec<_> = last_use
            .extract_if(|_, last| *last < done)
            .map(|(field, _)| field)
            .collect();
        dead.sort_unstable();
        dead.into_iter()
            .filter(|&field| !segment.outlives[field])
            .for_each(|field| in_place.retire(field));
    }
    let InPlace {
        mut assigner,
        homes,
        ..
    } = in_place;
    assigner.slot_of = homes
        .into_iter()
        .map(|(field, slot)| (contents.last[field], slot))
        .collect();
    trim_clears(&mut assigner.schedule);
    assigner.finish()
}

impl InPlace<'_> {
    fn spare_for(&mut self, field: FieldId) -> Slot {
        self.assigner.take_free(self.classes.of_field[field])
    }

    fn release(&mut self, slot: Slot) {
        self.assigner.free[self.assigner.schedule.buffers[slot].ghosts].push(slot);
    }

    /// To write a buffer that was only read so far would make columns depend on each other.
    fn retire(&mut self, field: FieldId) {
        let home = self
            .homes
            .remove(&field)
            .filter(|&slot| !self.assigner.schedule.buffers[slot].live);
        home.into_iter().for_each(|slot| self.release(slot));
    }

    /// Makes a block of the sweeps that are in none yet.
    fn close(&mut self, axes: &[Direction]) {
        let schedule = &mut self.assigner.schedule;
        let sweeps =
            schedule.blocks.last().map_or(0, |last| last.sweeps.end)..schedule.sweeps.len();
        if !sweeps.is_empty() {
            schedule.blocks.push(Block {
                axes: axes.to_vec(),
                sweeps,
            });
        }
    }

    fn copy_field(&mut self, field: FieldId, to: Slot) {
        self.assigner
            .copy(self.homes[&field], to, self.segment.fields[field].region());
    }

    fn block(&mut self, axes: &[Direction], stages: &[Stage]) {
        let mut shadows = shadows(self.segment, axes, stages);
        for (_, shadow) in shadows.iter_mut().filter(|(_, shadow)| shadow.is_whole) {
            let slot = *shadow.slot.insert(self.spare_for(shadow.field));
            self.copy_field(shadow.field, slot);
            self.close(&[]);
        }
        for (index, stage) in stages.iter().enumerate() {
            for (_, shadow) in shadows
                .iter_mut()
                .filter(|(_, shadow)| shadow.overwriter == index)
            {
                let slot = *shadow
                    .slot
                    .get_or_insert_with(|| self.spare_for(shadow.field));
                self.copy_field(shadow.field, slot);
            }
            let shadowed = shadows
                .iter()
                .filter(|(_, shadow)| shadow.readers.contains(&index));
            self.stage(
                axes,
                stage,
                &shadowed
                    .filter_map(|(content, shadow)| Some((*content, shadow.slot?)))
                    .collect(),
            );
            let spent = shadows
                .iter()
                .filter(|(_, own)| !own.is_whole && own.readers.last() == Some(&index));
            spent
                .filter_map(|(_, shadow)| shadow.slot)
                .for_each(|slot| self.release(slot));
        }
        for (_, shadow) in shadows.iter().filter(|(_, shadow)| shadow.is_whole) {
            let slot = shadow.slot.expect("a whole shadow is made first");
            self.copy_field(shadow.field, slot);
            self.release(slot);
        }
        self.close(axes);
    }

    fn stage(&mut self, axes: &[Direction], stage: &Stage, shadows: &FxHashMap<Content, Slot>) {
        let (segment, nest @ Nest { body, regions, .. }) = (self.segment, &stage.nests[0]);
        let &Output {
            content,
            region,
            rest,
            ..
        } = &stage.outputs[0];
        let field = field_of(segment, content);
        if !self.homes.contains_key(&field) {
            let home = self.spare_for(field);
            self.homes.insert(field, home);
        }
        let home = self.homes[&field];
        if rest == Rest::Zero {
            let is_zero = matches!(body.steps[..], [Scalar::Constant(0), Scalar::Store { .. }]);
            for part in segment.fields[field].region().without(if is_zero {
                &Region::EMPTY
            } else {
                &region
            }) {
                self.assigner.push(
                    Work::Clear { to: home },
                    (part, segment.fields[field].size),
                    1,
                    &[],
                    &[home],
                );
            }
            if is_zero {
                return;
            }
        }
        let is_sideways = body.loads().any(|load| {
            let is_own = field_of(segment, load.0) == field && !shadows.contains_key(&load.0);
            is_own && reach(segment, load, &regions[0]).is_sideways(axes)
        });
        let aside = is_sideways.then(|| self.spare_for(field));
        let touched = body
            .loads()
            .map(|(content, _)| content)
            .chain(body.stores());
        let slot = |content| {
            shadows
                .get(&content)
                .copied()
                .unwrap_or_else(|| self.homes[&field_of(segment, content)])
        };
        self.assigner.slot_of = touched.map(|content| (content, slot(content))).collect();
        let mut nest = Nest {
            label: nest.label.clone(),
            body: body.clone(),
            regions: regions.clone(),
            size: nest.size,
        };
        if let Some(aside) = aside {
            // The kernel may read the very version that it stores, from an earlier plane.
            let spare = Content::Stored(0);
            self.assigner.slot_of.insert(spare, aside);
            for step in &mut nest.body.steps {
                if let Scalar::Store { buffer, .. } = step {
                    *buffer = spare;
                }
            }
        }
        self.assigner.push_nest(&nest, None, 1);
        let kernel = self
            .assigner
            .schedule
            .kernels
            .last_mut()
            .expect("the nest has a kernel");
        kernel.order = axes.to_vec();
        if let Some(aside) = aside {
            self.assigner.copy(aside, home, region);
            self.release(aside);
        }
    }
}

/// The contents that a stage may read in its own plane after an earlier stage has overwritten them.
fn shadows(segment: &Segment, axes: &[Direction], stages: &[Stage]) -> Vec<(Content, Shadow)> {
    let (mut overwriters, mut shadows) = (FxHashMap::default(), Vec::<(Content, Shadow)>::new());
    for (index, stage) in stages.iter().enumerate() {
        let Nest { body, regions, .. } = &stage.nests[0];
        let reaches = |content| {
            body.loads()
                .filter(move |load| load.0 == content)
                .map(|own| reach(segment, own, &regions[0]))
        };
        for content in stage.inputs() {
            let Some(&overwriter) = overwriters.get(&content) else {
                continue;
            };
            if reaches(content).any(|reach| reach.may_be_in_plane(axes)) {
                let place = shadows
                    .iter()
                    .position(|&(own, _)| own == content)
                    .unwrap_or_else(|| {
                        let field = field_of(segment, content);
                        shadows.push((
                            content,
                            Shadow {
                                field,
                                overwriter,
                                readers: Vec::new(),
                                is_whole: false,
                                slot: None,
                            },
                        ));
                        shadows.len() - 1
                    });
                shadows[place].1.readers.push(index);
                shadows[place].1.is_whole |=
                    reaches(content).any(|reach| reach.may_leave_plane(axes));
            }
        }
        overwriters.extend(
            stage
                .outputs
                .iter()
                .filter_map(|output| Some((output.replaces?, index))),
        );
    }
    shadows
}

/// Clears only the points of a local that are not overwritten before it is first read.
fn trim_clears(schedule: &mut Schedule) {
    let (mut sweeps, mut blocks) = (PrimaryMap::<SweepId, Sweep>::new(), Vec::new());
    for (index, block) in schedule.blocks.iter().enumerate() {
        let first = sweeps.len();
        for sweep in block.ids().map(|id| &schedule.sweeps[id]) {
            let Work::Clear { to } = sweep.work else {
                sweeps.push(sweep.clone());
                continue;
            };
            let mut left = vec![sweep.region];
            for later in &schedule.blocks[index + 1..] {
                let overwritten = schedule.overwritten(later, to);
                left = left
                    .iter()
                    .flat_map(|region| region.without(&overwritten))
                    .collect();
                if later.ids().any(|id| {
                    schedule.sweeps[id]
                        .accesses
                        .iter()
                        .any(|own| own.slot == to && !own.writes)
                }) {
                    break;
                }
            }
            for region in left {
                let mut part = Sweep {
                    region,
                    ..sweep.clone()
                };
                part.accesses
                    .iter_mut()
                    .for_each(|access| access.touched = sweep.lattice.places(&region));
                sweeps.push(part);
            }
        }
        blocks.extend((first < sweeps.len()).then(|| Block {
            axes: block.axes.clone(),
            sweeps: first..sweeps.len(),
        }));
    }
    (schedule.sweeps, schedule.blocks) = (sweeps, blocks);
}
