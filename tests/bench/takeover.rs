//! Times a takeover on default settings: from SIGKILL until new output of every partition is committed and readable.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::producer::BaseRecord;

use crate::PARTITIONS;
use crate::contender::{Client, Contender, Course};
use crate::support::broker::{Broker, unique};
use crate::support::wait::until;

pub fn run(broker: &Broker, rounds: usize) {
    let (input, output, group) =
        (broker.topic("orders", PARTITIONS), broker.topic("paid", PARTITIONS), unique("takeover"));
    let start = || Contender::PillionExactlyOnce.start(&Course::to(broker), &group, &input, &output);
    let (running, stopped) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let (writer, topic, _running) = (broker.writer(&[]), &input.name, running);
        scope.spawn(move || {
            while stopped.recv_timeout(Duration::from_millis(1)) == Err(RecvTimeoutError::Timeout) {
                let key = fastrand::u32(..).to_string();
                writer.send(BaseRecord::to(topic).key(&key).payload(r#"{"id":1,"status":"paid","amount":1}"#)).unwrap();
            }
        });

        let survivor = start();
        let kill = |victim: Client| {
            until("the victim has partitions", || victim.log().contains("assigned"));
            input.wait_for_progress(&group);
            // The broker looks for abandoned transactions every 10 s, so the moment matters.
            thread::sleep(Duration::from_millis(fastrand::u64(..10_000)));
            drop(victim);
            Instant::now()
        };
        let report = |what: &str, killed: Instant| {
            input.wait_for_progress(&group);
            let committed = killed.elapsed();
            output.visit(|_| ());
            println!("{what}: committing again after {committed:.1?}, output readable after {:.1?}", killed.elapsed());
        };
        (0..rounds).for_each(|_| report("Another replica takes over", kill(start())));
        let mut only = survivor;
        for _ in 0..rounds {
            let killed = kill(only);
            only = start();
            report("The only replica restarts on a new volume", killed);
        }
    });
}
