//! Picks the executor of a compiled program. A new executor needs a line here, and no branch anywhere else.

use stencilc_compiler::Compiled;
use stencilc_compiler::plan::ExecutorKind;

use super::engine::EngineExecutor;
use super::interface::{Executor, MemoryNeeds};
use super::interpreter::InterpreterExecutor;
use super::site::Site;
use crate::error::Error;
use crate::threads::ThreadPool;

type Constructor = unsafe fn(&Site, &mut ThreadPool) -> Result<Box<dyn Executor>, Error>;

/// An executor that is not made yet, because it needs its buffers first.
pub struct ChosenExecutor {
    pub needs: MemoryNeeds,
    /// Is [`Executor::new`].
    pub new: Constructor,
}

pub fn choose(compiled: &Compiled) -> ChosenExecutor {
    match compiled.executor {
        ExecutorKind::Engine => chosen::<EngineExecutor>(compiled),
        ExecutorKind::Interpreter => chosen::<InterpreterExecutor>(compiled),
    }
}

fn chosen<E: Executor + 'static>(compiled: &Compiled) -> ChosenExecutor {
    ChosenExecutor {
        needs: E::memory_needs(compiled),
        new: boxed::<E>,
    }
}

/// # Safety
/// As for [`Executor::new`].
unsafe fn boxed<E: Executor + 'static>(
    site: &Site,
    thread_pool: &mut ThreadPool,
) -> Result<Box<dyn Executor>, Error> {
    // SAFETY: the caller's promise.
    let executor = unsafe { E::new(site, thread_pool) }?;
    Ok(Box::new(executor))
}
