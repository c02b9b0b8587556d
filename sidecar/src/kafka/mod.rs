//! The Kafka clients of a pipeline. Each has one job:
//!
//! - a [`Member`] is in the group and commits, and its [`Cluster`] answers questions;
//! - a [`Fetcher`] reads the partitions that it is told to, and knows nothing of the group;
//! - a [`Peeker`] reads single records' timestamps;
//! - a [`Producer`] writes.
//!
//! Membership and fetching are kept apart because librdkafka takes any change of assignment as the
//! answer to a pending rebalance. In one client, restarting a partition could give another away early.

mod cluster;
mod context;
mod coordinator;
mod member;
mod peek;
mod range;
#[allow(unsafe_code)]
mod raw;
mod settings;

pub use cluster::Cluster;
pub use member::{GroupEvent, Member};
pub use peek::Peeker;
pub use range::read_range;
pub use raw::fetch::Fetcher;
pub use raw::message::Fetched;
pub use raw::mock::start_mock_broker;
pub use raw::produce::{Outgoing, Producer};
pub use raw::{Error, Result};
pub use settings::{CLIENT_ID, Settings};
