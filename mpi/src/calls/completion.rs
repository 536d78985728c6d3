//! The wait and test families.
//!
//! `MPI_Request_get_status` and its kin are tests that leave requests as they are. So each function
//! here is handed a [`Requests`], which says whether requests are finished or only looked at.

use super::prelude::*;
use super::statuses;

type Variable = Cell<Handle<Request>>;

/// The requests of a call.
#[derive(Clone, Copy)]
pub(crate) enum Requests<'a> {
    Finishing(&'a [Variable]),
    Peeking(&'a [Handle<Request>]),
}

impl Requests<'_> {
    fn len(self) -> usize {
        match self {
            Self::Finishing(variables) => variables.len(),
            Self::Peeking(handles) => handles.len(),
        }
    }

    /// Request `index`, unless it is null or inactive.
    fn active(self, index: usize) -> Result<Option<Ref<Request>>> {
        let handle = match self {
            Self::Finishing(variables) => variables[index].get(),
            Self::Peeking(handles) => handles[index],
        };
        Ok(handle.get_optional()?.filter(|request| request.raw().is_active()))
    }

    fn all_active(self) -> Result<Vec<Option<Ref<Request>>>> {
        (0..self.len()).map(|index| self.active(index)).collect()
    }

    /// Completes request `index`, or reports on it if it is known to be complete.
    #[inline(always)]
    fn settle(self, index: usize, status: Option<&Status>) -> Result {
        match self {
            Self::Finishing(variables) => wait(&variables[index], status),
            Self::Peeking(handles) => peek(handles[index], &Cell::new(0), status),
        }
    }

    /// Settles these requests, with their statuses end to end.
    fn settle_many(
        self,
        indices: impl Iterator<Item = usize>,
        statuses: Option<&[Status]>,
    ) -> Result {
        let mut failure = None;
        for (place, index) in indices.enumerate() {
            let result = self.settle(index, statuses.map(|all| &all[place]));
            if result.is_ok() && failure.is_none() {
                continue;
            }
            let code = result.as_ref().map_or_else(Error::code, |()| MPI_SUCCESS);
            // Error fields are written only if the call as a whole fails.
            if let (Err(error), None) = (result, &failure) {
                let earlier = statuses.into_iter().flat_map(|all| &all[..place]);
                earlier.for_each(|status| status.error.set(MPI_SUCCESS));
                let whole = error!(MPI_ERR_IN_STATUS, "request {index}: {}", error.message());
                failure = Some(whole.via(error.handler()));
            }
            if let (Some(all), Some(_)) = (statuses, &failure) {
                all[place].error.set(code);
            }
        }
        failure.map_or(Ok(()), Err)
    }
}

#[inline(always)]
pub(crate) fn wait(variable: &Variable, status: Option<&Status>) -> Result {
    let Some(request) = variable.get().get_optional()?.filter(|it| it.raw().is_active()) else {
        statuses::empty(status);
        return Ok(());
    };
    let mut result = request.wait();
    statuses::fill(status, request.raw().status());
    if let Some(generalized) = &request.generalized {
        result = result.and(generalized.query(status)).and(generalized.free());
    }
    if !request.raw().is_persistent() {
        request.free()?;
        variable.set(MPI_REQUEST_NULL);
    } else if let Some(status) = status.filter(|_| request.is_partitioned() && result.is_ok()) {
        // The standard leaves the field alone, but MPICH sets it here, and programs read it.
        status.error.set(MPI_SUCCESS);
    }
    result
}

pub(crate) fn test(variable: &Variable, flag: &Cell<c_int>, status: Option<&Status>) -> Result {
    let request = variable.get().get_optional()?;
    let is_complete = || request.as_ref().is_none_or(|request| request.raw().is_complete());
    let done = is_complete() || process::engine().progress().map(|()| is_complete())?;
    flag.set(done.into());
    if done { wait(variable, status) } else { Ok(()) }
}

pub(crate) fn peek(handle: Handle<Request>, flag: &Cell<c_int>, status: Option<&Status>) -> Result {
    flag.set(true.into());
    let Some(request) = handle.get_optional()?.filter(|it| it.raw().is_active()) else {
        statuses::empty(status);
        return Ok(());
    };
    let found = request.change(|raw| raw.peek());
    if let Ok(None) = found {
        flag.set(false.into());
        return Ok(());
    }
    statuses::fill(status, request.raw().status());
    found?;
    request.generalized.as_ref().map_or(Ok(()), |generalized| generalized.query(status))
}

pub(crate) fn wait_all(variables: &[Variable], statuses: Option<&[Status]>) -> Result {
    variables.iter().try_for_each(|variable| variable.get().check_optional())?;
    Requests::Finishing(variables).settle_many(0..variables.len(), statuses)
}

pub(crate) fn test_all(
    requests: Requests,
    flag: &Cell<c_int>,
    statuses: Option<&[Status]>,
) -> Result {
    process::engine().progress()?;
    let mut done = true;
    for index in 0..requests.len() {
        let request = requests.active(index)?;
        done = done && request.is_none_or(|request| request.raw().is_complete());
    }
    flag.set(done.into());
    if done { requests.settle_many(0..requests.len(), statuses) } else { Ok(()) }
}

pub(crate) fn wait_any(
    variables: &[Variable],
    index: &Cell<c_int>,
    status: Option<&Status>,
) -> Result {
    let requests = Requests::Finishing(variables);
    settle_one(requests, wait_for_one("MPI_Waitany", requests)?, index, status)
}

pub(crate) fn test_any(
    requests: Requests,
    index: &Cell<c_int>,
    flag: &Cell<c_int>,
    status: Option<&Status>,
) -> Result {
    process::engine().progress()?;
    let complete = complete_ones(requests)?;
    if complete.as_ref().is_some_and(Vec::is_empty) {
        flag.set(false.into());
        index.set(MPI_UNDEFINED);
        return Ok(());
    }
    flag.set(true.into());
    settle_one(requests, complete.map(|complete| complete[0]), index, status)
}

pub(crate) fn wait_some(
    variables: &[Variable],
    count: &Cell<c_int>,
    indices: &[Cell<c_int>],
    statuses: Option<&[Status]>,
) -> Result {
    let requests = Requests::Finishing(variables);
    wait_for_one("MPI_Waitsome", requests)?;
    test_some(requests, count, indices, statuses)
}

pub(crate) fn test_some(
    requests: Requests,
    count: &Cell<c_int>,
    indices: &[Cell<c_int>],
    statuses: Option<&[Status]>,
) -> Result {
    process::engine().progress()?;
    let Some(complete) = complete_ones(requests)? else {
        count.set(MPI_UNDEFINED);
        return Ok(());
    };
    count.set(complete.len() as c_int);
    indices.iter().zip(&complete).for_each(|(cell, &index)| cell.set(index as c_int));
    requests.settle_many(complete.into_iter(), statuses)
}

/// The position of a complete request; `None` if none is active.
fn wait_for_one(call: &str, requests: Requests) -> Result<Option<usize>> {
    let active = requests.all_active()?;
    Ok(process::engine()
        .wait_any_in(call, active.iter().map(|it| it.as_deref().map(Request::raw)))?)
}

/// The positions of the complete requests; `None` if none is active.
fn complete_ones(requests: Requests) -> Result<Option<Vec<usize>>> {
    let mut complete = None;
    for index in 0..requests.len() {
        if let Some(request) = requests.active(index)? {
            let complete: &mut Vec<_> = complete.get_or_insert_default();
            complete.extend(request.raw().is_complete().then_some(index));
        }
    }
    Ok(complete)
}

fn settle_one(
    requests: Requests,
    chosen: Option<usize>,
    index: &Cell<c_int>,
    status: Option<&Status>,
) -> Result {
    let Some(chosen) = chosen else {
        index.set(MPI_UNDEFINED);
        statuses::empty(status);
        return Ok(());
    };
    index.set(chosen as c_int);
    requests.settle(chosen, status)
}
