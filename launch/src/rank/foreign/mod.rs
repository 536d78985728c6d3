//! A rank under another launcher or none, with little more than a table of keys and values.

mod detector;
mod exchange;
mod kvs;
mod pmi;
#[allow(unsafe_code)]
mod pmix;
mod polls;
mod process_mapping;
mod shape;
mod store;
mod tree;
mod wireup;

use std::env;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use detector::Detector;
use exchange::Exchanges;
use kvs::Kvs;
use store::Session;
pub use store::Store;

use super::client::{Client, Identity, Joined, lock, parse_variable};
use super::events::Events;
use crate::error::{Attempt, Error};
use crate::linux;
use crate::wire::{Parcel, Replies};

/// Joins the job that this process's environment tells of, if it tells of one.
pub(super) fn join(events: &Arc<Events>) -> Result<Option<Joined>, Error> {
    if !has_pmi() && !has_pmix() {
        return refuse_bare_srun().map(|()| None);
    }
    // A program that a rank has run inherits the rank's environment, but is not the rank.
    let mark = mark_of_this_rank();
    if linux::an_ancestor_has_marker(&mark) {
        return Ok(None);
    }
    linux::set_marker(&mark).to("mark this process as a rank")?;

    let (identity, store) = if has_pmi() { pmi::connect()? } else { pmix::connect()? };
    let (tree, inboxes) = wireup::connect(identity, &*store)?;
    let (can_relay, tree) = (tree.is_whole, Arc::new(tree));
    let (detector, arrivals) = Detector::start(&tree, inboxes, Some(&store), events)?;
    let exchanges = Mutex::new(match tree.is_whole {
        true => Exchanges::OverTree { tree, arrivals },
        false => Exchanges::ThroughStore { store: Arc::clone(&store), allgathers: 0 },
    });
    let store = Some(store);
    Ok(Some((identity, Box::new(Foreign { identity, store, exchanges, detector, can_relay }))))
}

/// Joins the ranks that meet in `store`. With no launcher to end it, their job survives a death.
pub(super) fn join_through(
    store: &dyn Store,
    (rank, size): (usize, usize),
    timeout: Duration,
    events: &Arc<Events>,
) -> Result<Joined, Error> {
    if rank >= size {
        return Err(Error::Request(format!("a job of {size} ranks has no rank {rank}")));
    }
    let identity = Identity { rank, size, app_number: 0, survives: true };
    let (tree, inboxes) = wireup::connect(identity, &Session::open(store, identity, timeout)?)?;
    if !tree.is_whole {
        let problem = "some of the job's hosts cannot connect to each other; check their firewalls";
        return Err(Error::Request(problem.into()));
    }
    let tree = Arc::new(tree);
    let (detector, arrivals) = Detector::start(&tree, inboxes, None, events)?;
    let exchanges = Mutex::new(Exchanges::OverTree { tree, arrivals });
    // A death cuts the tree, and notices must get through after that too.
    let client = Foreign { identity, store: None, exchanges, detector, can_relay: false };
    Ok((identity, Box::new(client)))
}

/// Whether the environment tells of a job, even of one that cannot be joined.
pub(super) fn has_launcher() -> bool {
    has_pmi() || has_pmix() || refuse_bare_srun().is_err()
}

fn has_pmi() -> bool {
    env::var_os("PMI_FD").or_else(|| env::var_os("PMI_PORT")).is_some()
}

fn has_pmix() -> bool {
    env::var_os("PMIX_RANK").is_some()
}

fn mark_of_this_rank() -> String {
    let mut hasher = DefaultHasher::new();
    let names =
        ["PMI_FD", "PMI_RANK", "PMI_SIZE", "PMI_PORT", "PMI_ID", "PMIX_NAMESPACE", "PMIX_RANK"];
    names.map(env::var_os).hash(&mut hasher);
    format!("ripstop-rank-{:x}", hasher.finish())
}

/// Tasks that cannot find each other would each run as a job of one rank, and say nothing.
fn refuse_bare_srun() -> Result<(), Error> {
    match parse_variable::<usize>("SLURM_STEP_NUM_TASKS") {
        // An interactive shell is one task of its step.
        Ok(tasks @ 2..) if env::var_os("SLURM_PTY_PORT").is_none() => Err(Error::Launcher {
            launcher: "srun",
            problem: format!(
                "it started {tasks} tasks with no way to find each other; add --mpi=pmix or \
                 --mpi=pmi2, or start independent tasks with `ripstop run -n 1 -H localhost`"
            ),
        }),
        _ => Ok(()),
    }
}

struct Foreign {
    identity: Identity,
    /// The launcher's, if there is one.
    store: Option<Arc<dyn Kvs>>,
    exchanges: Mutex<Exchanges>,
    detector: Arc<Detector>,
    can_relay: bool,
}

impl Client for Foreign {
    fn name(&self) -> &'static str {
        self.store.as_ref().map_or(store::NAME, |store| store.name())
    }

    fn allgather(&self, mine: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
        lock(&self.exchanges).allgather((self.identity.rank, self.identity.size), mine)
    }

    fn barrier(&self, idle: &mut dyn FnMut()) -> Result<(), Error> {
        lock(&self.exchanges).barrier(idle)
    }

    fn leave(&self) {
        self.detector.leave();
        self.store.iter().for_each(|store| store.finalize());
    }

    fn abort(&self, status: u8, message: &str) {
        self.detector.abort(status, message);
    }

    fn report(&self, key: &str, text: &str) {
        self.detector.report(key, text);
    }

    fn can_relay(&self) -> bool {
        self.can_relay
    }

    fn relay(&self, parcel: Parcel) {
        self.detector.relay(parcel, None);
    }

    fn poll(&self, poll: Parcel) {
        self.detector.poll(poll, None);
    }

    fn reply(&self, replies: Replies) {
        self.detector.polls.add(replies);
    }
}
