//! The ranks of `MPI_COMM_WORLD` as a [`Cluster`].
//!
//! No call blocks inside MPI. So a rank that waits for long can sleep, and rank 0 can hear of another's failure
//! whatever it is waiting for.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use mpi::collective::SystemOperation;
use mpi::environment::Universe;
use mpi::request::{Request, Scope, scope};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Source};
use mpi::{Tag, Threading};

use crate::cluster::{Cluster, Message};

/// MPI counts in 32 bits. Pieces of one message arrive in order; in debug builds they are small, so that tests have some.
const PIECE_BYTES: usize = if cfg!(debug_assertions) {
    1 << 16
} else {
    1 << 30
};
/// How long a rank polls in a collective before it starts to sleep.
const COLLECTIVE_POLLING: Duration = Duration::from_millis(2);
/// The same for messages, which may move only while both ends poll.
const MESSAGE_POLLING: Duration = Duration::from_millis(200);
const LONGEST_SLEEP: Duration = Duration::from_millis(10);
/// How long the other ranks get to reach the end by themselves after a failure.
const GRACE: Duration = Duration::from_secs(1);

const DATA: Tag = 0;
/// To rank 0, and empty.
const SUCCEEDED: Tag = 1;
/// To rank 0, with the message.
const FAILED: Tag = 2;
/// From rank 0, with the exit status.
const RELEASED: Tag = 3;

pub struct World {
    rank: usize,
    size: usize,
    /// The lowest rank that shares this one's memory.
    node: usize,
    /// The only one that may call MPI.
    thread: ThreadId,
    /// Tells the user of a failure. Only rank 0 calls it.
    report: fn(&str),
    /// Dropping it finalises MPI. `None` after that.
    universe: Mutex<Option<Universe>>,
}

fn world() -> SimpleCommunicator {
    SimpleCommunicator::world()
}

impl World {
    /// Initialises MPI, which only this thread may then use. On rank 0, `report` gets the first failure of any rank.
    pub fn join(report: fn(&str)) -> Result<World, &'static str> {
        let (universe, threading) = mpi::initialize_with_threading(Threading::Funneled)
            .ok_or("MPI was initialised already")?;
        if threading < Threading::Funneled {
            return Err("this MPI library does not allow threads (MPI_THREAD_FUNNELED)");
        }
        let rank = world().rank();
        let mut node = 0;
        world()
            .split_shared(rank)
            .all_reduce_into(&rank, &mut node, SystemOperation::min());
        Ok(World {
            rank: rank as usize,
            size: world().size() as usize,
            node: node as usize,
            thread: thread::current().id(),
            report,
            universe: Mutex::new(Some(universe)),
        })
    }

    /// The lowest rank that shares this one's memory.
    pub fn node(&self) -> usize {
        self.node
    }

    /// Each rank's last call, wherever the others are. A failure is an exit status and a message.
    ///
    /// It gives the status of the whole job, or aborts that if some ranks are still waiting for one that has failed.
    pub fn leave(&self, failure: Option<(u8, &str)>) -> u8 {
        let world = self.communicator();
        let mut status = [0u8];
        if self.rank == 0 {
            status = [self.await_endings(failure)];
            for rank in 1..world.size() {
                let other = world.process_at_rank(rank);
                other.send_with_tag(&status[..], RELEASED);
            }
        } else {
            let (tag, message) = match failure {
                Some((_, message)) => (FAILED, message),
                None => (SUCCEEDED, ""),
            };
            let first = world.process_at_rank(0);
            scope(|scope| {
                self.wait(
                    first.immediate_send_with_tag(scope, message.as_bytes(), tag),
                    COLLECTIVE_POLLING,
                );
                self.wait(
                    first.immediate_receive_into_with_tag(scope, &mut status[..], RELEASED),
                    COLLECTIVE_POLLING,
                );
            });
        }
        *self.universe.lock().unwrap_or_else(PoisonError::into_inner) = None;
        status[0]
    }

    /// On rank 0, waits for each other rank to succeed or fail, and reports the first failure. Gives the job's status.
    fn await_endings(&self, failure: Option<(u8, &str)>) -> u8 {
        let mut job_status = 0;
        let mut failed_at = None;
        if let Some((status, message)) = failure {
            (self.report)(message);
            job_status = status;
            failed_at = Some(Instant::now());
        }
        let mut running = self.size - 1;
        while running > 0 {
            if let Some(message) = receive_text(FAILED) {
                if failed_at.is_none() {
                    (self.report)(&message);
                    job_status = 1;
                    failed_at = Some(Instant::now());
                }
                running -= 1;
            } else if receive_text(SUCCEEDED).is_some() {
                running -= 1;
            } else if failed_at.is_some_and(|at| at.elapsed() > GRACE) {
                world().abort(job_status.into());
            } else {
                thread::sleep(Duration::from_micros(200));
            }
        }
        job_status
    }

    fn communicator(&self) -> SimpleCommunicator {
        assert_eq!(
            thread::current().id(),
            self.thread,
            "MPI is called from the thread that initialised it"
        );
        world()
    }

    /// Polls a request for `polling`, and then sleeps between polls. Aborts the job if another rank has failed.
    fn wait<'a, D: ?Sized, S: Scope<'a>>(&self, mut request: Request<'a, D, S>, polling: Duration) {
        const POLLS: usize = 32;
        let started = Instant::now();
        loop {
            for _ in 0..POLLS {
                let Err(pending) = request.test() else { return };
                request = pending;
            }
            let waited = started.elapsed();
            // A rank that has failed sooner or later keeps rank 0 waiting, so short waits need not look.
            if self.rank == 0
                && waited > GRACE
                && let Some(message) = receive_text(FAILED)
            {
                (self.report)(&message);
                stencilc_files::atomic::discard_unfinished();
                world().abort(1);
            }
            if waited < polling {
                thread::yield_now()
            } else {
                thread::sleep((waited / 64).min(LONGEST_SLEEP))
            }
        }
    }
}

/// A message with this tag from any rank, if one has arrived.
fn receive_text(tag: Tag) -> Option<String> {
    let (message, status) = world()
        .any_process()
        .immediate_matched_probe_with_tag(tag)?;
    let (bytes, _) =
        mpi::point_to_point::MatchedReceiveVec::matched_receive_vec::<u8>((message, status));
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

impl Cluster for World {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn exchange(&self, sends: &[Message], receives: &mut [Message], meanwhile: &mut dyn FnMut()) {
        let world = self.communicator();
        let worked = scope(|scope| {
            let mut requests = Vec::new();
            for Message { rank, bytes } in receives {
                let from = world.process_at_rank(*rank as i32);
                for piece in bytes.chunks_mut(PIECE_BYTES) {
                    requests.push(from.immediate_receive_into_with_tag(scope, piece, DATA));
                }
            }
            for Message { rank, bytes } in sends {
                let to = world.process_at_rank(*rank as i32);
                for piece in bytes.chunks(PIECE_BYTES) {
                    requests.push(to.immediate_send_with_tag(scope, piece, DATA));
                }
            }
            // MPI has the buffers until the requests are done, so a panic must wait for them too.
            let worked = panic::catch_unwind(AssertUnwindSafe(meanwhile));
            for request in requests {
                self.wait(request, MESSAGE_POLLING);
            }
            worked
        });
        worked.unwrap_or_else(|panic| panic::resume_unwind(panic))
    }

    fn gather(&self, words: &[u64]) -> Vec<u64> {
        let world = self.communicator();
        let mut all = vec![0; words.len() * self.size];
        if !words.is_empty() {
            scope(|scope| {
                self.wait(
                    world.immediate_all_gather_into(scope, words, &mut all[..]),
                    COLLECTIVE_POLLING,
                )
            });
        }
        all
    }

    fn merge_bits(&self, words: &mut [u64]) {
        let world = self.communicator();
        for piece in words.chunks_mut(PIECE_BYTES / size_of::<u64>()) {
            let given = piece.to_vec();
            let or = SystemOperation::bitwise_or();
            scope(|scope| {
                self.wait(
                    world.immediate_all_reduce_into(scope, &given[..], piece, or),
                    COLLECTIVE_POLLING,
                )
            });
        }
    }
}
