//! The declarations outside the step. Those of fields and boundaries serve the locals of the step too.

pub mod boundary;
pub mod field;
mod point_set;
mod settings;
mod state;
mod until;

pub use self::point_set::{check_unused_positions, declare_point_set};
pub use self::settings::declare_settings;
pub use self::state::declare_state;
pub use self::until::check_until;
