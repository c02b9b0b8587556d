//! What a plugin asks of the host, in the SDK's own types.

use super::bindings::pillion::plugin::{log, metrics, state};
use crate::log::Level;
use crate::metrics::{Kind, Sample};
use crate::packed::Blobs;
use crate::{Error, Result};

pub fn log(level: Level, message: &str) {
    let level = match level {
        Level::Debug => log::Level::Debug,
        Level::Info => log::Level::Info,
        Level::Warn => log::Level::Warn,
        Level::Error => log::Level::Error,
    };
    log::log(level, message);
}

pub fn report(samples: Vec<Sample>) {
    let samples = samples.into_iter().map(|Sample { name, kind, labels, value }| {
        let kind = match kind {
            Kind::Counter => metrics::Kind::Counter,
            Kind::Gauge => metrics::Kind::Gauge,
            Kind::Histogram => metrics::Kind::Histogram,
        };
        metrics::Sample { name, kind, labels, value }
    });
    metrics::report(&Vec::from_iter(samples));
}

pub fn get(keys: Blobs) -> Result<Blobs> {
    answer(state::get(&super::blobs(keys.into_parts())))
}

pub fn scan(prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Blobs> {
    answer(state::scan(prefix, after, limit as u32))
}

fn answer(read: std::result::Result<state::Blobs, state::StateError>) -> Result<Blobs> {
    match read {
        Ok(blobs) => Ok(Blobs::from_parts(blobs.ends, blobs.data)),
        Err(state::StateError::Unavailable(why) | state::StateError::TooLarge(why)) => Err(Error::reject(why)),
    }
}
