//! One instance, and its calls under a deadline, a memory cap and an output cap.

use std::mem;
use std::time::Duration;

use bytesize::ByteSize;
use pillion_sdk::memory::MemoryState;
use tokio::runtime::{self, Runtime};
use tracing::debug;
use wasmtime::{Store, Trap, WasmBacktrace};

use super::bindings::{self, pillion::plugin::types as wit};
use super::engine::Plugin;
use super::host::Host;
use super::{Effects, Stop, deadline, effects};
use crate::letter::{Cause, Kind};
use crate::logging::one_line;
use crate::record::{Batch, Partition, Route};

const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);
const MAX_FRAMES: usize = 8;
/// Frames of Rust's panic machinery, and of the SDK.
const PLUMBING: &[&str] = &["core::", "std::", "alloc::", "__rust", "rust_", "pillion_sdk::", "pillion:"];

#[derive(Clone, Copy)]
pub enum Call<'a> {
    /// The batch must not be empty.
    Handle(&'a Partition, &'a Batch),
    /// Its outputs take this route's offset and timestamp, which is the time of the tick.
    Tick(&'a Partition, Route),
}

#[derive(Clone, Copy, Default)]
pub struct Needs {
    pub state: bool,
    pub tick_interval: Option<Duration>,
}

/// Wakes a guest that sleeps, and ends one that sleeps for too long.
pub struct Timer(Runtime);

impl Timer {
    pub fn new() -> Self {
        Self(runtime::Builder::new_current_thread().enable_time().build().expect("it needs no resources"))
    }
}

pub struct Instance {
    store: Store<Host>,
    exports: bindings::Plugin,
    pub needs: Needs,
    /// Its memory after its first call.
    warm_bytes: Option<usize>,
}

impl Instance {
    pub fn start(Plugin { template, config, .. }: &Plugin, timer: &Timer) -> Result<Self, String> {
        let mut store = Store::new(template.engine(), Host::new(config.clone()));
        store.limiter(|host| host);
        store.set_hostcall_fuel(config.max_output);
        store.epoch_deadline_async_yield_and_update(1);
        let start = async |store: &mut Store<Host>| {
            let exports = template.instantiate_async(&mut *store).await?;
            Ok((exports.pillion_plugin_handler().call_init(store).await?, exports))
        };
        let (needs, exports) =
            limited(&mut store, timer, start).map_err(|(_, cause)| format!("while starting, it {cause}"))?;
        let needs = needs
            .map_err(|reason| format!("it refused to start: {}; check [pipeline.plugin.config]", one_line(&reason)))?;
        let needs = Needs { state: needs.state, tick_interval: needs.tick_interval_ms.map(Duration::from_millis) };
        Ok(Self { store, exports, needs, warm_bytes: None })
    }

    /// Gives the instance back, if it is fit for another call.
    pub fn call(
        mut self,
        call: Call<'_>,
        state: Option<&mut MemoryState>,
        timer: &Timer,
    ) -> (Option<Self>, Result<Effects, Stop>) {
        let mut state = state.filter(|_| self.needs.state);
        self.store.data_mut().state = state.as_deref_mut().map(mem::take);
        let handler = self.exports.pillion_plugin_handler();
        let returned = limited(&mut self.store, timer, async |store: &mut Store<Host>| match call {
            Call::Handle(partition, batch) => handler.call_handle(store, lower(partition, batch)).await,
            Call::Tick(partition, at) => {
                handler.call_tick(store, &partition.topic, partition.index, at.timestamp).await
            }
        });
        state.into_iter().zip(self.store.data_mut().state.take()).for_each(|(state, lent)| *state = lent);
        let outcome = match returned {
            Err((kind, cause)) => return (None, Err(fault(kind, cause))),
            Ok(Ok(effects)) => effects::accept(effects, call, self.needs).map_err(|cause| fault(Kind::Failed, cause)),
            Ok(Err(wit::Failure::Failed(reason))) => Err(fault(Kind::Failed, format!("failed: {}", one_line(&reason)))),
            Ok(Err(wit::Failure::RetryLater(wit::Retry { reason, after_ms }))) => Err(Stop::RetryLater {
                reason: one_line(&reason),
                after: Duration::from_millis(after_ms.unwrap_or(0)).min(MAX_RETRY_AFTER),
            }),
        };
        ((!self.is_worn()).then_some(self), outcome)
    }

    /// A guest's memory never shrinks. One that has crept halfway to its cap is replaced while no record is at stake.
    fn is_worn(&mut self) -> bool {
        let Host { memory_bytes, config, .. } = self.store.data();
        let worn = *memory_bytes > self.warm_bytes.get_or_insert(*memory_bytes).midpoint(config.max_memory);
        if worn {
            debug!("replacing an instance of the plugin, whose memory has grown to {}", ByteSize(*memory_bytes as u64));
        }
        worn
    }
}

fn lower<'a>(partition: &'a Partition, batch: &'a Batch) -> wit::Batch<'a> {
    let (ends, data) = batch.records.parts();
    wit::Batch {
        topic: &partition.topic,
        partition: partition.index,
        offsets: batch.offsets.bytes(),
        timestamps: batch.timestamps.bytes(),
        records: wit::BlobsParam { ends, data },
    }
}

/// Runs guest code. After an error, which is worded to follow "the plugin", the store must be thrown away.
fn limited<T>(
    store: &mut Store<Host>,
    timer: &Timer,
    guest: impl AsyncFnOnce(&mut Store<Host>) -> wasmtime::Result<T>,
) -> Result<T, (Kind, String)> {
    let config = store.data().config.clone();
    store.set_epoch_deadline(1);
    let outcome = timer.0.block_on(deadline::within(config.timeout, guest(store)));
    let (last_words, last_logged) = (store.data_mut().take_last_words(), store.data_mut().last_logged.take());
    let error = match outcome {
        Some(Ok(returned)) => return Ok(returned),
        Some(Err(error)) => error,
        None => return Err((Kind::TimedOut, format!("did not return within its `timeout` of {:?}", config.timeout))),
    };
    let cause = error.root_cause().to_string();
    let text = match (error.downcast_ref::<Trap>(), last_words) {
        (Some(Trap::UnreachableCodeReached), Some(words)) => format!("trapped: {words}{}", stack(&error)),
        (Some(trap), _) => format!("trapped: {trap}{}", stack(&error)),
        // wasmtime has no public type for this error.
        _ if cause.contains("fuel") => {
            format!("returned more than `max_output`, {}", ByteSize(config.max_output as u64))
        }
        (None, words) => match words.or(last_logged) {
            Some(words) => format!("was stopped: {cause}; it last printed: {words}"),
            None => format!("was stopped: {cause}"),
        },
    };
    Err((Kind::Failed, text))
}

/// The guest's functions, innermost first, as far as its file names them.
fn stack(error: &wasmtime::Error) -> String {
    let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
    let names = frames.iter().filter_map(|frame| Some(format!("{:#}", rustc_demangle::demangle(frame.func_name()?))));
    let mut own = Vec::from_iter(
        names.filter(|name| !PLUMBING.iter().any(|prefix| name.trim_start_matches('<').starts_with(prefix))),
    );
    own.dedup();
    own.truncate(MAX_FRAMES);
    if own.is_empty() { String::new() } else { one_line(&format!("; in {}", own.join(", from "))) }
}

fn fault(kind: Kind, what_it_did: String) -> Stop {
    Stop::Fault(Cause::new(kind, format!("the plugin {what_it_did}")))
}
