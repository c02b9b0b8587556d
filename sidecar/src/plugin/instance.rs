//! One call at a time under a deadline, a memory cap and an output cap.

use std::time::Duration;

use bytesize::ByteSize;
use tokio::runtime::{self, Runtime};
use wasmtime::{Store, Trap};

use super::bindings::{self, pillion::plugin::types as wit};
use super::host::Host;
use super::{Effects, Plugin, Stop, deadline, effects};
use crate::letter::{Cause, Kind};
use crate::logging::one_line;
use crate::record::{Batch, Partition};

const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// A worker thread's instance of a plugin, replaced whenever a call does not return.
pub struct Runner {
    plugin: Plugin,
    instance: Option<Instance>,
    /// Only for its timer.
    runtime: Runtime,
}

struct Instance {
    store: Store<Host>,
    exports: bindings::Plugin,
}

impl Runner {
    pub fn new(plugin: Plugin) -> Self {
        let runtime = runtime::Builder::new_current_thread().enable_time().build();
        Self { plugin, instance: None, runtime: runtime.expect("a runtime without I/O needs no resources") }
    }

    pub fn warm_up(&mut self) -> Result<(), String> {
        self.instance = Some(self.instantiate()?);
        Ok(())
    }

    /// The next call gets a new instance.
    pub fn renew(&mut self) {
        self.instance = None;
    }

    /// The batch must not be empty.
    pub fn call(&mut self, partition: &Partition, batch: &Batch) -> Result<Effects, Stop> {
        let Instance { mut store, exports } = match self.instance.take() {
            Some(instance) => instance,
            // It started before, so this is no record's fault.
            None => self.instantiate().map_err(|reason| Stop::RetryLater { reason, after: Duration::ZERO })?,
        };
        let (ends, data) = batch.records.parts();
        let input = wit::Batch {
            topic: &partition.topic,
            partition: partition.index,
            offsets: batch.offsets.bytes(),
            timestamps: batch.timestamps.bytes(),
            records: wit::BlobsParam { ends, data },
        };
        let call = async |store: &mut Store<Host>| exports.pillion_plugin_handler().call_handle(store, input).await;
        let returned = self.limited(&mut store, call).map_err(|(kind, cause)| fault(kind, cause))?;
        self.instance = Some(Instance { store, exports });
        match returned {
            Ok(effects) => effects::accept(effects, batch).map_err(|cause| fault(Kind::Failed, cause)),
            Err(wit::Failure::Failed(reason)) => Err(fault(Kind::Failed, format!("failed: {}", one_line(&reason)))),
            Err(wit::Failure::RetryLater(wit::Retry { reason, after_ms })) => Err(Stop::RetryLater {
                reason: one_line(&reason),
                after: Duration::from_millis(after_ms.unwrap_or(0)).min(MAX_RETRY_AFTER),
            }),
        }
    }

    fn instantiate(&self) -> Result<Instance, String> {
        let Plugin { template, config } = &self.plugin;
        let mut store = Store::new(template.engine(), Host::new(config.clone()));
        store.limiter(|host| host);
        store.set_hostcall_fuel(config.max_output);
        store.epoch_deadline_async_yield_and_update(1);
        let start = async |store: &mut Store<Host>| {
            let exports = template.instantiate_async(&mut *store).await?;
            Ok((exports.pillion_plugin_handler().call_init(store).await?, exports))
        };
        let (needs, exports) =
            self.limited(&mut store, start).map_err(|(_, cause)| format!("while starting, it {cause}"))?;
        let needs = needs
            .map_err(|reason| format!("it refused to start: {}; check [pipeline.plugin.config]", one_line(&reason)))?;
        if needs.state || needs.tick_interval_ms.is_some() {
            return Err("it needs state or ticks, which this version of Pillion does not provide".into());
        }
        Ok(Instance { store, exports })
    }

    /// Runs guest code. After an error, which is worded to follow "the plugin", the store must be thrown away.
    fn limited<T>(
        &self,
        store: &mut Store<Host>,
        guest: impl AsyncFnOnce(&mut Store<Host>) -> wasmtime::Result<T>,
    ) -> Result<T, (Kind, String)> {
        let config = &self.plugin.config;
        store.set_epoch_deadline(1);
        let outcome = self.runtime.block_on(deadline::within(config.timeout, guest(store)));
        let last_words = store.data_mut().take_last_words();
        let error = match outcome {
            Some(Ok(returned)) => return Ok(returned),
            Some(Err(error)) => error,
            None => {
                return Err((Kind::TimedOut, format!("did not return within its `timeout` of {:?}", config.timeout)));
            }
        };
        let cause = error.root_cause().to_string();
        let text = match (error.downcast_ref::<Trap>(), last_words) {
            (Some(Trap::UnreachableCodeReached), Some(words)) => format!("trapped: {words}"),
            (Some(trap), _) => format!("trapped: {trap}"),
            // wasmtime has no public type for this error.
            _ if cause.contains("fuel") => {
                format!("returned more than `max_output`, {}", ByteSize(config.max_output as u64))
            }
            (None, Some(words)) => format!("was stopped: {cause}; it last printed: {words}"),
            (None, None) => format!("was stopped: {cause}"),
        };
        Err((Kind::Failed, text))
    }
}

fn fault(kind: Kind, what_it_did: String) -> Stop {
    Stop::Fault(Cause::new(kind, format!("the plugin {what_it_did}")))
}
