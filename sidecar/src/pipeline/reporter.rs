//! Tells the other replicas how this one's partitions and ledger are doing.

use std::thread;
use std::time::Duration;

use tracing::debug;

use super::handle::{Handle, Inspection};
use crate::steer::board::Post;
use crate::threads;

const INTERVAL: Duration = Duration::from_millis(250);

pub fn start(handle: Handle) {
    threads::spawn("reporter", move || {
        let mut reported = None;
        while let Ok(inspection) = handle.inspect() {
            let incident = handle.ledger.latest_incident();
            let mut posts = changed_statuses(&handle, inspection);
            posts.extend(incident.clone().filter(|_| incident != reported).map(Post::Incident));
            match handle.control.post(posts) {
                Ok(()) => reported = incident,
                Err(error) => debug!("status is not shared: {error}"),
            }
            thread::sleep(INTERVAL);
        }
    });
}

/// Compared with the board, not with the last post, so that an earlier owner's late word is corrected.
fn changed_statuses(handle: &Handle, inspection: Inspection) -> Vec<Post> {
    let Some(member) = handle.cluster.generation().map(|generation| generation.member_id()) else { return Vec::new() };
    handle.control.read(|board| {
        let owned = inspection.owned.into_iter();
        let changed = owned.filter(|(partition, owned)| board.status(partition, &member) != Some(&owned.status));
        changed.map(|(partition, owned)| Post::Status(partition, member.clone(), owned.status)).collect()
    })
}
