//! Resetting a running group, and taking it back.

use std::fs;

use serde_json::{Value, json};

use crate::support::broker::unique;
use crate::support::{Broker, GROUPS_TOOL, Load, Record, Setup, Sidecar, Topic, kafka, numbers, until};

/// Two partitions of offsets 0 to 9, consumed by a replica each.
fn consumed_by_two(setup: impl FnOnce(Setup) -> Setup) -> (Topic<'static>, Setup, [Sidecar; 2]) {
    let input = kafka().topic("in", 2);
    let setup = setup(Setup::reading(&input));
    let replicas = setup.start_pair(2);
    (0..2).for_each(|partition| input.write(partition, numbers(0..10)));
    input.wait_until_consumed(&setup.group);
    (input, setup, replicas)
}

fn column(change: &Value, name: &str) -> Value {
    change["partitions"].as_array().unwrap().iter().map(|row| row[name].clone()).collect()
}

#[test]
fn every_target_is_previewed_and_nothing_moves() {
    let (input, now) = (kafka().topic("in", 1), jiff::Timestamp::now().as_second() * 1000);
    let hours_ago = |hours: i64| now - hours * 3_600_000;
    let records = (0..10).map(|offset| Record {
        timestamp: Some(hours_ago(10 - offset) + 600_000),
        value: Some(vec![]),
        ..Record::default()
    });
    input.write_records(&kafka().writer(&[]), &Vec::from_iter(records));
    input.delete_records_below(2);
    let setup = Setup::reading(&input).printing();
    input.commit(&setup.group, 6, "");
    let sidecar = Sidecar::start(Some(&setup.text()), &["run", "--paused"]);
    sidecar.wait_for_states(&["paused"]);

    let then = jiff::Timestamp::from_millisecond(hours_ago(7)).unwrap();
    let in_utc = then.strftime("%FT%T").to_string();
    for (target, offset, note) in [
        ("--to-earliest", 2, ""),
        ("--to-latest", 10, ""),
        ("--to-current", 6, ""),
        ("--to-offset 4", 4, ""),
        ("--to-offset 99", 10, "clamped: 99 is past the log's end"),
        ("--shift-by 3", 9, ""),
        ("--shift-by -5", 2, "clamped: 1 is below the log's start"),
        ("--by-duration 2h", 8, ""),
        ("--by-duration PT2H --dry-run", 8, ""),
        ("--by-duration 1m", 10, "no record is that new, so it goes to the log's end"),
        (&format!("--to-datetime {in_utc}.000"), 3, ""),
    ] {
        let change = sidecar.json(&format!("offsets reset --all-topics {target}"));
        let expected = json!([{"topic": input.name, "partition": 0, "old_offset": 6, "new_offset": offset,
            "replayed": 0.max(6 - offset), "skipped": 0.max(offset - 6), "outcome": "preview",
            "note": Some(note).filter(|note| !note.is_empty())}]);
        assert_eq!(change["partitions"], expected, "{target}");
    }
    let zoned = then.display_with_offset(jiff::tz::offset(2)).to_string().replace('T', " ");
    let table = sidecar.tell("offsets reset --all-topics --to-datetime", &[&zoned]);
    assert!(table.contains(&format!("3 replayed and 0 skipped.\nThe time was understood as {in_utc}.000Z")), "{table}");

    let exported = sidecar.ask("offsets reset --all-topics --to-offset 99 --export", &[]);
    assert_eq!(exported.stdout, format!("{},0,10\n", input.name).as_bytes());
    assert!(String::from_utf8_lossy(&exported.stderr).contains("clamped: 99"));

    for (code, flags, complaint) in [
        (2, "--to-earliest", "--topic or --all-topics"),
        (2, "--all-topics", "required"),
        (2, "--all-topics --to-earliest --to-latest", "cannot be used with"),
        (2, "--all-topics --to-earliest --dry-run --execute", "cannot be used with"),
        (2, "--all-topics --to-datetime 01/05/2026", "write it as"),
        (1, "--topic absent --to-earliest --execute", "does not read a topic \"absent\""),
        (1, &format!("--topic {}:0,7 --to-earliest --execute", input.name), "has no partition 7"),
    ] {
        assert!(sidecar.refusal(code, &format!("offsets reset {flags}")).contains(complaint), "{flags}");
    }
    assert_eq!((input.committed(&setup.group), sidecar.stdout()), (vec![6], String::new()));
}

#[test]
fn one_call_resets_every_replica_and_a_retry_changes_nothing() {
    let output = kafka().topic("out", 1);
    let (input, setup, [first, second]) = consumed_by_two(|setup| setup.to(&output));
    let command = "offsets reset --all-topics --shift-by -3 --execute --request-id once";
    for replica in [&first, &first, &second] {
        let change = replica.json(command);
        assert_eq!(
            [column(&change, "outcome"), column(&change, "new_offset")],
            [json!(["applied", "applied"]), json!([7, 7])]
        );
        input.wait_until_consumed(&setup.group);
    }
    assert!(second.refusal(1, &command.replace("-3", "-4")).contains("was used for another request"));
    assert_eq!(output.values().len(), 26);
}

#[test]
fn the_answer_comes_after_the_commit_and_nothing_older_follows_it() {
    for exactly_once in [true, false] {
        let (input, output) = (kafka().topic("in", 2), kafka().topic("out", 1));
        let setup = Setup::reading(&input).to(&output).with("batch.max_records = 1");
        let setup = if exactly_once { setup } else { setup.at_least_once() };
        let replicas = setup.start_pair(2);
        (0..2).for_each(|partition| input.write(partition, numbers(0..90_000)));
        let change = replicas[0].json("offsets reset --all-topics --to-latest --execute");
        let (committed, written) = (input.committed(&setup.group), output.values().len() as i64);
        assert_eq!(committed, [90_000; 2]);

        (0..2).for_each(|partition| input.write(partition, ["new"]));
        input.wait_until_consumed(&setup.group);
        assert_eq!(output.values()[written as usize..], ["new"; 2]);
        let skipped: i64 = column(&change, "skipped").as_array().unwrap().iter().filter_map(Value::as_i64).sum();
        assert_eq!(written + skipped, 180_000);
    }
}

#[test]
fn a_reset_outlives_the_crash_of_its_owner_and_of_its_caller_and_applies_once() {
    let output = kafka().topic("out", 1);
    let (input, setup, [mut caller, mut owner]) =
        consumed_by_two(|setup| setup.to(&output).property("heartbeat.interval.ms", "200"));
    owner.signal("STOP");
    let command = "offsets reset --all-topics --to-offset 8 --execute --request-id halfway";
    let interrupted = caller.ask(command, &["--timeout", "3s", "--json"]);
    assert_eq!(interrupted.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&interrupted.stderr).contains(&format!("unknown on {}:", input.name)));
    let outcomes = column(&serde_json::from_slice(&interrupted.stdout).unwrap(), "outcome");
    assert!(outcomes.as_array().unwrap().contains(&json!("unknown")), "{outcomes}");
    owner.kill();
    caller.kill();

    let mut heir = setup.start();
    until("it is applied unasked", || output.values().len() >= 24);
    assert_eq!(column(&heir.json(command), "outcome"), json!(["applied", "applied"]));
    heir.stop();
    let last = setup.start();
    last.wait_for_states(&["running"; 2]);
    (0..2).for_each(|partition| input.write(partition, ["new"]));
    input.wait_until_consumed(&setup.group);
    assert_eq!(output.values().len(), 26);
    assert_eq!(last.jumps().len(), 2);
}

/// Pauses two replicas and kills one, so that its partition cannot answer until its session has ended.
fn with_a_dead_owner() -> (Topic<'static>, Setup, Sidecar) {
    let (input, setup, [survivor, mut victim]) = consumed_by_two(Setup::printing);
    let told = json!(["it was paused already", "it was paused already"]);
    survivor.tell("pause", &[]);
    until("both owners have told of the pause", || column(&survivor.json("pause --dry-run"), "note") == told);
    victim.kill();
    (input, setup, survivor)
}

#[test]
fn an_undo_calls_off_a_reset_that_is_still_unknown() {
    let (input, setup, survivor) = with_a_dead_owner();
    let reset = "offsets reset --all-topics --to-offset 3 --execute --request-id half";
    assert!(survivor.refusal(1, &format!("{reset} --timeout 2s")).contains("unknown on"));
    assert_eq!(
        column(&survivor.json("offsets undo --execute --timeout 80s"), "outcome"),
        json!(["applied", "applied"])
    );
    survivor.tell("resume", &[]);
    assert_eq!(input.committed(&setup.group), [10, 10]);
    assert!(survivor.refusal(1, reset).contains("has taken its place"));
    assert_eq!(survivor.printed().len(), 10);
}

#[test]
fn a_pause_replaces_a_resume_that_is_still_unknown() {
    let (input, setup, survivor) = with_a_dead_owner();
    assert!(survivor.refusal(1, "resume --timeout 2s").contains("unknown on"));
    assert_eq!(column(&survivor.json("pause --timeout 80s"), "note"), json!([null, null]));
    until("it owns both", || survivor.offsets().iter().all(|row| row["local"] == true));
    // This follows any order that was left standing.
    survivor.tell("offsets reset --all-topics --to-offset 3 --execute", &[]);
    survivor.wait_for_states(&["paused"; 2]);
    assert_eq!(input.committed(&setup.group), [3, 3]);
}

#[test]
fn a_reset_that_applied_late_is_known_to_its_retry_after_other_commands() {
    let (input, setup, survivor) = with_a_dead_owner();
    let reset = "offsets reset --all-topics --to-offset 3 --execute --request-id late";
    assert!(survivor.refusal(1, &format!("{reset} --timeout 2s")).contains("unknown on"));
    input.wait_until_committed(&setup.group, &[3, 3]);
    survivor.tell("resume", &[]);
    assert_eq!(column(&survivor.json(reset), "outcome"), json!(["applied", "applied"]));
}

#[test]
fn a_reset_to_the_current_offset_repeats_nothing_under_load() {
    let load = Load::start();
    let replicas = load.setup.start_pair(6);
    for replica in &replicas {
        replica.tell("offsets reset --all-topics --to-current --execute", &[]);
        load.wait_for_progress();
    }
    load.audit_exactly_once();
}

#[test]
fn a_conditional_reset_applies_only_at_that_offset() {
    let (input, setup, [replica, _other]) = consumed_by_two(Setup::printing);
    replica.tell("pause", &[]);
    let command = format!("offsets reset --topic {}:0,1 --to-offset 2 --execute --if-offset", input.name);
    assert!(replica.refusal(1, &format!("{command} 9")).contains("is at offset 10, and 9 was expected"));
    assert_eq!(input.committed(&setup.group), [10, 10]);
    replica.tell(&command, &["10"]);
    assert_eq!(input.committed(&setup.group), [2, 2]);
}

#[test]
fn history_outlives_the_pods_and_undo_takes_resets_back() {
    let (input, setup, replicas) = consumed_by_two(Setup::printing);
    replicas[0].tell("pause", &[]);
    replicas[0]
        .tell("offsets reset --all-topics --to-offset 6 --execute --request-id first --reason", &["bad \"deploy\""]);
    replicas[1].tell(&format!("offsets reset --topic {}:1 --to-earliest --execute", input.name), &[]);
    replicas.into_iter().for_each(|mut replica| replica.stop());

    let heir = setup.start();
    heir.wait_for_states(&["paused"; 2]);
    let mut oldest = heir.json(&format!("offsets history --topic {}:1", input.name))[1].take();
    let time: jiff::Timestamp = oldest["time"].take().as_str().unwrap().parse().unwrap();
    assert!((0..600).contains(&jiff::Timestamp::now().duration_since(time).as_secs()));
    let expected = json!({"time": null, "group": setup.group, "topic": input.name, "partition": 1, "old_offset": 10,
        "new_offset": 6, "cause": "it was reset to offset 6", "id": "first", "caller": "operator", "reason": "bad \"deploy\""});
    assert_eq!(oldest, expected);
    assert!(heir.tell("offsets history", &[]).contains("operator  it was reset to offset 6: bad \"deploy\""));

    assert_eq!(column(&heir.json("offsets undo"), "new_offset"), json!([6]));
    assert_eq!(input.committed(&setup.group), [6, 0]);
    heir.tell("offsets undo --execute", &[]);
    assert_eq!(input.committed(&setup.group), [6, 6]);
    heir.tell("offsets undo first --execute", &[]);
    assert_eq!(input.committed(&setup.group), [10, 10]);
    assert!(heir.refusal(1, "offsets undo never --execute").contains("no reset with the id \"never\""));
}

#[test]
fn skip_steps_over_the_record_that_halted_a_partition_of_any_replica() {
    let (input, output) = (kafka().topic("in", 2), kafka().topic("out", 1));
    let setup = Setup::reading(&input).misbehave().to(&output);
    let [replica, _other] = setup.start_pair(2);
    assert!(replica.refusal(1, "offsets skip").contains("no record is known to have halted"));
    (0..2).for_each(|partition| input.write(partition, ["a", "panic", "b"]));
    replica.wait_for_states(&["halted"; 2]);
    assert!(replica.refusal(1, "offsets skip").contains("name one"));

    replica.tell(&format!("offsets skip --topic {}:0", input.name), &[]);
    input.wait_until_committed(&setup.group, &[3, 1]);
    replica.tell("offsets skip", &[]);
    input.wait_until_consumed(&setup.group);
    assert_eq!(output.values(), ["a", "a", "b", "b"]);
    assert_eq!(replica.jumps(), [0, 1].map(|index| format!("{index} 1 2 the record that halted it was skipped")));
}

#[test]
fn csv_goes_to_the_stock_tool_and_comes_from_it() {
    let (input, setup, [replica, _other]) = consumed_by_two(Setup::printing);
    replica.tell("pause", &[]);
    let (file, stopped) =
        (replica.folder.path().join("offsets.csv"), [unique("stopped"), setup.group.clone() + "-too"]);
    fs::write(&file, replica.tell("offsets reset --all-topics --shift-by -4 --export", &[])).unwrap();
    let from_file = ["--group", &stopped[0], "--reset-offsets", "--execute", "--from-file", file.to_str().unwrap()];
    kafka().tool(GROUPS_TOOL, &from_file, "");
    assert_eq!(input.committed(&stopped[0]), [6, 6]);

    let export =
        ["--group", &stopped[0], "--reset-offsets", "--all-topics", "--shift-by", "-1", "--export", "--dry-run"];
    fs::write(&file, kafka().tool(GROUPS_TOOL, &export, "")).unwrap();
    replica.tell("offsets reset --from-file offsets.csv --execute", &[]);
    assert_eq!(input.committed(&setup.group), [5, 5]);

    // For several groups the tool writes four columns.
    input.commit(&stopped[1], 3, "");
    let both = kafka().tool(GROUPS_TOOL, &[&export[..], &["--group", &stopped[1]]].concat(), "");
    fs::write(&file, both.replace(&stopped[1], &setup.group)).unwrap();
    replica.tell("offsets reset --from-file offsets.csv --execute --group", &[&setup.group]);
    assert_eq!(input.committed(&setup.group), [2, 2]);
}

#[test]
fn offsets_of_last_processed_records_are_brought_in_before_anything_is_read() {
    let input = kafka().topic("in", 2);
    (0..2).for_each(|partition| input.write(partition, numbers(0..5)));
    let (setup, topic) = (Setup::reading(&input).printing(), &input.name);
    let sidecar = Sidecar::start(Some(&setup.text()), &["run", "--paused"]);
    sidecar.wait_for_states(&["paused"; 2]);
    let (file, command) =
        (sidecar.folder.path().join("old.csv"), "offsets reset --from-file old.csv --last-processed --execute");
    for (code, last_row, complaint) in [
        (2, "1;three", "old.csv: line 4: the offset is \"three\""),
        (2, "2;3", "old.csv: line 4: the pipeline has no partition 2"),
    ] {
        fs::write(&file, format!("\u{feff}Topic;Partition;Offset\r\n{topic};0;2\r\n\r\n{topic};{last_row}\r\n"))
            .unwrap();
        assert!(sidecar.refusal(code, command).contains(complaint));
    }
    input.wait_until_committed(&setup.group, &[0, 0]);

    fs::write(&file, format!("\u{feff}Topic;Partition;Offset\r\n{topic};0;2\r\n\r\n{topic};1;4\r\n")).unwrap();
    sidecar.tell(command, &[]);
    fs::write(&file, format!("another,0,0\n{topic},0,2\n")).unwrap();
    sidecar.tell(command, &["--topic", topic]);
    assert!(sidecar.refusal(2, &format!("{command} --topic {topic}:0,1")).contains("no offset was given for"));
    sidecar.tell("resume", &[]);
    input.wait_until_consumed(&setup.group);
    assert_eq!(sidecar.printed_values(), ["3", "4"]);
}

/// A replica does its own partition, and refuses whole what reaches further.
fn works_alone(input: &Topic<'_>, setup: &Setup, why: &str) {
    let [mut replica, mut other] = setup.start_pair(2);
    (0..2).for_each(|partition| input.write(partition, numbers(0..3)));
    input.wait_until_consumed(&setup.group);
    let complaint = replica.refusal(1, "offsets reset --all-topics --to-earliest --execute");
    assert!(complaint.contains("belongs to another replica") && complaint.contains(why), "{complaint}");

    let own = replica.offsets().iter().position(|row| row["local"] == true).unwrap();
    assert_eq!(replica.offsets()[1 - own]["state"], "elsewhere");
    let command = format!("offsets reset --topic {}:{own} --shift-by -1 --execute --request-id own", input.name);
    replica.tell(&command, &[]);
    input.wait_until_consumed(&setup.group);
    assert_eq!([replica.printed_values().join(""), other.printed_values().join("")], ["0122", "012"]);

    other.stop();
    replica.stop();
    replica.restart();
    replica.tell(&command, &[]);
    replica.wait_for_states(&["running"; 2]);
    assert!(replica.refusal(1, &command.replace("by -1", "by -2")).contains("was used for another request"));
    assert_eq!(replica.jumps(), [format!("{own} 3 2 it was reset 1 offsets back")]);
    assert_eq!(replica.stdout(), "");
}

#[test]
fn without_a_control_topic_a_replica_answers_for_its_own_partitions() {
    let input = kafka().topic("in", 2);
    works_alone(&input, &Setup::reading(&input).with("control_topic = false").printing(), "`control_topic` is false");
}

#[test]
fn so_it_does_without_the_right_to_a_control_topic() {
    let authorizer = "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer";
    let broker = Broker::start(&[], &[authorizer, "allow.everyone.if.no.acl.found=true"]);
    let deny =
        ["--add", "--deny-principal", "User:*", "--topic", "pillion-control-", "--resource-pattern-type", "prefixed"];
    broker.tool("AclCommand", &deny, "");
    let input = broker.topic("in", 2);
    works_alone(&input, &Setup::reading(&input).printing(), "cannot be used");
}
