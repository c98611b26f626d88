//! Which buffer holds which field.
//!
//! A segment borrows buffers for its spare slots, and hands back all but those of the fields that outlive it. So the
//! segments share their spares, and locals share memory when their lives do not overlap.

use cranelift_entity::EntityRef;
use stencilc_compiler::Compiled;
use stencilc_compiler::program::FieldId;
use stencilc_compiler::schedule::{Edges, Schedule};

use crate::storage::BufferId;

#[derive(Clone)]
pub struct BufferPool {
    /// For each field and each local that is alive.
    holders: Vec<Option<BufferId>>,
    /// For each class of ghost cells.
    free: Vec<Vec<BufferId>>,
    classes: Vec<usize>,
    pub edges: Edges,
}

/// The class of each buffer that a run needs: one for each field of the state, and then the spares.
pub fn buffer_classes(
    Compiled {
        program, segments, ..
    }: &Compiled,
) -> Vec<usize> {
    let first = &segments[0].schedule;
    let mut classes: Vec<_> = first
        .buffers
        .values()
        .take(program.fields.len())
        .map(|buffer| buffer.ghosts)
        .collect();
    for class in 0..first.ghosts.len() {
        let used = |schedule: &Schedule| {
            schedule
                .buffers
                .values()
                .filter(|own| own.is_used && own.ghosts == class)
                .count()
        };
        let most = segments
            .iter()
            .map(|segment| used(&segment.schedule))
            .max()
            .unwrap_or(0);
        let present = classes.iter().filter(|&&own| own == class).count();
        classes.extend(std::iter::repeat_n(class, most.saturating_sub(present)));
    }
    classes
}

impl BufferPool {
    /// The first `fields` buffers hold those fields.
    pub fn new(classes: Vec<usize>, fields: usize) -> BufferPool {
        let free = vec![Vec::new(); classes.iter().max().map_or(0, |last| last + 1)];
        let holders = (0..fields)
            .map(|field| Some(BufferId::new(field)))
            .collect();
        let mut buffer_pool = BufferPool {
            holders,
            free,
            edges: Edges::new(classes.len()),
            classes,
        };
        (fields..buffer_pool.classes.len())
            .rev()
            .for_each(|spare| buffer_pool.release(BufferId::new(spare)));
        buffer_pool
    }

    /// Every field of the state has one between steps.
    pub fn holder(&self, field: FieldId) -> BufferId {
        self.holders[field].expect("the field is alive")
    }

    /// Each field and local that is alive, with its buffer.
    pub fn held(&self) -> impl Iterator<Item = (FieldId, BufferId)> {
        self.holders
            .iter()
            .enumerate()
            .filter_map(|(field, &holder)| Some((field, holder?)))
    }

    pub fn class_of(&self, buffer: BufferId) -> usize {
        self.classes[buffer.index()]
    }

    pub fn is_free(&self, buffer: BufferId) -> bool {
        self.free[self.class_of(buffer)].contains(&buffer)
    }

    fn release(&mut self, buffer: BufferId) {
        self.free[self.classes[buffer.index()]].push(buffer);
    }

    fn take(&mut self, class: usize) -> BufferId {
        self.free[class]
            .pop()
            .expect("there are buffers for the segment that needs the most")
    }

    /// Adds the buffer of each slot to `slots`.
    pub fn lend(&mut self, schedule: &Schedule, slots: &mut Vec<Option<BufferId>>) {
        self.holders
            .resize(self.holders.len().max(schedule.buffers.len()), None);
        // A field may have died where control branched.
        for (slot, _) in schedule.buffers.iter().filter(|(_, buffer)| !buffer.live) {
            self.holders[slot.index()]
                .take()
                .into_iter()
                .for_each(|buffer| self.release(buffer));
        }
        for (slot, buffer) in schedule.buffers.iter() {
            let held = buffer.live.then(|| self.holder(slot.index()));
            slots.push(held.or_else(|| buffer.is_used.then(|| self.take(buffer.ghosts))));
        }
    }

    /// Takes the buffers back, as the last pass has renamed them. The next `lend` gives out the spares in this order.
    pub fn take_back(&mut self, schedule: &Schedule, slots: &[Option<BufferId>]) {
        for ((slot, buffer), &held) in schedule.buffers.iter().zip(slots).rev() {
            self.holders[slot.index()] = held.filter(|_| buffer.outlives);
            held.filter(|_| !buffer.outlives)
                .into_iter()
                .for_each(|held| self.release(held));
        }
    }

    /// Ends the lives of the locals. If a step was left half done, gives the fields that were dead some buffer.
    pub fn end_run(&mut self, fields: usize) {
        for local in fields..self.holders.len() {
            self.holders[local]
                .take()
                .into_iter()
                .for_each(|buffer| self.release(buffer));
        }
        for field in 0..fields {
            self.holders[field] =
                self.holders[field].or_else(|| Some(self.take(self.classes[field])));
        }
    }

    /// Gives a field another buffer of its class, between steps. Tells which field had it, and gets this one's instead.
    pub fn trade(&mut self, field: FieldId, wanted: BufferId) -> Option<FieldId> {
        let (own, squatter) = (
            self.holder(field),
            self.holders.iter().position(|&held| held == Some(wanted)),
        );
        self.holders[field] = Some(wanted);
        match squatter {
            Some(squatter) => {
                self.holders[squatter] = Some(own);
                self.edges.swap(own.index(), wanted.index());
            }
            None => {
                self.free[self.classes[own.index()]]
                    .iter_mut()
                    .filter(|free| **free == wanted)
                    .for_each(|free| *free = own);
                self.edges.copy(own.index(), wanted.index());
            }
        }
        squatter
    }
}
