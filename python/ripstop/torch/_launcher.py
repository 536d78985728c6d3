"""PyTorch's rendezvous under `ripstop run`, or another MPI launcher."""

from __future__ import annotations

import hashlib
import os
import socket
from datetime import timedelta

import torch.distributed as dist

from .. import _native
from ._job import Job, interruptibly

# Room for a host's name and a port.
_ADDRESS_BYTES = 320


def meet(given: dict[str, str], timeout: timedelta) -> tuple[dist.Store, int, int]:
    """A new store that rank 0 serves, this process's rank, and the job's size."""
    job = Job.current or interruptibly(lambda: Job(_native.init()), timeout.total_seconds())
    rank, size = job.world.rank, job.world.size
    if int(os.getenv("RIPSTOP_JOB_SIZE", size)) != size:
        raise dist.DistBackendError(
            "this rank has joined the launcher's job already, through mpi4py or a parent process; "
            "set MASTER_ADDR and MASTER_PORT, and give init_process_group a rank and a world_size"
        )
    for name, value in ("rank", rank), ("world_size", size):
        if int(given.get(name, value)) != value:
            raise ValueError(f"{name} is given as {given[name]}, but the launcher says {value}")

    network = f"{socket.gethostname()} {os.stat('/proc/self/ns/net').st_ino}"
    is_one_host = job.is_same_everywhere(hashlib.sha256(network.encode()).digest())
    if rank == 0:
        return _serve(job, is_one_host, timeout), rank, size
    host, port = job.broadcast(bytes(_ADDRESS_BYTES)).decode().split()
    return dist.TCPStore(host, int(port), timeout=timeout, wait_for_workers=False), rank, size


def _serve(job: Job, is_one_host: bool, timeout: timedelta) -> dist.Store:
    host = "127.0.0.1" if is_one_host else os.getenv("MASTER_ADDR") or socket.gethostname()
    if not is_one_host and socket.has_dualstack_ipv6():
        listener = socket.create_server(("", 0), family=socket.AF_INET6, dualstack_ipv6=True)
    else:
        listener = socket.create_server((host if is_one_host else "", 0))
    port = listener.getsockname()[1]
    store = dist.TCPStore(
        host, port, is_master=True, timeout=timeout, wait_for_workers=False, master_listen_fd=listener.detach()
    )
    job.broadcast(f"{host} {port}".encode().ljust(_ADDRESS_BYTES))
    return store
