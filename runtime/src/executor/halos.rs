//! Brings a rank the points of its neighbours that a time block reads.

use cranelift_entity::EntityRef;
use stencilc_compiler::layout::all_wraps;
use stencilc_compiler::plan::ranks::Halos;
use stencilc_compiler::program::{FieldId, Real};
use stencilc_compiler::region::{Axis, Point, Region, X, by_axis};
use stencilc_compiler::schedule::{Schedule, Slot};
use stencilc_compiler::{Compiled, Planned};

use crate::cluster::Message;
use crate::executor::site::Site;
use crate::storage::{Buffer, BufferId, HOME};

/// A box of one slot that one rank owns and another needs.
struct Part {
    slot: Slot,
    region: Region,
    /// The copy of the grid that it is in.
    wraps: Point,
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
    /// Whether the last message of each is the rank's own. On a coarse level it may be its own periodic neighbour.
    has_own: bool,
}

impl Exchange {
    /// The fields that never change, once a run. They fill all their storage, which fields over `t` are computed on.
    pub fn of_constants(site: &Site) -> Exchange {
        let Compiled {
            program, segments, ..
        } = site.compiled();
        let is_constant = |&field: &FieldId| {
            segments[0].schedule.buffers[Slot::of_field(field)].is_constant
                && !site.computed_tables.contains(&field)
                && !site.storage.buffers[BufferId::new(field)].is_turned()
        };
        Exchange::of_tables(
            site,
            &(0..program.fields.len())
                .filter(is_constant)
                .collect::<Vec<_>>(),
        )
    }

    /// Fills all the storage of fields that no statement assigns.
    pub fn of_tables(site: &Site, fields: &[FieldId]) -> Exchange {
        let Compiled {
            program,
            segments,
            shares,
            ..
        } = site.compiled();
        let stored = |rank, slot: Slot| shares.held(rank, program.fields[slot.index()].size).stored;
        Exchange::new(
            site,
            &segments[0].schedule,
            &fields
                .iter()
                .copied()
                .map(Slot::of_field)
                .collect::<Vec<_>>(),
            stored,
        )
    }

    /// What a time block reads of the fields that change.
    pub fn of_block(site: &Site, Planned { schedule, plan, .. }: &Planned) -> Exchange {
        let read = Halos::of(schedule, plan.time_block).read;
        let is_needed = |&slot: &Slot| {
            !schedule.buffers[slot].is_constant
                && schedule.buffers[slot].live
                && read[slot] != Default::default()
        };
        let wanted = |rank, slot| {
            site.compiled()
                .shares
                .wanted(rank, schedule, slot, read[slot])
        };
        Exchange::new(
            site,
            schedule,
            &read.keys().filter(is_needed).collect::<Vec<_>>(),
            wanted,
        )
    }

    /// `wanted` gives the points that a rank needs of a slot.
    fn new(
        site: &Site,
        schedule: &Schedule,
        slots: &[Slot],
        wanted: impl Fn(usize, Slot) -> Region,
    ) -> Exchange {
        let (shares, me) = (&site.compiled().shares, site.compiled().rank);
        // What `owner` has of that, in the reader's copies of the grid.
        let between = |reader: usize, owner: usize| {
            let mut parts = Vec::new();
            for &slot in slots {
                let (buffer, size) = (&schedule.buffers[slot], schedule.ghosts_of(slot).size);
                let (mut wanted, own) = (wanted(reader, slot), shares.owned(reader, size));
                for axis in Axis::all().filter(|&axis| !buffer.axes[axis]) {
                    (wanted.lo[axis], wanted.hi[axis]) = (own.lo[axis], own.hi[axis]);
                }
                let owned = shares.owned(owner, size);
                for wraps in all_wraps().filter(|&wraps| reader != owner || wraps != HOME) {
                    let region = wanted
                        .shifted(by_axis(|axis| -wraps[axis] * size[axis]))
                        .intersect(&owned);
                    parts.extend((!region.is_empty()).then_some(Part {
                        slot,
                        region,
                        wraps,
                        is_constant: buffer.is_constant,
                    }));
                }
            }
            parts
        };
        let (mut outgoing, mut incoming) = (Traffic::default(), Traffic::default());
        for rank in (0..shares.ranks()).filter(|&rank| rank != me).chain([me]) {
            outgoing.add(
                site,
                rank,
                between(rank, me)
                    .into_iter()
                    .map(|part| Part {
                        wraps: HOME,
                        ..part
                    })
                    .collect(),
            );
            incoming.add(site, rank, between(me, rank));
        }
        Exchange {
            has_own: incoming
                .messages
                .last()
                .is_some_and(|message| message.rank == me),
            outgoing,
            incoming,
        }
    }

    /// `buffers` says where each slot is.
    ///
    /// # Safety
    /// Nothing but `meanwhile` uses the site's buffers until this returns.
    pub unsafe fn run<T: Real>(
        &mut self,
        site: &Site,
        buffers: &[Option<BufferId>],
        meanwhile: &mut dyn FnMut(),
    ) {
        let cluster = site.sharers().expect("ranks share the grid");
        // SAFETY: the rows are in their patches, and the message has room for exactly these.
        self.outgoing
            .for_each_row::<T>(site, buffers, |row, bytes| unsafe {
                bytes
                    .as_mut_ptr()
                    .copy_from_nonoverlapping(row, bytes.len())
            });
        let [(sent, kept), (received, own)] =
            [&mut self.outgoing.messages, &mut self.incoming.messages].map(|messages| {
                let others = messages.len() - usize::from(self.has_own);
                messages.split_at_mut(others)
            });
        own.swap_with_slice(kept);
        cluster.exchange(sent, received, meanwhile);
        // SAFETY: as above.
        self.incoming
            .for_each_row::<T>(site, buffers, |row, bytes| unsafe {
                row.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
            });
        for part in self.incoming.parts.iter().flatten() {
            let buffer = part.buffer(site, buffers);
            // SAFETY: the part was just written.
            unsafe {
                site.executable.ghosts[buffer.spec.class].push_layers::<T>(
                    buffer,
                    &part.region,
                    part.wraps,
                )
            };
        }
    }
}

impl Traffic {
    fn add(&mut self, site: &Site, rank: usize, parts: Vec<Part>) {
        let elements = |part: &Part| {
            // Only a constant may be a table, and it stays in its own buffer.
            let table = site
                .storage
                .buffers
                .get(BufferId::new(part.slot.index()))
                .filter(|_| part.is_constant);
            table.map_or(part.region.volume() as usize, |own| {
                own.project(part.region).volume() as usize * own.layers().count()
            })
        };
        let bytes =
            parts.iter().map(elements).sum::<usize>() * site.compiled().program.precision.bytes();
        if bytes > 0 {
            self.parts.push(parts);
            self.messages.push(Message {
                rank,
                bytes: vec![0; bytes],
            });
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
                let is_held = |axis: Axis| {
                    let held = buffer.layout.segment(axis, part.wraps[axis]);
                    held.is_some_and(|held| {
                        held.lo <= part.region.lo[axis] && part.region.hi[axis] <= held.hi
                    })
                };
                assert!(
                    Axis::all().all(|axis| !buffer.spec.axes[axis] || is_held(axis)),
                    "the layout has every halo"
                );
                let region = buffer.project(part.region);
                for layer in buffer
                    .layers()
                    .map(|(step, point)| buffer.layer::<T>(part.wraps, step, point))
                {
                    for start in region.rows() {
                        let bytes =
                            rest.split_off_mut(..region.extent()[X] as usize * size_of::<T>());
                        visit(
                            layer.at(start).cast(),
                            bytes.expect("the message has room for its parts"),
                        );
                    }
                }
            }
        }
    }
}
