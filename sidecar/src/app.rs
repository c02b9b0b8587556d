//! Builds the sidecar from its configuration, runs it, and stops it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::{self, JoinSet};
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use tracing::{info, warn};

use crate::admin;
use crate::config::{Config, ConfigError, PipelineConfig};
use crate::ledger::Ledger;
use crate::memory;
use crate::pipeline::{Handle, Prepared};
use crate::plugin::Engine;

/// Pipelines stop by their deadline. This is for one whose thread is stuck.
const GRACE: Duration = Duration::from_millis(500);

pub struct Sidecar {
    pipelines: Arc<[Handle]>,
    running: JoinSet<Result<()>>,
    servers: JoinSet<Result<()>>,
    health: HealthReporter,
    shutdown_timeout: Duration,
    signals: [Signal; 2],
}

impl Sidecar {
    /// Everything that can be wrong with the set-up shows here, before any group is joined.
    pub async fn start(config: Config) -> Result<Self> {
        let signals = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
        let Config { workers, shutdown_timeout, listen, http_listen, .. } = config;
        let prepared = task::spawn_blocking(move || prepare(config)).await??;
        memory::settle();
        let (grpc, http) = (bind("listen", listen).await?, bind("http_listen", http_listen).await?);
        info!("serving gRPC on {} and probes on {}", grpc.local_addr()?, http.local_addr()?);

        let (health, mut running, mut pipelines) = (HealthReporter::new(), JoinSet::new(), Vec::new());
        for pipeline in prepared {
            let (handle, ended) = pipeline.start(workers);
            let (group, health) = (handle.group().to_owned(), health.clone());
            health.set_service_status(&group, ServingStatus::Serving).await;
            running.spawn(async move {
                let outcome = ended.await?;
                health.set_service_status(&group, ServingStatus::NotServing).await;
                outcome.map_err(|cause| anyhow!("the pipeline {group:?} failed: {cause}"))
            });
            pipelines.push(handle);
        }
        let pipelines: Arc<[Handle]> = pipelines.into();
        let mut servers = JoinSet::new();
        servers.spawn(admin::grpc::serve(grpc, pipelines.clone(), health.clone()));
        servers.spawn(admin::http::serve(http));
        Ok(Self { pipelines, running, servers, health, shutdown_timeout, signals })
    }

    pub fn pipelines(&self) -> Arc<[Handle]> {
        self.pipelines.clone()
    }

    /// Returns after a signal, or when no pipeline is left. The API is served to the last.
    pub async fn run(mut self) -> Result<()> {
        let [terminate, interrupt] = &mut self.signals;
        let (mut outcome, mut give_up) = (Ok(()), None::<Instant>);
        loop {
            tokio::select! {
                ended = self.running.join_next() => match ended {
                    Some(ended) => outcome = outcome.and(ended?),
                    None => break,
                },
                _ = async { tokio::select! { _ = terminate.recv() => (), _ = interrupt.recv() => () } } => {
                    if give_up.is_none() {
                        info!("stopping");
                        let deadline = Instant::now() + self.shutdown_timeout;
                        self.pipelines.iter().for_each(|pipeline| pipeline.stop(deadline));
                        self.health.set_service_status("", ServingStatus::NotServing).await;
                        give_up = Some(deadline + GRACE);
                    }
                }
                _ = tokio::time::sleep_until(give_up.unwrap_or_else(Instant::now).into()), if give_up.is_some() => {
                    warn!("a pipeline did not stop in time");
                    break;
                }
                Some(served) = self.servers.join_next() => bail!("the API stopped: {:#}", served?.err().context("for no reason")?),
            }
        }
        // Closing clients could wait for a broker without end, and the process is about to exit.
        std::mem::forget(self.pipelines);
        outcome
    }
}

fn prepare(config: Config) -> Result<Vec<Prepared>> {
    let mut engine = None;
    let load = |pipeline: &PipelineConfig| {
        pipeline.plugin.as_ref().map(|plugin| engine.get_or_insert_with(Engine::default).load(plugin))
    };
    let plugins = config.pipelines.iter().map(load).map(Option::transpose).collect::<Result<Vec<_>, _>>();
    let plugins = plugins.map_err(|error| ConfigError(error.to_string()))?;
    let ledger = Ledger::open(&config.data_dir)?;
    let prepared = config.pipelines.into_iter().zip(plugins).map(|(pipeline, plugin)| {
        Prepared::new(pipeline, &config.kafka, plugin, ledger.clone())
            .map_err(|error| ConfigError(format!("[kafka.properties]: {error}")).into())
    });
    prepared.collect()
}

async fn bind(key: &str, address: SocketAddr) -> Result<TcpListener> {
    let bound = TcpListener::bind(address).await;
    bound.map_err(|error| {
        anyhow!("cannot listen on {address}: {error}; stop what holds the port, or set another `{key}` under [admin]")
    })
}
