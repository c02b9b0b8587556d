//! Loads plugins, and keeps the clock by which their calls are interrupted.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io, thread};

use sha2::{Digest, Sha256};
use tracing::{debug, warn};
use wasmtime::component::{Component, HasSelf, Linker};

use super::bindings::{self, PluginPre};
use super::cache::Cache;
use super::compiler::{self, Cores};
use super::component::{self, WRONG_WORLD};
use super::host::Host;
use crate::config::{PluginConfig, PluginSource};
use crate::threads;

/// How often a running guest stops to have its deadline checked.
const EPOCH: Duration = Duration::from_millis(50);
/// An interpreter with its libraries takes a tenth of this.
const MAX_FILE_BYTES: u64 = 256 << 20;

#[derive(Debug, thiserror::Error)]
#[error("cannot load the plugin {name}: {cause}")]
pub struct LoadError {
    name: String,
    cause: String,
}

impl LoadError {
    pub(super) fn new(source: &PluginSource, cause: String) -> Self {
        Self { name: source.to_string(), cause }
    }
}

#[derive(Clone)]
pub struct Engine {
    linker: Arc<Linker<Host>>,
}

/// A compiled plugin, from which instances are made.
#[derive(Clone)]
pub(super) struct Plugin {
    pub template: PluginPre<Host>,
    pub config: Arc<PluginConfig>,
    pub sha256: Arc<str>,
}

/// What a plugin's file held at one moment.
pub(super) struct Wasm {
    bytes: Vec<u8>,
    pub sha256: Arc<str>,
}

impl Wasm {
    pub fn read(source: &PluginSource) -> Result<Self, String> {
        let read = |path: &Path| match fs::metadata(path)? {
            file if !file.is_file() => Err(io::Error::other("it is not a file")),
            file if file.len() > MAX_FILE_BYTES => Err(io::Error::other("it is larger than 256 MiB")),
            _ => fs::read(path),
        };
        let bytes = match source {
            PluginSource::File(path) => {
                read(path).map_err(|error| format!("{error}; build it, or correct its path"))?
            }
            PluginSource::Embedded(bytes) => bytes.to_vec(),
        };
        Ok(Self { sha256: format!("{:x}", Sha256::digest(&bytes)).into(), bytes })
    }
}

impl Default for Engine {
    fn default() -> Self {
        let engine = compiler::wasmtime();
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
        Self { linker: Arc::new(linker) }
    }
}

impl Engine {
    /// Puts a plugin's native code in the cache, and returns where. None of it is run.
    pub fn precompile(&self, path: &Path) -> Result<PathBuf, LoadError> {
        let source = PluginSource::File(path.to_owned());
        let fill = || {
            let (wasm, cache) = (Wasm::read(&source)?, Cache::from_env().map_err(|error| error.to_string())?);
            let key = self.key(&wasm);
            let store = || cache.store(&key, &compiler::compile(&wasm.bytes, Cores::All)?).map_err(|it| it.to_string());
            let entry = cache.find(&key).map_or_else(store, Ok)?;
            self.link(&self.map(&entry).map_err(|error| format!("{error:#}"))?).map(|_| entry)
        };
        fill().map_err(|cause| LoadError::new(&source, cause))
    }

    pub(super) fn load(&self, wasm: Wasm, config: &Arc<PluginConfig>, cores: Cores) -> Result<Plugin, String> {
        let template = self.link(&self.component(&wasm, cores)?)?;
        Ok(Plugin { template, config: config.clone(), sha256: wasm.sha256 })
    }

    #[allow(unsafe_code)]
    fn component(&self, wasm: &Wasm, cores: Cores) -> Result<Component, String> {
        let (cache, key) = (Cache::from_env(), self.key(wasm));
        if let Some(component) = cache.as_ref().ok().and_then(|cache| self.map(&cache.find(&key)?).ok()) {
            debug!("the plugin {} is in the compile cache", wasm.sha256);
            return Ok(component);
        }
        let code = compiler::compile(&wasm.bytes, cores)?;
        let stored = cache.and_then(|cache| cache.store(&key, &code)).map_err(wasmtime::Error::from);
        let component = stored.and_then(|entry| self.map(&entry)).or_else(|error| {
            warn!("the compiled plugin is not cached: {error:#}");
            // SAFETY: this very program has just compiled it, with the same settings.
            unsafe { Component::deserialize(self.linker.engine(), &code) }
        });
        component.map_err(|error| format!("{error:#}"))
    }

    /// `entry` must come from the [`Cache`].
    #[allow(unsafe_code)]
    fn map(&self, entry: &Path) -> wasmtime::Result<Component> {
        // SAFETY: the cache gives only whole files that this user or root compiled, and never changes one.
        unsafe { Component::deserialize_file(self.linker.engine(), entry) }
    }

    fn link(&self, component: &Component) -> Result<PluginPre<Host>, String> {
        let template = self.linker.instantiate_pre(component).and_then(PluginPre::new);
        template.map_err(|error| format!("{WRONG_WORLD}: {error:#}"))
    }

    /// Names the file, and all else that its native code depends on.
    fn key(&self, wasm: &Wasm) -> String {
        let settings = (self.linker.engine().precompile_compatibility_hash(), component::WRAPPING);
        format!("{}-{:016x}", wasm.sha256, BuildHasherDefault::<DefaultHasher>::new().hash_one(settings))
    }
}
