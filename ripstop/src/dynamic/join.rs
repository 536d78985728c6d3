//! Connecting two processes that share a socket of the program's own.
//!
//! The socket carries only the name of a port, in pieces of fixed length, so that nothing is read
//! from it that the program will send next.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use ripstop_launch::Port;
use ripstop_topology::HostId;
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};

use super::conversation::{self, Conversation};
use crate::collective::Collectives;
use crate::create::introduce;
use crate::error::ensure;
use crate::progress::{Need, Worker};
use crate::{Error, ErrorKind, Result};

/// Tells this protocol, and its version, from whatever else may be on the socket.
const GREETING: &[u8] = b"ripstop-join-1";
const WAITING: &str = "called MPI_Comm_join, and waited for the other end of its socket";

/// `alone` holds only this process.
pub(crate) fn join(alone: &Arc<Collectives>, socket: BorrowedFd<'_>) -> Result<Arc<Collectives>> {
    let worker = alone.worker();
    introduce(alone, 0, || {
        let greeting = [GREETING, &HostId::current()?.to_bytes()].concat();
        let theirs = swap(worker, socket, &greeting)?;
        ensure!(
            theirs.starts_with(GREETING),
            Job,
            "the socket's other end is not in MPI_Comm_join"
        );

        let port = Port::open(theirs != greeting)?;
        let mine = format!("{:1$}", port.name(), Port::NAME_BYTES);
        let theirs = String::from_utf8_lossy(&swap(worker, socket, mine.as_bytes())?).into_owned();
        if mine < theirs {
            let call = conversation::call(worker, theirs.trim_end().into());
            swap(worker, socket, &[call.is_ok().into()])?;
            return Conversation::begin(worker, call?, None);
        }
        // The other says when it has called, so that a failure there is no hang here.
        swap(worker, socket, &[0])?;
        let unheard = || Error::new(ErrorKind::Job, "the other process could not call this one");
        Conversation::answer(worker, port.next_caller().ok_or_else(unheard)?.1)
    })
}

/// Writes `mine`, and reads as many bytes. The socket may be blocking or not.
fn swap(worker: &Worker, socket: BorrowedFd<'_>, mine: &[u8]) -> Result<Vec<u8>> {
    let (mut theirs, mut sent, mut received) = (vec![0; mine.len()], 0, 0);
    let mut step = || -> io::Result<bool> {
        if sent < mine.len() {
            sent += send(socket, &mine[sent..], SendFlags::DONTWAIT | SendFlags::NOSIGNAL)?;
            return Ok(false);
        }
        match recv(socket, &mut theirs[received..], RecvFlags::DONTWAIT)? {
            (0, _) => return Err(io::ErrorKind::UnexpectedEof.into()),
            (len, _) => received += len,
        }
        Ok(received == mine.len())
    };
    let is_passing =
        |cause: &io::Error| matches!(Errno::from_io_error(cause), Some(Errno::AGAIN | Errno::INTR));
    let outcome = |_: &mut _| match step() {
        Ok(is_done) => is_done.then_some(Ok(())),
        Err(cause) if is_passing(&cause) => None,
        Err(cause) => Some(Err(cause)),
    };
    worker.wait(|| Need::OtherJob(WAITING), outcome)?.map_err(|cause| {
        Error::new(ErrorKind::Job, format_args!("cannot use the socket: {cause}"))
    })?;
    Ok(theirs)
}
