//! A classic consumer group with cooperative rebalances.

use fastrand::Rng;

use super::PARTITIONS;

pub type MemberId = u32;

/// What a commit carries to prove that it comes from the group.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    pub member: MemberId,
    generation: u32,
}

#[derive(Default)]
pub struct Group {
    generation: u32,
    last_member: MemberId,
    pub members: Vec<MemberId>,
    /// A partition gets its next owner only when the last has given it up or been expelled.
    pub owners: [Option<MemberId>; PARTITIONS],
    pub next_owners: [Option<MemberId>; PARTITIONS],
}

impl Group {
    pub fn join(&mut self, rng: &mut Rng) -> Option<Ticket> {
        self.last_member += 1;
        self.members.push(self.last_member);
        self.rebalance(rng);
        self.heartbeat(self.last_member)
    }

    pub fn heartbeat(&self, member: MemberId) -> Option<Ticket> {
        self.members.contains(&member).then_some(Ticket { member, generation: self.generation })
    }

    pub fn expel(&mut self, member: MemberId, rng: &mut Rng) {
        self.members.retain(|&other| other != member);
        self.owners = self.owners.map(|owner| owner.filter(|&owner| owner != member));
        self.rebalance(rng);
    }

    pub fn rebalance(&mut self, rng: &mut Rng) {
        self.generation += 1;
        self.next_owners = self.next_owners.map(|_| rng.choice(&self.members).copied());
    }

    pub fn give_up(&mut self, index: usize) {
        self.generation += 1;
        self.owners[index] = None;
    }

    /// A broker does not ask whether the member owns the partitions that it commits for.
    pub fn accepts(&self, ticket: Ticket) -> bool {
        self.members.contains(&ticket.member) && ticket.generation == self.generation
    }
}
