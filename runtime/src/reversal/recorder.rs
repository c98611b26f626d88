//! Keeps what the forward program puts on the tape.

use stencilc_compiler::program::FieldId;

use super::stack::{Size, Stack};
use crate::error::Error;
use crate::storage::Buffer;
use crate::tape::Keeper;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Off,
    /// Keeps the numbers, and the layers that fit.
    On,
    /// The same until a layer does not fit. From there on it only measures.
    Trying,
    /// Writes again the layers of the same steps, of which it has been told where to put which.
    Again,
}

pub struct Layer {
    pub table: FieldId,
    pub place: Option<*mut u8>,
}

pub struct Recorder {
    pub stack: Stack,
    pub mode: Mode,
    /// For each field, its size if it is a table of the tape.
    pub sizes: Vec<Size>,
    pub layers: Vec<Layer>,
    pub reels: Vec<Vec<f64>>,
    /// Whether some layer did not fit.
    pub is_short: bool,
    /// The most that a step has written, as the budget counts.
    pub largest_step: f64,
    /// The present step, and what it has written.
    step: (u64, f64),
    /// In `Mode::Again`, the layers so far.
    turns: usize,
}

impl Recorder {
    pub fn new(stack: Stack, sizes: Vec<Size>, reels: usize) -> Recorder {
        let (layers, reels) = (Vec::new(), vec![Vec::new(); reels]);
        Recorder {
            stack,
            mode: Mode::Off,
            sizes,
            layers,
            reels,
            is_short: false,
            largest_step: 0.0,
            step: (0, 0.0),
            turns: 0,
        }
    }

    pub fn begin(&mut self, mode: Mode) {
        (self.mode, self.turns, self.step.1) = (mode, 0, 0.0);
        if matches!(mode, Mode::On | Mode::Trying) {
            self.layers.clear();
            self.reels.iter_mut().for_each(Vec::clear);
            self.is_short = false;
        }
    }

    /// Takes the places of all layers, and gives them to as many as fit, from the one at `last` downwards.
    pub fn make_room(&mut self, above: Size, last: usize) {
        self.stack.top = above;
        self.layers.iter_mut().for_each(|layer| layer.place = None);
        for layer in self.layers[..=last].iter_mut().rev() {
            let Some(place) = self.stack.push(self.sizes[layer.table]) else {
                break;
            };
            layer.place = Some(place);
        }
    }
}

// SAFETY: each layer is a part of the stack with the table's size, and is given out once.
unsafe impl Keeper for Recorder {
    fn turn(&mut self, table: FieldId, _: &Buffer, step: u64) -> Result<Option<*mut u8>, Error> {
        self.step = (
            step,
            self.sizes[table].counted
                + if self.step.0 == step {
                    self.step.1
                } else {
                    0.0
                },
        );
        self.largest_step = self.largest_step.max(self.step.1);
        self.turns += 1;
        Ok(match self.mode {
            Mode::Off => None,
            Mode::Again => self.layers[self.turns - 1].place,
            Mode::On | Mode::Trying => {
                let place = self.stack.push(self.sizes[table]);
                self.layers.push(Layer { table, place });
                self.is_short |= place.is_none();
                if self.is_short && self.mode == Mode::Trying {
                    self.mode = Mode::Off;
                }
                place
            }
        })
    }

    fn keep(&mut self, reel: usize, _: u64, numbers: &[f64]) {
        if matches!(self.mode, Mode::On | Mode::Trying) {
            self.reels[reel].extend(numbers);
        }
    }

    fn recall(&mut self, _: usize, _: u64) -> f64 {
        unreachable!("a forward program recalls nothing")
    }

    fn has_many_layers(&self) -> bool {
        true
    }
}
