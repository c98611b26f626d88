//! What is known of a machine, and its text form.

mod assumptions;
mod builtin;
mod description;
mod figures;
mod fitted;
mod isa;
mod typical;
mod units;
mod validation;

pub use assumptions::{Assumptions, PlainLoops};
pub use builtin::CacheShape;
pub use description::DescriptionError;
pub use figures::*;
pub use fitted::{Constant, Fitted};
pub use isa::Isa;
pub use units::{Bytes, BytesPerSecond, Cycles, LINE_BYTES, Lines, Seconds};
