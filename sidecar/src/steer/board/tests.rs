use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;

use super::*;
use crate::offsets::order::{Author, Revision};
use crate::partition::Phase;
use crate::seeded::random::{self, maybe};
use crate::seeded::{assert_reached, damage, each_seed};
use crate::steer::command::Move;
use crate::steer::plan::{Ground, plan};
use crate::steer::request::{Intent, Request, Scope};
use crate::steer::view::View;

/// One record of each kind, as version 1 stores them.
const VERSION_1: [(&str, &str); 5] = [
    (
        r#"["pillion1","g",{"status":{"topic":"t","index":0}}]"#,
        r#"{"status":[{"topic":"t","index":0},{"member":"m","replica":"r"},{"phase":"halted","reason":"why","revision":1,"unstarted":false,"bad_record":4}]}"#,
    ),
    (
        r#"["pillion1","g",{"command":"a"}]"#,
        r#"{"command":{"revision":2,"at_ms":4,"cause":"why","author":{"request_id":"a","caller":"b","reason":"c","fingerprint":3,"partitions":1},"time_ms":null,"undoes":null,"moves":[{"partition":{"topic":"t","index":0},"from":4,"change":{"seek":5},"after":1,"expected":4,"outcome":"unknown","note":""}]}}"#,
    ),
    (
        r#"["pillion1","g",{"jump":[{"topic":"t","index":0},2]}]"#,
        r#"{"jump":[{"topic":"t","index":0},{"id":2,"at_ms":6,"topic":null,"from":4,"to":5,"cause":"why","by":{"request_id":"a","caller":"b","reason":"c","fingerprint":3,"partitions":1}}]}"#,
    ),
    (r#"["pillion1","g",{"incident":7}]"#, r#"{"incident":{"at_ms":7,"text":"full"}}"#),
    (
        r#"["pillion1","g",{"replayed":{"topic":"t","index":0}}]"#,
        r#"{"replayed":[{"topic":"t","index":0},{"topic":null,"offset":8}]}"#,
    ),
];

#[test]
fn version_1_is_read_and_written() {
    let (mut board, partition) = (Board::default(), Partition::new("t", 0));
    for (key, value) in VERSION_1 {
        let entry = decode("g", key.as_bytes(), Some(value.as_bytes())).unwrap();
        assert_eq!(encode("g", &entry), (key.into(), Some(value.into())));
        assert_eq!(decode("other", key.as_bytes(), Some(value.as_bytes())), None);
        board.apply(entry);
    }
    assert_eq!(board.status(&partition, "m").unwrap().bad_record, Some(4));
    assert_eq!(board.status(&partition, "an earlier owner"), None);
    assert_eq!(board.orders().pending[&(partition.clone(), Revision(1))].becomes, Revision(2));
    assert_eq!((board.jumps(&partition)[0].to, board.incidents().len()), (5, 1));
    assert_eq!(board.mark(&partition), Some(Mark { topic: None, offset: 8 }));

    VERSION_1.iter().for_each(|(key, _)| board.apply(decode("g", key.as_bytes(), None).unwrap()));
    assert!(board.orders().pending.is_empty() && board.jumps(&partition).is_empty() && board.incidents().is_empty());
}

#[test]
fn settled_commands_do_not_push_out_a_pending_one() {
    let (mut board, (key, value)) = (Board::default(), VERSION_1[1]);
    board.apply(decode("g", key.as_bytes(), Some(value.as_bytes())).unwrap());
    for at_ms in 10..43 {
        let author = Arc::new(Author { request_id: at_ms.to_string(), ..Author::default() });
        let post = Post::Command(Arc::new(Command { at_ms, author, ..Command::default() }));
        board.apply((post.key(), Some(post)));
    }
    assert_eq!(board.surplus(), [Key::Command("10".into())]);
}

#[test]
fn the_oldest_jumps_are_surplus_in_whatever_order_they_came() {
    let (mut board, partition) = (Board::default(), Partition::new("t", 0));
    let mut ids = Vec::from_iter((0..34).chain(0..34));
    fastrand::Rng::with_seed(1).shuffle(&mut ids);
    for id in ids {
        let post = Post::Jump(partition.clone(), Jump { id, at_ms: id as i64, ..Jump::default() });
        board.apply((post.key(), Some(post)));
    }
    assert_eq!(board.surplus(), [0, 1].map(|id| Key::Jump(partition.clone(), id)));
}

fn any_post(rng: &mut Rng) -> Post {
    let (partition, revision) = (Partition::new("t", 0), |rng: &mut Rng| Revision(rng.u64(..)));
    match rng.u8(..5) {
        0 => {
            let status = Status {
                phase: rng.choice([Phase::Halted, Phase::Halted, Phase::Running, Phase::Paused]).unwrap(),
                reason: maybe(rng, random::text),
                revision: maybe(rng, revision),
                unstarted: rng.bool(),
                bad_record: maybe(rng, |rng| random::offset(rng).min(i64::MAX - 1)),
            };
            Post::Status(partition, Speaker { member: "m".into(), replica: random::text(rng) }, status)
        }
        1 => {
            let moves = (0..rng.i32(0..3)).map(|index| Move {
                partition: Partition::new("t", index),
                from: maybe(rng, random::offset),
                change: [Change::Seek(random::offset(rng)), Change::Stay, Change::Pause, Change::Resume]
                    [rng.usize(..4)],
                after: maybe(rng, revision),
                expected: maybe(rng, random::offset),
                outcome: rng.choice([Outcome::Unknown, Outcome::Applied, Outcome::Refused]).unwrap(),
                note: random::text(rng),
            });
            Post::Command(Arc::new(Command {
                moves: moves.collect(),
                revision: revision(rng),
                at_ms: random::millis(rng),
                cause: random::text(rng).into(),
                author: random::author(rng),
                time_ms: maybe(rng, |rng| -random::millis(rng)),
                undoes: maybe(rng, random::text),
            }))
        }
        2 => Post::Jump(partition, random::jump(rng)),
        3 => Post::Replayed(partition, Mark { topic: None, offset: random::offset(rng) }),
        _ => Post::Incident(Incident { at_ms: random::millis(rng), text: random::text(rng) }),
    }
}

#[test]
fn any_post_and_its_removal_read_back() {
    each_seed(1000, |rng| {
        let (group, post) = (random::text(rng), any_post(rng));
        let entry = (post.key(), maybe(rng, |_| post));
        let (key, value) = encode(&group, &entry);
        assert_eq!(decode(&group, &key, value.as_deref()), Some(entry));
    });
}

/// The commands that the board holds or that can be made from it, for the partition that the posts are about.
fn commands_from(board: &Board) -> Vec<Command> {
    let partition = Partition::new("t", 0);
    let history = Vec::from_iter(board.jumps(&partition).iter().map(|jump| (partition.clone(), jump.clone())));
    let views = [View {
        status: board.status(&partition, "m").cloned(),
        topic_id: None,
        commit: None,
        answered: true,
        durable: Some(5),
        log_start: Some(0),
        log_end: Some(9),
        lag_ms: None,
        owner: None,
        unassigned: false,
        local: true,
        partition: partition.clone(),
    }];
    let (at_time, orders, revision) = (&BTreeMap::new(), &board.orders(), Revision(1));
    let ground = Ground { views: &views, at_time, history: &history, orders, isolated: None, revision, now_ms: 0 };
    let request = |intent| {
        let (scope, author) = (Scope::default(), Author::default());
        Request { intent, scope, execute: false, author, timeout: Duration::ZERO }
    };
    let intents = [Intent::Skip, Intent::Undo(None), Intent::Pause, Intent::Resume];
    let planned = intents.into_iter().filter_map(|intent| plan(&request(intent), &ground).ok());
    let kept = board.commands.iter().map(|command| &**command).chain(board.pause_of(&partition));
    planned.chain(kept.cloned()).collect()
}

#[test]
fn a_damaged_record_is_ignored_or_safe_to_act_on() {
    let mut read = 0;
    each_seed(1500, |rng| {
        let mut board = Board::default();
        for _ in 0..4 {
            let post = any_post(rng);
            let (mut key, value) = encode("g", &(post.key(), Some(post)));
            let mut value = value.unwrap();
            let part = if rng.u8(..4) == 0 { &mut key } else { &mut value };
            *part = damage::apply(rng, part);
            let Some(entry) = decode("g", &key, Some(&value)) else { continue };
            read += 1;
            let (key, value) = encode("g", &entry);
            assert_eq!(decode("g", &key, value.as_deref()).as_ref(), Some(&entry));
            board.apply(entry);
        }
        assert_eq!(board.surplus(), []);
        // An answer subtracts one offset from another.
        let (commands, jumps) = (commands_from(&board), board.jumps(&Partition::new("t", 0)));
        let moves = commands.iter().flat_map(|command| &command.moves).flat_map(|step| [step.from, step.to()]);
        let jumps = jumps.iter().flat_map(|jump| [jump.from, Some(jump.to)]);
        assert!(moves.chain(jumps).flatten().all(|offset| offset >= 0), "{commands:?}");
    });
    assert_reached("a damaged record that is read", read);
}
