//! The filter in each language, in a sidecar on a real broker.

use std::path::Path;

use serde_json::{Value, json};

use crate::run::Run;
use crate::support::load::order;
use crate::support::plugins::build;
use crate::support::sidecar::pillion;
use crate::support::{Setup, kafka};

const ORDERS: u64 = 200_000;

/// The cap leaves little room, so that memory which creeps would soon fail a call.
fn filters_exactly_once(plugin: &Path, max_memory: &str) {
    Run::of(pillion(&["compile"]).arg(plugin)).ok();
    let [input, output, dead] = ["orders", "paid", "dead"].map(|name| kafka().topic(name, 1));
    let writer = kafka().writer(&[("queue.buffering.max.messages", "0")]);
    input.write_with(&writer, 0, (0..ORDERS).map(|id| if id == 777 { "{\"id\":".into() } else { order(id) }));
    let setup = Setup::reading(&input).plugin(plugin).to(&output).with(format!("plugin.max_memory = {max_memory:?}"));
    let setup = setup.with(format!("dead_letter_topic = {:?}", dead.name));
    let mut sidecar = setup.start();
    input.wait_until_consumed(&setup.group);

    let paid =
        (0..ORDERS).filter(|&id| id % 5 != 0 && id != 777).map(|id| json!({"id": id, "amount": id as f64 + 0.5}));
    assert!(output.values().iter().map(|text| serde_json::from_str::<Value>(text).unwrap()).eq(paid));
    assert_eq!(dead.values(), ["{\"id\":"]);
    assert!(!sidecar.log().contains("one at a time"));
    sidecar.stop();
}

#[test]
fn go() {
    filters_exactly_once(&build("plugins/filter-go"), "48MiB");
}

#[test]
fn python() {
    filters_exactly_once(&build("plugins/filter-python"), "48MiB");
}

#[test]
fn js() {
    filters_exactly_once(&build("plugins/filter-js"), "48MiB");
}
