//! Stands in for the host where a plugin runs natively, as under `cargo test`.

use std::cell::RefCell;

use crate::log::Level;
use crate::memory::MemoryState;
use crate::metrics::Sample;
use crate::packed::Blobs;
use crate::{Error, Result};

#[derive(Default)]
pub struct Host {
    pub state: Option<MemoryState>,
    pub logged: Vec<(Level, String)>,
    pub measured: Vec<Sample>,
}

thread_local! {
    static HOST: RefCell<Host> = RefCell::default();
}

pub fn replace(host: Host) -> Host {
    HOST.replace(host)
}

pub fn log(level: Level, message: &str) {
    eprintln!("{level:?}: {message}");
    HOST.with_borrow_mut(|host| host.logged.push((level, message.to_owned())));
}

pub fn report(samples: Vec<Sample>) {
    HOST.with_borrow_mut(|host| host.measured.extend(samples));
}

pub fn get(keys: Blobs) -> Result<Blobs> {
    read(|state| state.get_many(&keys).collect())
}

pub fn scan(prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Blobs> {
    read(|state| state.scan(prefix, after, limit).collect())
}

fn read(look: impl FnOnce(&MemoryState) -> Blobs) -> Result<Blobs> {
    let found = HOST.with_borrow(|host| host.state.as_ref().map(look));
    found.ok_or_else(|| Error::reject("the plugin did not ask for state: set `Plugin::STATE`"))
}
