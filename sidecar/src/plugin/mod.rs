//! Runs a team's WebAssembly plugin. The generated types stay in here.

mod bindings;
mod component;
mod deadline;
mod effects;
mod engine;
mod host;
mod instance;
mod printed;

use std::time::Duration;

pub use effects::Effects;
pub use engine::{Engine, Plugin};
pub use instance::Runner;

use crate::letter::Cause;

/// Why a call had no effects.
#[derive(Debug, PartialEq, Eq)]
pub enum Stop {
    RetryLater {
        reason: String,
        after: Duration,
    },
    /// A trap, or a broken limit.
    Fault(Cause),
}
