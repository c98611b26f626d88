//! What the planner is told.

use super::knobs::{Backend, Setting};
use crate::machine::Isa;
use crate::region::Point;
use crate::schedule::Strategy;

/// What will run the steps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ExecutorKind {
    /// Calls the compiled kernels, as each segment's plan says.
    #[default]
    Engine,
    /// Reads only the program. Its plans are for one thread of one rank, and decide only how fields are stored.
    Interpreter,
}

macro_rules! request {
    ($($(#[$doc:meta])* ($knob:ident: $type:ty) $option:tt $key:tt $kind:ident;)*) => {
        /// What the user fixed. A list has a number for each declared axis, or one for all. A width of 0 is scalar.
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct Request {
            $($(#[$doc])* pub $knob: Option<<$type as Setting>::Asked>,)*
            pub executor: ExecutorKind,
            /// 0 counts as 1.
            pub threads: usize,
            /// Set when the code will run here.
            pub host: Option<Isa>,
            /// Processes in all; 0 counts as 1.
            pub ranks: usize,
            /// The parts into which ranks cut each axis.
            pub rank_grid: Option<Vec<u64>>,
            /// The process that the code is for. The plan does not depend on it.
            pub rank: usize,
            /// Processes that share one machine's caches and memory; 0 counts as 1.
            pub ranks_per_node: usize,
        }

        impl Request {
            pub fn is_for_the_interpreter(&self) -> bool {
                self.executor == ExecutorKind::Interpreter
            }

            /// Also fixes the knobs in which `after` differs from `before`.
            pub fn with_changes(mut self, before: &Request, after: &Request) -> Request {
                $(if before.$knob != after.$knob {
                    self.$knob.clone_from(&after.$knob);
                })*
                self
            }
        }
    };
}

crate::with_knobs!(request);
