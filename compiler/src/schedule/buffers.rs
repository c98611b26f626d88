//! Gives each content a buffer by liveness, and turns the stages into sweeps.

use rustc_hash::FxHashMap;

use super::access::{self, Access};
use super::body::Scalar;
use super::ghosts::Classes;
use super::renames::{Content, Contents};
use super::stages::{Nest, Output, Stage};
use super::{Buffer, Kernel, PointValue, Schedule, Slot, Sweep, Work};
use crate::program::{Formula, Leaf, Offsets, Program, Statement};
use crate::region::{AXES, Region};

struct Assigner<'a> {
    program: &'a Program,
    contents: &'a Contents,
    classes: Classes,
    schedule: Schedule,
    slot_of: FxHashMap<Content, Slot>,
    /// The last stage that needs each content; past the last stage for what the fields end with.
    last_use: FxHashMap<Content, usize>,
    /// The points of the largest region that is assigned.
    largest_region: f64,
    /// For each class.
    free: Vec<Vec<Slot>>,
}

pub fn assign(program: &Program, contents: &Contents, stages: Vec<Stage>, classes: Classes) -> Schedule {
    let inputs: Vec<_> = stages.iter().map(|stage| stage.inputs(program, contents)).collect();
    let mut last_use = FxHashMap::default();
    for (index, inputs) in inputs.iter().chain([&contents.last]).enumerate() {
        last_use.extend(inputs.iter().map(|&content| (content, index)));
    }
    let buffers = (program.fields.iter().enumerate())
        .map(|(id, field)| Buffer {
            ghosts: classes.of_field[id],
            axes: field.axes(),
            live: last_use.contains_key(&id),
            changes: false,
        })
        .collect();
    let schedule = Schedule {
        grid: program.grid.region(),
        sweeps: Vec::new(),
        kernels: Vec::new(),
        buffers,
        renamed: Vec::new(),
        ghosts: classes.ghosts.clone(),
        margin: classes.margin,
        ring: [false; AXES],
    };
    let slot_of = (0..program.fields.len()).map(|field| (field, field)).collect();
    let computed = stages.iter().filter(|stage| stage.points.is_none()).flat_map(|stage| &stage.outputs);
    let largest_region = computed.map(|output| output.region.volume()).fold(0.0, f64::max);
    let free = vec![Vec::new(); classes.ghosts.len()];
    let mut assigner = Assigner { program, contents, classes, schedule, slot_of, last_use, largest_region, free };

    (0..program.fields.len()).for_each(|field| assigner.release_if_dead(field, 0));
    for (index, (stage, inputs)) in stages.into_iter().zip(inputs).enumerate() {
        let outputs: Vec<_> = stage.outputs.iter().map(|output| output.content).collect();
        match stage.points {
            Some(statement) => assigner.point_stage(index, statement, &stage),
            None => assigner.compute_stage(index, stage, &inputs),
        }
        inputs.into_iter().chain(outputs).for_each(|content| assigner.release_if_dead(content, index + 1));
    }
    assigner.finish()
}

impl Assigner<'_> {
    fn release_if_dead(&mut self, content: Content, next_stage: usize) {
        if self.last_use.get(&content).is_none_or(|&last| last < next_stage)
            && let Some(slot) = self.slot_of.remove(&content)
        {
            self.free[self.schedule.buffers[slot].ghosts].push(slot);
        }
    }

    fn class_of(&self, content: Content) -> usize {
        self.classes.of_content(self.program, self.contents, content)
    }

    fn take_free(&mut self, class: usize) -> Slot {
        self.free[class].pop().unwrap_or_else(|| {
            let axes = std::array::from_fn(|axis| axis >= self.program.grid.first_axis());
            self.schedule.buffers.push(Buffer { ghosts: class, axes, live: false, changes: true });
            self.schedule.buffers.len() - 1
        })
    }

    fn read(&self, slot: Slot, offsets: Offsets, region: &Region) -> Access {
        let ghosts = &self.schedule.ghosts[self.schedule.buffers[slot].ghosts];
        Access::read(slot, offsets, region, &self.schedule.grid, ghosts)
    }

    fn push(&mut self, work: Work, region: Region, every: u64, reads: &[(Slot, Offsets)], writes: &[Slot]) {
        let reads = reads.iter().map(|&(slot, offsets)| self.read(slot, offsets, &region));
        let writes = writes.iter().map(|&slot| Access::pointwise(slot, true, &region, &self.schedule.grid));
        let accesses = access::merged(reads.chain(writes).collect());
        for access in &accesses {
            self.schedule.buffers[access.slot].changes |= access.writes;
            (0..AXES).for_each(|axis| self.schedule.ring[axis] |= access.wraps[axis]);
        }
        self.schedule.sweeps.push(Sweep { work, region, every, accesses });
    }

    fn copy(&mut self, from: Slot, to: Slot, region: Region) {
        self.push(Work::Copy { from, to }, region, 1, &[(from, Offsets::NONE)], &[to]);
    }

    fn point_stage(&mut self, index: usize, statement: usize, stage: &Stage) {
        let (Statement::Inject { set, value, .. } | Statement::Sample { set, value, .. }) =
            self.program.statements[statement]
        else {
            unreachable!("a point stage injects or samples");
        };
        let formula = Formula::extract(&self.program.graph, value);
        let versions =
            formula.leaves().filter_map(|leaf| if let Leaf::Read(version) = leaf { Some(version) } else { None });
        let mut reads: Vec<_> = versions.map(|version| (version, self.slot_of[&self.contents.of(version)])).collect();
        reads.sort_unstable();
        let loads: Vec<_> = reads.iter().map(|&(_, slot)| (slot, Offsets::NONE)).collect();
        let (value, grid) = (PointValue { statement, set, formula, reads }, self.schedule.grid);
        let Some(&Output { content, base: Some(base), .. }) = stage.outputs.first() else {
            return self.push(Work::Sample(value), grid, stage.every, &loads, &[]);
        };
        let mut to = self.slot_of[&base];
        if self.last_use[&base] == index {
            self.slot_of.remove(&base);
        } else {
            let from = std::mem::replace(&mut to, self.take_free(self.class_of(content)));
            self.copy(from, to, grid);
        }
        self.slot_of.insert(content, to);
        self.push(Work::Inject { to, value }, grid, 1, &[loads, vec![(to, Offsets::NONE)]].concat(), &[to]);
    }

    /// Whether `output` may overwrite `content`, which the stage is the last to need.
    fn may_overwrite(&self, stage: &Stage, output: &Output, content: Content) -> bool {
        let is_table = self.program.fields.get(content).is_some_and(|field| field.is_table);
        let is_base = output.base == Some(content);
        let uniform = stage.nests.len() == 1;
        if is_table || self.class_of(content) != self.class_of(output.content) {
            return false;
        }
        // Carrying over the points outside the region must not destroy what the rim or another output needs.
        let keeps_from_it = stage.outputs.iter().any(|other| other.base == Some(content));
        if !is_base && (keeps_from_it || !uniform && output.base.is_some()) {
            return false;
        }
        let written = self.schedule.owners(&output.region);
        let harmless = |nest: &Nest, offsets| {
            let apart =
                |region| self.read(self.slot_of[&content], offsets, region).touched.intersect(&written).is_empty();
            offsets == Offsets::NONE || is_base && nest.regions.iter().all(apart)
        };
        // On the rim the statements run one after the other, so a later one would see the new values.
        let comes_later = |nest: &Nest| nest.body.stores().all(|stored| stored > output.content);
        stage.nests.iter().all(|nest| {
            let mut loads = nest.body.loads().filter(|&(loaded, _)| loaded == content);
            loads.all(|(_, offsets)| harmless(nest, offsets) && !comes_later(nest))
        })
    }

    fn compute_stage(&mut self, index: usize, stage: Stage, inputs: &[Content]) {
        let grid = self.schedule.grid;
        let dies = |content: &Content| self.last_use[content] == index && self.slot_of.contains_key(content);
        let mut dying: Vec<_> = inputs.iter().copied().filter(dies).collect();
        let mut overwritten = Vec::new();
        let mut copies_back = Vec::new();
        for output in &stage.outputs {
            let previous = (output.content.checked_sub(self.program.fields.len()))
                .and_then(|statement| *self.contents.base.get(statement)?);
            let base_dies = output.base.filter(|base| dying.contains(base));
            let is_small = stage.nests.len() == 1 && 2.0 * output.region.volume() < self.largest_region;
            let candidates = previous
                .filter(|own| dying.contains(own))
                .into_iter()
                .chain(dying.iter().copied().filter(|_| !is_small));
            let in_place = { candidates }.find(|&content| self.may_overwrite(&stage, output, content));
            let to = match (in_place, base_dies) {
                (Some(content), _) => self.slot_of[&content],
                // Copying a small region back costs less than carrying over the rest of the grid.
                (None, Some(base)) if is_small => {
                    copies_back.push((*output, self.slot_of[&base]));
                    self.take_free(0)
                }
                _ => self.take_free(self.class_of(output.content)),
            };
            let taken = in_place.or(base_dies.filter(|_| is_small));
            dying.retain(|&content| Some(content) != taken);
            overwritten.extend(taken);
            self.slot_of.insert(output.content, to);
            if let Some(base) = output.base.filter(|&base| taken != Some(base)) {
                let from = self.slot_of[&base];
                for part in grid.without(&output.region) {
                    self.push(Work::Keep { from, to, hole: output.region }, part, 1, &[(from, Offsets::NONE)], &[to]);
                }
            }
        }

        stage.nests.into_iter().for_each(|nest| self.push_nest(nest, stage.every));
        for (output, to) in copies_back {
            let from = self.slot_of.insert(output.content, to).expect("every output has a slot");
            self.copy(from, to, output.region);
            self.free[0].push(from);
        }
        for content in overwritten {
            self.slot_of.remove(&content);
        }
    }

    fn push_nest(&mut self, Nest { label, mut body, regions }: Nest, every: u64) {
        for step in &mut body.steps {
            if let Scalar::Load { buffer, .. } | Scalar::Store { buffer, .. } = step {
                *buffer = self.slot_of[buffer];
            }
        }
        let (loads, stores): (Vec<_>, Vec<_>) = (body.loads().collect(), body.stores().collect());
        for &region in &regions {
            self.push(Work::Compute(self.schedule.kernels.len()), region, every, &loads, &stores);
        }
        let region = regions.iter().fold(Region::EMPTY, |hull, region| hull.hull(region));
        self.schedule.kernels.push(Kernel { label, body, region });
    }

    /// Parts the fields that end up in one buffer, and says where every buffer goes for the next step.
    fn finish(mut self) -> Schedule {
        let mut renamed: Vec<Slot> = self.contents.last.iter().map(|content| self.slot_of[content]).collect();
        for field in 0..renamed.len() {
            let slot = renamed[field];
            let keeper =
                if renamed.get(slot) == Some(&slot) { Some(slot) } else { renamed.iter().position(|&s| s == slot) };
            if keeper != Some(field) {
                renamed[field] = self.take_free(self.classes.of_field[field]);
                self.copy(slot, renamed[field], self.schedule.grid);
            }
        }
        // A spare gets the buffer that was given up for it, which likely has the right edges already.
        let fields = renamed.len();
        for spare in fields..self.schedule.buffers.len() {
            let mut slot = spare;
            while let Some(field) = renamed[..fields].iter().position(|&held| held == slot) {
                slot = field;
            }
            renamed.push(slot);
        }
        for (slot, buffer) in self.schedule.buffers.iter_mut().enumerate() {
            buffer.changes |= renamed[slot] != slot;
        }
        Schedule { renamed, ..self.schedule }
    }
}
