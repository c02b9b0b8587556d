//! Runs a handler natively, for plain `cargo test`.

use crate::host::{self, Host};
use crate::log::Level;
use crate::memory::MemoryState;
use crate::metrics::{self, Sample};
use crate::packed::NO_INDEX;
use crate::{Batch, Field, Output, Plugin, Record, Result, Tick, plugin};

/// A batch under construction: partition 0 of the topic `test`, with offsets from 0.
#[derive(Clone, Debug)]
pub struct Input(Batch);

impl Default for Input {
    fn default() -> Self {
        Self::new()
    }
}

impl Input {
    pub fn new() -> Self {
        Self::on("test", 0)
    }

    pub fn on(topic: &str, partition: i32) -> Self {
        Self(Batch { topic: topic.to_owned(), partition, ..Batch::default() })
    }

    pub fn record(mut self, key: impl Field, value: impl Field) -> Self {
        self.0.offsets.push(self.0.records.len() as i64);
        self.0.timestamps.push(-1);
        self.0.records.push(key.bytes(), value.bytes());
        self
    }

    /// Appends a header to the last record.
    pub fn header(mut self, name: impl AsRef<[u8]>, value: impl Field) -> Self {
        self.0.records.push_header(name.as_ref(), value.bytes());
        self
    }

    /// Sets the last record's timestamp, in milliseconds since 1970.
    pub fn timestamp(mut self, millis: i64) -> Self {
        self.0.timestamps.replace_last(millis);
        self
    }
}

/// One record that a handler emitted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sent {
    /// The index of the input that it came from; `None` for the batch as a whole.
    pub source: Option<usize>,
    pub target: Option<String>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

/// What a call did.
#[derive(Clone, Debug, PartialEq)]
pub struct Effects {
    pub sent: Vec<Sent>,
    /// Each rejected input's index, and the reason.
    pub rejected: Vec<(usize, String)>,
    pub logged: Vec<(Level, String)>,
    pub measured: Vec<Sample>,
}

impl Effects {
    /// The emitted values as text, with null as the empty string.
    pub fn values(&self) -> Vec<String> {
        let values = self.sent.iter().map(|sent| sent.value.as_deref().unwrap_or_default());
        values.map(|value| String::from_utf8_lossy(value).into_owned()).collect()
    }
}

/// Runs a function over each record. The error is its request for a retry.
pub fn run(handle: impl FnMut(Record<'_>, &mut Output) -> Result, input: &Input) -> Result<Effects> {
    collect(&mut None, |out| input.0.each(out, handle))
}

/// Runs a new instance of `P`, configured with a JSON object, over one batch.
pub fn run_plugin<P: Plugin>(config: &str, input: &Input) -> Result<Effects> {
    Harness::<P>::new(config)?.handle(input)
}

/// One instance of a plugin with one partition's state, which lasts from call to call.
pub struct Harness<P> {
    plugin: P,
    state: Option<MemoryState>,
}

impl<P: Plugin> Harness<P> {
    /// `config` is a JSON object.
    pub fn new(config: &str) -> Result<Self> {
        Ok(Self { plugin: plugin::configure(config)?, state: P::STATE.then(MemoryState::default) })
    }

    /// The state's clock first moves on to the batch's latest timestamp.
    pub fn handle(&mut self, input: &Input) -> Result<Effects> {
        self.advance(input.0.timestamps.iter().max().unwrap_or(0));
        collect(&mut self.state, |out| self.plugin.handle(&input.0, out))
    }

    /// Moves the clock on to `now`, and ticks.
    pub fn tick(&mut self, now: i64) -> Result<Effects> {
        self.advance(now);
        collect(&mut self.state, |out| self.plugin.tick(Tick { topic: "test", partition: 0, now }, out))
    }

    pub fn stored(&self, key: impl AsRef<[u8]>) -> Option<&[u8]> {
        self.state.as_ref()?.get(key.as_ref())
    }

    fn advance(&mut self, now: i64) {
        self.state.iter_mut().for_each(|state| state.advance(now));
    }
}

fn collect(state: &mut Option<MemoryState>, call: impl FnOnce(&mut Output) -> Result) -> Result<Effects> {
    let mut out = Output::new();
    host::replace(Host { state: state.take(), ..Host::default() });
    let outcome = call(&mut out);
    metrics::flush();
    let Host { state: lent, logged, measured } = host::replace(Host::default());
    *state = lent;
    outcome?;
    let writes = std::mem::take(&mut out.state).into_writes();
    match state {
        Some(state) => state.apply(&writes),
        None => assert!(writes.lifetimes.is_empty(), "the plugin wrote state, but does not set `Plugin::STATE`"),
    }
    let index = |number: u32| (number != NO_INDEX).then_some(number as usize);
    let own = |field: Option<&[u8]>| field.map(<[u8]>::to_vec);
    let sent = (0..out.records.len()).map(|at| Sent {
        source: index(out.sources.get(at)),
        target: index(out.targets.get(at)).map(|target| out.target_names[target].clone()),
        key: own(out.records.key(at)),
        value: own(out.records.value(at)),
        headers: out.records.headers(at).map(|(name, value)| (name.to_vec(), own(value))).collect(),
    });
    Ok(Effects {
        sent: sent.collect(),
        rejected: out.rejections.into_iter().map(|(source, reason)| (source as usize, reason)).collect(),
        logged,
        measured,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    #[test]
    fn a_rejected_record_takes_its_outputs_back() {
        let input = Input::new().record("a", "1").record("b", "x").record("c", "3");
        let effects = run(
            |record, out| {
                out.forward(record).to("seen");
                record.text()?.parse::<u8>()?;
                Ok(())
            },
            &input,
        )
        .unwrap();
        assert_eq!(effects.values(), ["1", "3"]);
        assert_eq!(effects.sent[1].source, Some(2));
        assert_eq!(effects.rejected, [(1, "invalid digit found in string".to_owned())]);
    }

    #[test]
    fn a_retry_leaves_no_effects() {
        let outcome = run(|_, _| Err(Error::retry_later("busy")), &Input::new().record("a", "1"));
        assert_eq!(outcome, Err(Error::retry_later("busy")));
    }

    #[test]
    fn null_empty_and_repeated_headers_are_kept_apart() {
        let input = Input::new().record(None, "").header("a", "1").header("a", None);
        let effects = run(
            |record, out| {
                out.forward(record).header("b", "").to("copies");
                Ok(())
            },
            &input,
        );
        let expected = Sent {
            source: Some(0),
            target: Some("copies".into()),
            key: None,
            value: Some(vec![]),
            headers: vec![("a".into(), Some("1".into())), ("a".into(), None), ("b".into(), Some(vec![]))],
        };
        assert_eq!(effects.unwrap().sent, [expected]);
    }

    #[test]
    fn a_plugin_gets_its_configuration_and_may_aggregate() {
        #[derive(serde::Deserialize)]
        struct Latest {
            key: String,
        }
        impl Plugin for Latest {
            type Config = Self;

            fn new(config: Self) -> Result<Self> {
                Ok(config)
            }

            fn handle(&mut self, batch: &Batch, out: &mut Output) -> Result {
                out.emit_json(&self.key, &batch.records().filter_map(Record::timestamp).max())?;
                Ok(())
            }
        }

        let input = Input::new().record("a", "").timestamp(7).record("b", "");
        let effects = run_plugin::<Latest>(r#"{"key": "latest"}"#, &input).unwrap();
        assert_eq!(effects.sent, [Sent { key: Some("latest".into()), value: Some("7".into()), ..Sent::default() }]);
        assert!(run_plugin::<Latest>("{}", &input).unwrap_err().reason().contains("missing field `key`"));
    }
}
