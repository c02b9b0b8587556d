//! Runs a team's WebAssembly plugin. The generated types stay in here.

mod bindings;
mod component;
mod effects;
mod engine;
mod host;
mod instance;
mod printed;

use std::time::Duration;

pub use engine::{Engine, Plugin};
pub use instance::Runner;

/// Why a call had no effects.
#[derive(Debug, PartialEq, Eq)]
pub enum Stop {
    RetryLater {
        reason: String,
        after: Duration,
    },
    /// A trap, a broken limit or a rejection, in words that follow "at offset N, ".
    Fault(String),
}
