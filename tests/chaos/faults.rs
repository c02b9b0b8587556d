//! What each fault does, and how it heals.

use std::{fs, thread};

use crate::plan::{Fault, Kind};
use crate::support::Proxy;
use crate::support::broker::signal;
use crate::system::{Cluster, Replicas};

/// Returns when it has healed.
pub fn inflict(fault: &Fault, cluster: &Cluster, replicas: &Replicas) {
    let last = || thread::sleep(fault.lasts);
    let freeze = |pid| {
        signal(pid, "STOP");
        last();
        signal(pid, "CONT");
    };
    let links = || {
        let all = &cluster.links[fault.target];
        fault.towards.map_or(&all[..], |broker| &all[broker..=broker]).iter()
    };
    match fault.kind {
        Kind::KillReplica | Kind::WipeReplica => replicas.restart(fault.target, |dead| {
            if fault.kind == Kind::WipeReplica && dead.data_dir().exists() {
                fs::remove_dir_all(dead.data_dir()).unwrap();
            }
            last();
        }),
        Kind::FreezeReplica => freeze(replicas.pid(fault.target)),
        Kind::KillBroker => cluster.restart(fault.target, last),
        Kind::FreezeBroker => freeze(cluster.pid(fault.target)),
        Kind::CutLinks => {
            links().for_each(Proxy::refuse);
            links().for_each(Proxy::cut);
            last();
            links().for_each(Proxy::accept);
        }
        Kind::StallLinks => {
            links().for_each(Proxy::stall);
            last();
            links().for_each(Proxy::go_on);
        }
    }
}
