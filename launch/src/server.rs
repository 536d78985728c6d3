//! A thread that answers a socket for as long as its owner lives.

use std::io;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::thread::JoinHandle;

use crate::linux;
use crate::waits::Waits;

/// Dropping it waits for the thread, so that its sockets are closed by then.
pub(crate) struct Server {
    bell: UnixStream,
    thread: Option<JoinHandle<()>>,
}

/// How the thread hears that it is to end.
pub(crate) struct Stop(UnixStream);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wake {
    Work,
    Stop,
}

impl Server {
    pub(crate) fn start(serve: impl FnOnce(Stop) + Send + 'static) -> io::Result<Self> {
        let (bell, stop) = UnixStream::pair()?;
        let thread = linux::spawn_without_signals("ripstop-launch", || serve(Stop(stop)))?;
        Ok(Self { bell, thread: Some(thread) })
    }
}

impl Stop {
    /// Sleeps until one of `waits` is ready, and says whether to end instead.
    pub(crate) fn comes_during<'a>(&'a self, mut waits: Waits<'a, Wake>) -> bool {
        waits.readable(self.0.as_fd(), Wake::Stop);
        waits.wait().map_or(true, |ready| ready.contains(&Wake::Stop))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Neither fails in a way that leaves anything to do.
        let _ = self.bell.shutdown(Shutdown::Both);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
