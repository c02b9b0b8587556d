//! The gRPC server: offsets, `grpc.health.v1` and reflection.

use std::sync::Arc;

use tokio::net::TcpListener;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};
use tonic_health::pb::health_server::HealthServer;
use tonic_health::server::{HealthReporter, HealthService};

use super::wire::offset_service_server::{OffsetService, OffsetServiceServer};
use super::wire::{DESCRIPTORS, ListOffsetsRequest, ListOffsetsResponse, Notice, PartitionOffsets};
use crate::pipeline::Handle;

/// Serves until the process ends.
pub async fn serve(listener: TcpListener, pipelines: Arc<[Handle]>, health: HealthReporter) -> anyhow::Result<()> {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    Server::builder()
        .add_service(OffsetServiceServer::new(Offsets(pipelines)))
        .add_service(HealthServer::new(HealthService::from_health_reporter(health)))
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?)
        .serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true)))
        .await?;
    Ok(())
}

struct Offsets(Arc<[Handle]>);

#[tonic::async_trait]
impl OffsetService for Offsets {
    async fn list_offsets(
        &self,
        request: Request<ListOffsetsRequest>,
    ) -> Result<Response<ListOffsetsResponse>, Status> {
        let ListOffsetsRequest { group, topic } = request.into_inner();
        let chosen: Vec<Handle> =
            self.0.iter().filter(|handle| group.is_empty() || handle.group() == group).cloned().collect();
        if chosen.is_empty() {
            let groups: Vec<&str> = self.0.iter().map(Handle::group).collect();
            return Err(Status::not_found(format!(
                "no pipeline has the group {group:?}; this sidecar runs {groups:?}"
            )));
        }
        let listed = tokio::task::spawn_blocking(move || list(&chosen, &topic)).await;
        listed.map(Response::new).map_err(|error| Status::internal(error.to_string()))
    }
}

pub fn list(pipelines: &[Handle], topic: &str) -> ListOffsetsResponse {
    let mut response = ListOffsetsResponse::default();
    for handle in pipelines {
        let (rows, notices) = handle.offsets(|partition| topic.is_empty() || *partition.topic == *topic);
        response.partitions.extend(rows.into_iter().map(|row| PartitionOffsets::new(handle.group(), row)));
        response.notices.extend(notices.into_iter().map(|text| Notice { group: handle.group().to_owned(), text }));
    }
    response
}
