//! The public face of the crate.

use ripstop_topology::Host;

use crate::business_cards::BusinessCards;
use crate::copy::{Extent, copy};
use crate::late::{Departure, LatePeers, Switchboard};
use crate::links::Links;
use crate::network::Network;
use crate::protocol::Protocol;
use crate::shm::{Arenas, SharedHeap, SharedMemory};
use crate::wire::Inbox;
use crate::{
    Awaited, Claimed, Config, Context, Delivery, Envelope, Error, Mode, OutOfBand, Outcome,
    Pattern, Span, Traffic, Transfer,
};

/// One rank's connection to all the ranks of its job, itself included.
///
/// Peers are job ranks, and after those any [late peers](Self::add_peer); another is a panic.
/// After [`open`](Self::open) no call blocks,
/// and transfers move only inside calls, mostly [`progress`](Self::progress).
pub struct Fabric {
    // Dropped first, so that the network lets go of buffers while their spans still exist.
    links: Links,
    protocol: Protocol,
    hosts: Vec<usize>,
    crowded: bool,
    any_crowded: bool,
    heap: Option<SharedHeap>,
    arenas: Option<Arenas>,
}

/// Opening, and what was found then.
impl Fabric {
    /// Connects to the other ranks, which all call this with the same settings: those that the
    /// cards were exchanged with.
    ///
    /// A job on one host needs no further allgather and never loads libfabric.
    pub fn open(
        mut cards: BusinessCards,
        oob: &dyn OutOfBand,
        host: &Host,
        config: &Config,
    ) -> Result<Fabric, Error> {
        cards.check_settings()?;
        let hosts = cards.hosts();
        let crowded = cards.is_crowded();
        let (shared, heap) = SharedMemory::open(cards.local_ranks(&hosts), host.caches(), crowded)?;
        let spans_hosts = hosts.iter().any(|&host| host != 0);
        let connect = || Network::open(oob, host, config, cards.key(), cards.is_one_namespace());
        let network = spans_hosts.then(connect).transpose()?;
        Ok(Fabric {
            links: Links::new(shared, network, &hosts, oob.rank()),
            protocol: Protocol::new(oob.size(), host.caches(), crowded),
            crowded,
            any_crowded: cards.is_any_crowded(),
            hosts,
            arenas: heap.as_ref().map(SharedHeap::arenas),
            heap,
        })
    }

    /// What the user should know about how the fabric was set up.
    pub fn warnings(&self) -> &[String] {
        self.links.network.as_ref().map_or(&[], Network::warnings)
    }

    /// The libfabric provider, if the job spans hosts.
    pub fn provider(&self) -> Option<&str> {
        self.links.network.as_ref().map(Network::provider)
    }

    /// The device through which this rank's packets go, if the job spans hosts.
    pub fn device(&self) -> Option<&str> {
        self.links.network.as_ref().map(Network::device)
    }

    /// How many ranks the job has.
    pub fn job_size(&self) -> usize {
        self.hosts.len()
    }

    /// The host of `peer`, numbered from 0. Without shared memory each rank is a host.
    pub fn host_of(&self, peer: usize) -> usize {
        self.hosts[peer]
    }

    /// Whether this kernel runs more of the job's ranks than it has CPUs, by affinity or quota.
    #[inline]
    pub fn crowded(&self) -> bool {
        self.crowded
    }

    /// Whether any kernel of the job is. All ranks get the same answer.
    pub fn any_crowded(&self) -> bool {
        self.any_crowded
    }

    /// The number of `peer` among the ranks of this host, if it is one of them.
    pub fn local_rank(&self, peer: usize) -> Option<usize> {
        self.links.local_rank(peer)
    }

    /// This host's heap, the first time that it is asked for, unless this rank is alone here.
    pub fn take_heap(&mut self) -> Option<SharedHeap> {
        self.heap.take()
    }

    /// Where this host's ranks keep the memory that they share, unless this rank is alone here.
    pub fn arenas(&self) -> Option<&Arenas> {
        self.arenas.as_ref()
    }
}

/// Late peers: processes of other jobs.
impl Fabric {
    /// Prepares for late peers, unless that has been done. Those on this host are reached through
    /// shared memory if that is wanted.
    pub fn open_to_late_peers<S: Switchboard + 'static>(
        &mut self,
        switchboard: impl FnOnce() -> S,
        wants_shared_memory: bool,
    ) -> Result<(), Error> {
        if self.links.late.is_none() {
            let late =
                LatePeers::new(self.job_size(), Box::new(switchboard()), wants_shared_memory);
            self.links.late = Some(Box::new(late?));
        }
        Ok(())
    }

    /// Adds a process of a job of so many ranks, and gives it the next number. It costs no
    /// connection until it is used.
    pub fn add_peer(&mut self, its_job_size: usize) -> usize {
        self.protocol.add_peer(its_job_size.max(self.job_size()));
        self.links.add_peer()
    }

    /// Makes sure of a [`Departure`] when `peer` ends, if it is a late one.
    pub fn watch_peer(&mut self, peer: usize) {
        self.links.late_to(peer).into_iter().for_each(|late| late.watch(peer));
    }

    /// The next late peer that has gone. The caller should [fail](Self::fail_peer) it.
    pub fn next_departure(&mut self) -> Option<Departure> {
        self.links.late.as_mut()?.departures.pop_front()
    }

    /// Tells the late peers that nothing more will come, and that this is no failure. The fabric
    /// must be [flushed](Self::is_flushed) before and after.
    pub fn part(&mut self) {
        self.links.late.iter_mut().for_each(|late| late.part());
    }
}

/// Starting transfers.
impl Fabric {
    /// A new matching space at this rank. Senders must be told its id. `None` if 2²⁰ are live.
    pub fn new_context(&mut self) -> Option<Context> {
        self.protocol.contexts.open()
    }

    /// Frees a context. Receives that are posted to it, and claimed messages, still complete.
    /// Its other messages are dropped, and sends that wait for those to be matched fail.
    pub fn free_context(&mut self, context: Context) {
        self.protocol.free_context(context);
    }

    /// Sends a message if that can be finished right now. If not, use [`send`](Self::send).
    ///
    /// # Safety
    /// `address` holds `len` readable bytes.
    #[inline(always)]
    pub unsafe fn try_send(
        &mut self,
        peer: usize,
        envelope: &Envelope,
        address: *const u8,
        len: usize,
    ) -> bool {
        let Self { protocol, links, .. } = self;
        let whole = || Span::Contiguous { address: address.cast_mut(), len };
        // SAFETY: the caller vouches for `address`.
        if peer == links.rank && unsafe { protocol.hand_over(links, *envelope, &whole()) } {
            return true;
        }
        // SAFETY: the caller vouches for `address`, and the payload is `len` bytes long.
        let fill =
            move |to: &mut [u8], stores| unsafe { copy(address, to.as_mut_ptr(), len, stores) };
        protocol.try_send(links, peer, envelope, Extent::like(address, len), fill)
    }

    /// Starts a send. Messages from one rank to another are matched in the order of their sends.
    ///
    /// # Safety
    /// `span` stays readable and unchanged until the transfer is done or abandoned.
    #[inline]
    pub unsafe fn send(
        &mut self,
        peer: usize,
        envelope: &Envelope,
        span: Span,
        mode: Mode,
    ) -> Transfer {
        // SAFETY: the caller's promise is the same.
        unsafe { self.protocol.send(&mut self.links, peer, envelope, span, mode) }
    }

    /// Starts a receive of the oldest message that `pattern` accepts.
    ///
    /// # Safety
    /// `span` stays writable, and nothing else uses it, until the transfer is done or abandoned.
    #[inline(always)]
    pub unsafe fn receive(&mut self, pattern: &Pattern, span: Span) -> Transfer {
        // SAFETY: the caller's promise is the same.
        unsafe { self.protocol.receive(&mut self.links, pattern, span) }
    }

    /// The message that a receive would match now. This makes no progress.
    pub fn probe(&mut self, pattern: &Pattern) -> Option<Delivery> {
        self.protocol.probe(pattern)
    }

    /// Whether a [`probe`](Self::probe) would find a message, for an observer. It may take long.
    pub fn has_message(&self, pattern: &Pattern) -> bool {
        self.protocol.has_message(pattern)
    }

    /// Like [`probe`](Self::probe), and takes the message out of matching.
    pub fn claim(&mut self, pattern: &Pattern) -> Option<(Claimed, Delivery)> {
        self.protocol.claim(pattern)
    }

    /// Starts the receive of a message that this fabric [claimed](Self::claim).
    ///
    /// # Safety
    /// As for [`receive`](Self::receive).
    pub unsafe fn receive_claimed(&mut self, claimed: Claimed, span: Span) -> Transfer {
        // SAFETY: the caller's promise is the same.
        unsafe { self.protocol.receive_stored(&mut self.links, claimed.0, span) }
    }

    /// Sends a control message that needs no receive, in order with other messages to `peer`.
    pub fn notify(&mut self, peer: usize, bytes: &[u8]) {
        self.protocol.queue_unmatched(peer, Inbox::Notices, bytes.to_vec());
        self.push(peer);
    }

    /// Whether a notice has arrived.
    #[inline]
    pub fn has_notice(&self) -> bool {
        !self.protocol.notices.is_empty()
    }

    /// The oldest notice that has arrived, and its sender.
    #[inline]
    pub fn next_notice(&mut self) -> Option<(usize, Vec<u8>)> {
        self.protocol.notices.pop_front()
    }

    /// Queues a message that needs no receive, and that unlike a notice counts as [`Traffic`]. It
    /// leaves with the next send to `peer`, [`push`](Self::push) or [`progress`](Self::progress).
    ///
    /// It takes no credit, so the caller must bound what it has unanswered.
    pub fn request(&mut self, peer: usize, bytes: Vec<u8>) {
        self.protocol.queue_unmatched(peer, Inbox::Requests, bytes);
    }

    /// Sends as much of what is queued for `peer` as there is room for.
    pub fn push(&mut self, peer: usize) {
        self.protocol.flush_to(&mut self.links, peer);
    }

    /// Whether a request has arrived.
    #[inline]
    pub fn has_request(&self) -> bool {
        !self.protocol.requests.is_empty()
    }

    /// The oldest request that has arrived, and its sender.
    #[inline]
    pub fn next_request(&mut self) -> Option<(usize, Vec<u8>)> {
        self.protocol.requests.pop_front()
    }
}

/// Finishing transfers. All of these ignore a stale id.
impl Fabric {
    /// Moves what can be moved without waiting, and says whether there was anything.
    ///
    /// An error means that the network broke, or that a peer broke the protocol and now counts as
    /// failed.
    #[inline]
    pub fn progress(&mut self) -> Result<bool, Error> {
        self.protocol.progress(&mut self.links)
    }

    /// Whether a long transfer is under way that moves only while this rank makes progress, and
    /// that may show nothing until it ends. A wait should then not sleep.
    pub fn needs_driving(&self) -> bool {
        self.links.network.as_ref().is_some_and(Network::needs_driving)
    }

    /// Whether `transfer` has an outcome to [`take`](Self::take).
    #[inline]
    pub fn is_done(&self, transfer: Transfer) -> bool {
        self.protocol.transfers.is_done(transfer)
    }

    /// The outcome of `transfer` if it is done, and then its id is stale.
    #[inline]
    pub fn take(&mut self, transfer: Transfer) -> Option<Outcome> {
        self.protocol.transfers.take(transfer)
    }

    /// [`take`](Self::take) for the usual case: a receive that is done and has at most `len` bytes.
    #[inline]
    pub fn take_delivery(&mut self, transfer: Transfer, len: usize) -> Option<Delivery> {
        self.protocol.transfers.take_delivery(transfer, len)
    }

    /// Has `token` join the [completions](Self::next_completion) when `transfer` is done, or now if
    /// it is. Its outcome is still to be taken. A later token replaces an earlier one.
    #[inline]
    pub fn watch(&mut self, transfer: Transfer, token: u64) {
        self.protocol.transfers.watch(transfer, token);
    }

    /// The token of the [watched](Self::watch) transfer that has been done for longest.
    #[inline]
    pub fn next_completion(&mut self) -> Option<u64> {
        self.protocol.transfers.completions.pop_front()
    }

    /// Lets `transfer` finish on its own, unobserved.
    pub fn detach(&mut self, transfer: Transfer) {
        self.protocol.transfers.discard(transfer);
    }

    /// Asks for `transfer` to end as [`Outcome::Cancelled`]. It ends normally if it has matched.
    ///
    /// For a send whose envelope has left, the answer comes when its receiver makes progress.
    pub fn cancel(&mut self, transfer: Transfer) {
        self.protocol.cancel(&mut self.links, transfer);
    }

    /// Ends `transfer` now and frees its id. Nothing touches its span afterwards.
    ///
    /// If it has matched, the other end either gets all its data or fails.
    pub fn abandon(&mut self, transfer: Transfer) {
        self.protocol.abandon(&mut self.links, transfer);
    }

    /// Like [`abandon`](Self::abandon), but the id stays, with [`Outcome::Failed`] to take.
    pub fn give_up(&mut self, transfer: Transfer) {
        self.protocol.abort(&mut self.links, transfer);
    }

    /// What `transfer` is waiting for. `None` if it is done, or will go on with no further call.
    pub fn awaited(&self, transfer: Transfer) -> Option<Awaited> {
        self.protocol.transfers.awaited(transfer)
    }

    /// The other end of `transfer`. `None` if it is done, or is a receive from any rank.
    pub fn peer_of(&self, transfer: Transfer) -> Option<usize> {
        self.protocol.transfers.peer_of(transfer)
    }

    /// How many messages have arrived that no receive has taken.
    pub fn unexpected_messages(&self) -> usize {
        self.protocol.stored_messages()
    }

    /// All transfers that [await](Self::awaited) something.
    pub fn unmatched(&self) -> Vec<(Transfer, Awaited)> {
        self.protocol.transfers.unmatched()
    }

    /// Makes all transfers with `peer`, now and later, end as [`Outcome::Failed`].
    ///
    /// Messages from it that have arrived whole can still be received.
    pub fn fail_peer(&mut self, peer: usize) {
        self.protocol.fail_peer(&mut self.links, peer, Error::PeerFailed { peer });
    }

    /// Why nothing can be sent to `peer` any more, if that is so.
    pub fn failure_of(&self, peer: usize) -> Option<&Error> {
        self.protocol.failure_of(peer)
    }

    /// The packets exchanged with `peer`, as of the last [`progress`](Self::progress).
    pub fn traffic(&self, peer: usize) -> Traffic {
        self.protocol.traffic(peer)
    }

    /// Whether any send or receive has been started and not yet taken.
    pub fn has_transfers(&self) -> bool {
        self.protocol.transfers.has_any()
    }

    /// Whether nothing is left to send. To close, make progress until this holds, go on making
    /// progress through a barrier of all ranks, and then drop the fabric.
    pub fn is_flushed(&self) -> bool {
        self.protocol.is_flushed()
            && self.links.network.as_ref().is_none_or(Network::is_flushed)
            && self.links.late.as_deref().is_none_or(LatePeers::is_flushed)
    }
}
