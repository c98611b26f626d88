//! Writes the backward and the start program.
//!
//! A [`Reverser`](reverser::Reverser) writes one of them. It *pulls back* the adjoint of each statement's target
//! through the statement's expression, and adds what arrives at each read to the *accumulator* of that field or number.
//! Its work is divided by what is reversed:
//!
//! | Files | Reverse |
//! |---|---|
//! | `statements`, `control` | The step; branches and loops |
//! | `ordered`, `equations` | Ordered blocks |
//! | `start_values` | The start values |
//! | `pullback`, `periodic` | An expression |
//! | `broadcast` | A read that many points or layers share |
//! | `scatter`, `across_layers` | A read at a computed index |
//! | `reductions` | Sums and extremes |
//! | `points`, `each_corner` | Sources and receivers |
//! | `streamed` | Reads of tables over `t` or points |
//!
//! `primals` provides the values of the forward run, and `tape_choice` picks those that are taped. An adjoint travels
//! as a `term`, is cut into contributions by `gather`, and waits in `accumulators`. `steep`, `cancellation` and `probes`
//! note what makes a gradient doubtful. `variation` tells along which axes an expression varies.

mod accumulators;
mod across_layers;
mod broadcast;
mod cancellation;
mod control;
mod each_corner;
mod equations;
mod gather;
mod ordered;
mod periodic;
mod points;
mod primals;
mod probes;
mod pullback;
mod reductions;
pub mod reverser;
mod scatter;
mod start_values;
mod statements;
mod steep;
mod streamed;
pub mod tape_choice;
mod term;
mod variation;
