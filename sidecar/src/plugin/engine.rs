//! Compiles plugins, and keeps the clock by which their calls are interrupted.

use std::sync::Arc;
use std::time::Duration;
use std::{fs, thread};

use wasmtime::component::{Component, HasSelf, Linker};

use super::bindings::{self, PluginPre};
use super::component::{self, WRONG_WORLD};
use super::host::Host;
use super::instance::Runner;
use crate::config::{PluginConfig, PluginSource};
use crate::threads;

/// How often a running guest stops to have its deadline checked.
const EPOCH: Duration = Duration::from_millis(50);

#[derive(Debug, thiserror::Error)]
#[error("cannot load the plugin {name}: {cause}")]
pub struct LoadError {
    name: String,
    cause: String,
}

pub struct Engine {
    linker: Linker<Host>,
}

/// A compiled plugin, from which each worker makes its own instances.
#[derive(Clone)]
pub struct Plugin {
    pub(super) template: PluginPre<Host>,
    pub(super) config: Arc<PluginConfig>,
}

impl Default for Engine {
    fn default() -> Self {
        let mut config = wasmtime::Config::new();
        config.epoch_interruption(true);
        let engine = wasmtime::Engine::new(&config).expect("Cranelift supports this machine");
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker).expect("WASI is linked once");
        bindings::Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |host| host).expect("the world is linked once");

        let ticked = engine.weak();
        threads::spawn("epoch", move || {
            while let Some(engine) = ticked.upgrade() {
                engine.increment_epoch();
                thread::sleep(EPOCH);
            }
        });
        Self { linker }
    }
}

impl Engine {
    /// Compiles the plugin and tries its `init`, so that whatever is wrong with it shows at start-up.
    /// Blocks, so it must not be called on tokio's threads.
    pub fn load(&self, config: &PluginConfig) -> Result<Plugin, LoadError> {
        let (name, bytes) = match &config.source {
            PluginSource::File(path) => (path.display().to_string(), fs::read(path)),
            PluginSource::Embedded(bytes) => ("built into Pillion".to_owned(), Ok(bytes.to_vec())),
        };
        let bytes = bytes.map_err(|error| format!("{error}; build it, or correct its path"));
        bytes.and_then(|bytes| self.compile(&bytes, config)).map_err(|cause| LoadError { name, cause })
    }

    fn compile(&self, file: &[u8], config: &PluginConfig) -> Result<Plugin, String> {
        let component = Component::from_binary(self.linker.engine(), &component::from_file(file)?)
            .map_err(|error| format!("it is not valid WebAssembly ({}); build it again", error.root_cause()))?;
        let template = self.linker.instantiate_pre(&component).and_then(PluginPre::new);
        let template = template.map_err(|error| format!("{WRONG_WORLD}: {error:#}"))?;
        let plugin = Plugin { template, config: Arc::new(config.clone()) };
        Runner::new(plugin.clone()).warm_up()?;
        Ok(plugin)
    }
}
