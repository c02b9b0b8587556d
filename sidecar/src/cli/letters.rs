//! `pillion dead-letters`.

use anyhow::{Result, bail};
use clap::{Args, Subcommand};
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::json;

use super::client::{self, Connection};
use super::print;
use super::table::{self, cell};
use crate::admin::wire::dead_letter_service_client::DeadLetterServiceClient;
use crate::admin::wire::{DeadLetter, ListDeadLettersRequest, ReplayDeadLettersRequest};
use crate::logging::one_line;
use crate::sink::json::{HeaderList, bytes_entry};

#[derive(Subcommand)]
pub enum DeadLetters {
    /// Show the records that failed, and why
    List(List),
    /// Run them through the current plugin into the sink, from where the last replay ended
    Replay(Connection),
}

#[derive(Args)]
pub struct List {
    #[command(flatten)]
    connection: Connection,
    /// Also those that were replayed
    #[arg(long)]
    all: bool,
    /// Only this many
    #[arg(long, default_value_t = 1000)]
    limit: usize,
}

impl DeadLetters {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::List(list) => list.run().await,
            Self::Replay(connection) => replay(connection).await,
        }
    }
}

impl List {
    async fn run(self) -> Result<()> {
        let Self { connection, all, limit } = self;
        let mut client =
            DeadLetterServiceClient::new(connection.channel().await?).max_decoding_message_size(client::MAX_BYTES);
        let request = ListDeadLettersRequest { group: connection.group(), all, with_records: connection.json };
        let (mut pages, mut letters) =
            (client.list_dead_letters(request).await.map_err(client::failure)?.into_inner(), Vec::new());
        while letters.len() <= limit
            && let Some(page) = pages.message().await.map_err(client::failure)?
        {
            letters.extend(page.letters);
        }
        if letters.len() > limit {
            letters.truncate(limit);
            eprintln!("There are more than {limit}; raise --limit to see them.");
        }
        let header = ["TIME", "TOPIC", "PARTITION", "OFFSET", "STATE", "KIND", "REASON"];
        Ok(print(&if connection.json {
            client::json(&Vec::from_iter(letters.iter().map(Row)))
        } else {
            table::render(header, letters.iter().map(cells))
        })?)
    }
}

fn state(letter: &DeadLetter) -> &'static str {
    if letter.replayed { "replayed" } else { "pending" }
}

/// Anyone who may write to the topic can have chosen these texts.
fn cells(letter: &DeadLetter) -> [String; 7] {
    let [topic, kind, reason] = [&letter.topic, &letter.kind, &letter.reason].map(|text| one_line(text));
    let (time, state) = (cell(letter.time.map(client::show)), state(letter).to_owned());
    [time, topic, letter.partition.to_string(), letter.offset.to_string(), state, kind, reason]
}

/// It has the fields of a line of the stdout sink.
struct Row<'a>(&'a DeadLetter);

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (letter, mut map) = (self.0, serializer.serialize_map(None)?);
        map.serialize_entry("time", &letter.time.map(client::show))?;
        map.serialize_entry("topic", &letter.topic)?;
        map.serialize_entry("partition", &letter.partition)?;
        map.serialize_entry("offset", &letter.offset)?;
        map.serialize_entry("state", state(letter))?;
        map.serialize_entry("kind", &letter.kind)?;
        map.serialize_entry("reason", &letter.reason)?;
        map.serialize_entry("omitted", &letter.omitted)?;
        bytes_entry(&mut map, "key", letter.key.as_deref())?;
        bytes_entry(&mut map, "value", letter.value.as_deref())?;
        map.serialize_entry("headers", &HeaderList(letter.headers.iter().map(|it| (&*it.key, it.value.as_deref()))))?;
        map.end()
    }
}

async fn replay(connection: Connection) -> Result<()> {
    let mut client = DeadLetterServiceClient::new(connection.channel().await?);
    let started = client.replay_dead_letters(ReplayDeadLettersRequest { group: connection.group() }).await;
    let (mut reports, mut told) = (started.map_err(client::failure)?.into_inner(), String::new());
    while let Some(report) = reports.message().await.map_err(client::failure)? {
        let letters = report.letters;
        let Some(failed) = report.failed_again else {
            let tenths = (report.progress * 10.0).floor() * 10.0;
            let line =
                client::present(&report.waiting).map_or(format!("{tenths}% of {letters} replayed"), String::from);
            if line != told {
                eprintln!("{line}");
                told = line;
            }
            continue;
        };
        print(&match (connection.json, letters) {
            (true, _) => {
                client::json(&json!({"letters": letters, "succeeded": letters - failed, "failed_again": failed}))
            }
            (false, 0) => "There is nothing to replay.\n".into(),
            (false, _) => format!("Replayed {letters}: {} succeeded, and {failed} failed again.\n", letters - failed),
        })?;
        return Ok(());
    }
    bail!("the sidecar stopped before the replay ended; the next one goes on from there")
}
