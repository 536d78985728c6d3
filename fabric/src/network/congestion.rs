//! Keeping BBR off the job's TCP connections.
//!
//! BBR is the default on many cloud images. It paces packets at the average rate that it has seen,
//! which for the bursts of a collective is far below the network's, and does more work for each
//! acknowledgement. libfabric has no setting for the algorithm and does not show its sockets, so
//! they are found among the process's descriptors by their addresses.

use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::time::Instant;

use rustc_hash::FxHashSet;
use rustix::net::{self, AddressFamily, SocketAddrAny, SocketType, sockopt};

/// Every kernel has it, and lets any user choose it. On a short path CUBIC behaves alike.
const REPLACEMENT: &str = "reno";
/// Searching takes at most one part in this many of a rank's time.
const SEARCH_SHARE: u32 = 100;

/// Switches the sockets of a job's endpoints as they connect.
pub(super) struct Congestion {
    /// Where the endpoints of all ranks listen.
    endpoints: FxHashSet<SocketAddr>,
    /// The count of connections at the last search.
    connections: usize,
    next_search: Instant,
}

impl Congestion {
    /// `None` unless these are the names of TCP endpoints, on a system whose default is BBR.
    pub fn replacing_bbr<'a>(names: impl Iterator<Item = &'a [u8]>) -> Option<Self> {
        let sample = net::socket(AddressFamily::INET, SocketType::STREAM, None).ok()?;
        uses_bbr(&sample).then_some(())?;
        let endpoints = names.map(socket_address).collect::<Option<_>>()?;
        let congestion = Self { endpoints, connections: 0, next_search: Instant::now() };
        // An accepted connection takes after its listener.
        congestion.search();
        Some(congestion)
    }

    /// Counts in an endpoint that has been opened since the start.
    pub fn add(&mut self, name: &[u8]) {
        self.endpoints.extend(socket_address(name));
    }

    /// Switches the listeners of this rank's new endpoints, before any peer knows of them.
    pub fn adopt(&mut self, names: &[Vec<u8>]) {
        names.iter().for_each(|name| self.add(name));
        self.search();
    }

    /// Looks for new sockets if the count of `connections` has changed.
    pub fn follow(&mut self, connections: usize) {
        if connections == self.connections {
            return;
        }
        let start = Instant::now();
        if start >= self.next_search {
            self.search();
            self.connections = connections;
            self.next_search = start + start.elapsed() * SEARCH_SHARE;
        }
    }

    /// A socket that cannot be found or switched works as before, so failures are ignored.
    fn search(&self) {
        let entries = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
        for number in entries.filter_map(|it| it.file_name().to_str()?.parse::<RawFd>().ok()) {
            // SAFETY: another thread may close it, but it is only asked about, which is harmless,
            // unless it is the provider's; and only this thread drives the provider.
            let socket = unsafe { BorrowedFd::borrow_raw(number) };
            if uses_bbr(socket) && self.is_of_an_endpoint(socket) {
                let _ = sockopt::set_tcp_congestion(socket, REPLACEMENT);
            }
        }
    }

    fn is_of_an_endpoint(&self, socket: BorrowedFd<'_>) -> bool {
        let ends = [net::getsockname(socket).ok(), net::getpeername(socket).ok().flatten()];
        let mut ends = ends.into_iter().filter_map(|end| SocketAddr::try_from(end?).ok());
        ends.any(|end| self.endpoints.contains(&end))
    }
}

fn uses_bbr(socket: impl AsFd) -> bool {
    sockopt::tcp_congestion(socket).is_ok_and(|name| name.starts_with("bbr"))
}

/// The address that is the name of a TCP endpoint.
fn socket_address(name: &[u8]) -> Option<SocketAddr> {
    let lengths = size_of::<libc::sa_family_t>()..=size_of::<libc::sockaddr_storage>();
    lengths.contains(&name.len()).then_some(())?;
    // SAFETY: the bytes are copied, and their length is in the range that this asks for.
    unsafe { SocketAddrAny::read(name.as_ptr().cast(), name.len() as u32) }.try_into().ok()
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn only_the_sockets_of_endpoints_are_theirs() {
        let [ours, other] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let name = net::getsockname(&ours).unwrap();
        // SAFETY: the address holds that many bytes.
        let name =
            unsafe { std::slice::from_raw_parts(name.as_ptr().cast(), name.addr_len() as usize) };
        let endpoints = [socket_address(name).unwrap()].into_iter().collect();
        let congestion = Congestion { endpoints, connections: 0, next_search: Instant::now() };
        for (listener, is_ours) in [(ours, true), (other, false)] {
            let caller = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            let (callee, _) = listener.accept().unwrap();
            for socket in [listener.as_fd(), caller.as_fd(), callee.as_fd()] {
                // The kernel may have no BBR, or keep it from this user.
                let had_bbr = sockopt::set_tcp_congestion(socket, "bbr").is_ok();
                assert_eq!(congestion.is_of_an_endpoint(socket), is_ours);
                congestion.search();
                assert_eq!(uses_bbr(socket), had_bbr && !is_ours);
            }
        }
    }
}
