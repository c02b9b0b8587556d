//! `pillion run --shadow`.

use std::io;

use anyhow::Result;
use tokio::sync::oneshot;
use tokio::task::{self, JoinSet};
use tracing::error_span;

use crate::app::{self, Order, Signals};
use crate::config::{Config, ConfigError};
use crate::plugin::Purpose;
use crate::threads::{self, Bell};
use crate::trial::shadow::Shadow;

/// It opens no port and no ledger, so it can run beside the sidecar that it shadows.
pub async fn run(config: Config) -> Result<()> {
    let mut signals = Signals::listen()?;
    let (plugins, config) = task::spawn_blocking(|| (app::load_plugins(&config, Purpose::Trial), config)).await?;
    let (mut running, mut reloads) = (JoinSet::new(), Vec::new());
    for (pipeline, plugin) in config.pipelines.into_iter().zip(plugins?) {
        let span = error_span!("pipeline", group = %pipeline.group);
        reloads.extend(plugin.as_ref().map(|plugin| span.in_scope(|| plugin.watch(|| ()))));
        let shadow = Shadow::new(pipeline, &config.kafka, plugin);
        let shadow = shadow.map_err(|error| ConfigError(format!("[kafka.properties]: {error}")))?;
        let (end, ended) = oneshot::channel();
        span.in_scope(|| threads::spawn("shadow", move || _ = end.send(shadow.run(|lines| Ok(super::write(lines)?)))));
        running.spawn(ended);
    }
    loop {
        tokio::select! {
            Some(ended) = running.join_next() => return ended??.or_else(|error| {
                // The reader has had enough.
                let closed = error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe);
                if closed { Ok(()) } else { Err(error) }
            }),
            order = signals.next() => match order {
                Order::Reload => reloads.iter().for_each(Bell::ring),
                Order::Stop => return Ok(()),
            },
        }
    }
}
