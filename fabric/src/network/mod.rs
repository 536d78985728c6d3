//! Bytes between hosts, over libfabric.
//!
//! A rank has an endpoint for *packets*: small, reliable, in order, into buffers posted beforehand
//! ([`packets`]). *Bulk* data is read straight from one user buffer into another, through that
//! endpoint or through others ([`bulk`]).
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

use std::ptr;

use ripstop_topology::Host;

use crate::{Config, Error, OutOfBand};
use bulk::Bulk;
pub(crate) use bulk::Rkey;
use congestion::Congestion;
use packets::{Arrival, Packets};
pub use providers::{Providers, providers};

/// Polls between looks at what is normally idle, each of which may cost a system call.
const POLLS_PER_SWEEP: u32 = 256;

/// On a device, fewer bytes than this are copied sooner than an offer is answered.
const DEVICE_EAGER_BYTES: usize = 128 << 10;
/// And fewer than this are not worth registering, even if they have been offered.
const DEVICE_PULL_BYTES: usize = 64 << 10;

/// This rank's way to the ranks on other hosts.
pub(crate) struct Network {
    // Dropped first, as its endpoint may be reading into memory of the other's.
    packets: Packets,
    bulk: Bulk,
    /// Controls that have arrived in this poll, and from whom.
    controls: Vec<(usize, Vec<u8>)>,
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
    /// A pull has ended, and its buffer is the caller's again. If it is not whole, its sender may
    /// still have the bytes.
    Pulled { token: u64, is_whole: bool },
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

    /// The longest message that is better copied through packets than read. Over sockets, the
    /// round trip of an offer costs about as much as copying two packets.
    pub(crate) fn eager_bytes(&self) -> usize {
        if self.bulk.is_over_sockets() { 2 * self.packet_bytes() } else { DEVICE_EAGER_BYTES }
    }

    /// The shortest offered message that is better pulled than sent in packets.
    pub(crate) fn pull_bytes(&self) -> usize {
        if self.bulk.is_over_sockets() { self.packet_bytes() + 1 } else { DEVICE_PULL_BYTES }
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
        let mut moved = self.packets.poll(|peer, arrival| match arrival {
            Arrival::Packet(bytes) => on(Event::Packet { peer, bytes }),
            Arrival::Control(bytes) => self.controls.push((peer, bytes.into())),
            Arrival::Loss(error) => on(Event::PeerError { peer, error }),
        })?;
        self.polls = self.polls.wrapping_add(1);
        let is_sweep = self.polls.is_multiple_of(POLLS_PER_SWEEP);
        // An idle endpoint may still owe a peer the last word of the provider's own protocol.
        if is_sweep || self.bulk.is_active() || !self.controls.is_empty() {
            moved |= self.poll_bulk(is_sweep, &mut on)?;
        }
        self.packets.return_credits();
        Ok(moved)
    }

    /// Lets `peer` [pull](Self::pull) `len` bytes, by the rkey that this returns, until `token` is
    /// retracted. Until then it returns the same again. `None` if they must go as packets.
    ///
    /// # Safety
    /// `address` must be readable for `len` bytes, and unchanged, until `token` is retracted or
    /// abandoned, or `peer` is failed.
    pub(crate) unsafe fn expose(
        &mut self,
        peer: usize,
        address: *const u8,
        len: usize,
        token: u64,
    ) -> Option<Rkey> {
        self.open_rails();
        let bytes = ptr::slice_from_raw_parts(address, len);
        // SAFETY: the caller's promise is the one needed.
        unsafe { self.bulk.expose(&mut self.packets, peer, bytes, token) }
    }

    /// Forgets what `token` has exposed, if anything, as `peer` is known to read it no more.
    pub(crate) fn retract(&mut self, peer: usize, token: u64) {
        self.bulk.retract(&mut self.packets, peer, token);
    }

    /// Starts to read the first `len` bytes that `peer` has exposed, or says that it cannot.
    ///
    /// # Safety
    /// `address` must be writable for `len` bytes, which are more than none, and otherwise unused,
    /// until `token` is reported or abandoned, or `peer` is failed.
    pub(crate) unsafe fn pull(
        &mut self,
        peer: usize,
        rkey: &Rkey,
        address: *mut u8,
        len: usize,
        token: u64,
    ) -> bool {
        self.open_rails();
        let buffer = ptr::slice_from_raw_parts_mut(address, len);
        // SAFETY: the caller's promise is the one needed.
        unsafe { self.bulk.pull(&mut self.packets, peer, rkey, buffer, token) }
    }

    /// Takes back the buffer that `token` pulls into or exposes. A pull is never reported. A peer's
    /// pull is whole only if it has the right bytes, and what was exposed is still to be retracted.
    pub(crate) fn abandon(&mut self, token: u64) {
        self.bulk.abandon(&mut self.packets, token);
    }

    /// Abandons every bulk transfer with `peer`, and discards packets to and from it from now on.
    pub(crate) fn fail_peer(&mut self, peer: usize) {
        self.packets.fail_peer(peer);
        self.bulk.fail_peer(&mut self.packets, peer);
    }

    /// Whether the provider has taken all that is to be sent to living peers.
    pub(crate) fn is_flushed(&self) -> bool {
        self.packets.is_flushed()
    }

    /// Whether a long transfer is under way that moves only while this rank polls.
    pub(crate) fn needs_driving(&self) -> bool {
        self.bulk.needs_driving()
    }

    /// A job that sends nothing long never pays for them.
    fn open_rails(&mut self) {
        if self.bulk.open_once()
            && let Some(congestion) = &mut self.congestion
        {
            congestion.adopt(&self.bulk.take_names());
        }
    }

    #[inline(never)]
    fn poll_bulk(&mut self, is_sweep: bool, on: &mut dyn FnMut(Event<'_>)) -> Result<bool, Error> {
        for (peer, control) in self.controls.drain(..) {
            if let Err(error) = self.bulk.obey(&mut self.packets, peer, &control) {
                on(Event::PeerError { peer, error });
            }
        }
        if is_sweep {
            self.sweep()?;
        }
        let mut moved = self.bulk.poll(&mut self.packets)?;
        while let Some((token, is_whole)) = self.bulk.next_ended() {
            on(Event::Pulled { token, is_whole });
            moved = true;
        }
        Ok(moved)
    }

    #[cold]
    fn sweep(&mut self) -> Result<(), Error> {
        let names = self.bulk.take_names();
        if let Some(congestion) = &mut self.congestion {
            names.iter().for_each(|name| congestion.add(name));
            congestion.follow(self.packets.connections() + self.bulk.connections());
        }
        self.packets.sweep()?;
        self.bulk.sweep(&mut self.packets)
    }
}
