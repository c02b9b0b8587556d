//! The brokers, the replicas, and a link from each replica to each broker.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{array, fs, thread};

use tempfile::TempDir;

use crate::support::broker::free_port;
use crate::support::{Broker, IMPATIENT, Proxy, Setup, Sidecar, until};

pub const BROKERS: usize = 3;
pub const REPLICAS: usize = 3;

/// These brokers restart often and carry little, so a quick start counts for more than fast code.
const ENVIRONMENT: [&str; 2] =
    ["CLUSTER_ID=pillion000000000chaosA", "JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"];

const REPLICATED: [&str; 10] = [
    "default.replication.factor=3",
    "min.insync.replicas=2",
    "offsets.topic.replication.factor=3",
    "transaction.state.log.replication.factor=3",
    "transaction.state.log.min.isr=2",
    // Leaders move away within a fault, and come back before the next.
    "broker.session.timeout.ms=3000",
    "broker.heartbeat.interval.ms=500",
    "replica.lag.time.max.ms=4000",
    "leader.imbalance.check.interval.seconds=5",
    "offsets.topic.num.partitions=3",
];

/// Each broker is a controller too.
pub struct Cluster {
    brokers: [(Broker, AtomicU32); BROKERS],
    /// By replica, then by broker.
    pub links: [[Proxy; BROKERS]; REPLICAS],
    data: TempDir,
}

impl Cluster {
    pub fn start() -> Self {
        let links: [[Proxy; BROKERS]; REPLICAS] = array::from_fn(|_| array::from_fn(|_| Proxy::start()));
        let (ports, data): ([u16; BROKERS], _) = (array::from_fn(|_| free_port()), tempfile::tempdir().unwrap());
        let voters = Vec::from_iter((0..BROKERS).map(|id| format!("{id}@127.0.0.1:{}", ports[id] + 1))).join(",");
        let start = |id: usize| {
            let own = [
                format!("node.id={id}"),
                format!("controller.quorum.voters={voters}"),
                format!("log.dirs={}/{id}", data.path().display()),
            ];
            let settings = Vec::from_iter(own.iter().map(String::as_str).chain(IMPATIENT).chain(REPLICATED));
            let broker = Broker::behind(ports[id], links.iter().map(|links| &links[id]), &ENVIRONMENT, &settings);
            let pid = AtomicU32::new(broker.pid);
            (broker, pid)
        };
        // None of them answers before there is a quorum.
        let brokers = thread::scope(|scope| {
            array::from_fn(|id| scope.spawn(move || start(id))).map(|starting| starting.join().unwrap())
        });
        Self { brokers, links, data }
    }

    /// For the load and the audit, which no fault of a link touches.
    pub fn kafka(&self) -> &Broker {
        &self.brokers[0].0
    }

    pub fn pid(&self, index: usize) -> u32 {
        self.brokers[index].1.load(SeqCst)
    }

    pub fn restart(&self, index: usize, while_dead: impl FnOnce()) {
        let (broker, pid) = &self.brokers[index];
        broker.kill();
        while_dead();
        pid.store(broker.revive(), SeqCst);
    }
}

struct Replica {
    sidecar: Sidecar,
    earlier_logs: String,
}

pub struct Replicas {
    each: [Mutex<Replica>; REPLICAS],
    groups: Vec<String>,
}

impl Replicas {
    pub fn start(cluster: &Cluster, pipelines: impl Iterator<Item = Setup>) -> Self {
        let pipelines = Vec::from_iter(pipelines);
        let setup = pipelines[1..].iter().fold(pipelines[0].clone(), Setup::and);
        let setup = setup.property("session.timeout.ms", "4000").property("heartbeat.interval.ms", "400");
        let setup = setup.property("transaction.timeout.ms", "4000");
        let start = |links: &[Proxy; BROKERS]| {
            let bootstrap = links.each_ref().map(|link| &*link.address).join(",");
            Mutex::new(Replica { sidecar: setup.start_on(&bootstrap), earlier_logs: String::new() })
        };
        Self { each: cluster.links.each_ref().map(start), groups: pipelines.into_iter().map(|it| it.group).collect() }
    }

    fn get(&self, index: usize) -> MutexGuard<'_, Replica> {
        self.each[index].lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn pid(&self, index: usize) -> u32 {
        self.get(index).sidecar.pid()
    }

    pub fn restart(&self, index: usize, while_dead: impl FnOnce(&Sidecar)) {
        let Replica { sidecar, earlier_logs } = &mut *self.get(index);
        sidecar.assert_unharmed();
        sidecar.kill();
        *earlier_logs += &(sidecar.log() + "--- killed\n");
        while_dead(sidecar);
        sidecar.restart();
    }

    pub fn assert_unharmed(&self) {
        (0..REPLICAS).for_each(|index| self.get(index).sidecar.assert_unharmed());
    }

    pub fn wait_until_all_work(&self) {
        for (index, group) in (0..REPLICAS).flat_map(|index| self.groups.iter().map(move |group| (index, group))) {
            until(&format!("replica {index} runs partitions of {group}"), || {
                self.assert_unharmed();
                self.get(index).sidecar.running_partitions_of(group) > 0
            });
        }
    }
}

/// Returns the folder that they are in. The brokers' data goes there too, for `DumpLogSegments`.
pub fn keep_logs(cluster: &Cluster, replicas: &Replicas) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("chaos-{}", jiff::Timestamp::now().as_second()));
    fs::create_dir_all(&folder).unwrap();
    for (index, (broker, _)) in cluster.brokers.iter().enumerate() {
        fs::copy(&broker.log, folder.join(format!("broker-{index}.log"))).unwrap();
    }
    // It may miss a file that a broker is just replacing.
    Command::new("cp").arg("-R").arg(cluster.data.path()).arg(folder.join("data")).status().unwrap();
    for index in 0..REPLICAS {
        let Replica { sidecar, earlier_logs } = &*replicas.get(index);
        fs::write(folder.join(format!("replica-{index}.log")), earlier_logs.clone() + &sidecar.log()).unwrap();
    }
    folder
}
