//! The ranks that run a pattern together.

use std::ops::Range;

/// Some ranks in an order, seen from one of them. Patterns count members from 0.
#[derive(Clone, Copy)]
pub(crate) struct Team<'a> {
    pub(crate) len: usize,
    /// The member that is this rank.
    pub(crate) me: usize,
    members: Members<'a>,
    /// How many of the first `members` are left out.
    skipped: usize,
}

#[derive(Clone, Copy)]
enum Members<'a> {
    /// Every `stride`th rank, from `first`.
    Strided { first: usize, stride: usize },
    /// Every `stride`th entry of a list.
    Listed { ranks: &'a [usize], stride: usize },
    /// `root` in place of entry `turn`, and then the entries after that one, round the end.
    Rooted { ranks: &'a [usize], turn: usize, root: usize },
    /// Every `stride`th rank from 0, but `root` in place of the last one that is not above it.
    Heads { stride: usize, root: usize },
    /// From each run of `ranks`, the entry `rail / rails` of the way through it.
    Rail { ranks: &'a [usize], starts: &'a [usize], rail: usize, rails: usize },
}

impl<'a> Team<'a> {
    /// Ranks `0..len`.
    pub(crate) fn consecutive(len: usize, me: usize) -> Self {
        Team { len, me, members: Members::Strided { first: 0, stride: 1 }, skipped: 0 }
    }

    /// Every `stride`th rank of a range, seen from `rank`.
    pub(crate) fn strided(ranks: Range<usize>, stride: usize, rank: usize) -> Self {
        let members = Members::Strided { first: ranks.start, stride };
        Team {
            len: ranks.len().div_ceil(stride),
            me: (rank - ranks.start) / stride,
            members,
            skipped: 0,
        }
    }

    /// One rank of each run of `stride` among `ranks`, if `rank` is among them: `root` in its own
    /// run, and elsewhere the first.
    pub(crate) fn heads(ranks: usize, stride: usize, rank: usize, root: usize) -> Option<Self> {
        let (len, members) = (ranks.div_ceil(stride), Members::Heads { stride, root });
        Some(Team { len, me: rank / stride, members, skipped: 0 })
            .filter(|team| team.rank(team.me) == rank)
    }

    /// Every `stride`th of `ranks`, from the first.
    pub(crate) fn listed(ranks: &'a [usize], me: usize, stride: usize) -> Self {
        Team {
            len: ranks.len().div_ceil(stride),
            me,
            members: Members::Listed { ranks, stride },
            skipped: 0,
        }
    }

    /// `ranks` with `root` standing in for entry `turn`, turned so that it is member 0.
    pub(crate) fn rooted(ranks: &'a [usize], entry: usize, turn: usize, root: usize) -> Self {
        let len = ranks.len();
        Team {
            len,
            me: (entry + len - turn) % len,
            members: Members::Rooted { ranks, turn, root },
            skipped: 0,
        }
    }

    /// One rank of each run `ranks[starts[i]..starts[i + 1]]`: the carrier of `rail` there.
    pub(crate) fn rail(
        ranks: &'a [usize],
        starts: &'a [usize],
        me: usize,
        rail: usize,
        rails: usize,
    ) -> Self {
        Team {
            len: starts.len() - 1,
            me,
            members: Members::Rail { ranks, starts, rail, rails },
            skipped: 0,
        }
    }

    /// The team without member 0, unless that is this one.
    pub(crate) fn without_root(self) -> Option<Self> {
        let me = self.me.checked_sub(1)?;
        Some(Team { len: self.len - 1, me, skipped: self.skipped + 1, ..self })
    }

    /// A member's rank.
    pub(crate) fn rank(&self, member: usize) -> usize {
        let member = member + self.skipped;
        match self.members {
            Members::Strided { first, stride } => first + member * stride,
            Members::Heads { stride, root } if member == root / stride => root,
            Members::Heads { stride, .. } => member * stride,
            Members::Listed { ranks, stride } => ranks[member * stride],
            Members::Rooted { root, .. } if member == 0 => root,
            Members::Rooted { ranks, turn, .. } => ranks[(member + turn) % ranks.len()],
            Members::Rail { ranks, starts, rail, rails } => {
                ranks[starts[member] + rail * (starts[member + 1] - starts[member]) / rails]
            }
        }
    }

    /// All members but this one.
    pub(crate) fn others(self) -> impl Iterator<Item = usize> + Clone {
        (0..self.len).filter(move |&member| member != self.me)
    }

    /// The member `hops` after this one, round the end. `hops` is at most `len`.
    pub(crate) fn ahead(&self, hops: usize) -> usize {
        let member = self.me + hops;
        if member < self.len { member } else { member - self.len }
    }

    /// The member `hops` before this one, round the start. `hops` is at most `len`.
    pub(crate) fn behind(&self, hops: usize) -> usize {
        self.ahead(self.len - hops)
    }
}

/// The number of doublings that take 1 to at least `n`.
pub(crate) fn ceil_log2(n: usize) -> u32 {
    n.next_power_of_two().ilog2()
}

/// 1, `radix`, its square and so on, below `limit`.
pub(crate) fn powers_below(radix: usize, limit: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(1), move |power| Some(power * radix))
        .take_while(move |&power| power < limit)
}
