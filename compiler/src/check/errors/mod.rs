//! How the checker fails, what it reports, and the limits that it sets on a program.

pub mod budget;
mod failure;
pub mod limits;
mod log;
pub mod spelling;
pub mod wording;

pub use self::failure::{CheckFailure, CheckResult, depends_on_the_iteration};
pub use self::log::Log;
