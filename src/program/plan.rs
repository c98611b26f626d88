//! The plan that a program runs under, as users see it.

use std::fmt;

use serde::Serialize;
use stencilc_compiler::plan::{self, ExecutorKind, Request, Setting};
use stencilc_compiler::program::Program;

use crate::Precision;
use crate::options::knobs::{self, Backend, Factors, Knob, Scheduling, Stores};

/// As in `--time-block 4`.
fn flag<K: Knob>(option: &str, value: &K::Reported) -> String {
    format!("--{} {}", option.replace('_', "-"), K::spell(value))
}

/// As in `, time block 4`. Empty for a knob that is off.
fn part<K: Knob>(option: &str, value: &K::Reported) -> String {
    if K::is_off(value) {
        String::new()
    } else {
        K::describe(&option.replace('_', " "), value)
    }
}

macro_rules! plan {
    ($($(#[$doc:meta])* ($knob:ident: $inner:ty) ($option:ident: $set:ty) ($key:ident: $type:ty) $kind:ident;)*) => {
        /// How a program is run. Each list has one entry for each axis, and scalar code has the width of one element.
        ///
        /// Where branches, loops or reductions cut a step into segments, each has a plan of its own. This is then the
        /// plan of the one that takes the most time.
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[non_exhaustive]
        pub struct Plan {
            $($(#[$doc])* pub $key: $type,)*
            /// The threads that have work, which may be fewer than were offered.
            pub workers: usize,
            /// The parts into which the ranks of a cluster cut each axis.
            pub ranks: Vec<u64>,
            /// Where the plan differs from what was asked, and why.
            pub notes: Vec<String>,
        }

        impl Plan {
            pub(crate) fn new(plan: &plan::Plan, program: &Program, executor: ExecutorKind) -> Plan {
                let grid = &program.grid;
                let precision = Precision::of(program.precision);
                let mut public = Plan {
                    $($key: knobs::$kind::report(plan.$knob.asked(grid), precision),)*
                    workers: plan.workers,
                    ranks: plan.rank_grid.asked(grid),
                    notes: plan.notes.clone(),
                };
                if executor == ExecutorKind::Interpreter {
                    public.backend = Backend::Reference;
                }
                public
            }

            fn each_flag(&self) -> Vec<String> {
                vec![$(flag::<knobs::$kind>(stringify!($option), &self.$key)),*]
            }

            fn parts(&self) -> Vec<String> {
                vec![$(part::<knobs::$kind>(stringify!($option), &self.$key)),*]
            }
        }

        /// The flags of the knobs that a request fixes.
        pub(crate) fn flags_of(request: &Request, precision: Precision) -> String {
            let mut request = request.clone();
            let mut flags = Vec::new();
            if request.is_for_the_interpreter() {
                request.backend = None;
                flags.push(flag::<knobs::Maker>("backend", &Backend::Reference));
            }
            $(if let Some(asked) = request.$knob {
                flags.push(flag::<knobs::$kind>(stringify!($option), &knobs::$kind::report(asked, precision)));
            })*
            flags.join(" ")
        }
    };
}

stencilc_compiler::with_knobs!(plan);

impl Plan {
    /// The command-line flags that select this plan, given the same number of threads.
    pub fn flags(&self) -> String {
        self.each_flag().join(" ")
    }

    /// The flags of `other` that differ from this plan's.
    pub(crate) fn change_to(&self, other: &Plan) -> String {
        let mut changed = Vec::new();
        for (before, after) in self.each_flag().into_iter().zip(other.each_flag()) {
            if before != after {
                changed.push(after);
            }
        }
        changed.join(" ")
    }
}

/// One line, which leaves out what is switched off.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.backend {
            Backend::Reference => f.write_str("the reference interpreter"),
            _ => write!(
                f,
                "{}{}",
                self.parts().concat(),
                part::<Factors>("ranks", &self.ranks)
            ),
        }
    }
}
