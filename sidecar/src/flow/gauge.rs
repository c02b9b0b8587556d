//! Chooses how many bytes a fetch asks for.
//!
//! A fetch is unpacked whole, and what that takes can be a thousand times its size, so fetches start small and
//! grow by what the last ones came to. They grow while the pipeline waits for them, to a size that suits the
//! round trip. They shrink to what it can use when it is the pipeline that is waited for.

use std::mem;
use std::ops::Add;
use std::time::{Duration, Instant};

pub const SMALLEST: usize = 512;
/// For as long as some partition has not shown what it holds.
const WARY: f64 = 8192.0;
const GROWTH: f64 = 8.0;
/// What a fetch from a near broker may come to, so that it is still in the CPU's cache when the plugin reads it.
const NEAR_BYTES: f64 = 4e6;
/// On a busy CPU a near broker seems this far.
const NEAR: Duration = Duration::from_millis(8);
/// What a fetch may come to for each second of the round trip beyond that.
const BYTES_PER_SECOND: f64 = 1.5e9;
/// On a narrow link a fetch should still arrive within this.
const LONGEST: Duration = Duration::from_secs(4);
/// What a reply says of each partition, even of one with no records.
const PARTITION_BYTES: usize = 37;
const PERIOD: Duration = Duration::from_millis(10);
/// How long the worst expansion, and the shortest round trip, are remembered.
const EXPANSION_HALF_LIFE: Duration = Duration::from_secs(30);
const ROUND_TRIP_LIFE: Duration = Duration::from_secs(3);
/// Anything longer is spent on sending, or on waiting for records.
const MAX_ROUND_TRIP: Duration = Duration::from_millis(500);

/// Replies to fetches.
#[derive(Clone, Copy, Debug, Default)]
pub struct Replies {
    pub count: usize,
    pub bytes: usize,
    /// The same, but no reply counts for more than was asked: a broker sends a first batch whatever its size.
    pub asked_bytes: usize,
    pub largest: usize,
    /// From request to reply: the shortest, and the sum.
    pub quickest: Option<Duration>,
    pub took: Duration,
}

impl Replies {
    /// The bytes that are left when the framing is counted generously.
    fn surely_records(&self, sources: Sources) -> usize {
        self.bytes.saturating_sub(self.count * 2 * PARTITION_BYTES * (sources.partitions + 2))
    }
}

impl Add for Replies {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            bytes: self.bytes + other.bytes,
            asked_bytes: self.asked_bytes + other.asked_bytes,
            largest: self.largest.max(other.largest),
            quickest: self.quickest.into_iter().chain(other.quickest).min(),
            took: self.took + other.took,
        }
    }
}

/// What is being fetched from.
#[derive(Clone, Copy, Debug)]
pub struct Sources {
    /// Each has a fetch of its own.
    pub brokers: usize,
    pub partitions: usize,
    /// The larger of each broker's last two replies, summed. What is being unpacked came in those.
    pub recent_bytes: usize,
}

/// What has happened since the gauge was last told.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    pub replies: Replies,
    /// The memory that their records took.
    pub unpacked: usize,
    /// The share of that which was dropped for lack of room.
    pub dropped: usize,
    /// Whether replies had to wait for room.
    pub crowded: bool,
}

impl Add for Traffic {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            replies: self.replies + other.replies,
            unpacked: self.unpacked + other.unpacked,
            dropped: self.dropped + other.dropped,
            crowded: self.crowded || other.crowded,
        }
    }
}

pub struct Gauge {
    /// What the fetches of all brokers together may come to.
    room: f64,
    bytes: f64,
    /// Each with its start. A reply and its records may fall into different periods, so two are read together.
    periods: [(Traffic, Instant); 2],
    brokers: usize,
    /// Since the last reply came.
    burst: Traffic,
    /// Of a single fetch: one partition may compress far better than the rest.
    worst_expansion: f64,
    /// The bytes of records that came, less what was unpacked.
    skipped: isize,
    round_trips: [(Duration, Instant); 2],
}

impl Gauge {
    pub fn new(room: usize, now: Instant) -> Self {
        Self {
            room: room as f64,
            bytes: SMALLEST as f64,
            periods: [(Traffic::default(), now); 2],
            brokers: 1,
            burst: Traffic::default(),
            worst_expansion: 1.0,
            skipped: 0,
            round_trips: [(MAX_ROUND_TRIP, now); 2],
        }
    }

    pub fn bytes(&self, wary: bool) -> usize {
        let room = (self.room / self.brokers as f64).min(4.0 * self.suited());
        let safe = self.bytes.min(room / self.worst_expansion);
        ((if wary { safe.min(WARY) } else { safe }) as usize).max(SMALLEST)
    }

    pub fn round_trip(&self) -> Duration {
        self.round_trips[0].0.min(self.round_trips[1].0)
    }

    /// Whether, since this was last asked, replies were mostly of aborted records, which are never unpacked.
    pub fn take_skipping(&mut self) -> bool {
        mem::take(&mut self.skipped) > 0
    }

    pub fn note(&mut self, traffic: Traffic, sources: Sources, now: Instant) {
        self.brokers = sources.brokers.max(1);
        self.note_expansion(traffic, sources);
        self.skipped += traffic.replies.surely_records(sources) as isize - traffic.unpacked as isize;
        if let Some(quickest) = traffic.replies.quickest {
            if now >= self.round_trips[1].1 + ROUND_TRIP_LIFE {
                self.round_trips = [self.round_trips[1], (MAX_ROUND_TRIP, now)];
            }
            self.round_trips[1].0 = self.round_trips[1].0.min(quickest);
        }
        // A period ends when a reply comes, because the one before it is unpacked by then.
        let (latest, began) = self.periods[1];
        let ripe = now >= began + PERIOD || latest.unpacked as f64 > self.room;
        if traffic.replies.count > 0 && latest.replies.count >= self.brokers && ripe {
            self.resize(sources, now);
            self.periods = [self.periods[1], (Traffic::default(), now)];
        }
        self.periods[1].0 = self.periods[1].0 + traffic;
    }

    /// What a fetch should come to at this distance.
    fn suited(&self) -> f64 {
        NEAR_BYTES.max(self.round_trip().saturating_sub(NEAR).as_secs_f64() * BYTES_PER_SECOND)
    }

    fn note_expansion(&mut self, traffic: Traffic, sources: Sources) {
        self.burst = if traffic.replies.count > 0 { traffic } else { self.burst + traffic };
        let framing = sources.partitions * PARTITION_BYTES;
        // A small one says more about the framing than about its records.
        if self.burst.unpacked > 20 * framing {
            let packed = sources.recent_bytes.max(self.burst.replies.bytes).saturating_sub(framing).max(SMALLEST);
            self.worst_expansion = self.worst_expansion.max(self.burst.unpacked as f64 / packed as f64);
        }
    }

    fn resize(&mut self, sources: Sources, now: Instant) {
        let [(earlier, since), (latest, began)] = self.periods;
        let Traffic { replies, unpacked, dropped, crowded } = earlier + latest;
        // Aborted records come to nothing, and still have to be got through.
        let records = replies.surely_records(sources);
        let (unpacked, packed) = (unpacked.max(2 * records) as f64, replies.asked_bytes.max(records).max(1) as f64);
        self.worst_expansion *= 0.5_f64.powf((now - began).div_duration_f64(EXPANSION_HALF_LIFE));
        self.worst_expansion = self.worst_expansion.max(1.0);

        let round_trip = self.round_trip();
        let span = if crowded || dropped > 0 { (round_trip * 8).max(PERIOD * 2) } else { LONGEST };
        // The more of a fetch is dropped, the less a larger one would bring.
        let kept = (unpacked - dropped as f64).max(0.0);
        let used = kept * (kept / unpacked.max(1.0)).powi(2) * span.div_duration_f64(now - since);
        let wanted = self.suited().min(used.min(self.room) / self.brokers as f64);
        let expansion = (unpacked / packed).max(1.0);
        let tried = (replies.largest as f64).min(self.bytes.max((records / replies.count.max(1)) as f64));
        let carried = replies.bytes as f64 * LONGEST.div_duration_f64(replies.took);
        self.bytes = (wanted / expansion).min(carried).min(GROWTH * tried).max(SMALLEST as f64);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROOM: usize = 40_000_000;

    /// One broker with an endless backlog. Sizes are on the wire, and rates are for each second.
    #[derive(Clone, Copy, Debug)]
    struct World {
        round_trip: f64,
        bandwidth: f64,
        batch: usize,
        expansion: usize,
        /// Of unpacked bytes.
        appetite: f64,
    }

    const NEAR: World = World { round_trip: 0.0003, bandwidth: 1e9, batch: 16_000, expansion: 4, appetite: 1e12 };

    /// Returns the most that one fetch came to, the size of the last, and the final rate on the wire.
    fn run(world: World, gauge: &mut Gauge, now: &mut Instant) -> (usize, usize, f64) {
        let (mut peak, mut last, mut asked) = (0, (0, 0.0), gauge.bytes(false));
        for _ in 0..300 {
            let bytes = (asked / world.batch).max(1) * world.batch;
            let (unpacked, quickest) = (bytes * world.expansion, world.round_trip + bytes as f64 / world.bandwidth);
            let took = quickest.max(unpacked as f64 / world.appetite);
            *now += Duration::from_secs_f64(took);
            let (asked_bytes, crowded) = (bytes.min(asked), took > quickest);
            let quickest = Duration::from_secs_f64(quickest);
            let replies =
                Replies { count: 1, bytes, asked_bytes, largest: bytes, quickest: Some(quickest), took: quickest };
            asked = gauge.bytes(false);
            let sources = Sources { brokers: 1, partitions: 1, recent_bytes: bytes };
            gauge.note(Traffic { replies, unpacked, dropped: 0, crowded }, sources, *now);
            (peak, last) = (peak.max(unpacked), (bytes, bytes as f64 / took));
        }
        (peak, last.0, last.1)
    }

    fn fresh(world: World) -> (usize, usize, f64) {
        let mut now = Instant::now();
        run(world, &mut Gauge::new(ROOM, now), &mut now)
    }

    #[test]
    fn whatever_the_link_and_the_compression_a_fetch_fits_the_room() {
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut between = |low: f64, high: f64| low * (high / low).powf(rng.f64());
            let expansion = between(2.0, 20_000.0) as usize;
            let world = World {
                round_trip: between(0.0002, 0.4),
                bandwidth: between(1e5, 1e9),
                batch: (between(1e3, 4e6) as usize / expansion).max(70),
                expansion,
                appetite: between(1e4, 1e10),
            };
            assert!(fresh(world).0 <= ROOM, "seed {seed}: {world:?}");
        }
    }

    #[test]
    fn fetches_are_small_near_by_large_far_away_and_one_batch_for_a_slow_pipeline() {
        assert_eq!(fresh(NEAR).1, 992_000);
        assert_eq!(fresh(World { round_trip: 0.2, ..NEAR }).1, 10_000_000);
        assert_eq!(fresh(World { appetite: 1e5, ..NEAR }).1, 16_000);
    }

    #[test]
    fn a_narrow_link_is_kept_full_and_no_fetch_takes_long() {
        let (_, bytes, rate) = fresh(World { round_trip: 0.2, bandwidth: 1e5, ..NEAR });
        assert!(bytes <= 400_000 && rate > 9e4, "{bytes} {rate}");
    }

    #[test]
    fn a_link_that_becomes_far_is_noticed() {
        let mut now = Instant::now();
        let mut gauge = Gauge::new(ROOM, now);
        run(NEAR, &mut gauge, &mut now);
        assert_eq!(run(World { round_trip: 0.2, ..NEAR }, &mut gauge, &mut now).1, 10_000_000);
    }
}
