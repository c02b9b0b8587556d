//! Links that are far, narrow or faulty.

use std::thread;
use std::time::Duration;

use crate::support::{Load, api, kafka, proxy};

#[test]
fn exactly_once_holds_on_default_settings_over_a_far_link_that_stalls_and_breaks() {
    let proxy = proxy();
    proxy.set_round_trip(Duration::from_millis(200));
    proxy.set_bandwidth(Some(500_000), Some(500_000));
    let load = Load::on(kafka(), &proxy.address);
    let _sidecar = load.setup.start();
    load.wait_for_progress();

    proxy.cut();
    load.wait_for_progress();
    // The second stall outlasts a session and a transaction.
    for seconds in [3, 13] {
        proxy.stall();
        thread::sleep(Duration::from_secs(seconds));
        proxy.go_on();
        load.wait_for_progress();
    }
    proxy.drop_next_reply(api::PRODUCE).wait_until_answered();
    proxy.cut();
    load.audit_exactly_once();
}
