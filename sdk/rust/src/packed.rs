//! The packed form of records that `wit/plugin.wit` describes. The host uses this module too.

use std::marker::PhantomData;

/// In a column of indexes: "none in particular".
pub const NO_INDEX: u32 = u32::MAX;

const NULL_BIT: u32 = 1 << 31;
const NULL_LENGTH: u32 = u32::MAX;
const BLOBS_PER_RECORD: usize = 3;

/// A number that a [`Column`] can hold.
pub trait Cell: Copy {
    fn read(bytes: &[u8], index: usize) -> Self;
    fn append(self, bytes: &mut Vec<u8>);
}

macro_rules! cells {
    ($($number:ty),*) => {$(
        impl Cell for $number {
            #[inline]
            fn read(bytes: &[u8], index: usize) -> Self {
                Self::from_le_bytes(bytes.as_chunks().0[index])
            }

            #[inline]
            fn append(self, bytes: &mut Vec<u8>) {
                bytes.extend_from_slice(&self.to_le_bytes());
            }
        }
    )*};
}
cells!(u32, i64);

/// Little-endian numbers, back to back.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Column<T> {
    bytes: Vec<u8>,
    cell: PhantomData<T>,
}

impl<T: Cell> Column<T> {
    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        Self { bytes, cell: PhantomData }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    pub fn len(&self) -> usize {
        self.bytes.len() / size_of::<T>()
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Whether it is exactly `count` numbers long, with no stray bytes.
    pub fn holds(&self, count: usize) -> bool {
        self.bytes.len() == count * size_of::<T>()
    }

    pub fn get(&self, index: usize) -> T {
        T::read(&self.bytes, index)
    }

    pub fn iter(&self) -> impl Iterator<Item = T> {
        (0..self.len()).map(|index| self.get(index))
    }

    pub fn push(&mut self, number: T) {
        number.append(&mut self.bytes);
    }

    pub fn truncate(&mut self, count: usize) {
        self.bytes.truncate(count * size_of::<T>());
    }

    pub fn replace_last(&mut self, number: T) {
        self.truncate(self.len() - 1);
        self.push(number);
    }
}

/// A list of byte strings, any of which may be null, in one buffer of less than 2 GiB.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Blobs {
    ends: Column<u32>,
    data: Vec<u8>,
}

impl Blobs {
    /// Reading may panic unless the parts are well formed: [`Blobs::check`] untrusted ones.
    pub fn from_parts(ends: Vec<u8>, data: Vec<u8>) -> Self {
        Self { ends: Column::from_bytes(ends), data }
    }

    pub fn into_parts(self) -> (Vec<u8>, Vec<u8>) {
        (self.ends.into_bytes(), self.data)
    }

    /// Says what is malformed, if anything is. They must come in whole groups of `group`.
    pub fn check(&self, group: usize) -> Result<(), &'static str> {
        if !self.ends.holds(self.len() / group * group) {
            return Err("the ends column is cut short");
        }
        let mut start = 0;
        for marked in self.ends.iter() {
            let end = (marked & !NULL_BIT) as usize;
            if end < start || end > self.data.len() {
                return Err("a field ends before it starts, or outside the buffer");
            }
            if marked & NULL_BIT != 0 && end != start {
                return Err("a null field has bytes");
            }
            start = end;
        }
        if start == self.data.len() { Ok(()) } else { Err("the buffer goes on after the last field") }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&[u8]> {
        let end = self.ends.get(index);
        (end & NULL_BIT == 0).then(|| &self.data[self.start(index)..end as usize])
    }

    pub fn iter(&self) -> impl Iterator<Item = Option<&[u8]>> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// Two at a time, as a key and its value.
    pub fn pairs(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        (0..self.len() / 2).map(|index| (self.get(index * 2).unwrap_or_default(), self.get(index * 2 + 1)))
    }

    #[inline]
    pub fn push(&mut self, blob: Option<&[u8]>) {
        self.data.extend_from_slice(blob.unwrap_or_default());
        self.ends.push(self.end() | if blob.is_none() { NULL_BIT } else { 0 });
    }

    pub fn truncate(&mut self, count: usize) {
        self.ends.truncate(count);
        self.data.truncate(self.start(self.len()));
    }

    #[inline]
    fn start(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| (self.ends.get(before) & !NULL_BIT) as usize)
    }

    #[inline]
    fn end(&self) -> u32 {
        assert!(self.data.len() < NULL_BIT as usize, "packed records are limited to 2 GiB");
        self.data.len() as u32
    }
}

impl<'a> FromIterator<Option<&'a [u8]>> for Blobs {
    fn from_iter<I: IntoIterator<Item = Option<&'a [u8]>>>(items: I) -> Self {
        let mut blobs = Self::default();
        items.into_iter().for_each(|blob| blobs.push(blob));
        blobs
    }
}

/// Changes to a partition's state, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Writes {
    /// Each key, and its value or null to delete it.
    pub entries: Blobs,
    /// In milliseconds, or negative for ever.
    pub lifetimes: Column<i64>,
}

/// Keys, values and headers of a list of records.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Records(Blobs);

impl Records {
    /// Reading may panic unless the parts are well formed: [`Records::check`] untrusted ones.
    pub fn from_parts(ends: Vec<u8>, data: Vec<u8>) -> Self {
        Self(Blobs::from_parts(ends, data))
    }

    pub fn parts(&self) -> (&[u8], &[u8]) {
        (self.0.ends.bytes(), &self.0.data)
    }

    pub fn into_parts(self) -> (Vec<u8>, Vec<u8>) {
        self.0.into_parts()
    }

    /// Says what is malformed, if anything is.
    pub fn check(&self) -> Result<(), &'static str> {
        self.0.check(BLOBS_PER_RECORD)?;
        for index in 0..self.len() {
            let mut headers = self.headers(index);
            headers.by_ref().for_each(drop);
            if !headers.is_empty() {
                return Err("a header is cut short");
            }
        }
        Ok(())
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.0.len() / BLOBS_PER_RECORD
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The bytes of all keys, values and headers.
    #[inline]
    pub fn size(&self) -> usize {
        self.0.data.len()
    }

    /// The bytes of one record's key, value and headers.
    #[inline]
    pub fn size_of(&self, index: usize) -> usize {
        self.0.start((index + 1) * BLOBS_PER_RECORD) - self.0.start(index * BLOBS_PER_RECORD)
    }

    #[inline]
    pub fn key(&self, index: usize) -> Option<&[u8]> {
        self.0.get(index * BLOBS_PER_RECORD)
    }

    #[inline]
    pub fn value(&self, index: usize) -> Option<&[u8]> {
        self.0.get(index * BLOBS_PER_RECORD + 1)
    }

    #[inline]
    pub fn headers(&self, index: usize) -> Headers<'_> {
        Headers(self.0.get(index * BLOBS_PER_RECORD + 2).unwrap_or_default())
    }

    #[inline]
    pub fn push(&mut self, key: Option<&[u8]>, value: Option<&[u8]>) {
        self.0.push(key);
        self.0.push(value);
        self.0.ends.push(self.0.end());
    }

    /// Adds a record whose value `write` appends to the buffer. If that fails, nothing is added.
    #[inline]
    pub fn push_with<E>(
        &mut self,
        key: Option<&[u8]>,
        write: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
    ) -> Result<(), E> {
        let count = self.len();
        self.0.push(key);
        write(&mut self.0.data).inspect_err(|_| self.truncate(count))?;
        self.0.ends.push(self.0.end());
        self.0.ends.push(self.0.end());
        Ok(())
    }

    /// Adds a header to the last record.
    pub fn push_header(&mut self, name: &[u8], value: Option<&[u8]>) {
        let data = &mut self.0.data;
        (name.len() as u32).append(data);
        data.extend_from_slice(name);
        value.map_or(NULL_LENGTH, |value| value.len() as u32).append(data);
        data.extend_from_slice(value.unwrap_or_default());
        self.0.ends.replace_last(self.0.end());
    }

    /// Adds a copy of one record of `other`.
    pub fn push_from(&mut self, other: &Self, index: usize) {
        self.0.push(other.key(index));
        self.0.push(other.value(index));
        self.0.push(Some(other.headers(index).0));
    }

    pub fn truncate(&mut self, count: usize) {
        self.0.truncate(count * BLOBS_PER_RECORD);
    }
}

/// A record's headers as `(name, value)`, in order. Names may repeat, and a value may be null.
#[derive(Clone, Debug, Default)]
pub struct Headers<'a>(&'a [u8]);

impl Headers<'_> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<'a> Iterator for Headers<'a> {
    type Item = (&'a [u8], Option<&'a [u8]>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (length, rest) = self.0.split_first_chunk()?;
        let (name, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        let (length, rest) = rest.split_first_chunk()?;
        let (value, rest) = match u32::from_le_bytes(*length) {
            NULL_LENGTH => (None, rest),
            length => rest.split_at_checked(length as usize).map(|(value, rest)| (Some(value), rest))?,
        };
        self.0 = rest;
        Some((name, value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use fastrand::Rng;

    type Blob = Option<Vec<u8>>;
    type Plain = (Blob, Blob, Vec<(Vec<u8>, Blob)>);

    fn blob(rng: &mut Rng) -> Blob {
        (rng.u8(..4) > 0).then(|| (0..rng.usize(..5)).map(|_| rng.u8(..)).collect())
    }

    fn random(rng: &mut Rng) -> (Vec<Plain>, Records) {
        let (mut plain, mut records) = (Vec::new(), Records::default());
        for _ in 0..rng.usize(1..6) {
            let (key, value) = (blob(rng), blob(rng));
            records.push(key.as_deref(), value.as_deref());
            let headers: Vec<_> = (0..rng.usize(..3)).map(|_| (blob(rng).unwrap_or_default(), blob(rng))).collect();
            headers.iter().for_each(|(name, value)| records.push_header(name, value.as_deref()));
            plain.push((key, value, headers));
        }
        (plain, records)
    }

    fn unpack(records: &Records) -> Vec<Plain> {
        let own = |blob: Option<&[u8]>| blob.map(<[u8]>::to_vec);
        let headers = |i| records.headers(i).map(|(name, value)| (name.to_vec(), own(value))).collect();
        (0..records.len()).map(|i| (own(records.key(i)), own(records.value(i)), headers(i))).collect()
    }

    #[test]
    fn records_survive_packing_copying_and_truncating() {
        for seed in 0..500 {
            let mut rng = Rng::with_seed(seed);
            let (plain, records) = random(&mut rng);
            let mut copy = Records::default();
            (0..records.len()).for_each(|i| copy.push_from(&records, i));
            assert_eq!((copy.check(), unpack(&copy)), (Ok(()), plain.clone()), "seed {seed}");

            let kept = rng.usize(..=plain.len());
            copy.truncate(kept);
            assert_eq!((copy.check(), unpack(&copy)), (Ok(()), plain[..kept].to_vec()), "seed {seed}");
        }
    }

    #[test]
    fn damaged_records_are_refused_or_read_back_whole() {
        let mut refused = 0;
        for seed in 0..5000 {
            let mut rng = Rng::with_seed(seed);
            let (mut ends, mut data) = random(&mut rng).1.into_parts();
            let part = if rng.bool() || data.is_empty() { &mut ends } else { &mut data };
            let at = rng.usize(..part.len());
            if rng.bool() {
                part[at] = rng.u8(..)
            } else {
                part.truncate(at)
            }

            let records = Records::from_parts(ends, data);
            if records.check().is_err() {
                refused += 1;
                continue;
            }
            let mut repacked = Records::default();
            for (key, value, headers) in unpack(&records) {
                repacked.push(key.as_deref(), value.as_deref());
                headers.iter().for_each(|(name, value)| repacked.push_header(name, value.as_deref()));
            }
            assert_eq!(repacked.parts().1, records.parts().1, "seed {seed}");
        }
        assert!(refused > 2500, "{refused}");
    }

    #[test]
    fn a_failed_write_adds_nothing() {
        let mut records = Records::default();
        records.push(None, Some(b"kept"));
        let before = records.clone();
        let failed = records.push_with(Some(b"key"), |data| {
            data.push(1);
            Err("no")
        });
        assert_eq!((failed, records), (Err("no"), before));
    }
}
