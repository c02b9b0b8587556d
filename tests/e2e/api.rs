//! The gRPC API, the probes, and the commands that need no configuration file.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Mutex;

use serde_json::Value;
use tonic::codegen::tokio_stream;
use tonic::transport::Endpoint;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
use tonic_reflection::pb::v1::server_reflection_response::MessageResponse;

use crate::support::broker::unique;
use crate::support::load::order;
use crate::support::sidecar::pillion;
use crate::support::{Setup, Sidecar, kafka, repository, until};

static DEFAULT_PORTS: Mutex<()> = Mutex::new(());

#[test]
fn offsets_list_says_when_no_sidecar_answers() {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let output = pillion(&["offsets", "list"]).env("PILLION_ADDR", &closed).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains(&format!("no sidecar answers at {closed}")));
}

#[tokio::test]
async fn health_reflection_and_probes_are_served_while_kafka_is_away() {
    let setup = Setup::on("127.0.0.1:1").with("topics = 'in'").with("sink = { type = 'kafka', topic = 'out' }");
    let mut sidecar = setup.start();
    let [grpc, http] = sidecar.addresses();
    let channel = Endpoint::from_shared(format!("http://{grpc}")).unwrap().connect().await.unwrap();

    let check = async |service: &str| {
        HealthClient::new(channel.clone()).check(HealthCheckRequest { service: service.into() }).await
    };
    for service in ["", &setup.group] {
        assert_eq!(check(service).await.unwrap().get_ref().status(), ServingStatus::Serving);
    }
    assert_eq!(check("nobody").await.unwrap_err().code(), tonic::Code::NotFound);

    let request = ServerReflectionRequest {
        host: String::new(),
        message_request: Some(MessageRequest::ListServices(String::new())),
    };
    let mut replies =
        ServerReflectionClient::new(channel).server_reflection_info(tokio_stream::once(request)).await.unwrap();
    let reply = replies.get_mut().message().await.unwrap().unwrap().message_response;
    let Some(MessageResponse::ListServicesResponse(listed)) = reply else { panic!("{reply:?}") };
    for name in ["pillion.v1.OffsetService", "grpc.health.v1.Health"] {
        assert!(listed.service.iter().any(|service| service.name == name), "{listed:?}");
    }

    for path in ["/livez", "/readyz"] {
        let (mut stream, mut response) = (TcpStream::connect(&http).unwrap(), String::new());
        write!(stream, "GET {path} HTTP/1.1\r\nHost: pod\r\nConnection: close\r\n\r\n").unwrap();
        stream.read_to_string(&mut response).unwrap();
        assert!(response.starts_with("HTTP/1.1 200"), "{response}");
    }
    sidecar.wait_for_log("waiting for Kafka");
    assert!(String::from_utf8_lossy(&sidecar.list(&[]).stderr).contains("waiting for Kafka"));
    sidecar.stop();
}

#[test]
fn four_flags_replace_the_file() {
    let _ports = DEFAULT_PORTS.lock();
    let (input, group, filter) =
        (kafka().topic("orders", 1), unique("quick"), repository("plugins/filter/filter.wasm"));
    input.write(0, (0..2).map(order));
    let flags = [
        "run",
        "--brokers",
        &kafka().address,
        "--group",
        &group,
        "--topic",
        &input.name,
        "--plugin",
        filter.to_str().unwrap(),
    ];
    let mut sidecar = Sidecar::start(None, &flags);
    input.wait_until_consumed(&group);
    sidecar.stop();
    assert_eq!(sidecar.printed_values(), [r#"{"id":1,"amount":1.50}"#]);
}

#[test]
fn the_demo_filters_orders_and_serves_the_api_until_ctrl_c() {
    let _ports = DEFAULT_PORTS.lock();
    let mut demo = Sidecar::start(None, &["demo"]);
    until("paid orders come out", || demo.stdout().contains(r#"paid out, the latest {"id":"#));
    assert!(demo.stdout().contains("offsets list"));
    until("the API shows progress", || {
        let listed = pillion(&["offsets", "list", "--json"]).output().unwrap();
        let rows: Vec<Value> = serde_json::from_slice(&listed.stdout).unwrap();
        rows.len() == 3 && rows.iter().all(|row| row["offset"].as_i64() > Some(0) && row["lag"].is_i64())
    });
    let reset = pillion(&["offsets", "reset", "--all-topics", "--shift-by", "-500", "--execute"]).output().unwrap();
    assert!(reset.status.success(), "{reset:?}");
    demo.signal("INT");
    assert_eq!(demo.exit_code(), Some(0));
    assert_eq!(demo.log(), "");
    assert!(!demo.data_dir().exists());
}
