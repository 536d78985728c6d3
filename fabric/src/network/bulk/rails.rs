//! The endpoints that bulk data goes through, one for each device, and their peers' addresses.
//!
//! efa accepts the first read between two endpoints, but holds it until the peer has polled. Where
//! an abandoned pull must wait for its reads, a *trial* read of one word therefore goes first.

use std::ptr;
use std::rc::Rc;
use std::sync::atomic::AtomicU64;

use rustc_hash::FxHashMap;

use super::control::{Control, MOST_RAILS};
use crate::network::endpoint::{
    Address, Completion, Destination, Endpoint, Label, Refusal, Remote,
};
use crate::network::offer::Offer;
use crate::network::packets::Packets;
use crate::{Adopt, Error};

pub(super) struct Rails {
    /// Whether the first rail is the packet endpoint. That is so on all ranks or none.
    is_shared: bool,
    /// What the others open from.
    offers: Vec<Rc<Offer>>,
    /// The others, as far as they would open.
    own: Vec<Endpoint>,
    /// For each of them, if the first rail is shared: what trials read, and where they put it.
    trials: Vec<(Remote, Destination)>,
    /// Those two words, which must outlive the endpoints.
    words: Box<[AtomicU64; 2]>,
    adopt: Adopt,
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
    words: Vec<Remote>,
    trials: [Trial; MOST_RAILS],
    /// Entered on first use.
    addresses: [Option<Address>; MOST_RAILS],
    /// The rails before the first on which a read from it has failed.
    usable: usize,
    /// The epoch that it believes this rank to be in.
    told: u32,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Trial {
    #[default]
    Due,
    Posted,
    Passed,
}

impl Rails {
    /// `offers` begins with that of the packet endpoint.
    pub fn new(mut offers: Vec<Rc<Offer>>, is_shared: bool, ranks: usize, adopt: Adopt) -> Self {
        offers.truncate(MOST_RAILS);
        offers.drain(..usize::from(is_shared));
        let (own, trials, words, peers, new_names) = Default::default();
        Self { is_shared, offers, own, trials, words, adopt, epoch: 0, ranks, peers, new_names }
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
        (self.adopt)(&mut || self.own = self.offers.iter().map_while(open).collect());
        if self.is_shared {
            self.prepare_trials();
        }
        self.epoch += 1;
        self.new_names.extend(self.names());
        self.peers.values_mut().for_each(|peer| peer.addresses = Default::default());
    }

    fn prepare_trials(&mut self) {
        let [source, copy] = (self.words.each_ref())
            .map(|word| ptr::slice_from_raw_parts_mut(word.as_ptr().cast(), size_of_val(word)));
        // SAFETY: the words outlive the endpoints, and nothing looks at them.
        let prepare = |endpoint: &mut Endpoint| unsafe {
            Some((endpoint.expose(source).ok()?.1, (copy, endpoint.prepare(copy).ok()?)))
        };
        self.trials = self.own.iter_mut().map_while(prepare).collect();
        self.own.truncate(self.trials.len());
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
            let words = self.trials.iter().map(|trial| trial.0).collect();
            Control::Opened { epoch: self.epoch, names: self.names(), words }.send(packets, peer);
        }
    }

    /// Turns to the new endpoints of `peer`.
    pub fn follow(&mut self, peer: usize, epoch: u32, names: Vec<Vec<u8>>, words: Vec<Remote>) {
        self.new_names.extend(names.iter().cloned());
        let usable = (self.first_own() + names.len()).min(MOST_RAILS);
        let known = self.peers.entry(peer).or_default();
        *known = Peer { epoch, names, words, usable, told: known.told, ..Peer::default() };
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

    /// The same for a read into a user's buffer, unless that might have to wait for `peer`.
    pub fn address_to_read(
        &mut self,
        packets: &Packets,
        peer: usize,
        rail: usize,
    ) -> Result<Address, Refusal> {
        let address = self.address(packets, peer, rail).map_err(Refusal::Failed)?;
        if !self.is_shared || rail == 0 {
            return Ok(address);
        }
        let (index, known) = (rail - 1, self.peers.get_mut(&peer).expect("a rail leads to it"));
        if let (Trial::Due, Some(&word)) = (known.trials[rail], known.words.get(index)) {
            let (place, label) = (self.trials[index].1, Label::Trial { peer });
            // SAFETY: the place outlives the endpoint, and nothing looks at it.
            unsafe { self.own[index].read((address, word), place, label) }?;
            known.trials[rail] = Trial::Posted;
        }
        if known.trials[rail] == Trial::Passed { Ok(address) } else { Err(Refusal::Busy) }
    }

    /// Takes in the end of a trial.
    pub fn conclude(&mut self, peer: usize, rail: usize, has_passed: bool) {
        match self.peers.get_mut(&peer) {
            Some(known) if has_passed => known.trials[rail] = Trial::Passed,
            _ => self.avoid(peer, rail),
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
