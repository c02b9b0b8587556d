//! SIGTERM at awkward moments.

use std::time::{Duration, Instant};

use crate::support::{Setup, Sidecar, api, kafka, proxy};

const SHUTDOWN_TIMEOUT: &str = "shutdown_timeout = '2s'";

#[track_caller]
fn stop_in_time(sidecar: &mut Sidecar) {
    let asked = Instant::now();
    sidecar.stop();
    // The rest is for a busy machine. Every wait that could hold it up is longer.
    assert!(asked.elapsed() < Duration::from_millis(4500), "it took {:?}", asked.elapsed());
}

#[test]
fn sigterm_ends_the_process_in_time_though_its_topics_were_deleted() {
    let (input, output, proxy) = (kafka().topic("in", 2), kafka().topic("out", 1), proxy());
    let setup = Setup::reading(&input).to(&output).top(SHUTDOWN_TIMEOUT).with("control_topic = false");
    let mut sidecar = setup.start_behind(&proxy);
    input.write(0, ["a"]);
    input.wait_until_consumed(&setup.group);
    let in_flight = proxy.delay_next(api::PRODUCE);
    input.write(0, ["b"]);
    in_flight.wait_until_caught();
    input.delete();
    output.delete();
    in_flight.release();
    stop_in_time(&mut sidecar);
}

#[test]
fn sigterm_ends_the_process_in_time_in_a_rebalance_that_does_not_finish() {
    let (input, output, proxy) = (kafka().topic("in", 2), kafka().topic("out", 1), proxy());
    let setup = Setup::reading(&input).to(&output).top(SHUTDOWN_TIMEOUT);
    let setup = setup.property("session.timeout.ms", "6000").property("heartbeat.interval.ms", "200");
    let mut elder = setup.start_behind(&proxy);
    input.write(0, ["a"]);
    input.wait_until_consumed(&setup.group);
    let rebalance = proxy.delay_next(api::SYNC_GROUP);
    let _heir = setup.start();
    rebalance.wait_until_caught();
    input.write(0, ["b"]);
    stop_in_time(&mut elder);
    input.write(0, ["c"]);
    input.wait_until_consumed(&setup.group);
    assert_eq!(output.values(), ["a", "b", "c"]);
}

#[test]
fn sigterm_finishes_the_commit_in_progress_takes_nothing_new_and_serves_the_api_meanwhile() {
    let (input, output, proxy) = (kafka().topic("in", 1), kafka().topic("out", 1), proxy());
    let setup = Setup::reading(&input).to(&output);
    let mut sidecar = setup.start_behind(&proxy);
    input.wait_until_consumed(&setup.group);
    let offsets = proxy.delay_next(api::ADD_OFFSETS_TO_TXN);
    input.write(0, ["in progress"]);
    offsets.wait_until_caught();
    sidecar.signal("TERM");
    sidecar.wait_for_states(&["draining"]);
    input.write(0, ["too late"]);
    offsets.release();

    assert_eq!(sidecar.exit_code(), Some(0));
    assert_eq!((input.committed(&setup.group), kafka().members(&setup.group).0), (vec![1], 0));
    assert_eq!(output.values(), ["in progress"]);
}
