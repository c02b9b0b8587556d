//! The pure core in a seeded world whose replicas crash, freeze and lose their volumes.
//!
//! The machine, the start table, the commit queue and the tags are the real ones. [`replica`] and [`sink`] stand in
//! for the threads around them, [`cluster`] and [`group`] for Kafka, and [`operator`] for the people. [`model`] judges
//! what can be seen from outside.

mod cluster;
mod dice;
mod group;
mod model;
mod operator;
mod replica;
mod sink;
mod tests;
mod world;

const PARTITIONS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum SinkKind {
    /// Outputs and the group's offsets share a Kafka transaction.
    Transactional,
    AtLeastOnce,
    /// Outputs and the sink's own row are written together, by compare-and-set.
    OwnRow,
}
