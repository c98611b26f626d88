//! Halos between the processes of a cluster, over any transport.

use stencilc_compiler::Compiled;
use stencilc_compiler::layout::{Patch, all_wraps};
use stencilc_compiler::plan::ranks::{Depth, Halos, owned_by};
use stencilc_compiler::program::Real;
use stencilc_compiler::region::{AXES, Point, Region, X};
use stencilc_compiler::schedule::Slot;

use crate::State;
use crate::storage::home_patch;

/// Bytes for another rank, or room for bytes from one.
pub struct Message {
    pub rank: usize,
    pub bytes: Vec<u8>,
}

/// The other processes. Only the thread that runs a state calls this, and all ranks make the same calls in order.
pub trait Cluster: Send + Sync + std::panic::RefUnwindSafe {
    fn rank(&self) -> usize;

    fn size(&self) -> usize;

    /// Sends and receives at most one message for each other rank, and runs `meanwhile` while they are on their way.
    fn exchange(&self, sends: &[Message], receives: &mut [Message], meanwhile: &mut dyn FnMut());

    /// Every rank's words, in the order of the ranks. All give the same number.
    fn gather(&self, words: &[u64]) -> Vec<u64>;

    /// Replaces each word with its bitwise or over all ranks.
    fn merge_bits(&self, words: &mut [u64]);
}

/// Gives every rank the bytes of `root`.
pub fn broadcast(cluster: &dyn Cluster, root: usize, bytes: Vec<u8>) -> Vec<u8> {
    let own = if cluster.rank() == root { bytes } else { Vec::new() };
    let mut length = [own.len() as u64];
    cluster.merge_bits(&mut length);
    let mut words = vec![0; length[0].div_ceil(8) as usize];
    own.iter().enumerate().for_each(|(at, &byte)| words[at / 8] |= u64::from(byte) << (at % 8 * 8));
    cluster.merge_bits(&mut words);
    words.into_iter().flat_map(u64::to_le_bytes).take(length[0] as usize).collect()
}

/// Gives every rank the message of the first that has one. It names that rank, unless that is 0.
pub fn first_failure(cluster: &dyn Cluster, own: Option<String>) -> Option<String> {
    let rank = cluster.gather(&[own.is_some().into()]).iter().position(|&failed| failed == 1)?;
    let bytes = broadcast(cluster, rank, own.unwrap_or_default().into_bytes());
    let message = String::from_utf8_lossy(&bytes);
    Some(if rank == 0 { message.into_owned() } else { format!("{message} (on rank {rank})") })
}

/// A box of one slot that one rank owns and another needs.
struct Part {
    slot: Slot,
    region: Region,
    patch: Patch,
}

/// The parts that go to or come from each neighbour, and the messages that carry them.
#[derive(Default)]
struct Traffic {
    parts: Vec<Vec<Part>>,
    messages: Vec<Message>,
}

pub(crate) struct Exchange<'a> {
    state: &'a State,
    cluster: &'a dyn Cluster,
    outgoing: Traffic,
    incoming: Traffic,
}

impl<'a> Exchange<'a> {
    /// The fields that never change, once a run. They get the deepest halo, which fields over `t` are computed on.
    pub fn of_constants(state: &'a State, cluster: &'a dyn Cluster) -> Exchange<'a> {
        let Compiled { program, schedule, plan, .. } = state.compiled();
        let deepest = Halos::of(schedule, plan.time_block).deepest();
        let constants =
            (0..program.fields.len()).filter(|field| schedule.is_constant(*field) && !state.windows.contains(field));
        Exchange::new(state, cluster, &constants.map(|field| (field, deepest)).collect::<Vec<_>>())
    }

    /// What a time block reads of the fields that change.
    pub fn of_block(state: &'a State, cluster: &'a dyn Cluster) -> Exchange<'a> {
        let Compiled { schedule, plan, .. } = state.compiled();
        let read = Halos::of(schedule, plan.time_block).read.into_iter().enumerate();
        let needed = read.filter(|&(slot, _)| schedule.buffers[slot].changes && schedule.buffers[slot].live);
        Exchange::new(state, cluster, &needed.collect::<Vec<_>>())
    }

    fn new(state: &'a State, cluster: &'a dyn Cluster, halos: &[(Slot, Depth)]) -> Exchange<'a> {
        let Compiled { schedule, plan, layout, .. } = state.compiled();
        // The boxes of `owner` that `reader` needs, each with the copy of the grid that it is in for the reader.
        let boxes = |reader: Region, owner: Region| {
            halos.iter().flat_map(move |&(slot, depth)| {
                let on_own_axes = |depth: Point| {
                    std::array::from_fn(|axis| if schedule.buffers[slot].axes[axis] { depth[axis] } else { 0 })
                };
                let wanted = Depth { below: on_own_axes(depth.below), above: on_own_axes(depth.above) }
                    .around(&reader, schedule);
                let seen_from = move |wraps: Point| {
                    wanted.shifted(std::array::from_fn(|axis| -wraps[axis] * schedule.grid.hi[axis]))
                };
                all_wraps()
                    .map(move |wraps| (slot, seen_from(wraps).intersect(&owner), wraps))
                    .filter(|(_, region, _)| !region.is_empty())
            })
        };
        let mut exchange = Exchange { state, cluster, outgoing: Traffic::default(), incoming: Traffic::default() };
        for rank in (0..plan.ranks()).filter(|&rank| rank != cluster.rank()) {
            let theirs = owned_by(rank, plan.rank_grid, &schedule.grid);
            let sent =
                boxes(theirs, layout.owned).map(|(slot, region, _)| Part { slot, region, patch: home_patch(layout) });
            exchange.outgoing.add(state, rank, sent.collect());
            let stored = |wraps| layout.patch(wraps).expect("the layout has room for every halo");
            let received =
                boxes(layout.owned, theirs).map(|(slot, region, wraps)| Part { slot, region, patch: stored(wraps) });
            exchange.incoming.add(state, rank, received.collect());
        }
        exchange
    }

    /// `buffers` says where each slot is.
    ///
    /// # Safety
    /// Nothing but `meanwhile` uses the state's buffers until this returns.
    pub unsafe fn run<T: Real>(&mut self, buffers: &[usize], meanwhile: &mut dyn FnMut()) {
        let state = self.state;
        // SAFETY: the rows are in their patches, and the message has room for exactly these.
        self.outgoing.for_each_row::<T>(state, buffers, |row, bytes| unsafe {
            bytes.as_mut_ptr().copy_from_nonoverlapping(row, bytes.len())
        });
        self.cluster.exchange(&self.outgoing.messages, &mut self.incoming.messages, meanwhile);
        // SAFETY: as above.
        self.incoming.for_each_row::<T>(state, buffers, |row, bytes| unsafe {
            row.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        });
        for part in self.incoming.parts.iter().flatten() {
            let ghosts = &state.executable.ghosts[state.compiled().schedule.buffers[part.slot].ghosts];
            // SAFETY: the part was just written.
            unsafe { ghosts.push_layers::<T>(&state.storage.buffers[buffers[part.slot]], &part.region, &part.patch) };
        }
    }
}

impl Traffic {
    fn add(&mut self, state: &State, rank: usize, parts: Vec<Part>) {
        let elements = |part: &Part| {
            let buffer = &state.storage.buffers[part.slot];
            buffer.project(part.region).volume() as usize * buffer.layers().count()
        };
        let bytes = parts.iter().map(elements).sum::<usize>() * state.compiled().program.precision.bytes();
        if bytes > 0 {
            self.parts.push(parts);
            self.messages.push(Message { rank, bytes: vec![0; bytes] });
        }
    }

    /// Pairs each row in storage with its bytes in a message.
    fn for_each_row<T: Real>(&mut self, state: &State, buffers: &[usize], mut visit: impl FnMut(*mut u8, &mut [u8])) {
        for (parts, message) in self.parts.iter().zip(&mut self.messages) {
            let mut rest = &mut message.bytes[..];
            for part in parts {
                let buffer = &state.storage.buffers[buffers[part.slot]];
                debug_assert!(
                    (0..AXES).all(|axis| !buffer.spec.axes[axis] || part.region.hi[axis] <= part.patch.region.hi[axis])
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
