import java.time.Duration;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** A hand-written at-least-once loop. Arguments: brokers, group, input topic, output topic. */
public final class PlainConsumer {
  private static final long COMMIT_INTERVAL_NANOS = Duration.ofMillis(500).toNanos();

  private PlainConsumer() {}

  public static void main(String[] arguments) throws Exception {
    Properties settings = Tuning.forBrokers(arguments[0]);
    settings.put("group.id", arguments[1]);
    settings.put("enable.auto.commit", "false");
    AtomicReference<Exception> failure = new AtomicReference<>();
    Callback noteFailure = (metadata, error) -> failure.compareAndSet(null, error);

    try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
        var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer())) {
      consumer.subscribe(List.of(arguments[2]));
      long committed = System.nanoTime();
      while (true) {
        for (ConsumerRecord<byte[], byte[]> order : consumer.poll(Duration.ofMillis(100))) {
          byte[] paid = Orders.paid(order.value());
          if (paid != null) {
            producer.send(new ProducerRecord<>(arguments[3], null, order.timestamp(), order.key(), paid), noteFailure);
          }
        }
        if (System.nanoTime() - committed >= COMMIT_INTERVAL_NANOS) {
          producer.flush();
          if (failure.get() != null) {
            throw failure.get();
          }
          consumer.commitAsync();
          committed = System.nanoTime();
        }
      }
    }
  }
}
