//! Partitioned sends and receives.

#![allow(clippy::too_many_arguments, reason = "the standard fixes them")]

use super::data::Data;
use super::messages::destination;
use super::prelude::*;

pub(crate) fn prepare_send(
    buffer: *const u8,
    partitions: c_int,
    count: i64,
    datatype: Handle<Type>,
    rank: c_int,
    tag: c_int,
    comm: Handle<Comm>,
    info: Handle<Info>,
    request: &Cell<Handle<Request>>,
) -> Result {
    let (comm, (data, partitions)) =
        (comm.get()?, parse(buffer, partitions, count, datatype, info)?);
    let (to, tag) = destination(&comm, rank, tag)?;
    let made = comm.raw.prepare_partitioned_send(data.buffer(), partitions, to, tag)?;
    Request::issue_partitioned(made, comm, request)
}

pub(crate) fn prepare_receive(
    buffer: *mut u8,
    partitions: c_int,
    count: i64,
    datatype: Handle<Type>,
    rank: c_int,
    tag: c_int,
    comm: Handle<Comm>,
    info: Handle<Info>,
    request: &Cell<Handle<Request>>,
) -> Result {
    let (comm, (data, partitions)) =
        (comm.get()?, parse(buffer, partitions, count, datatype, info)?);
    ensure!(rank != MPI_ANY_SOURCE, MPI_ERR_RANK, "a partitioned receive must name its source");
    ensure!(tag != MPI_ANY_TAG, MPI_ERR_TAG, "a partitioned receive must name its tag");
    let (from, tag) = destination(&comm, rank, tag)?;
    let made = comm.raw.prepare_partitioned_receive(data.buffer(), partitions, from, tag)?;
    Request::issue_partitioned(made, comm, request)
}

/// The whole buffer, and the number of its partitions.
fn parse(
    buffer: *const u8,
    partitions: c_int,
    count: i64,
    datatype: Handle<Type>,
    info: Handle<Info>,
) -> Result<(Data, usize)> {
    info.check_optional()?;
    let number = natural(partitions, "the number of partitions")?;
    argument::count(count)?;
    let total = count.checked_mul(partitions.into());
    let total =
        total.ok_or_else(|| error!(MPI_ERR_COUNT, "the count is larger than any buffer"))?;
    Ok((Data::new(buffer, total, datatype)?, number))
}

pub(crate) fn ready(partition: c_int, request: Handle<Request>) -> Result {
    ready_range(partition, partition, request)
}

pub(crate) fn ready_range(low: c_int, high: c_int, request: Handle<Request>) -> Result {
    let (request, first, last) = (request.get()?, number(low)?, number(high)?);
    ensure!(first <= last, MPI_ERR_ARG, "the range is from {low} down to {high}");
    request.with_partitions(|partitions| partitions.mark_ready(first..last + 1))
}

pub(crate) fn ready_list(list: &[c_int], request: Handle<Request>) -> Result {
    let request = request.get()?;
    list.iter().try_for_each(|&partition| number(partition).map(drop))?;
    request.with_partitions(|partitions| partitions.mark_ready(list.iter().map(|&it| it as usize)))
}

pub(crate) fn has_arrived(
    request: Handle<Request>,
    partition: c_int,
    flag: &Cell<c_int>,
) -> Result {
    let arrived = match request.get_optional()? {
        None => true,
        Some(request) => {
            let partition = number(partition)?;
            request.with_partitions(|partitions| partitions.has_arrived(partition))?
        }
    };
    flag.set(arrived.into());
    Ok(())
}

fn number(partition: c_int) -> Result<usize> {
    natural(partition, "a partition")
}
