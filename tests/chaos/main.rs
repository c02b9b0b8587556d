//! Three replicas and three brokers go through random faults under load, and then the output is audited.
//! `scripts/test` makes a short run, and `scripts/chaos` a long one.

mod faults;
mod pipelines;
mod plan;
#[allow(dead_code, unused_imports, reason = "shared with the end-to-end tests, which use the rest")]
#[path = "../e2e/support/mod.rs"]
mod support;
mod system;

use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};
use std::time::Instant;
use std::{env, thread};

use pipelines::Pipeline;
use plan::Fault;
use system::{Cluster, Replicas};

const SHORT_RUN_FAULTS: u64 = 12;

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

#[test]
fn chaos() {
    let (seed, started) = (setting("PILLION_TEST_SEED", 1), Instant::now());
    let waves = plan::waves(seed, setting("PILLION_CHAOS_FAULTS", SHORT_RUN_FAULTS) as usize);
    let mut by_kind = BTreeMap::<_, usize>::new();
    waves.iter().flatten().for_each(|fault| *by_kind.entry(fault.kind).or_default() += 1);
    let count: usize = by_kind.values().sum();
    println!("seed {seed}, {count} faults");

    let cluster = Cluster::start();
    let pipelines = pipelines::all(cluster.kafka());
    let replicas = Replicas::start(&cluster, pipelines.iter().map(|pipeline| pipeline.setup()));
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        endure(&waves, &cluster, &replicas, &pipelines, started);
        pipelines.into_iter().for_each(|pipeline| println!("{}", pipeline.audit()));
        replicas.assert_unharmed();
    }));
    if outcome.is_err() {
        let logs = system::keep_logs(&cluster, &replicas);
        drop(replicas);
        panic!("the logs are in {}; `scripts/chaos --faults {count} --seed {seed}` repeats the faults", logs.display());
    }
    by_kind.iter().for_each(|(kind, count)| println!("{count:>4} x {kind}"));
    println!("passed: seed {seed}, {count} faults in {} s", started.elapsed().as_secs());
}

fn endure(
    waves: &[Vec<Fault>],
    cluster: &Cluster,
    replicas: &Replicas,
    pipelines: &[Box<dyn Pipeline + '_>],
    started: Instant,
) {
    // With the time of day, by which the logs go.
    let say = |text: &str| println!("{:.3} {:>6.1} s  {text}", jiff::Timestamp::now(), started.elapsed().as_secs_f64());
    let wait_for_progress = || {
        replicas.assert_unharmed();
        pipelines.iter().for_each(|pipeline| pipeline.wait_for_progress());
        say("every partition makes progress");
    };
    replicas.wait_until_all_work();
    wait_for_progress();
    for wave in waves {
        thread::scope(|scope| {
            for fault in wave {
                scope.spawn(move || {
                    thread::sleep(fault.after);
                    say(&fault.to_string());
                    faults::inflict(fault, cluster, replicas);
                });
            }
        });
        say("all is healed");
        wait_for_progress();
    }
    // Otherwise one replica could cover for two that are stuck.
    replicas.wait_until_all_work();
}
