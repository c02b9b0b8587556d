//! Spoils stored or typed input.

use fastrand::Rng;

const EXTREME_NUMBERS: [&str; 14] = [
    "0",
    "-1",
    "-0",
    "1e999",
    "0.5",
    "null",
    "2147483647",
    "-2147483648",
    "4294967296",
    "9223372036854775807",
    "-9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
    "340282366920938463463374607431768211456",
];

/// Cut, flipped, spliced or given extreme numbers, once or more.
pub fn apply(rng: &mut Rng, intact: &[u8]) -> Vec<u8> {
    let mut bytes = intact.to_vec();
    for _ in 0..rng.usize(1..=3) {
        let Some(at) = rng.choice(0..bytes.len()) else { break };
        match rng.u8(..10) {
            0 => bytes.truncate(at),
            1 => bytes[at] ^= 1 << rng.u8(..8),
            2 => bytes[at] = rng.u8(..),
            3 => {
                let (from, until) = (rng.usize(..intact.len()), rng.usize(at..=bytes.len()));
                bytes.splice(at..until, intact[from..rng.usize(from..=intact.len())].iter().copied());
            }
            // Most often, because this is the damage that still parses.
            _ => replace_number(rng, &mut bytes),
        }
    }
    bytes
}

pub fn text(rng: &mut Rng, intact: &str) -> String {
    String::from_utf8_lossy(&apply(rng, intact.as_bytes())).into_owned()
}

fn replace_number(rng: &mut Rng, bytes: &mut Vec<u8>) {
    let is_digit = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_digit);
    let starts = Vec::from_iter((0..bytes.len()).filter(|&at| is_digit(at) && !is_digit(at.wrapping_sub(1))));
    let Some(start) = rng.choice(starts) else { return };
    let end = (start..).find(|&at| !is_digit(at)).unwrap();
    bytes.splice(start..end, rng.choice(EXTREME_NUMBERS).unwrap().bytes());
}
