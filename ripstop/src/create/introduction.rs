//! Joining two groups whose members may never have heard of each other.
//!
//! One rank of each, its *root*, has a way to the other's. The roots first find out whether all are
//! on one host, since then nobody need listen to the network. Then they swap their groups' cards.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use ripstop_topology::HostId;
use rustc_hash::FxBuildHasher;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::founding::by_key;
use super::split::check_disjoint;
use crate::collective::Collectives;
use crate::collective::setup::{Allgather, bcast};
use crate::communicator::{Kind, Members, Mode};
use crate::error::ensure;
use crate::process::allow_sockets;
use crate::roster::Card;
use crate::{Error, ErrorKind, Group, Result};

/// A root's way to the other root.
pub(crate) trait Liaison {
    /// Gives `mine` to the other, which makes the same call, and returns what that gave.
    fn swap(&mut self, mine: &[u8]) -> Result<Vec<u8>>;
}

/// An intercommunicator of `local` and the group whose root `reach` finds. Only `root` calls that.
pub(crate) fn introduce<L: Liaison>(
    local: &Arc<Collectives>,
    root: usize,
    reach: impl FnOnce() -> Result<L>,
) -> Result<Arc<Collectives>> {
    let (process, mut liaison) = (local.process(), None);
    let host = FxBuildHasher.hash_one(HostId::current()?.to_bytes());
    let hosts = Allgather::start(local, Kind::Found, Mode::Blocking, host)?.wait()?;
    let (on_network, key) = announce(local, root, || {
        let only_host = Some(host).filter(|_| hosts.iter().all(|&other| other == host));
        let nonce = RandomState::new().hash_one(process.roster.name(process.rank()));
        let theirs = liaison.insert(reach()?).swap(&encode(&(only_host, nonce)))?;
        let (their_host, their_nonce): (Option<u64>, u64) = decode(&theirs)?;
        Ok((only_host.is_none() || only_host != their_host, nonce ^ their_nonce))
    })?;

    // A failure is kept until all know of it.
    let door = process.roster.open_door(on_network);
    let card =
        process.roster.own_card(process.place(process.rank()), door.as_deref().unwrap_or(""));
    let ours = Allgather::start(local, Kind::Found, Mode::Blocking, card)?.wait()?;
    let theirs = announce(local, root, || {
        liaison.as_mut().expect("the root has reached the other").swap(bytemuck::cast_slice(&ours))
    })?;
    let theirs: Vec<Card> = bytemuck::pod_collect_to_vec(&theirs);
    door?;
    let all_listen = ours.iter().chain(&theirs).all(Card::has_door);
    ensure!(all_listen, Job, "a process of one of the groups could not listen for the others");

    let mut progress = local.worker().lock();
    let cards = theirs.iter().chain(&ours);
    let job_ranks = cards.map(|&card| process.roster.enrol(&mut progress.fabric, card));
    let mut job_ranks = job_ranks.collect::<Result<Vec<_>>>()?;
    drop(progress);
    allow_sockets(job_ranks.len());
    job_ranks.truncate(theirs.len());
    let remote = Group::from_job_ranks(job_ranks);
    check_disjoint(local.group(), &remote)?;
    by_key(local.resources, None, Members::new(process, local.group().clone(), Some(remote)), key)
}

/// Gives every rank what `work` gives at `root`, which alone calls it, or else its error.
pub(crate) fn announce<T: Serialize + DeserializeOwned>(
    on: &Arc<Collectives>,
    root: usize,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let own = (on.rank() == root).then(work);
    let shown = own.as_ref().map(|outcome| outcome.as_ref().map_err(Error::to_string));
    let mut bytes = shown.map(|outcome| encode(&outcome)).unwrap_or_default();
    let mut len = [bytes.len()];
    bcast(on, &mut len, root)?;
    bytes.resize(len[0], 0);
    bcast(on, &mut bytes, root)?;
    own.unwrap_or_else(|| {
        decode::<Result<T, String>>(&bytes)?.map_err(|text| Error::new(ErrorKind::Job, text))
    })
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data always serialises")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|cause| {
        Error::new(ErrorKind::Job, format_args!("the other side's words are unreadable: {cause}"))
    })
}
