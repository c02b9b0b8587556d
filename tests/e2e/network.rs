//! Links that are far, narrow or faulty.

use std::thread;
use std::time::Duration;

use crate::support::{Load, Setup, api, kafka, proxy};

#[test]
fn exactly_once_holds_on_default_settings_over_a_far_link_that_stalls_and_breaks() {
    let proxy = proxy();
    proxy.set_round_trip(Duration::from_millis(200));
    proxy.set_bandwidth(Some(1_000_000), Some(1_000_000));
    let load = Load::on(kafka(), &proxy.address);
    let sidecar = load.setup.start();
    load.wait_for_progress();

    proxy.cut();
    load.wait_for_progress();
    // The second stall outlasts a session and a transaction.
    for seconds in [2, 12] {
        proxy.stall();
        thread::sleep(Duration::from_secs(seconds));
        proxy.go_on();
        load.wait_for_progress();
    }
    proxy.drop_next_reply(api::PRODUCE).wait_until_answered();
    load.audit_exactly_once();
    sidecar.assert_unharmed();
}

/// librdkafka uses freed memory if it finds the coordinator for an admin request that it has timed out.
#[test]
fn a_coordinator_that_is_found_after_the_question_was_given_up_does_no_harm() {
    let (input, proxy) = (kafka().topic("in", 1), proxy());
    let setup = Setup::reading(&input).printing().with("control_topic = false");
    // Gives the group a coordinator, so that no search has to be repeated.
    input.commit(&setup.group, 0, "");
    // The member looks for its coordinator, and so does the first question about the group.
    let searches = [(); 2].map(|()| proxy.delay_next(api::FIND_COORDINATOR));
    let sidecar = setup.start_behind(&proxy);
    searches[0].release();
    searches[1].wait_until_caught();
    sidecar.wait_for_log("waiting for Kafka");
    searches[1].release();
    input.write(0, ["a"]);
    input.wait_until_consumed(&setup.group);
    assert_eq!(sidecar.printed_values(), ["a"]);
    sidecar.assert_unharmed();
}
