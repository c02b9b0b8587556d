//! The pipelines that every replica runs. For another sink, implement [`Pipeline`] and add it to [`all`].

use std::time::Duration;

use crate::support::{Broker, Load, Setup};

/// Light enough that a debug build catches up between faults, and that most moments have work in flight.
const PAUSE: Duration = Duration::from_millis(40);

/// A pipeline with its own load.
pub trait Pipeline {
    fn setup(&self) -> Setup;

    /// Returns once records that are not written yet have gone through, on every partition.
    fn wait_for_progress(&self);

    /// Ends the load, and panics unless the sink holds what its guarantee promises. Returns a line for the summary.
    fn audit(self: Box<Self>) -> String;
}

pub fn all(kafka: &Broker) -> Vec<Box<dyn Pipeline + '_>> {
    let to_kafka = |exactly_once| Box::new(ToKafka { load: Load::paced(kafka, &kafka.address, PAUSE), exactly_once });
    vec![to_kafka(true), to_kafka(false)]
}

struct ToKafka<'a> {
    load: Load<'a>,
    exactly_once: bool,
}

impl Pipeline for ToKafka<'_> {
    fn setup(&self) -> Setup {
        let setup = self.load.setup.clone();
        if self.exactly_once { setup } else { setup.at_least_once() }
    }

    fn wait_for_progress(&self) {
        self.load.wait_for_progress();
    }

    fn audit(self: Box<Self>) -> String {
        let (records, repeats) = self.load.audit(!self.exactly_once);
        let guarantee = if self.exactly_once { "exactly-once" } else { "at-least-once" };
        format!("Kafka sink, {guarantee}: {records} records in order, none missing, {repeats} repeats")
    }
}
