//! `pillion.v1.OffsetService`.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tonic::codegen::tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status};

use super::wire::offset_service_server::OffsetService;
use super::wire::*;
use super::{answers, requests};
use crate::pipeline::{Handle, History};
use crate::steer::request::{self, Intent, Scope};

const DEFAULT_WATCH_INTERVAL: Duration = Duration::from_secs(1);
const MIN_WATCH_INTERVAL: Duration = Duration::from_millis(100);
const DEFAULT_HISTORY_LIMIT: usize = 10_000;

pub type Answer<T> = Result<Response<T>, Status>;

#[derive(Clone)]
pub struct Pipelines(pub Arc<[Handle]>);

#[tonic::async_trait]
impl OffsetService for Pipelines {
    type WatchOffsetsStream = ReceiverStream<Result<WatchOffsetsResponse, Status>>;

    async fn list_offsets(&self, request: Request<ListOffsetsRequest>) -> Answer<ListOffsetsResponse> {
        let ListOffsetsRequest { group, topics } = request.into_inner();
        let (chosen, scope) = (self.choose(&group)?, requests::scope(topics, false)?);
        blocking(move || list(&chosen, &scope)).await.map(Response::new)
    }

    async fn watch_offsets(&self, request: Request<WatchOffsetsRequest>) -> Answer<Self::WatchOffsetsStream> {
        let WatchOffsetsRequest { group, topics, interval } = request.into_inner();
        let watched = Arc::new((self.choose(&group)?, requests::scope(topics, false)?));
        let interval = interval.map_or(Ok(DEFAULT_WATCH_INTERVAL), |span| requests::duration("interval", span))?;
        let (lists, stream) = mpsc::channel(1);
        tokio::spawn(async move {
            // Room comes first, so that a slow reader is not sent a list that has aged in the queue.
            while let Ok(room) = lists.reserve().await {
                let watched = watched.clone();
                let listed = blocking(move || list(&watched.0, &watched.1)).await;
                room.send(listed.map(|it| WatchOffsetsResponse { partitions: it.partitions, notices: it.notices }));
                let _ = tokio::time::timeout(interval.max(MIN_WATCH_INTERVAL), lists.closed()).await;
            }
        });
        Ok(Response::new(ReceiverStream::new(stream)))
    }

    async fn list_history(&self, request: Request<ListHistoryRequest>) -> Answer<ListHistoryResponse> {
        let ListHistoryRequest { group, topics, limit } = request.into_inner();
        let (chosen, scope) = (self.choose(&group)?, requests::scope(topics, false)?);
        let limit = if limit == 0 { DEFAULT_HISTORY_LIMIT } else { limit as usize };
        blocking(move || history(&chosen, &scope, limit)).await.map(Response::new)
    }

    async fn reset_offsets(&self, request: Request<ResetOffsetsRequest>) -> Answer<ResetOffsetsResponse> {
        let (peer, asked) = (request.remote_addr(), request.into_inner());
        let (intent, scope) =
            (requests::reset(asked.target, asked.expected)?, requests::scope(asked.topics, asked.all_topics)?);
        let change =
            self.steer(&asked.group, requests::change(intent, scope, asked.execute, asked.options, peer)?).await?;
        Ok(Response::new(ResetOffsetsResponse { change }))
    }

    async fn undo_reset(&self, request: Request<UndoResetRequest>) -> Answer<UndoResetResponse> {
        let (peer, asked) = (request.remote_addr(), request.into_inner());
        let (intent, scope) = (Intent::Undo(Some(asked.reset_id).filter(|id| !id.is_empty())), Scope::default());
        let change =
            self.steer(&asked.group, requests::change(intent, scope, asked.execute, asked.options, peer)?).await?;
        Ok(Response::new(UndoResetResponse { change }))
    }

    async fn skip_records(&self, request: Request<SkipRecordsRequest>) -> Answer<SkipRecordsResponse> {
        let (peer, asked) = (request.remote_addr(), request.into_inner());
        let scope = requests::scope(asked.topics, asked.all_topics)?;
        let request = requests::change(Intent::Skip, scope, !asked.dry_run, asked.options, peer)?;
        Ok(Response::new(SkipRecordsResponse { change: self.steer(&asked.group, request).await? }))
    }

    async fn pause_partitions(&self, request: Request<PausePartitionsRequest>) -> Answer<PausePartitionsResponse> {
        let (peer, asked) = (request.remote_addr(), request.into_inner());
        let scope = requests::scope(asked.topics, false)?;
        let request = requests::change(Intent::Pause, scope, !asked.dry_run, asked.options, peer)?;
        Ok(Response::new(PausePartitionsResponse { change: self.steer(&asked.group, request).await? }))
    }

    async fn resume_partitions(&self, request: Request<ResumePartitionsRequest>) -> Answer<ResumePartitionsResponse> {
        let (peer, asked) = (request.remote_addr(), request.into_inner());
        let scope = requests::scope(asked.topics, false)?;
        let request = requests::change(Intent::Resume, scope, !asked.dry_run, asked.options, peer)?;
        Ok(Response::new(ResumePartitionsResponse { change: self.steer(&asked.group, request).await? }))
    }
}

impl Pipelines {
    /// One pipeline, or all for an empty name.
    pub fn choose(&self, group: &str) -> Result<Vec<Handle>, Status> {
        let chosen: Vec<Handle> =
            self.0.iter().filter(|handle| group.is_empty() || handle.group() == group).cloned().collect();
        if chosen.is_empty() {
            return Err(Status::not_found(format!("no pipeline has the group {group:?}; {}", self.groups())));
        }
        Ok(chosen)
    }

    /// An empty name will do where there is one pipeline.
    pub fn only(&self, group: &str) -> Result<Handle, Status> {
        let chosen = <[Handle; 1]>::try_from(self.choose(group)?);
        chosen.map(|[handle]| handle).map_err(|_| Status::invalid_argument(format!("name a group: {}", self.groups())))
    }

    fn groups(&self) -> String {
        format!("this sidecar runs {:?}", Vec::from_iter(self.0.iter().map(Handle::group)))
    }

    async fn steer(&self, group: &str, request: request::Request) -> Result<Option<Change>, Status> {
        let handle = self.only(group)?;
        let steered = blocking(move || {
            let command = handle.steer(&request).map_err(answers::refusal)?;
            if request.execute {
                answers::require_applied(&command)?;
            }
            Ok(Some(answers::change(handle.group(), &command)))
        });
        steered.await?
    }
}

pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Status> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Status::internal(error.to_string()))
}

pub fn list(pipelines: &[Handle], scope: &Scope) -> ListOffsetsResponse {
    let mut response = ListOffsetsResponse::default();
    for handle in pipelines {
        let (views, notices) = handle.offsets(scope);
        response
            .partitions
            .extend(views.iter().map(|view| answers::offsets(handle.group(), view, handle.reason(view))));
        response.notices.extend(notices.into_iter().map(|text| Notice { group: handle.group().to_owned(), text }));
    }
    response
}

fn history(pipelines: &[Handle], scope: &Scope, limit: usize) -> ListHistoryResponse {
    let mut response = ListHistoryResponse::default();
    for handle in pipelines {
        let (group, History { jumps, incidents, notice }) = (handle.group(), handle.history(scope));
        response.entries.extend(jumps.into_iter().map(|jump| answers::jump(group, jump)));
        response.entries.extend(incidents.into_iter().map(|incident| answers::incident(group, incident)));
        response.notices.extend(notice.map(|text| Notice { group: group.to_owned(), text }));
    }
    response.entries.sort_by_key(|entry| Reverse(entry.time.map(|time| (time.seconds, time.nanos))));
    response.entries.truncate(limit);
    response
}
