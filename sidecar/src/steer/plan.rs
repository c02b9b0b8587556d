//! Resolves a request into one move for each partition.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::command::{Command, Move, Outcome};
use super::request::{Intent, Refusal, Request, Target};
use super::view::View;
use crate::offsets::checkpoint::Jump;
use crate::offsets::order::{Author, Change, Order, Orders, Revision};
use crate::partition::Phase;
use crate::record::{Partition, Position, summary};

/// All that a plan is made from.
pub struct Ground<'a> {
    /// The partitions that the request selects.
    pub views: &'a [View],
    /// The first offset at or after the request's time, or -1. Absent where it could not be read.
    pub at_time: &'a BTreeMap<Partition, i64>,
    pub history: &'a [(Partition, Jump)],
    pub orders: &'a Orders,
    /// Why orders cannot reach other replicas, if they cannot.
    pub isolated: Option<&'a str>,
    pub revision: Revision,
    pub now_ms: i64,
}

impl Ground<'_> {
    /// An earlier command's order that the partition has yet to apply. A new order takes its place.
    fn outstanding(&self, view: &View) -> Option<&Order> {
        self.orders.following(&view.partition, view.revision())
    }
}

pub fn plan(request: &Request, ground: &Ground<'_>) -> Result<Command, Refusal> {
    if let Some(view) = ground.views.iter().find(|view| !view.answered) {
        return Err(not_ready(view, "its commit cannot be read"));
    }
    let (views, mut undoes) = (ground.views.iter(), None);
    let (cause, mut moves) = match &request.intent {
        Intent::Reset { target, expected } => {
            let moves = views.map(|view| reset(view, target, expected.get(&view.partition).copied(), ground));
            (describe(target, request.time_ms(ground.now_ms)), moves.collect::<Result<Vec<_>, _>>()?)
        }
        Intent::Undo(id) => {
            let id = undoes.insert(id.clone().map_or_else(|| latest_reset(ground), Ok)?);
            (format!("the reset {id} was undone"), undo(id, ground)?)
        }
        Intent::Skip => ("the record that halted it was skipped".into(), skip(request, ground.views)?),
        Intent::Pause => ("it was paused".into(), views.map(|view| switch(view, Change::Pause, ground)).collect()),
        Intent::Resume => ("it was resumed".into(), views.map(|view| switch(view, Change::Resume, ground)).collect()),
    };
    for (view, step) in moves.iter_mut().filter(|(_, step)| request.execute && step.outcome == Outcome::Preview) {
        (step.after, step.outcome) = (Some(address(view, ground.isolated)?), Outcome::Unknown);
    }
    Ok(Command {
        revision: ground.revision,
        at_ms: ground.now_ms,
        cause: cause.into(),
        author: Arc::new(Author {
            fingerprint: request.fingerprint(),
            partitions: moves.len(),
            ..request.author.clone()
        }),
        time_ms: request.time_ms(ground.now_ms),
        undoes,
        moves: moves.into_iter().map(|(_, step)| step).collect(),
    })
}

/// What a request with this id got before: its command if that is still `kept`, or else what the history says.
pub fn recall(
    request: &Request,
    kept: Option<Arc<Command>>,
    history: &[(Partition, Jump)],
) -> Result<Option<Arc<Command>>, Refusal> {
    let id = &request.author.request_id;
    let Some(command) = kept.or_else(|| from_history(id, history).map(Arc::new)) else { return Ok(None) };
    if command.author.fingerprint != request.fingerprint() {
        return Err(Refusal::Taken(format!("the request id {id:?} was used for another request")));
    }
    let (known, all) = (command.moves.len(), command.author.partitions);
    if known < all {
        return Err(Refusal::Precondition(format!(
            "request {id} is no longer kept, and the history shows it on {known} of its {all} partitions; check the rest, and use a new id"
        )));
    }
    Ok(Some(command))
}

fn from_history(request_id: &str, history: &[(Partition, Jump)]) -> Option<Command> {
    let jumps: Vec<_> = history.iter().filter(|(_, jump)| is_by(jump, request_id)).collect();
    let Jump { id, at_ms, cause, by, .. } = jumps.first()?.1.clone();
    let moves = jumps.into_iter().map(|(partition, jump)| Move {
        outcome: Outcome::Applied,
        ..new_move(partition, jump.from, Change::Seek(jump.to))
    });
    let (revision, moves) = (Revision(id), moves.collect());
    Some(Command { revision, at_ms, cause: cause.into(), author: by?, moves, ..Command::default() })
}

type Planned<'a> = (&'a View, Move);

fn new_move(partition: &Partition, from: Option<i64>, change: Change) -> Move {
    let (partition, note) = (partition.clone(), String::new());
    Move { partition, from, change, after: None, expected: None, outcome: Outcome::Preview, note }
}

fn address(view: &View, isolated: Option<&str>) -> Result<Revision, Refusal> {
    match isolated {
        Some(why) if !view.local && view.owner.is_some() => Err(Refusal::Precondition(format!(
            "{} belongs to another replica, which this one cannot reach: {why}. Ask each replica about its own partitions",
            view.partition
        ))),
        Some(_) if !view.local => Err(not_ready(view, "this replica does not own it")),
        _ => view.revision().ok_or_else(|| not_ready(view, "no replica has claimed it yet")),
    }
}

fn reset<'a>(
    view: &'a View,
    target: &Target,
    expected: Option<i64>,
    ground: &Ground<'_>,
) -> Result<Planned<'a>, Refusal> {
    let (partition, current, (start, end)) = (&view.partition, view.offset(), bounds(view)?);
    if let Some(expected) = expected.filter(|&expected| Some(expected) != current) {
        let actual = current.map_or("has no offset".into(), |offset| format!("is at offset {offset}"));
        return Err(Refusal::Precondition(format!("{partition} {actual}, and {expected} was expected")));
    }
    let (wanted, note) = match target {
        Target::Earliest => (start, ""),
        Target::Latest => (end, ""),
        Target::Current => {
            current.map_or((end, "it has no offset, so it goes to the log's end"), |offset| (offset, ""))
        }
        Target::Offset(offset) => (*offset, ""),
        Target::Exact(offsets) => (offsets[partition], ""),
        Target::Shift(by) => {
            let from = current.ok_or_else(|| Refusal::Precondition(format!("{partition} has no offset to shift")))?;
            (from.saturating_add(*by), "")
        }
        Target::Time(_) | Target::Ago(_) => match ground.at_time.get(partition) {
            None => return Err(not_ready(view, "its offset at that time cannot be read")),
            Some(..0) => (end, "no record is that new, so it goes to the log's end"),
            Some(&offset) => (offset.min(end), ""),
        },
    };
    let mut step = Move { expected, ..seek(view, wanted)? };
    step.note += note;
    // A running partition has moved on by the time that it hears of this, and must not be taken back.
    let started = view.status.as_ref().is_none_or(|status| !status.unstarted);
    if started && step.to() == current && matches!(target, Target::Current | Target::Shift(0)) {
        step.change = Change::Stay;
    }
    Ok((view, step))
}

fn seek(view: &View, wanted: i64) -> Result<Move, Refusal> {
    let (start, end) = bounds(view)?;
    let mut step = new_move(&view.partition, view.offset(), Change::Seek(wanted.min(end).max(start)));
    if wanted < start {
        step.note = format!("clamped: {wanted} is below the log's start");
    } else if wanted > end {
        step.note = format!("clamped: {wanted} is past the log's end");
    }
    Ok(step)
}

fn latest_reset(ground: &Ground<'_>) -> Result<String, Refusal> {
    let made = ground.history.iter().filter_map(|(_, jump)| Some((jump.at_ms, &jump.by.as_ref()?.request_id)));
    let outstanding = ground.views.iter().filter_map(|view| ground.outstanding(view));
    let seeks = outstanding.filter(|order| matches!(order.change, Change::Seek(_)));
    let latest = made.chain(seeks.map(|order| (order.at_ms, &order.author.request_id))).max();
    latest.map(|(_, id)| id.clone()).ok_or_else(|| Refusal::NotFound("the history holds no reset to undo".into()))
}

fn undo<'a>(id: &str, ground: &Ground<'a>) -> Result<Vec<Planned<'a>>, Refusal> {
    let jumps: BTreeMap<&Partition, &Jump> =
        ground.history.iter().filter(|(_, jump)| is_by(jump, id)).map(|(partition, jump)| (partition, jump)).collect();
    let mut moves = Vec::new();
    for view in ground.views {
        let mut step = new_move(&view.partition, view.offset(), Change::Stay);
        let outstanding = ground.outstanding(view).is_some_and(|order| order.author.request_id == id);
        match jumps.get(&view.partition) {
            _ if outstanding => step.note = "it has not applied that reset, which this calls off".into(),
            None => continue,
            Some(jump) if jump.topic != view.topic_id => step.refuse("the topic was created again since"),
            Some(Jump { from: None, .. }) => step.refuse("it had no offset before"),
            Some(Jump { from: Some(from), .. }) => step = seek(view, *from)?,
        }
        moves.push((view, step));
    }
    if moves.is_empty() {
        return Err(Refusal::NotFound(format!("the history holds no reset with the id {id:?}")));
    }
    Ok(moves)
}

fn skip<'a>(request: &Request, views: &'a [View]) -> Result<Vec<Planned<'a>>, Refusal> {
    let halted = views.iter().filter_map(|view| {
        let record = view.current_status().filter(|status| status.phase == Phase::Halted)?.bad_record?;
        let past = Change::Seek(Position::after(record, None).offset);
        Some((view, Move { expected: view.offset(), ..new_move(&view.partition, view.offset(), past) }))
    });
    let halted: Vec<Planned<'_>> = halted.collect();
    if halted.is_empty() {
        let asked = summary(views.iter().map(|view| &view.partition));
        return Err(Refusal::Precondition(format!("no record is known to have halted any of {asked}")));
    }
    if halted.len() > 1 && request.scope.is_unspecified() {
        let several = summary(halted.iter().map(|(view, _)| &view.partition));
        return Err(Refusal::Precondition(format!("records have halted {several}; name one, or ask for all topics")));
    }
    Ok(halted)
}

/// A pause or a resume. Resuming a halted partition tries its record again.
fn switch<'a>(view: &'a View, change: Change, ground: &Ground<'_>) -> Planned<'a> {
    let mut step = new_move(&view.partition, view.offset(), change);
    let (pausing, status) = (change == Change::Pause, view.current_status());
    let wanted = if pausing { Phase::Paused } else { Phase::Running };
    let there = view.is_paused() == pausing && status.is_some_and(|status| status.phase == wanted);
    if status.is_some_and(|status| status.unstarted) {
        step.refuse("it is halted without a start; reset it first");
    } else if there && ground.outstanding(view).is_none() {
        step.outcome = Outcome::Applied;
        step.note = if pausing { "it was paused already" } else { "it was not paused" }.into();
    }
    (view, step)
}

fn describe(target: &Target, time_ms: Option<i64>) -> String {
    let aim = match target {
        Target::Earliest => "to the log's start".into(),
        Target::Latest => "to the log's end".into(),
        Target::Current => "to its current offset".into(),
        Target::Offset(offset) => format!("to offset {offset}"),
        Target::Shift(by) => format!("{} offsets {}", by.unsigned_abs(), if *by < 0 { "back" } else { "ahead" }),
        Target::Exact(_) => "to an offset from a list".into(),
        Target::Time(_) | Target::Ago(_) => format!("to {}", crate::times::show(time_ms.unwrap_or_default())),
    };
    format!("it was reset {aim}")
}

fn is_by(jump: &Jump, request_id: &str) -> bool {
    jump.by.as_ref().is_some_and(|author| author.request_id == request_id)
}

fn bounds(view: &View) -> Result<(i64, i64), Refusal> {
    view.log_start.zip(view.log_end).ok_or_else(|| not_ready(view, "the ends of its log cannot be read"))
}

fn not_ready(view: &View, why: &str) -> Refusal {
    Refusal::NotReady(format!("{}: {why}", view.partition))
}
