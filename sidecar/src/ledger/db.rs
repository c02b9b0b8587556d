//! The only code that touches sled.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::panic;
use std::path::{Path, PathBuf};

use tracing::warn;

use super::Entry;
use super::codec::{self, PastJump};
use crate::offsets::checkpoint::Checkpoint;
use crate::record::Partition;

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
    tree: sled::Db,
    replica: String,
    _lock: File,
}

impl Db {
    /// A ledger that is damaged is set aside, and an empty one takes its place.
    pub fn open(folder: &Path) -> Result<Self, OpenError> {
        let unusable = |error: io::Error| OpenError::Unusable(folder.to_owned(), error);
        fs::create_dir_all(folder).map_err(unusable)?;
        let lock = File::create(folder.join("lock")).map_err(unusable)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => OpenError::InUse(folder.to_owned()),
            TryLockError::Error(error) => unusable(error),
        })?;

        let path = folder.join("ledger");
        let opened = open_sled(&path).or_else(|error| {
            if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) {
                return Err(error);
            }
            let aside = folder.join(format!("ledger-damaged-{}", jiff::Timestamp::now().as_millisecond()));
            fs::rename(&path, &aside)?;
            warn!(
                "the ledger would not open ({error}); it is now {}, and offsets come from the group",
                aside.display()
            );
            open_sled(&path)
        });
        let (tree, format, replica) = opened.map_err(unusable)?;
        if format != codec::FORMAT {
            return Err(OpenError::Newer(folder.to_owned(), format));
        }
        Ok(Self { tree, replica, _lock: lock })
    }

    pub fn replica(&self) -> &str {
        &self.replica
    }

    pub fn read(&self, group: &str, partition: &Partition) -> io::Result<Option<Checkpoint>> {
        let stored = self.tree.get(codec::offset_key(group, partition))?;
        Ok(stored.map(|bytes| codec::checkpoint(&bytes)).transpose()?)
    }

    /// Applies all or nothing, and flushes.
    pub fn write<'a>(&self, entries: impl Iterator<Item = (&'a str, &'a Entry)>) -> io::Result<()> {
        let mut batch = sled::Batch::default();
        for (group, Entry { partition, checkpoint, jump }) in entries {
            batch.insert(codec::offset_key(group, partition).into_bytes(), codec::encode(checkpoint));
            if let Some(jump) = jump.clone() {
                let (key, at_ms) = (codec::history_key(group, partition), jiff::Timestamp::now().as_millisecond());
                let history = codec::extend_history(self.tree.get(&key)?.as_deref(), PastJump { at_ms, jump });
                batch.insert(key.into_bytes(), history);
            }
        }
        self.tree.apply_batch(batch)?;
        self.tree.flush()?;
        Ok(())
    }
}

/// The store, its format and its replica id. A new store is given both.
fn open_sled(path: &Path) -> io::Result<(sled::Db, String, String)> {
    // sled has been seen to panic on damaged files.
    let opened = panic::catch_unwind(|| sled::Config::new().path(path).cache_capacity(CACHE_BYTES).open());
    let tree = opened.map_err(|_| io::Error::other("sled panicked"))??;
    let setting = |key: &str, initial: &str| -> io::Result<String> {
        let stored = tree.update_and_fetch(key, |stored| Some(stored.unwrap_or(initial.as_bytes()).to_vec()))?;
        Ok(String::from_utf8_lossy(&stored.unwrap_or_default()).into_owned())
    };
    let format = setting(codec::FORMAT_KEY, codec::FORMAT)?;
    let replica = setting(codec::REPLICA_KEY, &uuid::Uuid::new_v4().simple().to_string())?;
    tree.flush()?;
    Ok((tree, format, replica))
}
