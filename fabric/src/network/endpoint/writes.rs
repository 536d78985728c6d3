//! Writing straight into a peer's memory, and signalling that it is done.

use std::cell::Cell;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use super::region::Region;
use super::{ANY_SOURCE, Address, Direction, Endpoint, NO_DESCRIPTOR, Refusal, Use};
use crate::network::domain::call;

/// Where a peer may write, and the signal with which it says that it has.
#[derive(Clone, Copy, Debug, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct Target {
    key: u64,
    address: u64,
    pub len: u32,
    /// A context's index and generation.
    signal: [u16; 2],
}

/// What an endpoint needs to tell which target a signal is for.
pub struct Signals {
    /// Counts each context's signals, so that an old one is not taken for the latest.
    generations: Box<[u16]>,
    /// Where each context receives a signal that comes as a message.
    letters: Box<[Cell<u32>]>,
    /// Receives that are posted for such signals, and the targets that wait for one.
    pub(super) mailboxes: usize,
    awaited: usize,
}

impl Signals {
    pub(super) fn new(contexts: usize) -> Self {
        let (generations, letters) =
            (vec![0; contexts].into(), vec![Cell::new(0); contexts].into());
        Self { generations, letters, mailboxes: 0, awaited: 0 }
    }
}

impl<L: Copy> Endpoint<L> {
    /// Lets a peer write `bytes`. This counts as a receive, which the peer's signal completes.
    /// `key` is used if the provider has none of its own, and must differ from all others in use.
    ///
    /// # Safety
    /// As for [`receive`](Self::receive).
    pub unsafe fn expose(
        &mut self,
        bytes: *mut [u8],
        key: u64,
        label: L,
    ) -> Result<Target, Refusal> {
        let apart = usize::from(self.domain.offer().limits.signals_apart);
        self.post_mailboxes(apart)?;
        let index = self.next_free(Direction::Receive)?;
        // SAFETY: the region closes on completion or with the endpoint, as the caller expects.
        let region =
            unsafe { Region::target(&self.domain, bytes, key) }.map_err(Refusal::Failed)?;
        let virtual_addresses = self.domain.offer().limits.virtual_addresses;
        let target = Target {
            key: region.key(),
            address: if virtual_addresses { bytes.addr() as u64 } else { 0 },
            len: bytes.len().try_into().expect("chunks are under 4 GiB"),
            signal: [index as u16, 0],
        };
        self.free[Direction::Receive as usize].pop();
        self.regions[index] = Some(region);
        self.signals.awaited += apart;
        Ok(self.renew(target, label))
    }

    /// Gives a target that is still exposed a new label and signal. The old signal is ignored.
    pub fn renew(&mut self, target: Target, label: L) -> Target {
        let [index, _] = target.signal;
        self.uses[usize::from(index)] = Use::Exposed(label);
        let generation = &mut self.signals.generations[usize::from(index)];
        *generation = generation.wrapping_add(1);
        Target { signal: [index, *generation], ..target }
    }

    /// Writes `bytes` to a peer's target, which [`signal`](Self::signal) must follow.
    ///
    /// # Safety
    /// As for [`send`](Self::send).
    pub unsafe fn write(
        &mut self,
        to: Address,
        bytes: *const [u8],
        target: Target,
        label: L,
    ) -> Result<(), Refusal> {
        let index = self.next_free(Direction::Send)?;
        let region = (self.domain.offer().limits.pins_memory)
            // SAFETY: the region closes on completion or with the endpoint, as the caller expects.
            .then(|| unsafe { Region::source(&self.domain, bytes, index as u64) })
            .transpose()
            .map_err(Refusal::Failed)?;
        let start = region.as_ref().and_then(Region::copy).unwrap_or(bytes.cast()).cast();
        let local = region.as_ref().map_or(NO_DESCRIPTOR, Region::descriptor);
        let (len, to, Target { address, key, .. }) = (bytes.len(), to.0, target);
        let data = bytemuck::cast::<_, u32>(target.signal).into();
        let apart = self.domain.offer().limits.signals_apart;
        self.post(
            Direction::Send,
            Use::Posted(Direction::Send, label),
            // SAFETY: the caller's promise.
            |endpoint, context| unsafe {
                if apart {
                    call!(endpoint, rma.write(start, len, local, to, address, key, context))
                } else {
                    call!(
                        endpoint,
                        rma.writedata(start, len, local, data, to, address, key, context)
                    )
                }
            },
        )?;
        self.regions[index] = region;
        Ok(())
    }

    /// Has a target complete once the write to it is in, unless that write sees to it.
    pub fn signal(&mut self, to: Address, target: Target) -> Result<(), Refusal> {
        if self.domain.offer().limits.signals_apart {
            self.inject(to, bytemuck::bytes_of(&target.signal))?;
        }
        Ok(())
    }

    /// Posts a receive for each signal that is awaited as a message, and for `extra` more.
    pub(super) fn post_mailboxes(&mut self, extra: usize) -> Result<(), Refusal> {
        while self.signals.mailboxes < self.signals.awaited + extra {
            let letter = self.signals.letters[self.next_free(Direction::Receive)?].as_ptr().cast();
            // SAFETY: the letter is this context's own, and outlives the endpoint.
            self.post(Direction::Receive, Use::Mailbox, |endpoint, context| unsafe {
                call!(
                    endpoint,
                    msg.recv(letter, size_of::<u32>(), NO_DESCRIPTOR, ANY_SOURCE, context)
                )
            })?;
            self.signals.mailboxes += 1;
        }
        Ok(())
    }

    pub(super) fn open_mailbox(&mut self, index: usize) -> Option<L> {
        self.signalled(self.signals.letters[index].take())
    }

    /// Completes the target whose latest signal this is, if there is one.
    pub(super) fn signalled(&mut self, signal: u32) -> Option<L> {
        let [index, generation]: [u16; 2] = bytemuck::cast(signal);
        let index = usize::from(index);
        let &Use::Exposed(label) = self.uses.get(index)? else { return None };
        (self.signals.generations[index] == generation).then(|| {
            self.signals.awaited -= usize::from(self.domain.offer().limits.signals_apart);
            self.vacate(Direction::Receive, index);
            label
        })
    }
}
