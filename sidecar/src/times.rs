//! Times as people type and read them.

use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp, ZonedDateTime, civil};

/// Milliseconds since 1970. A time without a zone is UTC, as in Kafka's own tools.
pub fn instant(text: &str) -> Option<i64> {
    let text = text.trim().replace(" UTC", "Z").replace(" Z", "Z").replace(" +", "+").replace(" -", "-");
    let in_utc = || TimeZone::UTC.to_timestamp(text.parse::<civil::DateTime>().ok()?).ok();
    let timestamp = match text.parse::<i64>() {
        Ok(seconds) if text.len() == 10 => Timestamp::from_second(seconds).ok(),
        Ok(millis) if text.len() == 13 => Timestamp::from_millisecond(millis).ok(),
        // The other parsers would pass over a zone's name.
        _ if text.ends_with(']') => text.parse::<ZonedDateTime>().ok().map(|zoned| zoned.timestamp()),
        _ => text.parse().ok().or_else(in_utc),
    };
    timestamp.map(Timestamp::as_millisecond)
}

/// Such as "2h", "1d 12h" or "PT2H". A day has 24 hours.
pub fn duration(text: &str) -> Option<Duration> {
    text.trim().parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
}

pub fn show(millis: i64) -> String {
    Timestamp::from_millisecond(millis).map_or(format!("{millis} ms after 1970"), |time| format!("{time:.3}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::seeded::{assert_reached, damage, each_seed, random};

    #[test]
    fn one_instant_in_many_spellings() {
        for text in [
            "2026-05-01T08:00:00.000",
            "2026-05-01T08:00:00",
            "2026-05-01 08:00",
            " 2026-05-01t08:00:00z ",
            "2026-05-01 08:00:00 UTC",
            "2026-05-01T10:00:00.000+02:00",
            "2026-05-01 10:00:00 +0200",
            "2026-05-01 03:00:00 -05",
            "2026-05-01 08:00:00,000",
            "2026-05-01T10:00[+02:00]",
            "1777622400",
            "1777622400000",
        ] {
            assert_eq!(instant(text).map(show).as_deref(), Some("2026-05-01T08:00:00.000Z"), "{text}");
        }
        assert_eq!(instant("2026-05-01").map(show).unwrap(), "2026-05-01T00:00:00.000Z");
    }

    #[test]
    fn what_could_mean_several_instants_is_refused() {
        for text in ["01/05/2026", "08:00", "2026-05-01 08:00 CET", "2026-05-01 08:00[Nowhere]", "2026-02-30", "5"] {
            assert_eq!(instant(text), None, "{text}");
        }
    }

    #[test]
    fn durations_are_friendly_or_iso() {
        for (text, seconds) in [("2h", 7200), ("PT2H", 7200), ("pt2h", 7200), ("P1DT1M", 86_460), ("1d 1m", 86_460)] {
            assert_eq!(duration(text), Some(Duration::from_secs(seconds)), "{text}");
        }
        for text in ["2", "-2h", "P1M", "soon"] {
            assert_eq!(duration(text), None, "{text}");
        }
    }

    #[test]
    fn any_time_that_is_shown_or_duration_that_is_spelled_reads_back() {
        each_seed(1000, |rng| {
            let millis = rng.i64(Timestamp::MIN.as_millisecond()..=Timestamp::MAX.as_millisecond());
            assert_eq!(instant(&show(millis)), Some(millis));
            let [days, hours, seconds] = [(); 3].map(|()| rng.u64(..100_000));
            let expected = Some(Duration::from_secs((days * 24 + hours) * 3600 + seconds));
            assert_eq!(duration(&format!("{days}d {hours}h {seconds}s")), expected);
            assert_eq!(duration(&format!("P{days}DT{hours}H{seconds}S")), expected);
        });
    }

    #[test]
    fn damaged_text_is_refused_or_means_a_time_that_can_be_shown() {
        let (mut instants, mut durations) = (0, 0);
        each_seed(6000, |rng| {
            let shown = show(random::millis(rng));
            let spellings =
                [&shown, "9999-12-30 22:00 -05", "2026-05-01T10:00[+02:00]", "1777622400", "1d 2h 3ms", "P1DT2.5S"];
            let intact = rng.choice(spellings).unwrap();
            let text = damage::text(rng, intact);
            if let Some(millis) = instant(&text) {
                assert_eq!(instant(&show(millis)), Some(millis), "{text}");
                instants += 1;
            }
            if let Some(span) = duration(&text) {
                assert!(i64::try_from(span.as_millis()).is_ok(), "{text}");
                durations += 1;
            }
        });
        assert_reached("a damaged instant that is read", instants);
        assert_reached("a damaged duration that is read", durations);
        assert_eq!(show(i64::MIN), "-9223372036854775808 ms after 1970");
    }
}
