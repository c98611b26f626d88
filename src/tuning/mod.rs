//! Times plans: to choose the fastest, or across a range of one option.

pub(crate) mod sweep;
pub(crate) mod timing;
pub(crate) mod tune;
