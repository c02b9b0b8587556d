//! Reads JSON Lines: records as the stdout sink prints them, and bare values.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::logging::one_line;

const RECORD_FIELDS: &[&str] =
    &["topic", "partition", "offset", "timestamp", "target", "key", "key_base64", "value", "value_base64", "headers"];
/// What a trial prints in place of an output.
pub const OUTCOMES: [&str; 2] = ["rejected", "retry"];
const OUTCOME_FIELDS: &[&str] = &["topic", "partition", "offset", "rejected", "retry", "after_ms"];

pub type Header = (Vec<u8>, Option<Vec<u8>>);

/// The fields of a JSON object, not yet parsed.
#[derive(Default)]
pub struct Fields<'a>(BTreeMap<String, &'a RawValue>);

pub struct Line<'a> {
    pub number: usize,
    pub text: &'a str,
    /// Empty unless it is an object.
    pub fields: Fields<'a>,
}

/// The lines that are not blank. Unless they are to be `json`, none has fields. An error begins with its number.
pub fn lines(file: &[u8], json: bool) -> impl Iterator<Item = Result<Line<'_>, String>> {
    let file = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file);
    let lines = (1..).zip(file.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii));
    lines.filter(|(_, bytes)| !bytes.is_empty()).map(move |(number, bytes)| {
        let text =
            str::from_utf8(bytes).map_err(|_| format!("line {number}: it is not UTF-8; save the file as UTF-8"))?;
        let fields = if !json {
            Ok(Fields::default())
        } else if text.starts_with('{') {
            serde_json::from_str(text).map(Fields)
        } else {
            serde_json::from_str::<&RawValue>(text).map(|_| Fields::default())
        };
        let fields = fields.map_err(|error| {
            format!("line {number}, column {}: {}; each line must be one JSON value", error.column(), unplaced(&error))
        })?;
        Ok(Line { number, text, fields })
    })
}

/// serde's position is within the line or the field, not the file.
fn unplaced(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message.rsplit_once(" at line ").map_or(&*message, |(what, _)| what).to_owned()
}

impl<'a> Fields<'a> {
    /// Whether it has a value, and no field that a record has not. A number as the value makes it a measurement.
    pub fn is_record(&self) -> bool {
        let value = self.raw("value").is_some_and(|value| value.starts_with(['"', '{', '[', 'n']));
        (value || self.has("value_base64")) && self.has_only(RECORD_FIELDS)
    }

    /// Whether it has some of a record's fields, and no others.
    pub fn is_part_of_record(&self) -> bool {
        !self.0.is_empty() && self.has_only(RECORD_FIELDS)
    }

    /// What keeps it from being a record, where it may have been meant as one.
    pub fn near_miss(&self) -> Option<String> {
        let has_value = self.has("value") || self.has("value_base64");
        match self.0.keys().find(|name| !RECORD_FIELDS.contains(&name.as_str())) {
            Some(name) => (has_value || self.has("key")).then(|| format!("a record has no field `{}`", one_line(name))),
            None if has_value => Some("a record's `value` is no number or boolean, so put it in quotes".into()),
            None => (self.has("key") || self.has("headers")).then(|| "a record needs a `value`, or null".into()),
        }
    }

    pub fn is_outcome(&self) -> bool {
        OUTCOMES.iter().any(|name| self.raw(name).is_some_and(|why| why.starts_with('"')))
            && self.has_only(OUTCOME_FIELDS)
    }

    pub fn is_tick(&self) -> bool {
        self.0.len() == 1 && self.has("tick")
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn raw(&self, name: &str) -> Option<&'a str> {
        self.0.get(name).map(|raw| raw.get())
    }

    /// `None` if it is absent or null.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, String> {
        serde_json::from_str(self.raw(name).unwrap_or("null"))
            .map_err(|error| format!("`{name}`: {}", unplaced(&error)))
    }

    /// A string's text, other JSON as it is written, or what `name_base64` encodes.
    pub fn bytes(&self, name: &str) -> Result<Option<Vec<u8>>, String> {
        let encoded = format!("{name}_base64");
        match (self.raw(name), self.get::<String>(&encoded)?) {
            (None | Some("null"), None) => Ok(None),
            (None | Some("null"), Some(text)) => {
                BASE64_STANDARD.decode(text).map(Some).map_err(|error| format!("`{encoded}` is not Base64: {error}"))
            }
            (Some(_), Some(_)) => Err(format!("it has both `{name}` and `{encoded}`")),
            (Some(json), None) if json.starts_with('"') => Ok(self.get::<String>(name)?.map(String::into_bytes)),
            (Some(json), None) => Ok(Some(json.into())),
        }
    }

    pub fn headers(&self) -> Result<Vec<Header>, String> {
        let form = || r#"`headers` must be a list such as [{"key": "name", "value": "text"}]"#.to_owned();
        let list: Option<Vec<_>> = serde_json::from_str(self.raw("headers").unwrap_or("null")).map_err(|_| form())?;
        let headers = list.into_iter().flatten().map(Fields);
        headers
            .map(|header| {
                Ok((
                    header.bytes("key")?.filter(|_| header.has_only(RECORD_FIELDS)).ok_or_else(form)?,
                    header.bytes("value")?,
                ))
            })
            .collect()
    }

    fn has_only(&self, names: &[&str]) -> bool {
        self.0.keys().all(|name| names.contains(&name.as_str()))
    }
}
