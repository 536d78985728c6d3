"""Two ranks make different calls, and must be told their lines in this file."""

from mpi4py import MPI

world = MPI.COMM_WORLD
data = bytearray(8)
if world.rank == 0:
    world.Barrier()  # first
else:
    world.Allreduce(MPI.IN_PLACE, [data, MPI.INT])  # second
