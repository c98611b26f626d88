//! The names of a store's small files, and the conventions by which xarray and stencilc read them.

pub const GROUP: &str = ".zgroup";
pub const ARRAY: &str = ".zarray";
pub const ATTRIBUTES: &str = ".zattrs";
/// A copy of all the other small files, which is what xarray reads.
pub const ALL_METADATA: &str = ".zmetadata";
pub const DIMENSIONS: &str = "_ARRAY_DIMENSIONS";
pub const INDEX_TYPE: &str = "<i8";
/// That of the steps of a series, by which a dimension that grows is known.
pub const TIMES_IN_A_CHUNK: usize = 1 << 9;
