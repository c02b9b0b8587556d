use serde::Serialize;

use crate::packed::{Column, NO_INDEX, Records};
use crate::{Record, Result, State};

/// A key, a value or a header's value: text, bytes, or `None` for null.
pub trait Field {
    fn bytes(&self) -> Option<&[u8]>;
}

impl<T: AsRef<[u8]> + ?Sized> Field for &T {
    fn bytes(&self) -> Option<&[u8]> {
        Some((*self).as_ref())
    }
}

impl Field for String {
    fn bytes(&self) -> Option<&[u8]> {
        Some(self.as_bytes())
    }
}

impl Field for Vec<u8> {
    fn bytes(&self) -> Option<&[u8]> {
        Some(self)
    }
}

impl Field for Option<&[u8]> {
    #[inline]
    fn bytes(&self) -> Option<&[u8]> {
        *self
    }
}

/// Collects what a call emits. None of it reaches the sink unless the call returns.
#[derive(Debug)]
pub struct Output {
    pub(crate) records: Records,
    pub(crate) sources: Column<u32>,
    pub(crate) targets: Column<u32>,
    pub(crate) target_names: Vec<String>,
    pub(crate) rejections: Vec<(u32, String)>,
    pub(crate) state: State,
    /// The input that is being handled.
    pub(crate) source: u32,
}

impl Output {
    pub(crate) fn new() -> Self {
        Self {
            records: Records::default(),
            sources: Column::default(),
            targets: Column::default(),
            target_names: Vec::new(),
            rejections: Vec::new(),
            state: State::default(),
            source: NO_INDEX,
        }
    }

    /// Emits a record with no headers to the sink's default target.
    pub fn emit(&mut self, key: impl Field, value: impl Field) -> Emitted<'_> {
        self.records.push(key.bytes(), value.bytes());
        self.emitted()
    }

    /// Emits a record whose value is `value` as JSON.
    pub fn emit_json(&mut self, key: impl Field, value: &impl Serialize) -> Result<Emitted<'_>> {
        self.records.push_with(key.bytes(), |data| serde_json::to_writer(data, value))?;
        Ok(self.emitted())
    }

    /// Emits an input's key, value and headers unchanged.
    pub fn forward(&mut self, record: Record<'_>) -> Emitted<'_> {
        self.records.push_from(&record.batch.records, record.index);
        self.emitted()
    }

    /// The partition's state. The plugin must set [`Plugin::STATE`](crate::Plugin::STATE).
    pub fn state(&mut self) -> &mut State {
        &mut self.state
    }

    pub(crate) fn truncate(&mut self, count: usize) {
        self.records.truncate(count);
        self.sources.truncate(count);
        self.targets.truncate(count);
    }

    #[inline]
    fn emitted(&mut self) -> Emitted<'_> {
        self.sources.push(self.source);
        self.targets.push(NO_INDEX);
        Emitted(self)
    }
}

/// The record that was just emitted.
pub struct Emitted<'a>(&'a mut Output);

impl Emitted<'_> {
    /// Appends a header.
    pub fn header(self, name: impl AsRef<[u8]>, value: impl Field) -> Self {
        self.0.records.push_header(name.as_ref(), value.bytes());
        self
    }

    /// Sends it to a target that the pipeline's configuration names.
    pub fn to(self, target: &str) -> Self {
        let names = &mut self.0.target_names;
        let index = names.iter().position(|name| name == target).unwrap_or_else(|| {
            names.push(target.to_owned());
            names.len() - 1
        });
        self.0.targets.replace_last(index as u32);
        self
    }
}
