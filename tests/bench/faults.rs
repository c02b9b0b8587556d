//! The filter with a far broker, and with bad records.

use std::time::Duration;

use crate::contender::{Contender, Course};
use crate::support::broker::Broker;
use crate::support::proxy::Proxy;
use crate::{PARTITIONS, orders, race, report, spread};

const ROUND_TRIP: Duration = Duration::from_millis(200);
/// 100 Mbit/s.
const NARROW: u64 = 12_500_000;

pub fn far(broker: &Broker, proxy: &Proxy, records: u64, rounds: usize) {
    proxy.set_round_trip(ROUND_TRIP);
    let contenders = [Contender::PillionExactlyOnce, Contender::Pillion, Contender::Java];
    for (link, bandwidth, records) in [("not capped", None, records), ("100 Mbit/s", Some(NARROW), records / 4)] {
        proxy.set_bandwidth(bandwidth, bandwidth);
        let input = broker.topic("orders", PARTITIONS);
        let expected = orders::write(&input, records, 0);
        let course = Course { brokers: proxy.address.clone(), untuned: true, ..Course::to(broker) };
        let runs = race(rounds, contenders.len(), |index| contenders[index].measure(&course, &input, &expected));
        println!("\nRound trips of {ROUND_TRIP:?}, {link}, {records} orders");
        report(&contenders, &runs);
    }
}

pub fn rejects(broker: &Broker, records: u64, rounds: usize) {
    let inputs = [0, 10].map(|percent| {
        let input = broker.topic("orders", PARTITIONS);
        (orders::write(&input, records, percent), input)
    });
    let runs = race(rounds, inputs.len(), |index| {
        let ((expected, input), dead) = (&inputs[index], broker.topic("dead", PARTITIONS));
        let course = Course {
            pipeline: format!("{}\ndead_letter_topic = {:?}", Course::filter(), dead.name),
            ..Course::to(broker)
        };
        let (figures, mut letters) = (Contender::PillionExactlyOnce.measure(&course, input, expected), 0);
        dead.visit(|_| letters += 1);
        assert_eq!(letters, expected.broken, "the dead letters are wrong");
        dead.delete();
        figures
    });
    let [clean, dirty] = [0, 1].map(|index| spread(&runs[index], |run| run.records_per_second)[1]);
    println!("\nClean: {clean:.0} records/s. With 10% rejects: {dirty:.0}, or {:.2}x", dirty / clean);
}
