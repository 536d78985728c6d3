"""Under `torch.multiprocessing.spawn`: a rank's exception ends it at once, and the other hears."""

import os
import sys

import torch
import torch.distributed as dist
from common import raises, say


def be_a_rank(rank, port):
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port), TORCHELASTIC_USE_AGENT_STORE="True")
    dist.init_process_group("ripstop", rank=rank, world_size=2)
    count = torch.ones(1)
    dist.all_reduce(count)
    if rank == 1:
        dist.recv(count, 0)
        sys.exit(3)
    dist.send(count, 1)
    with raises(dist.DistBackendError, "rank 1 on .* has died"):
        dist.barrier()
    say(f"counted {count.item():g}, and heard of the death")


if __name__ == "__main__":
    # Served from here, so that its port is surely free.
    store = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    ranks = torch.multiprocessing.spawn(be_a_rank, [store.port], nprocs=2, join=False).processes
    for rank in ranks:
        rank.join()
    assert [rank.exitcode for rank in ranks] == [0, 3]
