//! A finished schedule, and what later stages ask of it.

pub mod access;
pub mod blocks;
pub mod body;
pub mod distances;
pub mod edges;
pub mod ghosts;
pub mod handles;
pub mod ring_buffers;
mod ring_layout;
pub mod sweeps;
mod text;
mod verify;
