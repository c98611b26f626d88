//! Keeps what the forward program puts on the tape.
//!
//! All layers of a stretch are listed, but some may not fit on the stack. When the backward program comes to one of
//! those, the stretch is *replayed* for a *portion* of the layers: that one, and as many before it as fit.

use std::ops::{ControlFlow, Range};

use stencilc_compiler::adjoint::{AdjointLinks, LoopReels};
use stencilc_compiler::program::FieldId;

use super::loop_checkpoints::{LoopCheckpoint, LoopCheckpointer, portions_before_checkpoint};
use super::stack::{StackSize, TapeStack};
use crate::error::Error;
use crate::executor::tape::{PausedStep, TapeKeeper};
use crate::storage::Buffer;

/// Loop checkpoints leave at least this part of their memory to the tape.
const PORTION_SHARE: f64 = 0.25;

#[derive(Clone, Copy, PartialEq)]
pub enum RecorderMode {
    Off,
    /// Keeps the numbers, and the layers that fit.
    On,
    /// The same until a layer does not fit. From there on it only measures.
    Trying,
    /// Writes a portion of the layers of the same steps again.
    Replaying,
}

pub struct TapeLayer {
    /// The table of the forward program that writes it.
    pub table: FieldId,
    /// `None` while it is not on the stack.
    pub address: Option<*mut u8>,
    pub step: u64,
    /// What the budget counts for the layers up to this one, and with it.
    bytes_so_far: f64,
}

/// A run of a loop that ended before it had changed anything.
#[derive(Clone, Copy)]
pub struct IdleLoop {
    /// Its position among the feedback loops of the links.
    pub feedback_loop: usize,
    pub step: u64,
}

/// The layers that a replay writes.
#[derive(Default)]
struct Portion {
    /// It ends before this layer, and begins as early as fits.
    end: usize,
    /// What loop checkpoints must leave for it.
    least_bytes: f64,
    /// No layer from this one on will be read again. Loop checkpoints are spread over all before it.
    horizon: usize,
    /// The position of the loop checkpoint from which it is replayed. `None` stands for the start of the stretch.
    checkpoint: Option<usize>,
    /// Whether the run is yet to go to that.
    must_resume: bool,
}

pub struct TapeRecorder {
    pub stack: TapeStack,
    /// Those of the stretch, in the order of the run.
    pub layers: Vec<TapeLayer>,
    /// For each reel, the numbers that the stretch has kept and that are not yet recalled.
    pub reels: Vec<Vec<f64>>,
    /// Whether some layer of the stretch did not fit.
    pub has_overflowed: bool,
    /// The most that a step has written, as the budget counts.
    pub largest_step_bytes: f64,
    /// The number of layers of the stretch that the run has passed.
    pub next_layer: usize,
    /// Whether it has ended a replay in the middle of a step, because the portion is written.
    pub has_stopped: bool,
    mode: RecorderMode,
    /// For each field, the size of a layer of it.
    sizes: Vec<StackSize>,
    /// The step that wrote the last layer, and all that it has written so far.
    step: u64,
    step_bytes: f64,
    /// No other layer has an address.
    resident: Range<usize>,
    portion: Portion,
    loop_checkpointer: LoopCheckpointer,
    /// In the order of the run. They lie on the stack below the portion.
    loop_checkpoints: Vec<LoopCheckpoint>,
    idle_loops: IdleLoopFinder,
}

impl TapeRecorder {
    pub fn new(
        stack: TapeStack,
        sizes: Vec<StackSize>,
        loop_checkpointer: LoopCheckpointer,
        links: &AdjointLinks,
    ) -> TapeRecorder {
        let feedback_loops = links.feedback_loops.iter();
        TapeRecorder {
            stack,
            layers: Vec::new(),
            reels: vec![Vec::new(); links.reels.len()],
            has_overflowed: false,
            largest_step_bytes: 0.0,
            next_layer: 0,
            has_stopped: false,
            mode: RecorderMode::Off,
            sizes,
            step: 0,
            step_bytes: 0.0,
            resident: 0..0,
            portion: Portion::default(),
            loop_checkpointer,
            loop_checkpoints: Vec::new(),
            idle_loops: IdleLoopFinder {
                reels: feedback_loops
                    .map(|feedback_loop| feedback_loop.reels)
                    .collect(),
                passes: 0.0,
                first: None,
            },
        }
    }

    /// The first one.
    pub fn idle_loop(&self) -> Option<IdleLoop> {
        self.idle_loops.first
    }

    /// Must come before each run of the forward program.
    pub fn begin(&mut self, mode: RecorderMode) {
        self.mode = mode;
        self.step_bytes = 0.0;
        self.has_stopped = false;
        self.next_layer = match self.replay_checkpoint() {
            Some(checkpoint) if mode == RecorderMode::Replaying => checkpoint.next_layer,
            _ => 0,
        };
        if self.is_recording() {
            self.layers.clear();
            self.loop_checkpoints.clear();
            self.portion = Portion::default();
            for reel in &mut self.reels {
                reel.clear();
            }
            self.has_overflowed = false;
            self.resident = 0..0;
        }
    }

    fn is_recording(&self) -> bool {
        matches!(self.mode, RecorderMode::On | RecorderMode::Trying)
    }

    /// Frees all layers, and chooses a portion with the `wanted` one. It reaches up to `last_unread` if that is near,
    /// since a pass reads its layers in any order. The stack is free from `floor` up. Gives the portion's last layer.
    pub fn prepare_replay(&mut self, floor: StackSize, wanted: usize, last_unread: usize) -> usize {
        for layer in &mut self.layers[self.resident.clone()] {
            layer.address = None;
        }
        self.resident = 0..0;
        self.stack.top = floor;
        let least_bytes = f64::max(
            PORTION_SHARE * self.stack.free(),
            self.bytes(wanted..wanted + 1),
        );
        let last = if self.bytes(wanted..last_unread + 1) <= least_bytes {
            last_unread
        } else {
            wanted
        };
        // Drop the loop checkpoints that the backward run has passed, or that leave too little room.
        while let Some(checkpoint) = self.loop_checkpoints.last() {
            self.stack.top = checkpoint.top;
            if checkpoint.next_layer <= last_unread
                && self.bytes(wanted..last + 1) <= self.stack.free()
            {
                break;
            }
            self.loop_checkpoints.pop();
            self.stack.top = floor;
        }
        // A block reads its own layers before those of the loops in it, so the last checkpoint may be too late.
        let is_early_enough = |checkpoint: &LoopCheckpoint| checkpoint.next_layer <= wanted;
        self.portion = Portion {
            end: last + 1,
            least_bytes,
            horizon: last_unread + 1,
            checkpoint: self.loop_checkpoints.iter().rposition(is_early_enough),
            must_resume: true,
        };
        last
    }

    /// That from which the portion is replayed, unless it is from the start of the stretch.
    pub fn replay_checkpoint(&self) -> Option<&LoopCheckpoint> {
        Some(&self.loop_checkpoints[self.portion.checkpoint?])
    }

    /// What the budget counts for some layers.
    fn bytes(&self, layers: Range<usize>) -> f64 {
        let before = |layer: usize| match layer {
            0 => 0.0,
            _ => self.layers[layer - 1].bytes_so_far,
        };
        before(layers.end) - before(layers.start)
    }

    fn is_loop_checkpoint_due(&self, checkpoint_bytes: f64) -> bool {
        let Portion {
            least_bytes,
            horizon,
            ..
        } = self.portion;
        let spare = ((self.stack.free() - least_bytes) / checkpoint_bytes.max(1.0)).floor();
        let previous = self
            .loop_checkpoints
            .last()
            .map_or(0, |last| last.next_layer);
        let has_portion_begun = !self.resident.is_empty();
        if spare < 1.0
            || self.next_layer <= previous
            || has_portion_begun
            || self.bytes(self.next_layer..horizon) <= self.stack.free()
        {
            return false;
        }
        let portions = (self.bytes(previous..horizon) / least_bytes).ceil();
        self.bytes(previous..self.next_layer)
            >= least_bytes * portions_before_checkpoint(portions, spare)
    }

    fn record_layer(&mut self, table: FieldId, step: u64) -> Option<*mut u8> {
        let size = self.sizes[table];
        let address = self.stack.push(size);
        self.layers.push(TapeLayer {
            table,
            address,
            step,
            bytes_so_far: self.bytes(0..self.layers.len()) + size.counted,
        });
        self.resident = 0..self.layers.len();
        self.has_overflowed |= address.is_none();
        if self.has_overflowed && self.mode == RecorderMode::Trying {
            self.mode = RecorderMode::Off;
        }
        address
    }

    /// A layer is kept only if all from it to the end of the portion fit.
    fn replay_layer(&mut self, layer: usize, table: FieldId) -> Option<*mut u8> {
        if layer >= self.portion.end || self.bytes(layer..self.portion.end) > self.stack.free() {
            return None;
        }
        if self.resident.is_empty() {
            self.resident.start = layer;
        }
        self.resident.end = layer + 1;
        self.layers[layer].address = self.stack.push(self.sizes[table]);
        self.layers[layer].address
    }
}

// SAFETY: each layer is a part of the stack with the table's size, and is given out once.
unsafe impl TapeKeeper for TapeRecorder {
    fn turn(&mut self, table: FieldId, _: &Buffer, step: u64) -> Result<Option<*mut u8>, Error> {
        if step != self.step {
            self.step = step;
            self.step_bytes = 0.0;
        }
        self.step_bytes += self.sizes[table].counted;
        self.largest_step_bytes = self.largest_step_bytes.max(self.step_bytes);
        let layer = self.next_layer;
        self.next_layer += 1;
        Ok(match self.mode {
            RecorderMode::Off => None,
            RecorderMode::On | RecorderMode::Trying => self.record_layer(table, step),
            RecorderMode::Replaying => self.replay_layer(layer, table),
        })
    }

    fn keep(&mut self, reel: usize, step: u64, numbers: &[f64]) {
        if self.is_recording() {
            self.reels[reel].extend(numbers);
        }
        if let [number] = *numbers {
            self.idle_loops.note(reel, step, number);
        }
    }

    fn recall(&mut self, _: usize, _: u64) -> f64 {
        unreachable!("a forward program recalls nothing")
    }

    /// In a replay, a loop checkpoint may be due before any pass.
    fn allows_time_blocks(&self) -> bool {
        self.mode != RecorderMode::Replaying
    }

    fn before_step(&mut self, paused: PausedStep) -> Option<usize> {
        if self.mode != RecorderMode::Replaying || !std::mem::take(&mut self.portion.must_resume) {
            return None;
        }
        Some(self.replay_checkpoint()?.restore(paused))
    }

    fn before_pass(&mut self, paused: PausedStep, statement: usize) -> ControlFlow<()> {
        if self.mode != RecorderMode::Replaying {
            return ControlFlow::Continue(());
        }
        if self.next_layer >= self.portion.end {
            self.has_stopped = true;
            return ControlFlow::Break(());
        }
        if self.is_loop_checkpoint_due(self.loop_checkpointer.bytes(&paused)) {
            let checkpoint =
                self.loop_checkpointer
                    .store(&paused, statement, self.next_layer, &mut self.stack);
            self.loop_checkpoints.push(checkpoint);
        }
        ControlFlow::Continue(())
    }
}

/// Watches the numbers that the feedback loops put on the tape.
struct IdleLoopFinder {
    /// For each feedback loop.
    reels: Vec<Option<LoopReels>>,
    /// The passes of the loop that ended last. Its exit is kept right after them.
    passes: f64,
    first: Option<IdleLoop>,
}

impl IdleLoopFinder {
    fn note(&mut self, reel: usize, step: u64, number: f64) {
        for (feedback_loop, reels) in self.reels.iter().enumerate() {
            let Some(reels) = reels else { continue };
            if reel == reels.passes {
                self.passes = number;
            } else if reel == reels.exit && self.passes == 1.0 && number < reels.first_update as f64
            {
                self.first.get_or_insert(IdleLoop {
                    feedback_loop,
                    step,
                });
            }
        }
    }
}
