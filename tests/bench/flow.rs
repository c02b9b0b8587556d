//! Memory under a large backlog, and how near the rate limits come.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::producer::{BaseRecord, Producer};

use crate::contender::{Client, Contender, Course};
use crate::support::broker::{Broker, Topic, unique};
use crate::support::proxy::Proxy;
use crate::support::wait::{PATIENCE, until};
use crate::{PARTITIONS, orders};

const WATCH: Duration = Duration::from_secs(20);

/// An exactly-once client that has begun to commit.
fn running(course: &Course, input: &Topic<'_>) -> (Client, impl Fn() -> Vec<i64>) {
    let (group, output) = (unique("bench"), input.broker.topic("out", PARTITIONS));
    let client = Contender::PillionExactlyOnce.start(course, &group, input, &output);
    let committed = move || input.committed(&group);
    until("it has begun", || committed().iter().any(|&offset| offset > 0));
    (client, committed)
}

/// 8 GB in records of 20 KB, which shrink a thousandfold. Each has the test plugin sleep for 30 ms.
fn write_padded(input: &Topic<'_>) {
    let writer = input.broker.writer(&[("compression.type", "zstd"), ("linger.ms", "1000")]);
    let value = format!("wasi nap{}", " ".repeat(20_000));
    for partition in 0..input.partitions {
        for _ in 0..400_000 / input.partitions {
            writer.send(BaseRecord::<(), _>::to(&input.name).partition(partition).payload(&value)).unwrap();
        }
        if partition % 25 == 24 {
            writer.flush(PATIENCE).unwrap();
        }
    }
}

pub fn memory(broker: &Broker, proxy: &Proxy, records: u64) {
    let (padded, ordinary) = (broker.topic("padded", 500), broker.topic("orders", 500));
    write_padded(&padded);
    orders::write_with(&ordinary, &[("compression.type", "zstd"), ("linger.ms", "1000")], records, 0);
    let slow = Path::new(env!("CARGO_TARGET_TMPDIR")).join("../plugins/wasm32-unknown-unknown/plugin/misbehave.wasm");
    let (slow, filter) = (format!("plugin.path = {slow:?}"), Course::filter());
    let cases = [
        ("padded, a plugin that takes 30 ms a record", &padded, &*slow, None, 0),
        ("padded, a sink that takes 1 MB/s", &padded, "", Some(1_000_000), 0),
        ("padded, at full speed", &padded, "", None, 0),
        ("orders, a sink that takes 1 MB/s", &ordinary, &filter, Some(1_000_000), 0),
        ("orders, round trips of 200 ms", &ordinary, &filter, None, 200),
        ("orders, round trips of 200 ms, all passed on", &ordinary, "", None, 200),
    ];
    println!("\n| 500 partitions, zstd | RSS after 20, 40 and 60 s, MB | peak | records done |\n|---|---|---|---|");
    for (name, input, pipeline, bandwidth, round_trip) in cases {
        proxy.set_bandwidth(bandwidth, None);
        proxy.set_round_trip(Duration::from_millis(round_trip));
        let course = Course { brokers: proxy.address.clone(), pipeline: pipeline.into(), untuned: true };
        let (client, committed) = running(&course, input);
        let sizes = [(); 3].map(|()| {
            thread::sleep(WATCH);
            format!("{:.0}", client.memory_mb("VmRSS:"))
        });
        let done: i64 = committed().iter().sum();
        println!("| {name} | {} | {:.0} | {done} |", sizes.join(", "), client.memory_mb("VmHWM:"));
    }
}

pub fn rates(broker: &Broker, records: u64) {
    let (few, many) = (broker.topic("orders", 12), broker.topic("orders", 500));
    [&few, &many].into_iter().for_each(|input| _ = orders::write(input, records, 0));
    let per_partition = "max_rate_per_partition";
    let cases = [
        (&few, per_partition, 10.0),
        (&few, per_partition, 1000.0),
        (&few, per_partition, 10_000.0),
        (&many, per_partition, 100.0),
        (&few, "max_rate", 100.0),
        (&many, "max_rate", 100_000.0),
    ];
    println!("\n| Limit | partitions | measured, records/s |\n|---|---|---|");
    for (input, key, rate) in cases {
        let course = Course { pipeline: format!("{}\n{key} = {rate}", Course::filter()), ..Course::to(broker) };
        let (_client, committed) = running(&course, input);
        thread::sleep(WATCH / 4);
        let (before, began) = (committed(), Instant::now());
        thread::sleep(WATCH);
        let (after, seconds) = (committed(), began.elapsed().as_secs_f64());
        let rates = Vec::from_iter(after.iter().zip(before).map(|(after, before)| (after - before) as f64 / seconds));
        let (lowest, highest) =
            (rates.iter().copied().fold(f64::MAX, f64::min), rates.iter().copied().fold(0.0, f64::max));
        let measured = if key == per_partition {
            format!("{lowest:.1} to {highest:.1}")
        } else {
            format!("{:.1}", rates.iter().sum::<f64>())
        };
        println!("| `{key} = {rate}` | {} | {measured} |", input.partitions);
    }
}
