//! The thread that finds or creates the control topic, and follows it.

use std::thread;
use std::time::{Duration, Instant};

use pillion_sdk::packed::Records;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::{Link, Shared};
use crate::kafka::{self, Fetched, Fetcher};
use crate::logging::Trouble;
use crate::offsets::origin::TopicShape;
use crate::record::{Partition, Position};
use crate::steer::board;
use crate::threads::Bell;

/// librdkafka's name for a log's start.
const BEGINNING: i64 = -2;
const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// How soon it is noticed that the topic was replaced, or has become possible.
const CHECK_INTERVAL: Duration = Duration::from_secs(5);

pub fn run(shared: &Shared, log: &Partition) {
    let mut trouble = Trouble::default();
    loop {
        let Err(error) = find_or_create(shared, log).and_then(|shape| follow(shared, log, shape));
        let lasting = is_lasting(error.code);
        let why = format!("the control topic {} cannot be used ({error})", log.topic);
        if lasting {
            trouble.set(Some(format!("{why}, so commands reach this replica's partitions only")));
        }
        shared.apply(Vec::new(), |state| match state.link {
            _ if lasting => state.link = Link::Absent(why),
            Link::Absent(_) => {}
            Link::Up | Link::Connecting(_) => state.link = Link::Connecting(error.to_string()),
        });
        thread::sleep(if lasting { CHECK_INTERVAL } else { RETRY_PAUSE });
    }
}

/// Whether it will go on until someone acts, as opposed to an outage.
fn is_lasting(code: Code) -> bool {
    matches!(
        code,
        Code::TopicAuthorizationFailed
            | Code::ClusterAuthorizationFailed
            | Code::PolicyViolation
            | Code::InvalidTopic
            | Code::InvalidConfig
            | Code::InvalidPartitions
            | Code::InvalidRequest
            | Code::UnsupportedFeature
    )
}

fn describe(shared: &Shared, log: &Partition) -> kafka::Result<Option<TopicShape>> {
    shared.cluster.topics(&[&log.topic]).get(&*log.topic)
}

fn find_or_create(shared: &Shared, log: &Partition) -> kafka::Result<TopicShape> {
    let mut shape = describe(shared, log)?;
    if shape.is_none() {
        shared.cluster.create_compacted_topic(&log.topic)?;
        shape = describe(shared, log)?;
    }
    match shape {
        Some(shape) if shape.partitions == 1 => Ok(shape),
        Some(_) => Err(kafka::Error::new(Code::InvalidPartitions, "it must have one partition")),
        None => Err(kafka::Error::other("it is being created")),
    }
}

/// Reads from the start, until that fails or the topic is another.
fn follow(shared: &Shared, log: &Partition, shape: TopicShape) -> kafka::Result<std::convert::Infallible> {
    let end = shared.cluster.log_ends(std::slice::from_ref(log)).get(log)?;
    let (bell, arrived) = Bell::new();
    let mut fetcher = Fetcher::small(&shared.settings, bell)?;
    fetcher.start(log, Position::at(BEGINNING))?;
    shared.state().board.forget_statuses();
    let (mut position, mut next_check) = (0, Instant::now() + CHECK_INTERVAL);
    loop {
        let (mut records, mut failure) = (Records::default(), None);
        let more = fetcher.drain(|_, fetched| match fetched {
            _ if failure.is_some() => {}
            Fetched::Records(run) => {
                (0..run.len()).for_each(|index| run.copy(index, &mut records));
                position = Position::after(run.stamp(run.len() - 1).offset, None).offset;
            }
            Fetched::End(end) => position = end.offset,
            Fetched::Failed { code, cause, .. } => failure = Some(kafka::Error::new(code, cause)),
        });
        let entries =
            (0..records.len()).filter_map(|at| board::decode(&shared.group, records.key(at)?, records.value(at)));
        shared.apply(entries.collect(), |state| {
            state.position = position;
            if position >= end {
                state.link = Link::Up;
            }
        });
        failure.map_or(Ok(()), Err)?;
        if Instant::now() >= next_check {
            next_check = Instant::now() + CHECK_INTERVAL;
            fetcher.serve_events();
            if describe(shared, log).is_ok_and(|now| now != Some(shape)) {
                return Err(kafka::Error::other("it was deleted or changed"));
            }
        }
        if !more {
            fetcher.wait(&arrived, next_check);
        }
    }
}
