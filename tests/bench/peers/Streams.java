import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;

/** Kafka Streams. Arguments: brokers, group, input topic, output topic, state folder, guarantee. */
public final class Streams {
  private Streams() {}

  public static void main(String[] arguments) {
    Properties settings = Tuning.forBrokers(arguments[0]);
    settings.put("application.id", arguments[1]);
    settings.put("state.dir", arguments[4]);
    settings.put("processing.guarantee", arguments[5]);

    StreamsBuilder builder = new StreamsBuilder();
    builder
        .stream(arguments[2], Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()))
        .mapValues(Orders::paid)
        .filter((key, paid) -> paid != null)
        .to(arguments[3], Produced.with(Serdes.ByteArray(), Serdes.ByteArray()));
    new KafkaStreams(builder.build(), settings).start();
  }
}
