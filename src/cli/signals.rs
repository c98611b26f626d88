//! The signals that ask a job to stop end the process: at once, or after the work that a [`Hold`] protects. A second
//! Ctrl-C does not wait for that. The status is 1, except that after Ctrl-C the process dies of that signal.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use super::console::{Failure, Result};

static RECEIVED: AtomicBool = AtomicBool::new(false);
static RECEIVED_CTRL_C: AtomicBool = AtomicBool::new(false);
static HOLDS: AtomicUsize = AtomicUsize::new(0);

#[cfg(unix)]
pub fn listen() -> Result {
    spawn_listener().map_err(|cause| Failure::Other(format!("cannot listen for signals: {cause}")))
}

#[cfg(unix)]
fn spawn_listener() -> std::io::Result<()> {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ};

    // With a handler for SIGXFSZ, a write past the limit on file size is an ordinary error.
    let mut wanted = vec![SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ];
    wanted.retain(|&signal| !stencilc_runtime::host::is_ignored(signal));
    let mut signals = signal_hook::iterator::Signals::new(wanted)?;
    let wait = move || {
        let mut first_ctrl_c = None;
        for signal in signals.forever() {
            if signal != SIGXFSZ {
                receive(signal == SIGINT, &mut first_ctrl_c);
            }
        }
    };
    std::thread::Builder::new()
        .name("signals".into())
        .spawn(wait)?;
    Ok(())
}

/// Returns only if a hold puts off the end.
#[cfg(unix)]
fn receive(is_ctrl_c: bool, first_ctrl_c: &mut Option<std::time::Instant>) {
    use std::time::{Duration, Instant};

    use super::console;

    /// One key press can arrive twice: from the terminal, and from a parent such as `timeout` that passes it on.
    const ECHO: Duration = Duration::from_millis(50);

    RECEIVED_CTRL_C.fetch_or(is_ctrl_c, SeqCst);
    RECEIVED.store(true, SeqCst);
    if HOLDS.load(SeqCst) == 0 {
        end(interruption());
    }
    if !is_ctrl_c {
        return;
    }
    match *first_ctrl_c {
        Some(first) if first.elapsed() > ECHO => end(Failure::Other(
            "abandoned; every file is as it was last written".into(),
        )),
        Some(_) => {}
        None => {
            *first_ctrl_c = Some(Instant::now());
            if console::interactive() {
                console::tell("\nstopping once the state is written; Ctrl-C again abandons it");
            }
        }
    }
}

#[cfg(not(unix))]
pub fn listen() -> Result {
    Ok(())
}

/// Ends the process. Whatever the other threads are in the middle of writing reaches no file.
#[cfg(unix)]
fn end(failure: Failure) -> ! {
    stencilc_files::atomic::discard_unfinished();
    super::console::tell("");
    failure.print();
    pass_on_ctrl_c();
    signal_hook::low_level::exit(1)
}

/// After Ctrl-C, the process dies of it. A shell takes any status for a sign that the command has dealt with the key,
/// and goes on with its loop.
pub fn pass_on_ctrl_c() {
    if RECEIVED_CTRL_C.load(SeqCst) {
        // It returns only if it cannot, and the status then has to do.
        let _ = signal_hook::low_level::emulate_default_handler(signal_hook::consts::SIGINT);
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
    if received() {
        Err(interruption())
    } else {
        Ok(())
    }
}
