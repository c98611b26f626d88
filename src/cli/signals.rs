//! Ctrl-C and SIGTERM end the process with status 1: at once, or after the work that a [`Hold`] protects.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use super::console::{Failure, Result};

static RECEIVED: AtomicBool = AtomicBool::new(false);
static HOLDS: AtomicUsize = AtomicUsize::new(0);

#[cfg(unix)]
pub fn listen() -> Result {
    use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};

    let start = || {
        // With a handler for SIGXFSZ, a write past the limit on file size is an ordinary error.
        let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGXFSZ])?;
        let wait = move || signals.forever().filter(|&signal| signal != SIGXFSZ).for_each(|_| receive());
        std::thread::Builder::new().name("signals".into()).spawn(wait).map(drop)
    };
    start().map_err(|cause| Failure::Other(format!("cannot listen for signals: {cause}")))
}

#[cfg(not(unix))]
pub fn listen() -> Result {
    Ok(())
}

#[cfg(unix)]
fn receive() {
    RECEIVED.store(true, SeqCst);
    if HOLDS.load(SeqCst) == 0 {
        super::console::tell("");
        interruption().print();
        signal_hook::low_level::exit(1);
    }
}

fn interruption() -> Failure {
    Failure::Other("interrupted".to_owned())
}

/// While one lives, a signal is only noted.
pub struct Hold(());

impl Hold {
    pub fn new() -> Hold {
        HOLDS.fetch_add(1, SeqCst);
        Hold(())
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        HOLDS.fetch_sub(1, SeqCst);
    }
}

pub fn received() -> bool {
    RECEIVED.load(SeqCst)
}

/// Fails if a signal came during a hold.
pub fn check() -> Result {
    if received() { Err(interruption()) } else { Ok(()) }
}
