use std::time::Duration;

use serde::de::{DeserializeOwned, IgnoredAny};

use crate::{Batch, Output, Result};

/// The configuration of a plugin that takes none.
pub type NoConfig = IgnoredAny;

/// A call that comes with time, not with records.
#[derive(Clone, Copy, Debug)]
pub struct Tick<'a> {
    pub topic: &'a str,
    pub partition: i32,
    /// Milliseconds since 1970.
    pub now: i64,
}

/// A plugin that has configuration or state, or that works on whole batches.
///
/// Each worker thread has an instance of its own, which serves any partition and is replaced after
/// a trap. So fields are a cache: never keep in them what must outlive one call.
pub trait Plugin: Sized + 'static {
    /// Read from `[pipeline.plugin.config]`.
    type Config: DeserializeOwned;

    /// Whether it uses [`Output::state`].
    const STATE: bool = false;

    /// An error here stops the sidecar at start-up, with its reason.
    fn new(config: Self::Config) -> Result<Self>;

    /// To reject single records, use [`Batch::each`]. A rejection returned from here fails the
    /// whole call, and the host then offers the records one at a time to find the bad one.
    fn handle(&mut self, batch: &Batch, out: &mut Output) -> Result;

    /// How often it wants [`Plugin::tick`] for each partition.
    fn tick_interval(&self) -> Option<Duration> {
        None
    }

    fn tick(&mut self, _tick: Tick<'_>, _out: &mut Output) -> Result {
        Ok(())
    }
}

pub(crate) fn configure<P: Plugin>(json: &str) -> Result<P> {
    P::new(serde_json::from_str(json)?)
}

/// Makes the crate a plugin: `export!(function)` for a function over one [`Record`](crate::Record),
/// or `export!(plugin = Type)` for a [`Plugin`].
#[macro_export]
macro_rules! export {
    (plugin = $plugin:ty) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            type Exported = $crate::abi::Adapter<$plugin>;
    $crate::abi::bindings::export_handler!(Exported with_types_in $crate::abi::bindings);
        };

        // Native builds export nothing. This keeps the plugin type-checked, and from looking unused.
        #[cfg(not(target_arch = "wasm32"))]
        const _: () = {
            let _ = <$plugin as $crate::Plugin>::handle;
        };
    };
    ($function:path) => {
        const _: () = {
            struct EachRecord;

            impl $crate::Plugin for EachRecord {
                type Config = $crate::NoConfig;

                fn new(_: Self::Config) -> $crate::Result<Self> {
                    Ok(Self)
                }

                fn handle(&mut self, batch: &$crate::Batch, out: &mut $crate::Output) -> $crate::Result {
                    batch.each(out, $function)
                }
            }

            $crate::export!(plugin = EachRecord);
        };
    };
}
