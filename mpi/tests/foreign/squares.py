"""Writes a table of squares to an HDF5 file, each rank some rows, and reads it back by columns."""

import sys

import h5py
import numpy
from mpi4py import MPI

world = MPI.COMM_WORLD
assert "libmpi.so.40" in MPI.Get_library_version()
mine = slice(world.rank, None, world.size)
squares = numpy.arange(64.0 * 48).reshape(64, 48) ** 2

with h5py.File(sys.argv[1], "w", driver="mpio", comm=world) as file:
    for name, layout in [("plain", {}), ("packed", {"chunks": (8, 8), "compression": "gzip"})]:
        table = file.create_dataset(name, squares.shape, "f8", **layout)
        with table.collective:
            table[mine] = squares[mine]
with h5py.File(sys.argv[1], "r", driver="mpio", comm=world) as file:
    assert all((table[:, mine] == squares[:, mine]).all() for table in file.values())
