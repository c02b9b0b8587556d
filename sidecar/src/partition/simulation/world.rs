//! Takes turns among the replicas, the brokers and the operator, and brings down whole processes.

use std::time::Duration;

use fastrand::Rng;

use super::cluster::Cluster;
use super::dice::{Case, Dice, Fault};
use super::replica::{Replica, Slot, THREADS, Volume};
use super::{PARTITIONS, SinkKind, operator};
use crate::partition::Phase;

/// Over an hour of simulated time, which outlasts every back-off.
const TURNS_TO_FINISH: usize = 50_000;

pub struct World {
    pub cluster: Cluster,
    pub replicas: Vec<Replica>,
    /// An earlier state of each replica's volume.
    backups: Vec<Volume>,
    /// In how many of 16 turns each thread runs. Races need some threads to be slow.
    paces: [u8; THREADS.len()],
}

impl World {
    pub fn new(rng: &mut Rng, sink: SinkKind, replicas: usize, faults: &[(Fault, u32)]) -> Self {
        let mut cluster = Cluster::new(sink, Dice::new(rng.fork(), faults));
        (0..PARTITIONS).for_each(|index| cluster.append(index, 12));
        Self {
            cluster,
            replicas: (0..replicas).map(|name| Replica::new(name, Volume::default())).collect(),
            backups: vec![Volume::default(); replicas],
            paces: THREADS.map(|_| if rng.u8(..5) == 0 { 4 } else { 13 }),
        }
    }

    /// Takes turns while records arrive and faults strike.
    pub fn storm(&mut self, turns: usize) {
        for _ in 0..turns {
            let index = self.cluster.dice.rng.usize(..PARTITIONS);
            if self.cluster.dice.one_in(12) {
                self.cluster.append(index, 3);
            }
            self.disturb(index);
            self.turn();
        }
    }

    /// Stops the faults, and takes turns until every record is done and every order answered.
    pub fn finish(&mut self) {
        self.cluster.dice.calm();
        let finished = (0..TURNS_TO_FINISH).any(|_| {
            self.turn();
            (0..PARTITIONS).all(|index| self.is_finished(index))
        });
        assert!(finished, "stuck, though the faults have stopped");
    }

    /// A partition can look finished and yet have stopped, or be left with the small batches of a search.
    pub fn assert_back_to_normal(&mut self) {
        (0..PARTITIONS).for_each(|index| self.cluster.append(index, 1));
        self.finish();
        for index in 0..PARTITIONS {
            let slot = owner(&self.replicas, &self.cluster, index).unwrap();
            assert!(slot.machine.narrowing().is_none(), "it still looks for a refused record");
        }
    }

    /// It comes back after a while, with whichever volume it is given.
    pub fn crash(&mut self, name: usize) {
        let (dice, other) = (&mut self.cluster.dice, (name + 1) % self.replicas.len());
        dice.trace(format_args!("replica {name} crashes"));
        let volume = if dice.strikes(Fault::LostVolume) {
            Volume::default()
        } else if dice.strikes(Fault::StaleVolume) {
            self.backups[name].clone()
        } else if dice.strikes(Fault::ClonedVolume) {
            self.replicas[other].volume.clone()
        } else {
            dice.note(Case::KeptVolume);
            self.replicas[name].volume.clone()
        };
        self.replicas[name] = Replica::new(name, volume);
        self.replicas[name].frozen = dice.rng.u32(..15);
    }

    fn freeze(&mut self, name: usize) {
        let (dice, replica) = (&mut self.cluster.dice, &mut self.replicas[name]);
        dice.trace(format_args!("replica {name} freezes"));
        (replica.frozen, replica.deaf) = (dice.rng.u32(..50), dice.rng.u32(..25));
    }

    fn turn(&mut self) {
        self.cluster.now += Duration::from_millis(self.cluster.dice.rng.u64(..200));
        (0..self.replicas.len()).for_each(|name| self.run(name));
        self.cluster.settle_transaction();
        if self.cluster.dice.one_in(4) {
            self.end_a_session();
        }
        let index = self.cluster.dice.rng.usize(..PARTITIONS * 8);
        if index < PARTITIONS
            && let Some(slot) = owner(&self.replicas, &self.cluster, index)
        {
            operator::mend(index, &slot.machine, &mut self.cluster);
        }
    }

    /// Any thread may sit a turn out, so every order of their steps can come about.
    fn run(&mut self, name: usize) {
        let replica = &mut self.replicas[name];
        if replica.frozen > 0 {
            return replica.frozen -= 1;
        }
        replica.deaf = replica.deaf.saturating_sub(1);
        let draws = self.cluster.dice.rng.u64(..).to_le_bytes();
        for thread in 0..THREADS.len() {
            if draws[thread] % 16 < self.paces[thread] && !replica.crashed {
                THREADS[thread](replica, &mut self.cluster);
            }
        }
        if replica.crashed {
            self.crash(name);
        }
    }

    fn end_a_session(&mut self) {
        let Cluster { group, dice, .. } = &mut self.cluster;
        let awake = self.replicas.iter().filter(|replica| replica.frozen + replica.deaf == 0);
        let heard = |member| awake.clone().any(|replica| replica.ticket.is_some_and(|it| it.member == member));
        if let Some(&silent) = group.members.iter().find(|&&member| !heard(member)) {
            dice.trace(format_args!("member {silent} is expelled"));
            group.expel(silent, &mut dice.rng);
        }
    }

    fn disturb(&mut self, index: usize) {
        let dice = &mut self.cluster.dice;
        let name = dice.rng.usize(..self.replicas.len());
        if dice.strikes(Fault::Crash) {
            self.crash(name);
        } else if dice.strikes(Fault::Freeze) {
            self.freeze(name);
        } else if dice.strikes(Fault::Rebalance) {
            self.cluster.group.rebalance(&mut dice.rng);
        } else if dice.strikes(Fault::Order) {
            let machine = owner(&self.replicas, &self.cluster, index).map(|slot| &slot.machine);
            operator::meddle(index, machine, &mut self.cluster);
        } else if dice.one_in(40) {
            self.backups[name] = self.replicas[name].volume.clone();
        } else if self.may_reset_by_tool(index) && self.cluster.dice.strikes(Fault::ToolReset) {
            self.reset_by_tool(index);
        }
    }

    /// A write that is under way, or a sink's first row, would make it a matter of chance which offset stands.
    fn may_reset_by_tool(&self, index: usize) -> bool {
        match self.cluster.sink {
            SinkKind::Transactional => !self.cluster.is_unstable(index),
            SinkKind::AtLeastOnce => true,
            SinkKind::OwnRow => self.cluster.logs[index].row.is_some(),
        }
    }

    /// The group must be empty for it, but its last members may only be frozen.
    fn reset_by_tool(&mut self, index: usize) {
        for name in 0..self.replicas.len() {
            if self.cluster.dice.rng.bool() { self.crash(name) } else { self.freeze(name) }
        }
        let Cluster { group, dice, logs, .. } = &mut self.cluster;
        while let Some(&member) = group.members.first() {
            group.expel(member, &mut dice.rng);
        }
        let past_the_end = 1_000_000;
        let offset = if dice.one_in(5) { past_the_end } else { dice.rng.i64(0..=logs[index].end) };
        let keep_metadata = dice.rng.bool();
        self.cluster.commit_by_tool(index, offset, keep_metadata);
    }

    fn is_finished(&self, index: usize) -> bool {
        let log = &self.cluster.logs[index];
        log.tag().is_some_and(|tag| tag.position.offset == log.end)
            && self.cluster.group.owners[index] == self.cluster.group.next_owners[index]
            && owner(&self.replicas, &self.cluster, index).is_some_and(|Slot { machine, lease, .. }| {
                machine.phase() == Phase::Running
                    && operator::outstanding(log, Some(machine)).is_none()
                    && lease.as_ref().is_some_and(|lease| log.model.is_complete(lease.claim, log.end))
            })
    }
}

fn owner<'a>(replicas: &'a [Replica], cluster: &Cluster, index: usize) -> Option<&'a Slot> {
    let member = cluster.group.owners[index]?;
    replicas.iter().find(|replica| replica.ticket.is_some_and(|it| it.member == member))?.slots[index].as_ref()
}
