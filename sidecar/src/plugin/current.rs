//! A pipeline's plugin as it is now. A new file takes over once it is compiled and has started.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fs, mem};

use crossbeam_channel::RecvTimeoutError;
use jiff::Timestamp;
use tracing::{error, info};

use super::compiler::Cores;
use super::engine::{Engine, LoadError, Plugin, Wasm};
use super::instance::{Instance, Needs, Timer};
use crate::config::{PluginConfig, PluginSource};
use crate::memory;
use crate::threads::{self, Bell};

/// A file is loaded once it has looked the same twice, so that one which is being written is left alone.
const LOOK_INTERVAL: Duration = Duration::from_millis(250);

/// What a plugin is loaded for.
#[derive(Clone, Copy)]
pub enum Purpose {
    Pipeline {
        workers: usize,
    },
    /// One caller, whose state is in memory.
    Trial,
}

#[derive(Clone)]
pub struct Current(Arc<Shared>);

struct Shared {
    engine: Engine,
    config: Arc<PluginConfig>,
    purpose: Purpose,
    edition: Mutex<Edition>,
}

struct Edition {
    plugin: Plugin,
    needs: Needs,
    /// Started already, so that taking over costs a worker no time.
    spares: Vec<Instance>,
    loaded: Timestamp,
    refusal: Option<String>,
}

pub struct Status {
    pub path: String,
    pub sha256: Arc<str>,
    pub loaded: Timestamp,
    /// Why the file as it is now is not in use.
    pub refusal: Option<String>,
}

impl Current {
    /// Also tries its `init`, so that whatever is wrong with it shows now.
    /// Blocks, so it must not be called on tokio's threads.
    pub fn load(engine: &Engine, config: &PluginConfig, purpose: Purpose) -> Result<Self, LoadError> {
        let config = Arc::new(config.clone());
        let plugin = Wasm::read(&config.source).and_then(|wasm| engine.load(wasm, &config, Cores::All));
        let edition = plugin.and_then(|plugin| Edition::start(plugin, purpose, 1));
        let edition = Mutex::new(edition.map_err(|cause| LoadError::new(&config.source, cause))?);
        Ok(Self(Arc::new(Shared { engine: engine.clone(), config, purpose, edition })))
    }

    pub fn needs(&self) -> Needs {
        self.edition().needs
    }

    pub fn status(&self) -> Status {
        let Edition { plugin, loaded, refusal, .. } = &*self.edition();
        let path = self.0.config.source.to_string();
        Status { path, sha256: plugin.sha256.clone(), loaded: *loaded, refusal: refusal.clone() }
    }

    /// Loads the file again whenever it changes or the bell rings, until the bell is dropped.
    pub fn watch(&self, replaced: impl Fn() + Send + 'static) -> Bell {
        let ((bell, rung), current) = (Bell::new(), self.clone());
        let PluginSource::File(path) = self.0.config.source.clone() else { return bell };
        threads::spawn("reloader", move || {
            // It may have changed since it was first read, so it counts as not tried.
            let (mut tried, mut seen) = (None, None);
            loop {
                let asked = match rung.recv_timeout(LOOK_INTERVAL) {
                    Err(RecvTimeoutError::Disconnected) => return,
                    heard => heard.is_ok(),
                };
                let look = Some(Look::at(&path));
                if asked || (look == seen && look != tried) {
                    tried = look;
                    current.reload(asked, || Some(Look::at(&path)) == look).then(&replaced);
                }
                seen = look;
            }
        });
        bell
    }

    pub(super) fn plugin(&self) -> Plugin {
        self.edition().plugin.clone()
    }

    pub(super) fn take_spare(&self, of: &Plugin) -> Option<Instance> {
        let mut edition = self.edition();
        if edition.plugin.sha256 == of.sha256 { edition.spares.pop() } else { None }
    }

    /// Returns whether another plugin has taken over.
    fn reload(&self, asked: bool, unchanged: impl Fn() -> bool) -> bool {
        let (Shared { engine, config, purpose, .. }, old) = (&*self.0, self.plugin().sha256);
        let callers = if let Purpose::Pipeline { workers } = purpose { *workers } else { 1 };
        let started = Wasm::read(&config.source).and_then(|wasm| {
            (wasm.sha256 != old)
                .then(|| Edition::start(engine.load(wasm, config, Cores::One)?, *purpose, callers))
                .transpose()
        });
        let refusal = match started {
            // Compiling takes long enough for a deploy to be taken back.
            _ if !unchanged() => return false,
            Ok(Some(edition)) => {
                let new = edition.plugin.sha256.clone();
                // Dropped outside the lock.
                let _replaced = mem::replace(&mut *self.edition(), edition);
                info!("the plugin is now {new}, in place of {old}");
                memory::settle();
                return true;
            }
            Ok(None) => None,
            Err(cause) => Some(LoadError::new(&config.source, cause).to_string()),
        };
        match &refusal {
            Some(refusal) => error!("{refusal}. The one that was running goes on: {old}"),
            None if asked => info!("the plugin's file has not changed: {old}"),
            None => {}
        }
        self.edition().refusal = refusal;
        false
    }

    fn edition(&self) -> MutexGuard<'_, Edition> {
        self.0.edition.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Edition {
    fn start(plugin: Plugin, purpose: Purpose, count: usize) -> Result<Self, String> {
        let timer = Timer::new();
        let spares = (0..count).map(|_| Instance::start(&plugin, &timer)).collect::<Result<Vec<_>, _>>()?;
        let needs = spares[0].needs;
        if matches!(purpose, Purpose::Pipeline { .. }) && (needs.state || needs.tick_interval.is_some()) {
            return Err("it needs state or ticks, which only `pillion test` and `--shadow` provide".into());
        }
        Ok(Self { plugin, needs, spares, loaded: Timestamp::now(), refusal: None })
    }
}

/// What changes when a file is written or replaced, also behind a symbolic link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Look(Option<(u64, u64, u64, i64, i64)>);

impl Look {
    pub fn at(path: &Path) -> Self {
        Self(fs::metadata(path).ok().map(|file| (file.dev(), file.ino(), file.len(), file.ctime(), file.ctime_nsec())))
    }
}
