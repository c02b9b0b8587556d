pub mod broker;
pub mod load;
#[allow(dead_code, reason = "shared with the SDKs' tests, which use the rest")]
pub mod plugins;
#[allow(dead_code, reason = "shared with the benchmark and the chaos run, which use the rest")]
pub mod proxy;
mod replica;
pub mod sidecar;
pub mod wait;

use std::sync::{LazyLock, Mutex};

pub use broker::{Broker, Record, Topic};
pub use load::Load;
pub use plugins::built_plugin;
pub use proxy::{Proxy, api};
pub use sidecar::{Setup, Sidecar};
pub use wait::{repository, until};

/// Lets the tests ask for short timeouts, so that a killed replica costs them seconds.
pub const IMPATIENT: [&str; 4] = [
    "group.min.session.timeout.ms=1000",
    "transaction.abort.timed.out.transaction.cleanup.interval.ms=500",
    "group.consumer.min.heartbeat.interval.ms=200",
    "group.consumer.heartbeat.interval.ms=200",
];

pub const GROUPS_TOOL: &str = "consumer.group.ConsumerGroupCommand";

pub fn numbers(range: std::ops::Range<i32>) -> Vec<String> {
    range.map(|number| number.to_string()).collect()
}

/// A broker's listeners are fixed when it starts, so these are made ahead.
const PROXIES: usize = 40;

static SHARED: LazyLock<(Broker, Mutex<Vec<Proxy>>)> = LazyLock::new(|| {
    let proxies = Vec::from_iter((0..PROXIES).map(|_| Proxy::start()));
    (Broker::behind(broker::free_port(), &proxies, &[], &IMPATIENT), Mutex::new(proxies))
});

/// The broker that the tests share.
pub fn kafka() -> &'static Broker {
    &SHARED.0
}

/// A way to the shared broker that is this test's alone.
pub fn proxy() -> Proxy {
    let unused = SHARED.1.lock().unwrap().pop();
    unused.expect("the tests have used every proxy: raise PROXIES")
}
