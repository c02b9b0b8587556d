//! Prints each output as one line of JSON.

use std::io::{self, Write};

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::Unit;
use super::json::{HeaderList, bytes_entry};
use crate::record::{Outputs, Partition};

/// Whole lines are written this many bytes at a time.
const CHUNK_BYTES: usize = 64 << 10;

pub fn print(unit: &Unit) -> Result<(), String> {
    let written = write_lines(&unit.lease.partition, &unit.outputs, &mut io::stdout().lock());
    written.map_err(|error| format!("cannot write to standard output: {error}"))
}

fn write_lines(partition: &Partition, outputs: &Outputs, out: &mut impl Write) -> io::Result<()> {
    let mut lines = Vec::new();
    for index in 0..outputs.routes.len() {
        write_line(partition, outputs, index, &mut lines);
        if lines.len() >= CHUNK_BYTES {
            out.write_all(&lines)?;
            lines.clear();
        }
    }
    out.write_all(&lines)?;
    out.flush()
}

pub fn write_line(partition: &Partition, outputs: &Outputs, index: usize, lines: &mut Vec<u8>) {
    serde_json::to_writer(&mut *lines, &Line { partition, outputs, index }).expect("it holds only numbers and text");
    lines.push(b'\n');
}

struct Line<'a> {
    partition: &'a Partition,
    outputs: &'a Outputs,
    index: usize,
}

impl Serialize for Line<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (records, route) = (&self.outputs.records, &self.outputs.routes[self.index]);
        let mut map = serializer.serialize_map(None)?;
        let partition = self.outputs.origins.get(self.index).unwrap_or(self.partition);
        map.serialize_entry("topic", &*partition.topic)?;
        map.serialize_entry("partition", &partition.index)?;
        map.serialize_entry("offset", &route.offset)?;
        map.serialize_entry("timestamp", &Some(route.timestamp).filter(|&millis| millis >= 0))?;
        if let Some(target) = self.outputs.target_name(route) {
            map.serialize_entry("target", target)?;
        }
        bytes_entry(&mut map, "key", records.key(self.index))?;
        bytes_entry(&mut map, "value", records.value(self.index))?;
        map.serialize_entry("headers", &HeaderList(records.headers(self.index)))?;
        map.end()
    }
}
