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
    /// For each field and then each local, its buffer, or `None` while it is dead.
    holders: Vec<Option<BufferId>>,
    /// For each class, the buffers that hold nothing. The last is given out first.
    free: Vec<Vec<BufferId>>,
    /// For each buffer, its class: the index of its layout and of its ghost cells.
    classes: Vec<usize>,
    /// Where buffers are known to hold the same values, so that a sweep need not carry those over again.
    pub edges: Edges,
}

/// The class of each buffer that the engine needs: one for each field of the state, and then the spares.
pub fn buffer_classes(compiled: &Compiled) -> Vec<usize> {
    let first = &compiled.segments[0].schedule;
    let slots_of_fields = first.buffers.values().take(compiled.program.fields.len());
    let mut classes: Vec<_> = slots_of_fields.map(|slot| slot.ghosts).collect();
    for class in 0..first.ghosts.len() {
        let mut needed = 0;
        for segment in &compiled.segments {
            let slots = segment.schedule.buffers.values();
            let used = slots.filter(|slot| slot.is_used && slot.ghosts == class);
            needed = needed.max(used.count());
        }
        let present = classes.iter().filter(|&&other| other == class).count();
        classes.extend(std::iter::repeat_n(class, needed.saturating_sub(present)));
    }
    classes
}

impl BufferPool {
    /// The first `fields` buffers hold those fields.
    pub fn new(classes: Vec<usize>, fields: usize) -> BufferPool {
        let class_count = classes.iter().max().map_or(0, |last| last + 1);
        let mut free = vec![Vec::new(); class_count];
        for spare in (fields..classes.len()).rev() {
            free[classes[spare]].push(BufferId::new(spare));
        }
        BufferPool {
            holders: (0..fields).map(BufferId::new).map(Some).collect(),
            free,
            edges: Edges::new(classes.len()),
            classes,
        }
    }

    /// Every field of the state has one between steps.
    pub fn holder(&self, field: FieldId) -> BufferId {
        self.holders[field].expect("the field is alive")
    }

    /// Each field and local that is alive, with its buffer.
    pub fn held(&self) -> impl Iterator<Item = (FieldId, BufferId)> {
        FieldId::enumerate(&self.holders).filter_map(|(field, &holder)| Some((field, holder?)))
    }

    pub fn is_free(&self, buffer: BufferId) -> bool {
        self.free[self.classes[buffer.index()]].contains(&buffer)
    }

    fn release(&mut self, buffer: BufferId) {
        self.free[self.classes[buffer.index()]].push(buffer);
    }

    fn take(&mut self, class: usize) -> BufferId {
        self.free[class]
            .pop()
            .expect("there are buffers for the segment that needs the most")
    }

    /// Frees the buffer of a field or a local, if it has one.
    fn end_life(&mut self, field: FieldId) {
        if let Some(buffer) = self.holders[field].take() {
            self.release(buffer);
        }
    }

    /// Adds the buffer of each of a segment's slots to `buffers`, or `None` for a slot that it does not use.
    pub fn lend(&mut self, schedule: &Schedule, buffers: &mut Vec<Option<BufferId>>) {
        if self.holders.len() < schedule.buffers.len() {
            self.holders.resize(schedule.buffers.len(), None);
        }
        // A field may have died where control branched.
        for (slot, usage) in schedule.buffers.iter() {
            if !usage.live {
                self.end_life(FieldId::new(slot.index()));
            }
        }
        for (slot, usage) in schedule.buffers.iter() {
            let buffer = if usage.live {
                Some(self.holder(FieldId::new(slot.index())))
            } else if usage.is_used {
                Some(self.take(usage.ghosts))
            } else {
                None
            };
            buffers.push(buffer);
        }
    }

    /// Takes the buffers back, as the last pass has renamed them. The next `lend` gives out the spares in this order.
    pub fn take_back(&mut self, schedule: &Schedule, buffers: &[Option<BufferId>]) {
        for ((slot, usage), &buffer) in schedule.buffers.iter().zip(buffers).rev() {
            self.holders[slot.index()] = buffer;
            if !usage.outlives {
                self.end_life(FieldId::new(slot.index()));
            }
        }
    }

    /// Ends the lives of the locals. If a step was left half done, gives the fields that were dead some buffer.
    pub fn end_run(&mut self, fields: usize) {
        for local in fields..self.holders.len() {
            self.end_life(FieldId::new(local));
        }
        for field in FieldId::first(fields) {
            if self.holders[field].is_none() {
                self.holders[field] = Some(self.take(self.classes[field]));
            }
        }
    }

    /// Gives a field another buffer of its class, between steps.
    ///
    /// If another field had that buffer, it gets this one's and is returned. The caller must then swap the two
    /// buffers' values, and else copy them.
    pub fn trade(&mut self, field: FieldId, wanted: BufferId) -> Option<FieldId> {
        let given_up = self.holder(field);
        let displaced = self.holders.iter().position(|&held| held == Some(wanted));
        self.holders[field] = Some(wanted);
        if let Some(displaced) = displaced {
            self.holders[displaced] = Some(given_up);
            self.edges.swap(given_up.index(), wanted.index());
        } else {
            for free in &mut self.free[self.classes[given_up.index()]] {
                if *free == wanted {
                    *free = given_up;
                }
            }
            self.edges.copy(given_up.index(), wanted.index());
        }
        displaced.map(FieldId::new)
    }
}
