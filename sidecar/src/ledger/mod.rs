//! The offset ledger: one store for the process, and one thread that groups its flushes.
//!
//! The group's commits can rebuild it, so a ledger that fails costs a replay and stops nothing.

mod codec;
mod db;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use db::Db;
pub use db::OpenError;
use tracing::warn;

use crate::logging::Trouble;
use crate::offsets::checkpoint::{Checkpoint, Jump};
use crate::record::Partition;
use crate::threads;

const FLUSH_INTERVAL: Duration = Duration::from_millis(100);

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
}

impl Ledger {
    pub fn open(folder: &Path) -> Result<Self, OpenError> {
        let db = Arc::new(Db::open(folder)?);
        let (writes, inbox) = crossbeam_channel::unbounded();
        let writer = db.clone();
        threads::spawn("ledger", move || write_all(&writer, &inbox));
        Ok(Self { db, writes })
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

fn write_all(db: &Db, inbox: &Receiver<Write>) {
    let (mut earliest, mut trouble) = (Instant::now(), Trouble::default());
    while let Ok(first) = inbox.recv() {
        let mut writes = vec![first];
        while writes.last().is_some_and(|write| !write.urgent)
            && Instant::now() < earliest
            && let Ok(write) = inbox.recv_deadline(earliest)
        {
            writes.push(write);
        }
        writes.extend(inbox.try_iter());

        let written =
            db.write(writes.iter().flat_map(|write| write.entries.iter().map(|entry| (&*write.group, entry))));
        trouble.set(
            written
                .err()
                .map(|error| format!("the ledger cannot be written, so only the group keeps offsets: {error}")),
        );
        earliest = Instant::now() + FLUSH_INTERVAL;
        for write in writes {
            (write.done)(write.entries);
        }
    }
}
