//! The API through clients that share no code with the sidecar.

use std::process::{Command, Output};

use serde_json::{Value, json};

use crate::support::{Setup, Sidecar, Topic, kafka, numbers, repository};

fn tool(arguments: &[&str]) -> Output {
    Command::new(repository("scripts/grpc-tools")).args(arguments).output().unwrap()
}

fn consumed() -> (Topic<'static>, Setup, Sidecar) {
    let input = kafka().topic("in", 1);
    input.write(0, numbers(0..10));
    let setup = Setup::reading(&input).printing();
    let sidecar = setup.start();
    input.wait_until_consumed(&setup.group);
    (input, setup, sidecar)
}

#[test]
fn grpcurl_works_by_reflection_and_gets_the_usual_status_codes() {
    let (input, setup, sidecar) = consumed();
    let call = |method: &str, request: Value| {
        let (request, method) = (request.to_string(), format!("pillion.v1.OffsetService/{method}"));
        let output = tool(&["grpcurl", "-plaintext", "-d", &request, &sidecar.addresses()[0], &method]);
        serde_json::from_slice::<Value>(&output.stdout).map_err(|_| String::from_utf8(output.stderr).unwrap())
    };
    assert_eq!(call("ListOffsets", json!({})).unwrap()["partitions"][0]["offset"], "10");
    call("PausePartitions", json!({})).unwrap();
    let reset =
        json!({"all_topics": true, "by_duration": "3600s", "execute": true, "options": {"request_id": "taken"}});
    assert_eq!(call("ResetOffsets", reset).unwrap()["change"]["partitions"][0]["replayed"], "10");
    assert_eq!(input.committed(&setup.group), [0]);
    let caller = &call("ListHistory", json!({})).unwrap()["entries"][0]["caller"];
    assert!(caller.as_str().unwrap().starts_with("127.0.0.1:"));

    let at_five = json!([{"topic": input.name, "offset": 5}]);
    for (code, request) in [
        ("InvalidArgument", json!({"all_topics": true})),
        ("InvalidArgument", json!({"to_offset": 1})),
        ("InvalidArgument", json!({"all_topics": true, "by_duration": "-1s"})),
        ("InvalidArgument", json!({"all_topics": true, "to_offset": 1, "options": {"reason": "two\nlines"}})),
        ("NotFound", json!({"group": "nobody", "all_topics": true, "to_offset": 1})),
        ("AlreadyExists", json!({"all_topics": true, "to_offset": 1, "options": {"request_id": "taken"}})),
        ("FailedPrecondition", json!({"all_topics": true, "to_offset": 1, "expected": at_five})),
    ] {
        let error = call("ResetOffsets", request.clone()).unwrap_err();
        assert!(error.contains(&format!("Code: {code}")), "{request}: {error}");
    }
}

#[test]
fn a_generated_python_client_resets_undoes_and_watches() {
    let (input, setup, sidecar) = consumed();
    let (folder, proto) = (sidecar.folder.path().to_str().unwrap(), repository("proto"));
    let [include, messages, stubs] =
        [format!("-I{}", proto.display()), format!("--python_out={folder}"), format!("--grpc_python_out={folder}")];
    let generated =
        tool(&["python3", "-m", "grpc_tools.protoc", &include, &messages, &stubs, "pillion/v1/offsets.proto"]);
    assert!(generated.status.success(), "{generated:?}");

    let (script, path) = (repository("tests/e2e/client.py"), format!("PYTHONPATH={folder}"));
    let ran = tool(&["env", &path, "python3", script.to_str().unwrap(), &sidecar.addresses()[0], &input.name]);
    assert!(ran.status.success(), "{ran:?}");
    input.wait_until_consumed(&setup.group);
    assert_eq!(sidecar.printed_values()[10..], numbers(7..10));
}
