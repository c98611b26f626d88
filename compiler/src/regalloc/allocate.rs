//! Register allocation for straight-line vector code.
//!
//! A load makes no instruction of its own: the value is simply "at" its address until something needs it, so it can
//! be folded into its user, kept for the next one, or dropped and read again. When registers run out, the value whose
//! next use is furthest away goes (Belady's rule). For Cranelift's targets the result is an estimate of what
//! Cranelift's own allocator does.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::program::{Op, Precision};
use crate::target::Features;
use crate::vector::{Address, Instruction, LaneOrder, MAX_OPERANDS, RowCode, ValueId, VectorOp};

/// Registers that are never pinned: the most that one instruction needs.
const LEAST_FREE: usize = 5;
const NEVER: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    Register(u8),
    Element(Address),
    Spill(u32),
    /// The same eight bytes over and over.
    Constant(u64),
    LaneNumbers {
        as_integers: bool,
    },
    Order(LaneOrder),
    Inside,
    Accumulator(usize),
}

impl Location {
    pub fn is_memory(self) -> bool {
        !matches!(self, Location::Register(_))
    }
}

#[derive(Clone, Copy, Debug)]
pub enum MachineOp {
    /// At least one side is a register.
    Move { to: Location, from: Location },
    /// At most one operand is in memory, where the instruction allows it, but any that only a rare path uses may be. An FMA's
    /// `to` is one of its operands.
    Compute {
        kind: VectorOp,
        precision: Precision,
        to: u8,
        operands: [Location; MAX_OPERANDS],
    },
}

#[derive(Clone, Debug)]
pub struct Allocation {
    pub setup: Vec<MachineOp>,
    pub main: Vec<MachineOp>,
    pub edge: Vec<MachineOp>,
    /// Registers that hold one value all along a row, and where each is loaded from.
    pub pinned: Vec<(u8, Location)>,
    pub spill_slots: u32,
}

pub fn is_fma(kind: VectorOp) -> bool {
    matches!(
        kind,
        VectorOp::Apply(Op::MulAdd | Op::MulSub | Op::NegMulAdd)
    )
}

fn commutes(kind: VectorOp) -> bool {
    use Op::*;
    matches!(
        kind,
        VectorOp::Apply(Add | Mul | And | Or | Xor | Equal | NotEqual | IntAdd | IntMul)
    )
}

/// The operands that the instruction can take from memory, one at a time.
fn foldable(kind: VectorOp) -> &'static [usize] {
    match kind {
        _ if commutes(kind) => &[1, 0],
        VectorOp::Apply(Op::Sqrt | Op::Floor) => &[0],
        VectorOp::Apply(Op::ShiftLeft(_) | Op::ShiftRight(_) | Op::Patch(_)) => &[],
        VectorOp::Apply(_) | VectorOp::Align(_) | VectorOp::Blend(_) | VectorOp::Permute => &[1],
        _ => &[],
    }
}

fn home_of(instruction: &Instruction) -> Option<Location> {
    match instruction.kind {
        VectorOp::Constant(bits) if instruction.precision == Precision::F32 => {
            Some(Location::Constant(bits << 32 | bits))
        }
        VectorOp::Constant(bits) => Some(Location::Constant(bits)),
        VectorOp::LaneNumbers { as_integers } => Some(Location::LaneNumbers { as_integers }),
        VectorOp::Order(order) => Some(Location::Order(order)),
        VectorOp::Inside => Some(Location::Inside),
        VectorOp::Carried(accumulator) => Some(Location::Accumulator(accumulator)),
        VectorOp::Load(address) => Some(Location::Element(address)),
        _ => None,
    }
}

pub fn allocate(code: &RowCode) -> Allocation {
    let target = *code.features();
    let registers = target.vector_registers;
    // What the setup computes for the loops waits in the first spill slots.
    let mut homes: Vec<_> = code.instructions.iter().map(home_of).collect();
    let mut in_setup = vec![false; homes.len()];
    code.setup
        .iter()
        .for_each(|&value| in_setup[value as usize] = true);
    let mut reserved = 0;
    for &operand in code
        .main
        .iter()
        .chain(&code.edge)
        .flat_map(|&value| code.at(value).operands())
    {
        if in_setup[operand as usize] && homes[operand as usize].is_none() {
            homes[operand as usize] = Some(Location::Spill(reserved));
            reserved += 1;
        }
    }

    let residents = residents(code, &homes, &in_setup);
    let pins = |count: usize| -> Vec<(u8, Location)> {
        residents
            .iter()
            .take(count)
            .enumerate()
            .map(|(index, &place)| ((registers - 1 - index) as u8, place))
            .collect()
    };
    let run = |values: &[ValueId], pinned: &[(u8, Location)]| {
        Allocator::new(code, &homes, target, pinned, reserved).run(values)
    };

    // A pinned constant saves loads, and takes a register that might have saved more.
    let most = residents.len().min(registers - LEAST_FREE);
    let mut counts = if most <= registers / 6 {
        vec![most]
    } else {
        vec![most, most * 2 / 3, most / 3]
    };
    counts.dedup();
    let trials = counts
        .into_iter()
        .map(pins)
        .map(|pinned| (run(&code.main, &pinned), pinned));
    let ((main, main_slots), pinned) = trials
        .min_by_key(|((steps, _), _)| weight(steps))
        .expect("there is a trial");
    let (edge, edge_slots) = run(&code.edge, &pinned);
    let unpinned = Features {
        vector_registers: registers - pinned.len(),
        ..target
    };
    let mut setup = Allocator::new(code, &homes, unpinned, &[], reserved);
    setup.exports = true;
    let (setup, setup_slots) = setup.run(&code.setup);
    Allocation {
        setup,
        main,
        edge,
        pinned,
        spill_slots: main_slots.max(edge_slots).max(setup_slots),
    }
}

/// What could stay in a register all along a row, with what gains most first.
fn residents(code: &RowCode, homes: &[Option<Location>], in_setup: &[bool]) -> Vec<Location> {
    // For each place: whether a turn waits for it to be written, its uses, and the first value there.
    let mut gains: FxHashMap<Location, (bool, usize, Reverse<ValueId>)> = FxHashMap::default();
    for instruction in code.main.iter().map(|&value| code.at(value)) {
        for &operand in instruction.operands() {
            let stays =
                in_setup[operand as usize] || matches!(code.at(operand).kind, VectorOp::Carried(_));
            if let (true, Some(home)) = (stays, homes[operand as usize]) {
                gains.entry(home).or_insert((false, 0, Reverse(operand))).1 += 1;
            }
        }
        if let VectorOp::Carry(accumulator) = instruction.kind {
            gains
                .entry(Location::Accumulator(accumulator))
                .and_modify(|gain| gain.0 = true);
        }
    }
    let mut places: Vec<_> = gains.keys().copied().collect();
    places.sort_unstable_by_key(|place| Reverse(gains[place]));
    places
}

fn weight(steps: &[MachineOp]) -> usize {
    let memory = |step: &MachineOp| match step {
        MachineOp::Move { to, from } => {
            2 * usize::from(to.is_memory()) + usize::from(from.is_memory())
        }
        MachineOp::Compute { kind, operands, .. } => operands[..kind.usual_arity()]
            .iter()
            .filter(|place| place.is_memory())
            .count(),
    };
    steps.len() + 4 * steps.iter().map(memory).sum::<usize>()
}

struct Allocator<'a> {
    code: &'a RowCode,
    target: Features,
    /// The value in each register that is not pinned.
    held: Vec<Option<ValueId>>,
    pinned: &'a [(u8, Location)],
    register: Vec<Option<u8>>,
    home: Vec<Option<Location>>,
    next_use: Vec<u32>,
    position: u32,
    /// Whether computed values that have a home must be put there.
    exports: bool,
    reserved_slots: u32,
    spill_slots: u32,
    free_slots: Vec<u32>,
    steps: Vec<MachineOp>,
}

impl<'a> Allocator<'a> {
    fn new(
        code: &'a RowCode,
        homes: &[Option<Location>],
        target: Features,
        pinned: &'a [(u8, Location)],
        reserved: u32,
    ) -> Self {
        let pin = |home: &Option<Location>| {
            pinned
                .iter()
                .find(|(_, place)| Some(*place) == *home)
                .map(|&(register, _)| register)
        };
        Allocator {
            code,
            target,
            held: vec![None; target.vector_registers - pinned.len()],
            pinned,
            register: homes.iter().map(pin).collect(),
            home: homes.to_vec(),
            next_use: vec![NEVER; homes.len()],
            position: 0,
            exports: false,
            reserved_slots: reserved,
            spill_slots: reserved,
            free_slots: Vec::new(),
            steps: Vec::new(),
        }
    }

    fn run(mut self, values: &[ValueId]) -> (Vec<MachineOp>, u32) {
        let mut following = vec![[NEVER; MAX_OPERANDS]; values.len()];
        let mut loads = FxHashMap::default();
        for (position, &value) in values.iter().enumerate().rev() {
            let instruction = self.code.at(value);
            for (index, &operand) in instruction.operands().iter().enumerate() {
                following[position][index] = self.next_use[operand as usize];
            }
            instruction
                .operands()
                .iter()
                .for_each(|&operand| self.next_use[operand as usize] = position as u32);
            if let VectorOp::Load(address) = instruction.kind {
                loads.insert(address, value);
            }
        }
        for (position, &value) in values.iter().enumerate() {
            let instruction = self.code.at(value);
            if home_of(instruction).is_some() {
                continue;
            }
            self.position = position as u32;
            let operands = instruction.operands();
            for (&operand, &next) in operands.iter().zip(&following[position]) {
                self.next_use[operand as usize] = next;
            }
            if let Some(&old) = instruction
                .kind
                .stored_at()
                .and_then(|address| loads.get(&address))
                && self.next_use[old as usize] != NEVER
            {
                self.fetch(old, operands);
                if let Some(Location::Element(_)) = self.home[old as usize] {
                    self.home[old as usize] = None;
                }
            }
            match instruction.kind {
                VectorOp::Carry(accumulator) => self.carry(accumulator, operands[0]),
                kind if is_fma(kind) => self.fused(value, kind, operands),
                kind => self.plain(value, kind, operands),
            }
            if let (true, Some(to), Some(from)) = (
                self.exports,
                self.home[value as usize],
                self.register[value as usize],
            ) {
                self.steps.push(MachineOp::Move {
                    to,
                    from: Location::Register(from),
                });
            }
            self.release_if_dead(value);
        }
        (self.steps, self.spill_slots)
    }

    fn place(&self, value: ValueId) -> Location {
        self.register[value as usize]
            .map(Location::Register)
            .or(self.home[value as usize])
            .expect("a live value is somewhere")
    }

    fn in_memory(&self, value: ValueId) -> bool {
        self.register[value as usize].is_none()
    }

    fn can_be_dropped(&self, value: ValueId) -> bool {
        self.home[value as usize]
            .is_some_and(|home| self.target.repeats_loads || !matches!(home, Location::Element(_)))
    }

    /// How cheaply a value gives up its register. One that needs no spill goes sooner.
    fn dispensability(&self, value: ValueId) -> u64 {
        let distance = u64::from(self.next_use[value as usize] - self.position);
        if self.can_be_dropped(value) {
            8 * distance
        } else {
            distance
        }
    }

    /// The register that is cheapest to take, and what holds it.
    fn victim(&self, keep: &[ValueId]) -> (u8, Option<ValueId>) {
        let free = self
            .held
            .iter()
            .position(Option::is_none)
            .map(|register| (register as u8, None));
        free.unwrap_or_else(|| {
            let candidates = self
                .held
                .iter()
                .flatten()
                .filter(|value| !keep.contains(value));
            let value = *candidates
                .max_by_key(|&&value| self.dispensability(value))
                .expect("an instruction leaves a register");
            (
                self.register[value as usize].expect("it is held"),
                Some(value),
            )
        })
    }

    fn take_register(&mut self, value: ValueId, keep: &[ValueId]) -> u8 {
        let (register, evicted) = self.victim(keep);
        if let Some(evicted) = evicted {
            self.register[evicted as usize] = None;
            if !self.can_be_dropped(evicted) {
                let slot = self.free_slots.pop().unwrap_or(self.spill_slots);
                self.spill_slots = self.spill_slots.max(slot + 1);
                self.home[evicted as usize] = Some(Location::Spill(slot));
                self.steps.push(MachineOp::Move {
                    to: Location::Spill(slot),
                    from: Location::Register(register),
                });
            }
        }
        self.occupy(register, value);
        register
    }

    fn occupy(&mut self, register: u8, value: ValueId) {
        self.held[register as usize] = Some(value);
        self.register[value as usize] = Some(register);
    }

    fn fetch(&mut self, value: ValueId, keep: &[ValueId]) {
        if self.in_memory(value) {
            let from = self.place(value);
            let to = Location::Register(self.take_register(value, keep));
            self.steps.push(MachineOp::Move { to, from });
        }
    }

    /// Leaves an operand in memory, unless a register would save reading it again.
    fn fold_or_fetch(&mut self, value: ValueId, keep: &[ValueId]) {
        if self.in_memory(value) && self.next_use[value as usize] != NEVER {
            let is_cheaper = |other: ValueId| {
                self.can_be_dropped(other)
                    && self.dispensability(other) > self.dispensability(value)
            };
            if !self.can_be_dropped(value) || self.victim(keep).1.is_none_or(is_cheaper) {
                self.fetch(value, keep);
            }
        }
    }

    fn release_if_dead(&mut self, value: ValueId) {
        if self.next_use[value as usize] != NEVER {
            return;
        }
        if let Some(held) =
            self.register[value as usize].and_then(|register| self.held.get_mut(register as usize))
        {
            (*held, self.register[value as usize]) = (None, None);
        }
        if let Some(Location::Spill(slot)) = self.home[value as usize]
            && slot >= self.reserved_slots
        {
            self.free_slots.push(slot);
            self.home[value as usize] = None;
        }
    }

    /// Brings all but one of the operands at `indices` into registers. That one is among `may_fold`.
    fn prepare(
        &mut self,
        operands: &[ValueId],
        indices: impl Iterator<Item = usize>,
        may_fold: &[usize],
    ) {
        let may_fold = if self.target.folds_loads {
            may_fold
        } else {
            &[]
        };
        let candidates = may_fold
            .iter()
            .rev()
            .copied()
            .filter(|&index| self.in_memory(operands[index]));
        let folded = candidates.max_by_key(|&index| self.next_use[operands[index] as usize]);
        indices
            .filter(|&index| Some(index) != folded)
            .for_each(|index| self.fetch(operands[index], operands));
        folded
            .into_iter()
            .for_each(|index| self.fold_or_fetch(operands[index], operands));
    }

    fn places(&self, operands: &[ValueId]) -> [Location; MAX_OPERANDS] {
        std::array::from_fn(|index| {
            operands
                .get(index)
                .map_or(Location::Register(0), |&operand| self.place(operand))
        })
    }

    fn plain(&mut self, value: ValueId, kind: VectorOp, operands: &[ValueId]) {
        self.prepare(operands, 0..kind.usual_arity(), foldable(kind));
        let mut places = self.places(operands);
        if commutes(kind) && places[0].is_memory() {
            places.swap(0, 1);
        }
        operands
            .iter()
            .for_each(|&operand| self.release_if_dead(operand));
        // A spill here must not reuse the slot of an operand that is read after it.
        let freed = std::mem::take(&mut self.free_slots);
        let to = if kind.has_result() {
            self.take_register(value, &[])
        } else {
            0
        };
        self.free_slots = freed;
        self.steps.push(MachineOp::Compute {
            kind,
            precision: self.code.at(value).precision,
            to,
            operands: places,
        });
    }

    /// An FMA overwrites one operand: one that dies here if possible, else a fresh copy.
    fn fused(&mut self, value: ValueId, kind: VectorOp, operands: &[ValueId]) {
        let owns_register = |operand: ValueId| {
            self.register[operand as usize].is_some_and(|r| (r as usize) < self.held.len())
        };
        let dies = |index: &usize| self.next_use[operands[*index] as usize] == NEVER;
        let order = [2, 0, 1].into_iter();
        let dying = order
            .clone()
            .filter(dies)
            .find(|&index| owns_register(operands[index]));
        let unloaded = order.filter(|&index| self.in_memory(operands[index]));
        let tied = dying
            .or(unloaded.max_by_key(|&index| self.next_use[operands[index] as usize]))
            .unwrap_or(2);

        let others = [(tied + 1) % 3, (tied + 2) % 3];
        self.prepare(operands, others.into_iter(), &others);
        let mut places = self.places(operands);
        let to = match places[tied] {
            Location::Register(register) if dying.is_some() => register,
            from => {
                let register = self.take_register(value, operands);
                self.steps.push(MachineOp::Move {
                    to: Location::Register(register),
                    from,
                });
                register
            }
        };
        places[tied] = Location::Register(to);
        operands
            .iter()
            .for_each(|&operand| self.release_if_dead(operand));
        self.occupy(to, value);
        self.steps.push(MachineOp::Compute {
            kind,
            precision: self.code.at(value).precision,
            to,
            operands: places,
        });
    }

    fn carry(&mut self, accumulator: usize, value: ValueId) {
        self.fetch(value, &[]);
        let home = Location::Accumulator(accumulator);
        let to = self
            .pinned
            .iter()
            .find(|(_, place)| *place == home)
            .map_or(home, |&(register, _)| Location::Register(register));
        let (from, dies) = (self.place(value), self.next_use[value as usize] == NEVER);
        match (to, self.steps.last_mut()) {
            // The instruction that made the value can write the accumulator itself.
            (Location::Register(pinned), Some(MachineOp::Compute { kind, to, .. }))
                if dies && commutes(*kind) && from == Location::Register(*to) =>
            {
                *to = pinned
            }
            _ => self.steps.push(MachineOp::Move { to, from }),
        }
        self.release_if_dead(value);
    }
}
