//! From an operator's request to orders for partitions, and what replicas tell each other about them.

pub mod board;
pub mod command;
pub mod plan;
pub mod request;
pub mod view;
