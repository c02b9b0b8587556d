//! How much moves at a time.

pub mod batcher;
pub mod budget;
