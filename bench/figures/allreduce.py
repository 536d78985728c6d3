"""Times mpi4py's Allreduce, and prints rows as timings.c does."""

import statistics
from array import array

from mpi4py import MPI

BATCHES = 7


def seconds_a_call(size: int) -> float:
    world = MPI.COMM_WORLD
    send, receive = array("f", [1.0]) * (size // 4), array("f", [0.0]) * (size // 4)
    calls = 2 + (8 << 20) // (size + 4096)
    batches: list[float] = []
    for _ in range(BATCHES):
        world.Barrier()
        start = MPI.Wtime()
        for _ in range(calls):
            world.Allreduce(send, receive)
        batches.append(world.allreduce((MPI.Wtime() - start) / calls, MPI.MAX))
    if receive[-1] != world.size:
        raise SystemExit(f"the sum of {size} bytes is wrong")
    return statistics.median(batches)


for power in range(1, 9):
    microseconds = seconds_a_call(8**power) * 1e6
    if MPI.COMM_WORLD.rank == 0:
        print(f"mpi4py {8**power} {microseconds:.4f}")
