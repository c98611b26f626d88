//! Allocates registers for one straight sequence, in one pass.
//!
//! A load makes no instruction of its own: the value is simply at its *home* in memory until something needs it. So it
//! can be *folded* into its user as an operand in memory, kept in a register for the next one, or dropped and read
//! again. When registers run out, the value whose next use is furthest away goes (Belady's rule).

use rustc_hash::FxHashMap;

use super::machine_op::{Location, MachineOp, Pinned, is_fma};
use crate::program::Op;
use crate::target::Features;
use crate::vector::{Address, MAX_OPERANDS, RowCode, ValueId, VectorOp};

/// The next use of a value that has none.
const NEVER: u32 = u32::MAX;
/// A value that can be dropped without a spill counts as so many times further from its next use.
const DROPPING_BIAS: u64 = 8;

/// Where values are when a sequence starts.
pub struct Homes {
    /// `None` for a value that has no place in memory unless it is spilled.
    pub of_value: Vec<Option<Location>>,
    /// The first so many spill slots hold results of the setup, and are never freed.
    pub reserved_slots: u32,
}

pub struct Allocated {
    pub ops: Vec<MachineOp>,
    /// With the reserved ones.
    pub spill_slots: u32,
}

/// Allocates the inner loop, its lead-in or the row end.
pub fn allocate_turn(
    code: &RowCode,
    values: &[ValueId],
    homes: &Homes,
    pinned: &[Pinned],
) -> Allocated {
    let registers = code.vector_registers() - pinned.len();
    SequenceAllocator::new(code, homes, registers, pinned).run(values)
}

/// The setup leaves the pinned registers alone, and stores its results at their homes.
pub fn allocate_setup(code: &RowCode, homes: &Homes, pinned_count: usize) -> Allocated {
    let registers = code.vector_registers() - pinned_count;
    let mut allocator = SequenceAllocator::new(code, homes, registers, &[]);
    allocator.stores_results = true;
    allocator.run(&code.setup)
}

fn commutes(kind: VectorOp) -> bool {
    matches!(kind, VectorOp::Apply(op) if op.arity() == 2 && op.commutes())
}

/// The operands that an x86 instruction can take from memory, one at a time. Of equals, the first is taken.
fn foldable(kind: VectorOp) -> &'static [usize] {
    match kind {
        _ if commutes(kind) => &[1, 0],
        VectorOp::Apply(Op::Sqrt | Op::Floor) => &[0],
        VectorOp::Apply(Op::ShiftLeft(_) | Op::ShiftRight(_) | Op::Patch(_)) => &[],
        VectorOp::Apply(_) | VectorOp::Align(_) | VectorOp::Blend(_) | VectorOp::Permute => &[1],
        VectorOp::PickOrNan(_) => &[1],
        VectorOp::PermuteTwo => &[2],
        VectorOp::CompareAndSelect(_) => &[2, 1],
        _ => &[],
    }
}

fn register_pinned_to(home: Location, pinned: &[Pinned]) -> Option<u8> {
    let pin = pinned.iter().find(|pin| pin.home == home)?;
    Some(pin.register)
}

struct SequenceAllocator<'a> {
    code: &'a RowCode,
    features: &'static Features,
    pinned: &'a [Pinned],
    /// Whether each result that has a home is stored there at once.
    stores_results: bool,

    /// For each register below the pinned ones, the value in it.
    held: Vec<Option<ValueId>>,
    /// For each value, the register that it is in.
    register: Vec<Option<u8>>,
    /// For each value, a place in memory that holds it, whether or not a register does too.
    home: Vec<Option<Location>>,
    /// For each value, the position of its next user after the present instruction, or [`NEVER`].
    next_use: Vec<u32>,
    /// Of the present instruction in the sequence.
    position: u32,

    /// See [`Homes::reserved_slots`].
    reserved_slots: u32,
    /// The spill slots that have ever been used.
    spill_slots: u32,
    /// Those of them that hold nothing now.
    free_slots: Vec<u32>,
    ops: Vec<MachineOp>,
}

impl<'a> SequenceAllocator<'a> {
    fn new(code: &'a RowCode, homes: &Homes, free_registers: usize, pinned: &'a [Pinned]) -> Self {
        let register = homes
            .of_value
            .iter()
            .map(|&home| register_pinned_to(home?, pinned));
        SequenceAllocator {
            code,
            features: code.features(),
            pinned,
            stores_results: false,
            held: vec![None; free_registers],
            register: register.collect(),
            home: homes.of_value.clone(),
            next_use: vec![NEVER; homes.of_value.len()],
            position: 0,
            reserved_slots: homes.reserved_slots,
            spill_slots: homes.reserved_slots,
            free_slots: Vec::new(),
            ops: Vec::new(),
        }
    }

    fn run(mut self, values: &[ValueId]) -> Allocated {
        let later_uses = self.find_uses(values);
        let loads = self.loads_by_address(values);
        for (position, &value) in values.iter().enumerate() {
            let instruction = self.code.at(value);
            if Location::home_of(instruction).is_some() {
                continue;
            }
            self.position = position as u32;
            let operands = instruction.operands();
            for (&operand, &next) in operands.iter().zip(&later_uses[position]) {
                self.next_use[operand as usize] = next;
            }
            if let Some(address) = instruction.kind.stored_at()
                && let Some(&old) = loads.get(&address)
            {
                self.save_from_overwriting(old, operands);
            }
            match instruction.kind {
                VectorOp::Carry(accumulator) => self.carry(accumulator, operands[0]),
                kind if is_fma(kind) => self.fma(value, operands),
                _ => self.plain(value, operands),
            }
            if self.stores_results
                && let Some(to) = self.home[value as usize]
                && let Some(register) = self.register[value as usize]
            {
                let from = Location::Register(register);
                self.ops.push(MachineOp::Move { to, from });
            }
            self.release_if_dead(value);
        }
        Allocated {
            ops: self.ops,
            spill_slots: self.spill_slots,
        }
    }

    /// For each position, where each of its operands is used next. This leaves each value's first use in `next_use`.
    fn find_uses(&mut self, values: &[ValueId]) -> Vec<[u32; MAX_OPERANDS]> {
        let mut later_uses = vec![[NEVER; MAX_OPERANDS]; values.len()];
        for (position, &value) in values.iter().enumerate().rev() {
            let operands = self.code.at(value).operands();
            // Two loops, since a value may be an operand twice.
            for (index, &operand) in operands.iter().enumerate() {
                later_uses[position][index] = self.next_use[operand as usize];
            }
            for &operand in operands {
                self.next_use[operand as usize] = position as u32;
            }
        }
        later_uses
    }

    fn loads_by_address(&self, values: &[ValueId]) -> FxHashMap<Address, ValueId> {
        let mut loads = FxHashMap::default();
        for &value in values {
            if let Some(address) = self.code.at(value).kind.loaded_from() {
                loads.entry(address).or_insert(value);
            }
        }
        loads
    }

    /// A store is about to replace the loaded value `old` in its buffer.
    fn save_from_overwriting(&mut self, old: ValueId, keep: &[ValueId]) {
        if self.is_dead(old) {
            return;
        }
        self.fetch(old, keep);
        if let Some(Location::Element(_)) = self.home[old as usize] {
            self.home[old as usize] = None;
        }
    }

    fn plain(&mut self, value: ValueId, operands: &[ValueId]) {
        let kind = self.code.at(value).kind;
        self.prepare(operands, 0..kind.usual_arity(), foldable(kind));
        let mut locations = self.locations(operands);
        if commutes(kind) && locations[0].is_memory() {
            locations.swap(0, 1);
        }
        for &operand in operands {
            self.release_if_dead(operand);
        }
        // A spill that makes room for the result comes before this instruction, so it must not take a slot that an
        // operand has just given up.
        let free_slots = std::mem::take(&mut self.free_slots);
        let to = if kind.has_result() {
            self.take_register(value, &[])
        } else {
            0
        };
        self.free_slots = free_slots;
        self.push_compute(value, to, locations);
    }

    /// An FMA overwrites one operand, the *tied* one. That dies here if possible, and is otherwise a fresh copy.
    fn fma(&mut self, value: ValueId, operands: &[ValueId]) {
        // The addend first.
        const PREFERENCE: [usize; 3] = [2, 0, 1];
        let dying = PREFERENCE.into_iter().find(|&index| {
            self.is_dead(operands[index]) && self.has_unpinned_register(operands[index])
        });
        // The load of an operand that is in memory serves as its copy.
        let unloaded = self.latest_in_memory(operands, PREFERENCE.into_iter());
        let tied = dying.or(unloaded).unwrap_or(2);

        let others = [(tied + 1) % 3, (tied + 2) % 3];
        self.prepare(operands, others.into_iter(), &others);
        let mut locations = self.locations(operands);
        let to = match locations[tied] {
            Location::Register(register) if dying.is_some() => register,
            from => {
                let register = self.take_register(value, operands);
                let to = Location::Register(register);
                self.ops.push(MachineOp::Move { to, from });
                register
            }
        };
        locations[tied] = Location::Register(to);
        for &operand in operands {
            self.release_if_dead(operand);
        }
        self.occupy(to, value);
        self.push_compute(value, to, locations);
    }

    fn carry(&mut self, accumulator: usize, value: ValueId) {
        self.fetch(value, &[]);
        let from = self.location(value);
        let home = Location::Accumulator(accumulator);
        let pinned_register = register_pinned_to(home, self.pinned);
        if self.is_dead(value)
            && let Some(register) = pinned_register
            && let Some(MachineOp::Compute { kind, to, .. }) = self.ops.last_mut()
            && commutes(*kind)
            && from == Location::Register(*to)
        {
            // The instruction that made the value can write the accumulator itself.
            *to = register;
        } else {
            let to = pinned_register.map_or(home, Location::Register);
            self.ops.push(MachineOp::Move { to, from });
        }
        self.release_if_dead(value);
    }

    fn push_compute(&mut self, value: ValueId, to: u8, operands: [Location; MAX_OPERANDS]) {
        let instruction = self.code.at(value);
        self.ops.push(MachineOp::Compute {
            kind: instruction.kind,
            precision: instruction.precision,
            to,
            operands,
        });
    }

    /// Brings the operands at `indices` into registers, but for one among `foldable` that may stay in memory.
    fn prepare(
        &mut self,
        operands: &[ValueId],
        indices: impl Iterator<Item = usize>,
        foldable: &[usize],
    ) {
        let folded = if self.features.folds_loads {
            // Narrow elements have to be widened first.
            let can_fold = |&index: &usize| match self.home[operands[index] as usize] {
                Some(Location::Element(address)) => !self.code.is_narrow(address),
                _ => true,
            };
            self.latest_in_memory(operands, foldable.iter().rev().copied().filter(can_fold))
        } else {
            None
        };
        for index in indices {
            if Some(index) != folded {
                self.fetch(operands[index], operands);
            }
        }
        if let Some(index) = folded {
            self.fold_or_fetch(operands[index], operands);
        }
    }

    /// Of the operands at `indices` that are in memory, the one that is needed again last. Of equals, the last.
    fn latest_in_memory(
        &self,
        operands: &[ValueId],
        indices: impl Iterator<Item = usize>,
    ) -> Option<usize> {
        indices
            .filter(|&index| self.is_in_memory(operands[index]))
            .max_by_key(|&index| self.next_use[operands[index] as usize])
    }

    /// Brings a value into a register, which none of `keep` gives up.
    fn fetch(&mut self, value: ValueId, keep: &[ValueId]) {
        if self.is_in_memory(value) {
            let from = self.location(value);
            let to = Location::Register(self.take_register(value, keep));
            self.ops.push(MachineOp::Move { to, from });
        }
    }

    /// Leaves an operand in memory, unless a register would save reading it again.
    fn fold_or_fetch(&mut self, value: ValueId, keep: &[ValueId]) {
        if !self.is_in_memory(value) || self.is_dead(value) {
            return;
        }
        if !self.can_be_dropped(value) || self.deserves_a_register(value, keep) {
            self.fetch(value, keep);
        }
    }

    /// Whether a register is free, or holds something that needs it less and costs no spill.
    fn deserves_a_register(&self, value: ValueId, keep: &[ValueId]) -> bool {
        match self.held[self.cheapest_register(keep) as usize] {
            None => true,
            Some(other) => {
                self.can_be_dropped(other)
                    && self.dispensability(other) > self.dispensability(value)
            }
        }
    }

    fn take_register(&mut self, value: ValueId, keep: &[ValueId]) -> u8 {
        let register = self.cheapest_register(keep);
        if let Some(evicted) = self.held[register as usize] {
            self.register[evicted as usize] = None;
            if !self.can_be_dropped(evicted) {
                self.spill(evicted, register);
            }
        }
        self.occupy(register, value);
        register
    }

    /// A free one, or else that of the most dispensable value outside `keep`.
    fn cheapest_register(&self, keep: &[ValueId]) -> u8 {
        if let Some(free) = self.held.iter().position(Option::is_none) {
            return free as u8;
        }
        let candidates = self
            .held
            .iter()
            .flatten()
            .filter(|value| !keep.contains(value));
        let victim = *candidates
            .max_by_key(|&&value| self.dispensability(value))
            .expect("an instruction leaves a register");
        self.register[victim as usize].expect("it is held")
    }

    fn spill(&mut self, value: ValueId, register: u8) {
        let slot = self.free_slots.pop().unwrap_or(self.spill_slots);
        self.spill_slots = self.spill_slots.max(slot + 1);
        self.home[value as usize] = Some(Location::Spill(slot));
        self.ops.push(MachineOp::Move {
            to: Location::Spill(slot),
            from: Location::Register(register),
        });
    }

    fn occupy(&mut self, register: u8, value: ValueId) {
        self.held[register as usize] = Some(value);
        self.register[value as usize] = Some(register);
    }

    fn release_if_dead(&mut self, value: ValueId) {
        if !self.is_dead(value) {
            return;
        }
        if self.has_unpinned_register(value)
            && let Some(register) = self.register[value as usize].take()
        {
            self.held[register as usize] = None;
        }
        if let Some(Location::Spill(slot)) = self.home[value as usize]
            && slot >= self.reserved_slots
        {
            self.free_slots.push(slot);
            self.home[value as usize] = None;
        }
    }

    fn location(&self, value: ValueId) -> Location {
        match self.register[value as usize] {
            Some(register) => Location::Register(register),
            None => self.home[value as usize].expect("a live value is somewhere"),
        }
    }

    /// Register 0 past the last operand.
    fn locations(&self, operands: &[ValueId]) -> [Location; MAX_OPERANDS] {
        let mut locations = [Location::Register(0); MAX_OPERANDS];
        for (location, &operand) in locations.iter_mut().zip(operands) {
            *location = self.location(operand);
        }
        locations
    }

    /// Whether nothing after the present instruction uses it.
    fn is_dead(&self, value: ValueId) -> bool {
        self.next_use[value as usize] == NEVER
    }

    fn is_in_memory(&self, value: ValueId) -> bool {
        self.register[value as usize].is_none()
    }

    fn has_unpinned_register(&self, value: ValueId) -> bool {
        self.register[value as usize]
            .is_some_and(|register| usize::from(register) < self.held.len())
    }

    /// Whether it can give up its register without a spill.
    fn can_be_dropped(&self, value: ValueId) -> bool {
        match self.home[value as usize] {
            None => false,
            Some(Location::Element(_)) => self.features.repeats_loads,
            Some(_) => true,
        }
    }

    /// How readily a value gives up its register.
    fn dispensability(&self, value: ValueId) -> u64 {
        let distance = u64::from(self.next_use[value as usize] - self.position);
        if self.can_be_dropped(value) {
            DROPPING_BIAS * distance
        } else {
            distance
        }
    }
}
