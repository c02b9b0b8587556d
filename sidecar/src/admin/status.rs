//! `pillion.v1.StatusService`.

use std::slice;

use tonic::{Request, Response};

use super::answers;
use super::service::{self, Answer, Pipelines};
use super::wire::status_service_server::StatusService;
use super::wire::{GetStatusRequest, GetStatusResponse, ListOffsetsResponse, PipelineStatus, PluginStatus};
use crate::pipeline::Handle;
use crate::steer::request::Scope;

#[tonic::async_trait]
impl StatusService for Pipelines {
    async fn get_status(&self, request: Request<GetStatusRequest>) -> Answer<GetStatusResponse> {
        let chosen = self.choose(&request.into_inner().group)?;
        let pipelines = service::blocking(move || chosen.iter().map(describe).collect()).await?;
        Ok(Response::new(GetStatusResponse { pipelines }))
    }
}

fn describe(handle: &Handle) -> PipelineStatus {
    let plugin = handle.plugin_status().map(|status| PluginStatus {
        path: status.path,
        sha256: status.sha256.to_string(),
        load_time: Some(answers::timestamp(status.loaded.as_millisecond())),
        refusal: status.refusal.unwrap_or_default(),
    });
    let ListOffsetsResponse { partitions, notices } = service::list(slice::from_ref(handle), &Scope::default());
    PipelineStatus { group: handle.group().to_owned(), plugin, partitions, notices }
}
