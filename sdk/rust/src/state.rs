use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use crate::packed::{Blobs, Writes};
use crate::{Result, host, memory};

const FOR_EVER: i64 = -1;

/// The keys and values of the call's partition. Reads see the call's own writes, which count only if it returns.
#[derive(Debug, Default)]
pub struct State {
    writes: Writes,
    /// The index of each key's latest write.
    latest: BTreeMap<Vec<u8>, usize>,
    /// For each write, the one to the same key before it.
    earlier: Vec<Option<usize>>,
    /// What the host has answered in this call.
    fetched: HashMap<Vec<u8>, Option<Vec<u8>>>,
}

impl State {
    pub fn get(&mut self, key: impl AsRef<[u8]>) -> Result<Option<Vec<u8>>> {
        Ok(self.get_many(&[key])?.pop().flatten())
    }

    /// Asks the host once at most. Later reads of these keys in this call do not ask it again.
    pub fn get_many(&mut self, keys: &[impl AsRef<[u8]>]) -> Result<Vec<Option<Vec<u8>>>> {
        let keys = keys.iter().map(AsRef::as_ref);
        let unknown = Vec::from_iter(keys.clone().filter(|key| self.known(key).is_none()));
        if !unknown.is_empty() {
            let values = host::get(unknown.iter().copied().map(Some).collect())?;
            let values = values.iter().map(|value| value.map(<[u8]>::to_vec));
            self.fetched.extend(unknown.into_iter().map(<[u8]>::to_vec).zip(values));
        }
        Ok(keys.map(|key| self.known(key).flatten().map(<[u8]>::to_vec)).collect())
    }

    /// Up to `limit` entries whose key starts with `prefix` and sorts after `after`, in key order.
    pub fn scan(
        &self,
        prefix: impl AsRef<[u8]>,
        after: Option<&[u8]>,
        limit: usize,
    ) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        let written = memory::range(&self.latest, prefix.as_ref(), after);
        let written = Vec::from_iter(written.map(|(key, &index)| (key, self.written(index))));
        let deleted = written.iter().filter(|(_, value)| value.is_none()).count();
        let stored: Blobs = host::scan(prefix.as_ref(), after, limit.saturating_add(deleted))?;
        let mut merged = BTreeMap::from_iter(stored.pairs());
        merged.extend(written);
        Ok(merged.into_iter().filter_map(|(key, value)| Some((key.to_vec(), value?.to_vec()))).take(limit).collect())
    }

    pub fn put(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        self.write(key.as_ref(), Some(value.as_ref()), FOR_EVER);
    }

    /// Like [`State::put`], but the entry expires after `lifetime`.
    pub fn put_for(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>, lifetime: Duration) {
        self.write(key.as_ref(), Some(value.as_ref()), lifetime.as_millis().try_into().unwrap_or(FOR_EVER));
    }

    pub fn delete(&mut self, key: impl AsRef<[u8]>) {
        self.write(key.as_ref(), None, FOR_EVER);
    }

    #[inline]
    pub(crate) fn writes(&self) -> usize {
        self.earlier.len()
    }

    /// Takes back all but the first `count` writes.
    pub(crate) fn truncate(&mut self, count: usize) {
        for (index, earlier) in self.earlier.drain(count..).enumerate().rev() {
            let key = self.writes.entries.get((count + index) * 2).unwrap_or_default();
            match earlier {
                Some(earlier) => self.latest.insert(key.to_vec(), earlier),
                None => self.latest.remove(key),
            };
        }
        self.writes.entries.truncate(count * 2);
        self.writes.lifetimes.truncate(count);
    }

    pub(crate) fn into_writes(self) -> Writes {
        self.writes
    }

    fn write(&mut self, key: &[u8], value: Option<&[u8]>, lifetime: i64) {
        self.earlier.push(self.latest.insert(key.to_vec(), self.earlier.len()));
        self.writes.entries.push(Some(key));
        self.writes.entries.push(value);
        self.writes.lifetimes.push(lifetime);
    }

    fn written(&self, index: usize) -> Option<&[u8]> {
        self.writes.entries.get(index * 2 + 1)
    }

    /// `None` if only the host can tell.
    fn known(&self, key: &[u8]) -> Option<Option<&[u8]>> {
        let written = self.latest.get(key).map(|&index| self.written(index));
        written.or_else(|| self.fetched.get(key).map(Option::as_deref))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use fastrand::Rng;

    use crate::testing::{Harness, Input};
    use crate::{Batch, Error, Output, Plugin, Result};

    /// Does everything to its state and to a plain map alike.
    struct Compared(Rng, BTreeMap<Vec<u8>, Vec<u8>>);

    impl Plugin for Compared {
        type Config = u64;
        const STATE: bool = true;

        fn new(seed: u64) -> Result<Self> {
            Ok(Self(Rng::with_seed(seed), BTreeMap::new()))
        }

        fn handle(&mut self, batch: &Batch, out: &mut Output) -> Result {
            let Self(rng, model) = self;
            batch.each(out, |_, out| {
                let (before, state) = (model.clone(), out.state());
                for _ in 0..rng.usize(..6) {
                    let [key, other] = [(); 2].map(|()| Vec::from_iter((0..rng.usize(..3)).map(|_| rng.u8(254..))));
                    match rng.u8(..5) {
                        0 => (state.delete(&key), model.remove(&key)).0,
                        1 | 2 => (state.put(&key, &other), model.insert(key, other)).0,
                        3 => {
                            assert_eq!(state.get_many(&[&key, &other])?, [key, other].map(|it| model.get(&it).cloned()))
                        }
                        _ => {
                            let (after, limit) = (rng.bool().then_some(&other[..]), rng.usize(..4));
                            let mut wanted = Vec::from_iter(model.clone());
                            wanted.retain(|(stored, _)| stored.starts_with(&key) && Some(&stored[..]) > after);
                            wanted.truncate(limit);
                            assert_eq!(state.scan(&key, after, limit)?, wanted);
                        }
                    }
                }
                if rng.u8(..3) == 0 {
                    *model = before;
                    return Err(Error::reject("taken back"));
                }
                Ok(())
            })
        }
    }

    #[test]
    fn state_reads_like_a_map_through_calls_and_rejections() {
        let input = (0..5).fold(Input::new(), |input, _| input.record("", ""));
        for seed in 0..300 {
            let mut harness = Harness::<Compared>::new(&seed.to_string()).unwrap();
            for _ in 0..8 {
                assert!(harness.handle(&input).unwrap().rejected.iter().all(|(_, reason)| reason == "taken back"));
            }
        }
    }
}
