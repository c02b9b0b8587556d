use super::*;

const MINIMAL: &str = r#"[kafka]
brokers = "a:1, b:2"

[[pipeline]]
group = "paid-orders"
topics = ["orders"]

[pipeline.sink]
type = "kafka"
topic = "paid"
"#;

fn parse(text: &str) -> Result<Config, String> {
    Config::parse(text, Path::new("conf"), &|name| (name == "TRICKY").then(|| "\"\n${OTHER}".to_owned()))
}

fn pipeline(from: &str, to: &str) -> PipelineConfig {
    assert!(MINIMAL.contains(from));
    parse(&MINIMAL.replace(from, to)).unwrap().pipelines.remove(0)
}

#[test]
fn defaults_are_the_safe_ones() {
    let config = parse(MINIMAL).unwrap();
    assert_eq!((config.kafka.brokers(), &*config.data_dir), ("a:1,b:2", Path::new("conf/pillion-data")));
    assert_eq!([config.listen.to_string(), config.http_listen.to_string()], ["127.0.0.1:7450", "127.0.0.1:7451"]);
    assert_eq!(config.pipelines[0].first_start, FirstStart::Earliest);
    assert!(matches!(config.pipelines[0].sink, SinkConfig::Kafka { guarantee: Guarantee::ExactlyOnce, .. }));
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let windows = format!("\u{feff}{}", MINIMAL.replace('\n', "\r\n"));
    assert_eq!(format!("{:?}", parse(&windows).unwrap().pipelines), format!("{:?}", parse(MINIMAL).unwrap().pipelines));
}

#[test]
fn a_plugin_gets_its_table_as_json_and_variables_stay_text() {
    let table = r#"[pipeline.plugin]
        path = "f.wasm"
        max_memory = "1 GiB"
        config = { a = "<${TRICKY}> $${KEPT}", b = [1, 2.5, true], c = { day = 2026-05-01 } }
        [pipeline.sink]"#;
    let plugin = pipeline("[pipeline.sink]", table).plugin.unwrap();
    assert_eq!(plugin.json, r#"{"a":"<\"\n${OTHER}> ${KEPT}","b":[1,2.5,true],"c":{"day":"2026-05-01"}}"#);
    assert_eq!((plugin.max_memory, plugin.timeout), (1 << 30, Duration::from_secs(10)));
    assert!(matches!(plugin.source, PluginSource::File(path) if path == Path::new("conf/f.wasm")));
}

#[test]
fn a_start_time_is_utc_unless_it_has_a_zone() {
    for time in
        [r#""2026-05-01T08:00:00Z""#, r#""2026-05-01 08:00""#, "2026-05-01T10:00:00+02:00", "2026-05-01T08:00:00"]
    {
        let start = pipeline("[[pipeline]]", &format!("[[pipeline]]\nstart = {time}")).first_start;
        assert_eq!(start, FirstStart::Time(1_777_622_400_000), "{time}");
    }
}

#[test]
fn a_pattern_matches_whole_names_and_never_the_output_or_internal_topics() {
    let subscription = pipeline(r#"topics = ["orders"]"#, r#"topic_pattern = "orders|pa.*|_.*""#).subscription;
    let topics = ["orders", "orders-eu", "old-orders", "paid", "parcels", "__consumer_offsets"];
    assert_eq!(topics.map(|topic| subscription.includes(topic)), [true, false, false, false, true, false]);
}

#[test]
fn each_mistake_is_named() {
    let in_kafka = |line: &str| ("[kafka]", format!("[kafka]\n{line}"));
    let in_pipeline = |line: &str| ("[[pipeline]]", format!("[[pipeline]]\n{line}"));
    let at_top = |line: &str| ("[kafka]", format!("{line}\n[kafka]"));
    let cases = [
        (("topics", "topcs".into()), "line 6: unknown key `topcs`"),
        (("topics", "topcs".into()), "did you mean `topics`?"),
        (("\"kafka\"", "\"Kafka\"".into()), "did you mean `kafka`?"),
        (("[[pipeline]]", "[pipeline]".into()), "two brackets"),
        (("\"paid\"", "\"paid".into()), "line 10: "),
        (("\"paid\"", "\"${NOPE}\"".into()), "line 10: the environment variable NOPE is not set"),
        (("\"paid\"", "\"orders\"".into()), "feed on its own output"),
        (("\"orders\"", "\"orders-*\"".into()), "set `topic_pattern`"),
        (("\"kafka\"", "\"stdout\"".into()), "`topic` and `targets` are for"),
        (("topic = \"paid\"", String::new()), "needs a `topic`"),
        (("a:1, b:2", " ".into()), "needs `brokers`"),
        (("group = \"paid-orders\"", String::new()), "needs a `group`"),
        (in_pipeline("topic_pattern = \"a\""), "not both"),
        (in_pipeline("start = \"01/02/2026\""), "line 5: \"01/02/2026\" is not"),
        (in_pipeline("batch.max_wait = 5"), "5 is not a duration"),
        (in_pipeline("batch.max_bytes = \"5\""), "not a size with a unit"),
        (in_pipeline("batch.max_bytes = \"4GiB\""), "512MiB at most"),
        (in_pipeline("plugin = {}"), "needs the `path`"),
        (in_kafka("properties.enable.auto.commit = true"), "`enable.auto.commit` cannot be set"),
        (in_kafka("properties.\"topic.acks\" = 1"), "`topic.acks` cannot be set"),
        (in_kafka("properties.\"client.id\" = \"app\""), "must start with \"pillion\""),
        (at_top("admin.listen = \"0.0.0.0:7450\""), "loopback"),
        (at_top("admin.http_listen = \"7451\""), "not an address"),
        (at_top("workers = 0"), "line 1: "),
    ];
    for ((from, to), expected) in cases {
        let problem = parse(&MINIMAL.replacen(from, &to, 1)).err().unwrap_or_default();
        assert!(problem.contains(expected), "{to}: {problem}");
    }
    let twice = MINIMAL.to_owned() + &MINIMAL[MINIMAL.find("[[").unwrap()..];
    assert!(parse(&twice).err().unwrap().contains("two pipelines have the group"));
}

#[test]
fn errors_do_not_repeat_secrets() {
    for line in ["properties.\"sasl.pasword\" = \"hunter2\"", "properties.\"sasl.password\" = \"hunter2"] {
        let problem = parse(&MINIMAL.replace("[kafka]", &format!("[kafka]\n{line}"))).err().unwrap();
        assert!(!problem.contains("hunter2"), "{problem}");
    }
}
