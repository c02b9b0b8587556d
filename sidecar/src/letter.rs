//! A dead letter: a record that could not be processed, with headers that say where it was and why.
//! `docs/dead-letters.md` lists them.

use std::io::Write;

use pillion_sdk::packed::Records;

use crate::record::{Batch, Partition, Position};

const TOPIC: &[u8] = b"__connect.errors.topic";
const PARTITION: &[u8] = b"__connect.errors.partition";
const OFFSET: &[u8] = b"__connect.errors.offset";
const GROUP: &[u8] = b"__connect.errors.connector.name";
const TASK: &[u8] = b"__connect.errors.task.id";
const STAGE: &[u8] = b"__connect.errors.stage";
const CLASS: &[u8] = b"__connect.errors.class.name";
const KIND: &[u8] = b"__connect.errors.exception.class.name";
const MESSAGE: &[u8] = b"__connect.errors.exception.message";
const TIMESTAMP: &[u8] = b"__pillion.errors.timestamp";
const OMITTED: &[u8] = b"__pillion.errors.omitted";
const REPLAYED: &[u8] = b"__pillion.errors.replayed";
const MAX_POINTER_KEY_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Rejected,
    /// A trap, a broken limit or malformed output.
    Failed,
    TimedOut,
    OutputRefused,
}

/// Why a record cannot be processed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    pub kind: Kind,
    /// One line of bounded length, in words that follow "at offset N, ".
    pub text: String,
}

impl Cause {
    pub fn new(kind: Kind, text: impl Into<String>) -> Self {
        Self { kind, text: text.into() }
    }
}

/// Writes one pipeline's letters.
#[derive(Clone, Copy)]
pub struct Pen<'a> {
    pub group: &'a str,
    /// A record whose letter would be larger is left out of it.
    pub max_bytes: usize,
    pub replaying: bool,
}

impl Pen<'_> {
    /// Appends the letter for one record of `batch`.
    pub fn write(&self, partition: &Partition, batch: &Batch, index: usize, cause: &Cause, letters: &mut Records) {
        let count = letters.len();
        letters.push_from(&batch.records, index);
        self.sign(partition, batch, index, cause, letters);
        if letters.size_of(count) > self.max_bytes {
            letters.truncate(count);
            // Its own key keeps it in order with that key's other letters. A compacted topic needs some key, and
            // takes a null value for a deletion.
            let place = format!("{}:{}:{}", partition.topic, partition.index, batch.offsets.get(index));
            let key = batch.records.key(index).filter(|key| key.len() <= MAX_POINTER_KEY_BYTES);
            letters.push(key.or(Some(place.as_bytes())), Some(b""));
            self.sign(partition, batch, index, cause, letters);
            letters.push_header(OMITTED, Some(b"true"));
        }
    }

    fn sign(&self, partition: &Partition, batch: &Batch, index: usize, cause: &Cause, letters: &mut Records) {
        let (stage, class, kind) = match cause.kind {
            Kind::Rejected => ("TRANSFORMATION", "plugin", "Rejected"),
            Kind::Failed => ("TRANSFORMATION", "plugin", "Failed"),
            Kind::TimedOut => ("TRANSFORMATION", "plugin", "TimedOut"),
            Kind::OutputRefused => ("TASK_PUT", "sink", "OutputRefused"),
        };
        letters.push_header(TOPIC, Some(partition.topic.as_bytes()));
        push_number(letters, PARTITION, partition.index.into());
        push_number(letters, OFFSET, batch.offsets.get(index));
        let texts = [(GROUP, self.group), (TASK, "0"), (STAGE, stage), (CLASS, class), (KIND, kind)];
        for (name, text) in texts.into_iter().chain([(MESSAGE, &*cause.text)]) {
            letters.push_header(name, Some(text.as_bytes()));
        }
        push_number(letters, TIMESTAMP, batch.timestamps.get(index));
        if self.replaying {
            letters.push_header(REPLAYED, Some(b"true"));
        }
    }
}

fn push_number(letters: &mut Records, name: &[u8], number: i64) {
    let mut digits = std::io::Cursor::new([0; 20]);
    write!(digits, "{number}").expect("any number has room");
    letters.push_header(name, Some(&digits.get_ref()[..digits.position() as usize]));
}

/// A letter as it was read back.
#[derive(Debug)]
pub struct Letter {
    pub partition: Partition,
    /// The record by itself. With `omitted`, only its offset and timestamp are its own.
    pub record: Batch,
    pub kind: String,
    pub reason: String,
    pub omitted: bool,
    /// It was written by a replay.
    pub failed_again: bool,
}

impl Letter {
    /// `None` for a letter of another group, or a record that is no letter of ours.
    pub fn read(letters: &Records, index: usize, group: &str) -> Option<Self> {
        let headers = Vec::from_iter(letters.headers(index));
        // The record may have been a dead letter before, so ours are the last run.
        let (own, ours) = headers.split_at(headers.iter().rposition(|&(name, _)| name == TOPIC)?);
        let text = |wanted: &[u8]| str::from_utf8(ours.iter().find(|&&(name, _)| name == wanted)?.1?).ok();
        let topic = text(TOPIC).filter(|_| text(GROUP) == Some(group))?;
        let partition = Partition::new(topic, text(PARTITION)?.parse().ok().filter(|&index| index >= 0)?);
        let offset = text(OFFSET)?.parse().ok().filter(|offset| (0..i64::MAX).contains(offset))?;

        let mut record = Batch { next: Position::after(offset, None), ..Batch::default() };
        record.offsets.push(offset);
        record.timestamps.push(text(TIMESTAMP)?.parse().ok()?);
        record.records.push(letters.key(index), letters.value(index));
        own.iter().for_each(|&(name, value)| record.records.push_header(name, value));
        let (kind, reason) = (text(KIND)?.to_owned(), text(MESSAGE)?.to_owned());
        Some(Self {
            partition,
            record,
            kind,
            reason,
            omitted: text(OMITTED).is_some(),
            failed_again: text(REPLAYED).is_some(),
        })
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    const PEN: Pen<'_> = Pen { group: "g", max_bytes: 2000, replaying: false };

    fn written(rng: &mut Rng, value_bytes: usize) -> (Batch, Records) {
        let mut batch = Batch::default();
        batch.offsets.push(rng.i64(0..i64::MAX));
        batch.timestamps.push(rng.i64(..));
        batch.records.push(rng.bool().then_some(b"\xff"), Some(&vec![0; value_bytes]));
        for _ in 0..rng.usize(..4) {
            let name = rng.choice([TOPIC, GROUP, OMITTED, b"a", b"\xfe"]).unwrap();
            batch.records.push_header(name, rng.choice([None, Some(&b""[..]), Some(b"true")]).unwrap());
        }
        let mut letters = Records::default();
        PEN.write(&Partition::new("orders", 3), &batch, 0, &Cause::new(Kind::TimedOut, "why"), &mut letters);
        (batch, letters)
    }

    #[test]
    fn a_letter_gives_its_record_back_whatever_headers_that_had() {
        for seed in 0..500 {
            let (batch, letters) = written(&mut Rng::with_seed(seed), 10);
            let Letter { partition, record, kind, reason, omitted, .. } = Letter::read(&letters, 0, "g").unwrap();
            assert_eq!((partition, &*kind, &*reason, omitted), (Partition::new("orders", 3), "TimedOut", "why", false));
            assert_eq!((record.offsets, record.timestamps), (batch.offsets, batch.timestamps), "seed {seed}");
            assert_eq!(record.records, batch.records, "seed {seed}");
            assert!(Letter::read(&letters, 0, "another").is_none());
        }
    }

    #[test]
    fn a_record_that_does_not_fit_leaves_a_pointer() {
        let (batch, letters) = written(&mut Rng::with_seed(1), 1900);
        let letter = Letter::read(&letters, 0, "g").unwrap();
        assert!(letter.omitted && letters.size() < 1000 && letter.record.offsets == batch.offsets);
        assert_eq!(
            letters.key(0),
            batch.records.key(0).or(Some(format!("orders:3:{}", batch.offsets.get(0)).as_bytes()))
        );
    }

    #[test]
    fn damaged_headers_give_no_letter_or_one_that_points_into_a_log() {
        let mut refused = 0;
        for seed in 0..3000 {
            let mut rng = Rng::with_seed(seed);
            let (letters, mut damaged) = (written(&mut rng, 1).1, Records::default());
            damaged.push(None, None);
            for (name, value) in letters.headers(0) {
                let others = [None, Some(&b"-1"[..]), Some(b"9223372036854775807"), Some(b"\xff"), Some(b"")];
                damaged.push_header(name, if rng.u8(..12) == 0 { rng.choice(others).unwrap() } else { value });
            }
            match Letter::read(&damaged, 0, "g") {
                Some(letter) => assert!(letter.partition.index >= 0 && letter.record.next.offset > 0, "seed {seed}"),
                None => refused += 1,
            }
        }
        assert!((500..2500).contains(&refused), "{refused}");
    }
}
