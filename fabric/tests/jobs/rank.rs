//! Runs a test's body on every rank of a job, and gives it short ways to say things.

use std::env;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};

use ripstop_fabric::{
    Backoff, BusinessCards, Config, Context, Delivery, Envelope, Fabric, Mode, OutOfBand, Outcome,
    Pattern, Span, Transfer,
};
use ripstop_topology::Host;

use crate::launcher::{Member, launch};

/// The signal by which a rank dies on purpose.
pub const DEATH: i32 = libc::SIGALRM;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Transport {
    Shm,
    /// tcp, unless `FI_PROVIDER` or `RIPSTOP_TEST_LIBFABRIC` choose otherwise.
    Network,
    /// The same, in a job that goes on when a rank dies.
    Surviving,
}

/// Declares tests, each of which runs on a number of ranks over each of some transports.
macro_rules! jobs {
    (@one $name:ident, $size:literal, $test:ident, $transport:ident $(, $marks:meta)?) => {
        #[test]
        $(#[$marks])?
        fn $test() {
            let path = concat!(module_path!(), "::", stringify!($test));
            $crate::rank::run(path, $size, $crate::rank::Transport::$transport, super::$name);
        }
    };
    (inside_a_host: $($name:ident on $size:literal),* $(,)?) => {$(
        mod $name {
            $crate::rank::jobs!(@one $name, $size, shm, Shm);
        }
    )*};
    (on_a_device: $($name:ident on $size:literal),* $(,)?) => {$(
        mod $name {
            $crate::rank::jobs!(@one $name, $size, device, Network, ignore = "takes a device");
        }
    )*};
    (on_request: $($name:ident on $size:literal),* $(,)?) => {$(
        mod $name {
            $crate::rank::jobs!(@one $name, $size, crowd, Network, ignore = "takes many ranks");
        }
    )*};
    (surviving: $($name:ident on $size:literal),* $(,)?) => {$(
        mod $name {
            $crate::rank::jobs!(@one $name, $size, shm, Shm);
            $crate::rank::jobs!(@one $name, $size, network, Surviving);
        }
    )*};
    (everywhere: $($name:ident on $size:literal),* $(,)?) => {$(
        mod $name {
            $crate::rank::jobs!(@one $name, $size, shm, Shm);
            $crate::rank::jobs!(@one $name, $size, network, Network);
        }
    )*};
}
pub(crate) use jobs;

/// Runs `body` if this process is a rank, and otherwise starts ranks that run the test at `path`.
pub fn run(path: &str, size: usize, transport: Transport, body: fn(&mut Rank)) {
    let Some(member) = Member::join() else {
        let (_, test) = path.split_once("::").unwrap();
        let ended = launch(size, |command| {
            command
                .args(["--exact", test, "--nocapture", "--include-ignored"])
                .stdout(Stdio::null());
            command.env("FI_PROVIDER", env::var_os("FI_PROVIDER").unwrap_or("tcp".into()));
        });
        let is_fine = |rank: &ExitStatus| rank.code() == Some(0) || rank.signal() == Some(DEATH);
        assert!(ended.iter().all(is_fine), "{ended:?}");
        return;
    };
    let config = Config {
        shared_memory: transport == Transport::Shm,
        libfabric: match transport {
            // A job on one host must not need it.
            Transport::Shm => Some("/no/libfabric/here".into()),
            _ => env::var_os("RIPSTOP_TEST_LIBFABRIC").map(Into::into),
        },
        survives: transport == Transport::Surviving,
        ..Config::default()
    };
    let fabric = open(&member, &config);
    let mut rank = Rank { me: member.rank(), size, fabric, member };
    body(&mut rank);
    rank.until(|fabric| fabric.is_flushed().then_some(()));
    rank.barrier();
}

pub fn open(member: &Member, config: &Config) -> Fabric {
    let host = Host::discover().unwrap();
    let cards = BusinessCards::exchange(member, &host, config, &[]).unwrap();
    Fabric::open(cards, member, &host, config).unwrap()
}

pub struct Rank {
    pub me: usize,
    pub size: usize,
    pub fabric: Fabric,
    pub member: Member,
}

/// Buffers are lent on trust: a test keeps each one until its transfer has ended.
impl Rank {
    pub fn envelope(&self, tag: u64) -> Envelope {
        Envelope { context: Context::BOOTSTRAP, source: self.me as u32, tag, stamp: !tag }
    }

    pub fn start_send(&mut self, peer: usize, tag: u64, bytes: &[u8]) -> Transfer {
        self.start_send_in(Mode::Standard, peer, tag, span(bytes))
    }

    pub fn start_send_in(&mut self, mode: Mode, peer: usize, tag: u64, span: Span) -> Transfer {
        // SAFETY: the test keeps the buffer.
        unsafe { self.fabric.send(peer, &self.envelope(tag), span, mode) }
    }

    pub fn start_receive(&mut self, peer: usize, tag: u64, into: &mut [u8]) -> Transfer {
        self.start_matching(&pattern(peer, tag), span_mut(into))
    }

    pub fn start_matching(&mut self, pattern: &Pattern, span: Span) -> Transfer {
        // SAFETY: the test keeps the buffer.
        unsafe { self.fabric.receive(pattern, span) }
    }

    pub fn send(&mut self, peer: usize, tag: u64, bytes: &[u8]) {
        let send = self.start_send(peer, tag, bytes);
        assert_eq!(self.wait(send), Outcome::Sent);
    }

    pub fn receive(&mut self, peer: usize, tag: u64, into: &mut [u8]) -> Delivery {
        let receive = self.start_receive(peer, tag, into);
        self.delivery(receive)
    }

    pub fn delivery(&mut self, receive: Transfer) -> Delivery {
        match self.wait(receive) {
            Outcome::Received(delivery) => delivery,
            other => panic!("a receive ended as {other:?}"),
        }
    }

    pub fn wait(&mut self, transfer: Transfer) -> Outcome {
        self.until(|fabric| fabric.take(transfer))
    }

    /// Makes progress until `found` returns something.
    pub fn until<T>(&mut self, mut found: impl FnMut(&mut Fabric) -> Option<T>) -> T {
        let mut backoff = Backoff::new(true);
        loop {
            if let Some(value) = found(&mut self.fabric) {
                return value;
            }
            step(&mut self.fabric, &mut backoff);
        }
    }

    /// Waits for all living ranks, making progress.
    pub fn barrier(&mut self) {
        let mut backoff = Backoff::new(true);
        self.member.barrier(|| step(&mut self.fabric, &mut backoff));
    }

    /// Waits for all living ranks, without touching the fabric.
    pub fn barrier_asleep(&self) {
        let mut backoff = Backoff::new(true);
        self.member.barrier(|| backoff.pause());
    }

    /// A round trip with `peer`, after which each has handled all that the other sent before it.
    pub fn sync_with(&mut self, peer: usize) {
        for _ in 0..2 {
            let send = self.start_send(peer, u64::MAX, &[]);
            self.receive(peer, u64::MAX, &mut []);
            assert_eq!(self.wait(send), Outcome::Sent);
        }
    }
}

fn step(fabric: &mut Fabric, backoff: &mut Backoff) {
    if fabric.progress().unwrap() { backoff.reset() } else { backoff.pause() }
}

pub fn pattern(peer: usize, tag: u64) -> Pattern {
    Pattern {
        context: Context::BOOTSTRAP,
        source: Some(peer as u32),
        tag: Some(tag),
        peer: Some(peer),
    }
}

pub const ANYTHING: Pattern =
    Pattern { context: Context::BOOTSTRAP, source: None, tag: None, peer: None };

pub fn span(bytes: &[u8]) -> Span {
    Span::Contiguous { address: bytes.as_ptr().cast_mut(), len: bytes.len() }
}

pub fn span_mut(bytes: &mut [u8]) -> Span {
    Span::Contiguous { address: bytes.as_mut_ptr(), len: bytes.len() }
}

/// Non-zero bytes that differ with `seed`, and whose period divides no piece size.
pub fn noise(seed: usize, len: usize) -> Vec<u8> {
    let period: Vec<u8> = (0..251).map(|at| 1 + ((at + seed) % 251) as u8).collect();
    let mut bytes = period.repeat(len.div_ceil(251));
    bytes.truncate(len);
    bytes
}
