//! All that the rest of the process sees of a running pipeline. Its methods may block while they ask the cluster.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use crossbeam_channel::Sender;
use tracing::{error_span, info};

use super::Message;
use crate::config::PipelineConfig;
use crate::control::Control;
use crate::kafka::{Cluster, Peeker, Settings};
use crate::ledger::Ledger;
use crate::offsets::origin::Layout;
use crate::plugin::{self, Current};
use crate::record::Partition;
use crate::steer::view::Status;
use crate::threads::Bell;

/// What the driver knows, at one moment.
pub struct Inspection {
    pub layout: Layout,
    pub owned: HashMap<Partition, Owned>,
    pub waiting: Vec<String>,
}

pub struct Owned {
    pub status: Status,
    pub durable: Option<i64>,
}

#[derive(Clone)]
pub struct Handle {
    pub(super) group: Arc<str>,
    pub(super) config: Arc<PipelineConfig>,
    pub(super) plugin: Option<Current>,
    pub(super) messages: Sender<Message>,
    pub(super) cluster: Cluster,
    pub(super) ledger: Ledger,
    pub(super) control: Control,
    pub(super) settings: Settings,
    /// Made when it is first needed.
    pub(super) peeker: Arc<Mutex<Option<Peeker>>>,
    /// Held from looking for a request id until its command is posted.
    pub(super) planning: Arc<Mutex<()>>,
    /// Held for the whole of a replay.
    pub(super) replay_lock: Arc<Mutex<()>>,
    pub(super) running_replay: Arc<Mutex<Option<Sender<Message>>>>,
}

impl Handle {
    pub(super) fn new(
        config: &PipelineConfig,
        settings: &Settings,
        plugin: Option<Current>,
        messages: Sender<Message>,
        cluster: Cluster,
        ledger: Ledger,
        control: Control,
    ) -> Self {
        let (group, settings) = (config.group.clone(), settings.clone());
        Self {
            group,
            config: Arc::new(config.clone()),
            plugin,
            messages,
            cluster,
            ledger,
            control,
            settings,
            peeker: Arc::default(),
            planning: Arc::default(),
            replay_lock: Arc::default(),
            running_replay: Arc::default(),
        }
    }

    pub fn group(&self) -> &str {
        &self.group
    }

    pub fn plugin_status(&self) -> Option<plugin::Status> {
        self.plugin.as_ref().map(Current::status)
    }

    /// As [`Current::watch`].
    pub fn watch_plugin(&self) -> Option<Bell> {
        let (_span, messages) = (error_span!("pipeline", group = %self.group).entered(), self.messages.clone());
        let plugin = self.plugin.as_ref().inspect(|plugin| info!("the plugin is {}", plugin.status().sha256))?;
        Some(plugin.watch(move || _ = messages.send(Message::NewPlugin)))
    }

    pub fn stop(&self, deadline: Instant) {
        let replay = self.running_replay.lock().unwrap_or_else(PoisonError::into_inner);
        replay.iter().chain([&self.messages]).for_each(|messages| _ = messages.send(Message::Stop { deadline }));
    }

    pub(super) fn inspect(&self) -> Result<Inspection, String> {
        let (reply, inspected) = crossbeam_channel::bounded(1);
        let _ = self.messages.send(Message::Inspect(reply));
        inspected.recv().map_err(|_| "the pipeline has stopped".into())
    }
}
