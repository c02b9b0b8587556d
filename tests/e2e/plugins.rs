//! Guests that misbehave, and what a guest can reach.

use std::fs;

use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as WASI, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER as ADAPTER,
};

use crate::support::{Setup, Sidecar, built_plugin, kafka};

/// Puts `order` among good records of partition 0. That must halt there, and partition 1 go on.
fn halts_only_its_partition(order: &str, limit: &str, expected: &str) {
    let (input, output) = (kafka().topic("in", 2), kafka().topic("out", 1));
    let setup = Setup::reading(&input).misbehave().with(limit).to(&output).top("workers = 1");
    let mut before: Vec<String> = (0..300).map(|number| format!("good {number}")).collect();
    input.write(0, before.iter().map(String::as_str).chain([order, "never reached"]));
    let mut sidecar = setup.start();

    let line = sidecar.wait_for_log("halted");
    assert!(line.contains(&format!("topic {} partition 0 halted: at offset 300, ", input.name)), "{line}");
    assert!(line.contains(expected), "{line}");
    assert!(
        line.contains(&format!("`pillion offsets skip --group {} --topic {}:0`", setup.group, input.name)),
        "{line}"
    );

    input.write(1, ["later"]);
    input.wait_until_committed(&setup.group, &[300, 1]);
    before.push("later".into());
    assert_eq!(output.values(), before);
    let rows = sidecar.offsets();
    assert_eq!([&rows[0]["state"], &rows[1]["state"]], ["halted", "running"]);
    assert!(rows[0]["reason"].as_str().unwrap().contains(expected));
    sidecar.stop();
}

#[test]
fn a_panic_halts_its_partition_with_the_guests_text() {
    halts_only_its_partition("panic the ledger does not balance", "", "lib.rs");
    halts_only_its_partition("panic two\nlines", "", ": two lines");
}

#[test]
fn a_guest_that_loops_meets_its_deadline() {
    halts_only_its_partition("loop", "plugin.timeout = '1s'", "did not return within its `timeout` of 1s");
}

#[test]
fn a_guest_that_sleeps_meets_its_deadline() {
    halts_only_its_partition("wasi sleep", "plugin.timeout = '1s'", "did not return within its `timeout` of 1s");
}

#[test]
fn a_guest_that_allocates_without_end_meets_its_memory_cap() {
    halts_only_its_partition("allocate", "plugin.max_memory = '32MiB'", "more memory than `max_memory`, 32.0 MiB");
}

#[test]
fn a_guest_that_recurses_without_end_traps() {
    halts_only_its_partition("recurse", "", "the plugin trapped");
}

#[test]
fn a_guest_that_emits_too_much_meets_its_output_cap() {
    halts_only_its_partition("emit 3000 of 1000", "plugin.max_output = '2MiB'", "more than `max_output`, 2.0 MiB");
}

#[test]
fn an_output_too_large_for_kafka_is_pinned_to_its_record() {
    halts_only_its_partition("emit 1 of 2000000", "", "an output of 2000000 bytes does not fit `message.max.bytes`");
}

#[test]
fn a_rejected_record_halts_its_partition_with_the_reason() {
    halts_only_its_partition("reject no such customer", "", "the plugin rejected the record: no such customer");
}

/// Runs the orders through a pipeline that prints, until all are committed.
fn obeyed(setup: impl FnOnce(Setup) -> Setup, orders: &[&str]) -> Sidecar {
    let input = kafka().topic("in", 1);
    input.write(0, orders);
    let setup = setup(Setup::reading(&input).printing().top("workers = 1"));
    let sidecar = setup.start();
    input.wait_until_consumed(&setup.group);
    sidecar
}

#[test]
fn a_batch_that_is_over_the_output_cap_only_as_a_whole_goes_through() {
    let orders = [&["emit 3 of 1"; 9][..], &["emit 3 of 100000"; 10]].concat();
    let sidecar = obeyed(|setup| setup.misbehave().with("plugin.max_output = '1MiB'"), &orders);
    let offsets: Vec<_> = sidecar.printed().iter().map(|line| line["offset"].as_i64().unwrap()).collect();
    assert_eq!(offsets, Vec::from_iter((0..19).flat_map(|offset| [offset; 3])));
    sidecar.wait_for_log("one at a time, because the plugin returned more than `max_output`");
}

#[test]
fn a_guest_whose_memory_creeps_is_replaced_before_any_call_fails() {
    let limits = "plugin.max_memory = '32MiB'\nbatch.max_records = 2";
    let sidecar = obeyed(|setup| setup.misbehave().with(limits), &["leak 1000000", "kept"].repeat(200));
    assert_eq!(sidecar.printed_values(), ["kept"; 200]);
    assert!(!sidecar.log().contains("max_memory"));
}

#[test]
fn retry_later_offers_the_same_records_again_and_repeats_no_output() {
    let sidecar = obeyed(Setup::misbehave, &["a", "retry 3", "b"]);
    assert_eq!(sidecar.printed_values(), ["a", "retry 3", "b"]);
    sidecar.wait_for_log("the warehouse is closed");
}

#[test]
fn a_guest_gets_clocks_and_randomness_but_no_files_or_environment() {
    let sidecar = obeyed(Setup::misbehave, &["wasi look"]);
    assert_eq!(sidecar.printed_values(), ["variables=0 folders=false clock=true random=true"]);
}

#[test]
fn what_a_guest_prints_or_logs_goes_to_the_log_on_one_line() {
    let sidecar = obeyed(Setup::misbehave, &["wasi print", "log first\nERROR forged"]);
    sidecar.wait_for_log("plugin: printed by the guest");
    sidecar.wait_for_log("plugin: first ERROR forged");
    assert_eq!(sidecar.printed_values(), ["0"]);
}

#[test]
fn a_ready_made_component_runs_with_its_configuration() {
    let module = fs::read(built_plugin("misbehave")).unwrap();
    let mut encoder =
        wit_component::ComponentEncoder::default().module(&module).unwrap().adapter(WASI, ADAPTER).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, encoder.encode().unwrap()).unwrap();
    let sidecar = obeyed(|setup| setup.plugin(file.path()).with("plugin.config.greeting = 'hello'"), &["greet"]);
    assert_eq!(sidecar.printed_values(), ["hello"]);
}
