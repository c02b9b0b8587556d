//! A real broker, and clients of it that share no code with the sidecar.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{BorrowedMessage, Header, Headers, OwnedHeaders};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use super::wait::{PATIENCE, repository, until};

pub type Writer = ThreadedProducer<DefaultProducerContext>;

pub struct Broker {
    pub address: String,
    /// Until it is killed.
    pub pid: u32,
    pub log: String,
    /// The script ends the broker when its standard input closes, also if this process is killed.
    launcher: Mutex<(Command, Child)>,
    admin: AdminClient<DefaultClientContext>,
    /// Has no group, and sees high watermarks.
    observer: BaseConsumer,
}

/// A name that no other test on the broker has.
pub fn unique(name: &str) -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    format!("{name}-{}", COUNT.fetch_add(1, Ordering::Relaxed))
}

pub fn signal(pid: u32, name: &str) {
    assert!(Command::new("sh").arg("-c").arg(format!("kill -{name} {pid}")).status().unwrap().success());
}

/// Below the range that the kernel hands out, so that nothing takes it before a broker does.
/// The next port is free too. Neither is given out twice, since a test may close one and open it again.
pub fn free_port() -> u16 {
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    let is_free = |port: u16| TcpListener::bind(("127.0.0.1", port)).is_ok();
    let mut candidates = std::iter::repeat_with(|| fastrand::u16(10_000..15_000) * 2);
    candidates.find(|&port| GIVEN.lock().unwrap().insert(port) && is_free(port) && is_free(port + 1)).unwrap()
}

fn wait<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

/// Returns the script and the broker's process id, once it listens.
fn launch(command: &mut Command, address: &str, log: &str) -> (Child, u32) {
    let mut script = command.spawn().unwrap();
    let pid = BufReader::new(script.stdout.take().unwrap()).lines().next();
    let pid = pid.unwrap_or_else(|| panic!("Kafka did not start; see {log}")).unwrap().parse().unwrap();
    until(&format!("Kafka listens; see {log}"), || TcpStream::connect(address).is_ok());
    (script, pid)
}

impl Broker {
    /// `wrapper` is a command to run it under, such as `taskset`.
    pub fn start(wrapper: &[&str], settings: &[&str]) -> Self {
        Self::start_on(free_port(), wrapper, settings)
    }

    /// Also takes the next port.
    pub fn start_on(port: u16, wrapper: &[&str], settings: &[&str]) -> Self {
        let log = format!("{}/broker-{port}.log", env!("CARGO_TARGET_TMPDIR"));
        let mut command = Command::new("env");
        command.args(wrapper).arg(repository("scripts/kafka")).args(["serve", &port.to_string()]).args(settings);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(File::create(&log).unwrap());
        let address = format!("127.0.0.1:{port}");
        let (child, pid) = launch(&mut command, &address, &log);

        let mut config = ClientConfig::new();
        let admin = config.set("bootstrap.servers", &address).create().unwrap();
        let observer = config.set("isolation.level", "read_uncommitted").create().unwrap();
        let broker = Self { address, pid, log, launcher: Mutex::new((command, child)), admin, observer };
        until("Kafka answers", || {
            broker.observer.fetch_metadata(None, PATIENCE).is_ok_and(|all| !all.brokers().is_empty())
        });
        broker
    }

    /// With SIGKILL. Its data goes too, unless its settings name `log.dirs`.
    pub fn kill(&self) {
        self.launcher.lock().unwrap_or_else(PoisonError::into_inner).1.wait().unwrap();
    }

    /// Starts it again after [`Self::kill`], and returns its new process id.
    #[allow(dead_code, reason = "for the chaos run")]
    pub fn revive(&self) -> u32 {
        let (command, script) = &mut *self.launcher.lock().unwrap();
        let pid;
        (*script, pid) = launch(command, &self.address, &self.log);
        pid
    }

    pub fn client(&self, settings: &[(&str, &str)]) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.address).set("enable.auto.commit", "false");
        config.extend(settings.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
        config
    }

    pub fn writer(&self, settings: &[(&str, &str)]) -> Writer {
        self.client(settings).set("enable.idempotence", "true").create().unwrap()
    }

    /// A new topic whose name starts with `name`.
    pub fn topic(&self, name: &str, partitions: i32) -> Topic<'_> {
        self.create(&unique(name), partitions, &[])
    }

    /// With the broker's default number of replicas.
    pub fn create(&self, name: &str, partitions: i32, settings: &[(&str, &str)]) -> Topic<'_> {
        let new =
            NewTopic { config: settings.to_vec(), ..NewTopic::new(name, partitions, TopicReplication::Fixed(-1)) };
        wait(self.admin.create_topics([&new], &AdminOptions::new())).unwrap().remove(0).unwrap();
        let topic = Topic { broker: self, name: name.to_owned(), partitions };
        topic.wait_for_leaders();
        topic
    }

    /// Runs one of Kafka's own tools, and returns what it printed.
    pub fn tool(&self, class: &str, arguments: &[&str], input: &str) -> String {
        let mut command = Command::new(repository("scripts/kafka"));
        command.args(["tool", class, "--bootstrap-server", &self.address]).args(arguments);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// The members of a group that speaks the classic protocol, and its assignor.
    pub fn members(&self, group: &str) -> (usize, String) {
        let listed = self.observer.fetch_group_list(Some(group), PATIENCE).unwrap();
        listed.groups().first().map_or((0, String::new()), |group| {
            (if group.state() == "Empty" { 0 } else { group.members().len() }, group.protocol().to_owned())
        })
    }

    /// The leader and the number of replicas in sync, once all of a topic's partitions agree on them.
    pub fn leadership(&self, topic: &str) -> Option<(i32, usize)> {
        let metadata = self.observer.fetch_metadata(Some(topic), Duration::from_secs(2)).ok()?;
        let partitions = metadata.topics()[0].partitions().iter().map(|it| (it.leader(), it.isr().len()));
        let all: Vec<_> = partitions.collect();
        all.first().copied().filter(|first| all.iter().all(|other| other == first))
    }

    pub fn delete_group(&self, group: &str) {
        wait(self.admin.delete_groups(&[group], &AdminOptions::new())).unwrap().remove(0).unwrap();
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.kill();
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub partition: i32,
    pub timestamp: Option<i64>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

impl Record {
    pub fn text(&self) -> &str {
        str::from_utf8(self.value.as_deref().unwrap()).unwrap()
    }
}

#[derive(Clone)]
pub struct Topic<'a> {
    pub broker: &'a Broker,
    pub name: String,
    pub partitions: i32,
}

impl Topic<'_> {
    /// Writes values without keys to one partition.
    pub fn write<T: AsRef<str>>(&self, partition: i32, values: impl IntoIterator<Item = T>) {
        self.write_with(&self.broker.writer(&[]), partition, values);
    }

    pub fn write_with<T: AsRef<str>>(&self, writer: &Writer, partition: i32, values: impl IntoIterator<Item = T>) {
        let record = |value: T| Record { partition, value: Some(value.as_ref().into()), ..Record::default() };
        self.write_records(writer, &Vec::from_iter(values.into_iter().map(record)));
    }

    pub fn write_records(&self, writer: &Writer, records: &[Record]) {
        for Record { partition, timestamp, key, value, headers } in records {
            let headers = headers.iter().map(|(key, value)| Header { key, value: value.as_ref() });
            let record = BaseRecord::<Vec<u8>, Vec<u8>>::to(&self.name).partition(*partition);
            let record = record.headers(headers.fold(OwnedHeaders::new(), OwnedHeaders::insert));
            writer
                .send(BaseRecord { key: key.as_ref(), payload: value.as_ref(), timestamp: *timestamp, ..record })
                .unwrap();
        }
        writer.flush(PATIENCE).unwrap();
    }

    /// The high watermark of each partition.
    pub fn ends(&self) -> Vec<i64> {
        (0..self.partitions).map(|index| self.end(&self.broker.observer, index)).collect()
    }

    /// Visits what is committed, after any transaction that is open now has ended.
    pub fn visit(&self, mut visit: impl FnMut(&BorrowedMessage<'_>)) {
        let settings = [("group.id", "audit"), ("isolation.level", "read_committed"), ("enable.partition.eof", "true")];
        let mut config = self.broker.client(&settings);
        let reader: BaseConsumer =
            config.set("fetch.wait.max.ms", "20").set("fetch.queue.backoff.ms", "5").create().unwrap();
        for (index, end) in (0..).zip(self.ends()) {
            until("no transaction is open", || self.end(&reader, index) >= end);
        }
        reader.assign(&self.list(Offset::Beginning)).unwrap();
        let mut unfinished = Vec::from_iter(0..self.partitions);
        while !unfinished.is_empty() {
            match reader.poll(PATIENCE).expect("reading timed out") {
                Err(KafkaError::PartitionEOF(index)) => unfinished.retain(|&other| other != index),
                message => visit(&message.unwrap()),
            }
        }
    }

    /// What is committed, partition by partition.
    pub fn read(&self) -> Vec<Record> {
        let mut records = Vec::new();
        self.visit(|message| {
            let headers = message.headers().into_iter().flat_map(|headers| headers.iter());
            records.push(Record {
                partition: message.partition(),
                timestamp: message.timestamp().to_millis(),
                key: message.key().map(Vec::from),
                value: message.payload().map(Vec::from),
                headers: headers.map(|header| (header.key.to_owned(), header.value.map(Vec::from))).collect(),
            });
        });
        records.sort_by_key(|record| record.partition);
        records
    }

    pub fn values(&self) -> Vec<String> {
        self.read().iter().map(|record| record.text().to_owned()).collect()
    }

    /// The group's offset for each partition, or -1.
    pub fn committed(&self, group: &str) -> Vec<i64> {
        self.read_commits(&self.outsider(group))
    }

    #[track_caller]
    pub fn wait_until_committed(&self, group: &str, offsets: &[i64]) {
        let outsider = self.outsider(group);
        until(&format!("{group} has committed {offsets:?}"), || self.read_commits(&outsider) == offsets);
    }

    #[track_caller]
    pub fn wait_until_consumed(&self, group: &str) {
        self.wait_until_committed(group, &self.ends());
    }

    /// Waits until the group has committed, on every partition, records that are not written yet.
    #[track_caller]
    pub fn wait_for_progress(&self, group: &str) {
        let (outsider, ends) = (self.outsider(group), self.ends());
        until(&format!("{group} makes progress"), || {
            self.read_commits(&outsider).iter().zip(&ends).all(|(now, end)| now > end)
        });
    }

    /// Commits for every partition, as another consumer or a tool would.
    pub fn commit(&self, group: &str, offset: i64, metadata: &str) {
        let list = self.list(Offset::Offset(offset));
        list.elements().iter_mut().for_each(|entry| entry.set_metadata(metadata));
        let outsider = self.outsider(group);
        until("the commit is taken", || outsider.commit(&list, CommitMode::Sync).is_ok());
    }

    /// The metadata of the group's commit for partition 0.
    pub fn commit_metadata(&self, group: &str) -> String {
        let list = self.outsider(group).committed_offsets(self.list(Offset::Invalid), PATIENCE).unwrap();
        list.elements()[0].metadata().to_owned()
    }

    pub fn delete_records_below(&self, offset: i64) {
        wait(self.broker.admin.delete_records(&self.list(Offset::Offset(offset)), &AdminOptions::new())).unwrap();
    }

    pub fn grow_to(&mut self, partitions: i32) {
        let more = NewPartitions::new(&self.name, partitions as usize);
        wait(self.broker.admin.create_partitions([&more], &AdminOptions::new())).unwrap().remove(0).unwrap();
        self.partitions = partitions;
        self.wait_for_leaders();
    }

    pub fn delete(&self) {
        wait(self.broker.admin.delete_topics(&[&self.name], &AdminOptions::new())).unwrap().remove(0).unwrap();
    }

    pub fn recreate(&self) {
        self.delete();
        self.broker.create(&self.name, self.partitions, &[]);
    }

    pub fn wait_for_leaders(&self) {
        let observer = &self.broker.observer;
        until("every partition has a leader", || {
            observer.fetch_metadata(Some(&self.name), PATIENCE).is_ok()
                && (0..self.partitions)
                    .all(|index| observer.fetch_watermarks(&self.name, index, Duration::from_secs(1)).is_ok())
        });
    }

    /// A leader that is new or has just moved does not answer at first.
    fn end(&self, client: &BaseConsumer, index: i32) -> i64 {
        let mut bounds = None;
        until("the leader answers", || {
            bounds = client.fetch_watermarks(&self.name, index, Duration::from_secs(5)).ok();
            bounds.is_some()
        });
        bounds.unwrap().1
    }

    /// Reads the latest commits that are final, without waiting for open transactions.
    fn outsider(&self, group: &str) -> BaseConsumer {
        self.broker.client(&[("group.id", group), ("isolation.level", "read_uncommitted")]).create().unwrap()
    }

    fn read_commits(&self, outsider: &BaseConsumer) -> Vec<i64> {
        let mut list = None;
        until("the coordinator answers", || {
            list = outsider.committed_offsets(self.list(Offset::Invalid), PATIENCE).ok();
            list.is_some()
        });
        list.unwrap().elements().iter().map(|entry| entry.offset().to_raw().unwrap().max(-1)).collect()
    }

    fn list(&self, offset: Offset) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        (0..self.partitions).for_each(|index| list.add_partition_offset(&self.name, index, offset).unwrap());
        list
    }
}
