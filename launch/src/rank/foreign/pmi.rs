//! PMI-1, the line protocol of MPICH's `mpiexec` and of `srun --mpi=pmi2`.
//!
//! Slurm takes one `read` of at most 1024 bytes as one command. So each command is a short line,
//! sent in one write, and none is sent before the last has been answered.

use std::fmt::Display;
use std::io;
use std::net::TcpStream;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use rustix::net::{SendFlags, send};

use super::kvs::{Fence, Kvs};
use super::process_mapping;
use crate::error::Error;
use crate::linux;
use crate::rank::client::{Identity, idle_period, lock, parse_variable};
use crate::waits::Waits;
use crate::wire::Inbox;

const NAME: &str = "PMI-1";
/// The most bytes in one value, which leaves room in a line for their hex digits and two names.
const PIECE_BYTES: usize = 256;
/// The longest reply that is waited for. The protocol's own limits keep real ones far shorter.
const REPLY_BYTES: usize = 1 << 16;

pub(super) fn connect() -> Result<(Identity, Arc<dyn Kvs>), Error> {
    let (server, rank, size) = match parse_variable("PMI_FD") {
        Ok(raw) => {
            let socket = linux::inherited_socket(raw, |_| true).ok_or_else(|| {
                trouble(format!(
                    "its socket, PMI_FD={raw}, is closed; a wrapper must pass it on \
                     (in Python, with close_fds=False)"
                ))
            })?;
            let number = |name| parse_variable(name).map_err(trouble);
            (Server::over(socket), number("PMI_RANK")?, number("PMI_SIZE")?)
        }
        Err(_) => connect_to_port()?,
    };
    // Slurm accepts this line only letter for letter.
    server.ask("cmd=init pmi_version=1 pmi_subversion=1", "response_to_init")?;
    let longest_value: usize = server.ask("cmd=get_maxes", "maxes")?.number("vallen_max")?;
    let space = server.ask("cmd=get_my_kvsname", "my_kvsname")?.field("kvsname")?.to_owned();
    // Slurm answers -1.
    let app_number = server.ask("cmd=get_appnum", "appnum")?.number("appnum").unwrap_or(0);
    let identity = Identity::new(rank, size, app_number).map_err(trouble)?;
    // A value also holds its mark and C's terminator.
    let piece_bytes = (longest_value.saturating_sub(2) / 2).clamp(1, PIECE_BYTES);
    let pmi = Arc::new(Pmi { server, space, rank, size, piece_bytes });
    // The socket stays open until the process ends, since that is what its closing means.
    std::mem::forget(Arc::clone(&pmi));
    linux::withhold_from_forks(pmi.server.socket.as_fd());
    Ok((identity, pmi))
}

/// MPICH's `mpiexec -pmi-port` gives an address in place of a socket, and the rank when asked.
fn connect_to_port() -> Result<(Server, usize, usize), Error> {
    let address: String = parse_variable("PMI_PORT").map_err(trouble)?;
    let id: usize = parse_variable("PMI_ID").map_err(trouble)?;
    let stream =
        TcpStream::connect(&address).map_err(|error| trouble(format!("{address}: {error}")))?;
    let server = Server::over(stream.into());
    server.ask(&format!("cmd=initack pmiid={id}"), "initack")?;
    let setting = |name| server.expect("set", &mut || ())?.number::<usize>(name);
    let (size, rank, _) = (setting("size")?, setting("rank")?, setting("debug")?);
    Ok((server, rank, size))
}

struct Pmi {
    server: Server,
    /// The name of the job's table.
    space: String,
    rank: usize,
    size: usize,
    piece_bytes: usize,
}

/// A long value is cut into pieces. Each starts with one of these, so that none is empty.
const MORE: char = 'm';
const LAST: char = 'z';

impl Kvs for Pmi {
    fn name(&self) -> &'static str {
        NAME
    }

    fn local_ranks(&self) -> Option<Vec<usize>> {
        let command = format!("cmd=get kvsname={} key=PMI_process_mapping", self.space);
        let reply = self.server.ask(&command, "get_result").ok()?;
        process_mapping::local_ranks(reply.find("value")?, self.rank, self.size)
    }

    fn put(&self, key: &str, value: &[u8]) -> Result<(), Error> {
        let Self { space, rank, piece_bytes, .. } = self;
        let last = value.len().saturating_sub(1) / piece_bytes;
        let mut pieces = value.chunks(*piece_bytes);
        for index in 0..=last {
            let mark = if index == last { LAST } else { MORE };
            let digits = hex::encode(pieces.next().unwrap_or_default());
            let command =
                format!("cmd=put kvsname={space} key={key}-{rank}-{index} value={mark}{digits}");
            self.server.ask(&command, "put_result")?;
        }
        Ok(())
    }

    fn fence(&self, _: Fence, idle: &mut dyn FnMut()) -> Result<(), Error> {
        self.server.send("cmd=barrier_in")?;
        self.server.expect("barrier_out", idle).map(drop)
    }

    fn get(&self, rank: usize, key: &str) -> Result<Vec<u8>, Error> {
        let mut value = Vec::new();
        for index in 0.. {
            let command = format!("cmd=get kvsname={} key={key}-{rank}-{index}", self.space);
            let reply = self.server.ask(&command, "get_result")?;
            let piece = reply.field("value")?;
            let bytes =
                piece.strip_prefix([MORE, LAST]).and_then(|digits| hex::decode(digits).ok());
            value.extend(bytes.ok_or_else(|| reply.unexpected("a value of ripstop's"))?);
            if piece.starts_with(LAST) {
                break;
            }
        }
        Ok(value)
    }

    fn finalize(&self) {
        // The job's work is done, whatever has become of the launcher.
        let _ = self.server.ask("cmd=finalize", "finalize_ack");
    }

    fn abort(&self, status: u8) {
        // This has no answer, and the caller exits anyway.
        let _ = self.server.send(&format!("cmd=abort exitcode={status}"));
    }
}

struct Server {
    socket: OwnedFd,
    inbox: Mutex<Inbox>,
}

impl Server {
    fn over(socket: OwnedFd) -> Self {
        Self { socket, inbox: Mutex::new(Inbox::new(REPLY_BYTES)) }
    }

    fn ask(&self, command: &str, answer: &str) -> Result<Reply, Error> {
        self.send(command)?;
        self.expect(answer, &mut || ())
    }

    fn send(&self, command: &str) -> Result<(), Error> {
        let line = format!("{command}\n");
        let sent =
            rustix::io::retry_on_intr(|| send(&self.socket, line.as_bytes(), SendFlags::NOSIGNAL));
        if sent.map_err(trouble)? == line.len() {
            Ok(())
        } else {
            Err(trouble(io::ErrorKind::WriteZero))
        }
    }

    fn expect(&self, answer: &str, idle: &mut dyn FnMut()) -> Result<Reply, Error> {
        let mut inbox = lock(&self.inbox);
        let start = Instant::now();
        loop {
            if let Some(line) = inbox.take_line().map_err(trouble)? {
                return Reply(line).checked(answer);
            }
            idle();
            let mut waits = Waits::new();
            waits.readable(self.socket.as_fd(), ());
            waits.until(Some(Instant::now() + idle_period(start)));
            if !waits.wait()?.is_empty() {
                inbox.fill(&self.socket).map_err(trouble)?;
            }
        }
    }
}

/// A line of `key=value` words. Servers differ in their order, and add words of their own.
struct Reply(String);

impl Reply {
    /// Passes the reply `answer` if it tells of success, which a missing `rc` does.
    fn checked(self, answer: &str) -> Result<Self, Error> {
        if self.find("cmd") == Some(answer) && self.find("rc").is_none_or(|code| code == "0") {
            Ok(self)
        } else {
            Err(self.unexpected(&format!("a successful {answer}")))
        }
    }

    fn find(&self, key: &str) -> Option<&str> {
        self.0.split_whitespace().find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
    }

    fn field(&self, key: &str) -> Result<&str, Error> {
        self.find(key).ok_or_else(|| self.unexpected(key))
    }

    fn number<T: std::str::FromStr>(&self, key: &str) -> Result<T, Error> {
        self.field(key)?.parse().map_err(|_| self.unexpected(&format!("a number for {key}")))
    }

    fn unexpected(&self, wanted: &str) -> Error {
        trouble(format!(
            "expected {wanted}, but it said {:?}",
            self.0.chars().take(200).collect::<String>()
        ))
    }
}

fn trouble(problem: impl Display) -> Error {
    Error::Launcher { launcher: NAME, problem: problem.to_string() }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::unix::net::UnixStream;
    use std::thread;

    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    /// A client whose server says `script`, whatever it is asked, and then no more.
    fn scripted(script: Vec<u8>) -> Pmi {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        thread::spawn(move || {
            let _ = theirs.write_all(&script);
            let _ = theirs.shutdown(std::net::Shutdown::Write);
            io::copy(&mut theirs, &mut io::sink())
        });
        Pmi {
            server: Server::over(ours.into()),
            space: "job".into(),
            rank: 0,
            size: 2,
            piece_bytes: 4,
        }
    }

    #[test]
    fn a_refusal_is_quoted() {
        let error =
            scripted(b"cmd=get_result rc=1 msg=key_not_found\n".into()).get(1, "k").unwrap_err();
        assert!(error.to_string().contains("rc=1 msg=key_not_found"), "{error}");
    }

    #[test]
    fn an_endless_line_is_refused() {
        let error =
            scripted(vec![b'x'; 4 * REPLY_BYTES]).fence(Fence::Bare, &mut || ()).unwrap_err();
        assert!(error.to_string().contains("over the limit"), "{error}");
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn words_are_found_in_any_order_among_unknown_ones(
            mut words in prop::collection::vec("(x|rc|cmd|value)[a-z_]{1,4}=[ -~]{0,3}x", 0..4),
            places in any::<[prop::sample::Index; 2]>(),
        ) {
            for (place, word) in places.into_iter().zip(["cmd=get_result", "value=z00ff"]) {
                words.insert(place.index(words.len() + 1), word.into());
            }
            let value = scripted(format!("{}\r\n", words.join("  ")).into()).get(1, "k");
            prop_assert_eq!(value.unwrap(), [0, 255]);
        }

        #[test]
        fn a_value_comes_only_from_a_reply_that_holds_it(
            words in prop::collection::vec(
                "cmd=get_result|rc=(0|1|-1|)|value=[mzé]?[0-9a-g]{0,4}|\n|\\PC{0,6}",
                0..12,
            ),
        ) {
            let script = words.join(" ") + "\n";
            if let Ok(value) = scripted(script.clone().into()).get(1, "k") {
                prop_assert!(script.contains("cmd=get_result") && script.contains("value=z"));
                prop_assert!(value.iter().all(|byte| script.contains(&hex::encode([*byte]))));
            }
        }
    }
}
