//! Storage, threads and the tile walk. Internal to stencilc: the API is unstable.

pub mod files;

mod calibrate;

pub mod host;
