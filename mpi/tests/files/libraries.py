"""Usage: libraries.py write|read|serial LIBRARY...

Writes one array through each library, reads it back in other parts, or reads it with no MPI-IO.
"""

import sys

import numpy as np
from mpi4py import MPI

WORLD = MPI.COMM_WORLD
WHOLE = np.arange(24 * 30 * 40, dtype="f8").reshape(24, 30, 40) ** 1.5
DATASETS = {"contiguous": {}, "chunked": {"chunks": (7, 8, 9)}, "compressed": {"chunks": (7, 8, 9), "compression": "gzip"}}
NETCDF_FORMATS = ("NETCDF4", "NETCDF3_64BIT_DATA")  # The second is written by PnetCDF.


def share(axis, idle=0):
    """This rank's part of the array, cut along an axis. The last `idle` ranks have none."""
    workers = max(WORLD.size - idle, 1)
    start, stop = (min(rank, workers) * WHOLE.shape[axis] // workers for rank in (WORLD.rank, WORLD.rank + 1))
    return tuple(slice(start, stop) if it == axis else slice(0, WHOLE.shape[it]) for it in range(3))


def check(found, part=...):
    np.testing.assert_array_equal(found, WHOLE[part])


def hdf5(step):
    import h5py

    parallel = {} if step == "serial" else {"driver": "mpio", "comm": WORLD}
    with h5py.File("array.h5", "w" if step == "write" else "r", **parallel) as file:
        for name, options in DATASETS.items():
            if step == "serial":
                check(file[name][...])
            elif step == "read":
                with file[name].collective:
                    check(file[name][share(1)], share(1))
            else:
                # Through the low-level calls, because h5py's own skip a write of nothing.
                dataset, part = file.create_dataset(name, WHOLE.shape, "f8", **options), share(2, idle=1)
                mine = np.ascontiguousarray(WHOLE[part])
                in_file, in_memory = dataset.id.get_space(), h5py.h5s.create_simple(mine.shape)
                in_file.select_hyperslab(tuple(it.start for it in part), mine.shape)
                transfer = h5py.h5p.create(h5py.h5p.DATASET_XFER)
                transfer.set_dxpl_mpio(h5py.h5fd.MPIO_COLLECTIVE)
                dataset.id.write(in_memory, in_file, mine, dxpl=transfer)
        if step == "write":
            file.create_dataset("independent", WHOLE.shape, "f8")[share(1)] = WHOLE[share(1)]
        else:
            check(file["independent"][...])


def netcdf(step):
    import netCDF4

    parallel = {} if step == "serial" else {"parallel": True, "comm": WORLD}
    for form in NETCDF_FORMATS:
        with netCDF4.Dataset(f"{form}.nc", "w" if step == "write" else "r", format=form, **parallel) as file:
            if step == "write":
                for name, length in zip("txy", (None, *WHOLE.shape[1:])):
                    file.createDimension(name, length)
                variables = [file.createVariable(name, "f8", tuple("txy")) for name in ("first", "second")]
            else:
                variables = [file["first"], file["second"]]
            for variable in variables:
                if step == "serial":
                    check(variable[...])
                    continue
                variable.set_collective(True)
                if step == "write":
                    variable[share(2)] = WHOLE[share(2)]
                else:
                    check(variable[share(1)], share(1))


def petsc(step):
    if step == "serial":
        # After the class and the length comes the grid in its natural order, big-endian.
        return check(np.fromfile("array.petsc", ">f8", offset=8).reshape(WHOLE.shape))
    from petsc4py import PETSc

    grid = PETSc.DMDA().create(sizes=WHOLE.shape[::-1], comm=WORLD)
    vector, part = grid.createGlobalVec(), tuple(slice(*it) for it in grid.getRanges()[::-1])
    PETSc.Options()["viewer_binary_mpiio"] = True
    viewer = PETSc.Viewer().createMPIIO("array.petsc", step[0], comm=WORLD)
    if step == "write":
        vector.array = WHOLE[part].ravel()
        vector.view(viewer)
    else:
        check(vector.load(viewer).array.reshape(WHOLE[part].shape), part)
    viewer.destroy()


def adios(step):
    from adios2 import Stream

    part = share({"write": 2, "read": 1, "serial": 0}[step])
    start, count = [it.start for it in part], list(WHOLE[part].shape)
    with Stream("array.bp", "w" if step == "write" else "rra", *([] if step == "serial" else [WORLD])) as stream:
        if step == "write":
            stream.write("array", np.ascontiguousarray(WHOLE[part]), list(WHOLE.shape), start, count)
        else:
            check(stream.read("array", start, count), part)


if __name__ == "__main__":
    assert sys.argv[1] == "serial" or "ripstop" in MPI.Get_library_version()
    for library in sys.argv[2:]:
        {"hdf5": hdf5, "netcdf": netcdf, "petsc": petsc, "adios": adios}[library](sys.argv[1])
        if WORLD.rank == 0:
            print(f"{library}: {sys.argv[1]} on {WORLD.size} ranks", flush=True)
