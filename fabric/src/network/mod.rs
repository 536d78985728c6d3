//! Bytes between hosts, over libfabric.
//!
//! A rank has two endpoints. One carries *packets*: small, reliable, in order, into buffers posted
//! beforehand ([`packets`]). The other carries *bulk* data straight between user buffers, and is
//! closed and reopened when that is the only way to take a buffer back ([`bulk`]).
//!
//! One code path serves every provider, steered by what `fi_getinfo` returned.

mod bulk;
mod congestion;
mod domain;
mod endpoint;
mod frame;
mod library;
mod memlock;
mod offer;
mod packets;
mod probe;
mod providers;
mod routes;
mod setup;
mod sys;
#[cfg(test)]
mod tests;

use ripstop_topology::Host;

use crate::{Config, Error, OutOfBand};
use bulk::Bulk;
pub(crate) use bulk::Rkey;
use congestion::Congestion;
use packets::{Arrival, Packets};
pub use providers::{Providers, providers};

/// Polls between looks at what is normally idle, each of which may cost a system call.
const POLLS_PER_SWEEP: u32 = 256;

/// This rank's way to the ranks on other hosts.
pub(crate) struct Network {
    packets: Packets,
    bulk: Bulk,
    congestion: Option<Congestion>,
    provider: String,
    device: String,
    warnings: Vec<String>,
    polls: u32,
}

// SAFETY: every libfabric object, and every clone of an `Rc`, is owned by this one value, and
// FI_THREAD_DOMAIN lets any one thread at a time use them.
unsafe impl Send for Network {}

/// What [`Network::poll`] found.
pub(crate) enum Event<'a> {
    /// The next packet from `peer`.
    Packet { peer: usize, bytes: &'a [u8] },
    /// A bulk transfer has ended, and its buffer is the caller's again.
    BulkDone { token: u64, result: Result<(), Error> },
    /// Packets to or from `peer` were lost. The caller should fail it.
    PeerError { peer: usize, error: Error },
}

impl Network {
    /// Agrees on a provider and interfaces with all other ranks, and exchanges addresses.
    ///
    /// If `one_kernel_namespace`, sockets listen on loopback alone.
    pub(crate) fn open(
        oob: &dyn OutOfBand,
        host: &Host,
        config: &Config,
        key: [u8; 16],
        one_kernel_namespace: bool,
    ) -> Result<Self, Error> {
        setup::agree(oob, host, config, key, one_kernel_namespace)
    }

    /// The provider's full name, such as `verbs;ofi_rxm`.
    pub(crate) fn provider(&self) -> &str {
        &self.provider
    }

    pub(crate) fn device(&self) -> &str {
        &self.device
    }

    /// What the user should hear once for the job.
    pub(crate) fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The largest packet, which is the same on all ranks.
    pub(crate) fn packet_bytes(&self) -> usize {
        self.packets.packet_bytes()
    }

    /// Sends the `len` bytes that `fill` writes, or returns false without calling it.
    ///
    /// There is no room for a first packet until the peer has polled, too.
    #[inline]
    pub(crate) fn try_send(
        &mut self,
        peer: usize,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> bool {
        self.packets.try_send(peer, len, fill)
    }

    /// Until [`uncork`](Self::uncork), packets that follow each other to one peer travel together.
    pub(crate) fn cork(&mut self) {
        self.packets.cork();
    }

    /// Sends what [`cork`](Self::cork) held back.
    pub(crate) fn uncork(&mut self) {
        self.packets.uncork();
    }

    /// Moves what can be moved, and says whether anything did.
    pub(crate) fn poll(&mut self, mut on: impl FnMut(Event<'_>)) -> Result<bool, Error> {
        let bulk = &mut self.bulk;
        let mut moved = self.packets.poll(|peer, arrival| match arrival {
            Arrival::Packet(bytes) => on(Event::Packet { peer, bytes }),
            Arrival::Control(bytes) => {
                if let Err(error) = bulk.obey(peer, bytes) {
                    on(Event::PeerError { peer, error });
                }
            }
            Arrival::Loss(error) => on(Event::PeerError { peer, error }),
        })?;

        self.polls = self.polls.wrapping_add(1);
        let sweep = self.polls.is_multiple_of(POLLS_PER_SWEEP);
        if sweep {
            self.sweep()?;
        }
        // An idle endpoint may still owe a peer the last word of the provider's own protocol.
        if sweep || self.bulk.is_active() {
            moved |= self.bulk.poll()?;
            self.send_controls();
            while let Some((token, result)) = self.bulk.next_ended() {
                on(Event::BulkDone { token, result });
                moved = true;
            }
        }
        self.packets.return_credits();
        Ok(moved)
    }

    /// Gets ready for `len` bytes from `peer`, which needs the rkey to [`push`](Self::push) them.
    ///
    /// # Safety
    /// `address` must be writable for `len` bytes, and otherwise unused, until `token` is reported
    /// or abandoned, or `peer` is failed.
    pub(crate) unsafe fn expose(
        &mut self,
        peer: usize,
        address: *mut u8,
        len: usize,
        token: u64,
    ) -> Result<Rkey, Error> {
        // SAFETY: the caller's promise is the one needed.
        let rkey = unsafe { self.bulk.expose(peer, address, len, token) };
        self.send_controls();
        rkey
    }

    /// Sends the `len` bytes that `peer` exposed a buffer for.
    ///
    /// # Safety
    /// `address` must be readable for `len` bytes, and unchanged, until `token` is reported or
    /// abandoned, or `peer` is failed.
    pub(crate) unsafe fn push(
        &mut self,
        peer: usize,
        rkey: Rkey,
        address: *const u8,
        len: usize,
        token: u64,
    ) -> Result<(), Error> {
        // SAFETY: the caller's promise is the one needed.
        let pushed = unsafe { self.bulk.push(peer, rkey, address, len, token) };
        self.send_controls();
        pushed
    }

    /// Takes a bulk transfer's buffer back. `token` is never reported; the peer's side fails.
    pub(crate) fn abandon(&mut self, token: u64) {
        self.bulk.abandon(token);
        self.send_controls();
    }

    /// Abandons every bulk transfer with `peer`, and discards packets to and from it from now on.
    pub(crate) fn fail_peer(&mut self, peer: usize) {
        self.packets.fail_peer(peer);
        self.bulk.fail_peer(peer);
        self.send_controls();
    }

    /// Whether the provider has taken all that is to be sent to living peers.
    pub(crate) fn is_flushed(&self) -> bool {
        self.packets.is_flushed() && !self.bulk.is_sending()
    }

    #[cold]
    fn sweep(&mut self) -> Result<(), Error> {
        if let Some(congestion) = &mut self.congestion {
            congestion.follow(self.packets.connections() + self.bulk.connections());
        }
        self.packets.check_health()?;
        self.bulk.check_health()
    }

    fn send_controls(&mut self) {
        while let Some((peer, control)) = self.bulk.next_control() {
            self.packets.send_control(peer, control);
        }
    }
}
