//! Brings a rank the points of its neighbours that a time block reads.

use cranelift_entity::EntityRef;
use stencilc_compiler::layout::{Patch, all_wraps};
use stencilc_compiler::plan::ranks::{Depth, Halos, owned_by};
use stencilc_compiler::program::Real;
use stencilc_compiler::region::{AXES, Axis, Point, Region, X, by_axis};
use stencilc_compiler::schedule::Slot;
use stencilc_compiler::{Compiled, Planned};

use crate::cluster::Message;
use crate::site::Site;
use crate::storage::{Buffer, BufferId, home_patch};

/// A box of one slot that one rank owns and another needs.
struct Part {
    slot: Slot,
    region: Region,
    patch: Patch,
    ghosts: usize,
    is_constant: bool,
}

impl Part {
    fn buffer<'a>(&self, site: &'a Site, buffers: &[Option<BufferId>]) -> &'a Buffer {
        &site.storage.buffers[buffers[self.slot.index()].expect("a slot that is read is used")]
    }
}

/// The parts that go to or come from each neighbour, and the messages that carry them.
#[derive(Default)]
struct Traffic {
    parts: Vec<Vec<Part>>,
    messages: Vec<Message>,
}

/// Only for a site whose grid several ranks share.
pub struct Exchange {
    outgoing: Traffic,
    incoming: Traffic,
}

impl Exchange {
    /// The fields that never change, once a run. They get the deepest halo, which fields over `t` are computed on.
    pub fn of_constants(site: &Site) -> Exchange {
        let Compiled { program, segments, .. } = site.compiled();
        let fields = segments[0].schedule.buffers.iter().take(program.fields.len());
        let constants = fields.filter(|(slot, buffer)| buffer.is_constant && !site.windows.contains(&slot.index()));
        let (deepest, ring) = site.compiled().deepest_halo();
        Exchange::new(site, &segments[0], ring, &constants.map(|(slot, _)| (slot, deepest)).collect::<Vec<_>>())
    }

    /// What a time block reads of the fields that change.
    pub fn of_block(site: &Site, planned @ Planned { schedule, plan, .. }: &Planned) -> Exchange {
        let read = Halos::of(schedule, plan.time_block).read.into_iter();
        let needed = read.filter(|&(slot, _)| !schedule.buffers[slot].is_constant && schedule.buffers[slot].live);
        Exchange::new(site, planned, schedule.ring, &needed.collect::<Vec<_>>())
    }

    fn new(
        site: &Site,
        Planned { schedule, plan, .. }: &Planned,
        ring: [bool; AXES],
        halos: &[(Slot, Depth)],
    ) -> Exchange {
        let (layout, cluster) = (&site.compiled().layout, site.sharers().expect("ranks share the grid"));
        // The boxes of `owner` that `reader` needs, each with the copy of the grid that it is in for the reader.
        let boxes = |reader: Region, owner: Region| {
            halos.iter().flat_map(move |&(slot, depth)| {
                let on_own_axes =
                    |depth: Point| by_axis(|axis| if schedule.buffers[slot].axes[axis] { depth[axis] } else { 0 });
                let wanted = Depth { below: on_own_axes(depth.below), above: on_own_axes(depth.above) }.around(
                    &reader,
                    &schedule.grid,
                    ring,
                );
                let seen_from =
                    move |wraps: Point| wanted.shifted(by_axis(|axis| -wraps[axis] * schedule.grid.hi[axis]));
                all_wraps()
                    .map(move |wraps| (slot, seen_from(wraps).intersect(&owner), wraps))
                    .filter(|(_, region, _)| !region.is_empty())
            })
        };
        let part = |slot, region, patch| {
            let buffer = &schedule.buffers[slot];
            Part { slot, region, patch, ghosts: buffer.ghosts, is_constant: buffer.is_constant }
        };
        let mut exchange = Exchange { outgoing: Traffic::default(), incoming: Traffic::default() };
        for rank in (0..plan.ranks()).filter(|&rank| rank != cluster.rank()) {
            let theirs = owned_by(rank, plan.rank_grid, &schedule.grid);
            let sent = boxes(theirs, layout.owned).map(|(slot, region, _)| part(slot, region, home_patch(layout)));
            exchange.outgoing.add(site, rank, sent.collect());
            let stored = |wraps| layout.patch(wraps).expect("the layout has room for every halo");
            let received = boxes(layout.owned, theirs).map(|(slot, region, wraps)| part(slot, region, stored(wraps)));
            exchange.incoming.add(site, rank, received.collect());
        }
        exchange
    }

    /// `buffers` says where each slot is.
    ///
    /// # Safety
    /// Nothing but `meanwhile` uses the site's buffers until this returns.
    pub unsafe fn run<T: Real>(&mut self, site: &Site, buffers: &[Option<BufferId>], meanwhile: &mut dyn FnMut()) {
        let cluster = site.sharers().expect("ranks share the grid");
        // SAFETY: the rows are in their patches, and the message has room for exactly these.
        self.outgoing.for_each_row::<T>(site, buffers, |row, bytes| unsafe {
            bytes.as_mut_ptr().copy_from_nonoverlapping(row, bytes.len())
        });
        cluster.exchange(&self.outgoing.messages, &mut self.incoming.messages, meanwhile);
        // SAFETY: as above.
        self.incoming.for_each_row::<T>(site, buffers, |row, bytes| unsafe {
            row.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        });
        for part in self.incoming.parts.iter().flatten() {
            let ghosts = &site.executable.ghosts[part.ghosts];
            // SAFETY: the part was just written.
            unsafe { ghosts.push_layers::<T>(part.buffer(site, buffers), &part.region, &part.patch) };
        }
    }
}

impl Traffic {
    fn add(&mut self, site: &Site, rank: usize, parts: Vec<Part>) {
        let elements = |part: &Part| {
            // Only a constant may be a table, and it stays in its own buffer.
            let table = site.storage.buffers.get(BufferId::new(part.slot.index())).filter(|_| part.is_constant);
            table.map_or(part.region.volume() as usize, |own| {
                own.project(part.region).volume() as usize * own.layers().count()
            })
        };
        let bytes = parts.iter().map(elements).sum::<usize>() * site.compiled().program.precision.bytes();
        if bytes > 0 {
            self.parts.push(parts);
            self.messages.push(Message { rank, bytes: vec![0; bytes] });
        }
    }

    /// Pairs each row in storage with its bytes in a message.
    fn for_each_row<T: Real>(
        &mut self,
        site: &Site,
        buffers: &[Option<BufferId>],
        mut visit: impl FnMut(*mut u8, &mut [u8]),
    ) {
        for (parts, message) in self.parts.iter().zip(&mut self.messages) {
            let mut rest = &mut message.bytes[..];
            for part in parts {
                let buffer = part.buffer(site, buffers);
                debug_assert!(
                    Axis::all()
                        .all(|axis| !buffer.spec.axes[axis] || part.region.hi[axis] <= part.patch.region.hi[axis])
                );
                let region = buffer.project(part.region);
                for layer in buffer.layers().map(|(step, point)| buffer.layer::<T>(part.patch.shift, step, point)) {
                    for start in region.rows() {
                        let bytes = rest.split_off_mut(..region.extent()[X] as usize * size_of::<T>());
                        visit(layer.at(start).cast(), bytes.expect("the message has room for its parts"));
                    }
                }
            }
        }
    }
}
