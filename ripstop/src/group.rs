//! Groups: ordered sets of the job's ranks.

use std::sync::{Arc, OnceLock};

use rustc_hash::{FxHashMap, FxHashSet};

/// An ordered set of the job's ranks. A member's position is its rank in the group.
///
/// A member's *job rank* is its rank in the [world](crate::World).
///
/// Evenly spaced members take no memory, whatever their number. Clones share their storage.
#[derive(Clone, Debug)]
pub struct Group {
    size: usize,
    members: Members,
}

/// Members that are evenly spaced are never listed, so equal groups have equal forms.
#[derive(Clone, Debug)]
enum Members {
    Spaced { first: usize, step: isize },
    Listed(Arc<List>),
}

#[derive(Debug)]
struct List {
    job_ranks: Vec<usize>,
    ranks: OnceLock<FxHashMap<usize, usize>>,
}

/// How alike two groups are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Similarity {
    /// The same members in the same order.
    Identical,
    /// The same members in another order.
    Reordered,
    /// Other members.
    Different,
}

/// The ranks `first`, `first + stride` and so on, as far as `last`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RankRange {
    /// The first rank.
    pub first: isize,
    /// The limit, which is included if a step lands on it.
    pub last: isize,
    /// The step, negative to count down.
    pub stride: isize,
}

/// Why some ranks do not select a subgroup.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum GroupError {
    /// A rank is not in the group.
    #[error("rank {rank} is not in a group of {size}")]
    NoSuchRank {
        /// The rank that was asked for.
        rank: isize,
        /// The group's size.
        size: usize,
    },
    /// A rank is named twice.
    #[error("rank {0} is named twice")]
    Repeated(usize),
    /// A range steps away from its end, or not at all.
    #[error("steps of {} never lead from rank {} to rank {}", .0.stride, .0.first, .0.last)]
    Endless(RankRange),
}

impl From<GroupError> for crate::Error {
    fn from(error: GroupError) -> Self {
        Self::new(crate::ErrorKind::Group, error)
    }
}

impl Group {
    /// The group of these job ranks, which must be distinct, in this order.
    pub(crate) fn from_job_ranks(job_ranks: Vec<usize>) -> Group {
        let gap = |pair: &[usize]| pair[1].wrapping_sub(pair[0]) as isize;
        let (size, step) = (job_ranks.len(), job_ranks.get(..2).map_or(1, gap));
        let members = if job_ranks.windows(2).all(|pair| gap(pair) == step) {
            Members::Spaced { first: job_ranks.first().copied().unwrap_or(0), step }
        } else {
            Members::Listed(Arc::new(List { job_ranks, ranks: OnceLock::new() }))
        };
        Group { size, members }
    }

    /// All ranks of a job of `size`, in order.
    pub(crate) const fn whole_job(size: usize) -> Group {
        Group { size, members: Members::Spaced { first: 0, step: 1 } }
    }

    /// The group with no members.
    pub const fn empty() -> Group {
        Group::whole_job(0)
    }

    /// How many members it has.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// The job rank of the member `rank`, which must be below the size.
    #[inline]
    pub fn job_rank(&self, rank: usize) -> usize {
        debug_assert!(rank < self.size);
        match &self.members {
            Members::Spaced { first, step } => first.wrapping_add_signed(rank as isize * step),
            Members::Listed(list) => list.job_ranks[rank],
        }
    }

    /// The members' job ranks, in order.
    pub fn job_ranks(&self) -> impl ExactSizeIterator<Item = usize> + Clone {
        (0..self.size).map(|rank| self.job_rank(rank))
    }

    /// The rank that `job_rank` has in this group, if it is a member.
    pub fn rank_of(&self, job_rank: usize) -> Option<usize> {
        match &self.members {
            Members::Spaced { first, step } => {
                let distance = job_rank.wrapping_sub(*first) as isize;
                usize::try_from(distance / step)
                    .ok()
                    .filter(|&rank| distance % step == 0 && rank < self.size)
            }
            Members::Listed(list) => list
                .ranks
                .get_or_init(|| list.job_ranks.iter().copied().zip(0..).collect())
                .get(&job_rank)
                .copied(),
        }
    }

    /// Whether `job_rank` is a member.
    pub fn contains(&self, job_rank: usize) -> bool {
        self.rank_of(job_rank).is_some()
    }

    /// How alike the two groups are.
    pub fn compare(&self, other: &Group) -> Similarity {
        if self == other {
            Similarity::Identical
        } else if self.size == other.size && self.job_ranks().all(|member| other.contains(member)) {
            Similarity::Reordered
        } else {
            Similarity::Different
        }
    }

    /// This group's members, then the rest of the other's.
    pub fn union(&self, other: &Group) -> Group {
        let rest = other.job_ranks().filter(|&member| !self.contains(member));
        Group::from_job_ranks(self.job_ranks().chain(rest).collect())
    }

    /// This group's members that are in the other.
    pub fn intersection(&self, other: &Group) -> Group {
        Group::from_job_ranks(self.job_ranks().filter(|&member| other.contains(member)).collect())
    }

    /// This group's members that are not in the other.
    pub fn difference(&self, other: &Group) -> Group {
        Group::from_job_ranks(self.job_ranks().filter(|&member| !other.contains(member)).collect())
    }

    /// The members with these ranks, in the order given.
    pub fn include(&self, ranks: impl IntoIterator<Item = usize>) -> Result<Group, GroupError> {
        let mut seen = FxHashSet::default();
        let members = ranks.into_iter().map(|rank| match rank < self.size {
            true if seen.insert(rank) => Ok(self.job_rank(rank)),
            true => Err(GroupError::Repeated(rank)),
            false => Err(GroupError::NoSuchRank { rank: rank as isize, size: self.size }),
        });
        members.collect::<Result<_, _>>().map(Group::from_job_ranks)
    }

    /// The members with other ranks than these.
    pub fn exclude(&self, ranks: impl IntoIterator<Item = usize>) -> Result<Group, GroupError> {
        Ok(self.difference(&self.include(ranks)?))
    }

    /// The members whose ranks are in these ranges, in the order given.
    pub fn include_ranges(&self, ranges: &[RankRange]) -> Result<Group, GroupError> {
        let endless = |range: &&RankRange| {
            range.stride == 0
                || range.first != range.last && (range.first < range.last) != (range.stride > 0)
        };
        if let Some(range) = ranges.iter().find(endless) {
            return Err(GroupError::Endless(*range));
        }
        self.include(ranges.iter().flat_map(|&RankRange { first, last, stride }| {
            (0..=first.abs_diff(last) / stride.unsigned_abs())
                .map(move |step| (first + step as isize * stride) as usize)
        }))
    }

    /// The members whose ranks are in none of these ranges.
    pub fn exclude_ranges(&self, ranges: &[RankRange]) -> Result<Group, GroupError> {
        Ok(self.difference(&self.include_ranges(ranges)?))
    }
}

impl PartialEq for Group {
    fn eq(&self, other: &Group) -> bool {
        match (&self.members, &other.members) {
            (Members::Listed(a), Members::Listed(b)) => a.job_ranks == b.job_ranks,
            (
                Members::Spaced { first: a, step: a_step },
                Members::Spaced { first: b, step: b_step },
            ) => (self.size, a, a_step) == (other.size, b, b_step),
            _ => false,
        }
    }
}

impl Eq for Group {}

#[cfg(test)]
mod tests {
    use super::*;

    fn group(job_ranks: &[usize]) -> Group {
        Group::from_job_ranks(job_ranks.to_vec())
    }

    #[test]
    fn ranks_translate_both_ways_in_every_form() {
        for members in [&[][..], &[4], &[1, 3, 5], &[9, 6, 3, 0], &[2, 0, 7]] {
            let group = group(members);
            assert!(group.job_ranks().eq(members.iter().copied()));
            for job_rank in 0..13 {
                assert_eq!(
                    group.rank_of(job_rank),
                    members.iter().position(|&member| member == job_rank)
                );
            }
        }
    }

    #[test]
    fn set_operations_keep_the_first_groups_order() {
        let (a, b) = (group(&[5, 1, 3]), group(&[3, 4, 5, 0]));
        assert_eq!(a.union(&b), group(&[5, 1, 3, 4, 0]));
        assert_eq!(a.intersection(&b), group(&[5, 3]));
        assert_eq!(b.difference(&a), group(&[4, 0]));
        assert_eq!(a.difference(&a), Group::empty());
        assert_eq!(a.compare(&group(&[1, 3, 5])), Similarity::Reordered);
        assert_eq!(a.compare(&group(&[1, 3, 4])), Similarity::Different);
        assert_eq!(Group::whole_job(3).compare(&group(&[0, 1, 2])), Similarity::Identical);
    }

    #[test]
    fn selections_are_checked() {
        let all = Group::whole_job(8);
        let range = |first, last, stride| RankRange { first, last, stride };
        assert_eq!(
            all.include_ranges(&[range(7, 0, -3), range(0, 0, -1)]),
            Ok(group(&[7, 4, 1, 0]))
        );
        assert_eq!(all.exclude_ranges(&[range(1, 8, 2)]), Ok(group(&[0, 2, 4, 6])));
        assert_eq!(all.include([1, 1]), Err(GroupError::Repeated(1)));
        assert_eq!(
            all.include_ranges(&[range(0, isize::MAX, 1)]),
            Err(GroupError::NoSuchRank { rank: 8, size: 8 })
        );
        assert_eq!(
            all.include_ranges(&[range(0, 3, -1)]),
            Err(GroupError::Endless(range(0, 3, -1)))
        );
    }
}
