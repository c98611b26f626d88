//! Writes the backward and the start program.
//!
//! A [`Reverser`](reverser::Reverser) writes one of them. It *pulls back* the adjoint of each statement's target
//! through the statement's expression, and adds what arrives at each read to the *accumulator* of that field or number.
//! Its work is divided by what is reversed:
//!
//! | Files | Reverse |
//! |---|---|
//! | `statements`, `control`, `ordered` | The step and the start values; branches and loops; ordered blocks |
//! | `pullback`, `periodic` | An expression over the grid |
//! | `broadcast` | A read that many points share |
//! | `points` | Sources and receivers |
//!
//! `primals` provides the values of the forward run, and `tape_choice` picks those that are taped. An adjoint travels
//! as a `term`, is cut into contributions by `gather`, and waits in `accumulators`. `steep`, `cancellation` and `probes`
//! note what makes a gradient doubtful.

mod accumulators;
mod broadcast;
mod cancellation;
mod control;
mod gather;
mod ordered;
mod periodic;
mod points;
mod primals;
mod probes;
mod pullback;
pub mod reverser;
mod statements;
mod steep;
pub mod tape_choice;
mod term;
