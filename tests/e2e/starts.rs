//! Where a partition starts, on a real log. The table itself is tested row by row beside its code.

use crate::support::{Record, Setup, Sidecar, Topic, kafka, numbers};

/// A stopped sidecar that has consumed offsets 0 to 4.
pub fn stopped_after_five(input: &Topic<'_>, setup: &Setup) -> Sidecar {
    input.write(0, numbers(0..5));
    let mut sidecar = setup.start();
    input.wait_until_consumed(&setup.group);
    sidecar.stop();
    sidecar
}

#[test]
fn an_existing_group_is_adopted_whatever_its_metadata() {
    let input = kafka().topic("in", 1);
    input.write(0, numbers(0..5));
    for metadata in ["", "pillion1{\"o\":", &"x".repeat(4096)] {
        let setup = Setup::reading(&input).with("start = 'committed'").printing();
        input.commit(&setup.group, 3, metadata);
        let sidecar = setup.start();
        input.wait_until_consumed(&setup.group);
        assert_eq!(sidecar.printed_values(), ["3", "4"]);
    }
}

#[test]
fn start_committed_refuses_a_new_group() {
    let input = kafka().topic("in", 1);
    let setup = Setup::reading(&input).with("start = 'committed'").printing();
    setup.start().wait_for_log("halted: the group has no committed offset");
    assert_eq!(input.committed(&setup.group), [-1]);
}

#[test]
fn a_start_time_picks_the_first_record_from_then_on() {
    let (input, now) = (kafka().topic("in", 2), jiff::Timestamp::now().as_millisecond());
    let record = |partition, age: i64| Record {
        partition,
        timestamp: Some(now - age),
        value: Some(age.to_string().into()),
        ..Record::default()
    };
    input.write_records(&kafka().writer(&[]), &[record(0, 3000), record(0, 2000), record(0, 1000), record(1, 3000)]);
    let start = jiff::Timestamp::from_millisecond(now - 2000).unwrap();
    let setup = Setup::reading(&input).with(format!("start = '{start}'")).printing();
    let sidecar = setup.start();
    input.wait_until_consumed(&setup.group);
    assert_eq!(sidecar.printed_values(), ["2000", "1000"]);
}

#[test]
fn latest_is_committed_at_once_and_does_not_apply_to_added_partitions() {
    let mut input = kafka().topic("in", 1);
    input.write(0, ["before the group"]);
    let setup = Setup::reading(&input).with("start = 'latest'").printing();
    let mut first = setup.start();
    input.wait_until_committed(&setup.group, &[1]);
    first.stop();

    input.grow_to(2);
    input.write(0, ["while stopped"]);
    input.write(1, ["in a new partition"]);
    let on_a_new_volume = setup.start();
    input.wait_until_consumed(&setup.group);
    input.grow_to(3);
    input.write(2, ["added while running"]);
    input.wait_until_consumed(&setup.group);
    let mut values = on_a_new_volume.printed_values();
    values.sort();
    assert_eq!(values, ["added while running", "in a new partition", "while stopped"]);
    assert_eq!(
        on_a_new_volume.jumps(),
        [1, 2].map(|index| format!("{index} null 0 the partition is new to the group"))
    );
}

#[test]
fn records_deleted_before_they_were_read_are_counted_and_stepped_over() {
    let input = kafka().topic("in", 1);
    let setup = Setup::reading(&input).printing();
    let mut sidecar = stopped_after_five(&input, &setup);
    input.write(0, numbers(5..10));
    input.delete_records_below(8);
    sidecar.restart();
    input.wait_until_consumed(&setup.group);
    assert_eq!(sidecar.printed_values(), ["8", "9"]);
    sidecar.wait_for_log("going on at offset 8, because 3 offsets from 5 on were deleted before they were read");
    assert_eq!(sidecar.jumps(), ["0 5 8 3 offsets from 5 on were deleted before they were read"]);
}

#[test]
fn records_deleted_under_a_running_partition_are_counted_too() {
    let input = kafka().topic("in", 1);
    let setup = Setup::reading(&input).misbehave().printing();
    input.write(0, ["retry 1000000", "b"]);
    let sidecar = setup.start();
    sidecar.wait_for_log("asked to retry");
    input.delete_records_below(1);
    input.wait_until_consumed(&setup.group);
    assert_eq!(sidecar.printed_values(), ["b"]);
    sidecar.wait_for_log("going on at offset 1, because 1 offsets from 0 on were deleted");
}

#[test]
fn an_offset_past_the_log_halts_instead_of_crashing() {
    let input = kafka().topic("in", 1);
    let setup = Setup::reading(&input).printing();
    input.write(0, ["a"]);
    input.commit(&setup.group, 50, "");
    let mut sidecar = setup.start();
    sidecar.wait_for_log("halted: offset 50 is past the log's end, 1");
    assert_eq!((input.committed(&setup.group), sidecar.stdout()), (vec![50], String::new()));

    assert!(sidecar.refusal(1, "pause").contains("reset it first"));
    sidecar.tell("offsets reset --all-topics --to-earliest --execute", &[]);
    input.wait_until_consumed(&setup.group);
    assert_eq!(sidecar.printed_values(), ["a"]);
    sidecar.stop();
}

#[test]
fn a_topic_that_was_created_again_is_read_from_its_start() {
    let (input, output) = (kafka().topic("in", 1), kafka().topic("out", 1));
    let setup = Setup::reading(&input).to(&output);
    let mut sidecar = stopped_after_five(&input, &setup);
    input.recreate();
    input.write(0, numbers(5..15));
    sidecar.restart();
    input.wait_until_consumed(&setup.group);
    sidecar.wait_for_log("going on at offset 0, because the topic was deleted and created again");

    // Frozen, it never sees the topic missing, and the new log is longer than its offset.
    sidecar.signal("STOP");
    input.recreate();
    input.write(0, numbers(15..40));
    sidecar.signal("CONT");
    input.wait_until_consumed(&setup.group);
    assert_eq!(output.values(), numbers(0..40));

    // This time the new log is shorter.
    input.recreate();
    input.write(0, numbers(40..42));
    input.wait_until_consumed(&setup.group);
    assert_eq!(output.values(), numbers(0..42));
    assert_eq!(sidecar.jumps(), [5, 10, 25].map(|old| format!("0 {old} 0 the topic was deleted and created again")));
}

#[test]
fn when_the_group_has_forgotten_the_ledger_is_followed_except_under_transactions() {
    let (input, output) = (kafka().topic("in", 1), kafka().topic("out", 1));
    let setup = Setup::reading(&input).printing();
    let mut sidecar = stopped_after_five(&input, &setup);
    kafka().delete_group(&setup.group);
    input.write(0, ["new"]);
    sidecar.restart();
    input.wait_until_consumed(&setup.group);
    assert_eq!(sidecar.printed_values(), ["new"]);

    let input = kafka().topic("in", 1);
    let setup = Setup::reading(&input).to(&output);
    let mut sidecar = stopped_after_five(&input, &setup);
    kafka().delete_group(&setup.group);
    sidecar.restart();
    assert!(sidecar.wait_for_log("halted: the group's commit has expired").contains("N = 5 to trust the ledger"));
    input.write(0, numbers(5..7));
    sidecar.tell("offsets reset --all-topics --to-offset 5 --execute", &[]);
    input.wait_until_consumed(&setup.group);
    assert_eq!(output.values(), numbers(0..7));
}
