//! Runs a team's WebAssembly plugin. The generated types stay in here.

mod bindings;
mod cache;
pub mod compiler;
mod component;
mod current;
mod deadline;
mod effects;
mod engine;
mod host;
mod instance;
mod printed;
mod runner;

use std::time::Duration;

pub use current::{Current, Look, Purpose, Status};
pub use effects::Effects;
pub use engine::Engine;
pub use instance::Call;
pub use runner::Runner;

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
