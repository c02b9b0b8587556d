//! The API's generated types, and the step from ours to them.

pub use generated::*;

use crate::partition::Phase;
use crate::pipeline::Offsets;

#[allow(clippy::all, reason = "generated code")]
mod generated {
    tonic::include_proto!("pillion.v1");
}

pub(super) const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");

impl PartitionOffsets {
    pub(super) fn new(group: &str, offsets: Offsets) -> Self {
        let state = match offsets.phase {
            None | Some(Phase::Gone) => PartitionState::Elsewhere,
            Some(Phase::Claiming) => PartitionState::Claiming,
            Some(Phase::Running) => PartitionState::Running,
            Some(Phase::Draining) => PartitionState::Draining,
            Some(Phase::Halted) => PartitionState::Halted,
        };
        Self {
            group: group.to_owned(),
            topic: offsets.partition.topic.to_string(),
            partition: offsets.partition.index,
            offset: offsets.offset,
            log_start: offsets.log_start,
            log_end: offsets.log_end,
            lag: offsets.lag(),
            state: state.into(),
            reason: offsets.reason.unwrap_or_default(),
        }
    }
}
