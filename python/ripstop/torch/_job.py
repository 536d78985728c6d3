"""This process's one job, and the communicators of its groups."""

from __future__ import annotations

import multiprocessing
import multiprocessing.util
import os
import sys
import threading
import zlib
from collections.abc import Callable
from concurrent import futures
from typing import TypeVar

import torch
import torch.distributed as dist

from .. import _native
from ._tensors import from_bytes

T = TypeVar("T")


class Job:
    """The processes that made the first group. All later groups are of these."""

    current: Job | None = None

    def __init__(self, world: _native.Communicator) -> None:
        self.world = world
        self.name = self.broadcast(os.urandom(8)).hex()
        Job.current = self
        # A child that was forked skips the exit handler which otherwise leaves the job.
        if multiprocessing.parent_process() and multiprocessing.get_start_method() != "spawn":
            multiprocessing.util.Finalize(None, _leave_unless_failing, exitpriority=0)

    def broadcast(self, mine: bytes) -> bytes:
        """Rank 0's bytes, which are as long as everyone's."""
        data = from_bytes(mine)
        finish(self.world.bcast(data, 0))
        return bytes(data.tolist())

    def is_same_everywhere(self, mine: bytes) -> bool:
        """Whether all ranks have given the same bytes. It needs them to be equally long."""
        same = from_bytes(bytes([self.broadcast(mine) == mine]))
        finish(self.world.allreduce(same, _native.Operation("MIN", torch.uint8, "")))
        return bool(same)

    def find(self, store: dist.Store, rank: int, size: int) -> list[int]:
        """The job ranks of the processes that meet in `store`, in the order of their `rank`."""
        # A group that has been destroyed may have left its keys under the same prefix.
        prefix = f"ripstop-{self.name}-{size}"
        meeting = (store.add(prefix, 1) - 1) // size
        keys = [f"{prefix}-{meeting}-{member}" for member in range(size)]
        store.set(keys[rank], str(self.world.rank))
        return [int(value) for value in store.multi_get(keys)]


def connect(
    description: dist._DistributedBackendOptions, job_ranks: list[int] | None
) -> tuple[_native.Communicator, list[int]]:
    """A new group's communicator and job ranks, which are looked up unless they are given."""
    store, rank, size = description.store, description.group_rank, description.group_size
    name, seconds = description.group_id, description.timeout.total_seconds()
    if Job.current is None:
        # It keeps to the time limit itself, and knows who was missing.
        job = interruptibly(lambda: Job(_native.join(store, rank, size, seconds)))
        job_ranks = list(range(size))
    else:
        job = Job.current

    def make() -> tuple[_native.Communicator, list[int]]:
        members = job_ranks or job.find(store, rank, size)
        return job.world.among(members, zlib.crc32(name.encode())), members

    try:
        return interruptibly(make, seconds)
    except (futures.TimeoutError, dist.DistStoreError):
        raise dist.DistBackendError(
            f"rank {job.world.rank} has waited {seconds:g} s for the other members of a new group; "
            "all must make it, and all must have been in the first group that used ripstop"
        ) from None


def interruptibly(work: Callable[[], T], seconds: float | None = None) -> T:
    """Does blocking `work` on a thread that Ctrl-C or a time limit can leave behind."""
    outcome: futures.Future[T] = futures.Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:  # noqa: BLE001 - The waiting thread raises it.
            outcome.set_exception(error)

    thread = threading.Thread(target=run, name="ripstop-joining", daemon=True)
    thread.start()
    outcome.exception(seconds and min(seconds, threading.TIMEOUT_MAX))
    thread.join()
    return outcome.result()


def finish(request: _native.Request) -> None:
    request.wait(float("inf"))
    request.outcome()


def _leave_unless_failing() -> None:
    error = sys.exc_info()[1]
    if error is None or (isinstance(error, SystemExit) and not error.code):
        _native.leave()
