//! The gRPC server: offsets, dead letters, status, `grpc.health.v1` and reflection.

use std::sync::Arc;

use tokio::net::TcpListener;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic_health::pb::health_server::HealthServer;
use tonic_health::server::{HealthReporter, HealthService};

use super::service::Pipelines;
use super::wire::dead_letter_service_server::DeadLetterServiceServer;
use super::wire::offset_service_server::OffsetServiceServer;
use super::wire::status_service_server::StatusServiceServer;
use crate::pipeline::Handle;

const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");

/// Serves until the process ends.
pub async fn serve(listener: TcpListener, pipelines: Arc<[Handle]>, health: HealthReporter) -> anyhow::Result<()> {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    Server::builder()
        .add_service(OffsetServiceServer::new(Pipelines(pipelines.clone())))
        .add_service(StatusServiceServer::new(Pipelines(pipelines.clone())))
        .add_service(DeadLetterServiceServer::new(Pipelines(pipelines)))
        .add_service(HealthServer::new(HealthService::from_health_reporter(health)))
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?)
        .serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true)))
        .await?;
    Ok(())
}
