//! Pillion, a Kafka consumer sidecar. `docs/architecture.md` is the tour.
//!
//! Modules import only from the groups listed after their own.

// Entry.
mod app;
pub mod cli;

// Surface.
pub mod admin;
mod project;
mod trial;

// Driver.
mod pipeline;

// Adapters, which do not import each other.
mod control;
mod ledger;
mod plugin;
mod sink;

// Shared.
pub mod config;
mod kafka;
mod logging;
mod memory;
mod threads;

// Pure: no I/O, and no clock.
mod flow;
mod lease;
mod letter;
mod offsets;
mod partition;
mod record;
mod steer;
mod times;

#[cfg(test)]
mod seeded;
