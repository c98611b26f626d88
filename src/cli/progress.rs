//! Watches a run from a thread of its own, so that the stepping thread never reads a clock or draws.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::console;

const TICK: Duration = Duration::from_millis(100);
/// A shorter run shows no bar.
const BAR_DELAY: Duration = Duration::from_millis(400);
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(5 * 60);

#[derive(Default)]
pub struct Progress {
    /// Steps done.
    pub done: AtomicU64,
    /// How many there will be, as far as is known.
    pub steps: AtomicU64,
    /// Set every few minutes, and cleared by whoever writes the checkpoint.
    pub checkpoint_due: AtomicBool,
}

impl Progress {
    /// Calls `work`, which does `steps` steps of `updates` lattice updates each.
    pub fn watch<R>(steps: u64, updates: f64, work: impl FnOnce(&Progress) -> R) -> R {
        let progress = &Progress {
            steps: steps.into(),
            ..Progress::default()
        };
        std::thread::scope(|scope| {
            // Nothing is sent. The watcher stops when the sender is dropped.
            let (_running, stopped) = mpsc::channel();
            let watcher = std::thread::Builder::new().name("progress".into());
            if let Err(cause) = watcher.spawn_scoped(scope, move || progress.tick(updates, stopped))
            {
                console::warn(format_args!(
                    "there will be no progress bar and no timed checkpoints: {cause}"
                ));
            }
            work(progress)
        })
    }

    fn tick(&self, updates: f64, stopped: Receiver<()>) {
        let started = Instant::now();
        let mut last_checkpoint = started;
        let mut bar = None;
        let interactive = console::interactive();
        while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            if self.checkpoint_due.load(Relaxed) {
                last_checkpoint = Instant::now();
            } else if last_checkpoint.elapsed() >= CHECKPOINT_INTERVAL {
                self.checkpoint_due.store(true, Relaxed);
                last_checkpoint = Instant::now();
            }
            if interactive && started.elapsed() >= BAR_DELAY {
                let done = self.done.load(Relaxed);
                let steps = self.steps.load(Relaxed);
                let seconds = started.elapsed().as_secs_f64();
                let bar = bar.get_or_insert_with(new_bar);
                bar.set_length(steps);
                bar.set_position(done);
                bar.set_message(pace(done, steps, updates, seconds));
            }
        }
        if let Some(bar) = bar {
            bar.finish_and_clear();
        }
    }
}

fn new_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} step {pos} of {len}{msg}")
        .expect("the template is valid");
    ProgressBar::new(0).with_style(style)
}

fn pace(done: u64, steps: u64, updates: f64, seconds: f64) -> String {
    let rate = done as f64 / seconds;
    match Duration::try_from_secs_f64(steps.saturating_sub(done) as f64 / rate) {
        Ok(left) => format!(
            ", {:.0} MLUP/s, {} left",
            rate * updates / 1e6,
            indicatif::FormattedDuration(left)
        ),
        Err(_) => String::new(),
    }
}
