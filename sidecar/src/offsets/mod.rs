//! What is stored about a partition's progress, and how a start is chosen from it. No I/O.

pub mod advice;
pub mod checkpoint;
pub mod commits;
pub mod order;
pub mod origin;
pub mod start;
pub mod tag;
