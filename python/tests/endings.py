"""Deaths, time limits, Ctrl-C and early exits, each in a job of its own."""

import os
import signal
import tempfile
import threading
import time
from datetime import timedelta
from pathlib import Path

import ripstop.torch  # noqa: F401
import torch
import torch._dynamo  # DDP would import it in each rank.
import torch.distributed as dist
from common import forked_job, raises, same, say


def await_file(path):
    while not os.path.exists(path):
        time.sleep(0.02)


def a_death_raises_on_the_others(rank, _):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3, 3))
    loss = model(torch.ones(3)).sum()
    if rank == 1:
        for _ in range(3):
            dist.recv(torch.zeros(1))
        os.kill(os.getpid(), signal.SIGKILL)
    dist.send(torch.zeros(1), 1)
    with raises(RuntimeError, "rank 1 on .* has died"):
        [loss.backward, None, dist.barrier, lambda: dist.recv(torch.zeros(1), 1)][rank]()


def time_limits_hold(rank, folder):
    blocking, by_future, aborted = (dist.new_group(timeout=timedelta(seconds=600)) for _ in range(3))
    if rank == 0:
        for group in blocking, by_future:
            group.set_timeout(timedelta(seconds=0.5))
        with raises(dist.DistBackendError, "all_reduce timed out after 0.5 s"):
            dist.all_reduce(torch.ones(1 << 20), group=blocking)
        with raises(RuntimeError, "barrier timed out after 0.5 s"):
            dist.barrier(by_future, async_op=True).get_future().wait()
        aborted.abort()
        with raises(dist.DistBackendError, "waited 0.5 s for the other members of a new group"):
            dist.new_group(timeout=timedelta(seconds=0.5))
        Path(folder, "late").touch()
    else:
        await_file(f"{folder}/late")
        for group in blocking, by_future, aborted:
            with raises(dist.DistBackendError, "the group is aborted"):
                dist.recv(torch.zeros(1), 0, group)
    dist.barrier()


def a_monitored_barrier_names_who_is_missing(rank, folder):
    # Before 2.15, PyTorch's function of this name asks for Gloo.
    barrier = dist.monitored_barrier if torch.__version__ >= (2, 15) else dist.group.WORLD.monitored_barrier
    barrier(timeout=timedelta(seconds=600))
    if rank == 0:
        with raises(dist.DistBackendError, r"ranks \[1, 2\] have not reached monitored_barrier"):
            barrier(timeout=timedelta(seconds=0.5))
        Path(folder, "late").touch()
    await_file(f"{folder}/late")


def ctrl_c_interrupts_a_wait(rank, folder):
    if rank == 1:
        return await_file(f"{folder}/interrupted")
    for call in dist.barrier, lambda group: dist.recv(torch.zeros(1), 1, group), lambda _: dist.new_group():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with raises(KeyboardInterrupt, ""):
            threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
            call(GROUPS.pop())
    Path(folder, "interrupted").touch()


def with_spare_groups(body):
    def run(rank, folder):
        GROUPS.extend(dist.new_group() for _ in range(3))
        body(rank, folder)

    return run


def a_rank_may_end_before_a_slow_one_has_its_data(rank, _):
    data = torch.tensor([rank + 5])
    time.sleep(rank)
    dist.broadcast(data, 0)
    same(data, torch.tensor([5]))


def a_rank_that_ends_early_is_named(rank, _):
    if rank == 0:
        with raises(dist.DistBackendError, "rank 0 waits for rank 1, which has reached the end of its program"):
            dist.barrier()


GROUPS = []
assert forked_job(4, a_death_raises_on_the_others) == [0, -signal.SIGKILL, 0, 0]
assert forked_job(2, time_limits_hold) == [0, 0]
assert forked_job(3, a_monitored_barrier_names_who_is_missing) == [0, 0, 0]
assert forked_job(2, with_spare_groups(ctrl_c_interrupts_a_wait)) == [0, 0]
assert forked_job(2, a_rank_may_end_before_a_slow_one_has_its_data) == [0, 0]
assert forked_job(2, a_rank_that_ends_early_is_named) == [0, 0]
with tempfile.TemporaryDirectory() as folder, raises(dist.DistBackendError, "waited 500ms for ranks 1-2 to join"):
    dist.init_process_group("ripstop", f"file://{folder}/store", timedelta(seconds=0.5), world_size=3, rank=0)
say("every ending passed")
