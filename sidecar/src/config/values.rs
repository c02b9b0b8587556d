//! Values that are written as text with a unit, or in more than one shape.

use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;
use toml::Value;

use crate::offsets::start::FirstStart;
use crate::times;

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub struct Span(pub Duration);

impl TryFrom<Value> for Span {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let span = value.as_str().and_then(times::duration).filter(|span| *span <= Duration::from_hours(24));
        span.map(Self).ok_or_else(|| format!("{value} is not a duration of up to a day, such as \"250ms\" or \"10s\""))
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub struct Size(pub usize);

impl TryFrom<Value> for Size {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let with_unit = value.as_str().map(str::trim).filter(|text| text.ends_with(char::is_alphabetic));
        let bytes = with_unit.and_then(|text| text.parse::<ByteSize>().ok()).and_then(|size| size.0.try_into().ok());
        let size = bytes.filter(|&bytes| bytes > 0).map(Self);
        size.ok_or_else(|| format!("{value} is not a size with a unit, such as \"512KiB\" or \"256MiB\""))
    }
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "Value")]
pub struct Start(pub FirstStart);

impl TryFrom<Value> for Start {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let text = match &value {
            Value::Datetime(time) => time.to_string(),
            other => other.as_str().unwrap_or_default().to_owned(),
        };
        Ok(Self(match text.as_str() {
            "earliest" => FirstStart::Earliest,
            "latest" => FirstStart::Latest,
            "committed" => FirstStart::Committed,
            time => FirstStart::Time(times::instant(time).ok_or_else(|| {
                format!(
                    "{value} is not \"earliest\", \"latest\", \"committed\" or a time such as \"2026-05-01T08:00:00Z\""
                )
            })?),
        }))
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub struct PerSecond(pub f64);

impl TryFrom<Value> for PerSecond {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let number = value.as_float().or(value.as_integer().map(|number| number as f64));
        let rate = number.filter(|rate| (1e-3..=1e9).contains(rate)).map(Self);
        rate.ok_or_else(|| format!("{value} is not a number of records a second, from 0.001 to a billion"))
    }
}

/// How many records the breaker looks back over, if there is one.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub struct Window(pub Option<usize>);

impl TryFrom<Value> for Window {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::Boolean(false) => Ok(Self(None)),
            Value::Integer(records @ 1..=1_000_000) => Ok(Self(Some(records as usize))),
            _ => Err(format!("{value} is not a number of records from 1 to a million, or false")),
        }
    }
}

/// A topic's name, or whether to use the usual one.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a topic's name, or false")]
pub enum ControlTopic {
    Usual(bool),
    Named(String),
}

/// A list, or one string with commas.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub struct List(pub Vec<String>);

impl List {
    pub fn split<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        let items = texts.into_iter().flat_map(|text| text.split(',')).map(str::trim);
        Self(items.filter(|item| !item.is_empty()).map(String::from).collect())
    }
}

impl TryFrom<Value> for List {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let items = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
        let texts: Option<Vec<&str>> = items.iter().map(Value::as_str).collect();
        texts.map(Self::split).ok_or("expected a string or a list of strings")
    }
}
