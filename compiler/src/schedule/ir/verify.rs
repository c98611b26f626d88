//! Checks what the planner, the back ends and the runtime rely on in a schedule:
//!
//! - Renaming permutes the slots, each within its class.
//! - A sweep reads only slots that hold something, within the margin and the ghost cells, and never writes a constant.
//! - Its accesses name every slot that it touches.
//! - It reads no point that it writes, except the one being computed and those of other planes of its block.
//! - In a body, operands come before their users.

use cranelift_entity::SecondaryMap;

use super::access::Access;
use super::body::Scalar;
use super::ghosts::overhang;
use super::handles::Slot;
use super::sweeps::Kernel;
use super::sweeps::{Schedule, Sweep};
use crate::program::Layers;
use crate::program::Offsets;
use crate::region::{Axis, Point, Region};
use crate::verifier::{Verdict, ensure};

impl Schedule {
    pub fn verify(&self) -> Verdict {
        for kernel in &self.kernels {
            self.verify_body(kernel)
                .map_err(|violation| format!("kernel {}: {violation}", kernel.label))?;
        }
        let mut is_filled = SecondaryMap::<Slot, bool>::new();
        // A plane may read what a later sweep of its block wrote on the plane before.
        for (slot, buffer) in self.buffers.iter() {
            is_filled[slot] = buffer.live || self.is_ordered() && buffer.changes;
        }
        self.verify_blocks()?;
        for (id, sweep) in self.sweeps.iter() {
            self.verify_sweep(sweep, &mut is_filled)
                .map_err(|violation| format!("{id}: {violation}"))?;
        }
        self.verify_renaming(&is_filled)
    }

    /// `is_filled` tells which slots hold something after the last sweep.
    fn verify_renaming(&self, is_filled: &SecondaryMap<Slot, bool>) -> Verdict {
        ensure!(
            self.renamed.len() == self.buffers.len(),
            "not every slot is renamed"
        );
        let mut is_taken = SecondaryMap::<Slot, bool>::new();
        for (slot, &from) in self.renamed.iter() {
            let new = &self.buffers[slot];
            let old = &self.buffers[from];
            ensure!(!is_taken[from], "{from} becomes two slots");
            is_taken[from] = true;
            ensure!(
                (new.ghosts, new.axes) == (old.ghosts, old.axes),
                "{from} becomes {slot}, of another class"
            );
            ensure!(!new.outlives || is_filled[from], "{slot} ends up empty");
            ensure!(
                !new.is_constant || !new.outlives || from == slot,
                "the constant {slot} moves"
            );
        }
        Ok(())
    }

    fn verify_body(&self, Kernel { body, layers, .. }: &Kernel) -> Verdict {
        for slot in body.looked_up() {
            ensure!(
                !self.is_ring_buffer(slot) && body.stores().all(|stored| stored != slot),
                "it looks up {slot} while that changes"
            );
        }
        for (index, step) in (0..).zip(&body.steps) {
            let lookup_steps: Vec<u32>;
            let operands = match step {
                Scalar::Lookup { steps, .. } => {
                    lookup_steps = steps.iter().flatten().copied().collect();
                    &lookup_steps
                }
                Scalar::Apply(op, operands) => &operands[..op.arity()],
                Scalar::Store { value, .. } | Scalar::Reduce { value, .. } => {
                    std::slice::from_ref(value)
                }
                &Scalar::Uniform(uniform) => {
                    ensure!(
                        (uniform as usize) < self.uniforms.result_count() + layers.uniform_count(),
                        "there is no uniform {uniform}"
                    );
                    &[]
                }
                Scalar::Constant(_)
                | Scalar::Coordinate { .. }
                | Scalar::Index { .. }
                | Scalar::Load { .. } => &[],
            };
            let has_value = |&operand: &u32| {
                operand < index
                    && !matches!(
                        body.steps[operand as usize],
                        Scalar::Store { .. } | Scalar::Reduce { .. }
                    )
            };
            ensure!(
                operands.iter().all(has_value),
                "step {index} uses what has no value yet"
            );
        }
        Ok(())
    }

    /// Also marks the slots that it fills.
    fn verify_sweep(&self, sweep: &Sweep, is_filled: &mut SecondaryMap<Slot, bool>) -> Verdict {
        ensure!(
            !sweep.region.is_empty() && self.grid.contains(&sweep.owners()),
            "it runs on {}",
            sweep.region
        );
        let (loads, stores) = self.loads_and_stores(sweep);
        for (slot, offsets) in loads {
            ensure!(
                is_filled[slot] && self.buffers[slot].is_used,
                "it reads {slot}, which holds nothing"
            );
            if !sweep.layers.is_off_grid {
                self.verify_load(sweep, slot, offsets, stores.contains(&slot))?;
            }
        }
        for slot in stores {
            self.verify_store(sweep, slot)?;
            is_filled[slot] = true;
        }
        Ok(())
    }

    fn verify_load(
        &self,
        sweep: &Sweep,
        slot: Slot,
        offsets: Offsets,
        is_written: bool,
    ) -> Verdict {
        let ghosts = self.ghosts_of(slot);
        let reach = offsets.reach(&sweep.region);
        ensure!(
            self.is_within(slot, &reach, ghosts.margin),
            "it reads {slot} beyond the margin"
        );
        ensure!(
            ghosts.is_bare() || self.is_within(slot, &reach, ghosts.depth),
            "it reads {slot} beyond its ghosts"
        );
        let buffer = self.touched(slot);
        let touched = Access::of(&buffer, offsets, false, &sweep.region, &sweep.lattice).touched;
        ensure!(
            access_to(sweep, slot, false).is_some_and(|access| access.touched.contains(&touched)),
            "no access covers {slot}"
        );
        let reads_neighbours =
            offsets != Offsets::NONE && !touched.intersect(&sweep.owners()).is_empty();
        // An ordered block may read other planes, which `verify_blocks` tells from neighbours.
        ensure!(
            !(is_written && reads_neighbours) || self.is_ordered(),
            "it overwrites neighbours in {slot}"
        );
        Ok(())
    }

    fn verify_store(&self, sweep: &Sweep, slot: Slot) -> Verdict {
        let buffer = &self.buffers[slot];
        ensure!(
            access_to(sweep, slot, true).is_some() && buffer.changes && buffer.is_used,
            "no access covers {slot}"
        );
        ensure!(
            self.is_within(slot, &sweep.region, self.ghosts_of(slot).margin),
            "it writes {slot} beyond the margin"
        );
        ensure!(
            Layers::whole(sweep.layers.axes()) == Layers::whole(self.ghosts_of(slot).layers.axes()),
            "it writes {slot} in other layers"
        );
        ensure!(
            self.lattice_of(slot).ratio == sweep.lattice.ratio,
            "it writes {slot} at other places"
        );
        ensure!(
            !(buffer.is_constant && buffer.live),
            "it writes the constant {slot}"
        );
        Ok(())
    }

    /// Whether a region passes the edges of a slot by at most `limit`.
    fn is_within(&self, slot: Slot, region: &Region, limit: Point) -> bool {
        let beyond = overhang(region, &self.ghosts_of(slot).span);
        Axis::all().all(|axis| !self.buffers[slot].axes[axis] || beyond[axis] <= limit[axis])
    }
}

fn access_to(sweep: &Sweep, slot: Slot, writes: bool) -> Option<&Access> {
    let mut accesses = sweep.accesses.iter();
    accesses.find(|access| access.slot == slot && access.writes == writes)
}
