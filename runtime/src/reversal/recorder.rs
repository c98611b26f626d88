//! Keeps what the forward program puts on the tape.

use std::ops::{ControlFlow, Range};

use stencilc_compiler::adjoint::{Course, Links};
use stencilc_compiler::program::FieldId;

use super::bookmarks::{Bookmark, Contents, windows_before_bookmark};
use super::stack::{Size, Stack};
use crate::error::Error;
use crate::executor::tape::{PausedStep, TapeKeeper};
use crate::storage::Buffer;

/// Bookmarks leave at least this part of their memory to the tape.
const WINDOW_SHARE: f64 = 0.25;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Off,
    /// Keeps the numbers, and the layers that fit.
    On,
    /// The same until a layer does not fit. From there on it only measures.
    Trying,
    /// Writes again a window of the layers of the same steps.
    Again,
}

pub struct Layer {
    pub table: FieldId,
    pub place: Option<*mut u8>,
    pub step: u64,
    /// What the budget counts for the layers up to this one, and with it.
    end: f64,
}

/// A run of a loop that ended before it had changed anything.
#[derive(Clone, Copy)]
pub struct IdleLoop {
    /// Its place among the iterations of the links.
    pub iteration: usize,
    pub step: u64,
}

/// The layers that are written in [`Mode::Again`].
#[derive(Default)]
struct Window {
    /// It ends before this layer, and begins as early as fits.
    end: usize,
    /// The bytes that bookmarks must leave for it.
    least: f64,
    /// No layer from this one on will be read again. Bookmarks are spread over all before it.
    horizon: usize,
    /// The last bookmark before the window, by its place.
    bookmark: Option<usize>,
    /// Whether the run is yet to go to that.
    must_resume: bool,
}

pub struct Recorder {
    pub stack: Stack,
    pub layers: Vec<Layer>,
    pub reels: Vec<Vec<f64>>,
    /// Whether some layer did not fit.
    pub is_short: bool,
    /// The most that a step has written, as the budget counts.
    pub largest_step: f64,
    /// The layers of the stretch that come before the present place of the run.
    pub turns: usize,
    /// Whether it has ended the run in the middle of a step, because the window is written.
    pub has_stopped: bool,
    /// The first one.
    pub idle_loop: Option<IdleLoop>,
    mode: Mode,
    /// For each field, its size if it is a table of the tape.
    sizes: Vec<Size>,
    /// The present step, and what it has written.
    step: (u64, f64),
    /// No other layer has a place.
    placed: Range<usize>,
    window: Window,
    contents: Contents,
    /// In the order of the run. They lie on the stack below the window.
    bookmarks: Vec<Bookmark>,
    /// For each of the links' iterations.
    courses: Vec<Option<Course>>,
    /// The passes of the loop that ended last.
    passes: f64,
}

impl Recorder {
    pub fn new(stack: Stack, sizes: Vec<Size>, contents: Contents, links: &Links) -> Recorder {
        Recorder {
            stack,
            layers: Vec::new(),
            reels: vec![Vec::new(); links.reels.len()],
            is_short: false,
            largest_step: 0.0,
            turns: 0,
            has_stopped: false,
            idle_loop: None,
            mode: Mode::Off,
            sizes,
            step: (0, 0.0),
            placed: 0..0,
            window: Window::default(),
            contents,
            bookmarks: Vec::new(),
            courses: links
                .iterations
                .iter()
                .map(|iteration| iteration.course)
                .collect(),
            passes: 0.0,
        }
    }

    pub fn begin(&mut self, mode: Mode) {
        self.mode = mode;
        self.step.1 = 0.0;
        self.has_stopped = false;
        self.turns = match self.bookmark() {
            Some(bookmark) if mode == Mode::Again => bookmark.layers,
            _ => 0,
        };
        if matches!(mode, Mode::On | Mode::Trying) {
            self.layers.clear();
            self.bookmarks.clear();
            self.window = Window::default();
            self.reels.iter_mut().for_each(Vec::clear);
            self.is_short = false;
            self.placed = 0..0;
        }
    }

    /// Takes the places of all layers, for a window with the `wanted` one. It reaches up to `last_unread` if that is
    /// near, since a pass reads its layers in any order. The stack is free from `floor` up. Gives the window's last layer.
    pub fn move_window(&mut self, floor: Size, wanted: usize, last_unread: usize) -> usize {
        for layer in &mut self.layers[self.placed.clone()] {
            layer.place = None;
        }
        self.placed = 0..0;
        self.stack.top = floor;
        let least = f64::max(
            WINDOW_SHARE * self.stack.free(),
            self.bytes(wanted..wanted + 1),
        );
        let last = if self.bytes(wanted..last_unread + 1) <= least {
            last_unread
        } else {
            wanted
        };
        while let Some(bookmark) = self.bookmarks.last() {
            self.stack.top = bookmark.top;
            if bookmark.layers <= last_unread && self.bytes(wanted..last + 1) <= self.stack.free() {
                break;
            }
            self.bookmarks.pop();
            self.stack.top = floor;
        }
        // A block reads its own layers before those of the loops in it, so the last bookmark may be too late.
        let bookmark = self
            .bookmarks
            .iter()
            .rposition(|bookmark| bookmark.layers <= wanted);
        self.window = Window {
            end: last + 1,
            least,
            horizon: last_unread + 1,
            bookmark,
            must_resume: true,
        };
        last
    }

    /// That from which the window is written.
    pub fn bookmark(&self) -> Option<&Bookmark> {
        Some(&self.bookmarks[self.window.bookmark?])
    }

    /// What the budget counts for some layers.
    fn bytes(&self, layers: Range<usize>) -> f64 {
        let before = |layer: usize| {
            if layer == 0 {
                0.0
            } else {
                self.layers[layer - 1].end
            }
        };
        before(layers.end) - before(layers.start)
    }

    fn is_bookmark_due(&self, bookmark_bytes: f64) -> bool {
        let Window { least, horizon, .. } = self.window;
        let spare = ((self.stack.free() - least) / bookmark_bytes.max(1.0)).floor();
        let first = self.bookmarks.last().map_or(0, |bookmark| bookmark.layers);
        let has_window_begun = !self.placed.is_empty();
        if spare < 1.0
            || self.turns <= first
            || has_window_begun
            || self.bytes(self.turns..horizon) <= self.stack.free()
        {
            return false;
        }
        let windows = (self.bytes(first..horizon) / least).ceil();
        self.bytes(first..self.turns) >= least * windows_before_bookmark(windows, spare)
    }

    fn turn_again(&mut self, table: FieldId) -> Option<*mut u8> {
        let layer = self.turns - 1;
        if layer >= self.window.end || self.bytes(layer..self.window.end) > self.stack.free() {
            return None;
        }
        self.placed = if self.placed.is_empty() {
            layer
        } else {
            self.placed.start
        }..layer + 1;
        self.layers[layer].place = self.stack.push(self.sizes[table]);
        self.layers[layer].place
    }

    fn watch_loops(&mut self, reel: usize, step: u64, number: f64) {
        for (iteration, course) in self.courses.iter().enumerate() {
            let Some(course) = course else { continue };
            if reel == course.passes {
                self.passes = number;
            } else if reel == course.exit
                && self.passes == 1.0
                && number < course.first_update as f64
            {
                self.idle_loop.get_or_insert(IdleLoop { iteration, step });
            }
        }
    }
}

// SAFETY: each layer is a part of the stack with the table's size, and is given out once.
unsafe impl TapeKeeper for Recorder {
    fn turn(&mut self, table: FieldId, _: &Buffer, step: u64) -> Result<Option<*mut u8>, Error> {
        let size = self.sizes[table];
        self.step = (
            step,
            size.counted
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
            Mode::Again => self.turn_again(table),
            Mode::On | Mode::Trying => {
                let place = self.stack.push(size);
                let end = self.bytes(0..self.layers.len()) + size.counted;
                self.layers.push(Layer {
                    table,
                    place,
                    step,
                    end,
                });
                self.placed = 0..self.layers.len();
                self.is_short |= place.is_none();
                if self.is_short && self.mode == Mode::Trying {
                    self.mode = Mode::Off;
                }
                place
            }
        })
    }

    fn keep(&mut self, reel: usize, step: u64, numbers: &[f64]) {
        if matches!(self.mode, Mode::On | Mode::Trying) {
            self.reels[reel].extend(numbers);
        }
        if let [number] = *numbers {
            self.watch_loops(reel, step, number);
        }
    }

    fn recall(&mut self, _: usize, _: u64) -> f64 {
        unreachable!("a forward program recalls nothing")
    }

    /// A bookmark may be due before any pass.
    fn has_many_layers(&self) -> bool {
        self.mode != Mode::Again
    }

    fn before_step(&mut self, pause: PausedStep) -> Option<usize> {
        if self.mode != Mode::Again || !std::mem::take(&mut self.window.must_resume) {
            return None;
        }
        Some(self.bookmark()?.restore(pause))
    }

    fn before_pass(&mut self, pause: PausedStep, statement: usize) -> ControlFlow<()> {
        if self.mode != Mode::Again {
            return ControlFlow::Continue(());
        }
        if self.turns >= self.window.end {
            self.has_stopped = true;
            return ControlFlow::Break(());
        }
        if self.is_bookmark_due(self.contents.bytes(&pause)) {
            let bookmark = self
                .contents
                .store(&pause, statement, self.turns, &mut self.stack);
            self.bookmarks.push(bookmark);
        }
        ControlFlow::Continue(())
    }
}
