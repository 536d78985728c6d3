//! What changes about a window under the lock.

use ripstop_fabric::{Context, Envelope, Fabric, Pattern};
use rustc_hash::FxHashMap;

use super::exposed::Exposed;
use super::inbound::Inbound;
use super::outbound::{Address, Outbound};
use crate::communicator::Directory;
use crate::{Error, Group};

/// What all origins together may have unconfirmed at a target, and the bounds on each one's part.
const SHARED_CREDIT: usize = 8 << 20;
const LEAST_CREDIT: usize = 128 << 10;
const MOST_CREDIT: usize = 2 << 20;

pub(super) struct State {
    pub(super) identity: u64,
    pub(super) members: Group,
    directory: Directory,
    pub(super) own: Exposed,
    /// By rank, with the members that this one has exchanged packets with.
    pub(super) links: FxHashMap<usize, Link>,
    /// The targets that may have commands to flush.
    pub(super) unflushed: Vec<usize>,
    /// The targets of the epoch that `start` began, or those that `lock_all` has locked so far.
    pub(super) targets: Vec<usize>,
    /// How many targets are locked one by one.
    pub(super) locks: usize,
    /// Why no call on the window can wait any more.
    pub(super) failure: Option<Error>,
}

/// This rank as the origin and as the target of one other.
pub(super) struct Link {
    pub(super) outbound: Outbound,
    pub(super) inbound: Inbound,
    /// Whether it is among the [unflushed](State::unflushed), and among those that the server
    /// advances.
    pub(super) is_unflushed: bool,
    pub(super) is_served: bool,
}

impl State {
    pub(super) fn new(identity: u64, members: Group, directory: Directory, own: Exposed) -> Self {
        let (links, unflushed, targets) = Default::default();
        Self {
            identity,
            members,
            directory,
            own,
            links,
            unflushed,
            targets,
            locks: 0,
            failure: None,
        }
    }

    /// The link with a member, made on first use.
    pub(super) fn link(&mut self, rank: usize) -> &mut Link {
        self.links.entry(rank).or_insert_with(|| {
            let (me, peer) = (self.own.rank, self.members.job_rank(rank));
            let [theirs, mine] = [rank, me].map(|it| Context(self.directory.of(it).messages));
            let address = Address {
                peer,
                to: Envelope { context: theirs, source: me as u32, tag: 0, stamp: 0 },
                from: Pattern {
                    context: mine,
                    source: Some(rank as u32),
                    tag: None,
                    peer: Some(peer),
                },
            };
            let credit = (SHARED_CREDIT / self.members.size()).clamp(LEAST_CREDIT, MOST_CREDIT);
            Link {
                outbound: Outbound::new(self.identity, address, credit),
                inbound: Inbound::new(self.identity, rank, address),
                is_unflushed: false,
                is_served: false,
            }
        })
    }

    /// The targets that have commands to flush. Those that have none are struck off.
    pub(super) fn unflushed(&mut self) -> Vec<usize> {
        self.unflushed.retain(|rank| {
            let link = self.links.get_mut(rank).expect("it was listed with its link");
            link.is_unflushed = !link.outbound.is_flushed();
            link.is_unflushed
        });
        self.unflushed.clone()
    }

    /// Ends all that this rank is doing as an origin. It still serves the others.
    pub(super) fn fail(&mut self, fabric: &mut Fabric, error: &Error) {
        self.failure.get_or_insert_with(|| error.clone());
        self.links.values_mut().for_each(|link| link.outbound.fail(fabric, error));
    }
}

impl Link {
    /// Ends all that goes on with the other member, in both directions.
    pub(super) fn fail(&mut self, fabric: &mut Fabric, error: &Error) {
        self.outbound.fail(fabric, error);
        self.inbound.abandon(fabric);
    }
}
