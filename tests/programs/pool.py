"""Adds up squares in a pool of spawned workers, and says which MPI they ran on."""

import importlib

MPI, futures = (importlib.import_module(f"mpi4py.{name}") for name in ("MPI", "futures"))


def library() -> str:
    return str(MPI.Get_library_version().split()[0])


def square(number: int) -> tuple[int, str]:
    return number * number, f"{MPI.COMM_WORLD.size} workers on {library()}"


if __name__ == "__main__":
    with futures.MPIPoolExecutor(3) as pool:
        squares, places = zip(*pool.map(square, range(10)), strict=True)
    print(f"{sum(squares)} from {', '.join(set(places))}, for {library()}")
