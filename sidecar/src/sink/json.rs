//! How a record's bytes are shown in JSON.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::ser::{Serialize, SerializeMap, Serializer};

pub struct HeaderList<I>(pub I);

impl<'a, I: Clone + Iterator<Item = (&'a [u8], Option<&'a [u8]>)>> Serialize for HeaderList<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone().map(|(name, value)| Header(name, value)))
    }
}

struct Header<'a>(&'a [u8], Option<&'a [u8]>);

impl Serialize for Header<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        bytes_entry(&mut map, "key", Some(self.0))?;
        bytes_entry(&mut map, "value", self.1)?;
        map.end()
    }
}

/// Text or null goes under `name`, and other bytes under `name_base64`.
pub fn bytes_entry<M: SerializeMap>(map: &mut M, name: &str, bytes: Option<&[u8]>) -> Result<(), M::Error> {
    match bytes.map(str::from_utf8).transpose() {
        Ok(text) => map.serialize_entry(name, &text),
        Err(_) => map.serialize_entry(&format!("{name}_base64"), &BASE64_STANDARD.encode(bytes.unwrap_or_default())),
    }
}
