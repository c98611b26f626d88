//! Ends a run in which a step makes NaN or infinity out of finite values, and says where that began.
//!
//! Every few hundred steps, and before anything is written, the [`Sentinel`] *looks*: it counts the NaNs and infinities
//! in the state, and compares with its last count. If there are new ones, it replays the steps since then to find the
//! statement.

mod investigator;
mod message;
mod origin;
mod replay;
mod sentinel;
mod tally;
mod timetable;

pub(crate) use self::origin::Restart;
pub(crate) use self::sentinel::Sentinel;
