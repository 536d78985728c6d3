//! Receives that fetch an offered message from its sender's memory, inside a host.
//!
//! Where that is the faster way, a receive pulls everything and never accepts the offer. Otherwise
//! it accepts, and pulls only while nothing comes: the sender may be computing. Packets fill it from
//! the start and pulls from the end, so neither repeats the other's work.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::Protocol;
use super::costs::Costs;
use super::transfers::Stage;
use crate::copy::Stores;
use crate::links::Links;
use crate::wire::{Header, Source};
use crate::{Span, Transfer};

/// Below this many bytes the system call costs more than a second copy.
const SHORTEST: usize = 32 << 10;
/// How long a receive lets nothing happen before it pulls. A sender that is inside a call answers
/// sooner, unless it has to wait for a CPU.
const PATIENCE: Duration = Duration::from_micros(10);
const CROWDED_PATIENCE: Duration = Duration::from_micros(100);
/// The bounds on one read. It doubles while the sender stays away.
const FIRST_CHUNK: usize = 128 << 10;
const LARGEST_CHUNK: usize = 1 << 20;

pub(super) struct Pulls {
    /// Oldest first. Some may have ended.
    receives: VecDeque<Pull>,
    pub(super) costs: Costs,
    pub(super) latest_send: Option<Transfer>,
    /// Whether a send has been seen under way since the latest long receive matched.
    is_sending: bool,
    pub(super) crowded: bool,
    idle_since: Option<Instant>,
    chunk: usize,
    /// For a receive with gaps.
    bounce: Vec<u8>,
}

#[derive(Clone, Copy)]
struct Pull {
    receive: Transfer,
    source: Source,
    has_accepted: bool,
}

impl Pulls {
    pub(super) fn new(crowded: bool) -> Self {
        Self {
            receives: VecDeque::new(),
            costs: Costs::default(),
            latest_send: None,
            is_sending: false,
            crowded,
            idle_since: None,
            chunk: FIRST_CHUNK,
            bounce: Vec::new(),
        }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.receives.is_empty()
    }

    /// Whether nothing has `moved` for long.
    fn has_stalled(&mut self, moved: bool) -> bool {
        if moved {
            (self.idle_since, self.chunk) = (None, FIRST_CHUNK);
            return false;
        }
        let patience = if self.crowded { CROWDED_PATIENCE } else { PATIENCE };
        self.idle_since.get_or_insert_with(Instant::now).elapsed() >= patience
    }
}

impl Protocol {
    /// Notes that a receive which is to be filled could pull, and says whether it will pull all.
    pub(super) fn consider_pulling(
        &mut self,
        links: &mut Links,
        receive: Transfer,
        source: Source,
    ) -> bool {
        let entry = self.transfers.get(receive).expect("it has just matched");
        let Stage::Filling { pulled: len, .. } = entry.stage else { return false };
        let could_pull = len >= SHORTEST;
        let local_rank = links.local_rank(entry.peer);
        let Some(local_rank) = local_rank.filter(|&it| could_pull && links.shared.can_read(it))
        else {
            return false;
        };
        let is_contiguous = entry.span.address().is_some();
        // A send of this exchange may not have begun yet, so the previous one counts too.
        let was_sending = std::mem::take(&mut self.pulls.is_sending);
        self.note_whether_sending();
        let Pulls { receives, costs, is_sending, crowded, idle_since, .. } = &mut self.pulls;
        let copies_overlap = !was_sending && !*is_sending && !*crowded;
        let pulls_all = is_contiguous
            && (links.shared.is_own(local_rank) || costs.prefers_pull(len, copies_overlap));
        let pull = Pull { receive, source, has_accepted: !pulls_all };
        // Nothing else would move one that has not accepted, so none waits behind one that has.
        let place = if pulls_all {
            receives.partition_point(|it| !it.has_accepted)
        } else {
            receives.len()
        };
        receives.insert(place, pull);
        *idle_since = None;
        pulls_all
    }

    /// How many receives from `peer` will go on with no packet from either end.
    pub(super) fn pulls_from(&self, peer: usize) -> usize {
        let is_from_it = |pull: &&Pull| self.transfers.peer_of(pull.receive) == Some(peer);
        self.pulls.receives.iter().filter(is_from_it).count()
    }

    pub(super) fn note_whether_sending(&mut self) {
        let is_under_way = |send| self.transfers.peer_of(send).is_some();
        self.pulls.is_sending |= self.pulls.latest_send.is_some_and(is_under_way);
    }

    /// Pulls a chunk if one is due, and says whether it did. Something else may have `moved`.
    pub(super) fn pull(&mut self, links: &mut Links, moved: bool) -> bool {
        while let Some(&pull) = self.pulls.receives.front() {
            if self.transfers.peer_of(pull.receive).is_none() {
                self.pulls.receives.pop_front();
            } else if pull.has_accepted && !self.pulls.has_stalled(moved) {
                break;
            } else {
                self.pull_chunk(links, pull);
                return true;
            }
        }
        false
    }

    fn pull_chunk(&mut self, links: &mut Links, Pull { receive, source, has_accepted }: Pull) {
        self.note_whether_sending();
        let Pulls { receives, costs, chunk, bounce, .. } = &mut self.pulls;
        let entry = self.transfers.get(receive).expect("it has not ended");
        let Stage::Filling { delivery, send, arrived, ref mut pulled } = entry.stage else {
            unreachable!("it is filled until it ends");
        };
        let (peer, wanted) = (entry.peer, delivery.len.min(entry.span.len()));
        let local_rank = links.local_rank(peer).expect("it is on this host");
        let len = (*pulled - arrived).min(if has_accepted { *chunk } else { LARGEST_CHUNK });
        let (at, began) = (*pulled - len, Instant::now());
        // SAFETY: the range is within the span, which is writable until its transfer ends.
        let is_read = unsafe {
            fetch(&entry.span, (at, len), bounce, |to, at, len| {
                links.shared.read(local_rank, (source, at), to, len)
            })
        };
        if !is_read {
            receives.pop_front();
            *pulled = wanted;
            if !has_accepted {
                self.peers.tell(peer, Header::Accept { send, receive, len: wanted });
            }
        } else if !has_accepted || !links.shared.has_packet(local_rank) {
            // With a packet waiting, the sender may have sent the rest and taken its buffer back.
            (*pulled, *chunk) = (at, LARGEST_CHUNK.min(2 * *chunk));
            let is_typical = 2 * len >= wanted.min(LARGEST_CHUNK);
            if !has_accepted && is_typical && !links.shared.is_own(local_rank) {
                costs.pulled(wanted, len, began.elapsed());
            }
            if at == arrived {
                self.end_filling(receive);
            }
        }
    }
}

/// Fills a range of a span by `read`, which copies so many bytes of the message from an offset.
///
/// # Safety
/// The span is writable, and holds the range.
unsafe fn fetch(
    span: &Span,
    (at, len): (usize, usize),
    bounce: &mut Vec<u8>,
    read: impl Fn(*mut u8, usize, usize) -> bool,
) -> bool {
    if let Some(address) = span.address() {
        return read(address.wrapping_add(at), at, len);
    }
    bounce.resize(FIRST_CHUNK, 0);
    (at..at + len).step_by(FIRST_CHUNK).all(|from| {
        let piece = &mut bounce[..FIRST_CHUNK.min(at + len - from)];
        let is_read = read(piece.as_mut_ptr(), from, piece.len());
        // SAFETY: as the caller says.
        unsafe { span.store(from, if is_read { piece } else { &[] }, Stores::Cached) };
        is_read
    })
}
