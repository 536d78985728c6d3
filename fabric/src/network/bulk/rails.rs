//! The endpoints that bulk data goes through, one for each device, and their peers' addresses.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::control::{Control, MOST_RAILS};
use crate::Error;
use crate::network::endpoint::{Address, Completion, Endpoint};
use crate::network::offer::Offer;
use crate::network::packets::Packets;

pub(super) struct Rails {
    /// Whether the first rail is the packet endpoint. That is so on all ranks or none.
    is_shared: bool,
    /// What the others open from.
    offers: Vec<Rc<Offer>>,
    /// The others, as far as they would open.
    own: Vec<Endpoint>,
    /// How often that has been tried.
    epoch: u32,
    ranks: usize,
    peers: FxHashMap<usize, Peer>,
    /// The names of endpoints, here or elsewhere, that the caller has not taken yet.
    pub new_names: Vec<Vec<u8>>,
}

#[derive(Default)]
struct Peer {
    epoch: u32,
    names: Vec<Vec<u8>>,
    /// Entered on first use.
    addresses: [Option<Address>; MOST_RAILS],
    /// The rails before the first on which a read from it has failed.
    usable: usize,
    /// The epoch that it believes this rank to be in.
    told: u32,
}

impl Rails {
    /// `offers` begins with that of the packet endpoint.
    pub fn new(mut offers: Vec<Rc<Offer>>, is_shared: bool, ranks: usize) -> Self {
        offers.truncate(MOST_RAILS);
        offers.drain(..usize::from(is_shared));
        let (own, peers, new_names) = Default::default();
        Self { is_shared, offers, own, epoch: 0, ranks, peers, new_names }
    }

    pub fn epoch(&self) -> u32 {
        self.epoch
    }

    pub fn count(&self) -> usize {
        self.first_own() + self.own.len()
    }

    /// Opens new endpoints and then closes any old ones, whose names they so cannot get.
    #[cold]
    pub fn open(&mut self) {
        let open = |offer| Endpoint::open(offer, self.ranks).ok();
        self.own = self.offers.iter().map_while(open).collect();
        self.epoch += 1;
        self.new_names.extend(self.names());
        self.peers.values_mut().for_each(|peer| peer.addresses = Default::default());
    }

    /// Closes all endpoints for good, the packet endpoint too.
    #[cold]
    pub fn close(&mut self, packets: &mut Packets, why: &Error) {
        packets.endpoint().close(why.clone());
        self.own.iter_mut().for_each(|endpoint| endpoint.close(why.clone()));
    }

    pub fn endpoint<'a>(&'a mut self, packets: &'a mut Packets, rail: usize) -> &'a mut Endpoint {
        match rail.checked_sub(self.first_own()) {
            Some(index) => &mut self.own[index],
            None => packets.endpoint(),
        }
    }

    /// Makes sure that `peer` hears of the present endpoints before any later packet.
    pub fn introduce(&mut self, packets: &mut Packets, peer: usize) {
        if std::mem::replace(&mut self.peers.entry(peer).or_default().told, self.epoch) < self.epoch
        {
            Control::Opened { epoch: self.epoch, names: self.names() }.send(packets, peer);
        }
    }

    /// Turns to the new endpoints of `peer`.
    pub fn follow(&mut self, peer: usize, epoch: u32, names: Vec<Vec<u8>>) {
        self.new_names.extend(names.iter().cloned());
        let usable = (self.first_own() + names.len()).min(MOST_RAILS);
        let known = self.peers.entry(peer).or_default();
        *known = Peer { epoch, names, addresses: Default::default(), usable, told: known.told };
    }

    /// How many rails lead to the endpoints that `peer` had in `epoch`.
    pub fn count_to(&self, peer: usize, epoch: u32) -> usize {
        let known = self.peers.get(&peer).filter(|known| known.epoch == epoch);
        known.map_or(0, |known| known.usable).min(self.count())
    }

    /// Leaves out `rail`, and those after it, until `peer` has new endpoints.
    pub fn avoid(&mut self, peer: usize, rail: usize) {
        self.peers.entry(peer).and_modify(|known| known.usable = known.usable.min(rail));
    }

    /// The address of `peer` on one of the rails that [lead to it](Self::count_to).
    pub fn address(
        &mut self,
        packets: &Packets,
        peer: usize,
        rail: usize,
    ) -> Result<Address, Error> {
        let Some(index) = rail.checked_sub(self.first_own()) else {
            return Ok(packets.address(peer));
        };
        let known = self.peers.get_mut(&peer).expect("a rail leads to it");
        match known.addresses[index] {
            Some(address) => Ok(address),
            None => {
                Ok(*known.addresses[index].insert(self.own[index].insert(&known.names[index])?))
            }
        }
    }

    /// Drives the rank's own endpoints, and appends the reads that have ended, each with its rail.
    pub fn poll(
        &mut self,
        packets: &mut Packets,
        ended: &mut Vec<(usize, Completion)>,
        scratch: &mut Vec<Completion>,
    ) -> Result<(), Error> {
        ended.extend(packets.take_reads().map(|read| (0, read)));
        for (rail, endpoint) in (self.first_own()..).zip(&mut self.own) {
            endpoint.poll(scratch)?;
            ended.extend(scratch.drain(..).map(|read| (rail, read)));
        }
        Ok(())
    }

    pub fn sweep(&mut self) -> Result<(), Error> {
        self.own.iter_mut().try_for_each(Endpoint::sweep)
    }

    fn first_own(&self) -> usize {
        self.is_shared.into()
    }

    fn names(&self) -> Vec<Vec<u8>> {
        self.own.iter().map_while(|endpoint| endpoint.name().ok()).collect()
    }
}
