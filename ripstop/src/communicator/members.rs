//! The ranks of a communicator, and where they run.

use ripstop_coll::{Layout, Place, Tuning};

use crate::Group;
use crate::process::Process;

/// Who is in a communicator. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Members {
    pub(super) rank: usize,
    pub(super) size: usize,
    pub(super) local: Group,
    /// Whom messages go to: the remote group of an intercommunicator, or else the local one.
    pub(super) peers: Group,
    /// Both groups, in an order that both agree on.
    pub(crate) everyone: Group,
    /// Where the local group and the peers start in `everyone`.
    pub(crate) first_local: usize,
    pub(crate) first_peer: usize,
    /// For the user's collectives.
    pub(crate) layout: Layout,
    /// For collectives among `everyone`.
    pub(crate) flat_layout: Layout,
    /// Whether any is of another job than this rank. All have the same answer.
    pub(crate) spans_jobs: bool,
}

impl Members {
    /// `local` holds this rank, and shares no rank with `remote`.
    pub(crate) fn new(process: &Process, local: Group, remote: Option<Group>) -> Self {
        let places = |group: &Group| -> Vec<Place> {
            group.job_ranks().map(|rank| process.place(rank)).collect()
        };
        let first_name = |group: &Group| process.roster.name(group.job_rank(0));
        let (everyone, first_local, first_peer) = match &remote {
            None => (local.clone(), 0, 0),
            Some(remote) if first_name(&local) < first_name(remote) => {
                (local.union(remote), 0, local.size())
            }
            Some(remote) => (remote.union(&local), remote.size(), 0),
        };
        let flat_layout = Layout::new(&places(&everyone));
        let rank = local.rank_of(process.rank()).expect("this rank is in its own group");
        let spans_jobs = everyone.job_ranks().any(|rank| process.roster.is_stranger(rank));
        Self {
            spans_jobs,
            rank,
            size: local.size(),
            layout: match &remote {
                None => flat_layout.clone(),
                Some(remote) => Layout::inter(&places(&local), &places(remote)),
            },
            flat_layout,
            peers: remote.unwrap_or_else(|| local.clone()),
            local,
            everyone,
            first_local,
            first_peer,
        }
    }

    #[inline]
    pub(super) fn is_inter(&self) -> bool {
        self.first_local != self.first_peer
    }

    /// What all members choose algorithms by. That of a job follows its own hardware and settings,
    /// so several jobs use none of theirs.
    pub(crate) fn tuning(&self, process: &Process) -> Tuning {
        if self.spans_jobs { Tuning::default() } else { process.tuning }
    }

    /// This rank's place in `everyone`.
    pub(crate) fn flat_rank(&self) -> usize {
        self.first_local + self.rank
    }
}
