import java.util.Properties;

/** The client settings of both Java peers. */
final class Tuning {
  private Tuning() {}

  static Properties forBrokers(String brokers) {
    Properties settings = new Properties();
    settings.put("bootstrap.servers", brokers);
    settings.put("auto.offset.reset", "earliest");
    if (!Boolean.getBoolean("untuned")) {
      settings.put("max.poll.records", "2000");
      settings.put("batch.size", "262144");
      settings.put("linger.ms", "100");
    }
    return settings;
  }
}
