//! Decides what each loop nest computes. Values go by their [contents](contents::Content) here, and have no buffers yet.
//!
//! In order: [`contents`] finds the copies that move no data, [`groups`] fuses statements, [`stored`] picks the
//! expressions to store, [`stages`] builds the loop nests, which [`far_reads`] cuts round strips, and [`producers`] folds
//! some of them into their consumers. An [`ordered`] segment has one simpler pass in place of the last four.

mod builder;
pub mod contents;
mod far_reads;
pub mod groups;
pub mod ordered;
pub mod producers;
mod rows;
pub mod stages;
pub mod stored;
