//! The only code that touches sled.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::Entry;
use super::codec;
use crate::offsets::checkpoint::{Checkpoint, Jump};
use crate::record::Partition;
use crate::threads;

const CACHE_BYTES: u64 = 4 << 20;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("the data folder {0} is in use by another Pillion process; stop that one, or set another `data_dir`")]
    InUse(PathBuf),
    #[error("cannot use the data folder {0}: {1}; set `data_dir` to a folder that Pillion may write to")]
    Unusable(PathBuf, io::Error),
    #[error("the ledger in {0} has format {1}, and this version reads format {format}; upgrade Pillion", format = codec::FORMAT)]
    Newer(PathBuf, String),
}

pub struct Db {
    path: PathBuf,
    /// Closed after a failed write: sled refuses all others until it is opened again.
    tree: Mutex<Option<sled::Db>>,
    replica: String,
    _lock: File,
}

impl Db {
    /// A ledger that is damaged is set aside, and an empty one takes its place. `report` hears of that.
    pub fn open(folder: &Path, report: impl Fn(String)) -> Result<Self, OpenError> {
        let unusable = |error: io::Error| OpenError::Unusable(folder.to_owned(), error);
        fs::create_dir_all(folder).map_err(unusable)?;
        let lock = File::create(folder.join("lock")).map_err(unusable)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => OpenError::InUse(folder.to_owned()),
            TryLockError::Error(error) => unusable(error),
        })?;

        let path = folder.join("ledger");
        let opened = open_sled(&path).or_else(|error| {
            if is_full(&error) || matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) {
                return Err(error);
            }
            let aside = folder.join(format!("ledger-damaged-{}", jiff::Timestamp::now().as_millisecond()));
            fs::rename(&path, &aside)?;
            report(format!(
                "the ledger would not open ({error}); it is now {}, and offsets come from the group",
                aside.display()
            ));
            open_sled(&path)
        });
        let (tree, replica) = match opened {
            Ok((tree, format, replica)) if format == codec::FORMAT => (Some(tree), replica),
            Ok((_, format, _)) => return Err(OpenError::Newer(folder.to_owned(), format)),
            // The first write tries again, and reports it.
            Err(error) if is_full(&error) => (None, new_replica_id()),
            Err(error) => return Err(unusable(error)),
        };
        Ok(Self { path, tree: Mutex::new(tree), replica, _lock: lock })
    }

    pub fn replica(&self) -> &str {
        &self.replica
    }

    pub fn read(&self, group: &str, partition: &Partition) -> io::Result<Option<Checkpoint>> {
        let stored = self.get(&codec::offset_key(group, partition))?;
        Ok(stored.map(|bytes| codec::checkpoint(&bytes)).transpose()?)
    }

    pub fn history(&self, group: &str, partition: &Partition) -> Vec<Jump> {
        codec::history(self.get(&codec::history_key(group, partition)).ok().flatten().as_deref())
    }

    /// Applies all or nothing, and flushes.
    pub fn write<'a>(&self, entries: impl Iterator<Item = (&'a str, &'a Entry)>) -> io::Result<()> {
        let open = self.tree().clone();
        let written = open.map_or_else(|| self.reopen(), Ok).and_then(|tree| write(&tree, entries));
        written.inspect_err(|_| *self.tree() = None)
    }

    fn reopen(&self) -> io::Result<sled::Db> {
        match open_sled(&self.path)? {
            (tree, format, _) if format == codec::FORMAT => Ok(self.tree().insert(tree).clone()),
            (_, format, _) => Err(io::Error::other(format!("it has format {format}"))),
        }
    }

    fn get(&self, key: &str) -> io::Result<Option<sled::IVec>> {
        let open = self.tree().clone();
        Ok(open.map(|tree| tree.get(key)).transpose()?.flatten())
    }

    fn tree(&self) -> MutexGuard<'_, Option<sled::Db>> {
        self.tree.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn write<'a>(tree: &sled::Db, entries: impl Iterator<Item = (&'a str, &'a Entry)>) -> io::Result<()> {
    let mut batch = sled::Batch::default();
    for (group, Entry { partition, checkpoint, jump }) in entries {
        batch.insert(codec::offset_key(group, partition).into_bytes(), codec::encode(checkpoint));
        if let Some(jump) = jump.clone() {
            let key = codec::history_key(group, partition);
            let history = codec::extend_history(tree.get(&key)?.as_deref(), jump);
            batch.insert(key.into_bytes(), history);
        }
    }
    tree.apply_batch(batch)?;
    tree.flush()?;
    Ok(())
}

fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge)
}

fn new_replica_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// The store, its format and its replica id. A new store is given both.
fn open_sled(path: &Path) -> io::Result<(sled::Db, String, String)> {
    // sled has been seen to panic on damaged files.
    let opened = threads::survive_panics(|| sled::Config::new().path(path).cache_capacity(CACHE_BYTES).open());
    let tree = opened.ok_or_else(|| io::Error::other("sled panicked"))??;
    let setting = |key: &str, initial: &str| -> io::Result<String> {
        let stored = tree.update_and_fetch(key, |stored| Some(stored.unwrap_or(initial.as_bytes()).to_vec()))?;
        Ok(String::from_utf8_lossy(&stored.unwrap_or_default()).into_owned())
    };
    let format = setting(codec::FORMAT_KEY, codec::FORMAT)?;
    let replica = setting(codec::REPLICA_KEY, &new_replica_id())?;
    tree.flush()?;
    Ok((tree, format, replica))
}
