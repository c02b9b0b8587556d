//! Times `pillion offsets list` and `reset` on a group of two replicas and 2,000 partitions, as a user would.

use std::process::Command;
use std::time::{Duration, Instant};

use crate::contender::{Contender, Course};
use crate::support::broker::{Broker, Record, unique};
use crate::support::wait::until;

const PARTITIONS: i32 = 2000;
const RECORDS_EACH: usize = 20;

pub fn run(broker: &Broker, rounds: usize) {
    let (input, output, group) = (broker.topic("orders", PARTITIONS), broker.topic("paid", 12), unique("scale"));
    let order = |partition: i32| Record {
        partition,
        value: Some(r#"{"id":1,"status":"paid","amount":1}"#.into()),
        ..Record::default()
    };
    let orders = (0..PARTITIONS).flat_map(|partition| vec![order(partition); RECORDS_EACH]);
    input.write_records(&broker.writer(&[]), &Vec::from_iter(orders));

    let replicas = [(); 2].map(|()| Contender::PillionExactlyOnce.start(&Course::to(broker), &group, &input, &output));
    until("both have partitions", || replicas.iter().all(|replica| replica.log().contains("assigned")));
    let address = replicas[0].log().split_whitespace().find(|word| word.starts_with("127.0.0.1:")).unwrap().to_owned();
    let timed = |command: &str| {
        let (mut client, began) = (Command::new(env!("CARGO_BIN_EXE_pillion")), Instant::now());
        let output = client.args(command.split(' ')).args(["--addr", &address]).output().unwrap();
        assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
        (began.elapsed(), String::from_utf8(output.stdout).unwrap())
    };
    until("all run", || timed("offsets list").1.matches("running").count() == PARTITIONS as usize);

    let steps = [
        ("list, with no lag", "offsets list"),
        ("reset of a running group", "offsets reset --all-topics --by-duration 1h --execute"),
        ("pause", "pause"),
        ("reset of a paused group", "offsets reset --all-topics --shift-by -10 --execute"),
        ("list, with every partition behind", "offsets list --json"),
        ("resume", "resume"),
    ];
    let mut times: Vec<Vec<Duration>> = vec![Vec::new(); steps.len()];
    for round in 1..=rounds {
        for ((_, command), times) in steps.iter().zip(&mut times) {
            if ["offsets list", "pause"].contains(command) {
                input.wait_until_consumed(&group);
            }
            let (time, printed) = timed(command);
            times.push(time);
            if command.ends_with("--json") {
                eprintln!(
                    "Round {round}: {} partitions had no lag in seconds",
                    printed.matches(r#""lag_seconds": null"#).count()
                );
            }
        }
    }
    input.wait_until_consumed(&group);
    let replayed = RECORDS_EACH + 10;
    assert_eq!(output.read().len(), PARTITIONS as usize * (RECORDS_EACH + rounds * replayed));

    println!("\n| Command | median | highest |\n|---|---|---|");
    for ((name, _), mut times) in steps.into_iter().zip(times) {
        times.sort();
        println!("| {name} | {:.2} s | {:.2} s |", times[rounds / 2].as_secs_f64(), times[rounds - 1].as_secs_f64());
    }
}
