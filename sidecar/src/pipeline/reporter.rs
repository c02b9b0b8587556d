//! Tells the other replicas how this one's partitions and ledger are doing.

use std::collections::HashSet;
use std::thread;
use std::time::Duration;

use tracing::debug;

use super::handle::{Handle, Inspection};
use crate::steer::board::{Post, Speaker};
use crate::threads;

const INTERVAL: Duration = Duration::from_millis(250);

struct Reporter {
    handle: Handle,
    /// The members that have used our ledger's id before this process, or are this process.
    namesakes: HashSet<String>,
}

pub fn start(handle: Handle) {
    threads::spawn("reporter", move || {
        while handle.control.catch_up().is_err() {
            thread::sleep(INTERVAL);
        }
        let namesakes = handle.control.read(|board| board.members_of(handle.ledger.replica()).cloned().collect());
        Reporter { handle, namesakes }.run();
    });
}

impl Reporter {
    fn run(mut self) {
        let mut reported = None;
        while let Ok(inspection) = self.handle.inspect() {
            let mut posts = self.changed_statuses(inspection);
            self.look_for_a_copy();
            let incident = self.handle.ledger.latest_incident();
            posts.extend(incident.clone().filter(|_| incident != reported).map(Post::Incident));
            match self.handle.control.post(posts) {
                Ok(()) => reported = incident,
                Err(error) => debug!("status is not shared: {error}"),
            }
            thread::sleep(INTERVAL);
        }
    }

    /// Compared with the board, not with the last post, so that an earlier owner's late word is corrected.
    fn changed_statuses(&mut self, inspection: Inspection) -> Vec<Post> {
        let Some(generation) = self.handle.cluster.generation() else { return Vec::new() };
        let speaker = Speaker { member: generation.member_id(), replica: self.handle.ledger.replica().to_owned() };
        self.namesakes.insert(speaker.member.clone());
        self.handle.control.read(|board| {
            let owned = inspection.owned.into_iter();
            let changed =
                owned.filter(|(partition, owned)| board.status(partition, &speaker.member) != Some(&owned.status));
            changed.map(|(partition, owned)| Post::Status(partition, speaker.clone(), owned.status)).collect()
        })
    }

    fn look_for_a_copy(&mut self) {
        let Self { handle: Handle { control, ledger, .. }, namesakes } = self;
        let newcomer =
            control.read(|board| board.members_of(ledger.replica()).find(|it| !namesakes.contains(*it)).cloned());
        if let Some(member) = newcomer {
            ledger.report(format!(
                "the member {member:?} runs on a copy of another's ledger, so the group's commits decide"
            ));
            namesakes.insert(member);
        }
    }
}
