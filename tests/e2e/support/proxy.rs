//! A network between a client and a broker, which can be made far, narrow or faulty while it runs.
//! It reads Kafka's framing, so it carries plaintext only.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::broker::{Broker, free_port};
use super::wait::until;

/// Kafka's API keys.
pub mod api {
    pub const PRODUCE: i16 = 0;
    pub const FETCH: i16 = 1;
    pub const OFFSET_COMMIT: i16 = 8;
    pub const OFFSET_FETCH: i16 = 9;
    pub const FIND_COORDINATOR: i16 = 10;
    pub const SYNC_GROUP: i16 = 14;
    pub const ADD_OFFSETS_TO_TXN: i16 = 25;
    pub const END_TXN: i16 = 26;
    pub const TXN_OFFSET_COMMIT: i16 = 28;
}

const CHUNK_BYTES: usize = 64 << 10;
/// For each connection and direction: enough for 300 MB/s at 200 ms one way.
const CHUNKS_IN_FLIGHT: usize = 1024;
/// How long one connection may keep a capped link to itself.
const TURN: Duration = Duration::from_millis(2);
/// A capped link makes up for this much oversleeping.
const SLACK: Duration = Duration::from_millis(10);

impl Broker {
    /// The broker's own clients go direct. A client that starts from the proxy's address stays behind it.
    pub fn behind_proxy(wrapper: &[&str], settings: &[&str]) -> (Self, Proxy) {
        let (port, proxy) = (free_port(), Proxy::start());
        (Self::behind(port, [&proxy], wrapper, settings), proxy)
    }

    /// Has a listener for each proxy. In a cluster, a client stays with the proxies at the same position.
    pub fn behind<'a>(
        port: u16,
        proxies: impl IntoIterator<Item = &'a Proxy>,
        wrapper: &[&str],
        settings: &[&str],
    ) -> Self {
        let mut bound = format!("listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{}", port + 1);
        let mut advertised = format!("advertised.listeners=PLAINTEXT://127.0.0.1:{port}");
        let mut protocols = "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT".to_owned();
        let mut threads = Vec::new();
        for (index, proxy) in proxies.into_iter().enumerate() {
            bound += &format!(",PROXY{index}://{}", proxy.link.state().upstream);
            advertised += &format!(",PROXY{index}://{}", proxy.address);
            protocols += &format!(",PROXY{index}:PLAINTEXT");
            threads.push(format!("listener.name.proxy{index}.num.network.threads=1"));
        }
        let own = [&bound, &advertised, &protocols].into_iter().chain(&threads).map(String::as_str);
        Self::start_on(port, wrapper, &Vec::from_iter(own.chain(settings.iter().copied())))
    }
}

pub struct Proxy {
    pub address: String,
    link: Arc<Link>,
    acceptor: Mutex<Option<JoinHandle<()>>>,
}

impl Proxy {
    /// It leads nowhere until a broker starts [behind](Broker::behind) it.
    pub fn start() -> Self {
        let port = free_port();
        let [address, upstream] = [port, port + 1].map(|port| format!("127.0.0.1:{port}"));
        let proxy = Self { address, link: Arc::default(), acceptor: Mutex::default() };
        proxy.lead_to(&upstream);
        proxy.accept();
        proxy
    }

    /// For new connections, as when a name resolves to another host.
    pub fn lead_to(&self, address: &str) {
        self.link.state().upstream = address.to_owned();
    }

    /// Half of it each way. A new connection also pays one for its handshake.
    pub fn set_round_trip(&self, round_trip: Duration) {
        self.link.state().round_trip = round_trip;
    }

    /// In bytes a second. The connections take turns.
    pub fn set_bandwidth(&self, to_broker: Option<u64>, to_client: Option<u64>) {
        self.link.state().bandwidth = [to_broker, to_client];
    }

    /// Nothing passes until [`Self::go_on`], and nothing is lost.
    pub fn stall(&self) {
        self.link.stalled.store(true, SeqCst);
    }

    pub fn go_on(&self) {
        self.link.stalled.store(false, SeqCst);
    }

    /// Closes every connection, and loses what was on its way.
    pub fn cut(&self) {
        self.link.connections().iter().for_each(|connection| connection.cut());
    }

    /// Closes the port until [`Self::accept`]. Connections that exist are left alone.
    pub fn refuse(&self) {
        if let Some(acceptor) = self.acceptor.lock().unwrap().take() {
            self.link.accepting.store(false, SeqCst);
            let _wake = TcpStream::connect(&self.address);
            acceptor.join().unwrap();
        }
    }

    pub fn accept(&self) {
        self.acceptor.lock().unwrap().get_or_insert_with(|| {
            let mut listener = None;
            // A child process that is just being spawned may still hold the old socket.
            until("the proxy has its port", || {
                listener = TcpListener::bind(&self.address).ok();
                listener.is_some()
            });
            self.link.accepting.store(true, SeqCst);
            let (listener, link) = (listener.unwrap(), self.link.clone());
            thread::spawn(move || {
                for client in listener.incoming().take_while(|_| link.accepting.load(SeqCst)).flatten() {
                    // While the broker is away, the client is hung up on.
                    let _ = Connection::open(&link, client);
                }
            })
        });
    }

    /// Connections that have carried this API stay open and pass nothing more. Returns how many there are.
    pub fn black_hole(&self, api: i16) -> usize {
        let mut connections = self.link.connections();
        connections.retain(|connection| connection.carried.lock().unwrap().contains(&api));
        connections.iter().for_each(|connection| connection.black_holed.store(true, SeqCst));
        connections.len()
    }

    /// How many requests of this API clients have sent.
    pub fn count(&self, api: i16) -> usize {
        self.link.state().counts.get(&api).copied().unwrap_or(0)
    }

    /// The broker carries out the next such request, and the client's connection is cut in place of the reply.
    pub fn drop_next_reply(&self, api: i16) -> Arc<Trap> {
        self.arm(api, Fault::DropReply)
    }

    /// Cuts the client off at its next such request, which reaches the broker when it is released.
    pub fn hold_next(&self, api: i16) -> Arc<Trap> {
        self.arm(api, Fault::Hold)
    }

    /// The next such request waits until it is released, and so does the rest of its connection.
    pub fn delay_next(&self, api: i16) -> Arc<Trap> {
        self.arm(api, Fault::Delay)
    }

    fn arm(&self, api: i16, fault: Fault) -> Arc<Trap> {
        let released = AtomicBool::new(fault == Fault::DropReply);
        let trap = Arc::new(Trap { api, fault, released, caught: OnceLock::new(), answered: AtomicBool::new(false) });
        self.link.state().traps.push(trap.clone());
        trap
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.refuse();
        self.cut();
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    DropReply,
    Hold,
    Delay,
}

/// A fault that waits for one request.
pub struct Trap {
    api: i16,
    fault: Fault,
    /// The request's correlation id.
    caught: OnceLock<[u8; 4]>,
    released: AtomicBool,
    answered: AtomicBool,
}

impl Trap {
    pub fn has_caught(&self) -> bool {
        self.caught.get().is_some()
    }

    #[track_caller]
    pub fn wait_until_caught(&self) {
        until(&format!("a request of API {} is sent", self.api), || self.has_caught());
    }

    #[track_caller]
    pub fn wait_until_answered(&self) {
        until(&format!("the broker answers the request of API {}", self.api), || self.answered.load(SeqCst));
    }

    /// Returns when the broker has answered it.
    #[track_caller]
    pub fn release(&self) {
        self.released.store(true, SeqCst);
        self.wait_until_answered();
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    ToBroker,
    ToClient,
}

/// What the connections of one proxy share.
#[derive(Default)]
struct Link {
    accepting: AtomicBool,
    stalled: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    upstream: String,
    round_trip: Duration,
    /// These two are indexed by [`Way`].
    bandwidth: [Option<u64>; 2],
    busy_until: [Option<Instant>; 2],
    counts: BTreeMap<i16, usize>,
    traps: Vec<Arc<Trap>>,
    connections: Vec<Weak<Connection>>,
}

impl Link {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn connections(&self) -> Vec<Arc<Connection>> {
        self.state().connections.iter().filter_map(Weak::upgrade).collect()
    }

    fn bytes_in_a_turn(&self, way: Way) -> usize {
        let in_a_turn = |rate| ((rate as f64 * TURN.as_secs_f64()) as usize).clamp(1500, CHUNK_BYTES);
        self.state().bandwidth[way as usize].map_or(CHUNK_BYTES, in_a_turn)
    }

    /// Waits until this much has been sent, and says when it arrives.
    /// A connection books one turn at a time, which makes the sharing fair.
    fn transmit(&self, way: Way, bytes: usize) -> Instant {
        let (mut state, now) = (self.state(), Instant::now());
        let (mut sent, one_way) = (now, state.round_trip / 2);
        if let Some(rate) = state.bandwidth[way as usize] {
            let start = state.busy_until[way as usize].unwrap_or(now).max(now - SLACK);
            sent = start + Duration::from_secs_f64(bytes as f64 / rate as f64);
            state.busy_until[way as usize] = Some(sent);
        }
        drop(state);
        thread::sleep(sent.saturating_duration_since(now));
        sent.max(now) + one_way
    }
}

/// Bytes, and when they arrive.
type Chunk = (Instant, Vec<u8>);

/// Each direction has a thread that reads and one that writes, with the chunks in flight between them.
struct Connection {
    link: Arc<Link>,
    client: TcpStream,
    broker: TcpStream,
    carried: Mutex<Vec<i16>>,
    /// Those that have caught a request here, and wait for its reply.
    traps: Mutex<Vec<Arc<Trap>>>,
    black_holed: AtomicBool,
    is_cut: AtomicBool,
}

impl Connection {
    fn open(link: &Arc<Link>, client: TcpStream) -> io::Result<()> {
        let upstream = link.state().upstream.clone();
        let broker = TcpStream::connect(upstream)?;
        client.set_nodelay(true).and(broker.set_nodelay(true))?;
        let (carried, traps, black_holed, is_cut) = Default::default();
        let connection = Arc::new(Self { link: link.clone(), client, broker, carried, traps, black_holed, is_cut });
        let mut state = link.state();
        state.connections.retain(|other| other.strong_count() > 0);
        state.connections.push(Arc::downgrade(&connection));
        for way in [Way::ToBroker, Way::ToClient] {
            let (sender, receiver) = mpsc::sync_channel(CHUNKS_IN_FLIGHT);
            let (reading, writing, handshake) = (connection.clone(), connection.clone(), state.round_trip);
            thread::spawn(move || {
                thread::sleep(handshake);
                reading.read(way, &sender)
            });
            thread::spawn(move || writing.write(way, receiver));
        }
        Ok(())
    }

    fn cut(&self) {
        self.is_cut.store(true, SeqCst);
        let _ = (self.client.shutdown(Shutdown::Both), self.broker.shutdown(Shutdown::Both));
    }

    /// Gives nothing if the connection is cut first.
    fn wait_for(&self, flag: &AtomicBool, value: bool) -> Option<()> {
        while !self.is_cut.load(SeqCst) {
            if flag.load(SeqCst) == value {
                return Some(());
            }
            thread::sleep(Duration::from_millis(5));
        }
        None
    }

    fn read(&self, way: Way, line: &SyncSender<Chunk>) -> Option<()> {
        // A frame starts with its length. A request goes on with its API and version, and both with a correlation id.
        let (source, head_bytes) = if way == Way::ToBroker { (&self.client, 12) } else { (&self.broker, 8) };
        let mut source = BufReader::new(source);
        loop {
            let mut chunk = vec![0; head_bytes];
            source.read_exact(&mut chunk).ok()?;
            let mut left = (u32::from_be_bytes(*chunk.first_chunk()?) as usize + 4).checked_sub(head_bytes)?;
            let id = *chunk.last_chunk()?;
            if way == Way::ToClient {
                self.note_reply(id)?;
            } else if let Some(trap) = self.note_request(i16::from_be_bytes([chunk[4], chunk[5]]), id) {
                left -= source.by_ref().take(left as u64).read_to_end(&mut chunk).ok()?;
                if trap.fault == Fault::Hold {
                    let _ = self.client.shutdown(Shutdown::Both);
                }
                self.wait_for(&trap.released, true)?;
                line.send((self.link.transmit(way, chunk.len()), chunk)).ok()?;
                // The broker would not answer a client that it knew to be gone.
                self.wait_for(&trap.answered, true)?;
                chunk = Vec::new();
            }
            while left > 0 || !chunk.is_empty() {
                let wanted = left.min(self.link.bytes_in_a_turn(way));
                chunk.reserve_exact(wanted);
                let got = source.by_ref().take(wanted as u64).read_to_end(&mut chunk).ok()?;
                left -= (got == wanted).then_some(got)?;
                self.wait_for(&self.link.stalled, false)?;
                line.send((self.link.transmit(way, chunk.len()), std::mem::take(&mut chunk))).ok()?;
            }
        }
    }

    fn note_request(&self, api: i16, id: [u8; 4]) -> Option<Arc<Trap>> {
        let mut carried = self.carried.lock().unwrap();
        if !carried.contains(&api) {
            carried.push(api);
        }
        let mut state = self.link.state();
        *state.counts.entry(api).or_default() += 1;
        let at = state.traps.iter().position(|trap| trap.api == api)?;
        let trap = state.traps.remove(at);
        trap.caught.set(id).unwrap();
        self.traps.lock().unwrap().push(trap.clone());
        Some(trap)
    }

    /// Gives nothing if the connection ends here.
    fn note_reply(&self, id: [u8; 4]) -> Option<()> {
        let trap = self.traps.lock().unwrap().pop_if(|trap| trap.caught.get() == Some(&id));
        let Some(trap) = trap else { return Some(()) };
        trap.answered.store(true, SeqCst);
        (trap.fault == Fault::Delay).then_some(())
    }

    fn write(&self, way: Way, line: Receiver<Chunk>) {
        let mut target = if way == Way::ToBroker { &self.broker } else { &self.client };
        for (arrival, chunk) in line {
            thread::sleep(arrival.saturating_duration_since(Instant::now()));
            if self.wait_for(&self.link.stalled, false).is_none() {
                return;
            }
            if !self.black_holed.load(SeqCst) {
                // If the target is gone, the other direction ends the connection, once it has delivered all it has.
                let _ = target.write_all(&chunk);
            }
        }
        self.wait_for(&self.link.stalled, false);
        if way == Way::ToBroker || !self.black_holed.load(SeqCst) {
            self.cut();
        }
    }
}
