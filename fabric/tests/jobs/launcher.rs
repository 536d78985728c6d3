//! Runs copies of this program as the ranks of a job. Each talks to its parent over its stdin.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{env, thread};

use ripstop_fabric::OutOfBand;

const PLACE: &str = "RIPSTOP_TEST_PLACE";
const PATIENCE: Duration = Duration::from_secs(300);

/// Starts `size` ranks, serves their allgathers, and returns how each ended.
///
/// A rank that a signal ends is left out from then on; one that fails ends the job.
pub fn launch(size: usize, prepare: impl Fn(&mut Command)) -> Vec<ExitStatus> {
    let start = |rank| {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let mut command = Command::new(env::current_exe().unwrap());
        command.env(PLACE, format!("{rank} {size}")).stdin(OwnedFd::from(theirs));
        prepare(&mut command);
        (command.spawn().unwrap(), ours)
    };
    let (mut ranks, lines): (Vec<_>, Vec<_>) = (0..size).map(start).unzip();
    thread::spawn(move || serve(&lines));
    let deadline = Instant::now() + PATIENCE;
    loop {
        let ended: Vec<_> = ranks.iter_mut().filter_map(|rank| rank.try_wait().unwrap()).collect();
        if ended.len() == size {
            return ended;
        }
        let failed = ended.iter().any(|status| status.code().is_some_and(|code| code != 0));
        if failed || Instant::now() > deadline {
            ranks.iter_mut().for_each(|rank| rank.kill().unwrap());
        }
        thread::sleep(Duration::from_millis(10));
    }
}

fn serve(lines: &[UnixStream]) {
    loop {
        let entries: Vec<_> = lines.iter().map(|line| read_entry(line).ok()).collect();
        if entries.iter().all(Option::is_none) {
            return;
        }
        let all: Vec<u8> =
            entries.iter().flat_map(|e| framed(e.as_deref().unwrap_or(&[]))).collect();
        // Writing to a dead rank fails.
        lines.iter().for_each(|mut line| drop(line.write_all(&all)));
    }
}

fn framed(entry: &[u8]) -> Vec<u8> {
    [&entry.len().to_ne_bytes(), entry].concat()
}

fn read_entry(mut line: &UnixStream) -> io::Result<Vec<u8>> {
    let mut len = [0; size_of::<usize>()];
    line.read_exact(&mut len)?;
    let mut entry = vec![0; usize::from_ne_bytes(len)];
    line.read_exact(&mut entry).map(|()| entry)
}

/// A rank's line to its parent.
pub struct Member {
    rank: usize,
    size: usize,
    line: UnixStream,
}

impl Member {
    /// `None` in the parent.
    pub fn join() -> Option<Member> {
        let place = env::var(PLACE).ok()?;
        let (rank, size) = place.split_once(' ').unwrap();
        let line = io::stdin().as_fd().try_clone_to_owned().unwrap().into();
        Some(Member { rank: rank.parse().unwrap(), size: size.parse().unwrap(), line })
    }

    /// Waits for all living ranks, calling `idle` meanwhile.
    pub fn barrier(&self, mut idle: impl FnMut()) {
        use rustix::net::{RecvFlags, recv};
        (&self.line).write_all(&framed(&[])).unwrap();
        while let Err(error) = recv(&self.line, &mut [0], RecvFlags::PEEK | RecvFlags::DONTWAIT) {
            assert_eq!(error.kind(), ErrorKind::WouldBlock);
            idle();
        }
        (0..self.size).for_each(|_| drop(read_entry(&self.line).unwrap()));
    }
}

impl OutOfBand for Member {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn allgather(&self, mine: &[u8]) -> Result<Vec<Vec<u8>>, String> {
        (&self.line).write_all(&framed(mine)).map_err(|error| error.to_string())?;
        (0..self.size).map(|_| read_entry(&self.line).map_err(|error| error.to_string())).collect()
    }
}
