//! One thread's calls to a plugin.

use std::sync::Arc;
use std::time::Duration;

use pillion_sdk::memory::MemoryState;

use super::engine::Plugin;
use super::instance::{Call, Instance, Timer};
use super::{Current, Effects, Stop};
use crate::threads;

/// Keeps an instance for as long as its calls return and its memory has room.
pub struct Runner {
    current: Current,
    plugin: Plugin,
    instance: Option<Instance>,
    timer: Timer,
}

impl Runner {
    pub fn new(current: Current) -> Self {
        Self { plugin: current.plugin(), current, instance: None, timer: Timer::new() }
    }

    /// Goes over to the plugin that is current, and returns its hash.
    pub fn follow(&mut self) -> &Arc<str> {
        let plugin = self.current.plugin();
        if plugin.sha256 != self.plugin.sha256 {
            // Unmapping an instance's memory and its code takes milliseconds.
            threads::discard((self.instance.take(), std::mem::replace(&mut self.plugin, plugin)));
        }
        &self.plugin.sha256
    }

    /// The next call gets a new instance.
    pub fn renew(&mut self) {
        self.instance = None;
    }

    /// `state` is only read: its changes are in the effects.
    pub fn call(&mut self, call: Call<'_>, state: Option<&mut MemoryState>) -> Result<Effects, Stop> {
        let instance = match self.instance.take().or_else(|| self.current.take_spare(&self.plugin)) {
            Some(instance) => instance,
            // It started before, so this is no record's fault.
            None => Instance::start(&self.plugin, &self.timer)
                .map_err(|reason| Stop::RetryLater { reason, after: Duration::ZERO })?,
        };
        let outcome;
        (self.instance, outcome) = instance.call(call, state, &self.timer);
        outcome
    }
}
