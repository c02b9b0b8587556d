//! Memory, batch sizes, rates and turns.

use std::fs;
use std::ops::Range;
use std::time::Duration;

use rdkafka::producer::{BaseRecord, Producer};

use crate::support::wait::PATIENCE;
use crate::support::{Record, Setup, Sidecar, Topic, api, kafka, numbers, proxy, until};

/// A debug build has far more code, which this leaves out, and 23 MB more of sled's tables. A release build has
/// 28 MB of code, so it would stay under 128 MB.
const HEAP_LIMIT_MB: usize = 120;

fn heap_mb(sidecar: &Sidecar) -> usize {
    let status = fs::read_to_string(format!("/proc/{}/status", sidecar.pid())).unwrap();
    let field = |name: &str| status.split_whitespace().skip_while(|&word| word != name).nth(1).unwrap();
    (field("VmHWM:").parse::<usize>().unwrap() - field("RssFile:").parse::<usize>().unwrap()) / 1000
}

/// Writes `count` records of 20 KB to each partition, in batches that shrink a thousandfold.
fn write_compressed(input: &Topic<'_>, partitions: Range<i32>, order: &str, count: usize) {
    let writer = kafka().writer(&[("compression.type", "zstd"), ("linger.ms", "1000")]);
    let value = format!("{order}{}", " ".repeat(20_000));
    for partition in partitions {
        for _ in 0..count {
            writer.send(BaseRecord::<(), _>::to(&input.name).partition(partition).payload(&value)).unwrap();
        }
        if partition % 20 == 19 {
            writer.flush(PATIENCE).unwrap();
        }
    }
    writer.flush(PATIENCE).unwrap();
}

#[test]
fn gigabytes_of_compressed_backlog_in_500_partitions_fit_the_budget_and_each_partition_gets_its_turn() {
    let input = kafka().topic("in", 500);
    write_compressed(&input, 0..500, "wasi nap", 200);
    let setup = Setup::reading(&input).misbehave().with("sink.type = 'none'").top("workers = 8");
    let sidecar = setup.start();
    until("every partition has had a turn", || input.committed(&setup.group).iter().all(|&offset| offset > 0));
    assert_eq!(sidecar.offsets().len(), 500);
    assert!(heap_mb(&sidecar) < HEAP_LIMIT_MB, "{} MB", heap_mb(&sidecar));

    // Here nothing is slow but the link to the sink.
    let (proxy, output) = (proxy(), kafka().topic("out", 1));
    proxy.set_bandwidth(Some(4_000_000), None);
    let setup = Setup::on(&proxy.address).with(format!("topics = {:?}", input.name)).to(&output);
    let sidecar = setup.start();
    until("it has run for a while", || input.committed(&setup.group).iter().sum::<i64>() > 1500);
    assert!(heap_mb(&sidecar) < HEAP_LIMIT_MB, "{} MB", heap_mb(&sidecar));
}

#[test]
fn one_compressed_partition_among_plain_ones_fits_the_budget_at_full_speed() {
    let input = kafka().topic("in", 12);
    write_compressed(&input, 7..8, "", 30_000);
    let writer = kafka().writer(&[("batch.size", "16000")]);
    (0..12).filter(|&it| it != 7).for_each(|it| input.write_with(&writer, it, vec!["z".repeat(5000); 2000]));
    let setup = Setup::reading(&input).with("sink.type = 'none'");
    let sidecar = setup.start();
    input.wait_until_consumed(&setup.group);
    assert!(heap_mb(&sidecar) < HEAP_LIMIT_MB, "{} MB", heap_mb(&sidecar));
}

#[test]
fn compressed_headers_from_a_far_broker_fit_the_budget() {
    let (proxy, input) = (proxy(), kafka().topic("in", 1));
    let record = Record { headers: vec![("n".repeat(2000), None); 10], ..Record::default() };
    input.write_records(&kafka().writer(&[("compression.type", "zstd")]), &vec![record; 15_000]);
    proxy.set_round_trip(Duration::from_millis(100));
    let setup = Setup::on(&proxy.address).with(format!("topics = {:?}\nsink.type = 'none'", input.name));
    let sidecar = setup.start();
    input.wait_until_consumed(&setup.group);
    assert!(heap_mb(&sidecar) < HEAP_LIMIT_MB, "{} MB", heap_mb(&sidecar));
}

#[test]
fn a_long_aborted_transaction_on_a_far_broker_is_got_through() {
    let (proxy, input) = (proxy(), kafka().topic("in", 1));
    let writer = kafka().writer(&[("transactional.id", &input.name), ("batch.size", "1000")]);
    writer.init_transactions(PATIENCE).unwrap();
    writer.begin_transaction().unwrap();
    input.write_with(&writer, 0, vec!["z".repeat(900); 1500]);
    writer.abort_transaction(PATIENCE).unwrap();
    input.write(0, ["beyond"]);
    proxy.set_round_trip(Duration::from_millis(200));
    let setup = Setup::on(&proxy.address).with(format!("topics = {:?}", input.name)).printing();
    let sidecar = setup.start();
    input.wait_until_consumed(&setup.group);
    assert_eq!(sidecar.printed_values(), ["beyond"]);
}

#[test]
fn a_slow_plugin_meets_no_deadline_on_a_backlog() {
    let input = kafka().topic("in", 1);
    input.write(0, vec!["wasi nap"; 10_000]);
    let setup = Setup::reading(&input).misbehave().with("plugin.timeout = '2s'").printing();
    let sidecar = setup.start();
    until("it is well under way", || input.committed(&setup.group)[0] > 100);
    assert!(!sidecar.log().contains("timeout"), "{}", sidecar.log());
}

#[test]
fn a_quick_plugin_gets_large_batches() {
    let input = kafka().topic("in", 1);
    input.write(0, vec!["count"; 30_000]);
    let setup = Setup::reading(&input).misbehave().printing();
    let sidecar = setup.start();
    input.wait_until_consumed(&setup.group);
    assert!(sidecar.printed_values().iter().any(|size| size.parse::<usize>().unwrap() > 1000));
}

#[test]
fn slow_partitions_do_not_hold_back_a_quick_one() {
    let input = kafka().topic("in", 4);
    (0..3).for_each(|partition| input.write(partition, vec![format!("wasi nap {}", "z".repeat(200)); 20_000]));
    input.write(3, vec![format!("quick {}", "z".repeat(200)); 90_000]);
    let setup = Setup::reading(&input).misbehave().with("sink.type = 'none'").top("workers = 1");
    let _sidecar = setup.start();
    until("the quick one is done", || input.committed(&setup.group)[3] == 90_000);
    assert!(input.committed(&setup.group)[..3].iter().all(|done| (1..1000).contains(done)));
}

#[test]
fn under_a_backlog_every_partition_is_read_before_any_is_finished() {
    let input = kafka().topic("in", 8);
    let writer = kafka().writer(&[("batch.size", "100000")]);
    (0..8).for_each(|partition| input.write_with(&writer, partition, vec!["z".repeat(10_000); 2000]));
    let setup = Setup::reading(&input).printing();
    let sidecar = setup.start();
    let partitions = || {
        Vec::from_iter(sidecar.stdout().lines().filter_map(|line| line.split("\"partition\":").nth(1)?.bytes().next()))
    };
    until("an eighth is done", || input.committed(&setup.group).iter().sum::<i64>() >= 2000);
    assert!((b'0'..b'8').all(|partition| partitions()[..2000].contains(&partition)));
}

/// The rate at which the broker took the outputs, between two counts of them.
fn rate(output: &Topic<'_>, counts: Range<usize>) -> f64 {
    let mut times = Vec::from_iter(output.read().iter().map(|record| record.timestamp.unwrap()));
    times.sort();
    counts.len() as f64 * 1000.0 / (times[counts.end] - times[counts.start]) as f64
}

fn stamping(name: &str) -> Topic<'static> {
    kafka().create(&format!("{name}-out"), 1, &[("message.timestamp.type", "LogAppendTime")])
}

// A busy machine can only be slower, so these bound the rate from above. The benchmark measures how near it comes.
#[test]
fn each_partition_is_held_to_its_rate() {
    let input = kafka().topic("in", 3);
    (0..3).for_each(|partition| input.write(partition, numbers(0..1200)));
    let output = stamping(&input.name);
    let setup = Setup::reading(&input).with("max_rate_per_partition = 200").to(&output);
    let _sidecar = setup.start();
    input.wait_until_consumed(&setup.group);
    assert_eq!(output.read().len(), 3600);
    assert!(rate(&output, 0..3599) < 600.0 * 1.25, "{}", rate(&output, 0..3599));
}

#[test]
fn replicas_share_the_pipelines_rate() {
    let input = kafka().topic("in", 4);
    let output = stamping(&input.name);
    let setup = Setup::reading(&input).with("max_rate = 500").to(&output);
    let _pair = setup.start_pair(4);
    (0..4).for_each(|partition| input.write(partition, numbers(0..800)));
    input.wait_until_consumed(&setup.group);
    assert!(rate(&output, 0..3199) < 500.0 * 1.25, "{}", rate(&output, 0..3199));
}

#[test]
fn a_window_gathers_one_batch_from_the_first_on_and_a_stop_does_not_wait_for_it() {
    let input = kafka().topic("in", 1);
    let setup = Setup::reading(&input).misbehave().with("batch = { max_wait = '10m', max_records = 300 }").printing();
    let mut sidecar = setup.start();
    input.wait_until_committed(&setup.group, &[0]);
    (0..7).for_each(|_| input.write(0, ["count"; 100]));
    input.wait_until_committed(&setup.group, &[600]);
    assert_eq!(sidecar.printed_values(), ["300"; 600]);
    sidecar.stop();
    assert_eq!(input.committed(&setup.group), [600]);

    fs::write(sidecar.folder.path().join("pillion.toml"), setup.text().replace("10m", "300ms")).unwrap();
    sidecar.restart();
    input.wait_until_consumed(&setup.group);
    assert_eq!(sidecar.printed_values(), ["100"; 100]);
}

#[test]
fn a_window_under_a_rate_holds_all_that_the_rate_allows_in_its_time() {
    let input = kafka().topic("in", 100);
    let setup = Setup::reading(&input).misbehave().printing();
    let setup = setup.with("max_rate_per_partition = 100\nbatch = { max_wait = '1m', max_records = 600 }");
    let sidecar = setup.start();
    input.wait_until_committed(&setup.group, &[0; 100]);
    (0..2).for_each(|_| input.write(0, vec![format!("count {:900}", ""); 300]));
    until("the window closes", || input.committed(&setup.group)[0] > 0);
    assert_eq!(sidecar.printed_values(), ["600"; 600]);
}

#[test]
fn windows_that_outgrow_the_budget_close_early() {
    let input = kafka().topic("in", 40);
    (0..40).for_each(|partition| input.write(partition, vec!["z".repeat(10_000); 90]));
    let setup = Setup::reading(&input).with("batch.max_wait = '10m'\nsink.type = 'none'");
    let _sidecar = setup.start();
    until("over half is done", || input.committed(&setup.group).iter().sum::<i64>() > 1800);
}

#[test]
fn fetches_from_a_far_broker_grow_to_suit_it() {
    let (proxy, input) = (proxy(), kafka().topic("in", 8));
    let writer = kafka().writer(&[("batch.size", "100000")]);
    (0..8).for_each(|partition| input.write_with(&writer, partition, vec!["z".repeat(10_000); 1500]));
    proxy.set_round_trip(Duration::from_millis(200));
    let setup =
        Setup::on(&proxy.address).with(format!("topics = {:?}\ncontrol_topic = false\nsink.type = 'none'", input.name));
    let _sidecar = setup.start();
    input.wait_until_consumed(&setup.group);
    assert!(proxy.count(api::FETCH) < 70, "120 MB took {} fetches", proxy.count(api::FETCH));
}

#[test]
fn a_transaction_reaches_300_partitions_of_a_far_broker_in_time() {
    let (proxy, input, output) = (proxy(), kafka().topic("in", 1), kafka().topic("out", 300));
    let record = |key: String| Record { key: Some(key.into()), value: Some(vec![]), ..Record::default() };
    input.write_records(&kafka().writer(&[]), &Vec::from_iter(numbers(0..2000).into_iter().map(record)));
    proxy.set_round_trip(Duration::from_millis(200));
    let setup = Setup::on(&proxy.address).with(format!("topics = {:?}", input.name)).to(&output);
    let sidecar = setup.start();
    input.wait_until_consumed(&setup.group);
    assert!(!sidecar.log().contains("read again"), "{}", sidecar.log());
    assert_eq!(output.read().len(), 2000);
}

#[test]
fn transactions_shrink_until_they_fit_a_narrow_link() {
    let (proxy, input, output) = (proxy(), kafka().topic("in", 1), kafka().topic("out", 1));
    let values = Vec::from_iter((0..900).map(|number| format!("{number:>1000}")));
    input.write(0, &values);
    proxy.set_bandwidth(Some(100_000), None);
    let setup = Setup::on(&proxy.address).with(format!("topics = {:?}", input.name)).to(&output);
    let setup = setup.property("transaction.timeout.ms", "4000");
    let _sidecar = setup.start();
    input.wait_until_consumed(&setup.group);
    assert_eq!(output.values(), values);
}

#[test]
fn the_watchdog_names_a_partition_whose_records_do_not_arrive_and_fetches_anew() {
    let (proxy, input) = (proxy(), kafka().topic("in", 2));
    let setup = Setup::on(&proxy.address).with(format!("topics = {:?}", input.name)).printing();
    // So that librdkafka does not give the connection up by itself.
    let sidecar = setup.clone().property("socket.timeout.ms", "300000").start();
    input.write(0, ["before"]);
    input.wait_until_consumed(&setup.group);
    assert!(proxy.black_hole(api::FETCH) > 0);
    input.write(0, ["after"]);
    input.wait_until_consumed(&setup.group);
    sidecar.wait_for_log(&format!("{}:0: there are records to read, but none arrive", input.name));
    assert_eq!(sidecar.printed_values(), ["before", "after"]);
}
