use crate::config::{SinkConfig, Topics};
use crate::logging::one_line;
use crate::record::Outputs;

/// What a sink is sure to refuse. Workers check it, so that the record at fault can be named.
#[derive(Clone, Debug)]
pub enum Rules {
    Anything,
    Kafka { topics: Topics, max_record_bytes: usize },
}

impl Rules {
    pub fn of(sink: &SinkConfig, max_record_bytes: usize) -> Self {
        match sink {
            SinkConfig::Kafka { topics, .. } => Self::Kafka { topics: topics.clone(), max_record_bytes },
            SinkConfig::Stdout | SinkConfig::None => Self::Anything,
        }
    }

    pub fn check(&self, outputs: &Outputs) -> Result<(), String> {
        let Self::Kafka { topics, max_record_bytes } = self else { return Ok(()) };
        if let Some(unknown) = outputs.target_names.iter().enumerate().find_map(|(index, name)| {
            let used = || outputs.routes.iter().any(|route| route.target == Some(index as u32));
            (!topics.targets.contains_key(name) && used()).then(|| one_line(name))
        }) {
            return Err(format!("an output names the target `{unknown}`, which [pipeline.sink.targets] does not have"));
        }
        if topics.default.is_none() && outputs.routes.iter().any(|route| route.target.is_none()) {
            return Err("an output names no target, and the sink has no `topic` of its own".into());
        }
        let largest = (0..outputs.records.len()).map(|index| outputs.records.size_of(index)).max().unwrap_or(0);
        if largest > *max_record_bytes {
            return Err(format!(
                "an output of {largest} bytes does not fit `message.max.bytes` or `queue.buffering.max.kbytes`, which allow {max_record_bytes}"
            ));
        }
        Ok(())
    }
}
