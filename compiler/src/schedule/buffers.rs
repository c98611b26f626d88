//! Gives each content a buffer by liveness, and turns the stages into sweeps.

use cranelift_entity::{EntityRef, PrimaryMap};
use rustc_hash::FxHashMap;

use super::access::{self, Access};
use super::classes::Classes;
use super::handles::{Content, Slot};
use super::lattices::Lattices;
use super::placement::{self, Placement};
use super::renames::Contents;
use super::ring_buffers::{Feed, Producer, RingBuffer, around, chunk_for};
use super::stages::{AtPoints, Nest, Output, Rest, Stage, Staged};
use super::sweeps::{Buffer, Kernel, PointValue, Schedule, Sweep, Work};
use crate::flow::Segment;
use crate::program::{Offsets, Version};
use crate::region::{AXES, Axis, Point, Region};

pub struct Assigner<'a> {
    staged: &'a Staged<'a>,
    lattices: Lattices<'a>,
    segment: &'a Segment,
    contents: &'a Contents,
    classes: &'a Classes,
    pub schedule: Schedule,
    pub slot_of: FxHashMap<Content, Slot>,
    /// The last stage that needs each content; past the last stage for what outlives the segment.
    last_use: FxHashMap<Content, usize>,
    /// For each size, the points of the largest region that is assigned.
    largest_regions: FxHashMap<Point, f64>,
    /// For each class.
    pub free: Vec<Vec<Slot>>,
}

/// `chunk` limits the boxes that kernels with producers compute at once.
pub fn assign(staged: &Staged, classes: &Classes, chunk: Option<Point>) -> Schedule {
    let inputs: Vec<_> = staged.stages.iter().map(Stage::inputs).collect();
    let mut assigner = Assigner::new(staged, classes, &inputs);
    for (index, (stage, inputs)) in staged.stages.iter().zip(inputs).enumerate() {
        let outputs = stage.outputs.iter().map(|output| output.content);
        match &stage.points {
            Some(points) => assigner.point_stage(index, points, stage.outputs.first(), stage.every),
            None => assigner.compute_stage(index, stage, &inputs, chunk),
        }
        inputs
            .into_iter()
            .chain(outputs)
            .for_each(|content| assigner.release_if_dead(content, index + 1));
    }
    assigner.finish()
}

pub fn at_start(field: usize) -> Content {
    Content::Version(Version::new(field))
}

impl<'a> Assigner<'a> {
    pub fn new(staged: &'a Staged, classes: &'a Classes, inputs: &[Vec<Content>]) -> Assigner<'a> {
        let (
            Staged {
                segment,
                contents,
                stages,
                ..
            },
            lattices,
        ) = (staged, Lattices::of(staged));
        let fields = 0..segment.fields.len();
        let outliving = fields
            .clone()
            .filter(|&field| segment.outlives[field])
            .map(|field| contents.last[field]);
        let mut last_use = FxHashMap::default();
        for (index, inputs) in inputs.iter().chain([&outliving.collect()]).enumerate() {
            last_use.extend(inputs.iter().map(|&content| (content, index)));
        }
        let buffer = |field: usize| Buffer {
            ghosts: classes.of_field[field],
            axes: segment.fields[field].axes(),
            live: last_use.contains_key(&at_start(field)),
            outlives: segment.outlives[field],
            changes: false,
            is_constant: !classes.is_assigned[field],
            is_used: false,
            ring_buffer: None,
        };
        let schedule = Schedule {
            divide_cost: 0.0,
            buffers_per_kernel: 0.0,
            grid: lattices.grid,
            ratio: lattices.ratio,
            sweeps: PrimaryMap::new(),
            blocks: Vec::new(),
            kernels: Vec::new(),
            buffers: fields.clone().map(buffer).collect(),
            renamed: PrimaryMap::new(),
            ghosts: classes.ghosts.clone(),
            lattices: classes
                .ghosts
                .iter()
                .map(|class| lattices.of_size(class.size))
                .collect(),
            ring: [false; AXES],
            uniforms: segment.uniforms.clone(),
            passes: segment.passes,
        };
        let slot_of = fields
            .clone()
            .map(|field| (at_start(field), Slot::of_field(field)))
            .collect();
        let computed = stages
            .iter()
            .filter(|stage| stage.points.is_none())
            .flat_map(|stage| &stage.outputs);
        let mut largest_regions = FxHashMap::<Point, f64>::default();
        for output in computed {
            let largest = largest_regions
                .entry(staged.shape_of(output.content).0)
                .or_default();
            *largest = largest.max(output.region.volume());
        }
        let free = vec![Vec::new(); classes.ghosts.len()];
        let mut assigner = Assigner {
            staged,
            lattices,
            segment,
            contents,
            classes,
            schedule,
            slot_of,
            last_use,
            largest_regions,
            free,
        };
        fields.for_each(|field| assigner.release_if_dead(at_start(field), 0));
        assigner
    }

    fn release_if_dead(&mut self, content: Content, next_stage: usize) {
        if self
            .last_use
            .get(&content)
            .is_none_or(|&last| last < next_stage)
            && let Some(slot) = self.slot_of.remove(&content)
        {
            self.free[self.schedule.buffers[slot].ghosts].push(slot);
        }
    }

    fn class_of(&self, content: Content) -> usize {
        self.classes.of_content(self.staged, content)
    }

    pub fn take_free(&mut self, ghosts: usize) -> Slot {
        self.free[ghosts]
            .pop()
            .unwrap_or_else(|| self.add_slot(ghosts, None))
    }

    fn add_slot(&mut self, ghosts: usize, ring_buffer: Option<RingBuffer>) -> Slot {
        let (axes, [live, outlives, changes, is_constant, is_used]) =
            (self.segment.grid.has_axes(), [false; 5]);
        self.schedule.buffers.push(Buffer {
            ghosts,
            axes,
            live,
            outlives,
            changes,
            is_constant,
            is_used,
            ring_buffer,
        })
    }

    fn access(
        &self,
        slot: Slot,
        offsets: Offsets,
        writes: bool,
        (region, size): (Region, Point),
    ) -> Access {
        Access::of(
            &self.schedule.touched(slot),
            offsets,
            writes,
            &region,
            &self.lattices.of_size(size),
        )
    }

    /// `over` is a region, and the size whose indices it is in.
    pub fn push(
        &mut self,
        work: Work,
        over: (Region, Point),
        every: u64,
        reads: &[(Slot, Offsets)],
        writes: &[Slot],
    ) {
        let reads = reads
            .iter()
            .map(|&(slot, offsets)| self.access(slot, offsets, false, over));
        let writes = writes
            .iter()
            .map(|&slot| self.access(slot, Offsets::NONE, true, over));
        let accesses = access::merged(reads.chain(writes).collect());
        for access in &accesses {
            self.schedule.buffers[access.slot].changes |= access.writes;
            Axis::all().for_each(|axis| self.schedule.ring[axis] |= access.wraps[axis]);
        }
        self.schedule.sweeps.push(Sweep {
            work,
            region: over.0,
            lattice: self.lattices.of_size(over.1),
            every,
            accesses,
        });
    }

    pub fn copy(&mut self, from: Slot, to: Slot, region: Region) {
        self.push(
            Work::Copy { from, to },
            (region, self.schedule.ghosts_of(to).size),
            1,
            &[(from, Offsets::NONE)],
            &[to],
        );
    }

    fn point_stage(
        &mut self,
        index: usize,
        points: &AtPoints,
        output: Option<&Output>,
        every: u64,
    ) {
        let &AtPoints {
            operation,
            set,
            within,
            size,
            ref formula,
            ref loads,
        } = points;
        let held = |(version, _)| (version, self.slot_of[&self.contents.of(version)]);
        let mut reads: Vec<_> = formula.reads().map(held).collect();
        reads.sort_unstable();
        let value = PointValue {
            statement: self.segment.statements[operation],
            set,
            formula: formula.clone(),
            reads,
        };
        let mut placed: Vec<_> = value.loads().collect();
        let Some(&Output {
            content,
            rest: Rest::Kept(base),
            ..
        }) = output
        else {
            return self.push(Work::Sample(value), (within, size), every, &placed, &[]);
        };
        let reads_neighbours = loads
            .iter()
            .any(|&(loaded, offsets)| loaded == base && offsets != Offsets::NONE);
        let mut to = self.slot_of[&base];
        if self.last_use[&base] == index && !reads_neighbours {
            self.slot_of.remove(&base);
        } else {
            let from = std::mem::replace(&mut to, self.take_free(self.class_of(content)));
            self.copy(from, to, Region::of_size(size));
        }
        self.slot_of.insert(content, to);
        placed.push((to, Offsets::NONE));
        self.push(
            Work::Inject { to, value },
            (within, size),
            1,
            &placed,
            &[to],
        );
    }

    fn compute_stage(
        &mut self,
        index: usize,
        stage: &Stage,
        inputs: &[Content],
        chunk: Option<Point>,
    ) {
        let mut dying = Vec::new();
        for &content in inputs {
            // A rim may read what the stage itself computes. That needs a buffer to itself until the last rim is done.
            let is_computed_here = stage.outputs.iter().any(|output| output.content == content);
            if self.last_use[&content] == index && !is_computed_here {
                dying.push(content);
            }
        }
        let mut placements = Vec::new();
        for output in &stage.outputs {
            let largest = self.largest_regions[&self.staged.shape_of(output.content).0];
            let placement = placement::choose(stage, output, &dying, largest, self);
            if let Placement::Over(taken) | Placement::Aside { base: taken } = placement {
                dying.retain(|&content| content != taken);
            }
            self.prepare(output, placement);
            placements.push(placement);
        }
        let feeds = self.add_producers(stage, chunk);
        stage
            .nests
            .iter()
            .zip(feeds)
            .for_each(|(nest, feed)| self.push_nest(nest, feed, stage.every));
        stage
            .outputs
            .iter()
            .zip(placements)
            .for_each(|(output, placement)| self.settle(output, placement));
    }

    /// Gives an output its buffer, and the points outside its region their values.
    fn prepare(&mut self, output: &Output, placement: Placement) {
        let size = self.staged.shape_of(output.content).0;
        let to = match placement {
            Placement::Over(content) => self.slot_of[&content],
            Placement::Aside { .. } => self.take_free(self.classes.bare(size)),
            Placement::Apart => self.take_free(self.class_of(output.content)),
        };
        self.slot_of.insert(output.content, to);
        let (work, reads) = match output.rest {
            Rest::Zero => (Work::Clear { to }, None),
            Rest::Kept(base)
                if self.slot_of[&base] != to && !matches!(placement, Placement::Aside { .. }) =>
            {
                let from = self.slot_of[&base];
                (
                    Work::Keep {
                        from,
                        to,
                        hole: output.region,
                    },
                    Some((from, Offsets::NONE)),
                )
            }
            Rest::Kept(_) | Rest::Nothing => return,
        };
        for part in Region::of_size(size).without(&output.region) {
            self.push(work.clone(), (part, size), 1, reads.as_slice(), &[to]);
        }
    }

    /// Once the kernels have run, hands the output the buffer of the content that it replaces.
    fn settle(&mut self, output: &Output, placement: Placement) {
        match placement {
            Placement::Over(content) => drop(self.slot_of.remove(&content)),
            Placement::Aside { base } => {
                let home = self.slot_of.remove(&base).expect("a base has a slot");
                let spare = self
                    .slot_of
                    .insert(output.content, home)
                    .expect("every output has a slot");
                self.copy(spare, home, output.region);
                self.free[self.schedule.buffers[spare].ghosts].push(spare);
            }
            Placement::Apart => {}
        }
    }

    fn add_kernel(
        &mut self,
        Nest {
            label,
            body,
            regions,
            size,
        }: &Nest,
        feed: Option<Feed>,
    ) -> usize {
        self.schedule.kernels.push(Kernel {
            label: label.clone(),
            body: body.placed(|content| self.slot_of[&content]),
            feed,
            region: regions
                .iter()
                .fold(Region::EMPTY, |hull, region| hull.hull(region)),
            order: Vec::new(),
            ratio: self.lattices.of_size(*size).ratio,
        });
        self.schedule.kernels.len() - 1
    }

    /// Gives the producers of a stage their ring buffers and kernels, and each of its nests its feed.
    fn add_producers(&mut self, stage: &Stage, most: Option<Point>) -> Vec<Option<Feed>> {
        if stage.producers.is_empty() {
            return vec![None; stage.nests.len()];
        }
        let regions = stage.nests.iter().flat_map(|nest| &nest.regions);
        let (axis, covered) = (
            self.segment.grid.first_axis(),
            regions.fold(Region::EMPTY, |hull, own| hull.hull(own)),
        );
        let chunk = chunk_for(covered.extent(), axis, most);
        let feed = |index| Feed {
            producers: Vec::new(),
            chunk,
            axis,
            lasts: index == 0,
        };
        let mut feeds: Vec<_> = (0..stage.nests.len()).map(feed).collect();
        let reaches = |nest| {
            stage
                .reaches(nest)
                .expect("producers are read at distances")
        };
        let (reaches, mut ends): (Vec<_>, _) = (stage.nests.iter().map(reaches).collect(), [0; 2]);
        for (index, nest) in stage.producers.iter().enumerate() {
            let readers = || {
                reaches
                    .iter()
                    .map(|own| own[index])
                    .enumerate()
                    .filter(|(_, own)| !own.all.is_empty())
            };
            let widest = readers().fold(Region::EMPTY, |hull, (_, own)| hull.hull(&own.all));
            let kept = readers()
                .map(|(_, own)| own.all.hi[axis] - 1 - own.hindmost[axis])
                .max()
                .unwrap_or(0);
            let slots = (self.schedule.buffers.next_key(), nest.body.stores().count());
            for content in nest.body.stores() {
                let slot = self.add_slot(
                    0,
                    Some(RingBuffer::new(
                        &mut ends,
                        &feeds[0],
                        &widest,
                        kept,
                        self.segment,
                    )),
                );
                self.slot_of.insert(content, slot);
            }
            let regions = vec![around(&covered, &widest).intersect(&nest.regions[0])];
            let kernel = self.add_kernel(
                &Nest {
                    regions,
                    size: stage.nests[0].size,
                    ..nest.clone()
                },
                None,
            );
            readers().for_each(|(reader, own)| {
                feeds[reader].producers.push(Producer {
                    kernel,
                    reach: own.all,
                    slots,
                })
            });
        }
        feeds
            .into_iter()
            .map(|feed| (!feed.producers.is_empty()).then_some(feed))
            .collect()
    }

    pub fn push_nest(&mut self, nest: &Nest, feed: Option<Feed>, every: u64) {
        let work = Work::Compute(self.add_kernel(nest, feed));
        let (loads, stores) = self.schedule.loads_and_stores_of(&work);
        for &region in &nest.regions {
            self.push(work.clone(), (region, nest.size), every, &loads, &stores);
        }
    }

    /// Parts the fields that end up in one buffer, and tells which field each slot ends up holding.
    fn part_fields(&mut self) -> FxHashMap<Slot, Slot> {
        let outliving =
            (0..self.segment.fields.len()).filter(|&field| self.segment.outlives[field]);
        let mut ends: Vec<_> = outliving
            .map(|field| (field, self.slot_of[&self.contents.last[field]]))
            .collect();
        // A field that is still in its own slot keeps it.
        ends.sort_by_key(|&(field, slot)| slot != Slot::of_field(field));
        let mut holds = FxHashMap::default();
        for (field, mut slot) in ends {
            if holds.contains_key(&slot) {
                let shared =
                    std::mem::replace(&mut slot, self.take_free(self.classes.of_field[field]));
                self.copy(shared, slot, self.segment.fields[field].region());
            }
            holds.insert(slot, Slot::of_field(field));
        }
        holds
    }

    /// Says where every buffer goes when a pass ends.
    pub fn finish(mut self) -> Schedule {
        let holds = self.part_fields();
        // A spare gets the buffer that was given up for it, which likely has the right edges already.
        let given_up =
            |spare| std::iter::successors(Some(spare), |slot| holds.get(slot).copied()).last();
        let buffers = &mut self.schedule.buffers;
        let of_spares = buffers.iter().map(|(slot, buffer)| {
            if buffer.outlives {
                slot
            } else {
                given_up(slot).unwrap_or(slot)
            }
        });
        let mut renamed: PrimaryMap<Slot, Slot> = of_spares.collect();
        holds
            .iter()
            .for_each(|(&slot, &field)| renamed[field] = slot);

        let repeats = self.segment.passes.repeats;
        for (slot, buffer) in buffers.iter_mut() {
            let moves = renamed[slot] != slot;
            buffer.is_used = buffer.live || buffer.changes || moves && repeats;
            buffer.changes |= moves && buffer.is_used;
        }
        Schedule {
            renamed,
            ..self.schedule
        }
    }
}

impl placement::Buffers for Assigner<'_> {
    fn suits(&self, held: Content, wanted: Content) -> bool {
        let table = |content| match content {
            Content::Version(version) => Some(self.segment.field_of(version))
                .filter(|&own| self.segment.fields[own].is_table),
            Content::Stored(_) => None,
        };
        table(held) == table(wanted) && self.class_of(held) == self.class_of(wanted)
    }

    fn meet(&self, loaded: Content, offsets: Offsets, nest: &Nest, output: &Output) -> bool {
        let slot = self.slot_of[&loaded];
        let written = self.schedule.lattice_of(slot).places(&output.region);
        let touched = |region| {
            self.access(slot, offsets, false, (region, nest.size))
                .touched
        };
        nest.regions
            .iter()
            .any(|&region| !touched(region).intersect(&written).is_empty())
    }

    fn reaches_images(&self, loaded: Content, nest: &Nest) -> bool {
        let ghosts = self.schedule.ghosts_of(self.slot_of[&loaded]);
        ghosts.has_images()
            && !nest
                .regions
                .iter()
                .all(|region| ghosts.region().contains(region))
    }
}
