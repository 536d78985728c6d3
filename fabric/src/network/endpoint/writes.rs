//! Writing straight into a peer's memory.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use super::region::Region;
use super::{Address, Direction, Endpoint, NO_DESCRIPTOR, Refusal};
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

/// Whether a write completes its target.
#[derive(Clone, Copy)]
pub enum Signal {
    Without,
    With,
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
        Ok(self.renew(target, label))
    }

    /// Gives a target that is still exposed a new label and signal. The old signal is ignored.
    pub fn renew(&mut self, target: Target, label: L) -> Target {
        let [index, _] = target.signal;
        self.labels[usize::from(index)] = Some((Direction::Receive, label));
        let generation = &mut self.generations[usize::from(index)];
        *generation = generation.wrapping_add(1);
        Target { signal: [index, *generation], ..target }
    }

    /// Writes `bytes` to the start of a peer's target.
    ///
    /// # Safety
    /// As for [`send`](Self::send).
    pub unsafe fn write(
        &mut self,
        to: Address,
        bytes: *const [u8],
        target: Target,
        signal: Signal,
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
        // SAFETY: the caller's promise.
        self.post(Direction::Send, label, |endpoint, context| unsafe {
            match signal {
                Signal::Without => {
                    call!(endpoint, rma.write(start, len, local, to, address, key, context))
                }
                Signal::With => call!(
                    endpoint,
                    rma.writedata(start, len, local, data, to, address, key, context)
                ),
            }
        })?;
        self.regions[index] = region;
        Ok(())
    }

    /// The index of the target whose latest signal is `data`.
    pub(super) fn signalled(&self, data: u64) -> Option<usize> {
        let [index, generation]: [u16; 2] = bytemuck::cast(data as u32);
        let index = usize::from(index);
        let exposed = matches!(self.labels.get(index)?, Some((Direction::Receive, _)));
        (exposed && self.regions[index].is_some() && self.generations[index] == generation)
            .then_some(index)
    }
}
