//! A plugin's file changes under a running sidecar.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::Value;

use crate::support::plugins::{edition, sha256};
use crate::support::{Load, Setup, Sidecar, built_plugin, kafka, repository, until};

fn filter() -> Vec<u8> {
    fs::read(repository("plugins/filter/filter.wasm")).unwrap()
}

fn plugin_status(sidecar: &Sidecar) -> Value {
    sidecar.json("status")[0]["plugin"].clone()
}

#[track_caller]
fn wait_until_in_use(sidecar: &Sidecar, file: &Path) {
    let hash = sha256(file);
    until("the new plugin is in use", || plugin_status(sidecar)["sha256"] == *hash);
}

/// As Kubernetes updates a volume: the file is a link through `..data`, and that link is replaced.
fn publish(volume: &Path, version: usize, bytes: &[u8]) {
    let folder = format!("..{version}");
    fs::create_dir(volume.join(&folder)).unwrap();
    fs::write(volume.join(&folder).join("plugin.wasm"), bytes).unwrap();
    symlink(folder, volume.join("..data_tmp")).unwrap();
    fs::rename(volume.join("..data_tmp"), volume.join("..data")).unwrap();
    let _ = fs::remove_dir_all(volume.join(format!("..{}", version.wrapping_sub(1))));
}

#[test]
fn reloads_under_load_lose_and_repeat_nothing_and_cause_no_rebalance() {
    let (load, volume) = (Load::start(), tempfile::tempdir().unwrap());
    let file = volume.path().join("plugin.wasm");
    publish(volume.path(), 0, &filter());
    symlink("..data/plugin.wasm", &file).unwrap();
    let filter_path = repository("plugins/filter/filter.wasm");
    let config = load.setup.text().replace(filter_path.to_str().unwrap(), file.to_str().unwrap());
    let sidecar = Sidecar::start(Some(&config), &["run"]);
    load.wait_for_progress();
    let (owner, jumps) = (sidecar.offsets()[0]["owner"].clone(), sidecar.jumps());

    for version in 1..=4 {
        let bytes = edition(&filter(), &version.to_string());
        if version % 2 == 0 {
            fs::write(&file, bytes).unwrap()
        } else {
            publish(volume.path(), version, &bytes)
        }
        wait_until_in_use(&sidecar, &file);
        load.wait_for_progress();
    }
    assert!(sidecar.tell("status", &[]).contains(&sha256(&file)));
    load.audit_exactly_once();
    assert_eq!((&sidecar.offsets()[0]["owner"], sidecar.jumps()), (&owner, jumps));
    assert_eq!((sidecar.log().matches("assigned ").count(), sidecar.log().matches("giving up").count()), (1, 0));
    sidecar.assert_never_expelled();
}

#[test]
fn a_new_plugin_takes_every_later_record_and_retries_what_halted_the_old_one() {
    let (input, file) = (kafka().topic("in", 1), tempfile::NamedTempFile::new().unwrap());
    fs::write(&file, filter()).unwrap();
    input.write(0, [r#"{"id":1,"status":"paid","amount":2}"#, "no order", "where"]);
    let setup = Setup::reading(&input).plugin(file.path()).printing().top("workers = 3");
    let sidecar = setup.start();
    sidecar.wait_for_log("halted: at offset 1");

    fs::copy(built_plugin("misbehave"), &file).unwrap();
    input.wait_until_consumed(&setup.group);
    let mut expected = vec![r#"{"id":1,"amount":2}"#.to_owned(), "no order".into(), format!("{} 0 2", input.name)];
    for round in 0..10 {
        expected.push(format!("round {round}"));
        input.write(0, expected.last());
        until("it is printed", || sidecar.stdout().matches('\n').count() == expected.len());
    }
    assert_eq!(sidecar.printed_values(), expected);
}

#[test]
fn a_new_plugin_does_not_sit_out_the_old_ones_pause() {
    let (input, file) = (kafka().topic("in", 1), tempfile::NamedTempFile::new().unwrap());
    fs::copy(built_plugin("misbehave"), &file).unwrap();
    input.write(0, ["postpone"]);
    let sidecar = Setup::reading(&input).plugin(file.path()).printing().start();
    sidecar.wait_for_log("asked to retry at offset 0: not today");
    fs::write(&file, filter()).unwrap();
    sidecar.wait_for_log("halted: at offset 0, the plugin rejected the record");
}

#[test]
fn a_file_that_is_taken_back_while_it_loads_never_runs() {
    let (input, file) = (kafka().topic("in", 1), tempfile::NamedTempFile::new().unwrap());
    fs::write(&file, filter()).unwrap();
    let setup = Setup::reading(&input).plugin(file.path()).printing().top("workers = 1");
    let sidecar = setup.with("plugin.config.naps_at_start = 150").start();
    sidecar.wait_for_log("the plugin is ");
    fs::copy(built_plugin("misbehave"), &file).unwrap();
    sidecar.wait_for_log("plugin: starting slowly");
    fs::write(&file, filter()).unwrap();
    sidecar.signal("HUP");
    until("the signal is answered", || ["has not changed", "is now"].iter().any(|text| sidecar.log().contains(text)));
    assert!(!sidecar.log().contains("is now"));
}

#[test]
fn a_plugin_that_fails_to_load_leaves_the_old_one_running_and_says_so() {
    let (input, folder) = (kafka().topic("in", 1), tempfile::tempdir().unwrap());
    let file = folder.path().join("plugin.wasm");
    let good = fs::read(built_plugin("misbehave")).unwrap();
    fs::write(&file, &good).unwrap();
    let (hash, setup) = (sha256(&file), Setup::reading(&input).plugin(&file).printing());
    let sidecar = setup.clone().with("plugin.config.greeting = 'hello'").start();
    sidecar.wait_for_log(&format!("the plugin is {hash}"));

    let [unconfigured, stateful] = ["window", "conformance"].map(|name| fs::read(built_plugin(name)).unwrap());
    let flawed = [
        (Some(&good[..good.len() / 2]), "cut short"),
        (Some(&b"text"[..]), "it is not WebAssembly"),
        (None, "No such file"),
        (Some(&unconfigured[..]), "it refused to start: unknown field `greeting`"),
        (Some(&stateful[..]), "it needs state"),
    ];
    for (bytes, complaint) in flawed {
        bytes.map_or_else(|| fs::remove_file(&file), |bytes| fs::write(&file, bytes)).unwrap();
        let line = sidecar.wait_for_log(complaint);
        assert!(line.contains("ERROR") && line.contains(&hash), "{line}");
        until("status says so", || {
            plugin_status(&sidecar)["refusal"].as_str().is_some_and(|it| it.contains(complaint))
        });
        assert_eq!(plugin_status(&sidecar)["sha256"], *hash);
        assert!(String::from_utf8(sidecar.list(&[]).stderr).unwrap().contains(complaint));
        input.write(0, ["greet"]);
        input.wait_until_consumed(&setup.group);
    }
    assert_eq!(sidecar.printed_values(), ["hello"; 5]);

    fs::write(&file, &good).unwrap();
    until("the refusal is gone", || plugin_status(&sidecar)["refusal"].is_null());
}

#[test]
fn sighup_reads_the_file_again_and_does_not_end_the_sidecar() {
    let input = kafka().topic("in", 1);
    let plain = Setup::reading(&input).printing();
    let mut sidecar = Setup::reading(&input).filter().printing().and(&plain).start();
    sidecar.wait_for_log("serving gRPC");
    sidecar.signal("HUP");
    sidecar.wait_for_log("the plugin's file has not changed");
    assert!(sidecar.json("status")[1]["plugin"].is_null());
    sidecar.stop();
}
