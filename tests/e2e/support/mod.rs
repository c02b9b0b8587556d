pub mod broker;
pub mod load;
pub mod sidecar;
pub mod wait;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

pub use broker::{Broker, Record, Topic};
pub use load::Load;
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

/// The broker that the tests share.
pub fn kafka() -> &'static Broker {
    static SHARED: LazyLock<Broker> = LazyLock::new(|| Broker::start(&[], &IMPATIENT));
    &SHARED
}

/// A plugin as `scripts/build-plugins` has just built it.
pub fn built_plugin(name: &str) -> PathBuf {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let path = target.join(format!("plugins/wasm32-unknown-unknown/plugin/{name}.wasm"));
    assert!(path.exists(), "run scripts/test, which builds {}", path.display());
    path
}
