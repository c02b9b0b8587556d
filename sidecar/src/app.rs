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
use crate::plugin::{Current, Engine, Purpose};
use crate::threads::Bell;

/// Pipelines stop by their deadline. This is for one whose thread is stuck.
const GRACE: Duration = Duration::from_millis(500);

pub struct Sidecar {
    pipelines: Arc<[Handle]>,
    running: JoinSet<Result<()>>,
    servers: JoinSet<Result<()>>,
    health: HealthReporter,
    shutdown_timeout: Duration,
    signals: Signals,
    /// Each has a plugin's file loaded again.
    reloads: Vec<Bell>,
}

impl Sidecar {
    /// Everything that can be wrong with the set-up shows here, before any group is joined.
    pub async fn start(config: Config) -> Result<Self> {
        let signals = Signals::listen()?;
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
        let reloads = pipelines.iter().filter_map(Handle::watch_plugin).collect();
        Ok(Self { pipelines, running, servers, health, shutdown_timeout, signals, reloads })
    }

    pub fn pipelines(&self) -> Arc<[Handle]> {
        self.pipelines.clone()
    }

    /// Returns after a signal, or when no pipeline is left. The API is served to the last.
    pub async fn run(mut self) -> Result<()> {
        let (mut outcome, mut give_up) = (Ok(()), None::<Instant>);
        loop {
            tokio::select! {
                ended = self.running.join_next() => match ended {
                    Some(ended) => outcome = outcome.and(ended?),
                    None => break,
                },
                order = self.signals.next() => match order {
                    Order::Reload => self.reloads.iter().for_each(Bell::ring),
                    Order::Stop if give_up.is_some() => {}
                    Order::Stop => {
                        info!("stopping");
                        let deadline = Instant::now() + self.shutdown_timeout;
                        self.pipelines.iter().for_each(|pipeline| pipeline.stop(deadline));
                        self.health.set_service_status("", ServingStatus::NotServing).await;
                        give_up = Some(deadline + GRACE);
                    }
                },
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

pub struct Signals([Signal; 3]);

pub enum Order {
    Stop,
    Reload,
}

impl Signals {
    pub fn listen() -> Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?, signal(SignalKind::hangup())?]))
    }

    pub async fn next(&mut self) -> Order {
        let [terminate, interrupt, hangup] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => Order::Stop,
            _ = interrupt.recv() => Order::Stop,
            _ = hangup.recv() => Order::Reload,
        }
    }
}

/// One entry for each pipeline. Blocks.
pub fn load_plugins(config: &Config, purpose: Purpose) -> Result<Vec<Option<Current>>, ConfigError> {
    let mut engine = None;
    let load = |pipeline: &PipelineConfig| {
        pipeline
            .plugin
            .as_ref()
            .map(|plugin| Current::load(engine.get_or_insert_with(Engine::default), plugin, purpose))
    };
    let plugins = config.pipelines.iter().map(load).map(Option::transpose).collect::<Result<_, _>>();
    plugins.map_err(|error| ConfigError(error.to_string()))
}

fn prepare(config: Config) -> Result<Vec<Prepared>> {
    let plugins = load_plugins(&config, Purpose::Pipeline { workers: config.workers })?;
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
