//! The processes that `mpirun` or `srun` starts together. Rank 0 speaks for them all.

use std::sync::Arc;
use std::time::Duration;

use super::console::{self, Failure, Result};
use super::launch::Launch;
use crate::options::ranks::Ranks;

/// Does `work` in this process, and gives the exit status.
pub fn alone(work: impl FnOnce(Option<Arc<Ranks>>) -> Result) -> u8 {
    match work(None) {
        Ok(()) => 0,
        Err(failure) => {
            failure.print();
            failure.status()
        }
    }
}

impl Launch {
    /// Ends a job whose ranks cannot talk to each other.
    fn refuse(&self, cause: &str) -> u8 {
        // Where the launcher gives no size, rank 0 may not know that there are others.
        if self.rank == 0 || (self.rank == 1 && !self.size_is_exact) {
            let ranks = if self.size_is_exact {
                format!("{} ranks", self.size)
            } else {
                "several ranks".to_owned()
            };
            let message = format!(
                "started as {ranks}, but {cause}. With STENCILC_MPI=off, each runs on its own"
            );
            console::last_words(&Failure::Other(message).render());
        } else {
            // A launcher ends the job when one rank fails, which must not be before the message.
            std::thread::sleep(Duration::from_secs(2));
        }
        1
    }

    #[cfg(not(feature = "mpi"))]
    pub fn run(self, work: impl FnOnce(Option<Arc<Ranks>>) -> Result) -> u8 {
        if self.is_one_of_several() {
            return self.refuse(
                "this stencilc was built without MPI; build it with `--features mpi`, or start only one",
            );
        }
        alone(work)
    }

    /// Does `work` on this rank, and gives the exit status of the job.
    #[cfg(feature = "mpi")]
    pub fn run(self, work: impl FnOnce(Option<Arc<Ranks>>) -> Result) -> u8 {
        use std::panic::{self, AssertUnwindSafe};
        use std::sync::OnceLock;

        use stencilc_runtime::cluster::Cluster;
        use stencilc_runtime::mpi::World;

        use super::launch::Lineage;

        static FIRST_PANIC: OnceLock<String> = OnceLock::new();

        if self.lineage == Lineage::HelperOfRank {
            return alone(work);
        }
        let world = match World::join(console::last_words) {
            Ok(world) => Arc::new(world),
            Err(cause) => return self.refuse(cause),
        };
        if world.size() == 1 {
            world.leave(None);
            if self.is_one_of_several() {
                return self.refuse(
                    "MPI does not connect them; use the mpirun of stencilc's MPI, or `srun --mpi=pmix`",
                );
            }
            return alone(work);
        }
        if world.rank() > 0 {
            console::mute();
        }
        panic::set_hook(Box::new(|panic| {
            let _ = FIRST_PANIC.set(panic.to_string());
        }));
        let work = || work(Some(Arc::new(Ranks::new(world.clone(), world.node())?)));
        let ended = panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
            Err(Failure::Other(format!(
                "a bug in stencilc: it {}",
                FIRST_PANIC.get().map_or("panicked", String::as_str)
            )))
        });
        let Err(failure) = ended else {
            return world.leave(None);
        };
        let mut message = failure.render();
        if world.rank() > 0 {
            message += &format!(" (on rank {})", world.rank());
        }
        world.leave(Some((failure.status(), message.as_str())))
    }
}
