//! The processes that `mpirun` or `srun` starts together. Rank 0 speaks for them all.

use std::env;
use std::sync::Arc;
use std::time::Duration;

use super::console::{self, Failure, Result};
use crate::ranks::Ranks;

/// Where launchers give the number of processes and this one's rank. An `mpirun` may itself run under `srun`, so
/// Slurm comes last. `SLURM_NTASKS` would not do, because every process of an allocation has it.
const VARIABLES: [[&str; 2]; 4] = [
    ["OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"],
    ["MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK"],
    ["PMI_SIZE", "PMI_RANK"],
    ["SLURM_STEP_NUM_TASKS", "SLURM_PROCID"],
];

/// What a launcher says of this process.
pub struct Launch {
    size: usize,
    rank: usize,
}

impl Launch {
    /// `None` unless this process is one of several.
    pub fn find() -> Option<Launch> {
        let number = |name| env::var(name).ok()?.parse().ok();
        // `srun --pty` runs one shell, however many tasks it was given.
        let known = &VARIABLES[..VARIABLES.len() - usize::from(env::var_os("SLURM_PTY_PORT").is_some())];
        let launch =
            known.iter().find_map(|[size, rank]| Some(Launch { size: number(size)?, rank: number(rank).unwrap_or(0) }));
        launch.filter(|launch| launch.size > 1)
    }

    /// Ends a job whose ranks cannot talk to each other.
    fn refuse(&self, cause: &str) -> u8 {
        if self.rank == 0 {
            console::last_words(&Failure::Other(format!("started as {} ranks, but {cause}", self.size)).render());
        } else {
            // A launcher ends the job when one rank fails, which must not be before rank 0 has spoken.
            std::thread::sleep(Duration::from_secs(2));
        }
        1
    }

    #[cfg(not(feature = "mpi"))]
    pub fn run(self, _: impl FnOnce(Option<Arc<Ranks>>) -> Result) -> u8 {
        self.refuse("this stencilc was built without MPI; build it with `--features mpi`, or start only one")
    }

    /// Does `work` on this rank, and gives the exit status of the job.
    #[cfg(feature = "mpi")]
    pub fn run(self, work: impl FnOnce(Option<Arc<Ranks>>) -> Result) -> u8 {
        use std::panic::{self, AssertUnwindSafe};
        use std::sync::OnceLock;

        use stencilc_runtime::cluster::Cluster;
        use stencilc_runtime::mpi::World;

        static FIRST_PANIC: OnceLock<String> = OnceLock::new();

        let world = match World::join(console::last_words) {
            Ok(world) => Arc::new(world),
            Err(cause) => return self.refuse(cause),
        };
        if world.size() == 1 {
            world.leave(None);
            return self.refuse("MPI does not connect them; use the mpirun of stencilc's MPI, or `srun --mpi=pmix`");
        }
        if world.rank() > 0 {
            console::mute();
        }
        panic::set_hook(Box::new(|panic| drop(FIRST_PANIC.set(panic.to_string()))));
        let work = || work(Some(Arc::new(Ranks::new(world.clone(), world.node())?)));
        let ended = panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
            Err(Failure::Other(format!(
                "a bug in stencilc: it {}",
                FIRST_PANIC.get().map_or("panicked", String::as_str)
            )))
        });
        let failure = ended.err().map(|failure| match world.rank() {
            0 => (failure.status(), failure.render()),
            rank => (failure.status(), format!("{} (on rank {rank})", failure.render())),
        });
        world.leave(failure.as_ref().map(|(status, message)| (*status, message.as_str())))
    }
}
