//! Drives the built binary against a real Apache Kafka, and judges it by what the broker holds.
//! Run with `scripts/test`, which fetches Kafka and builds the plugins first.

mod api;
mod clients;
mod crashes;
mod delivery;
mod flow;
mod group;
mod inspection;
mod layers;
mod letters;
mod network;
mod outages;
mod pauses;
mod plugins;
mod rebalances;
mod recovery;
mod reloads;
mod resets;
mod shadows;
mod stalls;
mod starts;
mod startup;
mod stopping;
mod support;
mod transactions;
