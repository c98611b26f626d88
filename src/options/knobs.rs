//! The kinds of value that the knobs of a plan take. The knobs themselves are the rows of
//! [`stencilc_compiler::with_knobs`].

use std::fmt;

use serde::Serialize;
use stencilc_compiler::plan;
use stencilc_compiler::schedule::Strategy;

use crate::Precision;
use crate::options::spelling::{at_least, crossed, list, one_of, whole};

/// What makes the code of a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Backend {
    /// The AVX2 and AVX-512 emitter.
    Native,
    /// Cranelift, with scalars or 128-bit vectors.
    Cranelift,
    /// The interpreter.
    Reference,
}

/// The width of vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Simd {
    /// No vectors.
    Scalar,
    /// SSE or NEON.
    Bits128,
    /// AVX2.
    Bits256,
    /// AVX-512.
    Bits512,
}

/// How results reach memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Stores {
    /// Through the caches.
    Ordinary,
    /// Past them, which saves reading a line that is only written.
    Streaming,
}

/// How eagerly statements share a loop nest, expressions are stored, and stored values stay in ring buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Scheduling {
    /// The usual limits. Another way is chosen only if it is predicted to be clearly faster, in no more memory.
    Balanced,
    /// Loop nests may read any number of rows.
    Fused,
    /// Statements are fused up to half as many rows.
    Split,
    /// An expression is stored only if that halves its cost.
    Recomputed,
    /// Stored values have whole buffers, and never ring buffers.
    Buffered,
}

/// These display as they are spelt in JSON and on the command line.
macro_rules! display_as_serialized {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}

display_as_serialized!(Backend, Stores, Scheduling);

/// A kind of knob, and the way of its value: from text to an option, to the planner, and back to a report and to text.
pub(crate) trait Knob {
    /// In [`Options`](crate::Options).
    type Set: Clone + Send + Sync + 'static;
    /// In the planner's request.
    type Asked;
    /// In a [`Plan`](crate::Plan).
    type Reported;

    /// Every value, unless they are numbers.
    const WORDS: &[(&str, Self::Set)] = &[];
    /// What stands for the value in the help.
    #[cfg(feature = "cli")]
    const PLACEHOLDER: &str;

    fn read(text: &str) -> Result<Self::Set, String> {
        one_of(text, Self::WORDS)
    }

    fn ask(set: Self::Set) -> Self::Asked;
    fn report(asked: Self::Asked, precision: Precision) -> Self::Reported;
    /// As [`Knob::read`] takes it.
    fn spell(value: &Self::Reported) -> String;
    /// Whether a plan's line leaves it out.
    fn is_off(value: &Self::Reported) -> bool;

    /// Its part of a plan's line, unless it is off.
    fn describe(name: &str, value: &Self::Reported) -> String {
        format!(", {name} {}", Self::spell(value))
    }
}

/// For a kind whose value is the same all along that way.
macro_rules! unchanged {
    ($type:ty, $placeholder:literal) => {
        type Set = $type;
        type Asked = $type;
        type Reported = $type;

        #[cfg(feature = "cli")]
        const PLACEHOLDER: &str = $placeholder;

        fn ask(set: $type) -> $type {
            set
        }

        fn report(asked: $type, _: Precision) -> $type {
            asked
        }
    };
}

/// What makes the code.
pub(crate) struct Maker;

impl Knob for Maker {
    type Set = Backend;
    type Asked = plan::Backend;
    type Reported = Backend;

    const WORDS: &[(&str, Backend)] = &[
        ("native", Backend::Native),
        ("cranelift", Backend::Cranelift),
        ("reference", Backend::Reference),
    ];
    #[cfg(feature = "cli")]
    const PLACEHOLDER: &str = "BACKEND";

    fn ask(set: Backend) -> plan::Backend {
        match set {
            Backend::Native => plan::Backend::Native,
            // The interpreter is asked for as an executor, and is planned as scalar code.
            Backend::Cranelift | Backend::Reference => plan::Backend::Cranelift,
        }
    }

    fn report(asked: plan::Backend, _: Precision) -> Backend {
        match asked {
            plan::Backend::Native => Backend::Native,
            plan::Backend::Cranelift => Backend::Cranelift,
        }
    }

    fn spell(value: &Backend) -> String {
        value.to_string()
    }

    fn is_off(_: &Backend) -> bool {
        false
    }

    fn describe(_: &str, value: &Backend) -> String {
        value.to_string()
    }
}

/// The planner has 0 bits for scalar code, and a report those of one element.
pub(crate) struct Width;

impl Knob for Width {
    type Set = Simd;
    type Asked = u32;
    type Reported = u32;

    const WORDS: &[(&str, Simd)] = &[
        ("scalar", Simd::Scalar),
        ("128", Simd::Bits128),
        ("256", Simd::Bits256),
        ("512", Simd::Bits512),
    ];
    #[cfg(feature = "cli")]
    const PLACEHOLDER: &str = "SIMD";

    fn ask(set: Simd) -> u32 {
        match set {
            Simd::Scalar => 0,
            Simd::Bits128 => 128,
            Simd::Bits256 => 256,
            Simd::Bits512 => 512,
        }
    }

    fn report(bits: u32, precision: Precision) -> u32 {
        bits.max(8 * precision.inner().bytes() as u32)
    }

    fn spell(&bits: &u32) -> String {
        if bits < 128 {
            "scalar".to_owned()
        } else {
            bits.to_string()
        }
    }

    fn is_off(_: &u32) -> bool {
        false
    }

    fn describe(_: &str, &bits: &u32) -> String {
        if bits < 128 {
            " scalar".to_owned()
        } else {
            format!(" {bits}-bit")
        }
    }
}

/// How stores reach memory. The planner has whether they stream.
pub(crate) struct Route;

impl Knob for Route {
    type Set = Stores;
    type Asked = bool;
    type Reported = Stores;

    const WORDS: &[(&str, Stores)] = &[
        ("ordinary", Stores::Ordinary),
        ("streaming", Stores::Streaming),
    ];
    #[cfg(feature = "cli")]
    const PLACEHOLDER: &str = "STORES";

    fn ask(set: Stores) -> bool {
        set == Stores::Streaming
    }

    fn report(streaming: bool, _: Precision) -> Stores {
        if streaming {
            Stores::Streaming
        } else {
            Stores::Ordinary
        }
    }

    fn spell(value: &Stores) -> String {
        value.to_string()
    }

    fn is_off(value: &Stores) -> bool {
        *value == Stores::Ordinary
    }

    fn describe(name: &str, value: &Stores) -> String {
        format!(", {value} {name}")
    }
}

pub(crate) struct Scheduler;

impl Knob for Scheduler {
    type Set = Scheduling;
    type Asked = Strategy;
    type Reported = Scheduling;

    const WORDS: &[(&str, Scheduling)] = &[
        ("balanced", Scheduling::Balanced),
        ("fused", Scheduling::Fused),
        ("split", Scheduling::Split),
        ("recomputed", Scheduling::Recomputed),
        ("buffered", Scheduling::Buffered),
    ];
    #[cfg(feature = "cli")]
    const PLACEHOLDER: &str = "SCHEDULE";

    fn ask(set: Scheduling) -> Strategy {
        match set {
            Scheduling::Balanced => Strategy::Balanced,
            Scheduling::Fused => Strategy::Fused,
            Scheduling::Split => Strategy::Split,
            Scheduling::Recomputed => Strategy::Recomputed,
            Scheduling::Buffered => Strategy::Buffered,
        }
    }

    fn report(asked: Strategy, _: Precision) -> Scheduling {
        match asked {
            Strategy::Balanced => Scheduling::Balanced,
            Strategy::Fused => Scheduling::Fused,
            Strategy::Split => Scheduling::Split,
            Strategy::Recomputed => Scheduling::Recomputed,
            Strategy::Buffered => Scheduling::Buffered,
        }
    }

    fn spell(value: &Scheduling) -> String {
        value.to_string()
    }

    fn is_off(value: &Scheduling) -> bool {
        *value == Scheduling::Balanced
    }

    fn describe(name: &str, value: &Scheduling) -> String {
        format!(", {value} {name}")
    }
}

pub(crate) struct Switch;

impl Knob for Switch {
    unchanged!(bool, "SWITCH");

    const WORDS: &[(&str, bool)] = &[("on", true), ("off", false)];

    fn spell(&is_on: &bool) -> String {
        if is_on { "on" } else { "off" }.to_owned()
    }

    fn is_off(&is_on: &bool) -> bool {
        !is_on
    }

    fn describe(name: &str, _: &bool) -> String {
        format!(", {name}")
    }
}

/// A count, from 1 on.
pub(crate) struct Steps;

impl Knob for Steps {
    unchanged!(u64, "N");

    fn read(text: &str) -> Result<u64, String> {
        at_least(text, 1)
    }

    fn spell(value: &u64) -> String {
        value.to_string()
    }

    fn is_off(&value: &u64) -> bool {
        value == 1
    }
}

/// Points of a row, where 0 is all.
pub(crate) struct Length;

impl Knob for Length {
    unchanged!(u64, "N|none");

    fn read(text: &str) -> Result<u64, String> {
        if text == "none" { Ok(0) } else { whole(text) }
    }

    fn spell(value: &u64) -> String {
        if Self::is_off(value) {
            "none".to_owned()
        } else {
            value.to_string()
        }
    }

    fn is_off(&value: &u64) -> bool {
        value == 0
    }
}

/// Points of each axis, where 0 is all.
pub(crate) struct Extents;

impl Knob for Extents {
    unchanged!(Vec<u64>, "EXTENTS|none");

    fn read(text: &str) -> Result<Vec<u64>, String> {
        if text == "none" {
            Ok(vec![0])
        } else {
            list(text, 0)
        }
    }

    fn spell(value: &Vec<u64>) -> String {
        if Self::is_off(value) {
            "none".to_owned()
        } else {
            crossed(value)
        }
    }

    fn is_off(value: &Vec<u64>) -> bool {
        value.iter().all(|&extent| extent == 0)
    }
}

/// A count for each axis, from 1 on.
pub(crate) struct Factors;

impl Knob for Factors {
    unchanged!(Vec<u64>, "FACTORS");

    fn read(text: &str) -> Result<Vec<u64>, String> {
        if text == "none" {
            Ok(vec![1])
        } else {
            list(text, 1)
        }
    }

    fn spell(value: &Vec<u64>) -> String {
        crossed(value)
    }

    fn is_off(value: &Vec<u64>) -> bool {
        value.iter().all(|&factor| factor == 1)
    }
}
