//! Compares what a trial printed with what was expected. An expected line names only the fields that matter.

use serde_json::Value;

use super::line::{self, Fields, Line, OUTCOMES};
use crate::logging::one_line;

const PLAIN_FIELDS: [&str; 6] = ["topic", "partition", "offset", "timestamp", "target", "after_ms"];

pub struct Expected<'a>(Vec<Line<'a>>);

impl<'a> Expected<'a> {
    /// The error names the line.
    pub fn read(file: &'a [u8]) -> Result<Self, String> {
        let lines = line::lines(file, true).collect::<Result<Vec<_>, _>>()?;
        for Line { number, fields, .. } in lines.iter().filter(|line| line.fields.is_record()) {
            let readable = fields.bytes("key").and(fields.bytes("value")).and(fields.headers());
            readable.map_err(|problem| format!("line {number}: {problem}"))?;
        }
        Ok(Self(lines))
    }

    /// Describes the first difference. Later ones often only follow from it.
    pub fn check(&self, printed: &[u8]) -> Result<(), String> {
        let mut printed = line::lines(printed, true);
        for Line { number, text, fields } in &self.0 {
            let actual = printed.next().transpose()?;
            if !actual.as_ref().is_some_and(|actual| matches(text, fields, &actual.fields)) {
                let actual = actual.map_or("nothing more".into(), |actual| one_line(actual.text));
                return Err(format!("line {number} differs\n  expected: {}\n  got:      {actual}", one_line(text)));
            }
        }
        match printed.next().transpose()? {
            Some(extra) => Err(format!("it ends, but there is more\n  got: {}", one_line(extra.text))),
            None => Ok(()),
        }
    }
}

fn matches(text: &str, expected: &Fields<'_>, actual: &Fields<'_>) -> bool {
    if expected.is_outcome() {
        let explains = |name: &str| {
            let [part, whole] = [expected, actual].map(|fields| fields.get::<String>(name).ok().flatten());
            part.is_none_or(|part| whole.is_some_and(|whole| whole.contains(&part)))
        };
        return OUTCOMES.into_iter().all(explains) && has_place(expected, actual);
    }
    if !expected.is_record() && holds_json(actual, "value", text) {
        return true;
    }
    let same_bytes = |name: &str| match expected.raw(name) {
        None if !expected.has(&format!("{name}_base64")) => true,
        Some(json) if json.starts_with(['{', '[']) => holds_json(actual, name, json),
        _ => expected.bytes(name) == actual.bytes(name),
    };
    let same_headers = !expected.has("headers") || expected.headers() == actual.headers();
    expected.is_part_of_record()
        && actual.is_record()
        && has_place(expected, actual)
        && same_bytes("key")
        && same_bytes("value")
        && same_headers
}

fn has_place(expected: &Fields<'_>, actual: &Fields<'_>) -> bool {
    PLAIN_FIELDS.into_iter().all(|name| !expected.has(name) || expected.get::<Value>(name) == actual.get(name))
}

fn holds_json(fields: &Fields<'_>, name: &str, json: &str) -> bool {
    let held = fields.bytes(name).ok().flatten().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    held.zip(serde_json::from_str(json).ok()).is_some_and(|(held, wanted)| same(&held, &wanted))
}

/// Languages differ in the order of keys, and in writing 5 or 5.0.
fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| same(a, b)))
        }
        _ => a == b,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_fields_that_are_named_must_match() {
        let output = r#"{"topic":"t","partition":0,"offset":3,"timestamp":null,"key":null,"value":"{\"a\":5.0,\"b\":[9007199254740993]}","headers":[{"key":"h","value":null}]}"#;
        let rejection = r#"{"topic":"t","partition":0,"offset":3,"rejected":"it is too late"}"#;
        for (printed, expected, passes) in [
            (output, r#"{"b": [9007199254740993], "a": 5}"#, true),
            (output, r#"{"b": [9007199254740992], "a": 5}"#, false),
            (output, r#"{"a": 5}"#, false),
            (output, r#"{"value": "{\"a\":5,\"b\":[9007199254740993]}"}"#, false),
            (output, r#"{"value": {"a":5,"b":[9007199254740993]}, "offset": 3, "target": null, "key": null}"#, true),
            (output, r#"{"value": {"a":5,"b":[9007199254740993]}, "key": ""}"#, false),
            (output, r#"{"value": {"a":5,"b":[9007199254740993]}, "target": "audit"}"#, false),
            (output, r#"{"value": {"a":5,"b":[9007199254740993]}, "headers": [{"key": "h", "value": ""}]}"#, false),
            (output, r#"{"rejected": ""}"#, false),
            (output, r#"{"offset": 3, "key": null}"#, true),
            (output, r#"{"offset": 4}"#, false),
            (output, "{}", false),
            (output, "", false),
            (rejection, r#"{"offset": 3}"#, false),
            (rejection, r#"{"rejected": "", "key": "k"}"#, false),
            (rejection, r#"{"rejected": "too late", "offset": 3}"#, true),
            (rejection, r#"{"rejected": "too late", "offset": 4}"#, false),
            (rejection, r#"{"retry": "too late"}"#, false),
            (rejection, r#"{"value": null}"#, false),
            ("", "5", false),
            ("", "", true),
        ] {
            let outcome = Expected::read(expected.as_bytes()).unwrap().check(printed.as_bytes());
            assert_eq!(outcome.is_ok(), passes, "{expected} against {printed}");
        }
    }
}
