//! Write a Pillion plugin: one function over a record, compiled to WebAssembly.
//!
//! ```
//! use pillion_sdk::{Output, Record, Result, testing};
//!
//! fn drop_tombstones(record: Record<'_>, out: &mut Output) -> Result {
//!     if record.value().is_some() {
//!         out.forward(record);
//!     }
//!     Ok(())
//! }
//! pillion_sdk::export!(drop_tombstones);
//!
//! # fn main() {
//! let input = testing::Input::new().record("a", "1").record("b", None);
//! assert_eq!(testing::run(drop_tombstones, &input).unwrap().values(), ["1"]);
//! # }
//! ```
//!
//! For configuration or state, or to see a whole batch at once, implement [`Plugin`].

#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod abi;
mod batch;
mod error;
#[cfg(not(target_arch = "wasm32"))]
mod host;
pub mod log;
pub mod memory;
pub mod metrics;
mod output;
pub mod packed;
mod plugin;
mod state;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;

#[cfg(target_arch = "wasm32")]
use abi::host;
pub use batch::{Batch, Record};
pub use error::{Error, Result};
pub use output::{Emitted, Field, Output};
pub use plugin::{NoConfig, Plugin, Tick};
pub use state::State;
