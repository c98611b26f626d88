//! What runs a step. A state knows only the two traits of `interface`.
//!
//! | Part | Job |
//! |---|---|
//! | `interface`, `choice` | What every executor does, and the one place that picks an executor |
//! | `interpreter` | The reference. It reads the program, and nothing that the scheduler or the planner made of it |
//! | `driver`, `operations` | For every executor that follows schedules: a step's branches and loops, and the kinds of sweep |
//! | `engine` | Follows schedules with compiled kernels on the CPU's threads |
//! | `site`, `numbers`, `results`, `scatter`, `watch`, `tape`, `halos` | What executors work on and with |

mod choice;
mod driver;
mod engine;
mod halos;
mod interface;
pub mod interpreter;
pub mod numbers;
mod operations;
mod results;
mod scatter;
pub mod site;
pub mod tape;
pub mod watch;

pub use choice::choose;
pub use interface::{Executor, Home, Stepper};
