//! librdkafka's mock cluster, for the demo.

use rdkafka::producer::{BaseProducer, Producer};
use rdkafka::{ClientConfig, bindings as sys};

use super::Result;

const BROKER_ID: i32 = 1;

/// Starts a broker with these topics and partition counts, and returns its address. It runs until the process ends.
pub fn start_mock_broker(topics: &[(&str, i32)]) -> Result<String> {
    let owner: &BaseProducer = Box::leak(Box::new(ClientConfig::new().set("test.mock.num.brokers", "1").create()?));
    let cluster = owner.client().mock_cluster().expect("the client was configured to have one");
    // SAFETY: the client is never dropped, and has a mock cluster. Admin requests wait for a controller.
    unsafe {
        sys::rd_kafka_mock_set_controller_id(sys::rd_kafka_handle_mock_cluster(owner.client().native_ptr()), BROKER_ID);
    }
    for &(name, partitions) in topics {
        cluster.create_topic(name, partitions, 1)?;
    }
    Ok(cluster.bootstrap_servers())
}
