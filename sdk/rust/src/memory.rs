//! One partition's state in memory, for native tests. `pillion test` uses it too.

use std::collections::BTreeMap;
use std::ops::Bound;

use crate::packed::{Blobs, Writes};

#[derive(Debug, Default)]
pub struct MemoryState {
    /// Each value, and when it expires.
    entries: BTreeMap<Vec<u8>, (Vec<u8>, i64)>,
    now: i64,
}

impl MemoryState {
    /// Moves the clock by which entries expire, in milliseconds. It never goes back.
    pub fn advance(&mut self, now: i64) {
        self.now = self.now.max(now);
    }

    pub fn get(&self, key: &[u8]) -> Option<&[u8]> {
        self.alive(self.entries.get(key)?)
    }

    pub fn get_many(&self, keys: &Blobs) -> impl Iterator<Item = Option<&[u8]>> {
        keys.iter().map(|key| self.get(key.unwrap_or_default()))
    }

    /// Each key, then its value.
    pub fn scan(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> impl Iterator<Item = Option<&[u8]>> {
        let alive = range(&self.entries, prefix, after).filter_map(|(key, entry)| Some([key, self.alive(entry)?]));
        alive.take(limit).flatten().map(Some)
    }

    pub fn apply(&mut self, writes: &Writes) {
        for ((key, value), lifetime) in writes.entries.pairs().zip(writes.lifetimes.iter()) {
            let expiry = if lifetime < 0 { i64::MAX } else { self.now.saturating_add(lifetime) };
            match value {
                Some(value) => self.entries.insert(key.to_vec(), (value.to_vec(), expiry)),
                None => self.entries.remove(key),
            };
        }
    }

    fn alive<'a>(&self, (value, expiry): &'a (Vec<u8>, i64)) -> Option<&'a [u8]> {
        (*expiry > self.now || *expiry == i64::MAX).then_some(value)
    }
}

/// The entries whose key starts with `prefix` and sorts after `after`.
pub(crate) fn range<'a, V>(
    map: &'a BTreeMap<Vec<u8>, V>,
    prefix: &[u8],
    after: Option<&[u8]>,
) -> impl Iterator<Item = (&'a [u8], &'a V)> {
    let start = after.filter(|&after| after >= prefix).map_or(Bound::Included(prefix), Bound::Excluded);
    let entries = map.range::<[u8], _>((start, Bound::Unbounded)).map(|(key, value)| (key.as_slice(), value));
    entries.take_while(move |(key, _)| key.starts_with(prefix))
}
