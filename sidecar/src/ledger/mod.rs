//! The offset ledger: one store for the process, and one thread that groups its flushes.
//!
//! The group's commits can rebuild it, so a ledger that fails costs a replay and stops nothing.

mod codec;
mod db;

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use db::Db;
pub use db::OpenError;
use tracing::{info, warn};

use crate::offsets::checkpoint::{Checkpoint, Jump};
use crate::record::Partition;
use crate::steer::board::Incident;
use crate::threads;

const FLUSH_INTERVAL: Duration = Duration::from_millis(100);
/// How long a ledger that could not be written is left alone.
const REST: Duration = Duration::from_secs(2);

pub struct Entry {
    pub partition: Partition,
    pub checkpoint: Checkpoint,
    pub jump: Option<Jump>,
}

pub struct Write {
    pub group: Arc<str>,
    pub entries: Vec<Entry>,
    /// Flush now, instead of waiting for more.
    pub urgent: bool,
    /// Gets the entries back once they are flushed, or have failed.
    pub done: Box<dyn FnOnce(Vec<Entry>) + Send>,
}

#[derive(Clone)]
pub struct Ledger {
    db: Arc<Db>,
    writes: Sender<Write>,
    latest_incident: LatestIncident,
}

#[derive(Clone, Default)]
struct LatestIncident(Arc<Mutex<Option<Incident>>>);

impl LatestIncident {
    fn report(&self, text: String) {
        warn!("{text}");
        let at_ms = jiff::Timestamp::now().as_millisecond();
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(Incident { at_ms, text });
    }
}

impl Ledger {
    pub fn open(folder: &Path) -> Result<Self, OpenError> {
        let latest_incident = LatestIncident::default();
        let db = Arc::new(Db::open(folder, |text| latest_incident.report(text))?);
        let (writes, inbox) = crossbeam_channel::unbounded();
        let (writer, incident) = (db.clone(), latest_incident.clone());
        threads::spawn("ledger", move || write_all(&writer, &inbox, &incident));
        Ok(Self { db, writes, latest_incident })
    }

    /// Logs trouble that someone else has noticed, and makes it the latest incident.
    pub fn report(&self, text: String) {
        self.latest_incident.report(text);
    }

    pub fn latest_incident(&self) -> Option<Incident> {
        self.latest_incident.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Oldest first.
    pub fn history(&self, group: &str, partition: &Partition) -> Vec<Jump> {
        self.db.history(group, partition)
    }

    /// A random id that lasts as long as the data folder does.
    pub fn replica(&self) -> &str {
        self.db.replica()
    }

    /// An entry that cannot be read counts as lost.
    pub fn read(&self, group: &str, partition: &Partition) -> Option<Checkpoint> {
        let read = self.db.read(group, partition);
        read.inspect_err(|error| warn!("{partition}: the ledger's entry is unreadable: {error}")).ok().flatten()
    }

    pub fn write(&self, write: Write) {
        self.writes.send(write).expect("the writer runs for as long as a ledger exists");
    }
}

fn write_all(db: &Db, inbox: &Receiver<Write>, incident: &LatestIncident) {
    let (mut earliest, mut failed) = (Instant::now(), None::<Instant>);
    while let Ok(first) = inbox.recv() {
        let mut writes = vec![first];
        while writes.last().is_some_and(|write| !write.urgent)
            && Instant::now() < earliest
            && let Ok(write) = inbox.recv_deadline(earliest)
        {
            writes.push(write);
        }
        writes.extend(inbox.try_iter());

        if failed.is_none_or(|failed| failed.elapsed() >= REST) {
            let entries = writes.iter().flat_map(|write| write.entries.iter().map(|entry| (&*write.group, entry)));
            let written = db.write(entries);
            match (&written, failed) {
                (Err(error), None) => {
                    incident.report(format!("the ledger cannot be written, so only the group keeps offsets: {error}"));
                }
                (Ok(()), Some(_)) => info!("the ledger can be written again"),
                _ => {}
            }
            failed = written.is_err().then(Instant::now);
        }
        earliest = Instant::now() + FLUSH_INTERVAL;
        for write in writes {
            (write.done)(write.entries);
        }
    }
}
