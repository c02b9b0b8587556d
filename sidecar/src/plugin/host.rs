//! All that a guest can reach: the world's imports, and a WASI with no files, network or environment.

use std::sync::Arc;

use bytesize::ByteSize;
use pillion_sdk::memory::MemoryState;
use pillion_sdk::packed::Blobs;
use tracing::{Level, debug, enabled, error, info, warn};
use wasmtime::ResourceLimiter;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::bindings::pillion::plugin::{config, log, metrics, state, types};
use super::printed::Printed;
use crate::config::PluginConfig;
use crate::logging::one_line;

const MAX_WASI_HANDLES: usize = 10_000;

pub struct Host {
    pub config: Arc<PluginConfig>,
    /// Lent for the length of a call.
    pub state: Option<MemoryState>,
    wasi: WasiCtx,
    handles: ResourceTable,
    printed: Printed,
    panic: Option<String>,
    /// A guest that exits, as with Go's `log.Fatal`, logs why first.
    pub last_logged: Option<String>,
    /// Summed over all of the guest's memories and tables.
    pub memory_bytes: usize,
}

impl Host {
    pub fn new(config: Arc<PluginConfig>) -> Self {
        let printed = Printed::default();
        let mut wasi = WasiCtx::builder();
        wasi.stdout(printed.clone()).stderr(printed.clone());
        wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        let mut handles = ResourceTable::new();
        handles.set_max_capacity(MAX_WASI_HANDLES);
        Self {
            config,
            state: None,
            wasi: wasi.build(),
            handles,
            printed,
            panic: None,
            last_logged: None,
            memory_bytes: 0,
        }
    }

    /// What the guest said about its own failure, if anything, since this was last called.
    pub fn take_last_words(&mut self) -> Option<String> {
        let printed = self.printed.take_recent();
        self.panic.take().or(Some(printed)).filter(|words| !words.is_empty())
    }

    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.memory_bytes = self.memory_bytes.saturating_add(bytes);
        if self.memory_bytes > self.config.max_memory {
            wasmtime::bail!("it needs more memory than `max_memory`, {}", ByteSize(self.config.max_memory as u64));
        }
        Ok(true)
    }
}

impl ResourceLimiter for Host {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired - current)
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow((desired - current).saturating_mul(size_of::<usize>()))
    }

    // Each reserves 4 GiB of address space, however little it holds.
    fn memories(&self) -> usize {
        4
    }
}

impl WasiView for Host {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.handles }
    }
}

impl types::Host for Host {}

impl log::Host for Host {
    fn log(&mut self, level: log::Level, message: String) {
        let message = one_line(&message);
        match level {
            log::Level::Debug => debug!("plugin: {message}"),
            log::Level::Info => info!("plugin: {message}"),
            log::Level::Warn => warn!("plugin: {message}"),
            log::Level::Error => error!("plugin: {message}"),
            log::Level::Panic => return self.panic = Some(message),
        }
        self.last_logged = Some(message);
    }
}

impl metrics::Host for Host {
    fn report(&mut self, samples: Vec<metrics::Sample>) {
        for metrics::Sample { name, labels, value, .. } in samples.iter().filter(|_| enabled!(Level::DEBUG)) {
            let labels = Vec::from_iter(labels.iter().map(|(name, value)| format!("{name}={value:?}")));
            debug!("plugin metric: {}", one_line(&format!("{name}{{{}}} {value}", labels.join(","))));
        }
    }
}

impl config::Host for Host {
    fn json(&mut self) -> String {
        self.config.json.clone()
    }
}

impl state::Host for Host {
    fn get(&mut self, keys: state::Blobs) -> Result<state::Blobs, state::StateError> {
        let keys = Blobs::from_parts(keys.ends, keys.data);
        keys.check(1).map_err(|flaw| state::StateError::Unavailable(format!("the keys are malformed: {flaw}")))?;
        self.answer(self.stored()?.get_many(&keys))
    }

    fn scan(&mut self, prefix: Vec<u8>, after: Option<Vec<u8>>, limit: u32) -> Result<state::Blobs, state::StateError> {
        self.answer(self.stored()?.scan(&prefix, after.as_deref(), limit as usize))
    }
}

impl Host {
    fn stored(&self) -> Result<&MemoryState, state::StateError> {
        let why = "the plugin did not ask for state, or is not handling a partition";
        self.state.as_ref().ok_or_else(|| state::StateError::Unavailable(why.into()))
    }

    fn answer<'a>(&self, found: impl Iterator<Item = Option<&'a [u8]>>) -> Result<state::Blobs, state::StateError> {
        let (mut blobs, mut bytes) = (Blobs::default(), 0);
        for blob in found {
            bytes += blob.map_or(0, <[u8]>::len);
            if bytes > self.config.max_output {
                let limit = ByteSize(self.config.max_output as u64);
                return Err(state::StateError::TooLarge(format!("one read of state may give `max_output`, {limit}")));
            }
            blobs.push(blob);
        }
        let (ends, data) = blobs.into_parts();
        Ok(state::Blobs { ends, data })
    }
}
