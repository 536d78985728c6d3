//! Groups.

use ripstop::group::{GroupError, RankRange, Similarity};

use super::prelude::*;

type NewGroup<'a> = &'a Cell<Handle<Group>>;

/// Hands a group to the program.
pub(super) fn issue(group: Group, new: NewGroup) -> Result {
    new.set(if group.size() == 0 { MPI_GROUP_EMPTY } else { Handle::create(group)? });
    Ok(())
}

pub(crate) fn free(group: &Cell<Handle<Group>>) -> Result {
    // Programs cannot know whether a group that they made came out as the predefined empty one.
    if group.get() == MPI_GROUP_EMPTY {
        group.set(MPI_GROUP_NULL);
        return Ok(());
    }
    Handle::free(group)
}

pub(crate) fn size(group: Handle<Group>, size: &Cell<c_int>) -> Result {
    size.set(group.get()?.size() as c_int);
    Ok(())
}

pub(crate) fn rank(group: Handle<Group>, rank: &Cell<c_int>) -> Result {
    rank.set(rank_in(&*group.get()?, process::engine().world().rank()));
    Ok(())
}

pub(crate) fn translate(
    from: Handle<Group>,
    ranks: &[c_int],
    to: Handle<Group>,
    found: &[Cell<c_int>],
) -> Result {
    let (from, to) = (from.get()?, to.get()?);
    let translated = ranks.iter().map(|&rank| match rank {
        MPI_PROC_NULL => Ok(MPI_PROC_NULL),
        _ => Ok(rank_in(&to, from.job_rank(member(&from, rank)?))),
    });
    write_array(found, translated.collect::<Result<Vec<_>>>()?);
    Ok(())
}

pub(crate) fn compare(first: Handle<Group>, second: Handle<Group>, result: &Cell<c_int>) -> Result {
    result.set(match first.get()?.compare(&*second.get()?) {
        Similarity::Identical => MPI_IDENT,
        Similarity::Reordered => MPI_SIMILAR,
        Similarity::Different => MPI_UNEQUAL,
    });
    Ok(())
}

pub(crate) fn combine(
    first: Handle<Group>,
    second: Handle<Group>,
    new: NewGroup,
    operation: fn(&Group, &Group) -> Group,
) -> Result {
    issue(operation(&*first.get()?, &*second.get()?), new)
}

pub(crate) fn include(group: Handle<Group>, ranks: &[c_int], new: NewGroup) -> Result {
    issue(group.get()?.include(ranks.iter().map(|&rank| rank as usize))?, new)
}

pub(crate) fn exclude(group: Handle<Group>, ranks: &[c_int], new: NewGroup) -> Result {
    issue(group.get()?.exclude(ranks.iter().map(|&rank| rank as usize))?, new)
}

pub(crate) fn include_ranges(
    group: Handle<Group>,
    triples: &[[c_int; 3]],
    new: NewGroup,
) -> Result {
    issue(group.get()?.include_ranges(&ranges(triples))?, new)
}

pub(crate) fn exclude_ranges(
    group: Handle<Group>,
    triples: &[[c_int; 3]],
    new: NewGroup,
) -> Result {
    issue(group.get()?.exclude_ranges(&ranges(triples))?, new)
}

/// `rank`, which must be one of the group's.
pub(super) fn member(group: &Group, rank: c_int) -> Result<usize> {
    let (size, rank) = (group.size(), rank as isize);
    let found = usize::try_from(rank).ok().filter(|&rank| rank < size);
    Ok(found.ok_or(GroupError::NoSuchRank { rank, size })?)
}

fn rank_in(group: &Group, job_rank: usize) -> c_int {
    group.rank_of(job_rank).map_or(MPI_UNDEFINED, |rank| rank as c_int)
}

fn ranges(triples: &[[c_int; 3]]) -> Vec<RankRange> {
    let wide = triples.iter().map(|triple| triple.map(|number| number as isize));
    wide.map(|[first, last, stride]| RankRange { first, last, stride }).collect()
}

impl From<GroupError> for Error {
    fn from(error: GroupError) -> Self {
        let class = if let GroupError::Endless(_) = error { MPI_ERR_ARG } else { MPI_ERR_RANK };
        error!(class, "{error}")
    }
}
