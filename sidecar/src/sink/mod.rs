//! The contract between a pipeline and its sink. A sink runs on its own thread, takes [`Request`]s
//! in order, and gives [`Answer`]s in its own time.

mod direct;
pub mod json;
mod kafka;
mod outlet;
mod relay;
mod rules;
mod stdout;

use std::sync::Arc;

use crossbeam_channel::Receiver;
use outlet::Outlet;
pub use rules::Rules;
pub use stdout::write_line;

use crate::config::{Guarantee, PipelineConfig, SinkConfig, Topics};
use crate::flow::budget::Charge;
use crate::kafka::{Cluster, Result, Settings};
use crate::lease::Lease;
use crate::offsets::checkpoint::Checkpoint;
use crate::partition::Report;
use crate::record::Outputs;

/// The outputs of a range of offsets. One with none still advances the offset.
pub struct Unit {
    pub lease: Lease,
    /// Where the range ends. It begins where the claim's last unit ended, and the first is empty.
    pub checkpoint: Checkpoint,
    pub outputs: Outputs,
    /// Commit it by itself, so that a refusal is known to be its own.
    pub alone: bool,
    /// While the sink holds too many of these it counts as full, and is given no more.
    pub _charge: Charge,
}

pub enum Request {
    /// Answer [`Report::Opened`] when ready for the claim's units.
    Claim(Lease),
    /// Answer [`Report::Durable`] for a prefix of the claim's units, or else [`Report::Voided`] or
    /// [`Report::Refused`] after cancelling the lease. Drop the units of a cancelled lease.
    Take(Box<Unit>),
    /// Settle the claim's units soon, then answer [`Report::Released`].
    Release(Lease),
    /// No more units are on their way, so there is nothing to wait for.
    Idle,
}

pub enum Answer {
    Reports(Vec<(Lease, Report)>),
    /// What holds the whole sink up, or `None` once it goes on.
    Waiting(Option<String>),
    /// How many bytes of units it should be given ahead, at most.
    Room(usize),
    /// It can never work again.
    Failed(String),
}

pub type Answers = Arc<dyn Fn(Answer) + Send + Sync>;

pub trait Sink: Send {
    /// Whether it commits the group's offsets together with the outputs.
    fn is_transactional(&self) -> bool;

    /// Serves requests until there are no more.
    fn run(self: Box<Self>, requests: Receiver<Request>, answers: Answers);
}

/// `producer_id` is the same after a restart, and differs between replicas.
pub fn build(
    config: &PipelineConfig,
    settings: &Settings,
    cluster: &Cluster,
    producer_id: String,
) -> Result<Box<dyn Sink>> {
    let dead_letters = config.dead_letters.as_ref().map(|dead_letters| dead_letters.topic.clone());
    let sink = match &config.sink {
        SinkConfig::None => Box::new(direct::Direct(|_| Ok(()))),
        SinkConfig::Stdout => Box::new(direct::Direct(stdout::print)),
        SinkConfig::Kafka { topics, guarantee } => {
            let transactional_id = (*guarantee == Guarantee::ExactlyOnce).then_some(producer_id);
            let outlet = Outlet::new(topics.clone(), dead_letters, settings.clone(), transactional_id)?;
            return Ok(Box::new(kafka::KafkaSink::new(outlet, cluster.clone())));
        }
    };
    if dead_letters.is_none() {
        return Ok(sink);
    }
    Ok(Box::new(relay::Relay { outlet: Outlet::new(Topics::default(), dead_letters, settings.clone(), None)?, sink }))
}
