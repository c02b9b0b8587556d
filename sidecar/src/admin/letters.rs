//! `pillion.v1.DeadLetterService`.

use std::mem;
use std::ops::ControlFlow;

use prost::Message;
use tokio::sync::mpsc;
use tonic::codegen::tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status};

use super::answers;
use super::service::{Answer, Pipelines};
use super::wire::dead_letter_service_server::DeadLetterService;
use super::wire::*;
use crate::letter::Letter;
use crate::pipeline::Progress;
use crate::steer::request::Refusal;

/// A message of the list is sent once it holds this much.
const PAGE_BYTES: usize = 64 << 10;

type Stream<T> = ReceiverStream<Result<T, Status>>;

#[tonic::async_trait]
impl DeadLetterService for Pipelines {
    type ListDeadLettersStream = Stream<ListDeadLettersResponse>;
    type ReplayDeadLettersStream = Stream<ReplayDeadLettersResponse>;

    async fn list_dead_letters(&self, request: Request<ListDeadLettersRequest>) -> Answer<Self::ListDeadLettersStream> {
        let ListDeadLettersRequest { group, all, with_records } = request.into_inner();
        let handle = self.only(&group)?;
        Ok(stream(move |send| {
            let (mut letters, mut bytes) = (Vec::new(), 0);
            handle.dead_letters(all, |letter, at_ms, replayed| {
                let letter = dead_letter(letter, at_ms, replayed, with_records);
                bytes += letter.encoded_len();
                letters.push(letter);
                if bytes < PAGE_BYTES {
                    return ControlFlow::Continue(());
                }
                bytes = 0;
                send(ListDeadLettersResponse { letters: mem::take(&mut letters) })
            })?;
            if !letters.is_empty() {
                let _ = send(ListDeadLettersResponse { letters });
            }
            Ok(())
        }))
    }

    async fn replay_dead_letters(
        &self,
        request: Request<ReplayDeadLettersRequest>,
    ) -> Answer<Self::ReplayDeadLettersStream> {
        let handle = self.only(&request.into_inner().group)?;
        Ok(stream(move |send| {
            handle.replay(|Progress { letters, done, waiting, failed_again }| {
                send(ReplayDeadLettersResponse {
                    letters: *letters as i64,
                    progress: *done,
                    waiting: waiting.clone().unwrap_or_default(),
                    failed_again: failed_again.map(|count| count as i64),
                })
            })
        }))
    }
}

/// Runs blocking `work`, whose sending breaks once the caller has gone.
fn stream<T: Send + 'static>(
    work: impl FnOnce(&dyn Fn(T) -> ControlFlow<()>) -> Result<(), Refusal> + Send + 'static,
) -> Response<Stream<T>> {
    let (messages, stream) = mpsc::channel(1);
    tokio::task::spawn_blocking(move || {
        let send =
            |message: T| messages.blocking_send(Ok(message)).map_or(ControlFlow::Break(()), ControlFlow::Continue);
        if let Err(refusal) = work(&send) {
            let _ = messages.blocking_send(Err(answers::refusal(refusal)));
        }
    });
    Response::new(ReceiverStream::new(stream))
}

fn dead_letter(letter: Letter, at_ms: i64, replayed: bool, with_record: bool) -> DeadLetter {
    let Letter { partition, record, kind, reason, omitted, .. } = letter;
    let records = Some(&record.records).filter(|_| with_record && !omitted);
    let headers = records.into_iter().flat_map(|records| records.headers(0));
    DeadLetter {
        topic: partition.topic.to_string(),
        partition: partition.index,
        offset: record.offsets.get(0),
        time: Some(answers::timestamp(at_ms)),
        kind,
        reason,
        replayed,
        omitted,
        key: records.and_then(|records| records.key(0)).map(Vec::from),
        value: records.and_then(|records| records.value(0)).map(Vec::from),
        headers: headers.map(|(key, value)| Header { key: key.into(), value: value.map(Vec::from) }).collect(),
    }
}
