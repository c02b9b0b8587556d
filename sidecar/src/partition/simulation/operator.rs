//! Gives orders, knowing only the group's commits and the owners' statuses.

use super::cluster::{Cluster, Log};
use crate::offsets::order::{Change, Order, Revision};
use crate::partition::Machine;

/// The revision that an order must follow, if that can be told yet.
fn revision(log: &Log, owner: Option<&Machine>) -> Option<Revision> {
    let unstarted = || owner?.standing().filter(|standing| !standing.started).map(|standing| standing.revision);
    log.tag().map(|tag| tag.steering.revision).or_else(unstarted)
}

/// The order that the partition has yet to answer.
pub fn outstanding<'a>(log: &'a Log, owner: Option<&Machine>) -> Option<&'a Order> {
    let revision = revision(log, owner)?;
    log.orders.iter().find(|order| order.after == revision)
}

pub fn give(index: usize, change: Change, expected: Option<i64>, owner: Option<&Machine>, cluster: &mut Cluster) {
    let log = &mut cluster.logs[index];
    let Some(after) = revision(log, owner) else { return };
    let becomes = Revision(cluster.dice.rng.u64(..));
    let order = Order { after, becomes, change, expected, at_ms: 0, cause: "asked".into(), author: Default::default() };
    cluster.dice.trace(format_args!("operator, partition {index}: {order:?}"));
    log.model.ordered(&order);
    log.orders.retain(|earlier| earlier.after != after);
    log.orders.push(order);
}

/// Gives any order, whether or not the last has been answered.
pub fn meddle(index: usize, owner: Option<&Machine>, cluster: &mut Cluster) {
    let (log, rng) = (&cluster.logs[index], &mut cluster.dice.rng);
    let seek = Change::Seek(rng.i64(0..=log.end));
    let change = rng.choice([seek, seek, Change::Pause, Change::Resume, Change::Stay]).unwrap();
    let expected = log.tag().map(|tag| tag.position.offset).filter(|_| change == seek && rng.bool());
    give(index, change, expected, owner, cluster);
}

/// Does what a halted or paused partition needs, and no more: one that is merely stuck stays so.
pub fn mend(index: usize, owner: &Machine, cluster: &mut Cluster) {
    let log = &cluster.logs[index];
    let waiting = outstanding(log, Some(owner));
    let (change, expected) = match owner.halt().map(|halt| halt.record) {
        // Only a reset gets it going, so that takes the place of any other order.
        Some(None) if !matches!(waiting, Some(Order { change: Change::Seek(_), expected: None, .. })) => {
            (Change::Seek(cluster.dice.rng.i64(0..=log.end)), None)
        }
        _ if waiting.is_some() => return,
        Some(Some(record)) => (Change::Seek(record + 1), Some(record)),
        _ if log.tag().is_some_and(|tag| tag.steering.paused) => (Change::Resume, None),
        _ => return,
    };
    let unstarted = owner.halt().is_some_and(|halt| halt.record.is_none());
    assert!(!unstarted || log.model.has_tool_commit(), "it found no start, though no tool had moved its offset");
    give(index, change, expected, Some(owner), cluster);
}
