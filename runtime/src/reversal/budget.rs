//! How much memory checkpoints and the tape need, and how much they get.

use stencilc_compiler::adjoint::AdjointLinks;
use stencilc_compiler::program::{Declared, FieldId, Program, Statement, Tape};

use super::stack::StackSize;
use crate::cluster::first_failure;
use crate::error::Error;
use crate::host;
use crate::state::State;

/// Of the memory that is free, the part that is used unless the caller says otherwise, and the most that ever is.
const USUAL_SHARE: f64 = 0.5;
const LARGEST_SHARE: f64 = 0.9;
/// The padding that may come on top of the budget. Any more comes out of it.
const FREE_PADDING_BYTES: f64 = (32 << 20) as f64;

pub struct MemoryBudget {
    /// For each rank. `None` stands for a share of what is free.
    pub bytes: Option<u64>,
    pub ranks_on_node: usize,
    /// Of all threads of a rank.
    pub memory_bytes_a_second: f64,
}

/// What a forward program puts on the stack. Bytes are as the budget counts them.
pub struct MemoryNeeds {
    /// The fields of a checkpoint.
    pub checkpointed: Vec<FieldId>,
    /// For each field, the size of a copy of it.
    pub sizes: Vec<StackSize>,
    pub checkpoint_bytes: f64,
    /// Of the largest layer of the tape. It is 0 if no field is taped.
    pub layer_bytes: f64,
    /// The most tape that a step writes, or `None` if only a run can tell.
    pub step_bytes: Option<f64>,
    /// The most memory that any of it takes for each byte that is counted.
    pub overhead: f64,
}

impl MemoryNeeds {
    /// All ranks call this together.
    pub fn of(state: &State, links: &AdjointLinks) -> MemoryNeeds {
        let sizes = state.stack_sizes();
        let mut needs = MemoryNeeds {
            checkpointed: Vec::new(),
            checkpoint_bytes: 0.0,
            layer_bytes: 0.0,
            step_bytes: tape_of_a_step(&state.compiled().program, &sizes),
            overhead: 1.0,
            sizes,
        };
        for tape in &links.tapes {
            let size = needs.sizes[tape.written];
            needs.layer_bytes = needs.layer_bytes.max(size.counted);
            needs.overhead = needs.overhead.max(size.overhead());
        }
        // Numbers always fit, so without layers no step is ever repeated.
        if links.tapes.is_empty() {
            return needs;
        }
        for &declared in &links.checkpointed {
            if let Declared::Field(field) = declared {
                needs.checkpointed.push(field);
                needs.checkpoint_bytes += needs.sizes[field].counted;
                needs.overhead = needs.overhead.max(needs.sizes[field].overhead());
            }
        }
        needs
    }

    /// The size of the stack for a run of `steps` steps. `reserved` bytes will be needed besides.
    pub fn stack_bytes(
        &self,
        state: &State,
        budget: &MemoryBudget,
        steps: u64,
        reserved: f64,
    ) -> Result<f64, Error> {
        let least = self.checkpoint_bytes + f64::max(self.checkpoint_bytes, self.layer_bytes);
        if let Some(given) = budget.bytes
            && (given as f64) < least
            && self.checkpoint_bytes > 0.0
        {
            return Err(Error::Budget {
                given,
                least: least as u64,
            });
        }
        let whole_tape = self
            .step_bytes
            .map_or(f64::MAX, |bytes| bytes * steps as f64);
        let affordable = state.affordable_bytes(budget, reserved, self.overhead);
        Ok(affordable.min(whole_tape).max(least))
    }
}

fn tape_of_a_step(program: &Program, sizes: &[StackSize]) -> Option<f64> {
    // For each open block, how often it runs in a step at most.
    let mut runs_of_blocks = vec![1.0];
    let mut bytes = 0.0;
    for statement in &program.statements {
        let runs = runs_of_blocks[runs_of_blocks.len() - 1];
        match *statement {
            Statement::Leave { .. } => return None,
            Statement::Tape(Tape::Turn { table }) => bytes += runs * sizes[table].counted,
            Statement::Loop { passes, .. } => runs_of_blocks.push(runs * passes as f64),
            Statement::End => {
                runs_of_blocks.pop();
            }
            Statement::Else => {}
            _ if statement.opens_a_block() => runs_of_blocks.push(runs),
            _ => {}
        }
    }
    program.until.is_none().then_some(bytes)
}

impl State {
    /// The budget, as far as every rank can afford it.
    fn affordable_bytes(&self, budget: &MemoryBudget, reserved: f64, overhead: f64) -> f64 {
        let share_of_node = host::shared_room().bytes as f64 / budget.ranks_on_node as f64;
        let free = f64::min(host::process_room().bytes as f64, share_of_node) - reserved;
        let here = match budget.bytes {
            Some(given) => {
                let padded = f64::min(given as f64 + FREE_PADDING_BYTES, free * LARGEST_SHARE);
                given.min((padded / overhead) as u64)
            }
            None => (free * USUAL_SHARE / overhead) as u64,
        };
        match self.site.cluster.as_deref() {
            Some(cluster) => cluster.gather(&[here]).into_iter().fold(here, u64::min) as f64,
            None => here as f64,
        }
    }

    /// Fails on all ranks if it failed on any.
    pub(super) fn agreed<T>(&self, result: Result<T, Error>) -> Result<T, Error> {
        let Some(cluster) = self.site.cluster.as_deref() else {
            return result;
        };
        let failure = result.as_ref().err().map(Error::to_string);
        match first_failure(cluster, failure) {
            Some(message) if result.is_ok() => Err(Error::OnAnotherRank(message)),
            _ => result,
        }
    }
}
