//! A set-up that is wrong gives one message, and touches no group.

use std::fs;
use std::net::TcpListener;

use crate::support::{Setup, Sidecar, kafka, repository};

#[track_caller]
fn refused(mut sidecar: Sidecar, code: i32, expected: &[&str]) {
    assert_eq!(sidecar.exit_code(), Some(code));
    let log = sidecar.log();
    assert!(log.starts_with("error: ") && log.lines().count() == 1, "{log}");
    assert!(expected.iter().all(|part| log.contains(part)), "{log}");
    assert_eq!(sidecar.stdout(), "");
}

#[test]
fn bad_configuration_exits_with_2() {
    let input = kafka().topic("in", 1);
    let setup = Setup::reading(&input).to(&kafka().topic("out", 1));
    refused(Sidecar::start(None, &["run"]), 2, &["pillion.toml: No such file", "--config"]);
    refused(
        setup.clone().with("strat = 'latest'").start(),
        2,
        &["pillion.toml: line 8: unknown key `strat`", "did you mean `start`?"],
    );
    refused(setup.clone().property("enable.auto.commit", "true").start(), 2, &["`enable.auto.commit` cannot be set"]);
    refused(setup.clone().property("lingr.ms", "1").start(), 2, &["librdkafka refuses `lingr.ms`"]);
    refused(setup.clone().property("retries", "0").start(), 2, &["[kafka.properties]", "`retries` must be set"]);
    assert_eq!(input.committed(&setup.group), [-1]);

    let mut half_the_flags = Sidecar::start(None, &["run", "--brokers", "localhost:1"]);
    assert_eq!(half_the_flags.exit_code(), Some(2));
    assert!(half_the_flags.log().contains("--group"));
}

#[test]
fn a_plugin_that_cannot_run_is_explained_before_any_pipeline_starts() {
    let input = kafka().topic("in", 1);
    let (healthy, folder) = (Setup::reading(&input).printing(), tempfile::tempdir().unwrap());
    let beside_healthy = |broken: Setup| healthy.clone().and(&broken.printing()).start();
    let with_file = |bytes: &[u8]| {
        let path = folder.path().join("plugin.wasm");
        fs::write(&path, bytes).unwrap();
        beside_healthy(Setup::reading(&input).plugin(&path))
    };
    let filter = fs::read(repository("plugins/filter/filter.wasm")).unwrap();
    let (module, component) = (b"\0asm\x01\0\0\0", b"\0asm\x0d\0\x01\0");
    // A type section with one function type, and an import of it.
    let bindgen = [module, &b"\x01\x04\x01\x60\0\0\x02\x1e\x01\x18__wbindgen_placeholder__\x01f\0\0"[..]].concat();

    let missing = Setup::reading(&input).plugin("missing.wasm".as_ref());
    refused(beside_healthy(missing), 2, &["missing.wasm: No such file", "build it"]);
    refused(with_file(b""), 2, &["plugin.wasm: it is not WebAssembly"]);
    refused(with_file(b"fn main() {}"), 2, &["plugin.wasm: it is not WebAssembly"]);
    refused(with_file(&filter[..filter.len() / 2]), 2, &["damaged or cut short"]);
    refused(with_file(module), 2, &["not a plugin of the world pillion:plugin@1.0.0", "export!"]);
    refused(with_file(component), 2, &["not a plugin of the world pillion:plugin@1.0.0", "export!"]);
    refused(with_file(&bindgen), 2, &["wasm-bindgen"]);
    let misconfigured = Setup::reading(&input).misbehave().with("plugin.config.colour = 1");
    refused(beside_healthy(misconfigured), 2, &["it refused to start: unknown field `colour`"]);
    let starved = Setup::reading(&input).filter().with("plugin.max_memory = '64KiB'");
    refused(beside_healthy(starved), 2, &["more memory than `max_memory`"]);
    assert_eq!(input.committed(&healthy.group), [-1]);
}

#[test]
fn a_port_or_data_folder_in_use_exits_with_1() {
    let input = kafka().topic("in", 1);
    let setup = Setup::reading(&input).printing();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let on_that_port = setup.text().replacen("127.0.0.1:0", &address, 1);
    refused(Sidecar::start(Some(&on_that_port), &["run"]), 1, &[&address, "in use", "another `listen`"]);

    let first = Setup::reading(&input).printing().start();
    first.addresses();
    let in_folder = |path: &std::path::Path| setup.clone().top(format!("data_dir = {path:?}")).start();
    refused(in_folder(&first.data_dir()), 1, &["in use by another Pillion process", "`data_dir`"]);
    refused(in_folder(&first.folder.path().join("pillion.toml")), 1, &["cannot use the data folder", "`data_dir`"]);
    assert_eq!(input.committed(&setup.group), [-1]);
}

#[test]
fn a_ledger_of_a_newer_format_is_refused_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let mut first = Setup::on("127.0.0.1:1")
        .with("topics = 'in'")
        .printing()
        .top(format!("data_dir = {:?}", folder.path()))
        .start();
    first.addresses();
    first.stop();
    let ledger = sled::open(folder.path().join("ledger")).unwrap();
    assert_eq!(ledger.insert("format", "2").unwrap().unwrap(), "1");
    ledger.flush().unwrap();
    drop(ledger);

    // sled may hold its lock for a moment after it is dropped.
    let db = fs::File::open(folder.path().join("ledger/db")).unwrap();
    db.lock().and_then(|()| db.unlock()).unwrap();
    first.restart();
    refused(first, 1, &["has format 2", "upgrade Pillion"]);
    assert!(db.metadata().unwrap().len() > 0 && fs::read_dir(folder.path()).unwrap().count() == 2);
}
