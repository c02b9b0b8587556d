//! The control topic, through which a group's replicas share commands, history and status.
//!
//! Each replica reads all of it into a [`Board`]. Without the topic, posts reach this replica's board alone.

mod reader;

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pillion_sdk::packed::Headers;

use crate::config::PipelineConfig;
use crate::kafka::{self, Cluster, Outgoing, Producer, Settings};
use crate::offsets::order::Orders;
use crate::record::Partition;
use crate::steer::board::{self, Board, Entry, Key, Post};
use crate::threads;

const TIMEOUT: Duration = Duration::from_secs(5);

/// A command is one record however many partitions it moves, so that a crash cannot cut it in half.
const CLIENTS: &[(&str, &str)] =
    &[("compression.type", "gzip"), ("message.max.bytes", "16000000"), ("allow.auto.create.topics", "false")];

#[derive(Clone)]
pub struct Control(Arc<Shared>);

struct Shared {
    group: Arc<str>,
    /// The topic's only partition.
    log: Option<Partition>,
    settings: Settings,
    cluster: Cluster,
    state: Mutex<State>,
    changed: Condvar,
    producer: Mutex<Option<Producer>>,
    on_orders: Box<dyn Fn(Orders) + Send + Sync>,
}

struct State {
    board: Board,
    link: Link,
    /// The next offset of the topic to read.
    position: i64,
}

#[derive(Clone, PartialEq, Eq)]
enum Link {
    /// With what it is waiting for.
    Connecting(String),
    Up,
    /// With the reason.
    Absent(String),
}

impl Control {
    /// `on_orders` gets all outstanding orders whenever they may have changed.
    pub fn start(
        config: &PipelineConfig,
        settings: &Settings,
        cluster: Cluster,
        on_orders: impl Fn(Orders) + Send + Sync + 'static,
    ) -> Self {
        let log = config.control_topic.as_deref().map(|topic| Partition::new(topic, 0));
        let link = match log {
            Some(_) => Link::Connecting("Kafka has not answered yet".into()),
            None => Link::Absent("`control_topic` is false".into()),
        };
        let shared = Arc::new(Shared {
            group: config.group.clone(),
            log: log.clone(),
            settings: settings.overridden(CLIENTS),
            cluster,
            state: Mutex::new(State { board: Board::default(), link, position: 0 }),
            changed: Condvar::new(),
            producer: Mutex::default(),
            on_orders: Box::new(on_orders),
        });
        if let Some(log) = log {
            let shared = shared.clone();
            threads::spawn("control", move || reader::run(&shared, &log));
        }
        Self(shared)
    }

    pub fn read<T>(&self, look: impl FnOnce(&Board) -> T) -> T {
        look(&self.0.state().board)
    }

    /// Waits until the board holds all that was posted before now. Returns why it is not shared, if it is not.
    pub fn catch_up(&self) -> Result<Option<String>, String> {
        let log = match self.0.log()? {
            Ok(log) => log,
            Err(why) => return Ok(Some(why)),
        };
        let end = self.0.cluster.log_ends(std::slice::from_ref(log)).get(log);
        let end = end.map_err(|error| format!("the control topic {} does not answer: {error}", log.topic))?;
        if self.0.wait_while(|state| state.position < end).position < end {
            return Err(format!("this replica is still reading the control topic {}", log.topic));
        }
        Ok(None)
    }

    /// After an error the posts may still arrive.
    pub fn post(&self, posts: Vec<Post>) -> Result<(), String> {
        if posts.is_empty() {
            return Ok(());
        }
        self.0.write(posts.into_iter().map(|post| (post.key(), Some(post))).collect())?;
        let surplus = self.read(Board::surplus);
        if !surplus.is_empty() {
            // What is left now is surplus again after the next post.
            let _ = self.0.write(surplus.into_iter().map(|key| (key, None)).collect());
        }
        Ok(())
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_while(&self, waiting: impl FnMut(&mut State) -> bool) -> MutexGuard<'_, State> {
        self.changed.wait_timeout_while(self.state(), TIMEOUT, waiting).unwrap_or_else(PoisonError::into_inner).0
    }

    /// The topic, or why there is none. Fails if that is not known yet.
    fn log(&self) -> Result<Result<&Partition, String>, String> {
        match self.wait_while(|state| matches!(state.link, Link::Connecting(_))).link.clone() {
            Link::Connecting(why) => Err(format!("the control topic is not ready: {why}")),
            Link::Absent(why) => Ok(Err(why)),
            Link::Up => Ok(Ok(self.log.as_ref().expect("only the reader brings the link up"))),
        }
    }

    fn write(&self, entries: Vec<Entry>) -> Result<(), String> {
        if let Ok(log) = self.log()? {
            let produced = self.produce(log, &entries);
            produced.map_err(|error| format!("cannot write to the control topic {}: {error}", log.topic))?;
        }
        // They come back from the topic too, but the caller may read before then.
        self.apply(entries, |_| ());
        Ok(())
    }

    fn produce(&self, log: &Partition, entries: &[Entry]) -> kafka::Result<()> {
        let mut slot = self.producer.lock().unwrap_or_else(PoisonError::into_inner);
        // One that failed is not put back, which also drops what it still holds.
        let mut producer = slot.take().map_or_else(|| Producer::new(&self.settings, None), Ok)?;
        let topic = producer.topic(&log.topic)?;
        for entry in entries {
            let (key, value) = board::encode(&self.group, entry);
            let (key, value, headers) = (Some(&*key), value.as_deref(), Headers::default());
            producer.send(topic, Outgoing { key, value, headers, timestamp: None, token: 0 })?;
        }
        if !producer.flush(TIMEOUT) {
            return Err(kafka::Error::other("Kafka has not acknowledged it"));
        }
        producer.check_delivered()?;
        *slot = Some(producer);
        Ok(())
    }

    /// `also` changes the state under the same lock.
    fn apply(&self, entries: Vec<Entry>, also: impl FnOnce(&mut State)) {
        let mut state = self.state();
        let (commands, link) = (entries.iter().any(|(key, _)| matches!(key, Key::Command(_))), state.link.clone());
        entries.into_iter().for_each(|entry| state.board.apply(entry));
        also(&mut state);
        // Half of the topic could show an order that a later one replaces.
        if (commands || state.link != link) && !matches!(state.link, Link::Connecting(_)) {
            (self.on_orders)(state.board.orders());
        }
        self.changed.notify_all();
    }
}
