//! `pillion demo`: the sidecar and the example filter, on librdkafka's mock cluster.

use std::io::{self, IsTerminal};
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use super::{list, print};
use crate::admin::service;
use crate::app::Sidecar;
use crate::config::{Config, PluginSource};
use crate::pipeline::Handle;
use crate::steer::request::Scope;
use crate::{kafka, threads};

const FILTER: &[u8] = include_bytes!("../../../plugins/filter/filter.wasm");
const ORDERS_PER_STEP: u64 = 100;
const STEP: Duration = Duration::from_millis(100);
const STEPS_PER_SUMMARY: usize = 10;

/// The mock cluster drops offsets that are sent in a transaction, cannot create topics, and its classic groups are slow to form.
const CONFIG: &str = r#"
[kafka]
brokers = "${BROKERS}"
properties = { "group.protocol" = "consumer" }

[[pipeline]]
group = "paid-orders"
topics = ["orders"]
control_topic = false
plugin = { path = "filter.wasm" }
sink = { type = "kafka", topic = "paid", guarantee = "at-least-once" }
"#;

pub async fn run() -> Result<()> {
    let brokers = kafka::start_mock_broker(&[("orders", 3), ("paid", 1)])?;
    let folder = tempfile::tempdir()?;
    let mut config = Config::parse(CONFIG, folder.path(), &|_| Some(brokers.clone())).map_err(anyhow::Error::msg)?;
    for plugin in config.pipelines.iter_mut().filter_map(|pipeline| pipeline.plugin.as_mut()) {
        plugin.source = PluginSource::Embedded(FILTER);
    }
    let (listen, shop) = (config.listen, Shop::new(&brokers)?);
    let sidecar = Sidecar::start(config).await?;
    let program = std::env::args().next().unwrap_or_else(|| "pillion".into());
    print(format!(
        "Orders flow from the topic `orders`, through a WebAssembly filter, to the topic `paid`.\n\
         The broker is an embedded stand-in on {brokers}, and the API is on {listen}.\n\n\
         In another terminal, try:   {program} offsets list\n\
         To replay some orders:      {program} offsets reset --all-topics --shift-by -500 --execute\n\
         The plugin is:              plugins/filter/src/lib.rs\n\
         On your own Kafka:          {program} run --brokers HOST:9092 --group try --topic NAME\n\n\
         Press Ctrl-C to stop.\n\n"
    ))?;
    let pipelines = sidecar.pipelines();
    threads::spawn("shop", move || shop.run(&pipelines));
    sidecar.run().await
}

/// Writes orders and reads what comes out, as the apps on either side of a sidecar would.
struct Shop {
    producer: BaseProducer,
    consumer: BaseConsumer,
    ordered: u64,
    paid: u64,
    last_paid: String,
}

impl Shop {
    fn new(brokers: &str) -> Result<Self> {
        let mut config = ClientConfig::new();
        let producer = config.set("bootstrap.servers", brokers).create()?;
        let consumer: BaseConsumer = config.set("group.id", "shop").set("fetch.wait.max.ms", "50").create()?;
        let mut output = TopicPartitionList::new();
        output.add_partition_offset("paid", 0, Offset::Beginning)?;
        consumer.assign(&output)?;
        Ok(Self { producer, consumer, ordered: 0, paid: 0, last_paid: "-".into() })
    }

    fn run(mut self, pipelines: &Arc<[Handle]>) {
        let (started, mut drawn_lines) = (Instant::now(), 0);
        loop {
            (0..STEPS_PER_SUMMARY).for_each(|_| self.step());
            let (seconds, Self { ordered, paid, last_paid, .. }) = (started.elapsed().as_secs(), &self);
            let mut summary = format!("{seconds} s: {ordered} orders in, {paid} paid out, the latest {last_paid}\n");
            if io::stdout().is_terminal() {
                summary += &format!("\n{}", list::render(&service::list(pipelines, &Scope::default()).partitions));
                // Up over the last summary, and clear from there.
                let erase =
                    format!("{}\x1b[J", "\x1b[A".repeat(mem::replace(&mut drawn_lines, summary.lines().count())));
                summary.insert_str(0, &erase);
            }
            let _ = print(&summary);
        }
    }

    fn step(&mut self) {
        for _ in 0..ORDERS_PER_STEP {
            let status = ["new", "paid", "shipped", "cancelled"][fastrand::usize(..4)];
            let (id, units, cents) = (self.ordered + 1, fastrand::u32(1..500), fastrand::u32(..100));
            let order = format!(r#"{{"id":{id},"status":"{status}","amount":{units}.{cents:02},"currency":"EUR"}}"#);
            let customer = format!("customer-{}", fastrand::u32(..1000));
            self.ordered +=
                u64::from(self.producer.send(BaseRecord::to("orders").key(&customer).payload(&order)).is_ok());
        }
        // Serves delivery reports, and takes the whole step doing so.
        self.producer.poll(STEP);
        while let Some(Ok(message)) = self.consumer.poll(Duration::ZERO) {
            self.paid += 1;
            self.last_paid = String::from_utf8_lossy(message.payload().unwrap_or_default()).into_owned();
        }
    }
}
