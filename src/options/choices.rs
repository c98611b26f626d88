//! What a caller may override in a program, or ask of its plan.

use stencilc_compiler::check::Overrides;
use stencilc_compiler::plan::{ExecutorKind, Request};
use stencilc_runtime::host;

use crate::options::knobs::{self, Backend, Knob, Scheduling, Simd, Stores};
use crate::{Error, Machine, Precision, Result};

pub(crate) const MAX_THREADS: usize = 1024;

macro_rules! declare_options {
    ($($(#[$doc:meta])* ($knob:ident: $inner:ty) ($option:ident: $type:ty) $key:tt $kind:ident;)*) => {
        /// The flags of the command line. The default overrides nothing, and leaves the whole plan to the model.
        ///
        /// Lists of extents are in the order of the program's axes, and a list of one sets every axis. The options from
        /// `threads` on change the speed only, never the result. They apply to every segment of a step.
        ///
        /// ```
        /// let mut options = stencilc::Options::default();
        /// options.size = Some(vec![40, 60]);
        /// options.defines.push(("rate".into(), "0.1".into()));
        /// let source = "grid y = 4, x = 4  const rate = 1  field u  step { u += rate }";
        /// assert_eq!(stencilc::check(source, &options)?.grid()[1], ("x".to_owned(), 60));
        /// # Ok::<(), stencilc::Error>(())
        /// ```
        #[derive(Clone, Debug, Default)]
        #[non_exhaustive]
        pub struct Options {
            /// Replaces the sizes of the `grid`.
            pub size: Option<Vec<u64>>,
            /// Replaces `steps`. The planner fits its time blocks to a run of this length.
            pub steps: Option<u64>,
            /// Replaces `precision`.
            pub precision: Option<Precision>,
            /// Names of constants, each with the text of the expression that replaces its own. The last for a name counts.
            pub defines: Vec<(String, String)>,
            /// Computes all arithmetic as written.
            pub strict: bool,
            /// Lets a run go on when a step makes NaN or infinity out of finite values, which is otherwise an error.
            pub allow_nan: bool,
            /// Ends a run on any NaN or infinity in its fields and scalars, even one that it started with.
            pub stop_on_nan: bool,
            /// Finds the statement in which a run blew up, however much time and memory the replay takes.
            pub locate_nan: bool,
            /// Up to 1,024. The default is `OMP_NUM_THREADS`, or else the cores that the process may use.
            pub threads: Option<usize>,
            $($(#[$doc])* pub $option: Option<$type>,)*
            /// The machine to plan and predict for. The default is [`Machine::host`].
            pub machine: Option<Machine>,
        }

        impl Options {
            /// For one process, and for code that is only modelled until its `host` is set.
            pub(crate) fn request(&self) -> Request {
                Request {
                    $($knob: self.$option.clone().map(knobs::$kind::ask),)*
                    executor: match self.backend {
                        Some(Backend::Reference) => ExecutorKind::Interpreter,
                        _ => ExecutorKind::Engine,
                    },
                    threads: self.thread_count(),
                    ..Request::default()
                }
            }
        }
    };
}

stencilc_compiler::with_knobs!(declare_options);

impl Options {
    pub(crate) fn overrides(&self) -> Overrides {
        let mut defines: Vec<(String, String)> = Vec::new();
        for (name, value) in &self.defines {
            defines.retain(|(earlier, _)| earlier != name);
            defines.push((name.clone(), value.clone()));
        }
        Overrides {
            size: self.size.clone(),
            steps: self.steps,
            precision: self.precision.map(Precision::inner),
            defines,
        }
    }

    /// The text that replaces the value of `name`, if any does.
    pub(crate) fn defined(&self, name: &str) -> Option<&str> {
        let (_, value) = self.defines.iter().rfind(|(defined, _)| defined == name)?;
        Some(value)
    }

    pub(crate) fn thread_count(&self) -> usize {
        if let Some(threads) = self.threads {
            return threads;
        }
        let default = match host::asked_threads() {
            Ok(Some(asked)) => asked,
            _ => host::cores(),
        };
        default.min(MAX_THREADS)
    }

    pub(crate) fn validate(&self) -> Result<()> {
        match self.threads {
            Some(0) => Err(Error::argument("a run needs at least 1 thread")),
            Some(n) if n > MAX_THREADS => Err(Error::argument(format!(
                "{n} threads are more than the limit of 1,024"
            ))),
            _ if self.allow_nan && self.stop_on_nan => Err(Error::argument(
                "`allow_nan` and `stop_on_nan` contradict each other",
            )),
            _ if self.time_block == Some(0) => {
                Err(Error::argument("a time block has at least 1 step"))
            }
            _ => Ok(()),
        }
    }
}
