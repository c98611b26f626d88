//! Brings a rank the points of its neighbours that a time block reads.

use cranelift_entity::EntityRef;
use stencilc_compiler::Planned;
use stencilc_compiler::layout::all_wraps;
use stencilc_compiler::plan::ranks::Halos;
use stencilc_compiler::program::FieldId;
use stencilc_compiler::region::{Axis, Point, Region, X, by_axis};
use stencilc_compiler::schedule::{Schedule, Slot};

use super::site::Site;
use crate::cluster::Message;
use crate::storage::{Buffer, BufferId, HOME};

/// One exchange of halos, laid out once and run many times. Only for a site whose grid several ranks share.
pub struct Exchange {
    outgoing: Transfers,
    incoming: Transfers,
    /// Whether the last message each way is from this rank to itself. On a coarse level it may be its own periodic
    /// neighbour.
    is_own_neighbour: bool,
}

/// What goes one way, to or from all neighbours.
#[derive(Default)]
struct Transfers {
    /// For each message, what it carries, in order.
    boxes: Vec<Vec<HaloBox>>,
    messages: Vec<Message>,
}

/// A box of one slot that one rank owns and another needs.
struct HaloBox {
    slot: Slot,
    region: Region,
    /// The copy of the grid in which this rank holds it.
    wraps: Point,
    /// Of its values in all layers.
    bytes: usize,
}

/// Gives the points that a rank needs of a slot. They pass the grid's edge where that wraps round.
type NeededRegion<'a> = &'a dyn Fn(usize, Slot) -> Region;

impl Exchange {
    /// The fields that never change, once a run. They fill all their storage, since the computed tables read them there.
    pub fn of_constants(site: &Site) -> Exchange {
        let slots = &site.compiled().segments[0].schedule.buffers;
        let mut constants = Vec::new();
        for field in site.program().field_ids() {
            if slots[Slot::of_field(field)].is_constant
                && !site.computed_tables.contains(&field)
                && !site.first_buffer(field).is_turned()
            {
                constants.push(field);
            }
        }
        Exchange::of_tables(site, &constants)
    }

    /// Fills all the storage of fields that no statement assigns.
    pub fn of_tables(site: &Site, fields: &[FieldId]) -> Exchange {
        let compiled = site.compiled();
        let slots: Vec<_> = fields.iter().copied().map(Slot::of_field).collect();
        let stored = |rank, slot: Slot| {
            let span = compiled.program.fields[slot.index()].span;
            compiled.shares.held(rank, span).stored
        };
        Exchange::new(site, &compiled.segments[0].schedule, &slots, &stored)
    }

    /// What a time block reads of the fields that change.
    pub fn of_block(site: &Site, planned: &Planned) -> Exchange {
        let schedule = &planned.schedule;
        let read = Halos::of(schedule, planned.plan.time_block).read;
        let mut slots = Vec::new();
        for slot in read.keys() {
            let buffer = &schedule.buffers[slot];
            if !buffer.is_constant && buffer.live && read[slot] != Default::default() {
                slots.push(slot);
            }
        }
        let shares = &site.compiled().shares;
        let wanted = |rank, slot| shares.wanted(rank, schedule, slot, read[slot]);
        Exchange::new(site, schedule, &slots, &wanted)
    }

    fn new(site: &Site, schedule: &Schedule, slots: &[Slot], wanted: NeededRegion) -> Exchange {
        let me = site.compiled().rank;
        let between = |reader, owner| halo_boxes(site, schedule, slots, wanted, reader, owner);
        let others = (0..site.compiled().shares.ranks()).filter(|&rank| rank != me);
        let mut outgoing = Transfers::default();
        let mut incoming = Transfers::default();
        for rank in others.chain([me]) {
            let mut sent = between(rank, me);
            // Wherever the reader puts a box, its owner has it at home.
            for halo_box in &mut sent {
                halo_box.wraps = HOME;
            }
            outgoing.add(rank, sent);
            incoming.add(rank, between(me, rank));
        }
        let last_message = incoming.messages.last();
        Exchange {
            is_own_neighbour: last_message.is_some_and(|message| message.rank == me),
            outgoing,
            incoming,
        }
    }

    /// `buffers` says where each slot is. `meanwhile` runs while the messages are on their way.
    ///
    /// # Safety
    /// Nothing but `meanwhile` uses the site's buffers until this returns.
    pub unsafe fn run(
        &mut self,
        site: &Site,
        buffers: &[Option<BufferId>],
        meanwhile: &mut dyn FnMut(),
    ) {
        let cluster = site.sharers().expect("ranks share the grid");
        self.outgoing.for_each_row(site, buffers, |row, bytes| {
            // SAFETY: the row is in its patch and as long as `bytes`, and the caller keeps writers away.
            unsafe { row.copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) }
        });

        let local = usize::from(self.is_own_neighbour);
        let sends = self.outgoing.messages.len() - local;
        let receives = self.incoming.messages.len() - local;
        let (to_others, to_itself) = self.outgoing.messages.split_at_mut(sends);
        let (from_others, from_itself) = self.incoming.messages.split_at_mut(receives);
        from_itself.swap_with_slice(to_itself);
        cluster.exchange(to_others, from_others, meanwhile);

        self.incoming.for_each_row(site, buffers, |row, bytes| {
            // SAFETY: the row is in its patch and as long as `bytes`, and the caller keeps other threads away.
            unsafe { row.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
        });
        for halo_box in self.incoming.boxes.iter().flatten() {
            let buffer = halo_box.buffer(site, buffers);
            let ghosts = site.ghosts_of(buffer);
            // SAFETY: the box was just written, and whoever may write a point may write its ghost cells.
            unsafe { ghosts.push_layers(buffer, &halo_box.region, halo_box.wraps) };
        }
    }
}

/// What `owner` has of the points that `reader` wants, in the reader's copies of the grid.
fn halo_boxes(
    site: &Site,
    schedule: &Schedule,
    slots: &[Slot],
    wanted: NeededRegion,
    reader: usize,
    owner: usize,
) -> Vec<HaloBox> {
    let shares = &site.compiled().shares;
    let mut boxes = Vec::new();
    for &slot in slots {
        let buffer = &schedule.buffers[slot];
        let span = schedule.ghosts_of(slot).span;
        let readers_part = shares.owned(reader, span);
        let owners_part = shares.owned(owner, span);
        let mut wanted = wanted(reader, slot);
        // Along an axis that the field lacks, the neighbours have nothing that the reader has not.
        for axis in Axis::all().filter(|&axis| !buffer.axes[axis]) {
            wanted.lo[axis] = readers_part.lo[axis];
            wanted.hi[axis] = readers_part.hi[axis];
        }
        for wraps in all_wraps() {
            if reader == owner && wraps == HOME {
                continue;
            }
            let onto_the_grid = by_axis(|axis| -wraps[axis] * span.extent()[axis]);
            let region = wanted.shifted(onto_the_grid).intersect(&owners_part);
            if !region.is_empty() {
                boxes.push(HaloBox {
                    slot,
                    region,
                    wraps,
                    bytes: bytes_of(site, schedule, slot, region),
                });
            }
        }
    }
    boxes
}

fn bytes_of(site: &Site, schedule: &Schedule, slot: Slot, region: Region) -> usize {
    let class = schedule.ghosts_of(slot);
    // Only a constant may be a table, and it stays in its first buffer.
    let elements = match site.storage.buffers.get(BufferId::new(slot.index())) {
        Some(table) if schedule.buffers[slot].is_constant => {
            table.project(region).volume() as usize * table.layers().count()
        }
        _ => region.volume() as usize * class.layers.data_count() * site.point_count(&class.layers),
    };
    elements * class.element.bytes()
}

impl HaloBox {
    fn buffer<'a>(&self, site: &'a Site, buffers: &[Option<BufferId>]) -> &'a Buffer {
        let buffer = buffers[self.slot.index()].expect("a slot that is read is used");
        &site.storage.buffers[buffer]
    }

    fn is_held_by(&self, buffer: &Buffer) -> bool {
        let is_held_along = |axis: Axis| {
            let held = buffer.layout.interval(axis, self.wraps[axis]);
            held.is_some_and(|held| {
                held.lo <= self.region.lo[axis] && self.region.hi[axis] <= held.hi
            })
        };
        Axis::all().all(|axis| !buffer.spec.axes[axis] || is_held_along(axis))
    }
}

impl Transfers {
    /// Adds a message, unless it would be empty.
    fn add(&mut self, rank: usize, boxes: Vec<HaloBox>) {
        let bytes: usize = boxes.iter().map(|halo_box| halo_box.bytes).sum();
        if bytes > 0 {
            self.boxes.push(boxes);
            self.messages.push(Message {
                rank,
                bytes: vec![0; bytes],
            });
        }
    }

    /// Pairs the start of each row in storage with its bytes in a message.
    fn for_each_row(
        &mut self,
        site: &Site,
        buffers: &[Option<BufferId>],
        mut visit: impl FnMut(*mut u8, &mut [u8]),
    ) {
        for (boxes, message) in self.boxes.iter().zip(&mut self.messages) {
            let mut rest = &mut message.bytes[..];
            for halo_box in boxes {
                let buffer = halo_box.buffer(site, buffers);
                assert!(halo_box.is_held_by(buffer), "the layout has every halo");
                let region = buffer.project(halo_box.region);
                let row_bytes = region.extent()[X] as usize * buffer.layout.element.bytes();
                for index in buffer.layers() {
                    let layer = buffer.untyped_layer(halo_box.wraps, index);
                    for start in region.rows() {
                        let bytes = rest
                            .split_off_mut(..row_bytes)
                            .expect("the message has room for its boxes");
                        visit(layer.at(start), bytes);
                    }
                }
            }
        }
    }
}
