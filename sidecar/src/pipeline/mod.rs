//! One consumer group, from fetch to commit.
//!
//! The [`driver`] thread decides everything, and never waits for a broker. What blocks is done by
//! the [`scout`], the [`worker`]s, the sink and the ledger, which answer with [`Message`]s.

pub mod caller;
mod commands;
mod driver;
mod feed;
mod handle;
mod inspect;
mod letters;
mod mailroom;
mod partitions;
mod reporter;
mod scout;
mod slot;
mod worker;

use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender};
use driver::Driver;
use feed::Feed;
pub use handle::Handle;
use handle::Inspection;
pub use inspect::History;
pub use letters::Progress;
use mailroom::Mailroom;
use partitions::{Helpers, Partitions};
use scout::Scout;
use tokio::sync::oneshot;
use tracing::error_span;
use worker::Crew;

use crate::config::PipelineConfig;
use crate::control::Control;
use crate::flow::watchdog::Waiting;
use crate::kafka::{self, Fetcher, Member, Settings};
use crate::lease::Lease;
use crate::ledger::{Entry, Ledger};
use crate::offsets::order::Orders;
use crate::offsets::origin::Layout;
use crate::offsets::start::{Decision, Policy};
use crate::plugin::Current;
use crate::sink::{self, Rules, Sink};
use crate::threads::{self, Bell};

/// What the driver hears from other threads. Each answers something that it asked, so few can queue up.
enum Message {
    Scanned { layout: Layout, waiting: Option<String> },
    Decided(Vec<(Lease, Decision)>),
    Behind(Waiting),
    Processed(Box<worker::Processed>),
    Sink(sink::Answer),
    Stored(Vec<Entry>),
    Orders(Orders),
    NewPlugin,
    Inspect(Sender<Inspection>),
    Stop { deadline: Instant },
}

/// A pipeline whose clients exist, but which has not joined its group.
pub struct Prepared {
    config: PipelineConfig,
    settings: Settings,
    plugin: Option<Current>,
    ledger: Ledger,
    member: Member,
    fetcher: Fetcher,
    sink: Box<dyn Sink>,
    bell: (Bell, Receiver<()>),
}

impl Prepared {
    /// Fails only on settings that librdkafka cannot use together.
    pub fn new(
        config: PipelineConfig,
        settings: &Settings,
        plugin: Option<Current>,
        ledger: Ledger,
    ) -> kafka::Result<Self> {
        let _span = error_span!("pipeline", group = %config.group).entered();
        let (bell, settings) = (Bell::new(), &settings.queueing(config.memory.producer));
        let member = Member::new(settings, &config.group, bell.0.clone())?;
        let fetcher = Fetcher::new(settings, config.memory.fetches, bell.0.clone())?;
        let producer_id = format!("{}-{}-{}", kafka::CLIENT_ID, config.group, ledger.replica());
        let sink = sink::build(&config, settings, member.cluster(), producer_id)?;
        Ok(Self { config, settings: settings.clone(), plugin, ledger, member, fetcher, sink, bell })
    }

    /// The receiver hears when the pipeline has ended, and why if it was not asked to.
    pub fn start(self, workers: usize) -> (Handle, oneshot::Receiver<Result<(), String>>) {
        let Self { config, settings, plugin, ledger, member, fetcher, sink, bell: (bell, rung) } = self;
        let _span = error_span!("pipeline", group = %config.group).entered();
        let (messages, inbox) = crossbeam_channel::unbounded();
        let (cluster, orders) = (member.cluster().clone(), messages.clone());
        let control =
            Control::start(&config, &settings, cluster.clone(), move |all| _ = orders.send(Message::Orders(all)));
        let handle = Handle::new(
            &config,
            &settings,
            plugin.clone(),
            messages.clone(),
            cluster.clone(),
            ledger.clone(),
            control.clone(),
        );
        reporter::start(handle.clone());
        let transactional = sink.is_transactional();

        let mailroom = Mailroom::new(&config, &settings).map(Arc::new);
        let rules = Rules::of(&config.sink, settings.max_record_bytes());
        let jobs = Crew { plugin, rules, mailroom: mailroom.clone() }.start(workers, &config, &messages);

        let (requests, sink_inbox) = crossbeam_channel::unbounded();
        let answers = messages.clone();
        threads::spawn("sink", move || {
            sink.run(sink_inbox, Arc::new(move |answer| _ = answers.send(Message::Sink(answer))))
        });

        // A replay is told which letters are done with, so a stale ledger cannot make it repeat any.
        let wary_of_ledger = transactional && config.replay.is_none();
        let policy = Policy {
            first_start: config.first_start,
            on_out_of_range: config.on_out_of_range,
            transactional: wary_of_ledger,
        };
        let scout = Scout::new(&config, policy, cluster, ledger.clone(), control, messages.clone()).start();

        let helpers = Helpers { sink: requests, scout, ledger, mailroom, messages };
        let partitions =
            Partitions::new(&config, transactional, helpers, Feed::new(&config, fetcher, jobs, workers, bell));
        let (done, ended) = oneshot::channel();
        threads::spawn("driver", move || {
            let mut driver = Driver::new(member, partitions);
            let _ = done.send(driver.run(&inbox, &rung));
        });
        (handle, ended)
    }
}
