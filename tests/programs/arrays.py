"""Usage: arrays.py write|read FOLDER, under mpiexec; or arrays.py check FOLDER, with no MPI.

Writes or reads arrays with parallel HDF5 and netCDF. Rank 0 prints the MPI library's name.
"""

import importlib
import sys
from pathlib import Path
from typing import Any

numpy, h5py, netcdf = (importlib.import_module(name) for name in ("numpy", "h5py", "netCDF4"))
WHOLE = numpy.arange(240 * 360, dtype="f8").reshape(240, 360)
LAYOUTS: dict[str, dict[str, Any]] = {
    "plain": {},
    "chunked": {"chunks": (50, 70)},
    "compressed": {"chunks": (60, 45), "compression": "gzip", "shuffle": True},
}
FORMATS = ("NETCDF4", "NETCDF3_64BIT_DATA")


def slabs(rank: int, size: int) -> dict[str, tuple[slice, slice]]:
    """Ways to share the array. In the last, rank 0 has no columns of its own."""
    rest = slice(360 * (rank - 1) // (size - 1), 360 * rank // (size - 1)) if rank else slice(0, 0)
    return {
        "rows": (slice(240 * rank // size, 240 * (rank + 1) // size), slice(None)),
        "cyclic": (slice(None), slice(rank, None, size)),
        "columns": (slice(None), rest),
    }


def write_slab(dataset: Any, slab: tuple[slice, slice]) -> None:
    """Collectively, even if the slab is empty, which h5py's own indexing would skip."""
    items, space = numpy.ascontiguousarray(WHOLE[slab]), dataset.id.get_space()
    start, stride = tuple(axis.start or 0 for axis in slab), tuple(axis.step or 1 for axis in slab)
    how = h5py.h5p.create(h5py.h5p.DATASET_XFER)
    space.select_hyperslab(start, items.shape, stride)
    how.set_dxpl_mpio(h5py.h5fd.MPIO_COLLECTIVE)
    dataset.id.write(h5py.h5s.create_simple(items.shape), space, items, dxpl=how)


def write(folder: Path, world: Any) -> None:
    mine = slabs(world.rank, world.size)
    with h5py.File(folder / "arrays.h5", "w", driver="mpio", comm=world) as file:
        for layout, options in LAYOUTS.items():
            for share, slab in mine.items():
                write_slab(file.create_dataset(f"{layout}_{share}", WHOLE.shape, "f8", **options), slab)
        file.create_dataset("independent", WHOLE.shape, "f8")[mine["cyclic"]] = WHOLE[mine["cyclic"]]
    for form in FORMATS:
        with netcdf.Dataset(folder / f"{form}.nc", "w", format=form, parallel=True, comm=world) as file:
            axes = [file.createDimension(name, length) for name, length in (("y", None), ("x", 360))]
            options = {"zlib": True, "chunksizes": (60, 45)} if form == "NETCDF4" else {}
            for share in ("rows", "cyclic"):
                variable = file.createVariable(share, "f8", axes, **options)
                variable.set_collective(True)
                rows, columns = mine[share]
                variable[slice(*rows.indices(240)), columns] = WHOLE[mine[share]]


def read(folder: Path, world: Any) -> None:
    slab = slabs(world.size - 1 - world.rank, world.size)["cyclic"]
    with h5py.File(folder / "arrays.h5", "r", driver="mpio", comm=world) as file:
        assert len(file) == 10
        for dataset in file.values():
            with dataset.collective:
                assert numpy.array_equal(dataset[slab], WHOLE[slab]), dataset.name
    for form in FORMATS:
        with netcdf.Dataset(folder / f"{form}.nc", parallel=True, comm=world) as file:
            for share in ("rows", "cyclic"):
                file[share].set_collective(True)
                assert numpy.array_equal(file[share][slab], WHOLE[slab]), (form, share)


def check(folder: Path) -> None:
    with h5py.File(folder / "arrays.h5") as file:
        assert len(file) == 10 and all(numpy.array_equal(dataset, WHOLE) for dataset in file.values())
        assert file["compressed_cyclic"].id.get_storage_size() < WHOLE.nbytes / 4
    for form in FORMATS:
        with netcdf.Dataset(folder / f"{form}.nc") as file:
            assert all(numpy.array_equal(file[share][:], WHOLE) for share in ("rows", "cyclic")), form


if sys.argv[1] == "check":
    check(Path(sys.argv[2]))
else:
    mpi = importlib.import_module("mpi4py.MPI")
    {"write": write, "read": read}[sys.argv[1]](Path(sys.argv[2]), mpi.COMM_WORLD)
    if mpi.COMM_WORLD.rank == 0:
        print(mpi.Get_library_version())
