//! Waiting for one send or receive, and wording its failure.

use std::time::Instant;

use ripstop_fabric::{Delivery, Error as Failure, Outcome, Transfer};

use super::status::Status;
use crate::error::ensure;
use crate::progress::{EXPLANATION_TIME, Need, Progress, Worker};
use crate::{Error, Result};

/// Waits for a receive. One that simply succeeds is collected without building an [`Outcome`].
#[inline(never)]
pub(super) fn await_delivery(
    worker: &Worker,
    transfer: Transfer,
    capacity: usize,
    status: &mut Status,
) -> Result<()> {
    let collect = |Progress { fabric, .. }: &mut Progress| {
        let delivery =
            fabric.is_done(transfer).then(|| fabric.take_delivery(transfer, capacity))?;
        Some(delivery.map(|it| *status = Status::of(&it)).is_some())
    };
    let succeeded = worker.wait(|| Need::Transfer(transfer), collect);
    if succeeded.inspect_err(|_| worker.lock().fabric.abandon(transfer))? {
        return Ok(());
    }
    await_outcome(worker, transfer, capacity, status)
}

/// Waits for a transfer, however it ends.
#[inline(never)]
pub(super) fn await_outcome(
    worker: &Worker,
    transfer: Transfer,
    capacity: usize,
    status: &mut Status,
) -> Result<()> {
    let outcome = worker.wait(|| Need::Transfer(transfer), |it| it.fabric.take(transfer));
    match outcome.inspect_err(|_| worker.lock().fabric.abandon(transfer))? {
        Outcome::Sent => {}
        Outcome::Cancelled => status.cancelled = true,
        Outcome::Failed(error) => return Err(explain(worker, transfer, error)),
        Outcome::Received(delivery) => {
            *status = Status { bytes: delivery.len.min(capacity), ..Status::of(&delivery) };
            let Delivery { source, tag, len, .. } = delivery;
            ensure!(
                len <= capacity,
                Truncated,
                "rank {source} sent {len} bytes with tag {tag}, but the receive buffer holds \
                 only {capacity}"
            );
        }
    }
    Ok(())
}

/// The error of a failed transfer, in terms of the deadlock, death or revocation behind it.
#[cold]
fn explain(worker: &Worker, transfer: Transfer, failure: Failure) -> Error {
    if let Some(error) = worker.lock().failures.take_reason(transfer) {
        return error;
    }
    // The symptom may outrun the news, which the program will ask for next. Only a job that
    // survives hears of deaths, but any may hear of a revocation.
    let expects_news =
        worker.process.job.survives() || matches!(failure, Failure::Abandoned { .. });
    let since = Instant::now();
    let is_late = || !expects_news || since.elapsed() >= EXPLANATION_TIME;
    let cause = |Progress { failures, .. }: &mut Progress| match failures.cause_of(&failure) {
        None if !is_late() => None,
        // The peer lives, so it has closed an endpoint to stop what was revoked.
        None => Some(match failure {
            Failure::Unreachable { peer, .. } => failures.revocation_with(peer),
            _ => None,
        }),
        cause => Some(cause),
    };
    let cause = worker.wait(|| Need::Nothing, cause);
    cause.ok().flatten().unwrap_or_else(|| failure.into())
}
