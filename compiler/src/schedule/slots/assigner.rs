//! Collects the slots, kernels and sweeps of a schedule, for ordered and unordered segments alike.

use cranelift_entity::PrimaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::classes::Classes;
use super::far_axes::far_axes;
use super::lattices::Lattices;
use crate::program::Layers;
use crate::program::{Direction, FieldId, Offsets};
use crate::region::{AXES, Axis, Region};
use crate::schedule::ir::access::{self, Access, Touched};
use crate::schedule::ir::ghosts::{ClassId, Ghosts};
use crate::schedule::ir::handles::{Slot, SweepId};
use crate::schedule::ir::ring_buffers::{Feed, RingBuffer};
use crate::schedule::ir::sweeps::{Block, Buffer, Kernel, Schedule, Sweep, Work};
use crate::schedule::nests::contents::Content;
use crate::schedule::nests::stages::{LoopNest, NestStage, StagedSegment};
use crate::schedule::policy::Policy;
use crate::schedule::{Evaluation, Outcome};

pub struct Assigner<'a> {
    pub staged: &'a StagedSegment<'a>,
    pub classes: &'a Classes,
    pub policy: &'a Policy,
    lattices: Lattices<'a>,
    /// For each stage, the contents that it needs.
    pub inputs: Vec<Vec<Content>>,
    /// The last stage that needs each content, which is past the last for what outlives the segment. One that nothing
    /// needs is absent.
    pub last_use: FxHashMap<Content, usize>,
    /// Where each content is that is still needed.
    pub slot_of: FxHashMap<Content, Slot>,
    /// For each class, the slots that hold nothing of use.
    free: Vec<Vec<Slot>>,
    pub buffers: PrimaryMap<Slot, Buffer>,
    pub kernels: Vec<Kernel>,
    sweeps: PrimaryMap<SweepId, Sweep>,
}

impl<'a> Assigner<'a> {
    /// Starts with each field in its own slot. The slots of those that nothing needs are free.
    pub fn new(
        staged: &'a StagedSegment<'a>,
        classes: &'a Classes,
        policy: &'a Policy,
    ) -> Assigner<'a> {
        let inputs: Vec<_> = staged.stages.iter().map(NestStage::inputs).collect();
        let mut last_use = FxHashMap::default();
        for (stage, contents) in inputs.iter().enumerate() {
            last_use.extend(contents.iter().map(|&content| (content, stage)));
        }
        last_use.extend(staged.outliving().map(|content| (content, inputs.len())));

        let mut assigner = Assigner {
            staged,
            classes,
            policy,
            lattices: Lattices::of(staged, &inputs),
            inputs,
            last_use,
            slot_of: FxHashMap::default(),
            free: vec![Vec::new(); classes.ghosts.len()],
            buffers: PrimaryMap::new(),
            kernels: Vec::new(),
            sweeps: PrimaryMap::new(),
        };
        for (id, field) in FieldId::enumerate(&staged.segment.fields) {
            let content = Content::at_start(id);
            let live = assigner.last_use.contains_key(&content);
            let slot = assigner.buffers.push(Buffer {
                live,
                outlives: staged.segment.outlives[id],
                is_constant: !classes.is_assigned[id],
                ..Buffer::spare(classes.of_field[id], field.axes())
            });
            if live {
                assigner.slot_of.insert(content, slot);
            } else {
                assigner.release(slot);
            }
        }
        assigner
    }

    pub fn class_of(&self, content: Content) -> ClassId {
        self.classes.of_content(self.staged, content)
    }

    pub fn ghosts_of(&self, slot: Slot) -> &Ghosts {
        &self.classes.ghosts[self.buffers[slot].ghosts]
    }

    /// A slot of the class that holds nothing of use, which is a new one if need be.
    pub fn take_free(&mut self, class: ClassId) -> Slot {
        let axes = if self.classes.ghosts[class].layers.is_off_grid {
            [false; AXES]
        } else {
            self.staged.segment.grid.has_axes()
        };
        self.free[class]
            .pop()
            .unwrap_or_else(|| self.buffers.push(Buffer::spare(class, axes)))
    }

    pub fn release(&mut self, slot: Slot) {
        self.free[self.buffers[slot].ghosts].push(slot);
    }

    pub fn add_ring_buffer(&mut self, ring_buffer: RingBuffer) -> Slot {
        let segment = self.staged.segment;
        self.buffers.push(Buffer {
            ring_buffer: Some(ring_buffer),
            ..Buffer::spare(
                self.classes.of_ring_buffers(segment),
                segment.grid.has_axes(),
            )
        })
    }

    /// Reads and writes the slots that its contents are in now. Gives the kernel's index.
    pub fn add_kernel(
        &mut self,
        nest: &LoopNest,
        feed: Option<Feed>,
        order: &[Direction],
    ) -> usize {
        let regions = nest.regions.iter();
        self.kernels.push(Kernel {
            label: nest.label.clone(),
            body: nest.body.placed(|content| self.slot_of[&content]),
            feed,
            between_records: None,
            region: regions.fold(Region::EMPTY, |hull, region| hull.hull(region)),
            layers: nest.layers,
            order: order.to_vec(),
            ratio: self.lattices.of_span(nest.span).ratio,
        });
        self.kernels.len() - 1
    }

    /// Adds a sweep for each of the regions, which are in the indices of `span`.
    pub fn add_sweeps(
        &mut self,
        work: Work,
        regions: &[Region],
        span: Region,
        layers: Layers,
        every: u64,
    ) {
        let lattice = self.lattices.of_span(span);
        let (loads, stores) = work.loads_and_stores(&self.kernels, &self.buffers);
        for &region in regions {
            let mut accesses = Vec::with_capacity(loads.len() + stores.len());
            for &(slot, offsets) in &loads {
                let mut buffer = self.touched(slot);
                if layers.is_off_grid {
                    // Each rank looks up the points that it owns, so this needs no halo.
                    buffer.axes = [false; AXES];
                }
                accesses.push(Access::of(&buffer, offsets, false, &region, &lattice));
            }
            for &slot in &stores {
                let buffer = self.touched(slot);
                accesses.push(Access::of(&buffer, Offsets::NONE, true, &region, &lattice));
                self.buffers[slot].changes = true;
            }
            if let Work::Evaluate(Evaluation {
                outcome: Outcome::Scattered { to, .. },
                ..
            }) = work
            {
                // It writes only points of its own rank: see `far_axes`.
                let buffer = Touched {
                    axes: [false; AXES],
                    ..self.touched(to)
                };
                accesses.push(Access::of(&buffer, Offsets::NONE, true, &region, &lattice));
                self.buffers[to].changes = true;
            }
            self.sweeps.push(Sweep {
                work: work.clone(),
                region,
                lattice,
                layers,
                every,
                accesses: access::merged(accesses),
            });
        }
    }

    pub fn add_copy(&mut self, from: Slot, to: Slot, region: Region, layers: Layers) {
        let span = self.ghosts_of(to).span;
        self.add_sweeps(Work::Copy { from, to }, &[region], span, layers, 1);
    }

    pub fn copy_all(&mut self, from: Slot, to: Slot) {
        let Ghosts { span, layers, .. } = *self.ghosts_of(to);
        self.add_copy(from, to, span, layers);
    }

    /// Carries over all that lies outside a box, in every layer.
    pub fn keep_beside(&mut self, from: Slot, to: Slot, hole: Region) {
        if hole.is_empty() {
            return self.copy_all(from, to);
        }
        let Ghosts { span, layers, .. } = *self.ghosts_of(to);
        self.add_sweeps(
            Work::Keep { from, to, hole },
            &span.without(&hole),
            span,
            layers,
            1,
        );
    }

    /// The same with zeros.
    pub fn clear_beside(&mut self, to: Slot, hole: &Region) {
        let Ghosts { span, layers, .. } = *self.ghosts_of(to);
        self.add_sweeps(Work::Clear { to }, &span.without(hole), span, layers, 1);
    }

    pub fn sweep_count(&self) -> usize {
        self.sweeps.len()
    }

    /// Whether a nest's loads of a slot, at these offsets, touch any of its points in `region`.
    pub fn loads_meet(
        &self,
        nest: &LoopNest,
        slot: Slot,
        offsets: Offsets,
        region: &Region,
    ) -> bool {
        let buffer = self.touched(slot);
        let lattice = self.lattices.of_span(nest.span);
        let places = buffer.lattice.places(region);
        nest.regions.iter().any(|computed| {
            let read = Access::of(&buffer, offsets, false, computed, &lattice).touched;
            !read.intersect(&places).is_empty()
        })
    }

    fn touched(&self, slot: Slot) -> Touched {
        let ghosts = self.ghosts_of(slot);
        Touched {
            slot,
            axes: self.buffers[slot].axes,
            lattice: self.lattices.of_span(ghosts.span),
            rules: ghosts.rules,
            period: self.lattices.grid.hi,
        }
    }

    /// Ends the pass. `blocks` is empty unless the segment is ordered.
    pub fn finish(mut self, blocks: Vec<Block>) -> Schedule {
        let segment = self.staged.segment;
        let renamed = self.rename();
        for (slot, buffer) in self.buffers.iter_mut() {
            let moves = renamed[slot] != slot;
            buffer.is_used = buffer.live || buffer.changes || moves && segment.passes.repeats;
            buffer.changes |= moves && buffer.is_used;
        }
        let mut wraps = [false; AXES];
        for access in self.sweeps.values().flat_map(|sweep| &sweep.accesses) {
            for axis in Axis::all() {
                wraps[axis] |= access.wraps[axis];
            }
        }
        let buffers_per_kernel = self.buffers_per_kernel();
        let classes = self.classes.ghosts.iter();
        let mut schedule = Schedule {
            kind: segment.kind,
            far_axes: far_axes(segment),
            strategy: self.policy.strategy,
            precision: segment.precision,
            buffers_per_kernel,
            grid: self.lattices.grid,
            ratio: self.lattices.ratio,
            sweeps: self.sweeps,
            blocks,
            kernels: self.kernels,
            buffers: self.buffers,
            renamed,
            ghosts: self.classes.ghosts.clone(),
            lattices: classes
                .map(|class| self.lattices.of_span(class.span))
                .collect(),
            ring: wraps,
            uniforms: segment.uniforms.clone(),
            passes: segment.passes,
        };
        schedule.fit_ring_buffers([i64::MAX; AXES], segment.precision);
        schedule
    }

    /// The permutation that brings each field's last content back into the field's own slot. See `Schedule::renamed`.
    ///
    /// Say that `u` ends in the spare `b1`. Then `b1` becomes `b0`, and the `b0` that `u` gave up becomes the spare. That
    /// buffer is the best spare, since it likely has the right edges already.
    fn rename(&mut self) -> PrimaryMap<Slot, Slot> {
        let becomes = self.separate_fields();
        let mut renamed = PrimaryMap::new();
        for (slot, buffer) in self.buffers.iter() {
            let mut given_up = slot;
            while !buffer.outlives
                && let Some(&next) = becomes.get(&given_up)
            {
                given_up = next;
            }
            renamed.push(given_up);
        }
        for (&slot, &of_field) in &becomes {
            renamed[of_field] = slot;
        }
        renamed
    }

    /// Copies apart the fields that end with the same content. Maps each slot that a field ends in to that field's own.
    fn separate_fields(&mut self) -> FxHashMap<Slot, Slot> {
        let segment = self.staged.segment;
        let mut ends = Vec::new();
        for (field, content) in FieldId::enumerate(&self.staged.contents.at_end) {
            if segment.outlives[field] {
                ends.push((field, self.slot_of[content]));
            }
        }
        // A field that is still in its own slot keeps it.
        ends.sort_by_key(|&(field, slot)| slot != Slot::of_field(field));
        let mut becomes = FxHashMap::default();
        for (field, mut slot) in ends {
            if becomes.contains_key(&slot) {
                let copy = self.take_free(self.classes.of_field[field]);
                self.copy_all(slot, copy);
                slot = copy;
            }
            becomes.insert(slot, Slot::of_field(field));
        }
        becomes
    }

    /// See `Schedule::buffers_per_kernel`.
    fn buffers_per_kernel(&self) -> f64 {
        if self.staged.segment.is_ordered() {
            return 0.0;
        }
        let all_axes = self.staged.segment.grid.has_axes();
        let mut counted = FxHashSet::default();
        let mut stored = 0.0;
        for access in self.sweeps.values().flat_map(|sweep| &sweep.accesses) {
            if self.buffers[access.slot].axes == all_axes && counted.insert(access.slot) {
                let class = self.ghosts_of(access.slot);
                stored += class.span.volume() * class.layers.data_count() as f64;
            }
        }
        let kernels = self.kernels.iter();
        let computed: f64 = kernels
            .map(|kernel| kernel.region.volume() * kernel.layers.data_count() as f64)
            .sum();
        stored / computed.max(1.0)
    }
}
