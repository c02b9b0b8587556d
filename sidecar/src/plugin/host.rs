//! All that a guest can reach: the world's imports, and a WASI with no files, network or environment.

use std::sync::Arc;

use bytesize::ByteSize;
use tracing::{debug, error, info, warn};
use wasmtime::ResourceLimiter;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::bindings::pillion::plugin::{config, log, metrics, state, types};
use super::printed::Printed;
use crate::config::PluginConfig;
use crate::logging::one_line;

const MAX_WASI_HANDLES: usize = 10_000;

pub struct Host {
    config: Arc<PluginConfig>,
    wasi: WasiCtx,
    handles: ResourceTable,
    printed: Printed,
    panic: Option<String>,
    /// Summed over all of the guest's memories and tables.
    memory_bytes: usize,
}

impl Host {
    pub fn new(config: Arc<PluginConfig>) -> Self {
        let printed = Printed::default();
        let mut wasi = WasiCtx::builder();
        wasi.stdout(printed.clone()).stderr(printed.clone());
        wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        let mut handles = ResourceTable::new();
        handles.set_max_capacity(MAX_WASI_HANDLES);
        Self { config, wasi: wasi.build(), handles, printed, panic: None, memory_bytes: 0 }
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
            log::Level::Panic => self.panic = Some(message),
        }
    }
}

impl metrics::Host for Host {
    fn report(&mut self, samples: Vec<metrics::Sample>) {
        for sample in samples {
            debug!("plugin metric: {}", one_line(&format!("{} {:?} {}", sample.name, sample.labels, sample.value)));
        }
    }
}

impl config::Host for Host {
    fn json(&mut self) -> String {
        self.config.json.clone()
    }
}

impl state::Host for Host {
    fn get(&mut self, _keys: state::Blobs) -> Result<state::Blobs, state::StateError> {
        Err(stateless())
    }

    fn scan(
        &mut self,
        _prefix: Vec<u8>,
        _after: Option<Vec<u8>>,
        _limit: u32,
    ) -> Result<state::Blobs, state::StateError> {
        Err(stateless())
    }
}

fn stateless() -> state::StateError {
    state::StateError::Unavailable("this pipeline keeps no state".into())
}
